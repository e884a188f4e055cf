"""Counting a whole slide from the window, and showing the result."""
