"""`segstudio train` and the training service behind it."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.__main__ import main
from segstudio.engine.runtime.context import RunContext
from segstudio.services.fitting.labelled_samples import LabelledSample
from segstudio.services.fitting.training import read_example, select_training_samples, train_and_save_model


def create_tile_image(seed):
    """Return (120, 120, 3) pixels of coloured tiles, and (120, 120) labels in which only red tiles are foreground.

    The default model, which is trained on photographs, cannot predict these labels.
    """
    rng = np.random.default_rng(seed)
    is_red = rng.permutation(16).reshape(4, 4) < 4
    colours = np.where(is_red[..., None], (220, 30, 30), rng.integers(0, 2, (4, 4, 1)) * (0, 150, 200) + 30)
    labels = is_red * np.arange(1, 17).reshape(4, 4)
    pixels, labels = (np.pad(array, [(1, 1)] * 2 + [(0, 0)] * (array.ndim - 2)) for array in (colours, labels))
    pixels, labels = (array.repeat(20, 0).repeat(20, 1).astype(np.uint8) for array in (pixels, labels))
    return pixels, (labels > 0).astype(np.uint8)


@pytest.fixture(autouse=True)
def training_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for seed in range(4):
        for array, ending in zip(create_tile_image(seed), ("", "_labels"), strict=True):
            Image.fromarray(array).save(f"data/{seed}{ending}.png")


def test_train_learns_task_specific_labels(capsys):
    assert main(["train", "data", "--out", "models/red.npz", "--steps", "80"]) == 0
    assert "Training on 4 images: 50%" in capsys.readouterr().err
    pixels, truth = create_tile_image(9)
    Image.fromarray(pixels).save("new.png")
    assert main(["run", "new.png", "--out", ".", "--model", "models/red.npz"]) == 0
    trained_scores, default_scores = (
        segstudio.score(result, truth) for result in (Image.open("new_labels.png"), segstudio.segment(pixels))
    )
    assert trained_scores.covering > max(default_scores.covering + 0.1, 0.8)


def test_train_is_deterministic_for_any_thread_count():
    train_and_save_model(
        select_training_samples(Path("data"), None)[0], Path("one.npz"), 3, 0, RunContext(thread_count=1)
    )
    with np.load("one.npz") as first_model, np.load(segstudio.train("data", "two.npz", steps=3)) as second_model:
        assert first_model.files == second_model.files
        assert all(np.array_equal(first_model[name], second_model[name]) for name in first_model)


def test_read_example_resizes_to_working_shape():
    for array, name in zip(create_tile_image(0), ("big.png", "big_labels.png"), strict=True):
        Image.fromarray(array.repeat(8, 0).repeat(8, 1)).save(name)
    example = read_example(LabelledSample(Path("big.png"), Path("big_labels.png")))
    assert example.joint_labels.shape == segstudio.segment("big.png").working_shape == (447, 447)
    assert np.mean((example.lab[1] > 40) == (example.segments[example.joint_labels, 0] == 1)) > 0.99


def test_read_example_closes_void_bands_and_ignores_void_areas():
    labels = np.zeros((20, 60), np.int32)
    labels[:, 10:16], labels[:, 16:30], labels[:, 30:] = -1, 1, -1
    sample = SimpleNamespace(read_image_and_references=lambda: (segstudio.open_image(np.zeros((20, 60))), [labels]))
    assert read_example(sample).joint_labels[5].tolist() == [1] * 13 + [2] * 21 + [0] * 26


def test_training_set_uses_only_train_split():
    for split in ("train", "val"):
        for directory, array in zip(("images", "masks"), create_tile_image(0), strict=True):
            Path("set", directory, split).mkdir(parents=True)
            Image.fromarray(array).save(f"set/{directory}/{split}/a.png")
    samples, warnings = select_training_samples(Path("set"), None)
    assert samples == [(Path("set/images/train/a.png"), Path("set/masks/train/a.png"))]
    assert warnings == ["Left out for being outside the folder named train: 1."]


@pytest.mark.parametrize(
    ("corrupt_data", "arguments", "expected_code", "expected_pattern"),
    [
        (None, "nowhere --out m.npz", 1, "nowhere does not exist"),
        (None, "data --out data/0.png", 1, "is not a model, so it is not replaced"),
        (None, "data --out m.npz --steps 0", 2, "steps must be"),
        (lambda: [path.unlink() for path in Path("data").glob("*_labels.png")], "data --out m.npz", 1, "0_labels.png"),
        (lambda: Image.new("L", (9, 8)).save("data/2_labels.png"), "data --out m.npz", 1, "9 × 8.*120 × 120"),
    ],
)
def test_train_reports_invalid_input_before_training(capsys, corrupt_data, arguments, expected_code, expected_pattern):
    corrupt_data and corrupt_data()
    assert main(["train", *arguments.split()]) == expected_code
    assert re.search(expected_pattern, capsys.readouterr().err)
    assert not Path("m.npz").exists()


def test_run_reports_missing_model_once(capsys):
    assert main(["run", "data/0.png", "data/1.png", "--out", "masks", "--model", "typo.npz"]) == 2
    assert capsys.readouterr().err.count("typo.npz") == 1
