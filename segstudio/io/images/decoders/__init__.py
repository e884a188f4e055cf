"""The built-in image sources, with one module for each family of file formats."""
