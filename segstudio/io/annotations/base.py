"""The interface of an annotation format, and the records that it writes and reads.

A format keeps what SegStudio does not interpret in `source_fields`, as `{format_name: {...}}`. A project stores them
and gives them back on export, so that an import and an export in one format change nothing.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask
from segstudio.core.pixel_size import PixelSize
from segstudio.core.records import ImageRecord, ObjectClass
from segstudio.io.annotations.file_probe import FileProbe
from segstudio.io.annotations.split_names import parse_split_name
from segstudio.io.annotations.stack_planes import AxisSizes, StackPlane

ImageShape = tuple[int, int]
"""Height and width."""
EncodedFiles = Iterator[tuple[str, bytes]]
"""Paths relative to the output directory, with their content. A repeated path is appended to."""
AttributeChoices = Mapping[str, Sequence[str]]
"""The options of each choice attribute of one class, by attribute name."""

DEFAULT_CLASS_NAME = "object"
"""The class name of an imported object whose file states none."""
PLANE_STEM_PATTERN = re.compile(r"(.+)_plane(\d{1,9})")
"""Matches a file stem that ends in a plane index. The groups are the image's stem and the index."""


class ClassMask(NamedTuple):
    """One object: its pixels and its class."""

    mask: Mask
    class_name: str
    number: int
    """Its position among its image's objects, from 1."""
    geometry: Geometry = MASK_GEOMETRY
    attributes: JsonObject = EMPTY_JSON
    """Flags, numbers and texts by name. Shared between formats are "occluded", "crowd" and "score"."""
    track_id: int | None = None
    source_fields: JsonObject = EMPTY_JSON
    """Imported fields that stay valid when the shape is edited, such as the original id."""
    z_order: int = 0
    """Where objects overlap, the one with the larger value is in front, and among equals the smaller object."""
    object_id: int | None = None
    """Its id in the exporting project, by which reports name it. None for a region or an imported object."""

    @classmethod
    def from_array(cls, pixels: Array, class_name: str, number: int) -> ClassMask:
        """Create an object from the non-zero `pixels` of an (H, W) array that covers the whole image."""
        return cls(Mask.from_array(np.asarray(pixels, bool)), class_name, number)

    def to_array(self, shape: ImageShape) -> Bools:
        """Return the object as a boolean array that covers the whole image, of `shape`."""
        return self.mask.to_array((0, 0, shape[1], shape[0]))


class ExportImage(NamedTuple):
    """One image of an export, with its objects."""

    name: str
    """Its path within the image directory."""
    stem: str
    """The path of its annotation files without a suffix, unique within the export."""
    shape: ImageShape
    objects: Sequence[ClassMask]
    split: str = ""
    """Usually "train", "val" or "test", or empty if the export is not split."""
    plane: int = 0
    pixel_size: PixelSize | None = None
    """Reliable only for a format with `stores_pixel_size`."""
    relative_path: str = ""
    """The path from the output directory to the image."""
    attributes: JsonObject = EMPTY_JSON
    source_fields: JsonObject = EMPTY_JSON
    empty_objects: Sequence[ClassMask] = ()
    """Imported shapes without pixels, such as points and lines. Only the format that read one writes it again."""
    stack_plane: StackPlane | None = None
    """Its position in the original file, if that has several planes. Unlike `plane`, a copy does not reset it."""
    original_name: str = ""
    """For a copy, the original's path within the image directory."""
    source_stem: str = ""
    """The stem that it would have in any other format, if its format has `groups_sequences`."""

    @property
    def title(self) -> str:
        """The name by which the user knows the image, for messages."""
        return self.original_name or self.name


class WriteOptions(NamedTuple):
    """The classes of an export, and the user's choices among the format's `supported_options`."""

    class_colours: Mapping[str, int]
    """Every class name in order, with its colour as 0xRRGGBB."""
    by_class: bool = False
    polygons: bool = False
    simplify: float = 0
    boxes: bool = False
    """Whether to write only bounding boxes, for training a detector."""
    class_fields: Mapping[str, JsonObject] = EMPTY_JSON
    """The `source_fields` of each class, by its name."""
    source_fields: JsonObject = EMPTY_JSON
    """The imported fields of the whole data set."""
    max_track_id: int = 0
    """The largest track id in the export."""
    attribute_choices: Mapping[str, AttributeChoices] = EMPTY_JSON
    """By class name."""


class ProjectRecords(NamedTuple):
    """The classes and images of the importing project, whose `source_fields` can resolve the ids in a file."""

    classes: Sequence[ObjectClass] = ()
    images: Sequence[ImageRecord] = ()


class ReadOptions(NamedTuple):
    """The user's choices for reading annotations."""

    by_class: bool = False
    """Whether the values of a label image are classes instead of objects."""
    class_list_path: Path | None = None
    """The file with the class names, if the user chose one."""
    project_records: ProjectRecords = ProjectRecords()
    needs_source_fields: bool = True
    """If false, a reader may omit the `source_fields` of objects and geometries, as for the read-back of an export."""
    needs_vertices: bool = True
    """If false, a reader may omit the `geometry` of objects."""


