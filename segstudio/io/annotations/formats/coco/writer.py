"""Writing the COCO instances file of each split."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import itemgetter

from segstudio.core.errors import ExportError
from segstudio.core.geometry import MASK_GEOMETRY
from segstudio.core.json_object import JsonObject
from segstudio.io.annotations.base import ClassMask, EncodedFiles, ExportImage, WriteOptions
from segstudio.io.annotations.formats.coco.fields import Record, get_fields, get_record
from segstudio.io.annotations.formats.coco.ids import CategoryTable, IdSequence, RecordId, select_header
from segstudio.io.annotations.formats.coco.objects import create_annotation
from segstudio.io.annotations.formats.coco.shapes import encode_shapes
from segstudio.io.annotations.parsing import encode_json, encode_json_quickly


def encode_index(images: Iterable[ExportImage], options: WriteOptions) -> EncodedFiles:
    """Yield the JSON file of each split in chunks. Raise ExportError if the stored COCO fields are malformed."""
    try:
        yield from _encode_files(images, options)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise ExportError(
            f"The COCO fields that the project stores are malformed ({error!r}). "
            "Import the COCO file into a new project, or choose another format."
        ) from error


def _encode_files(images: Iterable[ExportImage], options: WriteOptions) -> EncodedFiles:
    """Yield the chunks of each split's file.

    The annotations are streamed one image at a time. Those of an imported COCO data set are buffered instead, to
    restore their order and to reserve their ids.
    """
    is_imported = bool(get_fields(options.source_fields))
    buffered_images = list(images) if is_imported else []
    image_ids = IdSequence(get_record(image.source_fields).get("id") for image in buffered_images)
    annotation_ids = IdSequence(
        get_record(class_mask.source_fields).get("id")
        for image in buffered_images
        for class_mask in (*image.objects, *image.empty_objects)
    )
    files: dict[str, _InstancesFile] = {}
    for image in buffered_images or images:
        if image.split not in files:
            files[image.split] = _InstancesFile(image.split, options, image_ids, annotation_ids)
            yield files[image.split].path, b'{"annotations":['
        file = files[image.split]
        file.add_image(image)
        if not is_imported:
            yield file.path, file.flush_annotations()
    for file in files.values():
        yield file.path, file.flush_annotations() + file.encode_remainder()


class _InstancesFile:
    """The file of one split. Ids are unique within it, and `image_ids` and `annotation_ids` generate the new ones."""

    def __init__(self, split: str, options: WriteOptions, image_ids: IdSequence, annotation_ids: IdSequence) -> None:
        self.path = f"annotations/instances_{split or 'default'}.json"
        self._options = options
        self._header = select_header(split, options)
        self._categories = CategoryTable(split, options)
        self._image_ids = image_ids
        self._annotation_ids = annotation_ids
        self._used_image_ids = set[str]()
        self._used_annotation_ids = set[str]()
        self._indexed_images: list[tuple[float, Record]] = []
        self._indexed_annotations: list[tuple[float, bytes]] = []
        self._has_flushed_annotations = False

    def add_image(self, image: ExportImage) -> None:
        """Add the record of `image`, and buffer its annotations."""
        imported_record = get_record(image.source_fields)
        image_id = self._image_ids.allocate_id(imported_record.get("id"), self._used_image_ids)
        record = imported_record | {"id": image_id, "file_name": image.name}
        for key, value in {"width": image.shape[1], "height": image.shape[0]}.items():
            if record.get(key) != value:
                record[key] = value
        if image.plane or record.get("plane"):
            record["plane"] = image.plane
        self._indexed_images.append((_get_index(image.source_fields), record))
        self._add_annotations(image.objects, image, image_id)
        if not self._options.boxes:
            empty_objects = [class_mask for class_mask in image.empty_objects if get_fields(class_mask.source_fields)]
            self._add_annotations(empty_objects, image, image_id)

    def flush_annotations(self) -> bytes:
        """Return the buffered annotations as the next items of the JSON array, and clear the buffer."""
        items = [text for _, text in sorted(self._indexed_annotations, key=itemgetter(0))]
        separator = b"," * (self._has_flushed_annotations and bool(items))
        self._has_flushed_annotations |= bool(items)
        self._indexed_annotations.clear()
        return separator + b",".join(items)

    def encode_remainder(self) -> bytes:
        """Return the rest of the file after its last annotation."""
        images = [record for _, record in sorted(self._indexed_images, key=itemgetter(0))]
        fields = self._header | {"images": images, "categories": self._categories.records}
        fields.pop("annotations", None)
        return b"]," + encode_json(fields)[1:]

    def _add_annotations(self, objects: Sequence[ClassMask], image: ExportImage, image_id: RecordId) -> None:
        # Sorted, so that the file lists an image's objects in the order of their numbers.
        indices = sorted(_get_index(class_mask.source_fields) for class_mask in objects)
        shapes = encode_shapes(objects, image.shape, self._options)
        for index, class_mask, shape in zip(indices, objects, shapes, strict=True):
            if (category_id := self._categories.find_category_id(class_mask)) is None:
                continue
            imported_id = get_record(class_mask.source_fields).get("id")
            annotation_id = self._annotation_ids.allocate_id(imported_id, self._used_annotation_ids)
            ids = {"id": annotation_id, "image_id": image_id, "category_id": category_id}
            # msgspec formats float exponents differently, and only these three members can hold floats.
            is_integral = (
                not (class_mask.source_fields or class_mask.attributes) and class_mask.geometry == MASK_GEOMETRY
            )
            encode = encode_json_quickly if is_integral else encode_json
            self._indexed_annotations.append((index, encode(create_annotation(class_mask, ids, shape))))


def get_imported_name(image: ExportImage) -> str:
    """Return the `file_name` that `image` was imported with, or ""."""
    with suppress(AttributeError):  # `encode_index` reports malformed fields.
        return str(get_record(image.source_fields).get("file_name", ""))
    return ""


def _get_index(source_fields: JsonObject) -> float:
    """Return the index of a record in its imported file, or infinity for a new record."""
    index = get_fields(source_fields).get("index")
    return math.inf if index is None else int(index)
