"""Exporting all or some of a segmentation's regions as a single file."""

import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from segstudio.core.arrays import Bools, Bytes, Ints, Table
from segstudio.core.display_settings import DisplaySettings
from segstudio.core.errors import ExportError, create_unknown_name_error
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.cutout.matting.removal import remove_image_background
from segstudio.engine.pipeline.segmentation import Segmentation, compute_result_table
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.overlay import Overlay
from segstudio.engine.rendering.render import RenderOptions, render_result
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.labels import writers
from segstudio.io.labels.formats import LABEL_IMAGE_FORMATS, LabelImageFormat
from segstudio.io.labels.reader import read_label_values
from segstudio.services.results.file_naming import format_plane_stem


@dataclass(frozen=True)
class ExportSelection:
    """A segmentation, the regions of it to export, and the options for rendering them.

    Selected regions keep their labels, and the others become 0.
    """

    result: Segmentation
    context: RunContext
    is_selected: Bools | None = None
    """(count + 1,) booleans indexed by label, or None to select every region."""
    render_options: RenderOptions = field(default_factory=RenderOptions)
    display: DisplaySettings | None = None

    @cached_property
    def labels(self) -> Ints:
        """The (H, W) labels, with 0 outside the selected regions."""
        partition = self.result.partition
        if self.is_selected is None:
            return partition.get_labels_in(slice(None))
        return (partition.label_lookup * self.is_selected[partition.label_lookup])[partition.base]

    @cached_property
    def table(self) -> Table:
        """The statistics of the selected regions, by column name."""
        table = compute_result_table(self.result, self.context)
        return (
            table
            if self.is_selected is None
            else {name: column[self.is_selected[1:]] for name, column in table.items()}
        )

    def render_overlay(self) -> Bytes:
        """Return the image at full size with the selected regions drawn on it."""
        partition, options = self.result.partition, self.render_options
        if self.is_selected is not None:
            # A boundary consensus compares complete results, so it does not apply to a selection.
            options = RenderOptions() if options.consensus else options
            partition = replace(
                partition, base=partition.base * self.is_selected[partition.label_lookup][partition.base]
            )
        pyramid = DisplayPyramid(self.result.image, self.context, self.display)
        return render_result(pyramid, Overlay.from_partition(partition, pyramid, self.context), options, self.context)

    def render_cutout(self) -> Bytes:
        """Return the selected regions as (H, W, 4) RGBA, with a soft edge and a transparent background."""
        return remove_image_background(self.result.image, Mask.from_array(self.labels > 0), self.context)


@dataclass(frozen=True)
class ResultFormat:
    """One way to write a result as a single file."""

    title: str
    ending: str
    """The text after the image's stem in the default file name."""
    description: str
    encode: Callable[[BinaryIO, ExportSelection], None]
    is_verified: bool = False

    def write(self, file: BinaryIO, selection: ExportSelection) -> None:
        """Encode `selection` into `file`. If `is_verified`, raise ExportError unless it reads back identically."""
        self.encode(file, selection)
        file.flush()
        if self.is_verified and not np.array_equal(
            read_label_values(Path(file.name), selection.labels.shape)[0], selection.labels
        ):
            raise ExportError("The labels read back from the file differ from those written. Check the disk.")

    @property
    def suffix(self) -> str:
        return Path(self.ending).suffix


def _create_mask_format(file_format: LabelImageFormat) -> ResultFormat:
    return ResultFormat(
        f"Mask ({file_format.title})",
        file_format.ending,
        file_format.region_summary,
        lambda file, selection: file_format.write(file, selection.labels, selection.result.image.pixel_size, "", {}),
        is_verified=True,
    )


RESULT_FORMATS = {
    **{name: _create_mask_format(file_format) for name, file_format in LABEL_IMAGE_FORMATS.items()},
    "npy": ResultFormat(
        "Mask (NumPy)",
        "_labels.npy",
        "An int32 array of labels, for numpy.load.",
        lambda file, selection: writers.write_label_npy(file, selection.labels),
    ),
    "csv": ResultFormat(
        "Statistics (CSV)",
        "_regions.csv",
        "A row for each region: its size, shape and colour.",
        lambda file, selection: writers.write_table(file, selection.table),
    ),
    "overlay": ResultFormat(
        "Picture (PNG)",
        "_overlay.png",
        "The image at full size, with the regions drawn on it.",
        lambda file, selection: writers.write_colour_png(file, selection.render_overlay()),
    ),
    "cutout": ResultFormat(
        "Cut-out (PNG)",
        "_cutout.png",
        "The selection alone, with a soft edge on a transparent background.",
        lambda file, selection: writers.write_colour_png(file, selection.render_cutout()),
    ),
}


