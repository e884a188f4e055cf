"""Mean shift segmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Floats, Ints, as_read_only, sum_by_group
from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.clustering.kernel_density import JointDensity, RangeDensity
from segstudio.engine.clustering.mean_shift import KERNELS
from segstudio.engine.graph.mode_fusion import fuse_and_filter_regions, label_sets
from segstudio.engine.graph.region_graph import build_region_graph
from segstudio.engine.graph.union_find import find_root, join_roots
from segstudio.engine.pipeline.method import FeatureParams, Method, ResourceEstimate, create_features_field
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel

# In bandwidths: the maximum distance between modes of one region, and the side of a grid cell of colours, which
# share one trajectory.
_MAX_MODE_DISTANCE = 0.5
_COLOUR_CELL_SIZE = 0.2


@dataclass(frozen=True)
class MeanShiftParams(FeatureParams):
    """The parameters of mean shift."""

    range_radius: float = param(
        10.0,
        Number(0.5, 500, log=True),
        "Colour radius",
        "The largest difference between colours that are averaged together (h_r). Larger values give fewer regions.",
        granularity=True,
    )
    spatial_radius: float = param(
        7.0,
        Number(0, 1000, log=True, unit="px", length_power=1),
        "Spatial radius",
        "The largest distance between pixels that are averaged together (h_s). At 0, colour alone is clustered.",
    )
    min_size: int = param(
        200,
        Number(0, 100_000_000, is_integer=True, log=True, unit="px", length_power=2),
        "Smallest region",
        "Regions of fewer pixels join their most similar neighbour (M).",
    )
    fusion: float = param(
        1.6,
        Number(0, 10),
        "Mode fusion",
        "Neighbours of any size fuse if their colours are within this many colour radii. If unset, it is 0 when "
        "Colour radius and Smallest region are both set.",
    )
    kernel: str = param("flat", Choice(KERNELS), "Kernel", "How a point's weight falls with distance.", advanced=True)
    features: str = create_features_field("luv")


def run_meanshift(image: Image, params: MeanShiftParams, context: RunContext) -> Partition:
    """Group the pixels of `image` that converge to the same mode of the density (Comaniciu and Meer, 2002)."""
    planes = _compute_scaled_features(image, params, context.create_subcontext(0, 0.05))
    if params.spatial_radius == 0:
        return _cluster_colours(image, planes, params, context.create_subcontext(0.05, 1))
    modes = JointDensity(planes, image.valid, params.spatial_radius, params.kernel).find_modes(
        context.create_subcontext(0.05, 0.9)
    )
    valid = as_read_only(np.ones(image.shape, bool) if image.valid is None else image.valid)
    parents = np.full(image.area, -1, np.int32)
    # The radius is at least 1, so that adjacent pixels that do not move can still join.
    _join_similar_modes(modes, valid, max(float(params.spatial_radius), 1.0), parents)
    labels = np.zeros(image.area, np.int32)
    label_count = label_sets(parents, valid.ravel(), labels)
    regions = Partition(labels.reshape(image.shape), label_count)
    graph = build_region_graph(regions, planes, context.create_subcontext(0.9, 0.95))
    label_lookup, unfiltered_count = fuse_and_filter_regions(graph, params.fusion, params.min_size, context)
    return Partition(
        np.append(np.int32(0), label_lookup).take(regions.base),
        int(label_lookup.max()),
        min_area=params.min_size,
        unfiltered_count=unfiltered_count,
    )


def compute_pixel_modes(image: Image, params: MeanShiftParams, context: RunContext) -> Floats:
    """Return the (H, W, F) features of the mode to which each valid pixel converges."""
    planes = _compute_scaled_features(image, params, context)
    if params.spatial_radius == 0:
        cells, _, density = _build_colour_density(image, planes, params.kernel)
        modes = density.find_modes(context)[cells]
    else:
        modes = JointDensity(planes, image.valid, params.spatial_radius, params.kernel).find_modes(context)[..., :-2]
    return modes * np.float32(params.range_radius)


def compute_pixel_trajectories(
    image: Image, params: MeanShiftParams, points: Sequence[tuple[int, ...]], context: RunContext
) -> list[tuple[Floats, Floats]]:
    """Return the features (steps + 1, F) and positions (steps + 1, 2) along the trajectory of each (x, y) of `points`.

    The positions are empty if `params.spatial_radius` is 0.
    """
    planes = _compute_scaled_features(image, params, context)
    if params.spatial_radius == 0:
        cells, _, density = _build_colour_density(image, planes, params.kernel)
        steps = [(density.trace_trajectory(cells[y, x]), np.empty((0, 2), np.float32)) for x, y in points]
    else:
        joint_density = JointDensity(planes, image.valid, params.spatial_radius, params.kernel)
        trajectories = [joint_density.trace_trajectory(x, y, context) for x, y in points]
        steps = [
            (path[:, :-2], np.vstack([point, path[:, -2:]])) for point, path in zip(points, trajectories, strict=True)
        ]
    return [
        (np.vstack([planes[:, y, x], features]) * np.float32(params.range_radius), positions)
        for (x, y), (features, positions) in zip(points, steps, strict=True)
    ]


def _compute_scaled_features(image: Image, params: MeanShiftParams, context: RunContext) -> Floats:
    """Return the (F, H, W) features of `image` in units of `params.range_radius`."""
    return params.get_features(image, context) / np.float32(params.range_radius)


def _build_colour_density(image: Image, planes: Floats, kernel_name: str) -> tuple[Ints, Doubles, RangeDensity]:
    """Return each valid pixel's grid cell (H, W), the pixel count of each cell, and the density over the cells."""
    points = planes.reshape(len(planes), -1) if image.valid is None else planes[:, image.valid]
    point_cells, counts, centres = _bin_points(points, np.ones(points.shape[1]))
    cells = np.zeros(image.shape, np.int32)
    cells.ravel()[slice(None) if image.valid is None else image.valid.ravel()] = point_cells
    return cells, counts, RangeDensity(centres.astype(np.float32), counts.astype(np.float32), kernel_name)


