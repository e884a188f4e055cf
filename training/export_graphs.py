"""Rebuild every weightless graph in `resources/graphs`: python -m training.export_graphs."""

from training import dino
from training.sam import export as sam_export

if __name__ == "__main__":
    sam_export.export_graphs()
    dino.export_graphs()
