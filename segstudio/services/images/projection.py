"""Maximum and mean projection of a stack along one axis."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError, ParameterError
from segstudio.core.frame_link import FrameLink
from segstudio.core.image import Image
from segstudio.core.image_source import PixelBox
from segstudio.core.plane_layout import PLANE_AXIS, SERIES_AXIS, PlaneLayout
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.adjacent_frames import FileFramePair
from segstudio.io.images.reader import ImageFile
from segstudio.services.images.plane_axes import list_axis_planes

PROJECTION_TITLES = {"max": "Maximum", "mean": "Mean"}


class Projection(NamedTuple):
    """How the planes along one axis are combined."""

    method: str
    """A key of PROJECTION_TITLES."""
    axis_name: str = ""
    """If it is empty, the axis is Z, or else the innermost axis."""

    @classmethod
    def parse(cls, text: object) -> Projection:
        """Parse `text` such as "max" or "mean:T". Raise ParameterError if it has another form."""
        method, separator, axis_name = text.partition(":") if isinstance(text, str) else ("", "", "")
        if method not in PROJECTION_TITLES or (separator and not axis_name):
            raise ParameterError(f"projection must be max or mean, with an optional axis as in max:T; got {text!r}.")
        return cls(method, axis_name)

    def __str__(self) -> str:
        return f"{self.method}:{self.axis_name}" if self.axis_name else self.method

    @property
    def title(self) -> str:
        return f"{PROJECTION_TITLES[self.method]} projection" + f" along {self.axis_name}" * bool(self.axis_name)

    def list_planes(self, layout: PlaneLayout, plane: int) -> range:
        """Return the planes that the projection through `plane` combines: only itself if its series has no axis.

        Raise ImageError if `axis_name` is set, and the series has no such axis.
        """
        names = [name for name in layout.get_coordinates(plane) if name != SERIES_AXIS]
        if self.axis_name and self.axis_name not in names:
            raise ImageError(self._format_missing_axis_message(names))
        if not names:
            return range(plane, plane + 1)
        return list_axis_planes(layout, plane, self.axis_name or ("Z" if "Z" in names else names[-1]))

    def _format_missing_axis_message(self, axis_names: list[str]) -> str:
        """Return why an image whose axes are `axis_names` cannot be projected along `axis_name`."""
        if not axis_names:
            return f"The image is a single plane, so it has no axis {self.axis_name} to project along."
        if axis_names == [PLANE_AXIS]:
            return (
                f"The file does not state whether its planes are depths or time points, so it has no axis "
                f"{self.axis_name}. To combine all its planes, use the projection {self.method} without an axis, or "
                "choose the projection while this file is open."
            )
        return f"The image has no axis {self.axis_name} to project along. It has only {', '.join(axis_names)}."


def read_projection(
    path: Path, plane: int, projection: Projection, level: int = 0, box: PixelBox | None = None
) -> Image:
    """Return `projection` through `plane` of the file `path`, within `box` of `level`. Raise ImageError on failure."""
    with closing(ImageFile(path)) as image_file:
        planes = projection.list_planes(image_file.read_header(plane).layout, plane)
        return project_planes(
            lambda index: image_file.read_image(index, level, box), planes, projection.method, RunContext()
        )


def project_planes(
    read_plane: Callable[[int], Image], indices: Sequence[int], method: str, context: RunContext
) -> Image:
    """Return the projection by `method` of `read_plane(index)` for all `indices`, holding one plane at a time.

    Invalid pixels are left out. A mean is float32, except that RGB keeps its dtype, and calibrated planes give their
    calibrated values. The result has no path, so that no project takes it for a plane of the file.

    Raise ImageError if the planes differ in shape, channel count or dtype.
    """
    first_image = read_plane(indices[0])
    accumulated = np.zeros_like(_get_values(first_image), np.float64 if method == "mean" else None)
    valid_counts = np.zeros((*first_image.shape, 1), np.int32)
    for position, index in enumerate(indices):
        context.report_progress(position / len(indices))
        image = read_plane(index) if position else first_image
        if (image.pixels.shape, image.pixels.dtype) != (first_image.pixels.shape, first_image.pixels.dtype):
            raise ImageError(
                f"Cannot project {first_image.name}: its planes differ. One is {first_image.description}, and another "
                f"is {image.description}."
            )
        values, is_valid = _get_values(image), True if image.valid is None else image.valid[..., None]
        accumulated = accumulated.astype(np.result_type(accumulated, values), copy=False)
        if method == "mean":
            np.add(accumulated, values, out=accumulated, where=is_valid)
        else:
            if position == 0 or image.valid is not None or not valid_counts.all():
                np.copyto(accumulated, values, where=(valid_counts == 0) & is_valid)
            np.maximum(accumulated, values, out=accumulated, where=is_valid)
        valid_counts += is_valid
    if method == "mean":
        accumulated /= np.maximum(valid_counts, 1)
        keeps_dtype = first_image.is_rgb and first_image.pixels.dtype.kind != "f" and not first_image.calibration
        accumulated = accumulated.round().astype(first_image.pixels.dtype) if keeps_dtype else accumulated.astype("f4")
    return replace(
        first_image,
        pixels=accumulated,
        valid=valid_counts[..., 0] > 0,
        bit_depth=None if first_image.calibration else first_image.bit_depth,
        calibration=None,
        known_range=None,
        path=None,
        plane=0,
        planes=1,
        stamp=(0, 0),
        frame_link=_link_to_stack(first_image.frame_link),
    )


def _link_to_stack(link: FrameLink[Image] | None) -> FrameLink[Image] | None:
    """Return the `link` of a plane for its projection, so that all projections of a stack choose the same channel."""
    if link and isinstance(link.pair, FileFramePair):
        return replace(link, pair=replace(link.pair, is_projection=True))
    return None


def _get_values(image: Image) -> Array:
    """Return the pixels of `image` with its calibration applied, which may differ between the slices of a series."""
    return image.calibration.convert_values(image.pixels) if image.calibration else image.pixels
