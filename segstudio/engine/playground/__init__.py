"""Clustering of 2-D points with the steps of the segmentation methods, for Help > Playground."""
