"""The pane widgets, their shared camera, and the code that paints them."""
