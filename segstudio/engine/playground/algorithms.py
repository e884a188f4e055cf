"""The playground's algorithms, with the parameters of their methods adapted to points."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.errors import create_unknown_name_error
from segstudio.core.parameters import Choice, Number, Parameter, collect_parameters, parse_parameter_values
from segstudio.engine.methods import agglomerative, felzenszwalb, kmeans, meanshift, ncut, spectral
from segstudio.engine.metrics.formulas import compute_adjusted_rand_index
from segstudio.engine.pipeline.method import Method
from segstudio.engine.playground import clustering
from segstudio.engine.playground.clustering import PointClustering
from segstudio.engine.playground.point_sets import PointSet
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.runtime.context import RunContext

_NEIGHBOURS = Parameter(
    "neighbours",
    10,
    Number(1, 30, is_integer=True),
    "Neighbours",
    "The graph joins each point to this many nearest points. In an image, it joins adjacent pixels or superpixels.",
)
_COUNT = {"default": 3, "kind": Number(1, 30, is_integer=True, log=True), "help": "The number of clusters."}
_MIN_SIZE = {
    "default": 5,
    "kind": Number(0, 100, is_integer=True, log=True),
    "help": "Clusters of fewer points join a nearby cluster.",
}
_TOLERANCE = {
    "default": 6.0,
    "kind": Number(0.5, 100, log=True),
    "help": "The distance at which two points stop being similar (σ_F).",
}
# The method's own descriptions speak of shared boundaries, which points do not have.
_LINKAGES = {
    "average": "The mean distance between the points of two clusters.",
    "complete": "The largest distance between the points of two clusters.",
    "single": "The smallest distance between the points of two clusters.",
}


class Algorithm(NamedTuple):
    """A method's clustering of points."""

    title: str
    cluster_points: Callable[..., PointClustering]
    """Takes the points, a RunContext, and each of `parameters` by name."""
    parameters: dict[str, Parameter]


class PlaygroundResult(NamedTuple):
    """A clustering, with its input and its score."""

    point_set: PointSet
    clustering: PointClustering
    adjusted_rand_index: float | None
    """Over the points that have a group, or None if they are in fewer than two groups."""


def _adapt_method(
    method: Method[Any], cluster_points: Callable[..., PointClustering], **changes: Mapping[str, Any]
) -> tuple[str, Algorithm]:
    """Return the name and the Algorithm of `method`. `changes` holds the changed fields of each parameter to keep."""
    declared = collect_parameters(method.params_type) | {_NEIGHBOURS.name: _NEIGHBOURS}
    parameters = {name: replace(declared[name], **fields) for name, fields in changes.items()}
    return method.name, Algorithm(method.title, cluster_points, parameters)


ALGORITHMS = dict(
    [
        _adapt_method(
            kmeans.METHOD, clustering.cluster_by_kmeans, clusters=_COUNT, seed={"kind": Number(0, 99, is_integer=True)}
        ),
        _adapt_method(
            meanshift.METHOD,
            clustering.cluster_by_mean_shift,
            range_radius={
                "default": 16.0,
                "kind": Number(1, 100, log=True),
                "help": "The bandwidth h_r, which the circles show. A point stands for a pixel's colour.",
            },
            kernel={"default": "flat"},
            min_size=_MIN_SIZE | {"default": 0},
        ),
        _adapt_method(
            agglomerative.METHOD,
            clustering.cluster_by_agglomeration,
            regions=_COUNT,
            linkage={"kind": Choice(agglomerative.LINKAGES | _LINKAGES)},
        ),
        _adapt_method(
            felzenszwalb.METHOD,
            clustering.cluster_by_felzenszwalb,
            scale={"default": 150.0, "kind": Number(0.1, 10_000, log=True)},
            min_size=_MIN_SIZE | {"default": 0},
            neighbours={},
        ),
        _adapt_method(
            spectral.METHOD,
            clustering.cluster_by_spectrum,
            clusters=_COUNT,
            laplacian={},
            feature_sigma=_TOLERANCE,
            neighbours={},
        ),
        _adapt_method(
            ncut.METHOD,
            clustering.cluster_by_cuts,
            regions=_COUNT,
            criterion={},
            feature_sigma=_TOLERANCE,
            neighbours={},
        ),
    ]
)
"""By the name of the method."""


def resolve_values(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return every parameter value of the algorithm `name`. Raise ParameterError for an invalid name or value."""
    if name not in ALGORITHMS:
        raise create_unknown_name_error("playground algorithm", name, ALGORITHMS)
    parameters = ALGORITHMS[name].parameters
    defaults = {parameter.name: parameter.default for parameter in parameters.values()}
    return defaults | parse_parameter_values(parameters, overrides, name)


def run_algorithm(
    name: str, point_set: PointSet, overrides: Mapping[str, Any], context: RunContext
) -> PlaygroundResult:
    """Cluster `point_set` with the algorithm `name`, and score the result against the groups of `point_set`."""
    values = resolve_values(name, overrides)
    points, groups = point_set
    if not len(points):
        return PlaygroundResult(point_set, PointClustering(np.empty(0, np.int32)), None)
    result = ALGORITHMS[name].cluster_points(points, context, **values)
    if len(np.unique(groups[groups > 0])) < 2:
        return PlaygroundResult(point_set, result, None)
    table = ContingencyTable.from_labels(result.labels[None], groups[None], groups[None] > 0)
    return PlaygroundResult(point_set, result, compute_adjusted_rand_index(table))
