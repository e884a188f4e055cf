"""Synthetic composites with known alpha, and the errors of a matte against them."""

from typing import NamedTuple

import cv2
import numpy as np

EDGE_KINDS = "hair", "fur", "defocus", "motion", "hard"
_SUPERSAMPLING = 4


class Composite(NamedTuple):
    """An 8-bit image, with the `alpha` (H, W) and the `foreground` colours (H, W, 3) that it was mixed from."""

    pixels: np.ndarray
    alpha: np.ndarray
    foreground: np.ndarray


def create_noise(random, size, sigma, channel_count=1):
    """Return (size, size, channel_count) Gaussian noise of unit variance, smoothed by `sigma` pixels."""
    noise = cv2.GaussianBlur(random.standard_normal((size, size, channel_count), np.float32), (0, 0), sigma)
    return (noise / noise.std()).reshape(size, size, channel_count)


def create_texture(random, size, colour):
    """Return (size, size, 3) colours that vary around `colour`, coarsely in hue and finely in brightness."""
    return (colour + 12 * create_noise(random, size, 10, 3) + 6 * create_noise(random, size, 1)).clip(0, 255)


def draw_alpha(random, size, edge_kind):
    """Return the (size, size) alpha of a rounded object whose edge is one of EDGE_KINDS."""
    canvas = np.zeros((size * _SUPERSAMPLING,) * 2, np.uint8)
    unit = len(canvas) / 100
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    radii = 28 + sum(random.uniform(0, 2.5) * np.cos(order * angles + random.uniform(0, 7)) for order in (2, 3, 5))
    outline = unit * (50 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    cv2.fillPoly(canvas, [outline.astype(np.int32)], 255)
    strand_count, max_length, curl = {"hair": (130, 12, 0.14), "fur": (1100, 5, 0.08)}.get(edge_kind, (0, 0, 0))
    # Hair covers half of the outline, and leaves the rest hard.
    for index in random.integers(0, 360 if edge_kind == "hair" else 720, strand_count):
        headings = angles[index] + random.normal(0, 0.4) + random.normal(0, curl, 12).cumsum()
        steps = np.column_stack([np.cos(headings), np.sin(headings)]) * random.uniform(0.3, 1) * max_length * unit / 12
        strand = outline[index] + np.vstack([(0, 0), steps.cumsum(axis=0)])
        cv2.polylines(canvas, [strand.astype(np.int32)], False, 255, int(random.integers(1, 4)))
    alpha = cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA) / np.float32(255)
    if edge_kind == "motion":
        return cv2.blur(alpha, (round(size * random.uniform(0.03, 0.07)) | 1, 1))
    return cv2.GaussianBlur(alpha, (0, 0), size * random.uniform(0.007, 0.015) if edge_kind == "defocus" else 0.45)


def create_composite(random, alpha, foreground, background):
    """Return `foreground` over `background` with `alpha`, plus sensor noise."""
    pixels = (
        alpha[..., None] * foreground + (1 - alpha[..., None]) * background + random.normal(0, 1.5, foreground.shape)
    )
    return Composite(np.rint(pixels).clip(0, 255).astype(np.uint8), alpha, foreground)


def simulate_mask(random, alpha, error=0.0):
    """Return a segmenter's mask of `alpha`: without strands, and displaced by a field of `error` pixels RMS."""
    size = len(alpha)
    offsets = error * create_noise(random, size, size / 20, 2)
    positions = np.dstack(np.meshgrid(np.arange(size), np.arange(size))) + offsets
    return cv2.remap(cv2.GaussianBlur(alpha, (0, 0), 2), positions.astype(np.float32), None, cv2.INTER_LINEAR) > 0.5


def compute_errors(rgba, composite):
    """Return the SAD and the MSE of alpha, and the SAD of the premultiplied colour, with values from 0 to 1."""
    alpha = rgba[..., 3] / 255
    colour_error = alpha[..., None] * rgba[..., :3] - composite.alpha[..., None] * composite.foreground
    alpha_error = alpha - composite.alpha
    return np.array([np.abs(alpha_error).sum(), (alpha_error**2).mean(), np.abs(colour_error).sum() / (3 * 255)])
