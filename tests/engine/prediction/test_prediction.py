"""Class prediction from a few strokes, and its conversion to objects."""

import numpy as np
import pytest
from scipy import ndimage

from segstudio.core import rasterize
from segstudio.core.annotation import Annotation
from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.core.records import ObjectRecord
from segstudio.engine.prediction import region_features
from segstudio.engine.prediction.classifier import Classifier, TrainingSample
from segstudio.engine.prediction.predict import predict_classes
from segstudio.engine.prediction.predicted_objects import extract_predicted_objects
from segstudio.engine.prediction.region_features import BACKGROUND, get_region_features
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import create_disc_image

CONTEXT = RunContext()
COLOURS, TRUTH = create_disc_image(150, 200)
GREY = np.where(TRUTH > 0, 150, 70) + np.random.default_rng(0).normal(0, 8, TRUTH.shape)
BOX = 0, 0, 200, 150
BACKGROUND_LINE, FIRST_DISC_LINE, SECOND_DISC_LINE = ((10, 75), (190, 75)), ((26, 40), (46, 40)), ((90, 40), (110, 40))


def create_strokes(*lines, width=5):
    """Return an annotation with one stroke for each (class_id, endpoints) of `lines`."""
    return create_annotation(
        *((class_id, rasterize.rasterize_stroke(*endpoints, width, TRUTH.shape)) for class_id, endpoints in lines)
    )


def create_annotation(*entries):
    """Return an annotation with one object for each (class_id, mask) of `entries`."""
    return Annotation(tuple(ObjectRecord(object_id, 1, *entry) for object_id, entry in enumerate(entries, 1)))


TWO_STROKES = create_strokes((BACKGROUND, BACKGROUND_LINE), (1, FIRST_DISC_LINE))


def train_and_predict(image, annotation, is_complete=False, context=CONTEXT):
    regions = get_region_features(image, context)
    known_classes = regions.compute_known_classes(annotation, is_complete)
    return predict_classes(
        regions,
        Classifier.from_samples([TrainingSample.from_regions(regions, known_classes)], context),
        known_classes,
        context,
    )


def get_class_map(prediction):
    return prediction.classes[prediction.regions.partition.base]


def compute_iou(actual, truth):
    return (actual & truth).sum() / (actual | truth).sum()


@pytest.mark.parametrize(
    "image",
    [
        Image(GREY.astype(np.uint8)),
        Image((GREY * 9 + 3000).astype(np.uint16)),
        Image(np.dstack([GREY, 255 - GREY, GREY * 0 + 90]).astype(np.uint8)),
        Image(np.dstack([GREY[::-1, ::-1] * 0, GREY, GREY * 2, GREY * 0, -GREY]).astype(np.float32)),
    ],
    ids=["grey", "16-bit", "colour", "five channels"],
)
def test_prediction_finds_every_disc_from_two_strokes(image):
    predicted_objects = extract_predicted_objects(train_and_predict(image, TWO_STROKES), TWO_STROKES, CONTEXT)
    assert len(predicted_objects) == 6
    assert (
        compute_iou(Mask.from_union(predicted.mask for predicted in predicted_objects).to_array(BOX), TRUTH > 0) > 0.95
    )


def test_prediction_on_reduced_image_is_full_size_and_excludes_invalid_pixels(monkeypatch):
    monkeypatch.setattr(region_features, "_MAX_WORKING_PIXELS", 6000)
    pixels = GREY.copy()
    pixels[100:120, 90:110] = np.nan
    prediction = train_and_predict(Image(pixels), TWO_STROKES)
    actual = get_class_map(prediction) == 1
    assert prediction.regions.working_labels.size < 6100
    assert not actual[100:120, 90:110].any()
    assert compute_iou(actual, (TRUTH > 0) & np.isfinite(pixels)) > 0.95


def test_prediction_separates_classes_by_texture():
    pixels = 128 + np.random.default_rng(0).normal(0, 1, TRUTH.shape) * np.where(np.arange(200) < 100, 4, 30)
    annotation = create_strokes((1, ((40, 20), (60, 130))), (2, ((140, 20), (160, 130))))
    actual = get_class_map(train_and_predict(Image(pixels.clip(0, 255).astype(np.uint8)), annotation))
    assert np.mean(actual == np.where(np.arange(200) < 100, 1, 2)) > 0.93


