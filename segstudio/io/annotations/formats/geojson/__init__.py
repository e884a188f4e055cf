"""GeoJSON as QuPath reads and writes it: a file for each image, in pixels."""

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.formats.geojson.reader import SUFFIXES, is_geojson, read_annotations
from segstudio.io.annotations.formats.geojson.writer import encode_image

FORMAT = AnnotationFormat(
    "GeoJSON",
    "Exact outlines with their classes, for QuPath and shapely.",
    read_annotations,
    encode_image,
    suffixes=SUFFIXES,
    detect=lambda file: file.path.suffix.lower() == ".geojson" or is_geojson(file.json),
    supported_options=("simplify",),
    stores_vertices=True,
    reads_deep_images=True,
    annotates_slides=True,
)
