"""Recipes, their files and presets, and the runs that they produce."""