def test_prediction_marks_novel_colour_uncertain_until_labelled():
    image = Image(COLOURS)
    first = train_and_predict(image, TWO_STROKES)
    is_uncertain = first.is_uncertain[first.regions.partition.base]
    assert is_uncertain[TRUTH == 3].mean() > 0.9
    assert is_uncertain[TRUTH == 1].mean() < 0.1
    second = train_and_predict(
        image, create_strokes((BACKGROUND, BACKGROUND_LINE), (1, FIRST_DISC_LINE), (2, ((160, 40), (170, 40))), width=1)
    )
    assert compute_iou(get_class_map(second) == 2, TRUTH == 3) > 0.95
    assert second.is_uncertain[second.regions.partition.base][TRUTH == 3].mean() < 0.1


def test_prediction_from_complete_annotation_transfers_to_other_exposure():
    regions, darker_regions = (
        get_region_features(Image(pixels.astype(np.uint8)), CONTEXT) for pixels in (GREY, GREY[::-1] * 0.6)
    )
    known_classes = regions.compute_known_classes(create_annotation((7, Mask.from_array(TRUTH > 0))), is_complete=True)
    prediction = predict_classes(
        darker_regions,
        Classifier.from_samples([TrainingSample.from_regions(regions, known_classes)], CONTEXT),
        None,
        CONTEXT,
    )
    assert compute_iou(get_class_map(prediction) == 7, TRUTH[::-1] > 0) > 0.95


def test_prediction_is_independent_of_thread_count():
    serial, parallel = (
        train_and_predict(Image(GREY), TWO_STROKES, context=RunContext(thread_count=threads)) for threads in (1, 3)
    )
    assert np.array_equal(get_class_map(serial), get_class_map(parallel))
    assert np.array_equal(serial.is_uncertain, parallel.is_uncertain)


def test_region_features_are_independent_of_memory_alignment():
    image = Image(create_disc_image(150, 110)[0])
    results = [get_region_features(image, CONTEXT) for _ in range(8)]
    assert len({regions.features.tobytes() for regions in results}) == 1


def test_prediction_removes_specks():
    pixels = GREY.copy()
    pixels[4:8, 66:70], pixels[108:112, 98:102] = 150, 70
    actual = get_class_map(train_and_predict(Image(pixels), TWO_STROKES)) == 1
    assert (ndimage.label(actual)[1], ndimage.label(~actual)[1]) == (6, 1)


def test_predicted_objects_absorb_strokes_but_not_objects_or_other_classes():
    halves = [Mask.from_array((TRUTH == 4) & side) for side in (np.arange(200) < 36, np.arange(200) >= 36)]
    eroded = Mask.from_array(ndimage.binary_erosion(TRUTH == 5))
    lines = create_strokes((1, ((26, 34), (46, 34))), (1, ((26, 46), (46, 46))), (2, SECOND_DISC_LINE))
    objects = create_annotation(
        *((record.class_id, record.mask) for record in lines.objects), *((1, mask) for mask in (*halves, eroded))
    )
    predicted_objects = extract_predicted_objects(train_and_predict(Image(GREY), TWO_STROKES), objects, CONTEXT)
    first, second, _, _ = sorted(
        predicted_objects, key=lambda predicted: (predicted.mask.box[1] > 75, predicted.mask.box[0])
    )
    assert [record.id for predicted in predicted_objects for record in predicted.absorbed_objects] == [1, 2]
    assert compute_iou(first.mask.to_array(BOX), TRUTH == 1) > 0.95
    assert not objects.objects[0].mask - first.mask
    assert not second.mask & objects.objects[2].mask


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (40, 40)])
def test_prediction_accepts_thin_or_constant_image(shape):
    masks = np.zeros((2, shape[0] * shape[1]), bool)
    masks[0, :10] = masks[1, -10:] = True
    annotation = create_annotation(
        *((class_id, Mask.from_array(mask.reshape(shape))) for class_id, mask in enumerate(masks, 1))
    )
    assert set(get_class_map(train_and_predict(Image(np.full(shape, 9, np.uint8)), annotation)).ravel()) == {1, 2}


def test_region_features_reject_image_without_valid_pixels():
    with pytest.raises(ImageError, match="no valid pixels"):
        get_region_features(Image(np.full((8, 8), np.nan)), CONTEXT)
