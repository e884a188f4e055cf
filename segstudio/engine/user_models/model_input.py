"""Converting an image to a model's input tensor, and sampling the model's output at the image's pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bytes, Floats
from segstudio.core.errors import ModelError
from segstudio.core.image import Image
from segstudio.core.mask import Box, Mask
from segstudio.engine.masks.boxes import get_full_box, get_valid_part, resample_mask
from segstudio.engine.pretrained.graph import TensorSpec
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.colours import render_colours
from segstudio.engine.user_models.metadata import parse_numbers

_ELEMENT_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_MAX_INPUT_SIDE = 4096
_MAX_DYNAMIC_PIXELS = 1024 * 1024
_MAX_GRID_SIDE = 4096
_DEFAULT_STRIDE, _DEFAULT_LETTERBOX_SIDE = 32, 640
_LETTERBOX_COLOUR = (114, 114, 114)


class InputLayout(NamedTuple):
    """Where an image lies in the input tensor. Shapes are (height, width)."""

    input_shape: tuple[int, int]
    content_box: Box
    """The part of the input that shows the image. The rest is padding."""
    image_shape: tuple[int, int]

    @property
    def grid_shape(self) -> tuple[int, int]:
        """The shape at which masks are computed: the image's, unless that is very large."""
        return _scale_shape(self.image_shape, min(_MAX_GRID_SIDE / max(self.image_shape), 1))

    def sample_plane(self, plane: Array, grid_box: Box, interpolation: int = cv2.INTER_LINEAR) -> Floats:
        """Return the values at the grid pixels in `grid_box` of `plane` (H, W), which covers the whole input."""
        left, top, right, bottom = grid_box
        start, stop = np.reshape(self.content_box, (2, 2)) * plane.shape[::-1] / self.input_shape[::-1]
        # The padding is cut off, so that it does not blend into the image's edges.
        (x0, y0), (x1, y1) = np.floor(start).astype(int), np.ceil(stop).astype(int)
        steps = (stop - start) / self.grid_shape[::-1]
        offsets = start - (x0, y0) + (np.array([left, top]) + 0.5) * steps - 0.5
        return np.asarray(
            cv2.warpAffine(
                plane[y0:y1, x0:x1].astype(np.float32, copy=False),
                np.column_stack([np.diag(steps), offsets]),
                (right - left, bottom - top),
                flags=interpolation | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
        )

    def map_mask_to_image(self, grid_mask: Mask, image: Image) -> Mask:
        """Return the valid pixels of `image` that `grid_mask` covers."""
        if grid_mask and self.grid_shape != image.shape:
            grid_mask = resample_mask(grid_mask, get_full_box(self.grid_shape), get_full_box(image.shape))
        return get_valid_part(grid_mask, image) if grid_mask else grid_mask


@dataclass(frozen=True, eq=False)
class ModelInput:
    """A model's one input: a batch of one grey or RGB image."""

    spec: TensorSpec
    is_channels_last: bool
    channel_count: int
    fixed_shape: tuple[int, int] | None
    """The (height, width) that the graph requires, if it does."""
    training_shape: tuple[int, int] | None
    """The (height, width) in the metadata, if there is one."""
    stride: int
    """A dynamic height and width are multiples of this."""
    gains: Floats
    offsets: Floats
    """A channel's input is its 8-bit value times its gain, plus its offset."""

    @classmethod
    def from_specs(cls, specs: list[TensorSpec], metadata: Mapping[str, str]) -> ModelInput:
        """Describe the input of a graph with the inputs `specs`. Raise ModelError if it is unsupported."""
        if len(specs) != 1:
            raise ModelError(f"it must have one input, the image; got {' and '.join(map(str, specs[:5])) or 'none'}.")
        (spec,) = specs
        if len(spec.shape) != 4 or spec.shape[0] not in (1, None) or {1, 3}.isdisjoint(spec.shape[1::2]):
            raise ModelError(f"input {spec} must have shape (1, C, H, W) or (1, H, W, C), where C is 1 or 3.")
        if spec.element_type not in _ELEMENT_TYPES:
            raise ModelError(f"input {spec} must have one of the types {', '.join(_ELEMENT_TYPES)}.")
        is_channels_last = spec.shape[1] not in (1, 3)
        channel_count, height, width = (spec.shape[axis] for axis in ((3, 1, 2) if is_channels_last else (1, 2, 3)))
        assert channel_count is not None
        if not all(length is None or 1 < length <= _MAX_INPUT_SIDE for length in (height, width)):
            raise ModelError(f"input {spec} must have a height and width from 2 to {_MAX_INPUT_SIDE}.")
        side = height or width
        training_height, training_width = (
            parse_numbers(metadata, "imgsz", 2, _DEFAULT_LETTERBOX_SIDE).astype(int).tolist()
        )
        stride = int(parse_numbers(metadata, "stride", 1, _DEFAULT_STRIDE)[0])
        if not all(0 < length <= _MAX_INPUT_SIDE for length in (training_height, training_width, stride)):
            raise ModelError(
                f"the metadata 'imgsz' and 'stride' must be from 1 to {_MAX_INPUT_SIDE}; "
                f"got {[training_height, training_width]} and {stride}."
            )
        max_value = parse_numbers(metadata, "max_value", channel_count, 1)
        means, deviations = (
            parse_numbers(metadata, key, channel_count, value) for key, value in (("mean", 0), ("std", 1))
        )
        if min(max_value.min(), deviations.min()) < 1e-6:
            raise ModelError(f"the metadata 'max_value' and 'std' must be positive; got {max_value} and {deviations}.")
        return cls(
            spec,
            is_channels_last,
            channel_count,
            (height or side, width or side) if side else None,
            (training_height, training_width) if "imgsz" in metadata else None,
            stride,
            max_value / np.float32(255) / deviations,
            -means / deviations,
        )

    def compute_layout(self, image_shape: tuple[int, int], is_letterboxed: bool) -> InputLayout:
        """Return the layout for an image of `image_shape`.

        A letterbox keeps the aspect ratio and centres the image, with Ultralytics' rounding. Otherwise the image is
        stretched to a fixed size, or keeps its own size up to a limit and is padded at the right and the bottom.
        """
        target_shape = self.fixed_shape or self.training_shape
        if is_letterboxed:
            target_shape = target_shape or (_DEFAULT_LETTERBOX_SIDE, _DEFAULT_LETTERBOX_SIDE)
            height, width = _scale_shape(image_shape, float(np.divide(target_shape, image_shape).min()))
        else:
            max_scale = min((_MAX_DYNAMIC_PIXELS / np.prod(image_shape)) ** 0.5, _MAX_INPUT_SIDE / max(image_shape), 1)
            height, width = target_shape or _scale_shape(image_shape, max_scale)
        input_shape = self.fixed_shape or (height + -height % self.stride, width + -width % self.stride)
        top, left = ((input_shape[0] - height) // 2, (input_shape[1] - width) // 2) if is_letterboxed else (0, 0)
        return InputLayout(input_shape, (left, top, left + width, top + height), image_shape)

    def create_tensor(self, image: Image, layout: InputLayout, is_letterboxed: bool, context: RunContext) -> Array:
        """Return the input tensor that shows the display colours of `image` in `layout`."""
        left, top, right, bottom = layout.content_box
        colours = render_colours(image, np.s_[:, :], context)
        # Ultralytics trains and predicts with bilinear interpolation, although it aliases when it reduces.
        is_antialiased = not is_letterboxed and right - left <= image.width and bottom - top <= image.height
        resized = cv2.resize(
            colours, (right - left, bottom - top), interpolation=cv2.INTER_AREA if is_antialiased else cv2.INTER_LINEAR
        )
        margins = top, layout.input_shape[0] - bottom, left, layout.input_shape[1] - right
        border_type = cv2.BORDER_CONSTANT if is_letterboxed else cv2.BORDER_REFLECT
        return self.convert_colours(
            np.asarray(cv2.copyMakeBorder(resized, *margins, border_type, value=_LETTERBOX_COLOUR))
        )

    def convert_colours(self, colours: Bytes) -> Array:
        """Return the RGB `colours` (H, W, 3) with the input's channels, scaling, type and axis order."""
        values: Array = colours if self.channel_count == 3 else cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)[..., None]
        if self.spec.element_type != "uint8":
            values = values * self.gains + self.offsets
        values = values if self.is_channels_last else values.transpose(2, 0, 1)
        return np.ascontiguousarray(values[None], _ELEMENT_TYPES[self.spec.element_type])


def _scale_shape(shape: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)
