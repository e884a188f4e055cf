"""How well the features `lab`, `motion` and `lab+motion` isolate the moving object of each DAVIS sequence."""

import numpy as np

import segstudio
from benchmarks.data import DATA_DIRECTORY

_FEATURES = ("lab", "motion", "lab+motion")
_FRAME_STEP = 10
_RECIPES = {
    "kmeans, 2 clusters": {"method": "kmeans", "clusters": 2},
    "kmeans": {"method": "kmeans"},
    "felzenszwalb": {"method": "felzenszwalb"},
    "meanshift": {"method": "meanshift"},
}


def compute_best_iou(labels, object_mask):
    """Return the highest intersection over union of `object_mask` with one region of `labels`."""
    intersections = np.bincount(labels[object_mask], minlength=labels.max() + 1)
    return (intersections / (np.bincount(labels.ravel()) + object_mask.sum() - intersections)).max()


def run_benchmark():
    directories = sorted({path.parent for path in (DATA_DIRECTORY / "sequences").glob("*/*.jpg")})
    print(f"{'IoU of the best region':<38}" + "".join(f"{features:>12}" for features in _FEATURES))
    for title, recipe in _RECIPES.items():
        means = []
        for directory in directories:
            ious = [_score_frame(path, recipe) for path in sorted(directory.glob("*.jpg"))[::_FRAME_STEP]]
            means.append(np.mean(ious, axis=0))
            _print_row(title, directory.name, means[-1])
        _print_row(title, "mean", np.mean(means, axis=0))


def _score_frame(path, recipe):
    image = segstudio.open_image(path)
    object_mask = segstudio.open_image(path.with_name(f"{path.stem}_labels.png")).pixels.any(axis=2)
    results = (segstudio.segment(image, features=features, **recipe) for features in _FEATURES)
    return [compute_best_iou(result.labels, object_mask) for result in results]


def _print_row(title, sequence_name, ious):
    print(f"{title:<20}{sequence_name:<18}" + "".join(f"{iou:>12.2f}" for iou in ious), flush=True)
