"""Two-channel images of discs whose sizes and marker intensities are known, for the tests of analysis steps."""

from pathlib import Path

import numpy as np
import tifffile

# The (x, y, radius, marker intensity) of each disc.
DISCS = [(20, 20, 10, 200), (60, 20, 10, 40), (100, 20, 6, 200), (20, 60, 10, 40), (60, 60, 10, 40), (100, 60, 10, 200)]
FILTER_STEP = {"type": "filter", "column": "area", "minimum": 200.0}
CLASSIFY_STEP = {"type": "classify", "column": "mean_GFP", "minimum": 100.0}
RECIPE = {"method": "watershed", "channels": "1", "steps": [FILTER_STEP, CLASSIFY_STEP]}
"""Keeps five discs, of which two are positive."""


def create_pixels(discs=DISCS):
    """Return (2, 80, 120) uint8 pixels: the nuclear channel, and the marker."""
    ys, xs = np.mgrid[:80, :120]
    pixels = np.full((2, 80, 120), 10, np.uint8)
    for x, y, radius, intensity in discs:
        pixels[:, np.hypot(xs - x, ys - y) <= radius] = [[220], [intensity]]
    return pixels


def write_image(path, discs=DISCS, marker_name="GFP", plane_count=1):
    """Write an OME-TIFF of `discs` with the channels DAPI and `marker_name`, and return its path."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    metadata = {"axes": "TCYX", "Channel": {"Name": ["DAPI", marker_name]}}
    tifffile.imwrite(path, np.stack([create_pixels(discs)] * plane_count), ome=True, metadata=metadata)
    return Path(path)
