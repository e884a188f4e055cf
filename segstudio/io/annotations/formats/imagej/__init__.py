"""ImageJ's ROI Manager: a zip of ROIs for each image."""

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.formats.imagej.reader import SUFFIXES, contains_rois, read_annotations
from segstudio.io.annotations.formats.imagej.writer import encode_image

FORMAT = AnnotationFormat(
    "ImageJ ROIs",
    "A zip for the ROI Manager of ImageJ and Fiji, with exact outlines.",
    read_annotations,
    encode_image,
    suffixes=SUFFIXES,
    detect_directory=lambda _, files: any(contains_rois(file.path) for file in files),
    supported_options=("simplify",),
    stores_vertices=True,
    reads_deep_images=True,
    annotates_slides=True,
)
