"""Training the networks that score suggestions."""
