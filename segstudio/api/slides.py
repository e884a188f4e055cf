"""Counting a whole slide from Python."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from segstudio.api.images import parse_box
from segstudio.core.errors import ImageError, ParameterError
from segstudio.core.parameters import PLANE_INDEX_KIND
from segstudio.core.pixel_size import PixelSize
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import get_core_count
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.runs.counting_defaults import DEFAULT_COUNTING_METHOD
from segstudio.services.runs.executors import JOB_COUNT_KIND
from segstudio.services.runs.recipe import Recipe
from segstudio.services.slide.counting import SLIDE_FORMATS, CountOptions, count_slide_objects
from segstudio.services.slide.slide_count import SlideCount


def count_slide(
    path: str | os.PathLike[str],
    output_directory: str | os.PathLike[str],
    method: str = DEFAULT_COUNTING_METHOD,
    *,
    plane: int = 0,
    box: Sequence[int] | None = None,
    formats: str | Sequence[str] = tuple(SLIDE_FORMATS),
    pixel_size: PixelSize | str | None = None,
    class_name: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **parameters: Any,
) -> SlideCount:
    """Count and measure the objects of a slide of any size, in tiles, and write them to files.

    Parameters
    ----------
    path : str or os.PathLike
        The slide, or any other image file.
    output_directory : str or os.PathLike
        It receives all files or none. An earlier count of the same slide is replaced.
    method : {"nuclei", "watershed"}, default "nuclei"
        Its automatic parameters are estimated once, from a sample of the tissue.
    plane : int, default 0
        The index of the plane in the file.
    box : (int, int, int, int), optional
        (left, top, right, bottom) in full-resolution pixels. Objects whose centroid is inside are counted, whole.
    formats : str or sequence of str, default ("csv", "geojson", "tiff")
        The files to write, besides the summary and the outlines that the window shows.
    pixel_size : PixelSize or str, optional
        The physical size of a full-resolution pixel, such as "0.25 um". It overrides the file's metadata.
    class_name : str, optional
        The class of the objects that no step classifies.
    jobs : int, optional
        The number of cores to use, by default all. It does not affect the result.
    scheduler : str, optional
        The address of a Dask scheduler whose workers can read `path`.
    **parameters
        The method's parameters and ``steps``, as for `segment`.

    Returns
    -------
    SlideCount
        The count, the tissue's area, the density and the estimated parameters.

    Raises
    ------
    ImageError
        If the slide cannot be read, or `box` is not inside it.
    ParameterError
        If the method cannot count slides, or an argument or a step is invalid.
    ExportError
        If the files cannot be written, or would replace files that are not from a count of this slide.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import tifffile
    >>> import segstudio
    >>> pixels = np.zeros((200, 300), np.uint8)
    >>> pixels[50:70, 50:70] = pixels[120:140, 200:220] = 200
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = tifffile.imwrite(f"{directory}/slide.tif", pixels, tile=(64, 64))
    ...     result = segstudio.count_slide(f"{directory}/slide.tif", f"{directory}/results", "watershed")
    >>> result.count, result.files[0]
    (2, 'slide_regions.csv')
    """
    if not isinstance(path, str | os.PathLike):
        raise ImageError(f"path must be str or os.PathLike; got {type(path).__name__}. Use segment for an array.")
    if not isinstance(output_directory, str | os.PathLike):
        raise ParameterError(f"output_directory must be str or os.PathLike; got {type(output_directory).__name__}.")
    recipe = Recipe.from_data({"method": method, **parameters})
    options = CountOptions(
        Path(output_directory),
        get_core_count() if jobs is None else int(JOB_COUNT_KIND.parse("jobs", jobs)),
        [formats] if isinstance(formats, str) else list(formats),
        None if box is None else parse_box(box),
        scheduler,
        class_name,
    )
    slide = open_plane(path, int(PLANE_INDEX_KIND.parse("plane", plane)))
    if pixel_size is not None:
        size = pixel_size if isinstance(pixel_size, PixelSize) else PixelSize.parse(pixel_size)
        slide = replace(slide, pixel_size=size)
    return count_slide_objects(slide, recipe, options, RunContext())
