"""Training the region classifier on a project's objects, and applying its predictions."""
