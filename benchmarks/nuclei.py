"""The `nuclei` method at its defaults: object F1 by data set, and speed beside scikit-image's Otsu and watershed."""

from collections import defaultdict

import numpy as np
from scipy import ndimage
from skimage import feature, filters, segmentation

import segstudio
from benchmarks.cutout import time_call
from benchmarks.data import DATA_DIRECTORY

_TARGETS = {
    "val": "must 0.88, goal 0.92",
    "stained": "must 0.76, goal 0.85",
    "coelho": "must 0.85, goal 0.93",
    "monuseg": "must 0.60, goal 0.75",
}
_PEER_PEAK_DISTANCE = 20


def load_labelled_images(split):
    """Yield (name, pixels, labels) for each image of `split`."""
    for path in sorted((DATA_DIRECTORY / "nuclei" / split).glob("*_labels.png")):
        pixels = segstudio.open_image(path.with_name(path.name.replace("_labels", ""))).pixels
        yield path.stem, pixels, segstudio.open_image(path).pixels[..., 0].astype(np.int32)


def compute_object_f1(labels, truth):
    """Return the F1 score of objects that match at an IoU above 0.5. Such matches are unique."""
    overlaps = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(overlaps, (labels, truth), 1)
    areas, true_areas = overlaps.sum(axis=1), overlaps.sum(axis=0)
    match_count = np.count_nonzero((3 * overlaps > areas[:, None] + true_areas)[1:, 1:])
    return 2 * match_count / max(np.count_nonzero(areas[1:]) + np.count_nonzero(true_areas[1:]), 1)


def measure_quality(split, **parameters):
    scores = defaultdict(list)
    for name, pixels, truth in load_labelled_images(split):
        score = compute_object_f1(segstudio.segment(pixels, "nuclei", **parameters).labels, truth)
        for group in (split, name.partition("_")[0]):
            scores[group].append(score)
    for group, values in scores.items():
        print(f"{group}, {len(values)} images: mean F1 {np.mean(values):.3f} ({_TARGETS.get(group, 'no target')})")


def run_peer(plane):
    foreground = plane > filters.threshold_otsu(plane)
    distances = ndimage.distance_transform_edt(foreground)
    peaks = feature.peak_local_max(distances, _PEER_PEAK_DISTANCE, exclude_border=False)
    markers = np.zeros(plane.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distances, markers, mask=foreground)


def measure_speed():
    images = [pixels for name, pixels, _ in load_labelled_images("other") if name.startswith("coelho")]
    times = [
        (
            time_call(lambda pixels: segstudio.segment(pixels, "nuclei").labels, pixels)[1],
            time_call(run_peer, pixels[..., 0])[1],
        )
        for pixels in images * 3
    ]
    milliseconds, peer_milliseconds = np.mean(times[len(images) :], axis=0)
    ratio = peer_milliseconds / milliseconds
    print(f"Coelho: {milliseconds:.0f} ms, {ratio:.1f}x scikit-image's {peer_milliseconds:.0f} ms (must 2, goal 5)")


def run_benchmark():
    measure_speed()
    measure_quality("val")
    measure_quality("other")
