"""DAVIS: a directory of frames and one of palette masks for each sequence, whose values are constant along a track."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from segstudio.io.annotations.base import AnnotationFormat, ExportImage, WriteOptions
from segstudio.io.annotations.formats.davis import reader, writer


def _specialize_format(images: Sequence[ExportImage], _: WriteOptions) -> AnnotationFormat:
    return replace(FORMAT, encode_image=partial(writer.encode_image, values=writer.assign_track_values(images)))


FORMAT = AnnotationFormat(
    "DAVIS",
    "Frames and masks by sequence, with a value for each track, to train video segmentation.",
    reader.read_annotations,
    writer.encode_image,
    writer.encode_index,
    detect_directory=lambda directory, _: reader.is_data_set(directory),
    get_image_directory=lambda _: reader.IMAGE_DIRECTORY,
    flattens_overlaps=True,
    matches_by_stem=False,
    image_suffixes=(".jpg",),
    specialize=_specialize_format,
    groups_sequences=True,
)
