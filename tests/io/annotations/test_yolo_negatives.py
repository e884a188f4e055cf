"""Importing the images of a YOLO data set that have no label file."""

import pytest

import segstudio
from segstudio.io.annotations.base import ReadOptions
from segstudio.io.annotations.formats.yolo import FORMAT
from tests.services.exchange.helpers import save_image

LABEL_LINE = "0 0.5 0.5 0.2 0.2\n"
DATA_YAML = "names: [cat]\ntrain: images/train\nval: images/val\ntest: images/test"


def write_data_set(directory, texts, image_names):
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    for name in image_names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        save_image(directory / name)


@pytest.mark.parametrize(
    ("texts", "image_names", "expected_negatives"),
    [
        (
            {"data.yaml": "names: [cat]\nval: ../valid/images", "valid/labels/a.txt": LABEL_LINE},
            ["valid/images/a.png", "valid/images/b.png", "images/c.png", "valid/d.png"],
            [("b.png", "val")],
        ),
        (
            {"obj.names": "cat", "train.txt": "data/obj/a.png\ndata/obj/b.png", "obj/a.txt": LABEL_LINE},
            ["obj/a.png", "obj/b.png", "obj/c.png"],
            [("obj/b.png", "train")],
        ),
        ({"classes.txt": "cat", "labels/a.txt": LABEL_LINE}, ["images/a.png", "images/b.png"], []),
    ],
    ids=["directory", "list", "undeclared"],
)
def test_read_returns_only_listed_negatives(tmp_path, texts, image_names, expected_negatives):
    write_data_set(tmp_path, texts, image_names)
    entries = FORMAT.read(tmp_path, ReadOptions()).entries
    negatives = [(entry.image_names[0], entry.split) for entry in entries if not entry.read_objects((30, 40), [])]
    assert negatives == expected_negatives


def test_round_trip_keeps_negatives_with_their_split(tmp_path):
    texts = {"data.yaml": DATA_YAML, "labels/train/a.txt": LABEL_LINE, "labels/val/b.txt": LABEL_LINE}
    stems = ["train/a", "train/b", "val/b", "val/c", "test/d", "unlisted/e"]
    write_data_set(tmp_path / "source", texts, [f"images/{stem}.png" for stem in stems])
    with segstudio.open_project(tmp_path / "source") as project:
        report = project.import_annotations(tmp_path / "source")
        project.export("yolo", tmp_path / "output")
    assert "Without a label file, so taken as empty: 2 images." in report.notes
    label_texts = {f"{path.parent.name}/{path.stem}": path.read_text() for path in tmp_path.glob("output/labels/*/*")}
    assert label_texts == {"train/a": LABEL_LINE, "train/b": "", "val/b": LABEL_LINE, "val/c": ""}
