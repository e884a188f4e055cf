"""The magnetic scissors' accuracy and time per pointer move: python -m benchmarks.scissors.

Anchors lie on the true outlines of every second cut-out object, if its image is in the `val` split. The cost weights
were chosen on other objects, and Gestalt was trained on other images.
"""

import time
from itertools import pairwise

import cv2
import numpy as np

import segstudio
from benchmarks.cutout import load_cutout_objects
from benchmarks.data import load_photographs
from segstudio.core.mask import Mask
from segstudio.core.rasterize import rasterize_rings
from segstudio.engine.cutout.live_wire import LiveWire
from segstudio.engine.runtime.context import RunContext

_ANCHOR_SPACING, _MIN_OUTLINE_LENGTH = 40, 60
_UPSCALING = 4  # Contours pass through pixel centres, so those of an upscaled mask are nearer to its true outline.


def compute_anchor_rings(truth):
    """Return (N, 2) anchors about _ANCHOR_SPACING pixels apart for each outline of the mask `truth`."""
    upscaled = truth.view(np.uint8).repeat(_UPSCALING, 0).repeat(_UPSCALING, 1)
    rings = []
    for contour in cv2.findContours(upscaled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        length = cv2.arcLength(cv2.approxPolyDP(contour, _UPSCALING, True), True) / _UPSCALING
        if length > _MIN_OUTLINE_LENGTH:
            indices = np.linspace(0, len(contour), max(round(length / _ANCHOR_SPACING), 3), endpoint=False)
            rings.append((contour[indices.astype(int), 0] + 0.5) / _UPSCALING)
    return rings


def trace_ring(live_wire, anchors):
    """Return the vertices of the closed path of `live_wire` through `anchors`."""
    points = [*map(tuple, anchors.tolist())]
    vertices = points[:1]
    for start, end in pairwise(points + points[:1]):
        vertices += live_wire.find_path(start, end, vertices)[1:]
    return np.array(vertices[:-1])


def run_benchmark():
    scores = []
    for pixels, truth, _, is_validation in list(load_cutout_objects())[1::2]:
        if not is_validation:
            continue
        live_wire, rings = LiveWire.from_image(segstudio.open_image(pixels), RunContext()), compute_anchor_rings(truth)
        outlines = rings, [trace_ring(live_wire, ring) for ring in rings]
        scores.append(
            [rasterize_rings(outline, truth.shape).compute_iou(Mask.from_array(truth)) for outline in outlines]
        )
    straight, magnetic = np.transpose(scores)
    print(f"Mean IoU of {len(scores)} objects: straight {straight.mean():.3f}, scissors {magnetic.mean():.3f}")
    print(f"The scissors are better on {(magnetic > straight).sum()}")
    live_wire = LiveWire.from_image(segstudio.open_image(load_photographs(16)[0][0]), RunContext())
    for length in (40, 200, 1000, 3000):
        start_time, starts = time.process_time(), np.random.default_rng(0).uniform(300, 800, (20, 2)).tolist()
        for x, y in starts:
            live_wire.find_path((x, y), (x + 0.8 * length, y + 0.6 * length))
        print(f"16 MP, {length} px: {1000 * (time.process_time() - start_time) / len(starts):.1f} CPU ms per move")


if __name__ == "__main__":
    run_benchmark()
