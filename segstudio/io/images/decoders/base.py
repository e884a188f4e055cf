"""The result of decoding a plane, and the alpha and orientation handling that the decoders share."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.image import Image
from segstudio.core.image_source import PixelBox, is_transposed
from segstudio.core.pixel_size import PixelSize
from segstudio.core.value_calibration import Calibration

ORIENTATION_TAG = 274

_TRANSPOSABLE_PIXEL_BYTES = (1, 2, 3, 4, 6, 8, 12, 16)  # The pixel sizes that cv2.transpose accepts.
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # The cv2.flip code of each EXIF orientation.


@dataclass(frozen=True)
class DecodedPlane:
    """One plane before its EXIF `orientation` is applied. The other fields are those of Image."""

    pixels: Array
    valid: Bools | None = None
    orientation: int = 1
    separate_channels: bool = False
    bit_depth: int | None = None
    profile: bytes | None = None
    pixel_size: PixelSize | None = None
    calibration: Calibration | None = None
    is_display_inverted: bool = False
    stored_channel_names: tuple[str, ...] = ()

    def to_image(self, applied_orientation: int = 1) -> Image:
        """Return the upright Image. It records `applied_orientation` if no orientation is left to apply."""
        return Image(
            apply_orientation(self.pixels, self.orientation),
            None if self.valid is None else apply_orientation(self.valid, self.orientation),
            separate_channels=self.separate_channels,
            bit_depth=self.bit_depth,
            profile=self.profile,
            pixel_size=orient_pixel_size(self.pixel_size, self.orientation),
            orientation=applied_orientation if self.orientation == 1 else self.orientation,
            calibration=self.calibration,
            is_display_inverted=self.is_display_inverted,
            stored_channel_names=self.stored_channel_names,
        )


def split_alpha(samples: Array, premultiplied_bits: int | None = None) -> tuple[Array, Bools | None]:
    """Split (H, W[, C]) `samples`, whose second of two or fourth of four is alpha, into pixels and a valid mask.

    The mask is None if no pixel is fully transparent. Pass the bit depth as `premultiplied_bits` if the colours are
    premultiplied by alpha.
    """
    samples = np.atleast_3d(samples)
    if samples.shape[2] not in (2, 4):
        return samples, None
    alpha = cv2.extractChannel(samples, samples.shape[2] - 1)
    pixels = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB) if samples.shape[2] == 4 else samples[..., :1]
    if premultiplied_bits:
        pixels = unpremultiply_alpha(pixels, alpha[..., None], premultiplied_bits)
    return pixels, None if alpha.min() else alpha > 0


def unpremultiply_alpha(samples: Array, alpha: Array, bit_depth: int) -> Array:
    """Divide `samples` by `alpha`. Integer results are scaled back to `bit_depth` bits."""
    straight_samples = samples / np.where(alpha > 0, alpha, 1)
    if samples.dtype.kind == "f":
        return straight_samples
    return np.rint(straight_samples.clip(0, 1) * (2**bit_depth - 1)).astype(samples.dtype)


def parse_orientation(tag_value: object) -> int:
    """Return the orientation in `tag_value`, or 1 if it is missing or corrupt, such as several values or text."""
    return tag_value if isinstance(tag_value, int) else 1


def orient_pixel_size(pixel_size: PixelSize | None, orientation: int) -> PixelSize | None:
    """Return `pixel_size` with x and y swapped if the EXIF `orientation` swaps the axes."""
    if pixel_size and is_transposed(orientation):
        return replace(pixel_size, x=pixel_size.y, y=pixel_size.x)
    return pixel_size


def get_stored_box(box: PixelBox, shape: tuple[int, int], orientation: int) -> PixelBox:
    """Return the box of stored pixels that the EXIF `orientation` maps to `box` in an upright plane of `shape`."""
    left, top, right, bottom = box
    flip_code = _FLIP_CODES.get(orientation)
    if flip_code in (1, -1):
        left, right = shape[1] - right, shape[1] - left
    if flip_code in (0, -1):
        top, bottom = shape[0] - bottom, shape[0] - top
    return (top, left, bottom, right) if is_transposed(orientation) else (left, top, right, bottom)


def apply_orientation(array: Array, orientation: int) -> Array:
    """Rotate and flip the (H, W[, C]) `array` by an EXIF or TIFF `orientation`. A value outside 1 to 8 is ignored."""
    if not 1 < orientation <= 8:
        return array
    pixel_bytes = array[0, 0].nbytes
    if pixel_bytes not in _TRANSPOSABLE_PIXEL_BYTES:
        return np.dstack([apply_orientation(channel, orientation) for channel in array.transpose(2, 0, 1)])
    # A byte view lets OpenCV process any dtype.
    oriented: Array = np.ascontiguousarray(array).view(np.uint8).reshape(*array.shape[:2], pixel_bytes)
    oriented = cv2.transpose(oriented) if is_transposed(orientation) else oriented
    oriented = cv2.flip(oriented, _FLIP_CODES[orientation]) if orientation in _FLIP_CODES else oriented
    return oriented.view(array.dtype).reshape(*oriented.shape[:2], *array.shape[2:])
