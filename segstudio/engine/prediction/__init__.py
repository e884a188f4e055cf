"""Predicting an image's classes from a few labelled pixels."""
