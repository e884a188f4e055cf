"""The Review workspace: a grid of object crops across the whole project."""
