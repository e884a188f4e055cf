"""Edits of whole image files, which need not be open. Each applies to every plane of a stack."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from segstudio.core.records import ImageKey, ImageRecord, ImageStatus
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import ImageFile
from segstudio.io.images.slide_reader import read_plane_or_slide
from segstudio.services.project.file_summaries import FileSummary
from segstudio.services.project.image_edits import create_image_record, needs_suggestion_review, set_record_status
from segstudio.services.project.object_edits import delete_objects
from segstudio.services.project.project import Transaction


def read_missing_records(
    directory: Path, summaries: Mapping[str, FileSummary], status: str, context: RunContext
) -> list[ImageRecord]:
    """Return a record without an id for each plane that needs one to have `status`.

    `summaries` are keyed by path relative to `directory`. Raise ImageError if such a plane is unreadable.
    """
    records: list[ImageRecord] = []
    for index, (path, summary) in enumerate(summaries.items()):
        context.report_progress(index / len(summaries))
        stored_planes = {record.plane for record in summary.image_records}
        plane_count = summary.image_records[0].plane_count if stored_planes else 1
        if status == ImageStatus.TODO or len(stored_planes) >= plane_count:
            continue
        with closing(ImageFile(directory / path)) as image_file:
            plane = 0
            while plane < plane_count:  # The first plane that is read gives the count.
                context.check_cancelled()
                if plane not in stored_planes:
                    image = read_plane_or_slide(image_file, plane)
                    records.append(create_image_record(0, ImageKey(path, plane), image, ImageStatus.TODO))
                    plane_count = records[-1].plane_count
                plane += 1
    return records


def set_file_statuses(
    transaction: Transaction, paths: Collection[str], status: str, new_records: Sequence[ImageRecord]
) -> int:
    """Set the `status` of the files `paths` like `set_record_status`, given the result of `read_missing_records`.

    DONE skips a plane that has only suggestions, which would become empty. Return the number of skipped planes.
    """
    project, skipped_count = transaction.project, 0
    for record in _list_records(transaction, paths):
        if status == ImageStatus.DONE and needs_suggestion_review(project, record):
            skipped_count += 1
        else:
            set_record_status(transaction, record, status)
    for record in new_records:
        if record.image_key not in project.image_records:
            transaction.stage_change(None, added_record := record._replace(id=project.allocate_id()))
            set_record_status(transaction, added_record, status)
    return skipped_count


def delete_file_objects(transaction: Transaction, paths: Collection[str]) -> int:
    """Delete the objects of the files `paths`, except background strokes and protected ones. Return their number."""
    change_count = len(transaction.changes)
    for record in _list_records(transaction, paths):
        delete_objects(
            transaction, record.image_key, transaction.project.get_foreground_annotation(record).ids.tolist()
        )
    return len(transaction.changes) - change_count


def _list_records(transaction: Transaction, paths: Collection[str]) -> list[ImageRecord]:
    path_set = set(paths)
    return [record for record in transaction.project.image_records.values() if record.path in path_set]
