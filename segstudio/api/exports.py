"""The public functions that write a segmentation to files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from segstudio.api.images import PathLike
from segstudio.core.errors import ExportError
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.context import RunContext
from segstudio.services.exchange.export_content import collect_result_content
from segstudio.services.exchange.export_options import parse_export_options
from segstudio.services.exchange.exporter import export_content
from segstudio.services.exchange.receipt import ExportReceipt
from segstudio.services.results.result_export import create_label_selection, export_result, infer_result_format


def export(
    result: Segmentation, path: PathLike, format: str | None = None, regions: Iterable[int] | None = None
) -> Path:
    """Write a segmentation as one file.

    Parameters
    ----------
    result : Segmentation
        A result of `segment`.
    path : str or os.PathLike
        The file to write. An existing file is replaced atomically, unless it is the segmented image.
    format : {"png", "png-palette", "tiff", "npy", "csv", "overlay", "cutout"}, optional
        A label image or array, the statistics table, or a rendering. By default, inferred from the ending of `path`.
    regions : iterable of int, optional
        The labels of the regions to export, from 1 to ``result.count``. By default, all.

    Returns
    -------
    pathlib.Path
        `path`.

    Raises
    ------
    ExportError
        If `result`, `path` or `regions` is invalid, the format cannot hold the labels, or the write fails.
    ParameterError
        If `format` is unknown.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> pixels = np.zeros((40, 60), np.uint8)
    >>> pixels[:, 30:] = 255
    >>> result = segstudio.segment(pixels, "kmeans", clusters=2)
    >>> path = segstudio.export(result, "labels.npy", regions=[2])
    >>> np.unique(np.load(path)).tolist()
    [0, 2]
    """
    _check_export_arguments(result, path, "path")
    export_result(result, Path(path), format or infer_result_format(Path(path)), RunContext(), regions)
    return Path(path)


def export_objects(
    result: Segmentation, out: PathLike, format: str, regions: Iterable[int] | None = None, **options: Any
) -> ExportReceipt:
    """Write the regions of a segmentation as objects in an annotation format, as a project's `export` does.

    Parameters
    ----------
    result : Segmentation
        A result of `segment`.
    out : str or os.PathLike
        The output directory.
    format : str
        The annotation format, such as "coco", "yolo" or "geojson".
    regions : iterable of int, optional
        The labels of the regions to export, from 1 to ``result.count``. By default, all.
    **options
        `copy_images`, `only_finished`, `validation`, `seed`, `by_class`, `polygons`, `boxes`, `simplify`,
        `tile_size`, `tile_overlap` and `empty_tiles`, which docs/formats.md describes.

    Returns
    -------
    Receipt
        The counts of `images` and `objects`, and the `lowest_iou`, `notes` and `losses` found by reading them back.

    Raises
    ------
    ExportError
        If `result`, `out` or `regions` is invalid, or the write fails.
    ParameterError
        If `format` or an option is unknown, or an option's value is invalid.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> pixels = np.zeros((40, 60), np.uint8)
    >>> pixels[:, 30:] = 255
    >>> result = segstudio.segment(pixels, "kmeans", clusters=2)
    >>> receipt = segstudio.export_objects(result, "regions", "geojson")
    >>> receipt.images, receipt.objects
    (1, 2)
    """
    _check_export_arguments(result, out, "out")
    content = collect_result_content(result, create_label_selection(regions, result.count))
    return export_content(content, format, Path(out), parse_export_options(options), RunContext())


def _check_export_arguments(result: object, path: object, path_name: str) -> None:
    """Raise ExportError unless `result` is a Segmentation and `path`, the argument `path_name`, is a path."""
    if not isinstance(result, Segmentation):
        raise ExportError(f"result must be a Segmentation; got {type(result).__name__}.")
    if not isinstance(path, str | os.PathLike):
        raise ExportError(f"{path_name} must be str or os.PathLike; got {type(path).__name__}.")
