"""Video files: their frame indexes, and frame-exact decoding with OpenCV."""
