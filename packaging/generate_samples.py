"""Draw the generated samples and their ground truth, and write them into resources/samples."""

import cv2
import numpy as np
import PIL.Image
import scipy.io
import tifffile

from segstudio.engine.grouping.stimuli import FACTORS, create_stimulus
from segstudio.io.images.sample_images import FACTOR_SAMPLE_TITLES, get_sample_path, get_sample_truth_path
from segstudio.io.labels.void import VOID_VALUE

_SHAPE = 360, 480
_SUPERSAMPLING = 4
_NUCLEUS_COUNT = 46


def draw_polygons(polygons):
    """Return the labels, from 1, of `polygons` drawn in order at _SUPERSAMPLING times the resolution."""
    labels = np.zeros(np.multiply(_SHAPE, _SUPERSAMPLING), np.uint8)
    for label, points in enumerate(polygons, 1):
        cv2.fillPoly(labels, [np.rint(np.multiply(points, _SUPERSAMPLING)).astype(np.int32)], (label,))
    return labels


def create_ellipse(x, y, x_radius, y_radius):
    """Return the (N, 2) vertices of an axis-aligned ellipse."""
    angles = np.linspace(0, 2 * np.pi, 120)
    return np.column_stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)])


def create_rectangle(left, top, right, bottom):
    """Return the four vertices of a box."""
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def create_noise(rng, shape, sigma):
    """Return Gaussian noise of unit variance that is blurred by `sigma`."""
    noise = cv2.GaussianBlur(rng.normal(size=shape), None, sigma)
    return noise / noise.std()


def render_parts(colours, polygons, rng):
    """Return the shaded and noisy pixels of `polygons`, and their labels. `colours[0]` is the background."""
    labels = draw_polygons(polygons)
    pixels = cv2.resize(np.float32(colours)[labels], _SHAPE[::-1], interpolation=cv2.INTER_AREA)
    shading = np.linspace(1.04, 0.94, _SHAPE[0])[:, None] + 0.012 * create_noise(rng, _SHAPE, 1.5)
    centre = _SUPERSAMPLING // 2
    return np.uint8((pixels * shading[..., None]).clip(0, 255)), labels[centre::_SUPERSAMPLING, centre::_SUPERSAMPLING]


def create_shapes(rng):
    """Return the frames and references of five coloured shapes, two of which overlap."""
    star_angles, star_radii = np.arange(10) * np.pi / 5, np.tile([74, 34], 5)
    polygons = [
        create_rectangle(40, 45, 175, 160),
        create_ellipse(190, 150, 62, 62),
        [(370, 30), (445, 160), (295, 160)],
        create_ellipse(125, 280, 85, 44),
        np.column_stack([350 + star_radii * np.sin(star_angles), 270 - star_radii * np.cos(star_angles)]),
    ]
    colours = [(226, 224, 216), (40, 110, 175), (215, 95, 40), (30, 150, 110), (150, 90, 165), (235, 180, 45)]
    pixels, labels = render_parts(colours, polygons, rng)
    return [pixels], [labels]


