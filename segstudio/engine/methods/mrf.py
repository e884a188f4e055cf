"""A Markov random field over a colour model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from segstudio.core.arrays import Doubles, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.parameters import Number, param
from segstudio.core.partition import Partition
from segstudio.engine.clustering.kmeans import fit_kmeans
from segstudio.engine.graph.alpha_expansion import iterate_expansion_moves
from segstudio.engine.graph.region_graph import compute_squared_distances
from segstudio.engine.pipeline.base_regions import compute_pixel_edges, create_pixel_partition
from segstudio.engine.pipeline.method import FeatureParams, Method, ResourceEstimate
from segstudio.engine.runtime.context import RunContext

_COST_SCALE = 100
"""Costs are multiplied by this factor and rounded to integers."""
_MAX_COST = 10_000
_MAX_SWEEPS = 4
# Sweeps end when one changes less than this fraction of the pixels.
_CONVERGED_FRACTION = 0.005


@dataclass(frozen=True)
class MrfParams(FeatureParams):
    """The parameters of the Markov random field."""

    clusters: int = param(
        8, Number(1, 64, is_integer=True, log=True), "Clusters", "How many colours the model has.", granularity=True
    )
    smoothness: float = param(
        12.0,
        Number(0, 1000, log=True),
        "Smoothness",
        "The penalty for a boundary where the image has no edge. At 0 this is k-means.",
    )


def run_mrf(
    image: Image,
    params: MrfParams,
    context: RunContext,
    on_move: Callable[[Ints, int, float, float], None] | None = None,
) -> Partition:
    """Minimise a colour cost plus a contrast-sensitive Potts term (Boykov, Veksler and Zabih, 2001).

    `on_move` is called before the first move and after each one, with the valid pixels' clusters from 0, the number
    of pixels that changed, and the data and smoothness terms of the energy.
    """
    planes = params.get_features(image, context.create_subcontext(0, 0.05))
    points = planes.reshape(len(planes), -1)
    points = points if image.valid is None else points.compress(image.valid.ravel(), axis=1)
    clusters, centres = fit_kmeans(points, None, params.clusters, params.seed, context.create_subcontext(0.05, 0.1))
    labels = clusters - 1
    pixel_labels = create_pixel_partition(image).base
    edges = compute_pixel_edges(pixel_labels, radius=1)
    context.check_cancelled()
    contrasts = compute_squared_distances(points.T.astype(np.float64, order="C"), edges)
    half_weights = np.rint(_COST_SCALE / 2 * params.smoothness * _compute_similarity(contrasts)).astype(np.int32)
    context.check_cancelled()
    costs = _UnaryCosts(points, centres, labels)
    moves = iterate_expansion_moves(labels, len(centres), costs.compute_label_costs, edges, half_weights, context)

    def report_move(switched_count: int) -> None:
        if on_move:
            cut_cost = 2 * half_weights[labels[edges[:, 0]] != labels[edges[:, 1]]].sum(dtype=np.int64)
            data_cost = costs.compute_label_costs(labels).sum(dtype=np.int64)
            on_move(labels, switched_count, data_cost / _COST_SCALE, cut_cost / _COST_SCALE)

    report_move(0)
    for sweep in range(_MAX_SWEEPS):
        changed_count = 0
        for move_index, switched_count in enumerate(islice(moves, len(centres))):
            context.create_subcontext(0.1, 1).report_progress(1 - 0.4 ** (sweep + (move_index + 1) / len(centres)))
            changed_count += switched_count
            report_move(switched_count)
        if changed_count < _CONVERGED_FRACTION * len(labels):
            break
    label_lookup = np.cumsum(np.bincount(labels) > 0, dtype=np.int32)
    return Partition(
        np.append(np.int32(0), label_lookup[labels]).take(pixel_labels), int(label_lookup[-1]), connected=False
    )


class _UnaryCosts:
    """The negative log likelihood, up to a constant, under isotropic Gaussians of equal variance at the centres."""

    def __init__(self, points: Floats, centres: Floats, labels: Ints) -> None:
        self._points, self._centres = points, centres
        variance = np.mean((points - centres.T.take(labels, axis=1)) ** 2, dtype=np.float64)
        self._scale = np.float32(_COST_SCALE / (2 * max(variance, 1e-4)))

    def compute_label_costs(self, label: int | Ints) -> Ints:
        """Return the (N,) integer cost of assigning `label`, one for all points or (N,), to each point."""
        offsets = self._points - self._centres.T.take(np.atleast_1d(label), axis=1)
        costs = np.einsum("fn,fn->n", offsets, offsets) * self._scale
        return np.rint(np.minimum(costs, _MAX_COST * _COST_SCALE)).astype(np.int32)


def _compute_similarity(contrasts: Doubles) -> Doubles:
    """Return exp(-c / (2 mean(c))) for the squared differences c in `contrasts`, which is 1 for equal neighbours."""
    return np.exp(-contrasts / (2 * contrasts.mean())) if contrasts.any() else np.ones_like(contrasts)


METHOD = Method(
    name="mrf",
    title="MRF",
    summary="A Markov random field: k-means with a penalty on every boundary, which removes specks.",
    params_type=MrfParams,
    run=run_mrf,
    presets={"over": {"clusters": 20, "smoothness": 4.0}, "under": {"clusters": 3}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=0.25, bytes_per_pixel=220),
    is_random=True,
    explain_pages=("energy",),
)
