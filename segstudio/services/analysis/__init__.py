"""Counting the images of a project with a recipe, and applying analysis steps to its objects."""
