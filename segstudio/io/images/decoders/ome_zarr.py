"""Decoding OME-Zarr (NGFF) stores: a multiscale image, a bioformats2raw collection, or a plate."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import numpy as np

from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.image_source import ImageHeader, ImageReader, PixelBox, check_box, check_level_index
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.pixel_size import PixelSize
from segstudio.core.plane_layout import AxisStep, PlaneLayout
from segstudio.core.safe_reading import open_regular_file
from segstudio.io.images.decoders.multi_series import MultiSeriesSource, is_associated_image_name
from segstudio.io.images.decoders.tiff_metadata import create_pixel_size

if TYPE_CHECKING:
    from segstudio.io.images.decoders.zarr_store import ZarrStore

_METADATA_FILE_NAMES = ("zarr.json", ".zattrs", ".zgroup", ".zarray")
_IMAGE_KEY_PATTERN = re.compile(rb'"(multiscales|bioformats2raw\.layout|plate)"\s*:')
_DETECT_BYTES = 2**20
_MAX_CHUNKS_PER_READ = 100_000
_MAX_CHANNELS = 4096
_UNIT_SYMBOLS = {
    "angstrom": "Å",
    "nanometer": "nm",
    "micrometer": "µm",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "microsecond": "µs",
    "millisecond": "ms",
    "second": "s",
    "minute": "min",
    "hour": "h",
}
_COLOUR_LABEL_PATTERN = re.compile(r"|r|g|b|red|green|blue|channel[ :\d]*", re.IGNORECASE)


class _MultiscaleImage:
    """The pyramid in the group `path` of `store`, whose OME attributes are `attributes`."""

    def __init__(self, store: ZarrStore, path: str, attributes: dict[str, Any]) -> None:
        multiscale = attributes["multiscales"][0]
        self._store = store
        self._level_paths = [f"{path}/{dataset['path']}" for dataset in multiscale["datasets"]]
        self.array = store.open_array(self._level_paths[0])
        self.name = str(multiscale.get("name") or "")
        # NGFF 0.3 lists only the names, and earlier versions always have these five axes.
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
        self._axes = [{"channel": "C", "time": "T"}.get(axis.get("type", ""), axis["name"].upper()) for axis in axes]
        if not len(set(self._axes)) == len(axes) == self.array.ndim or not {"Y", "X"} <= set(self._axes):
            raise ImageError(
                f"Its axes must include y and x, and name each of {self.array.ndim} dimensions once; got {self._axes}."
            )
        scales = [
            transformation["scale"]
            for owner in (multiscale["datasets"][0], multiscale)
            for transformation in owner.get("coordinateTransformations") or ()
            if "scale" in transformation
        ]
        self.steps = {
            name: AxisStep(
                math.prod(float(scale[index]) for scale in scales),
                _UNIT_SYMBOLS.get(str(axis["unit"]), str(axis["unit"])),
            )
            for index, (name, axis) in enumerate(zip(self._axes, axes, strict=True))
            if scales and axis.get("unit")
        }
        sizes = self._name_axes(self.array.shape)
        self.stack_sizes = {axis: size for axis, size in sizes.items() if size > 1 and axis not in ("Y", "X", "C")}
        if (channel_count := sizes.get("C", 1)) > _MAX_CHANNELS:
            raise ImageError(f"It has {channel_count:,} channels, and the limit is {_MAX_CHANNELS:,}.")
        self.header = ImageHeader(sizes["X"], sizes["Y"], channel_count * self.array.dtype.itemsize)
        self._channels = (attributes.get("omero") or {}).get("channels") or ()
        if len(self._channels) != channel_count:
            self._channels = [{}] * channel_count

    @cached_property
    def levels(self) -> list[Any]:
        return [self.array, *map(self._store.open_array, self._level_paths[1:])]

    @cached_property
    def is_rgb(self) -> bool:
        """Whether three 8-bit channels are displayed as red, green and blue, and none is named after a marker."""
        colours = [str(channel.get("color")).upper() for channel in self._channels]
        has_colour_labels = all(map(_COLOUR_LABEL_PATTERN.fullmatch, self._labels))
        return self.array.dtype == np.uint8 and colours == ["FF0000", "00FF00", "0000FF"] and has_colour_labels

    @property
    def _labels(self) -> tuple[str, ...]:
        return tuple(str(channel.get("label") or "") for channel in self._channels)

    @property
    def channel_names(self) -> tuple[str, ...]:
        return ("",) * 3 if self.is_rgb else self._labels

    def get_plane_shape(self, shape: Sequence[int]) -> tuple[int, int]:
        """Return the lengths along y and x in the `shape` of a level or a chunk."""
        sizes = self._name_axes(shape)
        return sizes["Y"], sizes["X"]

    def read_plane(self, coordinates: Mapping[str, int], level: int, box: PixelBox | None) -> Image:
        """Decode `box` of `level`. A level that is reduced along z too gives the slice that covers `coordinates`."""
        check_level_index(level, len(self.levels))
        array = self.levels[level]
        sizes, chunk_sizes = self._name_axes(array.shape), self._name_axes(array.chunks)
        if sizes.get("C", 1) != len(self._channels) or array.dtype != self.array.dtype:
            raise ImageError(f"Its level {level} differs from level 0 in its dtype or its number of channels.")
        left, top, right, bottom = check_box(box, self.get_plane_shape(array.shape))
        slices = {"Y": slice(top, bottom), "X": slice(left, right), "C": slice(0, len(self._channels))}
        slices = {axis: part for axis, part in slices.items() if axis in sizes}
        chunk_count = math.prod(-((part.start - part.stop) // chunk_sizes[axis]) for axis, part in slices.items())
        if chunk_count > _MAX_CHUNKS_PER_READ:
            raise ImageError(
                f"The read spans {chunk_count:,} chunks of shape {array.chunks}, and the limit is "
                f"{_MAX_CHUNKS_PER_READ:,}. Pass a smaller box, or save the store with larger chunks."
            )
        index = tuple(
            slices.get(axis, coordinates.get(axis, 0) * size // self.stack_sizes.get(axis, 1))
            for axis, size in sizes.items()
        )
        stored_axes = [axis for axis in self._axes if axis in slices]
        pixels = array[index].transpose([stored_axes.index(axis) for axis in slices])
        return Image(
            pixels,
            separate_channels=not self.is_rgb,
            pixel_size=self.pixel_size,
            stored_channel_names=self.channel_names,
        )

    @property
    def pixel_size(self) -> PixelSize | None:
        x, y = self.steps.get("X"), self.steps.get("Y")
        return create_pixel_size(x.value, y.value, x.unit, y.unit) if x and y else None

    def _name_axes(self, shape: Sequence[int]) -> dict[str, int]:
        return dict(zip(self._axes, shape, strict=True))


class OmeZarrSource(MultiSeriesSource):
    """The OME-Zarr store `directory`. Each image of a collection, and each field of a plate's wells, is a series."""

    is_thread_safe = True

    def __init__(self, directory: Path) -> None:
        with IMPORT_LOCK:
            from segstudio.io.images.decoders.zarr_store import ZarrStore

        self._images = _list_images(ZarrStore(directory))
        if not self._images:
            raise ImageError("It is a Zarr store without the multiscales metadata of OME-Zarr. Convert it to OME-Zarr.")
        self.layout = PlaneLayout(tuple(image.stack_sizes for image in self._images))

    def read_header(self, index: int = 0) -> ImageHeader:
        return self._get_image(index).header

    def get_series_names(self) -> tuple[str, ...]:
        return tuple(image.name for image in self._images)

    def get_axis_steps(self, index: int) -> dict[str, AxisStep]:
        return self._get_image(index).steps

    def get_channel_names(self, index: int) -> tuple[str, ...]:
        return self._get_image(index).channel_names

    def get_pixel_size(self, index: int) -> PixelSize | None:
        return self._get_image(index).pixel_size

    def get_level_shapes(self, index: int) -> tuple[tuple[int, int], ...]:
        image = self._get_image(index)
        return tuple(image.get_plane_shape(level.shape) for level in image.levels)

    def get_tile_shape(self, index: int) -> tuple[int, int]:
        image = self._get_image(index)
        return image.get_plane_shape(image.array.chunks)

    def is_tiled(self, index: int) -> bool:
        height, width = self.read_header(index).shape
        tile_height, tile_width = self.get_tile_shape(index)
        return tile_height < height or tile_width < width

    def read_plane(self, index: int, level: int = 0, box: PixelBox | None = None) -> Image:
        return self._get_image(index).read_plane(self.layout.get_coordinates(index), level, box)

    def _get_image(self, index: int) -> _MultiscaleImage:
        return self._images[self.layout.locate_plane(index)[0]]


