"""COCO results: a bare list of detections, whose image ids and category ids refer to another COCO file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from segstudio.core.errors import AnnotationError
from segstudio.core.records import ImageKey
from segstudio.io.annotations.base import AmbiguousClassListError, ProjectRecords, ReadOptions
from segstudio.io.annotations.file_probe import FileProbe
from segstudio.io.annotations.formats.coco.fields import Record, get_fields, get_record
from segstudio.io.filesystem.directories import list_files


def is_results_list(data: Any) -> bool:
    """Return whether the parsed JSON `data` is a list of COCO detections."""
    first_item = data[0] if isinstance(data, list) and data else None
    return isinstance(first_item, dict) and {"image_id", "category_id"} <= first_item.keys()


def find_reference_file(
    file: Path, image_ids: set[str], category_ids: set[str], options: ReadOptions
) -> FileProbe | None:
    """Return the COCO file that defines the `image_ids` and `category_ids` of the results `file`, or None.

    It is `options.class_list_path`, or else a file in the same directory that lists all those ids. Raise
    AmbiguousClassListError if several do, and they give an id different names.
    """
    if options.class_list_path:
        reference = FileProbe(options.class_list_path)
        if not (reference.path.suffix.lower() == ".json" and _has_id_tables(reference.json)):
            raise AnnotationError(
                f"{reference.path} is not a COCO file with images and categories, which the ids in {file} need."
            )
        return reference
    candidates = list(_find_candidates(file, image_ids, category_ids))
    if any(names != candidates[0][1] for _, names in candidates):
        paths = [reference.path for reference, _ in candidates]
        raise AmbiguousClassListError(
            f"{file}: its ids have different names in {', '.join(path.name for path in paths)}. "
            "Choose one as the class list.",
            paths,
        )
    return candidates[0][0] if candidates else None


def find_stored_names(
    file: Path, image_ids: set[str], category_ids: set[str], records: ProjectRecords
) -> tuple[dict[str, ImageKey], dict[str, str]] | None:
    """Return the project's image for each of `image_ids` and its class name for each of `category_ids`.

    Return None unless earlier imports stored all those ids. Raise AnnotationError if they stored one twice.
    """
    image_keys: dict[str, set[ImageKey]] = defaultdict(set)
    for image in records.images:
        if "id" in (record := get_record(image.source_fields)):
            image_keys[str(record["id"])].add(image.image_key)
    class_names: dict[str, set[str]] = defaultdict(set)
    for object_class in records.classes:
        for category in get_fields(object_class.source_fields).get("categories", []):
            class_names[str(category["id"])].add(object_class.name)
    if not (image_ids <= image_keys.keys() and category_ids <= class_names.keys()):
        return None
    return (
        _resolve_ids(file, "image_id", image_ids, image_keys),
        _resolve_ids(file, "category_id", category_ids, class_names),
    )


def _resolve_ids[T](file: Path, key: str, ids: set[str], candidates: Mapping[str, set[T]]) -> dict[str, T]:
    """Return the only candidate for each of `ids`, which are values of `key` in `file`."""
    if ambiguous_ids := [record_id for record_id in ids if len(candidates[record_id]) > 1]:
        raise AnnotationError(
            f"{file}: the project has imported the {key} {min(ambiguous_ids)} with several meanings. "
            "Choose the COCO file that the results refer to as the class list."
        )
    return {record_id: next(iter(candidates[record_id])) for record_id in ids}


def _has_id_tables(data: Any) -> bool:
    return isinstance(data, dict) and all(isinstance(data.get(key), list) for key in ("images", "categories"))


def _find_candidates(file: Path, image_ids: set[str], category_ids: set[str]) -> Iterator[tuple[FileProbe, object]]:
    """Yield each COCO file beside `file` that lists all the ids, with the names that it gives them."""
    for name in list_files(file.parent, (".json",), recursive=False):
        reference = FileProbe(file.with_name(name))
        with suppress(AnnotationError, KeyError, TypeError):  # An unrelated file may be malformed.
            if name != file.name and _has_id_tables(data := reference.json):
                file_names = _select_values(data["images"], image_ids, "file_name")
                yield reference, (file_names, _select_values(data["categories"], category_ids, "name"))


def _select_values(records: list[Record], ids: set[str], key: str) -> Record:
    """Return the value of `key` by id. Raise KeyError if one of `ids` is not among `records`."""
    values = {str(record["id"]): record.get(key) for record in records}
    return {record_id: values[record_id] for record_id in ids}
