"""The file formats of label images, shared by result export and by the annotation formats."""

from collections.abc import Callable, Mapping
from typing import BinaryIO, NamedTuple

from segstudio.core.arrays import Ints
from segstudio.core.pixel_size import PixelSize
from segstudio.io.labels import writers


class LabelImageFormat(NamedTuple):
    """A file format that stores one label for each pixel."""

    title: str
    ending: str
    """What follows the image's stem in the name of a written file."""
    suffixes: tuple[str, ...]
    """The suffixes of the files that an import in this format reads."""
    region_summary: str
    """The description for an export of a result's regions."""
    object_summary: str
    """The description for an export of objects."""
    write: Callable[[BinaryIO, Ints, PixelSize | None, str, Mapping[int, int]], None]
    """Takes the file, the labels, the pixel size, the legend as JSON, and the colours by label."""
    max_label: int
    stores_pixel_size: bool = False


_PALETTE_SUMMARY = "Up to 255 labels show in colour. OpenCV and scikit-image read the colours instead of the labels."
_TIFF_SUMMARY = "32-bit labels with the pixel size, for ImageJ, napari and Cellpose."

_PNG_FORMAT = LabelImageFormat(
    "PNG",
    "_labels.png",
    (".png", ".bmp", ".gif", ".npy"),
    "Each pixel holds its region's label. Up to 65,535 regions.",
    "Each pixel holds its object's number, or its class's.",
    lambda file, labels, _, legend, _colours: writers.write_label_png(file, labels, legend),
    writers.MAX_PNG_LABEL,
)

LABEL_IMAGE_FORMATS = {
    "png": _PNG_FORMAT,
    "png-palette": _PNG_FORMAT._replace(
        title="palette PNG",
        region_summary=_PALETTE_SUMMARY,
        object_summary=_PALETTE_SUMMARY,
        write=lambda file, labels, _, legend, colours: writers.write_label_png(
            file, labels, legend, writers.create_palette(colours)
        ),
    ),
    "tiff": LabelImageFormat(
        "TIFF",
        "_masks.tif",
        (".tif", ".tiff"),
        _TIFF_SUMMARY,
        _TIFF_SUMMARY,
        lambda file, labels, pixel_size, legend, _: writers.write_label_tiff(file, labels, pixel_size, legend),
        2**31 - 1,
        stores_pixel_size=True,
    ),
}
