"""Decoding the outputs of Ultralytics' detection and segmentation models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats
from segstudio.core.errors import ModelError
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.engine.cutout.refinement import convert_box_to_mask
from segstudio.engine.cutout.sam.backend import SamBackend
from segstudio.engine.masks.boxes import create_box_mask, get_full_box, get_valid_part, map_points_between_boxes
from segstudio.engine.pretrained.graph import TensorSpec
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import Suggestion
from segstudio.engine.user_models.metadata import MAX_CLASS_COUNT
from segstudio.engine.user_models.model_input import InputLayout

# The defaults of Ultralytics' predict.
_MIN_SCORE, _NMS_IOU, _MAX_DETECTIONS, _MAX_CANDIDATES = 0.25, 0.5, 1000, 30_000
_BOX_LENGTH = 4
_HEAD_STRIDES = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64))


class Detections(NamedTuple):
    """The objects that a model found. Each array has one row for each."""

    boxes: Doubles
    """(N, 4): left, top, right and bottom, in pixels of the input tensor."""
    scores: Floats
    class_indices: Array
    coefficients: Floats
    """(N, M): the weights of the mask prototypes."""

    def select_rows(self, rows: Array) -> Detections:
        return Detections(self.boxes[rows], self.scores[rows], self.class_indices[rows], self.coefficients[rows])

    def map_boxes(self, layout: InputLayout, shape: tuple[int, int]) -> Doubles:
        """Return `boxes` in the pixels of the image when it has `shape`, clipped to it."""
        corners = map_points_between_boxes(self.boxes.reshape(-1, 2, 2), layout.content_box, get_full_box(shape))
        return corners.clip(0, shape[::-1]).reshape(-1, 4)


@dataclass(frozen=True)
class YoloDecoder:
    """Converts a YOLO head's outputs to suggestions.

    The first output is (1, 4 + classes + M, anchors) for a raw head, whose boxes are a centre and a size. After NMS,
    or for an end-to-end head, it is (1, detections, 6 + M): two corners, a score and a class. A segmentation model's
    second output is its M mask prototypes, (1, M, H, W).
    """

    output_name: str
    class_names: tuple[str, ...]
    is_raw: bool
    prototype_count: int

    @classmethod
    def from_outputs(
        cls, outputs: Sequence[TensorSpec], names: Mapping[int, str], task: str | None, input_shape: tuple[int, int]
    ) -> YoloDecoder:
        """Return the decoder for `outputs`, whose shapes are those for `input_shape`. Raise ModelError if none fits.

        `task` is from Ultralytics' metadata. Without one, the shapes alone must identify a YOLO head.
        """
        has_masks = task == "segment" or (task is None and len(outputs) == 2)
        if has_masks and (len(outputs) < 2 or len(outputs[1].shape) != 4 or not all(outputs[1].shape)):
            raise ModelError(
                "a segmentation model's second output must be its mask prototypes, of shape (1, M, H, W); "
                f"got {' and '.join(map(str, outputs[:2]))}."
            )
        prototype_count = (outputs[1].shape[1] or 0) if has_masks else 0
        named_count = max(names, default=-1) + 1
        if len(outputs[0].shape) == 3:
            _, row_count, column_count = (length or 0 for length in outputs[0].shape)
            # YOLOv5's raw head for one class also has six columns, but many more rows.
            if column_count == _BOX_LENGTH + 2 + prototype_count and (task or row_count <= _MAX_DETECTIONS):
                return cls(outputs[0].name, _list_class_names(names, named_count or 1000), False, prototype_count)
            class_count = row_count - _BOX_LENGTH - prototype_count
            anchor_counts = [sum(np.prod(input_shape) // stride**2 for stride in strides) for strides in _HEAD_STRIDES]
            is_expected = class_count == named_count if names else (task is not None or column_count in anchor_counts)
            if is_expected and 0 < class_count <= MAX_CLASS_COUNT:
                return cls(outputs[0].name, _list_class_names(names, class_count), True, prototype_count)
        mask_term = f" + {prototype_count}" if prototype_count else ""
        raise ModelError(
            f"output {outputs[0]} must be a YOLO head, of shape (1, 4 + {named_count or 'classes'}{mask_term}, "
            f"anchors) or (1, detections, 6{mask_term}), or a semantic map of shape (1, classes, H, W)."
        )

    @property
    def needs_sam(self) -> bool:
        return not self.prototype_count

    def find_detections(self, output: Array) -> Detections:
        """Return the detections in the first `output` whose scores exceed the minimum, by descending score."""
        rows = (output[0].T if self.is_raw else output[0]).astype(np.float32)
        rows = rows[np.isfinite(rows).all(axis=1)]
        boxes, class_columns, coefficients = np.split(rows, [_BOX_LENGTH, rows.shape[1] - self.prototype_count], axis=1)
        boxes = boxes.astype(float)
        if self.is_raw:
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
            scores, class_indices = class_columns.max(axis=1), class_columns.argmax(axis=1)
        else:
            scores, class_indices = class_columns.T
        order = np.argsort(-scores, kind="stable")[: min(int((scores > _MIN_SCORE).sum()), _MAX_CANDIDATES)]
        detections = Detections(boxes, scores, class_indices, coefficients).select_rows(order)
        if not np.isin(detections.class_indices, np.arange(len(self.class_names))).all() or (scores > 1).any():
            raise ModelError(
                f"output {self.output_name!r} (shape {output.shape}) must have scores up to 1, and classes from 0 to "
                f"{len(self.class_names) - 1}; got scores up to {scores.max():g} "
                f"and classes up to {class_indices.max():g}."
            )
        kept_rows = _suppress_overlaps(detections) if self.is_raw and len(order) else np.arange(len(order))
        return detections.select_rows(kept_rows[:_MAX_DETECTIONS])

    def decode_outputs(
        self, outputs: Sequence[Array], image: Image, layout: InputLayout, context: RunContext
    ) -> list[Suggestion]:
        """Return a suggestion for each detection in `outputs` that has a pixel in `image`."""
        detections = self.find_detections(outputs[0])
        boxes = detections.map_boxes(layout, image.shape if self.needs_sam else layout.grid_shape)
        prototypes = None if self.needs_sam else outputs[1][0].astype(np.float32)
        suggestions = []
        for index, box in enumerate(boxes):
            context.report_progress(index / len(boxes))
            if prototypes is None:
                mask = _predict_box_mask(image, box, context.create_subcontext(index / len(boxes), index / len(boxes)))
            else:
                logits = np.einsum("m,myx->yx", detections.coefficients[index], prototypes)
                mask = layout.map_mask_to_image(_create_cropped_mask(logits, box, layout), image)
            if mask:
                suggestions.append(
                    Suggestion(mask, int(detections.class_indices[index]), float(detections.scores[index]))
                )
        return suggestions


def _list_class_names(names: Mapping[int, str], class_count: int) -> tuple[str, ...]:
    return tuple(names.get(index, f"class {index}") for index in range(class_count))


def _suppress_overlaps(detections: Detections) -> Array:
    """Return the rows that greedy non-maximum suppression keeps within each class, by descending score."""
    # OpenCV separates the classes by an offset, which assumes that no coordinate is negative.
    corners = detections.boxes - detections.boxes.min()
    rectangles = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    arguments = rectangles.tolist(), detections.scores.tolist(), detections.class_indices.tolist()
    return np.array(cv2.dnn.NMSBoxesBatched(*arguments, 0, _NMS_IOU), int)


def _create_cropped_mask(logits: Floats, box: Doubles, layout: InputLayout) -> Mask:
    """Return the grid pixels in `box` where `logits` are positive. Ultralytics tests a pixel's top left corner."""
    left, top, right, bottom = np.ceil(box).astype(int).tolist()
    if left >= right or top >= bottom:
        return EMPTY_MASK
    # Like Ultralytics, first enlarge the logits until the padding is a whole number of cells.
    cell_size = max(layout.input_shape[0] // len(logits), 1)
    factor = cell_size // math.gcd(cell_size, *layout.content_box)
    logits = np.asarray(cv2.resize(logits, None, fx=factor, fy=factor))
    return Mask.from_array(layout.sample_plane(logits, (left, top, right, bottom)) > 0, left, top)


def _predict_box_mask(image: Image, box: Doubles, context: RunContext) -> Mask:
    """Return SAM's mask for the object in `box`, as Boxes to masks computes it."""
    left, top, right, bottom = np.round(box).astype(int).tolist()
    if not (box_mask := create_box_mask((left, top, right, bottom))):
        return EMPTY_MASK
    return get_valid_part(convert_box_to_mask(image, SamBackend(), box_mask, context), image)
