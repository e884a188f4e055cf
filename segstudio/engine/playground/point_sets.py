"""Sets of 2-D points: their edits, and the generated data sets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.core.errors import SegStudioError, create_unknown_name_error

MAX_POINT_COUNT = 450
"""It bounds the quadratic cost of merging all pairs, and keeps eigenproblems within the exact, dense solver."""
DOMAIN_SIZE = (140.0, 100.0)
"""The width and height of the area of the generated points. Like L*, it suits the ranges of the methods' parameters."""

_CENTRE = np.divide(DOMAIN_SIZE, 2)


class PointSet(NamedTuple):
    """Points with the groups that generated them. Its methods return a new set."""

    points: Doubles
    """(N, 2): x and y."""
    groups: Ints
    """(N,): each point's group from 1, or 0 for an outlier or a point that the user added."""

    def add_point(self, x: float, y: float) -> PointSet:
        """Append the point (`x`, `y`) without a group. Raise SegStudioError if there are `MAX_POINT_COUNT` already."""
        if len(self.points) >= MAX_POINT_COUNT:
            raise SegStudioError(f"The playground is limited to {MAX_POINT_COUNT} points. Remove some to add more.")
        return PointSet(np.vstack([self.points, (x, y)]), np.append(self.groups, np.int32(0)))

    def remove_point(self, index: int) -> PointSet:
        """Remove the point at `index`."""
        return PointSet(np.delete(self.points, index, 0), np.delete(self.groups, index))


class DataSet(NamedTuple):
    """A generator of points."""

    title: str
    description: str
    generate_groups: Callable[[np.random.Generator], list[Doubles]]
    """Returns the (N, 2) points of each group."""
    outliers: tuple[tuple[float, float], ...] = ()


def _generate_blob(rng: np.random.Generator, x: float, y: float, sigma: float, point_count: int) -> Doubles:
    """Return normally distributed points around (`x`, `y`), clipped at 2.5 `sigma` so that none is an outlier."""
    offsets = rng.normal(size=(point_count, 2))
    return np.asarray((x, y) + sigma * offsets / np.maximum(np.hypot(*offsets.T) / 2.5, 1)[:, None])


def _generate_curve(rng: np.random.Generator, xs: Array, ys: Array) -> Doubles:
    """Return the points at the offsets `xs` and `ys` from the centre of the domain, with noise."""
    return np.asarray(np.column_stack([xs, ys]) + _CENTRE + rng.normal(0, 1.1, (len(xs), 2)))


def _generate_blobs(rng: np.random.Generator) -> list[Doubles]:
    return [_generate_blob(rng, x, y, 7, 70) for x, y in ((33, 32), (70, 68), (107, 34))]


def _generate_unequal_blobs(rng: np.random.Generator) -> list[Doubles]:
    return [_generate_blob(rng, *blob) for blob in ((52, 48, 14, 200), (104, 60, 2.5, 25), (104, 36, 2.5, 25))]


def _generate_rings(rng: np.random.Generator) -> list[Doubles]:
    angles = {radius: np.linspace(0, 2 * np.pi, 4 * radius, endpoint=False) for radius in (17, 39)}
    return [_generate_curve(rng, radius * np.cos(angle), radius * np.sin(angle)) for radius, angle in angles.items()]


def _generate_moons(rng: np.random.Generator) -> list[Doubles]:
    angles = np.linspace(0, np.pi, 110)
    return [
        _generate_curve(rng, side * (38 * np.cos(angles) - 19), side * (38 * np.sin(angles) - 9)) for side in (1, -1)
    ]


def _generate_chains(rng: np.random.Generator) -> list[Doubles]:
    xs = np.linspace(-60, 60, 80)
    return [_generate_curve(rng, xs, 7 * np.sin(xs / 14) + y) for y in (-22, 0, 22)]


def _generate_adjacent_blobs(rng: np.random.Generator) -> list[Doubles]:
    """Return two blobs and a bridge between them, so that their neighbour graph is connected."""
    return [
        np.vstack(
            [
                _generate_blob(rng, 70 + 22 * side, 48, 7, 90),
                _generate_curve(rng, side * np.arange(1, 12, 2), np.full(6, -2)),
            ]
        )
        for side in (-1, 1)
    ]


DATA_SETS = {
    "blobs": DataSet("Blobs", "Three round groups of equal size.", _generate_blobs),
    "unequal_blobs": DataSet("Unequal blobs", "One wide group and two small, dense ones.", _generate_unequal_blobs),
    "rings": DataSet("Rings", "Two rings with the same centre.", _generate_rings),
    "moons": DataSet("Moons", "Two interleaved half circles.", _generate_moons),
    "chains": DataSet("Chains", "Three long, parallel curves.", _generate_chains),
    "outliers": DataSet(
        "Outliers",
        "Two groups joined by a bridge, and four isolated points that belong to neither.",
        _generate_adjacent_blobs,
        ((10, 78), (16, 10), (122, 88), (131, 16)),
    ),
    "empty": DataSet("Your own points", "An empty plot to click in.", lambda _: []),
}


def create_point_set(name: str, seed: int = 0) -> PointSet:
    """Return the sample `seed` of the data set `name`. Raise ParameterError if it is not a key of `DATA_SETS`."""
    if name not in DATA_SETS:
        raise create_unknown_name_error("data set", name, DATA_SETS)
    parts = [
        *DATA_SETS[name].generate_groups(np.random.default_rng(seed)),
        np.reshape(DATA_SETS[name].outliers, (-1, 2)),
    ]
    groups = np.array([*range(1, len(parts)), 0], np.int32)
    return PointSet(np.vstack(parts).astype(np.float64), groups.repeat([len(part) for part in parts]))
