"""Help > Playground: two clustering algorithms side by side on editable 2-D points."""
