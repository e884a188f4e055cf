import os
import pickle

import numpy as np
import pytest

import segstudio
from segstudio import paths
from segstudio.engine.metrics.scores import average_dataset_score
from segstudio.io.labels.reader import read_labels
from segstudio.services.runs.recipe import Recipe
from tests.sample_images import DATA_DIRECTORY, count_components, create_disc_image, load_sample_pixels, requires_data

BUILT_IN_MODEL_PATH = paths.get_resource_path("gestalt.npz")


def test_gestalt_is_default_and_has_small_numeric_weights():
    assert segstudio.segment(load_sample_pixels()).method.name == "gestalt"
    assert BUILT_IN_MODEL_PATH.stat().st_size < 3_000_000
    with np.load(BUILT_IN_MODEL_PATH, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} == {"f", "i"}


def create_one_channel_per_disc():
    truth = create_disc_image(300, 400)[1]
    noise = np.random.default_rng(0).normal(400, 60, (300, 400, 9))
    return (noise + 1000 * (truth[..., None] == np.arange(1, 10))).astype(np.uint16)


@pytest.mark.parametrize(
    "pixels",
    [
        create_disc_image(300, 400)[0],
        (create_disc_image(300, 400)[0] + np.random.default_rng(0).normal(0, 20, (300, 400, 3)))
        .clip(0, 255)
        .astype(np.uint8),
        np.uint16([2000, 300, 800, 1200, 2900, 3500, 4000])[create_disc_image(300, 400)[1]],
        create_one_channel_per_disc(),
    ],
    ids=["colour", "noisy", "16-bit grey", "nine channels"],
)
def test_gestalt_automatic_count_finds_six_discs(pixels):
    result = segstudio.segment(pixels)
    assert result.count == result.parameters["regions"] == 7
    assert segstudio.score(result, create_disc_image(300, 400)[1]).covering > 0.98


@pytest.mark.parametrize("name", ["Coins", "Astronaut"])
def test_gestalt_cuts_are_nested_and_connected(name):
    result = segstudio.segment(load_sample_pixels(name, 1))
    finer_cut = None
    costs = result.tree.costs
    assert costs[0] >= 0
    assert costs[-1] <= 1
    assert (np.diff(costs) >= 0).all()
    for region_count in (1000, 300, 50, 10, 2):
        cut = result.cut(regions=region_count)
        assert cut.count == count_components(cut.labels) == region_count
        assert finer_cut is None or segstudio.score(finer_cut, cut).merging == 0
        finer_cut = cut


def test_gestalt_region_count_depends_on_image():
    assert segstudio.segment(np.full((200, 300, 3), 90, np.uint8)).count == 1
    assert segstudio.segment(load_sample_pixels("Coins", 1)).count == 25
    assert segstudio.segment(load_sample_pixels(step=1), regions=5000).count == 5000


@requires_data
def test_gestalt_covering_exceeds_gpb_on_held_out_images():
    directory = DATA_DIRECTORY / "bsds500"
    gestalt_scores, gpb_scores = [], []
    for path in sorted((directory / "scored").glob("*.png")):
        stem = path.stem
        truth = read_labels(directory / "groundTruth" / "val" / f"{stem}.mat")
        gestalt_scores.append(segstudio.score(segstudio.segment(directory / "images" / "val" / f"{stem}.jpg"), truth))
        gpb_scores.append(segstudio.score(read_labels(path)[0], truth))
    assert len(gestalt_scores) == 10
    assert average_dataset_score(gestalt_scores, "covering") > average_dataset_score(gpb_scores, "covering")


class PicklePayload:
    """Creates a directory when it is unpickled, which reveals code execution."""

    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def write_modified_model(path, **changes):
    with np.load(BUILT_IN_MODEL_PATH) as arrays, path.open("wb") as file:
        np.savez(file, **dict(arrays) | changes)


@pytest.mark.parametrize(
    ("create_invalid_model", "reason"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "not a file"),
        (lambda path: path.write_bytes(BUILT_IN_MODEL_PATH.read_bytes()[:50_000]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps(PicklePayload())), "damaged"),
        (lambda path: write_modified_model(path, edges=np.array([PicklePayload()])), "damaged"),
        (lambda path: write_modified_model(path, edges=np.zeros((1, 1, 16, 8))), "damaged"),
        (lambda path: write_modified_model(path, edges=np.full((1, 1, 16, 16), np.nan)), "damaged"),
        (lambda path: write_modified_model(path, segstudio_gestalt_version=2), "format 2"),
    ],
)
def test_gestalt_rejects_invalid_model_without_running_code(tmp_path, monkeypatch, create_invalid_model, reason):
    monkeypatch.chdir(tmp_path)
    create_invalid_model(tmp_path / "custom.npz")
    with pytest.raises(segstudio.ParameterError, match=f"custom.npz.*{reason}"):
        segstudio.segment(load_sample_pixels(), model="custom.npz")
    assert not (tmp_path / "unpickled").exists()


def test_gestalt_reloads_modified_model_file(tmp_path):
    path = tmp_path / "custom.npz"
    write_modified_model(path)
    recipe = Recipe("gestalt", {"model": path})
    assert np.array_equal(
        segstudio.segment(load_sample_pixels(), model=path).labels, segstudio.segment(load_sample_pixels()).labels
    )
    write_modified_model(path, **{f"decide{member}.bias": np.full(16, -50.0) for member in range(3)})
    assert segstudio.segment(load_sample_pixels(), model=path).count == 1
    assert Recipe("gestalt", {"model": path}) != recipe
    assert recipe.overrides["model"] == str(path)