def _cluster_colours(image: Image, planes: Floats, params: MeanShiftParams, context: RunContext) -> Partition:
    cells, counts, density = _build_colour_density(image, planes, params.kernel)
    cell_modes, counts, modes = _bin_points(density.find_modes(context.create_subcontext(0.1, 0.9)).T, counts)
    label_lookup, mode_count = cluster_modes(modes.T, counts, params.min_size, context)
    labels = label_lookup[cell_modes][cells]
    return Partition(
        labels if image.valid is None else labels * image.valid,
        int(label_lookup.max()),
        connected=False,
        unfiltered_count=mode_count,
    )


def _bin_points(points: Array, weights: Doubles) -> tuple[Array, Doubles, Doubles]:
    """Bin `points` (F, N) on a grid, and return each point's cell, and the cells' weights and means (F, cells)."""
    keys = np.zeros(points.shape[1], np.int64)
    for coordinates in points:
        bin_indices = ((coordinates - coordinates.min()) / _COLOUR_CELL_SIZE).astype(np.int64)
        if int(keys.max()) * int(bin_indices.max() + 1) > 2**61:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (bin_indices.max() + 1) + bin_indices
    cells = np.unique(keys, return_inverse=True)[1]
    totals = sum_by_group(cells, weights)
    return cells, totals, np.array([np.bincount(cells, coordinates * weights) for coordinates in points]) / totals


def cluster_modes(modes: Doubles, areas: Doubles, min_size: float, context: RunContext) -> tuple[Ints, int]:
    """Return a cluster label from 1 for each of `modes` (N, F), and the cluster count before `min_size` applies.

    In order of decreasing area, each unassigned mode takes the unassigned modes near it. Clusters smaller than
    `min_size` then join the nearest larger one.
    """
    with IMPORT_LOCK:
        from scipy.spatial import KDTree

    tree = KDTree(modes)
    representatives = np.full(len(modes), -1)
    for mode in np.argsort(-areas, kind="stable"):
        if representatives[mode] < 0:
            context.check_cancelled()
            nearby_modes = np.array(tree.query_ball_point(modes[mode], _MAX_MODE_DISTANCE))
            representatives[nearby_modes[representatives[nearby_modes] < 0]] = mode
    sizes = np.bincount(representatives, areas, len(modes))
    large_clusters = np.flatnonzero(sizes >= min(max(min_size, 1), sizes.max()))
    large_clusters = large_clusters[np.argsort(-sizes[large_clusters], kind="stable")]
    labels = KDTree(modes[large_clusters]).query(modes[representatives])[1] + 1
    return labels.astype(np.int32), int(np.count_nonzero(sizes))


@inline
def _is_same_mode(first_mode: Floats, second_mode: Floats, radius: float) -> bool:
    """Return whether two modes (features, x, y) are close in features, and within `radius` in position."""
    squared_distance = 0.0
    for feature in range(len(first_mode) - 2):
        squared_distance += (first_mode[feature] - second_mode[feature]) ** 2
    return (
        squared_distance <= _MAX_MODE_DISTANCE**2
        and (first_mode[-2] - second_mode[-2]) ** 2 + (first_mode[-1] - second_mode[-1]) ** 2 <= radius**2
    )


@kernel
def _join_similar_modes(modes: Floats, valid: Bools, radius: float, parents: Ints) -> None:
    """Join in the union-find forest `parents` all 4-adjacent valid pixels that have the same mode."""
    height, width = valid.shape
    for y in range(height):
        for x in range(width):
            for neighbour_y, neighbour_x in ((y, x - 1), (y - 1, x)):
                if min(neighbour_y, neighbour_x) >= 0 and valid[y, x] and valid[neighbour_y, neighbour_x]:
                    first_root = find_root(parents, neighbour_y * width + neighbour_x)
                    second_root = find_root(parents, y * width + x)
                    if first_root != second_root and _is_same_mode(
                        modes[y, x], modes[neighbour_y, neighbour_x], radius
                    ):
                        join_roots(parents, first_root, second_root)


def _adjust_params(params: MeanShiftParams, overrides: Mapping[str, Any]) -> MeanShiftParams:
    """Set `fusion` to 0 if it is unset and `overrides` has the paper's h_r and M, which then keep their meaning."""
    is_paper_form = "fusion" not in overrides and overrides.keys() >= {"range_radius", "min_size"}
    return replace(params, fusion=0.0) if is_paper_form else params


METHOD = Method(
    name="meanshift",
    title="Mean shift",
    summary="Moves each pixel towards the commonest colour around it. Pixels that end at one colour form a region.",
    params_type=MeanShiftParams,
    run=run_meanshift,
    presets={
        "over": {"range_radius": 4.5, "min_size": 50, "fusion": 1.5},
        "under": {"range_radius": 14.0, "min_size": 600, "fusion": 1.7},
    },
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=0.3, bytes_per_pixel=96),
    scaling_exponents={"min_size": 1.6},  # Larger images resolve smaller objects.
    revised_defaults=("range_radius", "min_size"),
    adjust_params=_adjust_params,
    explain_pages=("mode_seeking", "density"),
)
