"""Importing, exporting and scoring VOC masks and label images as other tools write them."""

import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.io.annotations.base import AmbiguousClassListError, ReadOptions
from segstudio.io.annotations.registry import read_annotations
from segstudio.io.images.reader import read_image
from segstudio.services.compare.ground_truth import GroundTruth

SHAPE = (60, 80)
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[5:15, 5:15] = 1
LABELS[30:50, 40:70] = 3
LABELS_WITH_VOID = LABELS.copy()
LABELS_WITH_VOID[15:18, 5:15] = 255
PALETTE = bytes([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, *[9] * 753, 224, 224, 192])


def encode_image(pixels, palette=None, format="PNG", **options):
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(palette)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def read_pixels(path, mode=None):
    with Image.open(path) as image:
        return np.array(image.convert(mode) if mode else image)


def list_objects(project, name="a.png"):
    return [(item.class_name, item.area) for item in project.objects(name)]


@pytest.fixture(autouse=True)
def write_images(image_directory):
    for seed, name in enumerate(("a.png", "b.png")):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, SHAPE, np.uint8)).save(image_directory / name)


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("class_names.txt", "_background_\ncrack\nspall\nrust"),
        ("labels.txt", "\ufeff__ignore__\r\n_background_\r\ncrack\r\nspall\r\nrust\r\n"),
        ("classes.txt", "crack\nspall\nrust"),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, crack\n2, spall\n3, rust"),
        ("label_colors.txt", "0 0 0 Void\n128 0 0 crack\n0 128 0 spall\n128 128 0 rust"),
        ("dataset_meta.json", {"label_map": {"0": "background", "1": "crack", "2": "spall", "3": "rust"}}),
    ],
)
def test_voc_import_reads_class_list(project, write_input_file, file_name, text):
    write_input_file("SegmentationClass/a.png", encode_image(LABELS_WITH_VOID, PALETTE))
    project.import_annotations(write_input_file(file_name, text).parent)
    assert list_objects(project) == [("crack", 100), ("rust", 600)]
    assert project.classes == ["crack", "spall", "rust"]


@pytest.mark.parametrize(("stem", "expected"), [("2007_000032", "aeroplane"), ("a", "class 1")])
def test_voc_reader_uses_standard_names_only_for_pascal_voc(write_input_file, stem, expected):
    path = write_input_file(f"VOCdevkit/VOC2012/SegmentationClass/{stem}.png", encode_image(LABELS))
    annotations = read_annotations(path.parents[2], None)[1]
    assert annotations.entries[0].read_objects(SHAPE, [])[0].class_name == expected
    assert "has no" in annotations.notes[0]


def test_voc_reader_asks_which_of_two_class_lists_applies(write_input_file):
    root = write_input_file("SegmentationClass/a.png", encode_image(LABELS)).parents[1]
    paths = [write_input_file(f"{stem}.txt", f"background\n{stem}") for stem in ("class_names", "classes")]
    with pytest.raises(AmbiguousClassListError) as error:
        read_annotations(root, "voc")
    assert error.value.candidate_paths == paths
    assert list(read_annotations(root, "voc", ReadOptions(class_list_path=paths[1]))[1].class_colours) == ["classes"]


@pytest.mark.parametrize("label_map", [None, "background:0,0,0::\nx:128,0,0:head:\ny:0,128,0::\nz:128,128,0::\n"])
@pytest.mark.parametrize("image_sets", [{"default": "a\nb\n"}, {"train": "b\n", "val": "a\n", "trainval": "a\nb\n"}])
def test_voc_round_trip_keeps_values_colours_void_and_splits(
    project, write_input_file, output_directory, label_map, image_sets
):
    object_labels = np.choose(LABELS, [0, 7, 0, 2]).astype(np.uint8) | 255 * (LABELS_WITH_VOID == 255).view(np.uint8)
    for stem in "ab":
        write_input_file(f"SegmentationObject/{stem}.png", encode_image(object_labels))
        path = write_input_file(f"SegmentationClass/{stem}.png", encode_image(LABELS_WITH_VOID, PALETTE))
    for name, text in image_sets.items():
        write_input_file(f"ImageSets/Segmentation/{name}.txt", text)
    if label_map:
        write_input_file("labelmap.txt", label_map)
    project.import_annotations(path.parents[1])
    assert project.export("voc", output_directory).losses == []
    assert np.array_equal(read_pixels(output_directory / "SegmentationClass/b.png"), LABELS_WITH_VOID)
    assert np.array_equal(read_pixels(output_directory / "SegmentationClass/b.png", "RGB"), read_pixels(path, "RGB"))
    assert np.array_equal(read_pixels(output_directory / "SegmentationObject/b.png"), object_labels)
    assert {path.stem: path.read_text() for path in output_directory.glob("ImageSets/*/*")} == image_sets
    assert (output_directory / "labelmap.txt").read_text().endswith(f"{label_map or ''}ignored:224,224,192::\n")
    assert (output_directory / "JPEGImages/a.jpg").read_bytes().startswith(b"\xff\xd8")


