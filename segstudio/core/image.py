"""An image plane in memory: upright pixels in their stored dtype, with their metadata."""

import copy
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Bools, as_read_only
from segstudio.core.channel_names import RGB_NAMES, create_unique_names
from segstudio.core.errors import ImageError
from segstudio.core.frame_link import FrameLink
from segstudio.core.intensity_range import IntensityRange, measure_intensity_range
from segstudio.core.mask import Box
from segstudio.core.pixel_size import PixelSize
from segstudio.core.text_format import format_count
from segstudio.core.value_calibration import Calibration

MAX_PIXELS = 250_000_000
MAX_PLANE_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """One immutable plane of an image. `open_image` reads one from a file.

    Parameters
    ----------
    pixels : ndarray
        (H, W) or (H, W, C), upright, without alpha. The array is shared, not copied, and keeps its dtype and values.
        The attribute is a read-only (H, W, C) view.
    valid : ndarray of bool, optional
        (H, W), False where a pixel is transparent or has no data. NaN and infinite pixels are always invalid. The
        attribute is None if every pixel is valid.
    separate_channels : bool
        Whether the channels are measurements instead of red, green and blue, even if there are three.
    bit_depth : int, optional
        The bits per sample, if they are fewer than the dtype holds.
    profile : bytes, optional
        The ICC colour profile.
    pixel_size : PixelSize, optional
        The physical size of a pixel.
    path : Path, optional
        The file that was read.
    plane, planes : int
        The index of this plane in the file, and the file's number of planes.
    stamp : tuple of int
        The file's size in bytes and modification time in nanoseconds when it was read.
    orientation : int
        The EXIF orientation that was applied to make the pixels upright.
    known_range : IntensityRange, optional
        For a derived image, the intensity range of its original, which is not measured again.
    is_normalized : bool
        Whether the pixel values are already normalised to the range 0 to 255.
    known_quantization_step : float, optional
        For a downscaled image, the amplitude of rounding and JPEG artifacts in its original.
    calibration : ValueCalibration or CalibrationTable, optional
        The file's value calibration. Statistics apply it, and `pixels` does not.
    is_display_inverted : bool
        Whether the file's lookup table displays the minimum as white. It does not affect `pixels`.
    stored_channel_names : tuple of str, optional
        The file's name for each channel, or "" for one without a name. `channel_names` is derived from it.
    slide_region : tuple, optional
        For a region of a slide, its full-resolution box and its reduction factor. Region statistics then have the
        slide's coordinates.
    frame_link : FrameLink, optional
        The lazy loader of the next frame, for the feature `motion`. `open_image` sets it.

    Raises
    ------
    ImageError
        If an array has an unsupported shape or dtype, or exceeds the size limits.
    """

    pixels: Array
    valid: Bools | None = None
    separate_channels: bool = False
    bit_depth: int | None = None
    profile: bytes | None = None
    pixel_size: PixelSize | None = None
    path: Path | None = None
    plane: int = 0
    planes: int = 1
    stamp: tuple[int, int] = (0, 0)
    orientation: int = 1
    known_range: IntensityRange | None = None
    is_normalized: bool = False
    known_quantization_step: float | None = None
    calibration: Calibration | None = None
    is_display_inverted: bool = False
    stored_channel_names: tuple[str, ...] = ()
    slide_region: tuple[Box, int] | None = None
    frame_link: FrameLink[Image] | None = None

    def __post_init__(self) -> None:
        pixels = _convert_to_pixels(self.pixels)
        valid = None if self.valid is None else np.asarray(self.valid, bool)
        if valid is not None and valid.shape != pixels.shape[:2]:
            raise ImageError(f"valid must have the shape of the image, {pixels.shape[:2]}, not {valid.shape}.")
        if len(names := self.stored_channel_names) not in (0, pixels.shape[2]):
            raise ImageError(
                f"stored_channel_names must have one name for each of {pixels.shape[2]} channels; got {names}."
            )
        for black, white in zip(*self.known_range, strict=True) if self.known_range else ():
            if not -math.inf < black < white < math.inf:
                raise ImageError(f"known_range must be finite with black < white; got black={black}, white={white}.")
        if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
            valid = np.logical_and(np.isfinite(pixels).all(axis=2), True if valid is None else valid)
        if self.frame_link and self.frame_link.shape != pixels.shape[:2]:  # The pixels were replaced.
            object.__setattr__(self, "frame_link", None)
        object.__setattr__(self, "pixels", as_read_only(pixels))
        object.__setattr__(self, "valid", None if valid is None or valid.all() else as_read_only(valid.copy()))

    def __repr__(self) -> str:
        return f"<Image {self.name}: {self.description}>"

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width)."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def channel_count(self) -> int:
        return self.pixels.shape[2]

    @property
    def area(self) -> int:
        """The number of pixels."""
        return self.height * self.width

    @property
    def is_rgb(self) -> bool:
        return self.channel_count == 3 and not self.separate_channels

    @property
    def is_multichannel(self) -> bool:
        """Whether the image is neither greyscale nor RGB."""
        return self.channel_count > 1 and not self.is_rgb

    @property
    def name(self) -> str:
        return self.path.name if self.path else "image"

    @property
    def channel_names(self) -> tuple[str, ...]:
        """A unique name for each channel: the file's, or else "Red", "Green" and "Blue", "Grey", or "Channel N"."""
        if self.is_rgb:
            return RGB_NAMES
        if self.channel_count == 1 and not any(self.stored_channel_names):
            return ("Grey",)
        return create_unique_names(self.stored_channel_names or ("",) * self.channel_count)

    @property
    def channel_keys(self) -> tuple[str, ...]:
        """The channels' identifiers in statistics columns such as `mean_channel1`, whatever the file names them."""
        if self.is_multichannel:
            return tuple(f"channel{number}" for number in range(1, self.channel_count + 1))
        return ("red", "green", "blue") if self.is_rgb else ("grey",)

    @property
    def description(self) -> str:
        """The size, bit depth and colour mode, such as "600 × 400, 8-bit RGB"."""
        return f"{self.width} × {self.height}, {self.pixel_format}"

    @property
    def pixel_format(self) -> str:
        """The bit depth and colour mode, such as "8-bit RGB"."""
        colour_mode = f"{self.channel_count}-channel" if self.is_multichannel else "RGB" if self.is_rgb else "grey"
        dtype = self.pixels.dtype
        depth_text = "float" if dtype.kind == "f" else f"{self.bit_depth or 8 * dtype.itemsize}-bit"
        return f"{depth_text} {colour_mode}"

    @property
    def has_next_frame(self) -> bool:
        """Whether the feature `motion` is available. The last frame of a sequence uses the previous one."""
        return self.frame_pair_identity is not None

    @property
    def frame_pair_identity(self) -> str | None:
        """A cache key that changes with this frame or the next, or None if there is no next frame."""
        return self.frame_link.pair.identity if self.frame_link else None

    def link_next_frame(self, next_frame: Image) -> Image:
        """Return a copy whose next frame is `next_frame`. Raise ImageError if its size or channel count differs."""
        if next_frame.pixels.shape != self.pixels.shape:
            raise ImageError(
                f"next_frame must have the shape of the image, {self.pixels.shape}, not {next_frame.pixels.shape}."
            )
        return self.replace_metadata(frame_link=FrameLink.from_pair(_MemoryFramePair(self, next_frame), self.shape))

    def replace_metadata(self, **fields: Any) -> Image:
        """Return a copy with other metadata `fields`. Unlike `dataclasses.replace`, it does not scan the pixels."""
        image = copy.copy(self)
        if "known_range" in fields:
            vars(image).pop("intensity_range", None)
        vars(image).update(fields)
        return image

    def select_channels(self, channel_numbers: Sequence[int]) -> Image:
        """Return an image with only the channels `channel_numbers`, which count from 1.

        The channels of a multichannel image keep their intensity ranges. Those of an RGB image are measured again, as
        greyscale. Raise ImageError if a number exceeds the channel count.
        """
        if max(channel_numbers) > self.channel_count:
            channels_text = format_count(self.channel_count, "channel")
            raise ImageError(f"{self.name} has {channels_text}, so no channel {max(channel_numbers)}.")
        if len(indices := [number - 1 for number in channel_numbers]) == self.channel_count:
            return self
        black, white = (tuple(bounds[index] for index in indices) for bounds in self.intensity_range)
        selected_range = None if self.is_rgb else IntensityRange(black, white)
        return replace(
            self,
            pixels=self.pixels[..., indices],
            separate_channels=True,
            profile=None,
            known_range=selected_range,
            calibration=self.calibration and self.calibration.select_channels(indices),
            stored_channel_names=tuple(self.channel_names[index] for index in indices),
            frame_link=self.frame_link and self.frame_link.select_channels(indices),
        )

    def crop(self, index: Any) -> Image:
        """Return the pixels at the numpy (rows, columns) `index`, with the full image's intensity range."""
        valid = None if self.valid is None else self.valid[index]
        link = self.frame_link and self.frame_link.crop(index)
        return replace(self, pixels=self.pixels[index], valid=valid, known_range=self.intensity_range, frame_link=link)

    @cached_property
    def intensity_range(self) -> IntensityRange:
        """The stored values that map to black and to white, for each channel."""
        if self.is_normalized:
            return IntensityRange.from_shared_bounds(0, 255, self.channel_count)
        return self.known_range or measure_intensity_range(self.pixels, self.valid, self.is_rgb, self.bit_depth)

    @cached_property
    def content_hash(self) -> str:
        """The SHA-256 digest of the pixels and the valid mask, independent of the file."""
        digest = hashlib.sha256(f"{self.pixels.shape}{self.pixels.dtype}".encode())
        digest.update(self.pixels.data)
        if self.valid is not None:
            digest.update(self.valid.data)
        return digest.hexdigest()


