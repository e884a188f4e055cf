"""The error of Remove background on composites of photographs with known alpha, and its cost on a large image."""

import time
import tracemalloc

import cv2
import numpy as np

import segstudio
from benchmarks.data import list_bsds_images, load_photographs
from tests.engine.cutout.composites import EDGE_KINDS, compute_errors, create_composite, draw_alpha, simulate_mask

SIZE = 320
MASK_ERRORS = {"accurate": 0.0, "displaced": 1.5}
"""The root mean square displacement of the mask in pixels, along each axis."""


def generate_cases(edge_kind, split="val", seeds=range(1000, 1024)):
    """Yield a composite and its masks for each of `seeds`. The defaults were not used for tuning.

    The background is a BSDS500 photograph of `split`, and the object's texture is a magnified crop of another.
    """
    paths = list_bsds_images(split)
    for seed in seeds:
        random = np.random.default_rng([seed, EDGE_KINDS.index(edge_kind)])
        texture, background = (segstudio.open_image(path).pixels for path in random.choice(paths, 2, replace=False))
        top, left = random.integers(0, SIZE // 2, 2)
        foreground = cv2.resize(texture[top : top + SIZE // 2, left : left + SIZE // 2], (SIZE, SIZE))
        composite = create_composite(random, draw_alpha(random, SIZE, edge_kind), foreground, background[:SIZE, :SIZE])
        yield composite, {name: simulate_mask(random, composite.alpha, error) for name, error in MASK_ERRORS.items()}


def create_large_case():
    """Return a photograph of 16 megapixels with a furry object composited on it, and the object's mask."""
    random = np.random.default_rng(0)
    background = load_photographs(16)[0][0]
    size = background.shape[1::-1]
    alpha = draw_alpha(random, 1000, "fur")
    mask = cv2.resize(simulate_mask(random, alpha) * np.uint8(255), size) > 127
    alpha = cv2.resize(alpha, size)
    return cv2.blendLinear(background[::-1, ::-1, ::-1].copy(), background, alpha, 1 - alpha), mask


def run_benchmark():
    """Print the mean errors for each kind of edge and mask, and the CPU time and memory for 16 megapixels."""
    print(f"{'edge':<8} {'mask':<10} {'SAD':>7} {'MSE × 1000':>11} {'colour SAD':>11}")
    for edge_kind in EDGE_KINDS:
        cases = list(generate_cases(edge_kind))
        for name in MASK_ERRORS:
            errors = [
                compute_errors(segstudio.Cutout(case.pixels, mask=masks[name]).rgba(), case) for case, masks in cases
            ]
            sad, mse, colour_sad = np.mean(errors, axis=0)
            print(f"{edge_kind:<8} {name:<10} {sad:>7.0f} {1000 * mse:>11.2f} {colour_sad:>11.0f}", flush=True)
    pixels, mask = create_large_case()
    cutout = segstudio.Cutout(pixels, mask=mask)
    start = time.process_time()
    cutout.rgba()
    seconds = time.process_time() - start
    tracemalloc.start()
    cutout.rgba()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{mask.size / 1e6:.0f} MP of fur: {seconds:.1f} CPU seconds, {peak_bytes / 2**20:.0f} MiB of arrays at peak")
