"""The minimum cut that finds the mislabelled pixels around a corrective click or stroke."""

import numpy as np

from segstudio.core.arrays import Array, Bools, Floats, Ints
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.cutout.scaled_crop import compute_distances
from segstudio.engine.graph.maxflow import FlowNetwork
from segstudio.engine.runtime.context import RunContext

_CAPACITY_UNIT = 1000
_FIXED_CAPACITY = 2**24
_BIN_WIDTH, _MAX_BIN = 6.0, 31

# Terms of the log-odds that a pixel changes.
_COLOUR_WEIGHT = 0.6
_NEAR_WEIGHT, _FAR_WEIGHT = 1.5, 0.5
_PROPOSED_WEIGHT, _UNPROPOSED_WEIGHT = 1.3, 0.3
_DEPTH_WEIGHT = 1.0
_SMOOTHNESS = 0.4


def find_mislabelled_pixels(
    colours: Floats, editable: Bools, seeds: Bools, proposed: Bools, depth: float, radius: float, context: RunContext
) -> Bools:
    """Return the `editable` pixels that should change sides along with `seeds`.

    `proposed` is the backend's change. `depth` is the distance from the seeds to the mask's outline, and `radius` the
    expected half-width of the error, both in pixels of `colours` (H, W, C).
    """
    distances = compute_distances(seeds)
    relative_distances = distances / radius
    log_odds = (
        _COLOUR_WEIGHT * _compute_colour_log_odds(colours, editable, distances, radius)
        + _NEAR_WEIGHT * np.maximum(1 - relative_distances, -0.5)
        + np.where(proposed, _PROPOSED_WEIGHT, -_UNPROPOSED_WEIGHT - _FAR_WEIGHT * np.log(relative_distances.clip(1)))
        # A click near the outline is no evidence about pixels far from it.
        - _DEPTH_WEIGHT * (compute_distances(~editable) / (depth + 0.5) - 1.5).clip(0, 3)
    )
    terminals = np.where(seeds | ~editable, _FIXED_CAPACITY, log_odds * _CAPACITY_UNIT).astype(np.int32)
    edges, edge_weights = compute_grid_edges(colours)
    capacities = (_SMOOTHNESS * radius**0.5 * _CAPACITY_UNIT * edge_weights).astype(np.int32)
    _, is_changed = FlowNetwork(seeds.size, edges).find_minimum_cut(terminals.ravel(), capacities, capacities, context)
    return is_changed.reshape(seeds.shape) & editable


def _compute_colour_log_odds(colours: Floats, editable: Bools, distances: Array, radius: float) -> Array:
    """Return each pixel's log-ratio of two local colour histograms.

    The numerator is of the seeds and the side that they join, and the denominator of the side that they leave.
    """
    with IMPORT_LOCK:
        from scipy.ndimage import gaussian_filter

    bins = ((colours - colours.min(axis=(0, 1))) / _BIN_WIDTH).clip(0, _MAX_BIN).astype(np.intp)
    shape = tuple(bins.max(axis=(0, 1)) + 1)
    indices = np.ravel_multi_index(tuple(bins.transpose(2, 0, 1)), shape)

    def estimate_density(pixels: Bools, sigma: float) -> Array:
        weights = pixels * np.exp(-0.5 * (distances / sigma) ** 2)
        histogram = np.bincount(indices.ravel(), weights.ravel(), int(np.prod(shape))).reshape(shape)
        return (gaussian_filter(histogram, 0.7, mode="constant") / (histogram.sum() + 1e-9)).ravel()[indices]

    sigma = 2 * radius + 4
    target_density = estimate_density(editable, 0.4 * radius) + estimate_density(~editable, sigma)
    source_density = 2 * estimate_density(editable & (distances > 1.3 * radius), sigma)
    return np.log((target_density + 1e-3) / (source_density + 1e-3)).clip(-3, 3)


def compute_grid_edges(colours: Floats) -> tuple[Ints, Array]:
    """Return the (E, 2) pairs of 4-neighbours, and weights that are low where their colours differ."""
    nodes = np.arange(colours[..., 0].size, dtype=np.int32).reshape(colours.shape[:2])
    neighbours = (nodes[:, 1:], nodes[:, :-1]), (nodes[1:], nodes[:-1])
    edges = np.concatenate([np.column_stack([first.ravel(), second.ravel()]) for first, second in neighbours])
    contrasts = np.concatenate([(np.diff(colours, axis=axis) ** 2).sum(axis=2).ravel() for axis in (1, 0)])
    return edges, 0.1 + np.exp(-contrasts / (contrasts.sum() / max(len(edges), 1) + 1e-6))
