"""The definition of a method, and the steps that run one on an image."""
