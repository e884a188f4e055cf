"""Loading an image with its display pyramid, pinned runs and pixel size."""
