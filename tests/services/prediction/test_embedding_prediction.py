"""The stroke classifier uses DINOv2's features once that model is downloaded."""

import numpy as np
import PIL.Image
import pytest
import tifffile

import segstudio
from segstudio.core.errors import ModelError
from segstudio.engine.dino import features as dino_features
from segstudio.engine.dino.model import DINO_MODEL, FEATURE_COUNT, GRID_SIZE
from segstudio.engine.prediction import region_embeddings
from segstudio.engine.prediction.region_embeddings import can_compute_embeddings
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_image
from segstudio.services.prediction.apply_predictions import BatchPrediction
from segstudio.services.prediction.training_data import TrainingSetBuilder

SHAPE = (64, 128)
# Four vertical bands that only the patch features distinguish. The first and the third are foreground.
COLUMN_BANDS = np.arange(SHAPE[1]) // 32
FOREGROUND = np.broadcast_to(COLUMN_BANDS % 2 == 0, SHAPE)


@pytest.fixture
def builder(tmp_path):
    """Yield the TrainingSetBuilder of a project with two noise images, of which a.png has a stroke in each band."""
    for seed, name in enumerate(("a.png", "b.png")):
        pixels = np.random.default_rng(seed).integers(100, 130, (*SHAPE, 3), np.uint8)
        PIL.Image.fromarray(pixels).save(tmp_path / name)
    strokes = np.zeros(SHAPE, bool)
    strokes[10:54, np.arange(SHAPE[1]) % 32 // 8 == 1] = True
    with segstudio.open_project(tmp_path) as project:
        project.add_object("a.png", strokes & FOREGROUND, "field")
        project.add_object("a.png", strokes & ~FOREGROUND, "road")
        yield TrainingSetBuilder(project._project)


def install_fake_dino(monkeypatch, patch_variance):
    """Give each band its own patch feature, with a total variance of `patch_variance`, which is at most 0.75."""
    patches = np.zeros((GRID_SIZE, GRID_SIZE, FEATURE_COUNT), np.float32)
    patches[:, np.arange(GRID_SIZE), COLUMN_BANDS[::4]] = (patch_variance / 0.75) ** 0.5
    monkeypatch.setattr(dino_features, "compute_patch_features", lambda *_: patches)
    monkeypatch.setattr(region_embeddings, "can_compute_embeddings", lambda: True)


def predict_foreground(builder):
    image = read_image(builder.project.image_directory / "a.png")
    prediction, _ = builder.predict_image(builder.select_training_images(None), image, RunContext())
    return prediction.classes[prediction.regions.partition.base] == min(builder.project.classes)


def test_predict_image_uses_embeddings_after_download(builder, monkeypatch):
    assert (predict_foreground(builder) == FOREGROUND).mean() < 0.9
    install_fake_dino(monkeypatch, 0.75)
    assert (predict_foreground(builder) == FOREGROUND).mean() > 0.95


def test_batch_prediction_uses_embeddings(builder, monkeypatch):
    install_fake_dino(monkeypatch, 0.75)
    batch = BatchPrediction.from_paths(builder, ["a.png", "b.png"], None).compute_predictions(None, RunContext())
    (image_prediction,) = batch.image_predictions
    areas = [suggestion.mask.area for suggestion in image_prediction.suggestions]
    assert areas == pytest.approx([64 * 32] * 4, rel=0.1)


def test_predict_image_ignores_embeddings_of_uniform_texture(builder, monkeypatch):
    expected = predict_foreground(builder)
    install_fake_dino(monkeypatch, 0.5)
    assert np.array_equal(predict_foreground(builder), expected)


def test_predict_image_works_with_damaged_dino(builder, monkeypatch):
    def raise_model_error(*_):
        raise ModelError(DINO_MODEL.damaged_message)

    expected = predict_foreground(builder)
    install_fake_dino(monkeypatch, 0.75)
    monkeypatch.setattr(dino_features, "compute_patch_features", raise_model_error)
    assert np.array_equal(predict_foreground(builder), expected)


@pytest.mark.usefixtures("empty_hub_cache")
def test_predict_image_does_not_download_dino(builder, monkeypatch):
    expected = predict_foreground(builder)
    monkeypatch.setattr(region_embeddings, "can_compute_embeddings", can_compute_embeddings)
    assert np.array_equal(predict_foreground(TrainingSetBuilder(builder.project)), expected)
    assert not DINO_MODEL.cache_directory.exists()


def test_batch_prediction_limits_planes_of_one_file_and_continues(builder, monkeypatch):
    monkeypatch.setattr("segstudio.services.prediction.apply_predictions.MAX_UNNAMED_PLANE_COUNT", 2)
    install_fake_dino(monkeypatch, 0.75)
    pixels = read_image(builder.project.image_directory / "b.png").pixels
    tifffile.imwrite(builder.project.image_directory / "c.tif", [pixels] * 3, photometric="rgb")
    for expected_planes, is_truncated in (([0, 1], True), ([2, 0], False)):
        batch = BatchPrediction.from_paths(builder, ["c.tif"], None).compute_predictions(None, RunContext())
        assert [item.image_record.plane for item in batch.image_predictions] == expected_planes
        with builder.project.open_transaction("Fill") as transaction:
            assert ("apply it again" in batch.apply_changes(transaction)) == is_truncated
