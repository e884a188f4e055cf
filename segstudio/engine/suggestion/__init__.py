"""Suggesting objects from a few labelled images, or from examples in the same image."""
