"""Reading label images: ground truth, and results to be scored."""

import math
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, ImageFile, PngImagePlugin

from segstudio.core.arrays import Array, Ints
from segstudio.core.errors import ImageError, SegStudioError
from segstudio.core.image import MAX_PIXELS, Image
from segstudio.core.labels import check_same_size, convert_to_labels, convert_to_reference, validate_label_array
from segstudio.core.safe_archives import read_npy_header
from segstudio.io.images.decoders.base import apply_orientation
from segstudio.io.images.reader import open_file, read_header, read_image
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.io.labels import matlab, shading
from segstudio.io.labels.void import VOID_COLOUR, VOID_VALUE, uses_void_value
from segstudio.io.labels.writers import is_segstudio_png

_ARRAY_SUFFIXES = (".mat", ".npy")
_WHITE = 0xFFFFFF
_PALETTE_DECODERS: dict[bytes, Callable[[BinaryIO], ImageFile.ImageFile]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GI": GifImagePlugin.GifImageFile,
}


class LabelImage(NamedTuple):
    """The (H, W) values of a label file, which are not renumbered."""

    values: Array
    is_colour: bool = False
    """Whether the values are 0xRRGGBB colours."""
    is_binarised: bool = False
    """Whether JPEG noise was removed from a black and white mask."""


class _Mode(Enum):
    """How pixels become labels. CHECKED removes JPEG noise and rejects shading, and COLOURS expands a palette."""

    UNCHECKED = auto()
    CHECKED = auto()
    COLOURS = auto()


def list_label_suffixes() -> tuple[str, ...]:
    """Return the suffixes of label files: those that the image readers declare, and those of array files."""
    image_suffixes = (suffix for reader in IMAGE_READERS.values() for suffix in reader.label_suffixes)
    return tuple(dict.fromkeys((*image_suffixes, *_ARRAY_SUFFIXES)))


def read_ground_truth(path: Path, shape: tuple[int, int], plane: int = 0) -> list[Ints]:
    """Return the ground-truth label arrays in `path`. Raise ImageError unless each has the (height, width) `shape`.

    `plane` is used only if the file is a stack. Void pixels are VOID_LABEL.
    """
    return _convert_to_references(path, _read_with_shape(path, shape, "the image", plane, _Mode.CHECKED))


def read_labels(path: Path, plane: int = 0, is_truth: bool = False) -> list[Ints]:
    """Return the label arrays in `plane` of the file `path`. Only a `.mat` file holds more than one.

    With `is_truth`, void pixels are VOID_LABEL, and ImageError is raised for a photograph or an antialiased mask.
    """
    if is_truth:
        return _convert_to_references(path, _read_label_file(path, plane, _Mode.CHECKED))
    return [convert_to_labels(image.values, "file") for image in _read_label_file(path, plane, _Mode.UNCHECKED)]


def read_label_image(path: Path, shape: tuple[int, int]) -> LabelImage:
    """Return the values in `path`. Raise ImageError if it is a stack, is shaded or does not have `shape`."""
    return _read_with_shape(path, shape, "its image", None, _Mode.CHECKED)[0]


def read_label_values(path: Path, shape: tuple[int, int], as_colours: bool = False) -> tuple[Array, bool]:
    """Return the (H, W) values in `path` as they are stored, and whether they are 0xRRGGBB colours.

    With `as_colours`, a palette or RGB image always gives its colours, never its indices or grey levels. Raise
    ImageError if the file is a stack or does not have `shape`.
    """
    return _read_with_shape(path, shape, "its image", None, _Mode.COLOURS if as_colours else _Mode.UNCHECKED)[0][:2]


def _convert_to_references(path: Path, images: list[LabelImage]) -> list[Ints]:
    """Return the labels of `images`, which were read from `path`, with void pixels as VOID_LABEL."""
    has_void = uses_void_value(path)
    return [
        convert_to_reference(
            np.ma.array(values, mask=has_void and values == (VOID_COLOUR if is_colour else VOID_VALUE)), "file"
        )
        for values, is_colour, _ in images
    ]


def _read_with_shape(
    path: Path, shape: tuple[int, int], image_name: str, plane: int | None, mode: _Mode
) -> list[LabelImage]:
    """Call `_read_label_file`, and check that each array has the `shape` of the image called `image_name`.

    An image file that is too large is rejected from its header, before it is decoded.
    """
    if path.suffix.lower() not in _ARRAY_SUFFIXES:
        header = read_header(path)
        if header.width * header.height > shape[0] * shape[1]:
            check_same_size(header.shape, str(path), shape, image_name)
    images = _read_label_file(path, plane, mode)
    for image in images:
        check_same_size(image.values.shape, str(path), shape, image_name)
    return [
        image._replace(values=image.values.astype(np.int64)) if image.values.dtype.kind in "bf" else image
        for image in images
    ]


