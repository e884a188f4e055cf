"""Reading and writing label images."""
