"""A second family of Gestalt stimuli, drawn by Pillow with random sizes, colours, rotation, noise and JPEG."""

import io
import itertools

import numpy as np
import PIL.Image
import PIL.ImageDraw

from segstudio.engine.grouping.stimuli import Stimulus

_SUPERSAMPLING = 3
_PALETTES = (
    ((255, 255, 255), (0, 0, 0), (200, 30, 30), (205, 220, 245)),
    ((12, 12, 16), (240, 240, 240), (240, 200, 40), (60, 70, 110)),
    ((128, 128, 128), (20, 20, 90), (250, 250, 250), (170, 150, 110)),
)
"""The colours of the background, the items, the second kind of item, and tints and occluders."""


def _create_disc(centre, radius):
    return centre + radius * np.exp(2j * np.pi * np.arange(48) / 48)


def _create_box(centre, width, height, angle=0):
    return centre + (np.array([-1, 1, 1, -1]) * width + np.array([-1j, -1j, 1j, 1j]) * height) / 2 * np.exp(1j * angle)


def _create_grid(count, dx, dy):
    offsets = np.arange(count) - (count - 1) / 2
    return offsets * dx + 1j * offsets[:, None] * dy


# A generator yields (points as complex numbers within 100 of 0, line width or 0 to fill, palette index, group).
def _generate_clusters(rng):
    for group, centre in enumerate(62 * np.exp(2j * np.pi * np.arange(3) / 3)):
        points = []
        while len(points) < 10:
            point = centre + 24 * rng.random() ** 0.5 * np.exp(2j * np.pi * rng.random())
            points += [point] * all(abs(point - other) > 9 for other in points)
        yield from ((_create_disc(point, 2.5), 0, 1, group) for point in points)


def _generate_rows(rng):
    for group, row in enumerate(_create_grid(6, rng.uniform(14, 19), 26)):
        yield from ((_create_box(point, 7, 7), 0, 1, group) for point in row)


def _generate_sizes(rng):
    for point, group in zip(_create_grid(6, 25, 25).ravel(), rng.permutation(36) % 2, strict=True):
        yield _create_disc(point, (4, 6.5)[group] * rng.uniform(0.95, 1.05)), 0, 1, group


def _generate_orientations(rng):
    for point, group in zip(_create_grid(6, 25, 25).ravel(), rng.permutation(36) % 2, strict=True):
        yield _create_box(point, 15, 3, group * np.pi / 4), 0, 1, group


def _generate_colours(rng):
    for point, group in zip(_create_grid(8, 18, 18).ravel(), rng.permutation(64) % 2, strict=True):
        yield _create_disc(point, 2.5), 0, 1 + group, group


def _generate_moving_dots(rng):
    for point, group in zip(_create_grid(7, 21, 21).ravel(), rng.permutation(49) % 2, strict=True):
        yield _create_disc(point + rng.uniform(-3, 3) + 1j * rng.uniform(-3, 3), 2.5), 0, 1, group


def _generate_blobs(rng):
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    for group, row in enumerate(_create_grid(3, 48, 48)):
        radii = 1 + sum(0.2 * np.cos(order * angles + rng.uniform(0, 7)) for order in (2, 3, 4))
        blob = 13 * radii * np.exp(1j * angles)
        yield from ((row[0] + 24 + blob, 0, 1, group), (row[1] + 24 - blob.conj(), 0, 1, group))


def _generate_parallel_curves(rng):
    positions = np.linspace(-1, 1, 60)
    for group in range(3):
        xs = 5 * np.sin((3 + 2 * group) * positions + rng.uniform(0, 7))
        yield from ((xs + 55j * positions + 28 * (2 * group + side - 2.5), 1, 1, group) for side in range(2))


def _generate_arcs(rng):
    for group, centre in enumerate(_create_grid(2, 68, 68).ravel()):
        count, phase = rng.integers(2, 5), rng.uniform(0, 7)
        bounds = phase + 2 * np.pi * (np.arange(count + 1) + np.r_[0, rng.uniform(-0.15, 0.15, count - 1), 0]) / count
        for start, stop in itertools.pairwise(bounds):
            yield centre + 29 * np.exp(1j * np.linspace(start + 0.25, stop - 0.25, 30)), 1.5, 1, group


