"""The public Python API. `segstudio` re-exports its names."""
