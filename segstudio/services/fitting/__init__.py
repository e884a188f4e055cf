"""Tuning parameters and training models on labelled images."""