def _generate_tinted_regions(rng):
    grid, is_outlined = _create_grid(6, 24, 24), rng.random() < 0.5
    for group, rows in enumerate(np.split(grid, 3)):
        box = _create_box(rows.mean(), 142, 42)
        yield (np.r_[box, box[:2]], 0.7, 1, group) if is_outlined else (box, 0, 3, group)
        yield from ((_create_disc(point, 3), 0, 1, group) for point in rows.ravel())


def _generate_crossing_lines(rng):
    for group, angle in enumerate(np.array([-0.7, 0, 0.7]) + rng.uniform(-0.1, 0.1, 3)):
        yield np.array([-rng.uniform(55, 90), rng.uniform(55, 90)]) * np.exp(1j * angle), 1.5, 1, group
    yield _create_disc(0, 28), 0, 3, 3


def _generate_occluded_shapes(rng):
    yield _create_disc(-48j + rng.uniform(-6, 6), 27), 0, 1, 0
    yield _create_box(3j + rng.uniform(-15, 15), 90, 16, rng.uniform(-0.2, 0.2)), 0, 1, 1
    yield 50j + _create_disc(0, 40).real + 0.45j * _create_disc(0, 40).imag + rng.uniform(-10, 10), 0, 1, 2
    yield _create_box(0, rng.uniform(12, 22), 180), 0, 3, 3


KINDS = {
    "clusters": ("proximity", _generate_clusters),
    "rows": ("proximity", _generate_rows),
    "sizes": ("similarity", _generate_sizes),
    "orientations": ("similarity", _generate_orientations),
    "colours": ("similarity", _generate_colours),
    "moving dots": ("common_fate", _generate_moving_dots),
    "mirrored blobs": ("symmetry", _generate_blobs),
    "parallel curves": ("parallelism", _generate_parallel_curves),
    "broken circles": ("closure", _generate_arcs),
    "enclosed dots": ("common_region", _generate_tinted_regions),
    "crossing lines": ("continuity", _generate_crossing_lines),
    "occluded shapes": ("continuity", _generate_occluded_shapes),
}
"""For each kind of stimulus, the factor that should recover its groups, and its generator."""


def create_varied_stimulus(kind, seed):
    """Return the Stimulus of `kind`. Of four consecutive seeds, one adds noise, one JPEG, and one is aliased."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    factor, generate = KINDS[kind]
    shapes, palette, side = list(generate(rng)), _PALETTES[rng.integers(3)], int(rng.integers(256, 560))
    rotation = np.exp(1j * rng.uniform(0, 7) * rng.integers(2))
    velocities = rng.uniform(1.5, 4) * np.exp(1j * (rng.uniform(0, 7) + np.array([0, rng.uniform(1.5, np.pi)])))

    def draw_shapes(mode, colours, supersampling, time):
        canvas = PIL.Image.new(mode, (side * supersampling,) * 2, colours[0])
        draw, scale = PIL.ImageDraw.Draw(canvas), side * supersampling / 210
        for (points, width, _, group), colour in zip(shapes, colours[1:], strict=True):
            points = (points * rotation + time * velocities[group % 2] + 105 + 105j) * scale
            if width:
                draw.line([(z.real, z.imag) for z in points], colour, max(round(width * scale), 1), "curve")
            else:
                draw.polygon([(z.real, z.imag) for z in points], colour)
        return canvas.reduce(supersampling)

    frames = []
    for time in range(1 + (factor == "common_fate")):
        colours = [palette[0], *(palette[shape[2]] for shape in shapes)]
        frame = draw_shapes("RGB", colours, 1 if seed % 4 == 3 else _SUPERSAMPLING, time)
        if seed % 4 == 2:
            frame.save(buffer := io.BytesIO(), "JPEG", quality=90)
            frame = PIL.Image.open(buffer)
        noise = rng.normal(0, rng.uniform(2, 8) * (seed % 4 == 1), (side, side, 3))
        frames.append(np.rint(np.asarray(frame) + noise).clip(0, 255).astype(np.uint8))
    labels = np.asarray(draw_shapes("L", [0, *(int(shape[3]) + 1 for shape in shapes)], 1, 0), np.int32)
    # The two rasterisations differ along the edges, where pixels that look like background are left out.
    is_visible = np.abs(frames[0] - np.array(palette[0])).max(axis=2) > 0.6 * np.abs(
        np.asarray(draw_shapes("RGB", colours, 1, 0)) - np.array(palette[0])
    ).max(axis=2)
    return Stimulus(frames, labels * is_visible, int(labels.max()) + 1)
