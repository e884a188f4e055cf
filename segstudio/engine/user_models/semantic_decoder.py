"""Decoding a semantic model's output: each connected component of a class is a suggestion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats, Ints
from segstudio.core.errors import ModelError
from segstudio.core.image import Image
from segstudio.core.mask import ROW_STRIDE
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.masks.morphology import group_spans_by_label
from segstudio.engine.pretrained.graph import TensorSpec
from segstudio.engine.regions.connected_components import find_connected_components
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import Suggestion
from segstudio.engine.user_models.metadata import MAX_CLASS_COUNT
from segstudio.engine.user_models.model_input import InputLayout

_BACKGROUND_NAMES = {"background", "bg", "unlabeled", "unlabelled", "void"}
_FLOAT_TYPES = {"float", "float16", "double"}
_IGNORED_LABEL = 255
"""By convention, the label of pixels without a class. It also bounds the labels of a label map without names."""
_MIN_AREA = 4
_MAX_COMPONENT_COUNT = 10_000
_PROBABILITY_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class SemanticDecoder:
    """Converts a label map, or a plane of logits or probabilities for each label, to suggestions."""

    needs_sam: ClassVar[bool] = False

    output: TensorSpec
    is_channels_last: bool
    class_names: tuple[str, ...]
    """Without the background."""
    class_numbers: Ints
    """For each label, one more than its index in `class_names`, or 0 for background."""

    @classmethod
    def from_output(cls, output: TensorSpec, names: Mapping[int, str], is_channels_last: bool) -> SemanticDecoder:
        """Return the decoder for `output`, whose shape is known. Raise ModelError if it is no semantic map."""
        lengths = [length or 0 for length in output.shape[1:]]
        is_channels_last = is_channels_last and len(lengths) == 3
        channel_count = lengths.pop(-1 if is_channels_last else 0) if len(lengths) == 3 else 1
        is_label_map = output.element_type not in _FLOAT_TYPES
        if len(lengths) != 2 or min(lengths) < 2 or not 0 < channel_count <= (1 if is_label_map else MAX_CLASS_COUNT):
            raise ModelError(
                f"output {output} must be floats of shape (1, classes, H, W), an integer label map of shape (1, H, W), "
                "or the head of an Ultralytics detection or segmentation model."
            )
        named_count = max(names, default=-1) + 1
        has_background = any(map(_is_background_name, names.values()))
        if is_label_map and output.element_type != "bool":
            label_count = max(named_count, 2) if names else _IGNORED_LABEL
        else:
            label_count = max(channel_count, 2)
        if named_count == label_count - 1 and 0 in names and not has_background:
            names = {index + 1: name for index, name in names.items()}
        elif names and named_count != label_count:
            raise ModelError(
                f"output {output} has {label_count} classes with the background, but {named_count} are named."
            )
        label_names = [names.get(label, f"class {label}" if label else "background") for label in range(label_count)]
        is_object = np.array([not _is_background_name(name) for name in label_names])
        class_names = tuple(name for name in label_names if not _is_background_name(name))
        return cls(output, is_channels_last, class_names, (is_object.cumsum() * is_object).astype(np.int32))

    def decode_outputs(
        self, outputs: Sequence[Array], image: Image, layout: InputLayout, context: RunContext
    ) -> list[Suggestion]:
        """Return the 8-connected components of each class in `outputs`, scored by their mean probability."""
        planes = np.moveaxis(outputs[0][0], -1, 0) if self.is_channels_last else outputs[0][0]
        planes = planes.reshape(-1, *planes.shape[-2:])
        if self.output.element_type in _FLOAT_TYPES:
            class_map, probabilities = self._classify_pixels(planes.astype(np.float32), layout, context)
        else:
            class_map = self._convert_label_map(planes[0], layout)
            probabilities = np.ones(class_map.shape, np.float32)
        components = find_connected_components(class_map, context, diagonal=True)
        (row_starts, stops, _), width = components.spans, class_map.shape[1]
        ys = np.arange(len(class_map)).repeat(np.diff(row_starts))
        starts = np.roll(stops, 1) % width
        span_sums = np.add.reduceat(probabilities.ravel(), ys * width + starts)
        scores = (np.bincount(components.span_components, span_sums) / components.areas).clip(0, 1)
        indices = np.flatnonzero((components.labels > 0) & (components.areas >= _MIN_AREA))
        indices = np.sort(indices[np.argsort(-components.areas[indices], kind="stable")[:_MAX_COMPONENT_COUNT]])
        is_kept = np.isin(components.span_components, indices)
        spans = (np.column_stack([starts, stops]) + ys[:, None] * ROW_STRIDE)[is_kept]
        grid_masks = group_spans_by_label(spans, components.span_components[is_kept]) if len(indices) else []
        suggestions = [
            Suggestion(mask, int(components.labels[index]) - 1, float(scores[index]))
            for index, grid_mask in zip(indices, grid_masks, strict=True)
            if (mask := layout.map_mask_to_image(grid_mask, image))
        ]
        return sorted(suggestions, key=lambda suggestion: -suggestion.score)

    def _convert_label_map(self, labels: Array, layout: InputLayout) -> Ints:
        """Return the class number of each grid pixel."""
        labels = labels.astype(np.int64)
        is_known = (labels >= 0) & (labels < len(self.class_numbers))
        if (is_unexpected := ~is_known & (labels != _IGNORED_LABEL) & (labels != -1)).any():
            raise ModelError(
                f"output {self.output} has the label {labels[is_unexpected].max()}, but the class names end at label "
                f"{len(self.class_numbers) - 1}. Name every label from 0, with 'background' for the background."
            )
        numbers = np.where(is_known, self.class_numbers.take(labels, mode="clip"), 0)
        return layout.sample_plane(numbers, get_full_box(layout.grid_shape), cv2.INTER_NEAREST).astype(np.int32)

    def _classify_pixels(self, planes: Floats, layout: InputLayout, context: RunContext) -> tuple[Ints, Floats]:
        """Return the class number of each grid pixel and its probability. `planes` are logits or probabilities."""
        if not np.isfinite(planes).all():
            raise ModelError(f"output {self.output} has values that are not finite.")
        class_numbers = self.class_numbers
        is_logits = planes.min() < -_PROBABILITY_TOLERANCE or planes.max() > 1 + _PROBABILITY_TOLERANCE
        if len(planes) == 1:
            planes = np.concatenate([np.zeros_like(planes) if is_logits else 1 - planes, planes])
        elif not is_logits and np.abs(planes.sum(axis=0) - 1).max() > _PROBABILITY_TOLERANCE:
            # Each class has its own sigmoid, so a pixel is background unless one of them exceeds 0.5.
            planes = np.concatenate([np.full_like(planes[:1], 0.5), planes])
            class_numbers = np.insert(class_numbers, 0, 0)
        probabilities = maxima = planes.max(axis=0)
        if is_logits:
            probabilities = np.reciprocal(sum(np.exp(plane - maxima) for plane in planes))
        grid_box = get_full_box(layout.grid_shape)
        class_map, best_values = np.zeros(layout.grid_shape, np.int32), np.full(layout.grid_shape, -np.inf, np.float32)
        # One plane is enlarged at a time, and only if it is the maximum somewhere, which bounds memory and time.
        for label in np.unique(planes.argmax(axis=0)):
            context.check_cancelled()
            values = layout.sample_plane(planes[label], grid_box)
            class_map[values > best_values] = class_numbers[label]
            np.maximum(best_values, values, out=best_values)
        return class_map, layout.sample_plane(probabilities, grid_box)


def _is_background_name(name: str) -> bool:
    return name.strip("_").casefold() in _BACKGROUND_NAMES
