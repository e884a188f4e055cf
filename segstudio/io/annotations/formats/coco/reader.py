"""Reading COCO files into import entries."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from segstudio.core.errors import AnnotationError
from segstudio.io.annotations.base import ClassMask, ImageShape, ImportEntry, ParsedAnnotations, ReadOptions
from segstudio.io.annotations.decode_budget import DecodeBudget, decode_in_batches
from segstudio.io.annotations.file_probe import FileProbe, prefix_errors
from segstudio.io.annotations.formats.coco import panoptic
from segstudio.io.annotations.formats.coco.fields import Record, parse_class_name, wrap_fields
from segstudio.io.annotations.formats.coco.objects import create_object, number_objects
from segstudio.io.annotations.formats.coco.results import find_reference_file, find_stored_names, is_results_list
from segstudio.io.annotations.formats.coco.shapes import decode_shapes
from segstudio.io.annotations.parsing import list_annotation_files, parse_image_shape, parse_text
from segstudio.io.annotations.split_names import parse_split_name

_SUBSET_FILE_PATTERN = re.compile(r"(?:instances|person_keypoints|panoptic)_([\w -]{1,64})")


def is_coco(data: Any) -> bool:
    """Return whether the parsed JSON `data` has the top-level keys of a COCO file."""
    return isinstance(data, dict) and "images" in data and "annotations" in data


def read_annotations(path: Path, options: ReadOptions) -> ParsedAnnotations:
    """Return an entry for each image that the COCO file `path`, or the COCO files below it, annotate."""
    collector = _EntryCollector(options)
    for file in _select_files(path):
        if is_results_list(file.json):
            collector.add_results(file)
        else:
            with prefix_errors(file.path):
                collector.add_document(file.path, file.json, _infer_split(file.path))
    return ParsedAnnotations(
        collector.entries,
        dict.fromkeys(collector.categories),
        collector.mask_paths,
        {name: wrap_fields({"categories": records}) for name, records in collector.categories.items() if records},
        wrap_fields(collector.headers),
        collector.notes,
        collector.has_scored_results,
    )


def _select_files(path: Path) -> list[FileProbe]:
    """Return the file `path`, or the files of one kind below it, since each kind annotates the same images again."""
    files = [FileProbe(file) for file, _ in list_annotation_files(path, (".json",))]
    if not path.is_dir():
        return files
    files = [file for file in files if file.path.name.startswith("instances")] or files
    documents = [file for file in files if is_coco(file.json) and not file.path.name.startswith("captions")]
    return documents or [file for file in files if is_results_list(file.json)]


def _infer_split(file: Path) -> str:
    """Return the split that the name of `file` or of its directory states, or "".

    CVAT and Datumaro write a subset of any name as `annotations/instances_<subset>.json`.
    """
    directory = file.absolute().parent
    is_in_annotations = directory.name == "annotations"
    if len(split_names := list(filter(None, map(parse_split_name, re.findall("[a-z]+", file.stem.lower()))))) == 1:
        return split_names[0]
    if is_in_annotations and (match := _SUBSET_FILE_PATTERN.fullmatch(file.stem)) and match[1] != "default":
        return match[1]
    return parse_split_name((directory.parent if is_in_annotations else directory).name.rstrip("0123456789"))


class _EntryCollector:
    """Accumulates the entries, categories and top-level fields of several COCO files."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self.entries: list[ImportEntry] = []
        self.categories: dict[str, list[Record]] = defaultdict(list)
        """The category records by class name."""
        self.headers: Record = {}
        """The top-level fields by split."""
        self.mask_paths: list[Path] = []
        self.notes: list[str] = []
        self.has_scored_results = False

    def add_document(self, file: Path, data: Record, split: str, only_annotated: bool = False) -> None:
        """Add the images of the COCO document `data`, or with `only_annotated` those that have an annotation."""
        categories = _index_by_id(data["categories"], "categories")
        class_names = {record_id: parse_class_name(category) for record_id, category in categories.items()}
        known_records = {name: list(self.categories[name]) for name in class_names.values()}
        for record_id, name in class_names.items():
            if categories[record_id] not in known_records[name]:
                self.categories[name].append(categories[record_id])
        self.headers.setdefault(split, data | {"images": None, "annotations": None})
        images = _index_by_id(data["images"], "images")
        annotations = _group_by_image(data["annotations"], images)
        read_objects: Callable[..., list[ClassMask]] = partial(_read_objects, file, self._options)
        if panoptic.is_panoptic(data):
            id_images = panoptic.list_id_images(file)
            self.mask_paths += id_images.values()
            read_objects = partial(panoptic.read_segments, file, id_images)
        for index, (record_id, image) in enumerate(images.items()):
            if only_annotated and not annotations[record_id]:
                continue
            plane = image.get("plane")
            entry = ImportEntry(
                [_parse_file_name(image)],
                str(file),
                parse_image_shape(image.get("height"), image.get("width")),
                partial(read_objects, annotations[record_id], class_names),
                None if plane is None else int(plane),
                split,
                source_fields=wrap_fields({"record": image, "index": index}),
            )
            self.entries.append(entry)

    def add_results(self, file: FileProbe) -> None:
        """Add the images that have a detection in the results `file`."""
        with prefix_errors(file.path):
            image_ids = dict.fromkeys(parse_text(result["image_id"], "image_id") for result in file.json)
            category_ids = dict.fromkeys(parse_text(result["category_id"], "category_id") for result in file.json)
        self.has_scored_results |= any("score" in result for result in file.json)
        reference = find_reference_file(file.path, set(image_ids), set(category_ids), self._options)
        if reference:
            with prefix_errors(file.path):
                data = reference.json | {"annotations": file.json}
                self.add_document(file.path, data, _infer_split(reference.path), only_annotated=True)
            self.notes.append(f"The image and class names for {file.path.name} come from {reference.path.name}.")
            return
        stored_names = find_stored_names(file.path, set(image_ids), set(category_ids), self._options.project_records)
        image_keys, class_names = stored_names or ({}, {name: f"category {name}" for name in category_ids})
        self.notes.append(
            f"The image and class names for {file.path.name} come from the ids of an earlier import."
            if stored_names
            else f"No COCO file beside {file.path.name} lists its ids, and the project has not imported them, so "
            "images are matched by numeric file name and the classes are named by category_id. To resolve the ids, "
            "put the data set's COCO file beside it, or give that file as the class list."
        )
        for image_id, annotations in _group_by_image(file.json, image_ids).items():
            image_key = image_keys.get(image_id)
            entry = ImportEntry(
                [image_key.path] if image_key else _list_padded_stems(image_id),
                str(file.path),
                None,
                partial(_read_objects, file.path, self._options, annotations, class_names),
                image_key.plane if image_key else None,
            )
            self.entries.append(entry)


