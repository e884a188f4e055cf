"""Listing directories, and writing files atomically."""