def create_ambiguous_scene(rng):
    """Return a landscape with three references: by whole objects, by coarse areas and by materials."""
    hill = [(x, 222 - 34 * np.sin(x / 80 - 0.6)) for x in range(0, 481, 4)]
    parts = [
        # The colour, the outline, and the label as a whole object, as a coarse area and as a material.
        ((160, 202, 235), None, 1, 1, 1),
        ((248, 248, 250), create_ellipse(255, 62, 58, 21), 2, 1, 2),
        ((250, 212, 80), create_ellipse(70, 60, 30, 30), 3, 1, 3),
        ((122, 165, 110), [*hill, (480, 360), (0, 360)], 4, 2, 4),
        ((100, 158, 72), create_rectangle(0, 262, 480, 360), 4, 2, 5),
        ((62, 112, 58), create_ellipse(400, 310, 66, 13), 4, 2, 5),
        ((232, 216, 182), create_rectangle(90, 185, 240, 300), 5, 3, 6),
        ((178, 72, 54), [(72, 186), (165, 112), (258, 186)], 5, 3, 7),
        ((112, 76, 50), create_rectangle(112, 230, 150, 300), 5, 3, 8),
        ((88, 136, 184), create_rectangle(175, 215, 220, 257), 5, 3, 9),
        ((112, 76, 50), create_rectangle(356, 200, 380, 312), 6, 2, 10),
        ((44, 112, 60), create_ellipse(368, 165, 62, 60), 6, 2, 11),
    ]
    colours, polygons, *label_tables = zip(*parts, strict=True)
    pixels, labels = render_parts(colours, polygons[1:], rng)
    return [pixels], [np.uint8(table)[labels] for table in label_tables]


def create_nuclei(rng):
    """Return a DAPI-like field: textured nuclei, some touching, with blur, an uneven background and shot noise."""
    y, x = np.indices(_SHAPE)
    labels, signal = np.zeros(_SHAPE, np.uint8), np.zeros(_SHAPE)
    while labels.max() < _NUCLEUS_COUNT:
        offsets = (x - rng.uniform(10, _SHAPE[1] - 10)) + 1j * (y - rng.uniform(10, _SHAPE[0] - 10))
        offsets *= np.exp(1j * rng.uniform(0, np.pi)) / rng.normal(15, 1.6)
        elongation = rng.uniform(1.03, 1.25)
        lobes = sum(rng.normal(0, 0.025) * np.cos(order * np.angle(offsets) + rng.uniform(0, 7)) for order in (3, 4))
        radii = np.hypot(offsets.real / elongation, offsets.imag * elongation) / (1 + lobes)
        if labels[radii < 0.92].any():
            continue
        mask = (radii < 1) & (labels == 0)
        labels[mask] = labels.max() + 1
        signal[mask] = rng.uniform(90, 190) * (1 - 0.4 * radii[mask] ** 4)
    chromatin = 1 + 0.13 * create_noise(rng, _SHAPE, 1.1) - 0.3 * (create_noise(rng, _SHAPE, 2.2) > 1.5)
    glow = 0.18 * cv2.GaussianBlur(signal, None, 10) + 11 + 1.5 * create_noise(rng, _SHAPE, 50)
    photons = rng.poisson(4 * (cv2.GaussianBlur(signal * chromatin, None, 0.9) + glow))
    return [np.uint8((photons / 4).clip(0, 255))], [labels]


def write_sample(title, frames, references):
    """Write the image file and the MAT file of the sample `title`."""
    path, truth_path = get_sample_path(title), get_sample_truth_path(get_sample_path(title))
    truth_path.parent.mkdir(parents=True, exist_ok=True)
    if len(frames) > 1:
        tifffile.imwrite(path, np.stack(frames), imagej=True, compression="zlib", metadata={"axes": "TYXS"})
    else:
        PIL.Image.fromarray(frames[0]).save(path, optimize=True)
    cells = np.empty((1, len(references)), object)
    for index, labels in enumerate(references):
        cells[0, index] = labels.astype(np.uint8)
    scipy.io.savemat(truth_path, {"segs": cells}, do_compression=True)


def main():
    """Write every generated sample."""
    generators = {
        "Shapes": create_shapes,
        "Ambiguous scene": create_ambiguous_scene,
        "Fluorescence nuclei": create_nuclei,
    }
    for title, generate in generators.items():
        write_sample(title, *generate(np.random.default_rng(0)))
    for factor in FACTORS:
        stimulus = create_stimulus(factor, 0)
        write_sample(
            FACTOR_SAMPLE_TITLES[factor], stimulus.frames, [np.where(stimulus.labels, stimulus.labels, VOID_VALUE)]
        )


if __name__ == "__main__":
    main()