def _list_padded_stems(image_id: str) -> list[str]:
    """Return `image_id` and its zero-padded forms. The original data set pads it to 12 digits in a file name."""
    return list(dict.fromkeys(image_id.zfill(width) for width in (0, *range(12, 1, -1))))


def _parse_file_name(image: Record) -> str:
    """Return the `file_name` of `image`, or the last component of its `coco_url`, which LVIS gives instead."""
    if "file_name" not in image and "coco_url" in image:
        return parse_text(image["coco_url"], "coco_url").rpartition("/")[2]
    return parse_text(image["file_name"], "file_name")


def _index_by_id(records: Sequence[Record], section_name: str) -> dict[str, Record]:
    """Return `records` by id. Raise AnnotationError, naming `section_name`, if an id is repeated."""
    records_by_id = {str(record["id"]): record for record in records}
    if len(records_by_id) < len(records):
        [(repeated_id, _)] = Counter(str(record["id"]) for record in records).most_common(1)
        raise AnnotationError(f"several of its {section_name} have the id {repeated_id}.")
    return records_by_id


def _group_by_image(annotations: Sequence[Record], images: Mapping[str, object]) -> dict[str, list[tuple[int, Record]]]:
    """Return for each id in `images` its annotations, each with its index in `annotations`."""
    groups: dict[str, list[tuple[int, Record]]] = {image_id: [] for image_id in images}
    for index, annotation in enumerate(annotations):
        if (group := groups.get(str(annotation["image_id"]))) is None:
            raise AnnotationError(
                f"annotation {annotation.get('id', index + 1)}: "
                f"image_id {annotation['image_id']} is not listed in images."
            )
        group.append((index, annotation))
    return groups


def _read_objects(
    file: Path,
    options: ReadOptions,
    annotations: list[tuple[int, Record]],
    class_names: Mapping[str, str],
    image_shape: ImageShape,
    _: list[str],
) -> list[ClassMask]:
    """Decode the indexed `annotations` of one image.

    `class_names` maps category ids to names. Crowd annotations are included, since CVAT marks every mask as a crowd.
    """

    def decode_batch(batch: Sequence[tuple[int, Record]], budget: DecodeBudget) -> list[ClassMask]:
        objects = []
        shapes = decode_shapes([annotation for _, annotation in batch], image_shape, budget, options)
        for (index, annotation), (mask, geometry) in zip(batch, shapes, strict=True):
            if (class_name := class_names.get(str(annotation.get("category_id")))) is None:
                raise AnnotationError(f"its category {annotation['category_id']} is not listed.")
            objects.append(create_object(annotation, index, mask, geometry, class_name, options.needs_source_fields))
        return objects

    return number_objects(
        decode_in_batches(file, annotations, decode_batch, lambda pair: f"annotation {pair[1].get('id', pair[0] + 1)}")
    )
