"""Small tiled files that open as slides."""

import numpy as np
import tifffile

from segstudio.core import slide
from segstudio.engine.rendering import region_viewport

SQUARE_BOXES = [(400, 300, 424, 324), (480, 300, 504, 324), (3600, 1700, 3624, 1724), (3680, 1760, 3704, 1784)]


def lower_slide_thresholds(monkeypatch, max_side=512):
    """Make every tiled plane of over 100,000 pixels a slide, whose overview and regions fit in `max_side`."""
    monkeypatch.setattr(slide, "SLIDE_MIN_PIXELS", 100_000)
    monkeypatch.setattr(slide, "OVERVIEW_MAX_SIDE", max_side)
    monkeypatch.setattr(region_viewport, "MAX_REGION_LENGTH", max_side)
    monkeypatch.setattr("segstudio.gui.canvas.region_follower._REST_MS", 0)


def write_slide(path, pixels=None):
    """Write `pixels` in tiles. By default they are 4096 × 2048 and black, with the white SQUARE_BOXES."""
    if pixels is None:
        pixels = np.zeros((2048, 4096), np.uint8)
        for left, top, right, bottom in SQUARE_BOXES:
            pixels[top:bottom, left:right] = 255
    tifffile.imwrite(path, pixels, tile=(256, 256), compression="zlib", compressionargs={"level": 1})
    return path