def test_scores_exclude_void(cli, write_input_file, image_directory):
    truth_path = write_input_file("SegmentationClass/a.png", encode_image(LABELS_WITH_VOID))
    result = np.where(LABELS_WITH_VOID == 255, 0, LABELS)
    result[15, 5:15] = 1
    result_path = write_input_file("a_labels.png", encode_image(result))
    masked_truth = np.ma.masked_equal(LABELS_WITH_VOID, 255)
    for truth in (truth_path, truth_path.parents[1], masked_truth):
        scores = segstudio.score(result_path, truth)
        assert (scores.iou, scores.covering, scores.boundary_f, scores.object_f1) == (1, 1, 1, 1)
    assert json.loads(cli("score input/a_labels.png --truth input --json")[1])["mean"]["iou"] == 1
    [reference] = GroundTruth.from_file(truth_path, read_image(image_directory / "a.png")).references
    assert np.array_equal(reference < 0, masked_truth.mask)


def test_score_names_truths_without_result_in_chosen_format(cli, write_input_file):
    for name in ("results/a_labels.png", "truth/a_labels.png", "truth/b_labels.png", "truth/a_masks.tif"):
        write_input_file(name, encode_image(LABELS, format="PNG" if name.endswith("png") else "TIFF"))
    exit_code, _, errors = cli("score input/results --truth input/truth --truth-format png")
    assert exit_code == 0
    assert "no result for 1 truth" in errors
    assert "b_labels.png" in errors


@pytest.mark.parametrize(
    ("file_name", "class_names"),
    [
        ("a_cp_masks.png", ("object", "object")),
        ("a-labels.png", ("object", "object")),
        ("Count Masks of a.png", ("object", "object")),
        ("masks/a.png", ("object", "object")),
        ("a_Object Identities.png", ("object", "object")),
        ("a_Simple Segmentation.png", ("class 1", "class 3")),
    ],
)
def test_label_import_matches_tool_file_names(project, write_input_file, tmp_path, file_name, class_names):
    write_input_file(file_name, encode_image(LABELS))
    for name in ("a_seg.npy", "a_cp_output.png"):
        write_input_file(name, b"not labels")
    project.import_annotations(tmp_path / "input")
    assert list_objects(project) == list(zip(class_names, (100, 600), strict=True))


@pytest.mark.parametrize("by_class", [False, True])
def test_roboflow_round_trip_keeps_values_and_class_list(project, write_input_file, output_directory, by_class):
    write_input_file("valid/_classes.csv", "Pixel Value, Class\n0, background\n1, crack\n3, rust\n5, spall")
    project.import_annotations(write_input_file("valid/a_mask.png", encode_image(LABELS_WITH_VOID)).parents[1])
    assert list_objects(project) == [("crack", 100), ("rust", 600)]
    assert project.export("png", output_directory, by_class=by_class).losses == []
    labels = cv2.imread(str(output_directory / "valid/a_labels.png"), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(labels, LABELS_WITH_VOID)
    rows = (output_directory / "classes.csv").read_text("utf-8-sig").split()
    assert rows == ["label,class", "1,crack", "3,rust", "5,spall"]


def test_label_exports_have_palette_on_request_and_cellpose_layout(project, write_input_file, tmp_path):
    project.import_annotations(write_input_file("a_labels.png", encode_image(LABELS)))
    project.export("png-palette", tmp_path / "palette")
    with Image.open(tmp_path / "palette/a_labels.png") as image:
        assert image.mode == "P"
        assert np.array_equal(image, LABELS)
    project.export("tiff", tmp_path / "tiff")
    assert {"a.png", "a_masks.tif"} <= {path.name for path in (tmp_path / "tiff").iterdir()}


def test_label_studio_brush_import_names_images_from_tasks(project, write_input_file):
    for value, label in ((1, "sea-lion"), (3, "rock")):
        opacity = cv2.blur(255 * (value == LABELS).view(np.uint8), (3, 1))
        write_input_file(f"task-7-annotation-2-by-1-tag-{label}-0.png", encode_image(opacity))
    project.import_annotations(write_input_file("tasks.json", [{"id": 7, "data": {"image": "/data/b.png"}}]).parent)
    assert list_objects(project, "b.png") == [("rock", 600), ("sea-lion", 100)]


@pytest.mark.parametrize("quality", [60, 90, 100])
def test_label_import_binarises_jpeg_noise(project, write_input_file, quality):
    disc = cv2.circle(np.zeros(SHAPE, np.uint8), (40, 30), 20, 255, -1)
    noisy_disc = read_pixels(io.BytesIO(encode_image(disc, format="JPEG", quality=quality)))
    report = project.import_annotations(write_input_file("a_mask.png", encode_image(noisy_disc)))
    assert list_objects(project) == [("object", np.count_nonzero(disc))]
    assert "binarised" in report.notes[0]


@pytest.mark.parametrize("slope", [0, 1])
def test_label_import_accepts_thin_labels(project, write_input_file, slope):
    labels = np.zeros(SHAPE, np.uint8)
    for value in range(1, 22):
        cv2.line(labels, (3 * value, 0), (3 * value + 12 * slope, 12), value)
    project.import_annotations(write_input_file("a_labels.png", encode_image(labels)))
    assert list_objects(project) == [("object", 13)] * 21