@dataclass(frozen=True)
class _MemoryFramePair:
    """A FramePair of two images in memory."""

    frame: Image
    next_frame: Image
    is_reversed: bool = False

    @property
    def identity(self) -> str:
        frames = self.read_frames()
        return repr(
            [(frame.content_hash, frame.intensity_range, frame.is_rgb, hash(frame.profile)) for frame in frames]
        )

    @property
    def adjacent_hash(self) -> str:
        return self.next_frame.content_hash

    @property
    def stack_identity(self) -> None:
        return None

    def iterate_stack_samples(self) -> Iterator[Image]:
        yield self.frame

    def read_frames(self) -> tuple[Image, Image]:
        return self.frame, self.next_frame


def check_plane_size(width: int, height: int, pixel_bytes: int, advice: str = "") -> None:
    """Raise ImageError if `width` × `height` pixels of `pixel_bytes` each exceed MAX_PIXELS or MAX_PLANE_BYTES.

    Reading a file calls this with the values in its header, before decoding. `advice` ends the error message.
    """
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"{width} × {height} is {width * height / 1e6:,.0f} megapixels, and the limit is {MAX_PIXELS // 10**6}. "
            + (advice or "Crop or reduce the image.")
        )
    if width * height * pixel_bytes > MAX_PLANE_BYTES:
        raise ImageError(
            f"One plane takes {width * height * pixel_bytes / 2**30:.1f} GiB, and the limit is "
            f"{MAX_PLANE_BYTES // 2**30} GiB. " + (advice or "Crop the image or keep fewer channels.")
        )


def _convert_to_pixels(array: Array) -> Array:
    """Validate `array`, and return it as contiguous (H, W, C) in native byte order, with bool converted to uint8."""
    pixels = np.asarray(array)
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise ImageError(f"An image must be a non-empty array of shape (H, W) or (H, W, C), not {pixels.shape}.")
    if pixels.dtype.kind not in "buif":
        raise ImageError(f"An image must have a bool, integer or floating-point dtype, not {pixels.dtype}.")
    pixels = np.atleast_3d(pixels)
    check_plane_size(pixels.shape[1], pixels.shape[0], pixels.shape[2] * pixels.itemsize)
    if pixels.itemsize > 8:
        with np.errstate(over="ignore"):  # A long double beyond float64 becomes infinite, and so invalid.
            pixels = pixels.astype(np.float64)
    return np.ascontiguousarray(pixels, np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("="))
