"""The energy of the Markov random field after each expansion move."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bytes, Doubles, Ints
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.methods.mrf import run_mrf
from segstudio.engine.pipeline.base_regions import create_pixel_partition
from segstudio.engine.runtime.context import RunContext

_MAX_MAP_PIXEL_COUNT = 250_000


class EnergyHistory(NamedTuple):
    """The state of an MRF run before its first move, and after each of its M moves."""

    data_terms: Doubles
    """(M + 1,): the sum of the pixels' colour costs."""
    smoothness_terms: Doubles
    """(M + 1,): the sum of the penalties of the edges between different labels."""
    changed_counts: Array
    """(M,): the number of working pixels that each move relabelled."""
    cluster_maps: list[Bytes]
    """M + 1 images of each pixel's cluster from 1, or 0 if it is invalid, subsampled if the image is large."""
    labels: Ints
    """The result's label of each cluster, indexed from 1. It is 0 for a cluster that ends empty."""


def compute_energy_history(working_result: WorkingResult, context: RunContext) -> EnergyHistory:
    """Rerun the MRF for `working_result`, and return its energy and labels at every move."""
    image = working_result.image
    step = math.ceil((image.area / _MAX_MAP_PIXEL_COUNT) ** 0.5)
    map_pixels = create_pixel_partition(image).base[::step, ::step]
    terms: list[tuple[float, float]] = []
    changed_counts: list[int] = []
    cluster_maps: list[Bytes] = []
    latest_clusters = np.empty(0, np.int32)

    def record_state(clusters: Ints, changed_count: int, data_term: float, smoothness_term: float) -> None:
        nonlocal latest_clusters
        latest_clusters = clusters
        terms.append((data_term, smoothness_term))
        changed_counts.append(changed_count)
        cluster_maps.append(np.append(0, clusters + 1).astype(np.uint8)[map_pixels])

    partition = run_mrf(image, working_result.params, context, record_state)
    labels = np.zeros(working_result.params.clusters + 1, np.int32)
    labels[np.unique(latest_clusters) + 1] = working_result.compute_label_lookup(partition)[1:]
    data_terms, smoothness_terms = np.transpose(terms)
    return EnergyHistory(data_terms, smoothness_terms, np.array(changed_counts[1:]), cluster_maps, labels)
