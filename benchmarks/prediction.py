"""Prediction from simulated labels on images of nuclei, against scikit-image's trainable segmentation."""

import time
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import feature, future

import segstudio
from benchmarks.data import DATA_DIRECTORY
from segstudio.core import rasterize
from segstudio.core.annotation import Annotation
from segstudio.core.mask import Mask
from segstudio.core.records import ObjectRecord
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.prediction.classifier import Classifier, TrainingSample
from segstudio.engine.prediction.hatching import render_hatching
from segstudio.engine.prediction.predict import predict_classes
from segstudio.engine.prediction.region_embeddings import get_region_embeddings
from segstudio.engine.prediction.region_features import BACKGROUND, get_region_features
from segstudio.engine.rendering.compositor import LineStyle
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext

_IMAGE_TYPES = {"dsb_7f388855": "bright", "dsb_8d05fb18": "bright", "dsb_5c6eb9a4": "tissue", "dsb_e49fc2b4": "tissue"}
# The features and constants were chosen with seed 0.
_SEEDS = (1, 2, 3)
_NUCLEUS_CLASS_ID, _NUCLEUS_COUNT, _BACKGROUND_STROKE_COUNT, _BRUSH_SIZE = 1, 5, 6, 5


class _LabelMasks(NamedTuple):
    nuclei: np.ndarray
    background: np.ndarray


def _simulate_stroke(centre_mask, allowed_mask, length, random):
    """Return a random straight stroke of `length` pixels, centred in `centre_mask`, within `allowed_mask`."""
    centre = np.array(np.unravel_index(random.choice(np.flatnonzero(centre_mask)), centre_mask.shape)[::-1])
    angle = random.uniform(0, np.pi)
    half_vector = np.array([np.cos(angle), np.sin(angle)]) * length / 2
    mask = rasterize.rasterize_stroke(centre - half_vector, centre + half_vector, _BRUSH_SIZE, centre_mask.shape)
    return mask.to_array((0, 0, *centre_mask.shape[::-1])) & allowed_mask


def _simulate_labels(truth, style, seed):
    """Return simulated labels for the instance labels `truth`: five nuclei and six background strokes.

    Each nucleus is labelled in full if `style` is "objects", and otherwise by a stroke inside it. Three of the
    background strokes pass close to a nucleus.
    """
    random, labels = np.random.default_rng(seed), _LabelMasks(*np.zeros((2, *truth.shape), bool))
    for label in random.choice(np.unique(truth)[1:], _NUCLEUS_COUNT, replace=False):
        depth = ndimage.distance_transform_edt(truth == label)
        labels.nuclei[
            depth > 0 if style == "objects" else _simulate_stroke(depth >= 0.7 * depth.max(), depth > 1, 20, random)
        ] = 1
    nucleus_distance = ndimage.distance_transform_edt(truth == 0)
    for index in range(_BACKGROUND_STROKE_COUNT):
        labels.background[
            _simulate_stroke(
                (nucleus_distance > 3) & (nucleus_distance < (8 if index % 2 else np.inf)),
                nucleus_distance > 1,
                50,
                random,
            )
        ] = 1
    return labels


class _SegStudioPredictor:
    """SegStudio's prediction for one image, timed from the label masks to the hatched overlay of the full image."""

    def __init__(self, image):
        self.region_features = get_region_features(image, RunContext())
        self.embeddings = get_region_embeddings(image, self.region_features, RunContext())

    def find_known_classes(self, labels):
        objects = (
            ObjectRecord(0, 0, *class_and_mask)
            for class_and_mask in zip((_NUCLEUS_CLASS_ID, BACKGROUND), map(Mask.from_array, labels), strict=True)
        )
        return self.region_features.compute_known_classes(Annotation(tuple(objects)), is_complete=False)

    def predict_mask(self, training_pairs):
        known_classes = {predictor: predictor.find_known_classes(labels) for predictor, labels in training_pairs}
        classifier = Classifier.from_samples(
            [
                TrainingSample.from_regions(predictor.region_features, classes, predictor.embeddings)
                for predictor, classes in known_classes.items()
            ],
            RunContext(),
        )
        prediction = predict_classes(
            self.region_features, classifier, known_classes.get(self), RunContext(), self.embeddings
        )
        regions = self.region_features.partition.base
        render_hatching(
            np.zeros(regions.shape, np.uint32),
            Viewport(0, 0, 1, *regions.shape[::-1]),
            prediction,
            {_NUCLEUS_CLASS_ID: 0xFF0000},
            MaskStack([], np.empty(0, np.int32)),
            LineStyle(1),
        )
        return (prediction.classes == _NUCLEUS_CLASS_ID)[regions]


