"""Ultralytics' ONNX exports suggest the boxes, classes and masks that its own `predict` finds with PyTorch."""

import json

import numpy as np
import PIL.Image
import pytest

from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.cutout.sam.backend import SamBackend
from segstudio.engine.masks.boxes import create_box_mask, get_full_box
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.user_models import load_user_model
from tests.consumers.conftest import create_smooth_pixels, run_consumer_script

CASES = {
    "raw_masks": ("yolo11n-seg.yaml", {}),
    "dynamic_masks": ("yolov8n-seg.yaml", {"dynamic": True}),
    "nms_masks": ("yolov8n-seg.yaml", {"nms": True}),
    "end_to_end_masks": ("yolo26n-seg.yaml", {"nms": False}),
    "raw_boxes": ("yolov8n.yaml", {}),
    "end_to_end_boxes": ("yolov10n.yaml", {"nms": False}),
    "semantic": ("yolo26n-sem.yaml", {}),
}
PIXELS = (create_smooth_pixels(0, (131, 230, 3)) * 255).astype(np.uint8)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("yolo")
    PIL.Image.fromarray(PIXELS).save(directory / "image.png")
    run_consumer_script("ultralytics", "export_yolo_models.py", ["image.png", json.dumps(CASES)], directory)
    return directory


@pytest.mark.parametrize("name", [name for name in CASES if name != "semantic"])
def test_yolo_export_matches_ultralytics_prediction(model_directory, monkeypatch, name):
    # Without a mask from SAM, a detector's suggestion is its box.
    monkeypatch.setattr(
        SamBackend, "predict_mask", lambda _backend, _image, _state, box, _: (create_box_mask(box), None)
    )
    model, expected = load_user_model(model_directory / f"{name}.onnx"), np.load(model_directory / f"{name}.npz")
    assert model.needs_sam == ("masks" not in expected)
    detections = expected["detections"]
    if model.needs_sam:
        masks = [create_box_mask(box) for box in detections[:, :4].round().astype(int).tolist()]
    else:
        masks = [Mask.from_array(pixels > 0) for pixels in expected["masks"]]
    expected_objects = [(mask, *row[4:]) for mask, row in zip(masks, detections, strict=True) if mask]
    suggestions = model.suggest_objects(Image(PIXELS), RunContext())
    assert len(suggestions) == len(expected_objects) >= 3
    assert [item.score for item in suggestions] == pytest.approx([item[1] for item in expected_objects], abs=1e-3)
    for mask, score, class_index in expected_objects:  # Nearly equal scores may be in either order.
        assert any(
            model.class_names[suggestion.class_id] == f"object's {class_index:.0f}"
            and suggestion.mask.compute_iou(mask) > 0.995
            for suggestion in suggestions
            if abs(suggestion.score - score) < 1e-3
        )


def test_semantic_export_matches_ultralytics_prediction(model_directory):
    model = load_user_model(model_directory / "semantic.onnx")
    expected_labels = np.load(model_directory / "semantic.npz")["labels"]
    labels = np.full(expected_labels.shape, -1)
    for mask, class_index, _ in model.suggest_objects(Image(PIXELS), RunContext()):
        labels[mask.to_array(get_full_box(labels.shape))] = class_index
    assert np.bincount(expected_labels.ravel()).max() < 0.9 * labels.size
    # The export takes the maximum at the input's resolution, and PyTorch at the image's.
    assert (labels == expected_labels).mean() > 0.9