def _read_label_file(path: Path, plane: int | None, mode: _Mode) -> list[LabelImage]:
    """Return the label arrays in `path`. If `plane` is None, reject a stack."""
    image = None if path.suffix.lower() in _ARRAY_SUFFIXES else read_image(path)
    try:
        if image is None:
            return [LabelImage(validate_label_array(array, "file")) for array in _read_arrays(path)]
        if plane is None and image.planes > 1:
            raise ImageError("It is a stack. Save each plane as <image>_plane<N>_masks.tif, counting from 0.")
        label_image = _extract_labels(path, image, plane or 0, mode)
        return [label_image._replace(values=validate_label_array(label_image.values, "file"))]
    except SegStudioError as error:
        raise ImageError(f"Cannot use {path} as labels. {error}") from None


def _read_arrays(path: Path) -> list[Array]:
    """Return the arrays in the `.npy` or `.mat` file `path`."""
    with open_file(path) as file:
        try:
            if path.suffix.lower() == ".npy":
                shape, order, dtype = read_npy_header(file)
                if math.prod(shape) > MAX_PIXELS:
                    raise ImageError(f"It has more than {MAX_PIXELS // 10**6} million values.")
                return [np.memmap(path, dtype, "r", file.tell(), shape, order)]
            return matlab.read_segmentations(file)
        except ImageError:
            raise
        except Exception as error:  # Both parsers report corruption with many exception types.
            raise ImageError(f"It is damaged, or holds no plain array. Reader error: {error}") from error


def _extract_labels(path: Path, image: Image, plane: int, mode: _Mode) -> LabelImage:
    """Return the labels in `plane` of the image file `path`. `image` is its plane 0."""
    as_colours = mode == _Mode.COLOURS
    with open_file(path) as file:
        prefix = file.read(4)
        file.seek(0)
        if prefix.startswith(b"\xff\xd8"):
            raise ImageError("It is a JPEG, whose compression changes values. Save the labels as PNG or TIFF.")
        may_have_palette = prefix[:2] in _PALETTE_DECODERS and image.planes == 1
        if may_have_palette and (indices := _read_palette_indices(file, prefix[:2])) is not None:
            values = _pack_colours(image.pixels) if as_colours else apply_orientation(indices, image.orientation)
            return LabelImage(values, as_colours)
    image = read_image(path, plane) if plane and image.planes > 1 else image
    if image.is_multichannel:
        raise ImageError(f"It has {image.channel_count} channels, but labels must be one channel or RGB colours.")
    pixels = image.pixels
    is_colour = image.is_rgb and (as_colours or not (pixels[..., 1:] == pixels[..., :1]).all())
    labels = _pack_colours(pixels) if is_colour else pixels[..., 0]
    if image.valid is not None:
        # On a transparent background every visible pixel is foreground, so black needs a non-zero label.
        black_label = 0 if as_colours else _WHITE + 1 if is_colour else labels[image.valid].max(initial=0) + 1.0
        labels = np.where(image.valid, np.where(labels == 0, black_label, labels), 0)
    elif is_colour and not as_colours and labels.all():
        labels[labels == _WHITE] = 0
    if mode == _Mode.CHECKED and (image.is_rgb or (pixels.dtype == np.uint8 and not is_segstudio_png(path))):
        if labels.dtype == np.uint8 and shading.has_jpeg_noise(labels):
            return LabelImage(shading.binarise_mask(labels), is_binarised=True)
        shading.check_not_shaded(convert_to_labels(labels, "file"))
    return LabelImage(labels, is_colour)


def _read_palette_indices(file: BinaryIO, signature: bytes) -> Array | None:
    """Return the palette indices of the image in `file`, or None if it has no palette.

    A GIF encoder may give the transparent background any index, so that index is swapped with 0.
    """
    try:
        if (pillow_image := _PALETTE_DECODERS[signature](file)).mode != "P":
            return None
        indices = np.asarray(pillow_image)
    except Exception as error:  # Pillow reports corruption with many exception types.
        raise ImageError(f"It is damaged. Copy or save it again. Decoder error: {error}") from error
    if pillow_image.format == "GIF" and (transparent_index := pillow_image.info.get("transparency")):
        swapped = np.where(indices == transparent_index, 0, np.where(indices == 0, transparent_index, indices))
        return swapped.astype(np.uint8)
    return indices


def _pack_colours(pixels: Array) -> Array:
    """Return the (H, W, 3) uint8 `pixels` as (H, W) 0xRRGGBB integers."""
    if pixels.dtype != np.uint8:
        raise ImageError(f"A colour-coded mask must have 8 bits per channel, not {pixels.dtype}.")
    return pixels[..., 0].astype(np.int32) << 16 | pixels[..., 1].astype(np.int32) << 8 | pixels[..., 2]
