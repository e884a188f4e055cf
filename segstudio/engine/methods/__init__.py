"""The built-in segmentation methods, one per module. No module imports another."""
