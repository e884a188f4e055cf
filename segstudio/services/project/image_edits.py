"""Edits of a project's image records: setting their status, and handling changed, moved and deleted files."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ImageError, ProjectError, create_unknown_name_error
from segstudio.core.records import FINISHED_STATUSES, STATUS_TITLES, ImageKey, ImageRecord, ImageStatus
from segstudio.core.slide import Plane
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.project.pixel_hashes import SLIDE_HASH_PREFIX, has_pixel_hash
from segstudio.services.project.pixel_sizes import move_pixel_size
from segstudio.services.project.project import Project, Transaction


def get_image_key(project: Project, image: Plane) -> ImageKey:
    """Return the key of `image` in `project`. Raise ProjectError if its file is outside the project directory."""
    image_key = project.find_image_key(image.path, image.plane) if image.path else None
    if image_key is None:
        raise ProjectError(f"{image.path or 'The image'} is not in the project's folder, {project.image_directory}.")
    return image_key


class ImageChange(StrEnum):
    """How an image file differs from the one that was annotated."""

    SAME = "same"
    CHANGED = "changed"
    RESIZED = "resized"


def get_image_change_status(record: ImageRecord | None, image: Plane) -> ImageChange:
    """Return how `image` differs from the image that `record` describes, or SAME if `record` is None.

    A file with unchanged size and modification time is SAME, even if another decoder gives slightly different pixels.
    """
    if record is None:
        return ImageChange.SAME
    if record.shape != image.shape:
        return ImageChange.RESIZED
    is_same = (record.file_size, record.modification_time) == image.stamp or has_pixel_hash(image, record.pixel_hash)
    return ImageChange.SAME if is_same else ImageChange.CHANGED


def get_or_add_image_record(transaction: Transaction, image: Plane) -> ImageRecord:
    """Return the ImageRecord of `image`, adding one to `transaction` if none exists.

    A record that holds only suggestions for a former version of the file is updated, and they are deleted. Otherwise
    raise ProjectError if its stored shape differs from `image.shape`.
    """
    image_key = get_image_key(transaction.project, image)
    if (record := transaction.project.image_records.get(image_key)) is None:
        record = create_image_record(transaction.project.allocate_id(), image_key, image, ImageStatus.TODO)
        transaction.stage_change(None, record)
    elif (
        has_only_suggestions(transaction.project, record) and get_image_change_status(record, image) != ImageChange.SAME
    ):
        for suggestion in transaction.project.list_suggestions(record):
            transaction.stage_change(suggestion, None)
        transaction.stage_change(record, record := refresh_image_record(record, image))
    elif record.shape != image.shape:
        raise ProjectError(format_resized_message(record, image))
    return record


def has_only_suggestions(project: Project, record: ImageRecord) -> bool:
    """Return whether the image of `record` has suggestions, and the user has not begun to annotate it."""
    return bool(project.last_suggestion_ids.get(record.id)) and not project.is_started(record)


def format_resized_message(record: ImageRecord, image: Plane) -> str:
    """Return the error message for an `image` whose shape differs from that in `record`."""
    return (
        f"{image.name} is now {image.width} × {image.height}, and was annotated at "
        f"{record.width} × {record.height}. Its annotation is kept. Relink it to the original, or start afresh."
    )


def set_image_status(transaction: Transaction, image: Plane, status: str, ignores_suggestions: bool = False) -> str:
    """Set the status of `image` like `set_record_status`, adding its record if none exists.

    Unless `ignores_suggestions` is set, raise ProjectError for DONE if the image `needs_suggestion_review`.
    """
    record = get_or_add_image_record(transaction, image)
    if status == ImageStatus.DONE and not ignores_suggestions and needs_suggestion_review(transaction.project, record):
        raise ProjectError(f"{image.name} has only suggestions. Accept or reject them first, or mark it as empty.")
    return set_record_status(transaction, record, status)


def needs_suggestion_review(project: Project, record: ImageRecord) -> bool:
    """Return whether finishing the image of `record` would make it empty despite confident pending suggestions."""
    is_unlabelled = record.status not in FINISHED_STATUSES and not project.image_object_counts[record.id]
    return is_unlabelled and project.confident_suggestion_counts[record.id] > 0


def set_record_status(transaction: Transaction, record: ImageRecord, status: str) -> str:
    """Set the status of `record` and return it. DONE becomes EMPTY if the image has no objects.

    Raise ParameterError for an unknown `status`, and ProjectError for EMPTY if the image has objects.
    """
    if status not in STATUS_TITLES:
        raise create_unknown_name_error("state", status, STATUS_TITLES)
    has_objects = transaction.project.image_object_counts[record.id] > 0
    if status == ImageStatus.EMPTY and has_objects:
        name = Path(record.path).name
        raise ProjectError(f"{name} has objects, so it is not empty. Delete them, or mark it as done.")
    status = ImageStatus.EMPTY if status == ImageStatus.DONE and not has_objects else status
    transaction.stage_change(record, record._replace(status=status))
    return status


def accept_image_change(transaction: Transaction, image: Plane) -> None:
    """Update the record of `image` to match its current file. If its shape has changed, delete its objects."""
    if record := transaction.project.image_records.get(get_image_key(transaction.project, image)):
        is_resized = record.shape != image.shape
        for object_record in transaction.project.get_annotation(record).objects if is_resized else ():
            transaction.stage_change(object_record, None)
        status = ImageStatus.TODO if is_resized else record.status
        transaction.stage_change(record, refresh_image_record(record, image)._replace(status=status))


def delete_image_records(transaction: Transaction, path: str) -> None:
    """Delete the records and the objects of every plane of the image at the project-relative `path`."""
    for record in transaction.project.image_records.values():
        if record.path == path:
            transaction.stage_change(record, None)
            for object_record in transaction.project.get_annotation(record).objects:
                transaction.stage_change(object_record, None)


class RelinkCandidate(NamedTuple):
    """An image file to which annotations may be relinked."""

    path: Path
    shape: tuple[int, int]
    plane_count: int

    @classmethod
    def from_image(cls, image: Plane) -> RelinkCandidate:
        """Return the candidate for the file of `image`."""
        return cls(image.path or Path(), image.shape, image.planes)


def relink_image(transaction: Transaction, old_path: str, target: RelinkCandidate) -> ImageKey:
    """Move the annotations of every plane of `old_path` to the file `target`, and return the key of its first plane.

    Objects that were drawn on the same pixels under the new name are kept too. Changed pixels are detected later, when
    the image is opened. Raise ProjectError if `target` has another shape, too few planes, or objects on other pixels.
    """
    project, name = transaction.project, target.path.name
    if (image_key := project.find_image_key(target.path)) is None:
        raise ProjectError(
            f"{target.path} is not in the project's folder. Move or copy it into {project.image_directory}."
        )
    if not (source_records := [record for record in project.image_records.values() if record.path == old_path]):
        raise ProjectError(f"{old_path} has no annotation to relink.")
    for record in source_records:
        if record.shape != target.shape or record.plane >= target.plane_count:
            raise ProjectError(
                f"{name} is {target.shape[1]} × {target.shape[0]} with {format_count(target.plane_count, 'plane')}, "
                f"and {old_path} was {record.width} × {record.height} with {record.plane_count}. "
                "Choose the same image."
            )
        if (existing := project.image_records.get(ImageKey(image_key.path, record.plane))) and existing != record:
            existing_objects = project.get_annotation(existing).objects
            is_same_image = (existing.pixel_hash, existing.shape) == (record.pixel_hash, record.shape)
            if existing_objects and not is_same_image:
                raise ProjectError(
                    f"{name} is a different image that has objects. Delete those first, or choose another file."
                )
            for object_record in existing_objects:
                transaction.stage_change(object_record, object_record._replace(image_record_id=record.id))
            for suggestion in project.list_suggestions(existing) if is_same_image else ():
                transaction.stage_change(suggestion, suggestion._replace(image_record_id=record.id))
            transaction.stage_change(existing, None)
        transaction.stage_change(record, record._replace(path=image_key.path, plane_count=target.plane_count))
    move_pixel_size(transaction, old_path, image_key.path)
    return image_key


def find_renamed_images(
    directory: Path, missing_records: Sequence[ImageRecord], paths: Iterable[str], context: RunContext
) -> dict[str, RelinkCandidate]:
    """Return, by the path of each of `missing_records`, a file with identical pixels, where there is one.

    `paths` are the files to search, relative to `directory`. Only those whose size in bytes matches a record are
    decoded.
    """
    renamed: dict[str, RelinkCandidate] = {}
    sizes_and_planes = {(record.file_size, record.plane) for record in missing_records}
    for path in paths if missing_records else ():
        stamp = read_file_stamp(directory / path)
        for plane in [
            plane for size, plane in sizes_and_planes if size == stamp[0] and len(renamed) < len(missing_records)
        ]:
            context.check_cancelled()
            pixel_hash, candidate = _identify_image(directory / path, plane, stamp)
            matching_paths = (
                record.path
                for record in missing_records
                if record.path not in renamed
                and (record.pixel_hash == pixel_hash or _has_former_hash(directory / path, pixel_hash, record))
            )
            if candidate and (old_path := next(matching_paths, None)):
                renamed[old_path] = candidate
                break
    return renamed


def _has_former_hash(path: Path, pixel_hash: str, record: ImageRecord) -> bool:
    """Return whether `path`, whose hash is `pixel_hash`, is the slide that `record` has the hash of every pixel of."""
    is_candidate = pixel_hash.startswith(SLIDE_HASH_PREFIX) and not record.pixel_hash.startswith(SLIDE_HASH_PREFIX)
    try:
        return (
            is_candidate
            and record.file_size == read_file_stamp(path)[0]
            and has_pixel_hash(open_plane(path, record.plane), record.pixel_hash)
        )
    except ImageError:
        return False


@lru_cache(maxsize=50_000)
def _identify_image(path: Path, plane: int, stamp: tuple[int, int]) -> tuple[str, RelinkCandidate | None]:
    """Return the content hash and the candidate for `plane` of `path`, or ("", None) if it is unreadable.

    The result is cached by `stamp`, because uncompressed images often all have the same file size, and the search is
    repeated while any image is missing.
    """
    try:
        image = open_plane(path, plane)
    except ImageError:
        return "", None
    return image.content_hash, RelinkCandidate.from_image(image)


def refresh_image_record(record: ImageRecord, image: Plane) -> ImageRecord:
    """Return `record` with the current shape, file stamp and content hash of `image`, and its other fields kept."""
    return adopt_file_metadata(record, create_image_record(record.id, record.image_key, image, record.status))


def adopt_file_metadata(record: ImageRecord, source: ImageRecord) -> ImageRecord:
    """Return `record` with the plane count, shape, file stamp and content hash of `source`."""
    return source._replace(
        id=record.id,
        status=record.status,
        split=record.split,
        attributes=record.attributes,
        source_fields=record.source_fields,
    )


def create_image_record(record_id: int, image_key: ImageKey, image: Plane, status: str) -> ImageRecord:
    """Return a record with the current shape, file stamp and content hash of `image`."""
    return ImageRecord(
        record_id, *image_key, image.planes, image.width, image.height, *image.stamp, image.content_hash, status
    )
