"""CVAT for images 1.1: one XML file with the labels and every image's shapes."""

import re

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.file_probe import FileProbe, prefix_errors
from segstudio.io.annotations.formats.cvat.reader import read_annotations
from segstudio.io.annotations.formats.cvat.writer import encode_index

_DETECTION_BYTES = 1024


def _is_cvat(file: FileProbe) -> bool:
    """Return whether the root element is `annotations`. That of a PASCAL VOC file is `annotation`."""
    with prefix_errors(file.path):
        if not file.path.is_file():
            return False
        with file.path.open("rb") as stream:
            return re.search(rb"<annotations[\s>]", stream.read(_DETECTION_BYTES)) is not None


FORMAT = AnnotationFormat(
    "CVAT for images",
    "One XML file with masks, polygons, boxes and attributes, to go on editing in CVAT.",
    read_annotations,
    encode_index=encode_index,
    suffixes=(".xml",),
    detect=_is_cvat,
    index_needs_objects=True,
    matches_by_stem=False,
    ignores_exif=False,
    stores_vertices=True,
)
