"""Small tiled slides with known discs."""

import cv2
import numpy as np
import tifffile

from segstudio.engine.methods import nuclei, watershed

SHAPE = (500, 700)
RADIUS = 11


def use_small_tiles(monkeypatch):
    """Make every tiled file a slide, and divide one of SHAPE into about a dozen tiles."""
    monkeypatch.setattr("segstudio.core.slide.SLIDE_MIN_PIXELS", 1000)
    for segmenter_type in (nuclei.NucleiSegmenter, watershed.WatershedSegmenter):
        monkeypatch.setattr(segmenter_type, "tile_size", 200)


def list_disc_centres():
    """Return (N, 2) centres as (x, y): on the seams and corners of 200-pixel tiles, beside them, and on the edges."""
    return np.array([(x + y // 50 % 3 * 3 * (y % 200 > 0), y) for y in range(0, 451, 50) for x in range(0, 301, 50)])


def draw_discs(centres, radius=RADIUS, shape=SHAPE, is_stained=False, contrasts=None):
    """Return noisy 16-bit fluorescence or RGB haematoxylin with a disc at each of `centres`, and their labels."""
    labels = np.zeros(shape, np.int32)
    for label, centre in enumerate(np.asarray(centres).tolist(), 1):
        cv2.circle(labels, centre, radius, label, -1)
    heights = np.append(0, np.ones(len(centres)) if contrasts is None else contrasts)[labels]
    heights = cv2.GaussianBlur(heights, (0, 0), 1) + np.random.default_rng(0).normal(0, 0.01, shape)
    if is_stained:
        return (243 - heights[..., None] * (150, 170, 90)).clip(0, 255).astype(np.uint8), labels
    return (300 + 2000 * heights).astype(np.uint16), labels


def write_slide(path, pixels):
    """Write `pixels` to `path` as a tiled TIFF with pixels of 0.5 µm, and return `path`."""
    metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path, pixels, tile=(128, 128), ome=True, metadata=metadata)
    return path
