"""K-means clustering of float32 points, stored feature by feature as (F, N)."""

import math

import numpy as np

from segstudio.core.arrays import Bools, Doubles, Floats, Ints
from segstudio.engine.clustering.nearest_centroid import assign_nearest_centres
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import int64, kernel

_DEFAULT_INIT_COUNT = 10
_CLUSTER_BUDGET_OF_ALL_INITS = 160
_REFINED_INIT_COUNT = 2
_INIT_POINTS_PER_CLUSTER = 128
_FINAL_POINTS_PER_CLUSTER = 2048
_MAX_INIT_POINTS = 6000
_MAX_FINAL_POINTS = 60_000
_MAX_ITERATIONS = 100
# Lloyd's algorithm stops when an iteration lowers the inertia (summed squared error) by less than this fraction.
_TOLERANCE = 5e-4
_DUPLICATE_SQUARED_DISTANCE = 1e-10
_MAX_CHUNK_SIZE, _MIN_CHUNK_SIZE = 80_000, 512
_WORK_PER_CALL = 30_000_000


def fit_kmeans(
    points: Floats,
    valid: Bools | None,
    cluster_count: int,
    seed: int,
    context: RunContext,
    *,
    spherical: bool = False,
    init_count: int = _DEFAULT_INIT_COUNT,
    history: list[Floats] | None = None,
) -> tuple[Ints, Floats]:
    """Cluster `points` (F, N), and return their labels (N,) and the centres (K, F), largest cluster first.

    Labels start at 1, and are 0 where `valid` is False. Up to `init_count` k-means++ initialisations are fitted on a
    small sample, and the best are refined on a larger one. With `spherical`, the centres keep unit length. K is below
    `cluster_count` only if there are fewer distinct points. The best fit's centres at every iteration are appended to
    `history`.
    """
    rng = np.random.default_rng(seed)
    sample = _sample_points(points, valid, min(cluster_count * _FINAL_POINTS_PER_CLUSTER, _MAX_FINAL_POINTS), rng)
    init_sample = _sample_points(sample, None, min(cluster_count * _INIT_POINTS_PER_CLUSTER, _MAX_INIT_POINTS), rng)
    candidate_count = 2 + int(math.log(cluster_count))
    init_labels, scratch = np.empty(init_sample.shape[1], np.int32), np.empty((3, init_sample.shape[1]), np.float32)
    initialisations = []
    # With many clusters, the inertia varies little between initialisations, so fewer are run.
    for init_index in range(min(init_count, _CLUSTER_BUDGET_OF_ALL_INITS // cluster_count + 1)):
        context.report_progress(0.3 * init_index / init_count)
        centres = np.empty((cluster_count, len(points)), np.float32)
        draws = rng.random((cluster_count, candidate_count))
        centres = centres[: _initialise_centres(init_sample, draws, centres, init_labels, scratch)]
        trajectory = None if history is None else [centres.copy()]
        _refine_centres(init_sample, centres, spherical, trajectory, context)
        inertia = _refine_centres(sample, centres, spherical, trajectory, context, max_iterations=1)[0]
        initialisations.append((inertia, init_index, centres, trajectory))
    refined_fits = [
        (*_refine_centres(sample, centres, spherical, trajectory, context), centres, trajectory)
        for *_, centres, trajectory in sorted(initialisations)[:_REFINED_INIT_COUNT]
    ]
    _, cluster_sizes, centres, trajectory = min(refined_fits, key=lambda fit: fit[0])
    order = np.argsort(-cluster_sizes, kind="stable")
    labels, centres = _assign_all_points(
        points, valid, centres[order], cluster_count, context.create_subcontext(0.5, 1)
    )
    if history is not None and trajectory:
        history += [*(iteration_centres[order] for iteration_centres in trajectory[:-1]), centres]
    return labels, centres


def _sample_points(points: Floats, valid: Bools | None, sample_size: int, rng: np.random.Generator) -> Floats:
    """Return a stratified sample of up to `sample_size` valid points.

    One point is drawn from each equal index range, which covers an image better than independent draws.
    """
    valid_indices = None if valid is None else np.flatnonzero(valid)
    valid_count = points.shape[1] if valid_indices is None else len(valid_indices)
    indices = np.arange(min(valid_count, sample_size))
    if valid_count > sample_size:
        indices = (
            ((indices + rng.random(sample_size)) * (valid_count / sample_size))
            .astype(np.intp)
            .clip(max=valid_count - 1)
        )
    return points.take(indices if valid_indices is None else valid_indices[indices], axis=1)


def _refine_centres(
    points: Floats,
    centres: Floats,
    spherical: bool,
    trajectory: list[Floats] | None,
    context: RunContext,
    max_iterations: int = _MAX_ITERATIONS,
) -> tuple[float, Doubles]:
    """Update `centres` in place by Lloyd's algorithm, and return the inertia and the cluster sizes."""
    labels, squared_distances = np.empty(points.shape[1], np.int32), np.empty(points.shape[1], np.float32)
    sums = np.empty((len(centres), len(points) + 1))
    batch_size = max(_WORK_PER_CALL // (points.size * len(centres)), 1) if trajectory is None else 1
    inertia = math.inf
    for completed_count in range(0, max_iterations, batch_size):
        context.check_cancelled()
        iteration_count = min(batch_size, max_iterations - completed_count)
        inertia, has_converged = _run_lloyd_iterations(
            points, centres, spherical, iteration_count, inertia, labels, squared_distances, sums
        )
        if trajectory is not None:
            trajectory.append(centres.copy())
        if has_converged:
            break
    return inertia, sums[:, -1]


def _assign_all_points(
    points: Floats, valid: Bools | None, centres: Floats, cluster_count: int, context: RunContext
) -> tuple[Ints, Floats]:
    """Label every point with its nearest centre, and return the labels and the centres.

    Empty clusters are dropped. While there are fewer than `cluster_count`, the farthest point becomes a new centre.
    """
    labels = np.empty(points.shape[1], np.int32)
    chunk_size = min(_MAX_CHUNK_SIZE, max(_WORK_PER_CALL // (cluster_count * len(points)), _MIN_CHUNK_SIZE))

    def assign_chunk(start: int) -> tuple[float, int, Bools]:
        """Label one chunk, and return its largest squared distance, that point's index and the used centres."""
        chunk = slice(start, start + chunk_size)
        squared_distances = np.empty(len(labels[chunk]), np.float32)
        is_used = np.zeros(len(centres) + 1, bool)
        assign_nearest_centres(points, start, centres, labels[chunk], squared_distances)
        if valid is not None:
            labels[chunk] *= valid[chunk]
            squared_distances *= valid[chunk]
        _mark_used_labels(labels[chunk], is_used)
        farthest_index = int(squared_distances.argmax())
        return float(squared_distances[farthest_index]), start + farthest_index, is_used[1:]

    while True:
        chunk_results = context.map(assign_chunk, range(0, len(labels), chunk_size))
        is_used = np.any([chunk_result[2] for chunk_result in chunk_results], axis=0)
        max_distance, farthest_index = max(chunk_result[:2] for chunk_result in chunk_results)
        centres = centres[is_used]
        if len(centres) < cluster_count and max_distance > _DUPLICATE_SQUARED_DISTANCE:
            # The sample missed a rare value, so an unused cluster is assigned to it.
            centres = np.vstack([centres, points[:, farthest_index]])
        elif is_used.all():
            return labels, centres


@kernel
def _mark_used_labels(labels: Ints, is_used: Bools) -> None:
    for label in labels:
        is_used[np.uint32(label)] = True


@kernel
def _initialise_centres(points: Floats, draws: Doubles, centres: Floats, labels: Ints, scratch: Floats) -> int:
    """Fill `centres` by greedy k-means++, and return how many were placed.

    For each centre, candidates are sampled in proportion to their squared distance, using the uniform `draws` (K,
    candidates), and the one that gives the lowest inertia is kept. It stops early if every point coincides with a
    centre.
    """
    feature_count, point_count = points.shape
    closest_distances, squared_distances, sampling_weights = scratch[0], scratch[1], scratch[2]
    for index in range(point_count):
        closest_distances[index] = np.inf
        sampling_weights[index] = 1
    total_weight = float(point_count)
    for cluster in range(len(centres)):
        centre = centres[cluster]
        best_inertia = np.inf
        best_candidate = 0
        for draw in draws[cluster]:
            remaining = draw * total_weight
            candidate = 0
            while candidate < point_count - 1 and remaining >= sampling_weights[candidate]:
                remaining -= sampling_weights[candidate]
                candidate += 1
            for feature in range(feature_count):
                centre[feature] = points[feature, candidate]
            assign_nearest_centres(points, int64(0), centres[cluster : cluster + 1], labels, squared_distances)
            inertia = 0.0
            for index in range(point_count):
                inertia += min(squared_distances[index], closest_distances[index])
            if inertia < best_inertia:
                best_inertia, best_candidate = inertia, candidate
        for feature in range(feature_count):
            centre[feature] = points[feature, best_candidate]
        assign_nearest_centres(points, int64(0), centres[cluster : cluster + 1], labels, squared_distances)
        for index in range(point_count):
            closest_distances[index] = sampling_weights[index] = min(closest_distances[index], squared_distances[index])
        total_weight = best_inertia
        if total_weight <= _DUPLICATE_SQUARED_DISTANCE * point_count:
            return cluster + 1
    return len(centres)


@kernel
def _run_lloyd_iterations(
    points: Floats,
    centres: Floats,
    spherical: bool,
    max_iterations: int,
    inertia: float,
    labels: Ints,
    squared_distances: Floats,
    sums: Doubles,
) -> tuple[float, bool]:
    """Update `centres` in place, and return the inertia and whether it has converged.

    `inertia` is that of the previous iteration. `sums` (K, F + 1) receives each cluster's feature sums and size.
    """
    feature_count, point_count = points.shape
    for _ in range(max_iterations):
        assign_nearest_centres(points, int64(0), centres, labels, squared_distances)
        for cluster in range(len(centres)):
            for feature in range(feature_count + 1):
                sums[cluster, feature] = 0
        previous_inertia, inertia = inertia, 0.0
        for index in range(point_count):
            cluster_sums = sums[np.uint32(labels[index] - 1)]
            for feature in range(feature_count):
                cluster_sums[feature] += points[feature, index]
            cluster_sums[feature_count] += 1
            inertia += squared_distances[index]
        for cluster in range(len(centres)):
            divisor = sums[cluster, feature_count]
            if spherical:
                divisor = 0.0
                for feature in range(feature_count):
                    divisor += sums[cluster, feature] ** 2
                divisor = math.sqrt(divisor)
            if divisor > 0:
                for feature in range(feature_count):
                    centres[cluster, feature] = sums[cluster, feature] / divisor
        if previous_inertia - inertia <= _TOLERANCE * inertia:
            return inertia, True
    return inertia, False
