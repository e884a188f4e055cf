"""The Results panel: runs, regions, scores and agreement."""
