"""Label images, PNG or TIFF, in which a value is an object or a class."""

from dataclasses import replace
from functools import partial

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.formats.label_images import reader, writer
from segstudio.io.labels.formats import LABEL_IMAGE_FORMATS

FORMATS = {
    name: AnnotationFormat(
        f"Label images ({file_format.title})",
        file_format.object_summary,
        partial(reader.read_annotations, name, file_format.suffixes),
        partial(writer.encode_image, file_format),
        partial(writer.encode_index, file_format),
        suffixes=file_format.suffixes,
        supported_options=("by_class",),
        flattens_overlaps=True,
        is_label_image=True,
        stores_pixel_size=file_format.stores_pixel_size,
    )
    for name, file_format in LABEL_IMAGE_FORMATS.items()
}
# Its files are detected as "png", which reads both kinds.
FORMATS["png-palette"] = replace(FORMATS["png-palette"], suffixes=())
# Cellpose looks for each image's labels beside it, and normalises any bit depth.
FORMATS["tiff"] = replace(FORMATS["tiff"], get_image_directory=lambda split: split, reads_deep_images=True)
