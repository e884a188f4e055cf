"""LabelMe: a JSON file for each image."""

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.formats.labelme.reader import is_labelme, read_annotations
from segstudio.io.annotations.formats.labelme.writer import encode_image

FORMAT = AnnotationFormat(
    "LabelMe",
    "A JSON file for each image, to go on editing in LabelMe or, as polygons, in X-AnyLabeling.",
    read_annotations,
    encode_image,
    suffixes=(".json",),
    detect=lambda file: is_labelme(file.json),
    get_image_directory=lambda split: split,
    supported_options=("polygons", "simplify"),
    matches_by_stem=False,
    ignores_exif=False,
    stores_vertices=True,
    image_suffixes=(".jpg", ".jpeg", ".png"),
)
