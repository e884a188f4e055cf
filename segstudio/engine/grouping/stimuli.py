"""Random drawings with known groups, each of which only one Gestalt factor recovers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bytes, Doubles, Ints
from segstudio.core.errors import ParameterError

FACTORS = (
    "proximity",
    "similarity",
    "common_fate",
    "symmetry",
    "parallelism",
    "closure",
    "common_region",
    "continuity",
)

_HEIGHT, _WIDTH = 360, 480
_BACKGROUND, _FOREGROUND, _GREY = (250, 250, 247), (35, 45, 70), (165, 165, 165)
_COLOURS = ((213, 94, 0), (0, 114, 178), (0, 158, 115))


class Stimulus(NamedTuple):
    """A drawing and its true groups."""

    frames: Sequence[Bytes]
    """(H, W, 3) RGB frames: two for "common_fate", otherwise one."""
    labels: Ints
    """(H, W): the group of each pixel of the first frame, and 0 for the background."""
    region_count: int
    """The value of `regions` that recovers the groups: their count, plus one for the background."""


class _Shape(NamedTuple):
    """A polyline through `points` (N, 2), or a filled polygon if `thickness` is 0."""

    points: Doubles
    group: int
    thickness: int = 0
    colour: tuple[int, int, int] = _FOREGROUND
    displacement: tuple[int, int] = (0, 0)


def create_stimulus(factor: str, seed: int) -> Stimulus:
    """Return the random stimulus for `factor`, one of FACTORS, that `seed` determines."""
    if factor not in FACTORS:
        raise ParameterError(f"factor must be one of {', '.join(FACTORS)}, not {factor!r}.")
    shapes = _SHAPE_GENERATORS[factor](np.random.default_rng([seed, FACTORS.index(factor)]))
    frames = [np.full((_HEIGHT, _WIDTH, 3), _BACKGROUND, np.uint8) for _ in range(1 + (factor == "common_fate"))]
    labels = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    for shape in shapes:
        _draw_shape(labels, shape.points, shape.thickness, (int(shape.group) + 1,), cv2.LINE_8)
        for index, frame in enumerate(frames):
            points = shape.points + index * np.array(shape.displacement)
            _draw_shape(frame, points, shape.thickness, shape.colour, cv2.LINE_AA)
    return Stimulus(frames, labels.astype(np.int32), int(labels.max()) + 1)


def _draw_shape(canvas: Bytes, points: Doubles, thickness: int, colour: tuple[int, ...], line_type: int) -> None:
    fixed_points = [np.rint(16 * points).astype(np.int32)]
    if thickness:
        cv2.polylines(canvas, fixed_points, False, colour, thickness, line_type, 4)
    else:
        cv2.fillPoly(canvas, fixed_points, colour, line_type, 4)


def _create_dot(centre: Array, radius: float, group: int) -> _Shape:
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    return _Shape(centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]), group)


def _create_lattice(row_count: int, column_count: int, spacing: float) -> Doubles:
    """Return the (rows, columns, 2) points (x, y) of a square lattice at the centre of the frame."""
    xs, ys = (spacing * (np.arange(count) - (count - 1) / 2) for count in (column_count, row_count))
    return np.dstack(np.meshgrid(xs + _WIDTH / 2, ys + _HEIGHT / 2))


def _create_dot_clusters(rng: np.random.Generator) -> list[_Shape]:
    lattice, radius = _create_lattice(3, 3, 30).reshape(-1, 2), rng.uniform(7, 9)
    return [
        _create_dot(point + offset + rng.uniform(-4, 4, 2), radius, group)
        for group, offset in enumerate(np.column_stack([[-115, 115], rng.uniform(-80, 80, 2)]))
        for point in rng.permutation(lattice)[: rng.integers(8, 10)]
    ]


def _create_coloured_lattice(rng: np.random.Generator) -> list[_Shape]:
    lattice, group_count = _create_lattice(6, 8, rng.uniform(44, 52)), rng.integers(2, 4)
    colour_indices, radius = rng.permutation(3), rng.uniform(10, 14)
    return [
        _create_dot(point, radius, int(index % group_count))._replace(
            colour=_COLOURS[colour_indices[index % group_count]]
        )
        for index, line in enumerate(lattice if rng.random() < 0.5 else lattice.swapaxes(0, 1))
        for point in line
    ]


def _create_moving_dots(rng: np.random.Generator) -> list[_Shape]:
    points = _create_lattice(5, 7, 60).reshape(-1, 2) + rng.uniform(-8, 8, (35, 2))
    angles = rng.uniform(0, 2 * np.pi) + np.array([0, rng.uniform(0.6, 1) * np.pi])
    displacements = [(round(6 * np.cos(angle)), round(6 * np.sin(angle))) for angle in angles]
    return [
        _create_dot(point, 9, group)._replace(displacement=displacements[group])
        for point, group in zip(points, rng.permutation(35) % 2, strict=True)
    ]


def _create_curve_pairs(rng: np.random.Generator, partner_sign: int) -> list[_Shape]:
    """Return three pairs of curves at equal gaps. `partner_sign` is -1 for reflected pairs and 1 for translated."""
    positions = np.linspace(-1, 1, 90)
    curves: list[Doubles] = []
    for frequency in rng.permutation([4.5, 6.5, 8.5]):
        xs = np.sin(frequency * positions + rng.uniform(0, 7)) + 0.3 * np.sin(12 * positions + rng.uniform(0, 7))
        xs -= np.polyval(np.polyfit(positions, xs, 1), positions)
        for sign in (1, partner_sign):
            curve = np.column_stack([sign * xs * 36 / np.ptp(xs), 135 * positions])
            if curves:
                # The smallest horizontal offset at which no point is nearer than `gap` to the previous curve.
                gap, differences = rng.uniform(34, 38), curves[-1][:, None] - curve
                dx, dy = differences[np.abs(differences[..., 1]) < gap].T
                curve[:, 0] += (dx + np.sqrt(gap**2 - dy**2)).max()
            curves.append(curve)
    offset = np.array([_WIDTH - curves[0][:, 0].min() - curves[-1][:, 0].max(), _HEIGHT]) / 2
    return [_Shape(curve + offset, index // 2, 4) for index, curve in enumerate(curves)]


def _create_brackets(rng: np.random.Generator) -> list[_Shape]:
    half_width, half_height, arm = rng.uniform(54, 60), rng.uniform(50, 90), rng.uniform(20, 30)
    bracket = np.column_stack([half_width - np.array([arm, 0, 0, arm]), half_height * np.array([-1, -1, 1, 1])])
    centres = _create_lattice(1, 3, 2 * half_width + rng.uniform(26, 36))[0]
    return [_Shape(centre + bracket * (sign, 1), group, 5) for group, centre in enumerate(centres) for sign in (-1, 1)]


def _create_outlined_dots(rng: np.random.Generator) -> list[_Shape]:
    lattice = _create_lattice(4, 7, 60) + rng.uniform(-1, 1, (4, 7, 2))
    shapes = []
    for group, block in enumerate(np.split(lattice, np.cumsum(rng.permutation([2, 2, 3]))[:2], axis=1)):
        (left, top), (right, bottom) = block[0, 0] - 23, block[-1, -1] + 23
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
        shapes += [_Shape(corners, group, 3, _GREY), *(_create_dot(point, 9, group) for point in block.reshape(-1, 2))]
    return shapes


def _create_occluded_bars(rng: np.random.Generator) -> list[_Shape]:
    slope, half_width = rng.uniform(-0.25, 0.25), rng.uniform(35, 50)
    shapes = []
    for group, centre in enumerate(_create_lattice(3, 1, rng.uniform(62, 75))[:, 0]):
        xs = np.array([-1, 1]) * rng.permutation([rng.uniform(110, 130), rng.uniform(180, 210)])
        shapes.append(_Shape(centre + np.column_stack([xs, slope * xs]), group, 16, _COLOURS[1]))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_width, 150) + (_WIDTH / 2, _HEIGHT / 2)
    return [*shapes, _Shape(corners, 3, 0, _GREY)]


_SHAPE_GENERATORS: dict[str, Callable[[np.random.Generator], list[_Shape]]] = {
    "proximity": _create_dot_clusters,
    "similarity": _create_coloured_lattice,
    "common_fate": _create_moving_dots,
    "symmetry": lambda rng: _create_curve_pairs(rng, -1),
    "parallelism": lambda rng: _create_curve_pairs(rng, 1),
    "closure": _create_brackets,
    "common_region": _create_outlined_dots,
    "continuity": _create_occluded_bars,
}
