"""Predicting objects from existing labels: the controller and its bar."""
