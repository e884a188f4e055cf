"""A user's ONNX model makes suggestions. tests/consumers compares real YOLO exports with Ultralytics' predictions."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper
from scipy import special

from segstudio.core.errors import ModelError
from segstudio.core.image import Image
from segstudio.engine.cutout.sam.backend import SamBackend
from segstudio.engine.masks.boxes import create_box_mask, pad_box
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.user_models import load_user_model
from tests.onnx_models import save_constant_model, save_graph, save_pixelwise_model

RED_BOXES, GREEN_BOX = [(4, 4, 20, 16), (60, 20, 90, 40)], (20, 4, 40, 16)
COLOUR_WEIGHTS, COLOUR_BIASES = [[0, 0, 0], [6, 0, 0], [0, 4, 0]], [0, -3, -2]
NAMES = {0: "cat", 1: "dog"}
FLOAT = TensorProto.FLOAT
# A 128 x 64 image is halved, and lies in rows 16 to 48 of the 64 x 64 input.
WIDE_IMAGE = Image(np.zeros((64, 128, 3), np.uint8))
# Centre, size, and a score for each class.
RAW_ROWS = [
    (10, 26, 12, 8, 0.9, 0.1),
    (11, 26, 12, 8, 0.8, 0.1),  # Suppressed by the first.
    (11, 26, 12, 8, 0.1, 0.7),  # Another class, so it stays.
    (60, 44, 16, 16, 0.6, 0.0),  # Clipped to the image.
    (30, 5, 8, 8, 0.5, 0.0),  # In the padding.
    (40, 30, 8, 8, 0.2, 0.0),  # Below the minimum score.
    (np.nan, 30, 8, 8, 0.9, 0.0),
]
FINAL_ROWS = [(5, 22, 17, 30, 0.7, 1), (4, 22, 16, 30, 0.9, 0), (52, 36, 68, 52, 0.6, 0), (0, 0, 0, 0, 0, 0)]
EXPECTED_DETECTIONS = [((8, 12, 32, 28), "cat", 0.9), ((10, 12, 34, 28), "dog", 0.7), ((104, 40, 128, 64), "cat", 0.6)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def create_box_image(scale=1):
    pixels = np.zeros((50 * scale, 100 * scale, 3), np.uint8)
    for channel, box in zip((0, 0, 1), np.array([*RED_BOXES, GREEN_BOX]) * scale, strict=True):
        pixels[box[1] : box[3], box[0] : box[2], channel] = 255
    return Image(pixels)


def list_suggestions(path, image):
    model = load_user_model(path)
    return [
        (mask, model.class_names[class_id], score)
        for mask, class_id, score in model.suggest_objects(image, RunContext())
    ]


def create_head(is_raw, coefficients=()):
    rows = np.array([(*row, *coefficients) for row in (RAW_ROWS if is_raw else FINAL_ROWS)], np.float32)
    return (rows.T if is_raw else rows)[None]


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize(("input_type", "dtype"), [(FLOAT, np.float32), (TensorProto.FLOAT16, np.float16)])
def test_yolo_segmenter_crops_prototype_masks_to_boxes(path, is_raw, input_type, dtype):
    prototypes = np.ones((1, 2, 16, 16), dtype)
    prototypes[0, 1, :, :3] = -1  # The left 24 columns of the image.
    outputs = [create_head(is_raw, (0, 1)).astype(dtype), prototypes]
    save_constant_model(path, outputs, {"task": "segment", "names": NAMES}, input_type=input_type)
    assert not load_user_model(path).needs_sam
    assert list_suggestions(path, WIDE_IMAGE) == [
        (create_box_mask((max(box[0], 24), *box[1:])), name, pytest.approx(score, abs=1e-3))
        for box, name, score in EXPECTED_DETECTIONS
    ]


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("metadata", [{"task": "detect", "names": NAMES}, {"names": '["cat", "dog"]'}])
def test_yolo_detector_prompts_sam_with_boxes(path, monkeypatch, is_raw, metadata):
    def shrink_box(_backend, image, _state, box, _context):
        return create_box_mask(pad_box(box, -1, image.shape)), None

    monkeypatch.setattr(SamBackend, "predict_mask", shrink_box)
    save_constant_model(path, [create_head(is_raw)], metadata)
    assert load_user_model(path).needs_sam
    assert list_suggestions(path, WIDE_IMAGE) == [
        (create_box_mask(pad_box(box, -1, WIDE_IMAGE.shape)), name, pytest.approx(score))
        for box, name, score in EXPECTED_DETECTIONS
    ]


def test_yolo_detector_without_detections_suggests_nothing(path):
    save_constant_model(path, [np.zeros((1, 7, 84), np.float32)])
    assert load_user_model(path).class_names == ("class 0", "class 1", "class 2")
    assert list_suggestions(path, WIDE_IMAGE) == []


@pytest.mark.parametrize("activation", ["Identity", "Softmax", "ArgMax"])
def test_semantic_model_suggests_connected_components(path, activation):
    save_pixelwise_model(path, COLOUR_WEIGHTS, COLOUR_BIASES, activation)
    red, green = (1, 1) if activation == "ArgMax" else (special.softmax([0, 3, -2])[1], special.softmax([0, -3, 2])[2])
    suggestions = list_suggestions(path, create_box_image())
    assert {mask: (name, score) for mask, name, score in suggestions} == {
        **{create_box_mask(box): ("class 1", pytest.approx(red, abs=1e-4)) for box in RED_BOXES},
        create_box_mask(GREEN_BOX): ("class 2", pytest.approx(green, abs=1e-4)),
    }
    assert list_suggestions(path, Image(np.zeros((1, 1), np.uint8))) == []


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid"])
def test_one_channel_grey_model_finds_foreground(path, activation):
    save_pixelwise_model(path, [[20]], [-9], activation, {"names": ["cell"]})
    expected_score = pytest.approx(special.expit(20 * 0.587 - 9), abs=0.01)
    assert list_suggestions(path, create_box_image()) == [(create_box_mask(GREEN_BOX), "cell", expected_score)]


def test_semantic_model_with_sigmoid_per_class_has_implicit_background(path):
    save_pixelwise_model(path, COLOUR_WEIGHTS[1:], COLOUR_BIASES[1:], "Sigmoid", {"names": NAMES})
    assert [name for _, name, _ in list_suggestions(path, create_box_image())] == ["cat", "cat", "dog"]


@pytest.mark.parametrize(("shape", "scale"), [((25, 100), 1), (("height", "width"), 45)])
def test_semantic_model_masks_return_to_image_size(path, shape, scale):
    save_pixelwise_model(path, [[6, 0, 0]], [-3], shape=shape)
    masks = sorted((mask for mask, _, _ in list_suggestions(path, create_box_image(scale))), key=lambda mask: mask.area)
    for mask, box in zip(masks, RED_BOXES, strict=True):
        assert mask.compute_iou(create_box_mask(tuple(scale * value for value in box))) > 0.98


def test_semantic_model_accepts_channels_last_bytes(path):
    nodes = [helper.make_node("ArgMax", ["image"], ["labels"], axis=3)]
    inputs, outputs = {"image": (TensorProto.UINT8, ("N", "H", "W", 3))}, {"labels": (TensorProto.INT64, None)}
    save_graph(path, nodes, inputs, outputs)
    assert list_suggestions(path, create_box_image()) == [(create_box_mask(GREEN_BOX), "class 1", 1)]


def test_semantic_model_skips_invalid_pixels(path):
    save_pixelwise_model(path, [[0]], [5])
    pixels = np.ones((10, 20))
    pixels[:, 12:] = np.nan
    assert list_suggestions(path, Image(pixels))[0][0] == create_box_mask((0, 0, 12, 10))


def test_metadata_overrides_input_scaling(path):
    metadata = {"max_value": 255, "mean": [200, 0, 0], "std": [25, 1, 1]}
    save_pixelwise_model(path, [[1, 0, 0]], [0], metadata=metadata)
    scores = [score for _, _, score in list_suggestions(path, create_box_image())]
    assert scores == pytest.approx([special.expit((255 - 200) / 25)] * 2, abs=1e-4)


@pytest.mark.parametrize(
    ("metadata", "text", "expected_names"),
    [
        ({"names": ["__background__", "red", "green"]}, "a\nb\nc", ("red", "green")),
        ({"id2label": '{"0": "road", "1": "red", "2": "green"}'}, "", ("road", "red", "green")),
        ({"names": {1: "red", 2: "green"}}, "", ("red", "green")),
        ({}, "\ufeffBackground\r\nrosé\r\ngreen\r\n\r\n", ("rosé", "green")),
        ({}, "red\ngreen", ("red", "green")),
    ],
)
def test_class_names_come_from_metadata_or_text_file(path, metadata, text, expected_names):
    save_pixelwise_model(path, COLOUR_WEIGHTS, COLOUR_BIASES, metadata=metadata)
    path.with_suffix(".txt").write_bytes(text.encode())
    assert load_user_model(path).class_names == expected_names
    names = {mask: name for mask, name, _ in list_suggestions(path, create_box_image())}
    assert names[create_box_mask(GREEN_BOX)] == "green"


def test_load_user_model_reloads_changed_class_names(path):
    model = load_user_model(save_pixelwise_model(path, [[1]], [0]))
    assert load_user_model(path) is model
    path.with_suffix(".txt").write_text("cell")
    assert load_user_model(path).class_names == ("cell",)
    assert load_user_model(path).fingerprint != model.fingerprint


def test_load_user_model_does_not_evaluate_metadata(path):
    marker_path = path.with_name("marker")
    save_pixelwise_model(path, [[1]], [0], metadata={"names": f"[open({str(marker_path)!r}, 'w').name]"})
    with pytest.raises(ModelError, match="'names' must be a list"):
        load_user_model(path)
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("input_shape", "output_shape", "metadata", "message"),
    [
        ((1, 5, 64, 64), (1, 2, 8, 8), {}, "input 'images' (float, shape (1, 5, 64, 64))"),
        ((4, 3, 64, 64), (4, 2, 8, 8), {}, "input 'images' (float, shape (4, 3, 64, 64))"),
        ((1, "length"), (1, 2, 8, 8), {}, "input 'images' (float, shape (1, dynamic))"),
        ((1, 3, 50000, 50000), (1, 2, 8, 8), {}, "(1, 3, 50000, 50000)) must have a height and width from 2 to 4096"),
        ((1, 3, 64, 64), (1, 1000), {}, "output 'output0' (float, shape (1, 1000))"),
        ((1, 3, 64, 64), (1, 10, 1, 1), {}, "output 'output0' (float, shape (1, 10, 1, 1))"),
        ((1, 3, 64, 64), (100, 7), {}, "output 'output0' (float, shape (100, 7))"),
        ((1, 3, 64, 64), (1, 252, 7), {"names": NAMES}, "output 'output0' (float, shape (1, 252, 7))"),
        ((1, 3, 64, 64), (1, 6, 84), {"task": "segment"}, "mask prototypes"),
        ((1, 3, 64, 64), (1, 56, 84), {"task": "pose", "author": "Ultralytics"}, "(1, 56, 84)) is for the task 'pose'"),
        ((1, 3, 64, 64), (1, 30, 6), {"task": "detect", "head": "RTDETRDecoder"}, "(1, 30, 6)) is from RT-DETR"),
        ((1, 3, 64, 64), (1, 5, 8, 8), {"names": NAMES}, "has 5 classes with the background, but 2 are named"),
        ((1, 3, 64, 64), (1, 2, 8, 8), {"names": {10**9: "cat"}}, "a class index in the metadata 'names'"),
        ((1, 3, 64, 64), (1, 2, 8, 8), {"names": ["cat", " "]}, "the name of class 1"),
        ((1, 3, 64, 64), (1, 2, 8, 8), {"std": 0}, "'std' must be positive"),
        ((1, 3, 64, 64), (1, 2, 8, 8), {"mean": [1, 2]}, "'mean' must be a number or a list of 3"),
        ((1, 3, "H", "W"), (1, 2, 8, 8), {"imgsz": [10**6, 64]}, "'imgsz' and 'stride' must be from 1 to 4096"),
    ],
)
def test_load_user_model_names_unsupported_part(path, input_shape, output_shape, metadata, message):
    save_constant_model(path, [np.zeros(output_shape, np.float32)], metadata, input_shape)
    with pytest.raises(ModelError, match=f"^The model model.onnx cannot be used: .*{re.escape(message)}"):
        load_user_model(path)


def test_load_user_model_rejects_oversized_output_before_running(path):
    nodes = [helper.make_node("Conv", ["images", "w"], ["output"])]
    weights = helper.make_tensor("w", FLOAT, (5000, 1, 1, 1), np.ones(5000))
    save_graph(path, nodes, {"images": (FLOAT, (1, 1, 256, 256))}, {"output": (FLOAT, None)}, initializers=[weights])
    with pytest.raises(ModelError, match=re.escape("output 'output' (float, shape (1, 5000, 256, 256)) has more than")):
        load_user_model(path)


def test_load_user_model_rejects_second_input(path):
    inputs = {"image": (FLOAT, (1, 3, 8, 8)), "prompt": (FLOAT, (1,))}
    save_graph(path, [helper.make_node("Add", list(inputs), ["output"])], inputs, {"output": (FLOAT, None)})
    with pytest.raises(ModelError, match=re.escape("'prompt' (float, shape (1))")):
        load_user_model(path)


def test_load_user_model_rejects_missing_and_damaged_files(path):
    with pytest.raises(ModelError, match="no such file"):
        load_user_model(path)
    content = save_pixelwise_model(path, [[1]], [0]).read_bytes()
    for damaged_content in (b"", b"PK\x03\x04 a checkpoint", content[: len(content) // 2]):
        path.write_bytes(damaged_content)
        with pytest.raises(ModelError, match="is damaged, or is not an ONNX model"):
            load_user_model(path)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (np.full((1, 8, 8), 2), "has the label 2, but the class names end at label 1"),
        (np.full((1, 2, 8, 8), np.nan, np.float32), "not finite"),
        (np.array([[(0, 0, 9, 9, 0.9, 2)]], np.float32), "classes from 0 to 1"),
    ],
)
def test_suggest_objects_rejects_invalid_output_values(path, output, message):
    with pytest.raises(ModelError, match=f"output 'output0' .*{message}"):
        list_suggestions(save_constant_model(path, [output], {"names": NAMES}), WIDE_IMAGE)


@pytest.mark.parametrize("location", ["weights.bin", "../weights.bin", "absolute", "link.bin"])
def test_external_data_is_read_only_from_model_directory(tmp_path, location):
    directory = tmp_path / "models"
    directory.mkdir()
    for parent in (tmp_path, directory):
        np.float32(-0.5).tofile(parent / "weights.bin")
    (directory / "link.bin").symlink_to(tmp_path / "weights.bin")
    bias = TensorProto(name="bias", data_type=FLOAT, dims=[1], data_location=TensorProto.EXTERNAL)
    bias.external_data.add(key="location", value=str(tmp_path / "weights.bin") if location == "absolute" else location)
    nodes = [helper.make_node("Add", ["images", "bias"], ["output"])]
    inputs, outputs = {"images": (FLOAT, (1, 1, "H", "W"))}, {"output": (FLOAT, None)}
    path = save_graph(directory / "model.onnx", nodes, inputs, outputs, initializers=[bias])
    if location == "weights.bin":
        assert [mask for mask, _, _ in list_suggestions(path, create_box_image())] == [create_box_mask(GREEN_BOX)]
    else:
        with pytest.raises(ModelError, match="External data path"):
            load_user_model(path)
