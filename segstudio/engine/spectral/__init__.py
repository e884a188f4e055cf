"""Affinity graphs, the eigenvectors of their Laplacians, and graph cuts."""