class ImportEntry(NamedTuple):
    """The annotations of one image. They are decoded only once the image's shape is known."""

    image_names: Sequence[str]
    """Candidate names or stems of the image, the likeliest first. They are matched, and never opened."""
    source_path: str
    """The annotation file."""
    shape: ImageShape | None
    """The image's shape, if the file states it."""
    read_objects: Callable[[ImageShape, list[str]], list[ClassMask]]
    """Decodes the objects for an image of that shape, and appends a warning to the list for whatever it skips.

    An object with an empty mask and with `source_fields` is stored as one of the image's `empty_objects`.
    """
    plane: int | None = None
    split: str = ""
    """The image's split, as the file or its directory states it."""
    attributes: JsonObject = EMPTY_JSON
    source_fields: JsonObject = EMPTY_JSON
    split_by_plane: Callable[[AxisSizes], Mapping[int, ImportEntry]] | None = None
    """For a file whose shapes state their own positions: returns an entry for each annotated plane index."""
    has_generic_name: bool = False
    """Whether its file has a program's default name, so that it matches the only image of its directory or project."""


class ParsedAnnotations(NamedTuple):
    """What a format read from a file or a directory."""

    entries: list[ImportEntry]
    class_colours: Mapping[str, int | None]
    """The declared classes, each with its colour as 0xRRGGBB if it has one."""
    mask_paths: Sequence[Path] = ()
    """The format's own image files, which must not be mistaken for annotated images."""
    class_fields: Mapping[str, JsonObject] = EMPTY_JSON
    """The `source_fields` of each class, by its name."""
    source_fields: JsonObject = EMPTY_JSON
    notes: Sequence[str] = ()
    """Sentences for the import's preview, such as where the class names came from."""
    holds_suggestions: bool = False
    """Whether the objects are a model's detections, each with a "score" attribute, to be imported as suggestions."""
    attribute_choices: Mapping[str, AttributeChoices] = EMPTY_JSON
    """By class name. The import defines those that the class lacks."""


class AmbiguousClassListError(AnnotationError):
    """Several files could hold the class names. `candidate_paths` lists them for the user to choose from."""

    def __init__(self, message: str, candidate_paths: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.candidate_paths = candidate_paths


def _encode_nothing(*_: object) -> EncodedFiles:
    return iter(())


@dataclass(frozen=True)
class AnnotationFormat:
    """How to detect, read and write one annotation format. Every export is read back with `read`, and compared."""

    title: str
    summary: str
    read: Callable[[Path, ReadOptions], ParsedAnnotations]
    """Parses a file or a directory."""
    encode_image: Callable[[ExportImage, WriteOptions], EncodedFiles] = _encode_nothing
    """Yields the files of one image. The first is the `source_path` of its entry when it is read back."""
    encode_index: Callable[[Iterable[ExportImage], WriteOptions], EncodedFiles] = _encode_nothing
    """Yields the files that cover all images. It may iterate over the images only once."""
    suffixes: tuple[str, ...] = ()
    """The lower-case suffixes of its files, each with its dot."""
    detect: Callable[[FileProbe], bool] | None = None
    """Tests a file that has one of `suffixes`. None accepts every such file that no other format's `detect` does."""
    detect_directory: Callable[[Path, Sequence[FileProbe]], bool] | None = None
    """Tests a directory, given its files that have one of `suffixes`. None tests one file of each subdirectory."""
    get_image_directory: Callable[[str], str] = lambda split: join_relative_path("images", split)
    """Returns the subdirectory for the copied images of a split."""
    supported_options: Sequence[str] = ()
    """Those of "by_class", "polygons", "simplify" and "boxes" that it implements."""
    index_needs_objects: bool = False
    """Whether `encode_index` reads `ExportImage.objects`, which a batch must then keep."""
    flattens_overlaps: bool = False
    """Whether it assigns each pixel to at most one object."""
    is_label_image: bool = False
    """Whether its files are plain label images, which ground truth reads directly and detection tries last."""
    stores_pixel_size: bool = False
    matches_by_stem: bool = True
    """Whether its consumers find an annotation's image by the stem of the annotation file."""
    ignores_exif: bool = True
    """Whether its usual consumers ignore an image's EXIF orientation."""
    stores_vertices: bool = False
    """Whether it writes an object's own vertices. Otherwise a receipt names them as not stored."""
    image_suffixes: Sequence[str] = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
    """The image files that its consumers open. Another image is converted to the first lossless one, or the first."""
    reads_deep_images: bool = False
    """Whether its consumers read images of more than 8 bits or 3 channels correctly."""
    needs_validation_split: bool = False
    """Whether its consumers cannot train without a validation split, so that an export creates one by default."""
    keeps_imported_splits: bool = False
    """Whether a data set that was imported in this format is exempt from `needs_validation_split`."""
    partial_export_note: str = ""
    """A warning for an export that covers only some of a directory's images."""
    specialize: Callable[[Sequence[ExportImage], WriteOptions], AnnotationFormat] | None = None
    """Returns the format for one export, if an image's encoding depends on the other images. Ignored for plug-ins."""
    get_imported_name: Callable[[ExportImage], str] = lambda image: ""
    """Returns the unchecked path that an imported file gave for an image, or "". A copy keeps it where that is safe."""
    groups_sequences: bool = False
    """Whether each `ExportImage.stem` must be "<sequence>/<frame>", with at most one object for each track id."""
    annotates_slides: bool = False
    """Whether its consumers open the original slide, which an export then neither copies nor cuts into tiles."""


def get_split_role(split: str) -> str:
    """Return "train", "val" or "test" for a variant such as "train2017" or "valid", and otherwise `split`."""
    return parse_split_name(split, allow_suffix=True) or split


def join_relative_path(*parts: str) -> str:
    """Join the non-empty `parts` into a relative path."""
    return "/".join(filter(None, parts))
