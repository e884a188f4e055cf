"""Training a Gestalt model on labelled images."""
