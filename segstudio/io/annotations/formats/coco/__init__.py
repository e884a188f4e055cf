"""COCO: instances in both directions, with one JSON file for each split. Results and panoptic files are only read."""

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.formats.coco.reader import is_coco, read_annotations
from segstudio.io.annotations.formats.coco.results import is_results_list
from segstudio.io.annotations.formats.coco.writer import encode_index, get_imported_name

FORMAT = AnnotationFormat(
    "COCO",
    "One JSON file of exact polygons, for Detectron2, MMDetection, CVAT and most others.",
    read_annotations,
    encode_index=encode_index,
    suffixes=(".json",),
    detect=lambda file: is_coco(file.json) or is_results_list(file.json),
    get_image_directory=lambda split: f"images/{split or 'default'}",
    index_needs_objects=True,
    matches_by_stem=False,
    supported_options=("polygons", "simplify", "boxes"),
    stores_vertices=True,
    get_imported_name=get_imported_name,
)
