"""Refine on roughened and on exact ground truth masks: the change in IoU and in boundary IoU."""

from collections import defaultdict

import cv2
import numpy as np

import segstudio
from benchmarks.corrections import compute_iou, perturb_mask
from benchmarks.cutout import load_cutout_objects
from segstudio.core.mask import Mask
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.cutout.refinement import refine_mask
from segstudio.engine.cutout.scaled_crop import compute_depths
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext

_BOUNDARY_WIDTH_FRACTION = 0.02
"""Of the square root of the true mask's area."""


def compute_boundary_iou(mask, truth):
    """Return the IoU of the pixels of `mask` and of `truth` that lie near their own outlines."""
    width = max(_BOUNDARY_WIDTH_FRACTION * truth.sum() ** 0.5, 2)
    return compute_iou(*(pixels & (compute_depths(pixels) <= width) for pixels in (mask, truth)))


def create_rough_polygon(truth, vertex_count):
    """Return the raster of the closest Douglas-Peucker polygon of `truth` with at most `vertex_count` vertices."""
    pixels = truth.view(np.uint8)
    contour = max(cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    tolerance = 0.5
    while len(polygon := cv2.approxPolyDP(contour, tolerance, True)) > vertex_count:
        tolerance *= 1.1
    return cv2.fillPoly(np.zeros_like(pixels), [polygon], 1) > 0


def create_initial_masks(truth, seed):
    """Return the masks to refine, keyed by table row."""
    random = np.random.default_rng(seed)
    perturbed = perturb_mask(truth, random)
    return {
        "exact": truth,
        "polygon, 8-20 vertices": create_rough_polygon(truth, random.integers(8, 21)),
        **{name: perturbed[name] for name in ("dilated", "eroded", "shifted") if name in perturbed},
    }


def measure_refinement(method, objects):
    """Return (IoU before, IoU after, boundary IoU before, boundary IoU after) for every mask, keyed by table row."""
    backend, rows = create_backend(method), defaultdict(list)
    if backend.model:
        download_model_if_needed(backend.model, None)
    for seed, (pixels, truth) in enumerate(objects):
        image, context = segstudio.open_image(pixels), RunContext(cache=WorkCache(2**27))
        for name, before in create_initial_masks(truth, seed).items():
            after = refine_mask(image, backend, Mask.from_array(before), context).to_array(get_full_box(truth.shape))
            rows[name].append(
                [score(mask, truth) for score in (compute_iou, compute_boundary_iou) for mask in (before, after)]
            )
    return rows


def print_refinement(title, rows):
    print(f"Refine, {title}: the mean before, and the mean and worst change")
    for name, values in rows.items():
        before, after = np.transpose(values)[::2], np.transpose(values)[1::2]
        columns = (
            f"{score} {start.mean():.3f} {change.mean():+.3f} worst {change.min():+.3f}"
            for score, start, change in zip(("IoU", "boundary IoU"), before, after - before, strict=True)
        )
        print(f"  {name:<23} n={len(values):<4}", *columns, sep="  ")


def run_benchmark(method="grabcut"):
    objects = (case[:2] for case in load_cutout_objects() if case[3])
    print_refinement(f"{method}, val photographs", measure_refinement(method, objects))
