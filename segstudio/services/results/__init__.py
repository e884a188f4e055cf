"""Writing one segmentation to files, and naming those files."""