def _list_images(store: ZarrStore) -> list[_MultiscaleImage]:
    """Return the images of `store`, without a slide's label and macro images."""
    attributes = store.read_attributes("") if store.has_group("") else {}
    if "multiscales" in attributes:
        return [_MultiscaleImage(store, "", attributes)]
    if "plate" in attributes:
        well_paths = [well["path"] for well in attributes["plate"]["wells"]]
        paths = [
            f"{well_path}/{field['path']}"
            for well_path in well_paths
            for field in store.read_attributes(well_path)["well"]["images"]
        ]
    elif "bioformats2raw.layout" in attributes:
        listed_paths = store.read_attributes("OME").get("series") if store.has_group("OME") else None
        paths = listed_paths or list(takewhile(store.has_group, map(str, count())))
    else:
        return []
    images = [_MultiscaleImage(store, path, store.read_attributes(path)) for path in paths]
    if "plate" in attributes:
        for image, path in zip(images, paths, strict=True):
            image.name = path
    return [image for image in images if not is_associated_image_name(image.name)] or images


def _detect_directory(directory: Path) -> bool:
    """Return whether `directory` has the attributes of an image, or is a Zarr store by its name and its metadata."""
    path = next((directory / name for name in _METADATA_FILE_NAMES if (directory / name).is_file()), None)
    if path is None or directory.suffix.lower() == ".zarr":
        return path is not None
    with open_regular_file(path) as file:
        return bool(_IMAGE_KEY_PATTERN.search(file.read(_DETECT_BYTES)))


def _reject_metadata_file(_file: BinaryIO) -> NoReturn:
    raise ImageError("It is the metadata of a Zarr store. Open the folder that contains it.")


OME_ZARR_READER = ImageReader(
    "OME-Zarr",
    (),
    lambda path, _prefix: path.name in _METADATA_FILE_NAMES,
    _reject_metadata_file,
    detect_directory=_detect_directory,
    open_directory=OmeZarrSource,
)
