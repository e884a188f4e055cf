"""Figures for slides and print, and the HTML report that ranks methods on a directory."""
