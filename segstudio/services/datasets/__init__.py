"""Finding the images of a directory and pairing them with label files."""
