"""The Measurements panel: the table of objects, its plots, and the analysis steps."""
