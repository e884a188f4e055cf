"""YOLO: a text file for each image, with a polygon or a box on each line."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from segstudio.io.annotations.base import AnnotationFormat, ExportImage, WriteOptions
from segstudio.io.annotations.formats.yolo.reader import detect_directory, read_annotations
from segstudio.io.annotations.formats.yolo.writer import choose_line_layout, encode_image, encode_index


def _specialize_format(images: Sequence[ExportImage], options: WriteOptions) -> AnnotationFormat:
    """Return the format with one line layout for all `images`, since Ultralytics rejects a mixture."""
    layout = choose_line_layout(images, options)
    return replace(
        FORMAT,
        encode_image=partial(encode_image, layout=layout),
        encode_index=partial(encode_index, layout=layout),
    )


FORMAT = AnnotationFormat(
    "YOLO",
    "A polygon or a box for each object, for Ultralytics. Separate parts are joined by thin lines.",
    read_annotations,
    encode_image,
    encode_index,
    suffixes=(".yaml", ".yml", ".names", ".labels", ".txt"),
    detect_directory=detect_directory,
    supported_options=("simplify", "boxes"),
    ignores_exif=False,
    stores_vertices=True,
    # Ultralytics reads a grey TIFF with one channel, where its models expect three.
    image_suffixes=(".jpg", ".jpeg", ".png", ".bmp", ".webp"),
    needs_validation_split=True,
    specialize=_specialize_format,
    partial_export_note=(
        "YOLO takes an image without a label file for an empty one, so train on the exported ones only."
    ),
)