def find_result_format(name: str) -> ResultFormat:
    """Return the format `name`, or raise ParameterError if it is unknown."""
    if name not in RESULT_FORMATS:
        raise create_unknown_name_error("format", name, RESULT_FORMATS)
    return RESULT_FORMATS[name]


def infer_result_format(path: Path) -> str:
    """Return the name of the format that the ending of `path` implies, or raise ExportError if there is none."""
    file_name = path.name.lower().replace(".tiff", ".tif")
    by_ending = (
        format_name for format_name, result_format in RESULT_FORMATS.items() if file_name.endswith(result_format.ending)
    )
    by_suffix = (
        format_name for format_name, result_format in RESULT_FORMATS.items() if file_name.endswith(result_format.suffix)
    )
    format_name = next(by_ending, None) or next(by_suffix, None)
    if format_name is None:
        raise ExportError(f"Cannot infer a format from the name {path.name}. End it in .png, .tif, .npy or .csv.")
    return format_name


def get_export_stem(image: Image) -> str:
    """Return the default stem for the files exported from `image`, including its plane unless that is 0.

    For a region of a slide, it ends in the region's full-resolution box and its reduction factor.
    """
    stem = format_plane_stem(image.path.stem if image.path else "image", image.plane)
    if image.slide_region is None:
        return stem
    (left, top, right, bottom), factor = image.slide_region
    return f"{stem}_x{left}_y{top}_w{right - left}_h{bottom - top}_d{factor}"


def export_result(
    result: Segmentation,
    path: Path,
    format_name: str,
    context: RunContext,
    regions: Iterable[int] | None = None,
    render_options: RenderOptions | None = None,
    display: DisplaySettings | None = None,
) -> None:
    """Write `result` to `path` atomically, in the format `format_name`.

    `regions` are the labels to export, or None for all. `render_options` and `display` apply only to an overlay.
    """
    write = find_result_format(format_name).write
    selection = ExportSelection(
        result, context, create_label_selection(regions, result.count), render_options or RenderOptions(), display
    )
    check_not_input_file(path, result.image.path)
    with open_atomic(path) as file:
        write(file, selection)
        context.check_cancelled()


def write_cutout(image: Image, mask: Mask, path: Path, context: RunContext) -> None:
    """Write the pixels of `image` inside `mask` to `path`, as a PNG with a transparent background.

    Raise ExportError if `mask` is empty, or if `path` does not end in .png or is the image's own file.
    """
    if not mask:
        raise ExportError("There is no object to cut out yet.")
    write_cutout_pixels(image, lambda: remove_image_background(image, mask, context), path)


def write_cutout_pixels(image: Image, get_rgba: Callable[[], Bytes], path: Path) -> None:
    """Check `path` as `write_cutout` does, and then write `get_rgba()`, an (H, W, 4) cut-out of `image`, to it."""
    if path.suffix.lower() != ".png":
        raise ExportError(f"A cut-out is a PNG file, so {path.name} must end in .png.")
    check_not_input_file(path, image.path)
    with open_atomic(path) as file:
        writers.write_colour_png(file, get_rgba())


def check_not_input_file(path: Path, input_path: Path | None) -> None:
    """Raise ExportError if `path` is the same file as `input_path`, even through a link."""
    try:
        is_same_file = input_path is not None and path.samefile(input_path)
    except OSError:
        return
    if is_same_file:
        raise ExportError(
            f"{path} is the image itself or its ground truth, which is never replaced. Choose another name."
        )


def create_label_selection(regions: Iterable[int] | None, region_count: int) -> Bools | None:
    """Return (region_count + 1,) booleans that are true at the labels in `regions`, or None if it is None.

    Raise ExportError unless `regions` holds one or more integers from 1 to `region_count`.
    """
    if regions is None:
        return None
    labels = np.array(list(regions) if isinstance(regions, Iterable) else [regions])
    if labels.size == 0 or labels.dtype.kind not in "iu" or labels.min() < 1 or labels.max() > region_count:
        received = reprlib.repr(labels.tolist())
        raise ExportError(f"regions must be one or more labels from 1 to {region_count}; got {received}.")
    is_selected = np.zeros(region_count + 1, bool)
    is_selected[labels] = True
    return is_selected
