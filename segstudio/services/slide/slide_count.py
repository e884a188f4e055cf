"""`SlideCount`, the summary of a counted slide, and reading one with its objects from an output directory."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import AnnotationError
from segstudio.core.mask import EMPTY_MASK, Box
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.pixel_size import PixelSize, get_unit_ratio
from segstudio.core.safe_reading import open_regular_file
from segstudio.core.slide import Plane
from segstudio.core.text_format import format_count, format_number
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.transaction import check_export_complete
from segstudio.io.labels.mask_archive import open_mask_archive
from segstudio.services.runs.class_counts import compute_class_percentages, format_class_counts

SUMMARY_ENDING, ARCHIVE_ENDING = "_summary.json", "_objects.npz"

_MAX_SUMMARY_BYTES = 2**22


@dataclass(frozen=True)
class SlideCount:
    """The summary of a counted slide, which `count_slide` returns and writes to `<stem>_summary.json`.

    Attributes
    ----------
    image : str
        The slide's file name.
    plane : int
        The plane that was counted.
    count : int
        The number of objects.
    class_counts : dict of str to int
        The number of objects of each class.
    tissue_area : int
        The area of the tissue, in full-resolution pixels.
    tissue_area_mm2, density_per_mm2 : float or None
        The tissue's area, and the objects per mm² of it. They are None without a pixel size in a unit of length.
    chosen_values : dict
        The estimate of each parameter that was not set. Lengths are in full-resolution pixels.
    intensity_range : list of (float, float)
        The stored values that were taken as black and white, for each channel that was segmented.
    factor : int
        The reduction at which the tiles were read for the method.
    tile_count, skipped_tile_count : int
        The number of tiles, and of those that were recognised as empty.
    shape : (int, int)
        The slide's height and width.
    box : (int, int, int, int)
        The counted part, as (left, top, right, bottom).
    recipe : dict
        The method, the parameters that were set, and the steps.
    content_hash, segstudio_version : str
        The identity of the slide's pixels, and the version that counted them.
    files : list of str
        The written files, relative to the output directory. The last two are the objects' masks and this summary.
    """

    image: str
    plane: int
    count: int
    class_counts: dict[str, int]
    tissue_area: int
    tissue_area_mm2: float | None
    density_per_mm2: float | None
    chosen_values: dict[str, float | str]
    intensity_range: list[tuple[float, float]]
    factor: int
    tile_count: int
    skipped_tile_count: int
    shape: tuple[int, int]
    box: Box
    recipe: dict[str, Any]
    content_hash: str
    segstudio_version: str
    files: list[str]

    def __str__(self) -> str:
        text = format_count(self.count, "object")
        if self.tissue_area_mm2 is None or self.density_per_mm2 is None:
            text += f" in {format_number(self.tissue_area / 1e6)} megapixels of tissue"
        else:
            text += f" in {format_number(self.tissue_area_mm2)} mm² of tissue"
            text += f", {format_number(self.density_per_mm2)} per mm²"
        if len(self.class_counts) > 1:
            text += f": {format_class_counts(compute_class_percentages(self.class_counts))}"
        return text


def compute_density(count: int, tissue_area: int, size: PixelSize | None) -> tuple[float | None, float | None]:
    """Return `tissue_area` in mm² and `count` for each, or None for both unless `size` is in a unit of length."""
    if not (size and (ratio := get_unit_ratio(size.unit, "mm"))):
        return None, None
    area_mm2 = tissue_area * size.x * size.y * ratio**2
    return area_mm2, count / area_mm2 if area_mm2 else None


def encode_slide_count(slide_count: SlideCount) -> bytes:
    """Return `slide_count` as indented JSON. A file name that is not Unicode gets replacement characters."""

    def clean_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(clean_value, value))
        return value.encode(errors="replace").decode() if isinstance(value, str) else value

    return msgspec.json.format(msgspec.json.encode(clean_value(dataclasses.asdict(slide_count)))) + b"\n"


def find_slide_count(location: Path, plane: Plane) -> SlideCount:
    """Return the count of `plane` whose summary is `location`, or the newest in that directory.

    Raise AnnotationError if there is none.
    """
    check_export_complete(location if location.is_dir() else location.parent)
    paths = [path for path in (location, *location.glob(f"*{SUMMARY_ENDING}")) if path.is_file()]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
        try:
            with open_regular_file(path) as file:
                slide_count = msgspec.json.decode(file.read(_MAX_SUMMARY_BYTES), type=SlideCount)
        except OSError, ValueError, RecursionError:  # Another program's file may have the same ending.
            continue
        identity = slide_count.content_hash, slide_count.plane, slide_count.shape
        if identity == (plane.content_hash, plane.plane, plane.shape):
            stem = path.name.removesuffix(SUMMARY_ENDING)
            # The files are those beside the summary, wherever the directory has been moved.
            return dataclasses.replace(slide_count, files=[*slide_count.files[:-2], stem + ARCHIVE_ENDING, path.name])
    raise AnnotationError(f"{location} holds no count of {plane.name}. Choose a file *{SUMMARY_ENDING} of that slide.")


def read_counted_objects(directory: Path, slide_count: SlideCount, context: RunContext) -> tuple[MaskBatch, Array]:
    """Return the masks of `slide_count` in `directory`, by label, and each one's index in `class_counts`.

    Raise AnnotationError if the archive is missing or damaged.
    """
    groups = [(EMPTY_MASK.span_bounds,) * 3]
    with open_mask_archive(directory / slide_count.files[-2], slide_count.shape) as archive:
        for index in range(archive.group_count):
            context.report_progress(index / archive.group_count)
            batch, class_indices = archive.read_group(index)
            groups.append((*batch, class_indices))
        bounds, lengths, class_indices = map(np.concatenate, zip(*groups, strict=True))
        is_known = (class_indices >= 0) & (class_indices < len(slide_count.class_counts))
        if len(lengths) != slide_count.count or not is_known.all():
            raise ValueError(f"they are not the {slide_count.count:,} objects of the summary")
    return MaskBatch(bounds, lengths), class_indices
