"""Clustering of feature vectors: k-means, mean shift and SLIC."""
