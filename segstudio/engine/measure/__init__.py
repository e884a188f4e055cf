"""Measurements of regions: shape, intensity, texture and neighbours."""
