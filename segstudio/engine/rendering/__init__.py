"""Rendering images and labels to pixels, for the screen and for export."""