class _PeerPredictor:
    """The scikit-image gallery's pipeline on every core, with SegStudio's intensity normalisation and no rendering."""

    def __init__(self, image):
        values = normalize_intensity(image, slice(None)) / 255
        values = values[..., :1] if (values == values[..., :1]).all() else values
        self.features = feature.multiscale_basic_features(values, sigma_min=1, sigma_max=16, channel_axis=-1)

    def predict_mask(self, training_pairs):
        from sklearn.ensemble import RandomForestClassifier  # The other benchmarks run without it.

        labelled_features = [
            (predictor.features, labels.background + 2 * labels.nuclei) for predictor, labels in training_pairs
        ]
        features = np.concatenate([image_features[labels > 0] for image_features, labels in labelled_features])
        labels = np.concatenate([labels[labels > 0] for _, labels in labelled_features])
        forest = RandomForestClassifier(50, max_depth=10, n_jobs=-1, random_state=0)
        return future.predict_segmenter(self.features, future.fit_segmenter(labels, features, forest)) == 2


def _measure_prediction(predictor, training_pairs, truth):
    """Return the foreground IoU with `truth` and the seconds of a prediction trained on (predictor, labels) pairs."""
    start_time = time.perf_counter()
    predicted_mask = predictor.predict_mask(training_pairs)
    seconds = time.perf_counter() - start_time
    for labels in (labels for training_predictor, labels in training_pairs if training_predictor is predictor):
        predicted_mask = (predicted_mask | labels.nuclei) & ~labels.background
    return (predicted_mask & truth).sum() / (predicted_mask | truth).sum(), seconds


def run_benchmark():
    paths = [path for path in sorted((DATA_DIRECTORY / "micro").iterdir()) if not path.stem.endswith("_labels")]
    images = [segstudio.open_image(path) for path in paths]
    truths = [segstudio.open_image(path.with_stem(f"{path.stem}_labels")).pixels[..., 0] for path in paths]
    image_types = [_IMAGE_TYPES.get(path.stem, "fluorescence") for path in paths]
    predictors_by_library = [
        [predictor_class(image) for image in images] for predictor_class in (_SegStudioPredictor, _PeerPredictor)
    ]
    for predictors in predictors_by_library:  # Compiling and importing are not timed.
        predictors[0].predict_mask([(predictors[0], _simulate_labels(truths[0], "strokes", 0))])
    print("labels   image         IoU peer IoU   wins on      ms  peer ms  ratio  worst")
    for style in ("strokes", "objects"):
        labels = [[_simulate_labels(truth, style, seed) for truth in truths] for seed in _SEEDS]
        for split in ("same", "unseen"):
            results = np.empty((len(predictors_by_library), len(_SEEDS), len(images), 2))
            for library, seed, test_index in np.ndindex(results.shape[:3]):
                other_indices = [
                    index
                    for index, image_type in enumerate(image_types)
                    if image_type == image_types[test_index] and index != test_index
                ]
                training_pairs = [
                    (predictors_by_library[library][index], labels[seed][index])
                    for index in ([test_index] if split == "same" else other_indices)
                ]
                results[library, seed, test_index] = _measure_prediction(
                    predictors_by_library[library][test_index], training_pairs, truths[test_index] > 0
                )
            ious, milliseconds = results[..., 0].mean(axis=1), 1000 * np.median(results[..., 1], axis=1)
            print(
                f"{style:<9}{split:<8}{ious[0].mean():>9.3f}{ious[1].mean():>9.3f}"
                f"{f'{(ious[0] >= ious[1]).sum()} of {len(images)}':>10}"
                f"{milliseconds[0].mean():>8.0f}{milliseconds[1].mean():>9.0f}"
                f"{milliseconds[1].sum() / milliseconds[0].sum():>6.1f}x"
                f"{(milliseconds[1] / milliseconds[0]).min():>6.1f}x"
                "  must 5",
                flush=True,
            )
