"""Gestalt grouping: a boundary network, features of adjacent regions, and merging by a learned probability."""
