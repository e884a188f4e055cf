"""Interactive plots with zoom, pan, Copy and Export.

A plot subclasses `chart.Chart` and describes its data as `marks`. Only `canvas`, which draws them, imports pyqtgraph.
"""
