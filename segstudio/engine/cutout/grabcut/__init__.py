"""The built-in cut-out backend: a minimum cut over superpixels, guided by a small network."""
