"""The types and helpers that a plug-in needs. docs/plugins.md shows how to use them."""

from segstudio.core.errors import AnnotationError, ExportError, ImageError, ParameterError, SegStudioError
from segstudio.core.image import Image
from segstudio.core.image_source import ImageHeader, ImageReader, ImageSource, SingleLevelSource
from segstudio.core.merge_tree import MergeTree
from segstudio.core.parameters import Choice, File, Number, param
from segstudio.core.partition import Partition
from segstudio.core.plane_layout import AxisStep
from segstudio.engine.pipeline.method import CommonParams, FeatureParams, Method, ResourceEstimate
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import (
    AnnotationFormat,
    ClassMask,
    EncodedFiles,
    ExportImage,
    ImageShape,
    ImportEntry,
    ParsedAnnotations,
    ReadOptions,
    WriteOptions,
    join_relative_path,
)
from segstudio.io.annotations.file_probe import FileProbe
from segstudio.io.annotations.parsing import list_annotation_files

__all__ = [
    "AnnotationError",
    "AnnotationFormat",
    "AxisStep",
    "Choice",
    "ClassMask",
    "CommonParams",
    "EncodedFiles",
    "ExportError",
    "ExportImage",
    "FeatureParams",
    "File",
    "FileProbe",
    "Image",
    "ImageError",
    "ImageHeader",
    "ImageReader",
    "ImageShape",
    "ImageSource",
    "ImportEntry",
    "MergeTree",
    "Method",
    "Number",
    "ParameterError",
    "ParsedAnnotations",
    "Partition",
    "ReadOptions",
    "ResourceEstimate",
    "RunContext",
    "SegStudioError",
    "SingleLevelSource",
    "WriteOptions",
    "join_relative_path",
    "list_annotation_files",
    "param",
]
