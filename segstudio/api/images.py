"""The public functions that open an image or read its header."""

import operator
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image

from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError, ParameterError
from segstudio.core.image import Image
from segstudio.core.image_source import PixelBox, check_box
from segstudio.core.parameters import PLANE_INDEX_KIND
from segstudio.core.pixel_size import PixelSize
from segstudio.io.images.decoders.pillow import convert_pillow_image
from segstudio.io.images.reader import FileHeader, read_file_header, read_image
from segstudio.services.images.projection import Projection, read_projection

PathLike = str | os.PathLike[str]
ImageLike = PathLike | Image | PIL.Image.Image | Array

_MAX_LIKELY_CHANNELS = 16


def open_image(
    source: ImageLike,
    plane: int = 0,
    pixel_size: PixelSize | str | None = None,
    *,
    level: int = 0,
    box: Sequence[int] | None = None,
    projection: str | None = None,
    next_frame: ImageLike | None = None,
) -> Image:
    """Read one plane of an image file, or convert an array or a PIL image to an Image.

    Parameters
    ----------
    source : str, os.PathLike, Image, PIL.Image.Image or ndarray
        A file is read upright, at its stored bit depth, and so is the current frame of a PIL image. An array of shape
        (H, W) or (H, W, C) is copied: three channels are RGB, any other number are separate channels, and NaN or masked
        values are invalid pixels.
    plane : int, default 0
        The index of the plane in a stack. It must be 0 unless `source` is a file.
    pixel_size : PixelSize or str, optional
        The physical size of a pixel, such as "0.65 um". It overrides the file's metadata, and is the size at `level`.
    level : int, default 0
        The index of a pyramid level in `read_header(source).level_shapes`. It must be 0 unless `source` is a file.
    box : tuple of int, optional
        The part to read, as (x0, y0, x1, y1) in the pixels of `level`, with x1 and y1 exclusive. Only the tiles that it
        overlaps are decoded, so a tiled file may have any size.
    projection : str, optional
        "max" or "mean": combine the planes of a file that differ from `plane` only along Z, or along its innermost axis
        if it has no Z. "max:T" names the axis. The result is no plane of the file, so its `path` is None.
    next_frame : str, os.PathLike, Image, PIL.Image.Image or ndarray, optional
        The following frame, for the feature `motion`, with the shape of the result. By default, that of a file is its
        next plane along time or the next numbered file of equal size, and an array has none.

    Returns
    -------
    Image
        The image, with read-only `pixels` of shape (H, W, C).

    Raises
    ------
    ImageError
        If the file cannot be read or has no such plane or level, `box` is empty or outside it, the read exceeds 250
        megapixels, `source` has an unsupported type, shape or dtype, or `next_frame` has another shape.
    ParameterError
        If `plane`, `pixel_size`, `level`, `box` or `projection` is malformed.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> image = segstudio.open_image(np.zeros((40, 60), np.uint8), pixel_size="0.5 mm")
    >>> image.pixels.shape
    (40, 60, 1)
    >>> print(image.pixel_size)
    0.5 mm
    """
    if next_frame is not None:
        image = open_image(source, plane, pixel_size, level=level, box=box, projection=projection)
        return image.link_next_frame(open_image(next_frame))
    if pixel_size is not None:
        size = pixel_size if isinstance(pixel_size, PixelSize) else PixelSize.parse(pixel_size)
        return replace(open_image(source, plane, level=level, box=box, projection=projection), pixel_size=size)
    plane = int(PLANE_INDEX_KIND.parse("plane", plane))
    level = int(PLANE_INDEX_KIND.parse("level", level))
    pixel_box = None if box is None else parse_box(box)
    if isinstance(source, str | os.PathLike):
        if projection is None:
            return read_image(source, plane, level, pixel_box)
        return read_projection(Path(source), plane, Projection.parse(projection), level, pixel_box)
    if plane or level or projection is not None:
        argument = f"plane={plane}" if plane else f"level={level}" if level else f"projection={projection!r}"
        raise ImageError(
            f"{argument} requires source to be a file path; got {type(source).__name__}. Index the array instead."
        )
    image = _convert_to_image(source)
    if pixel_box is None:
        return image
    left, top, right, bottom = check_box(pixel_box, image.shape)
    return image.crop(np.s_[top:bottom, left:right])


def _convert_to_image(source: object) -> Image:
    if isinstance(source, Image):
        return source
    if isinstance(source, PIL.Image.Image):
        return convert_pillow_image(source)
    if not isinstance(source, np.ndarray):
        raise ImageError(
            f"The image must be a path, a segstudio.Image, a PIL image or a numpy array, not {type(source).__name__}."
        )
    if source.ndim == 3 and 1 < len(source) <= 4 and min(source.shape[1:]) > _MAX_LIKELY_CHANNELS:
        raise ImageError(
            f"An array of shape {source.shape} seems to have its channels first. Pass np.moveaxis(array, 0, -1)."
        )
    valid = np.logical_not(np.atleast_3d(np.ma.getmaskarray(source)).any(axis=2)) if np.ma.is_masked(source) else None
    # Copy the array, so that a result's statistics remain correct if the caller modifies it.
    return Image(np.array(source, order="C"), valid)


def parse_box(box: Sequence[int]) -> PixelBox:
    """Return the argument `box` as a tuple, or raise ParameterError unless it is four integers."""
    try:
        left, top, right, bottom = map(operator.index, box)
    except TypeError, ValueError:
        raise ParameterError(f"box must be four integers (x0, y0, x1, y1); got {box!r}.") from None
    return left, top, right, bottom


def read_header(path: PathLike, plane: int = 0) -> FileHeader:
    """Read the metadata of an image file of any size, without decoding its pixels.

    Parameters
    ----------
    path : str or os.PathLike
        An image file, or a directory that is one image, such as an OME-Zarr store.
    plane : int, default 0
        A plane of the series to describe. Series may differ in size, axes, channels and pixel size.

    Returns
    -------
    FileHeader
        The `shape`, `level_shapes`, `planes`, `sizes`, `pixel_size`, `channel_names` and more.

    Raises
    ------
    ImageError
        If `path` is not a path, or the file cannot be read or has no such plane.
    ParameterError
        If `plane` is malformed.

    Examples
    --------
    >>> import numpy as np
    >>> import tifffile
    >>> import segstudio
    >>> tifffile.imwrite("stack.tif", np.zeros((5, 2, 40, 60), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    >>> header = segstudio.read_header("stack.tif")
    >>> header.shape, header.planes, header.sizes
    ((40, 60), 10, {'T': 5, 'Z': 2})
    >>> header.get_plane({"T": 3, "Z": 1})
    7
    """
    if not isinstance(path, str | os.PathLike):
        raise ImageError(f"path must be str or os.PathLike; got {type(path).__name__}.")
    return read_file_header(path, int(PLANE_INDEX_KIND.parse("plane", plane)))
