"""Guided lessons: their declarations, the bar that shows a step, and the player that applies it."""
