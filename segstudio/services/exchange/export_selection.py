"""Which image planes an export includes, and how many images and objects that makes."""

from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import NamedTuple

from segstudio.core.records import FINISHED_STATUSES, ImageRecord, ImageStatus


class PlaneDecision(Enum):
    """Whether an export includes an image plane, or else why not."""

    INCLUDED = auto()
    UNFINISHED = auto()
    IN_REVIEW = auto()


class PlaneRule(NamedTuple):
    """The options that decide whether a plane is exported. Both the export and its advance count use it."""

    only_finished: bool
    include_review: bool
    include_empty: bool
    """Whether a finished plane without objects is included."""

    def decide_plane(self, record: ImageRecord, has_objects: bool) -> PlaneDecision:
        """Return the decision for `record`. `has_objects` is whether it has any object to export."""
        is_finished = record.status in FINISHED_STATUSES
        if not (has_objects or (is_finished and self.include_empty)) or (self.only_finished and not is_finished):
            return PlaneDecision.UNFINISHED
        if record.status == ImageStatus.REVIEW and not self.include_review:
            return PlaneDecision.IN_REVIEW
        return PlaneDecision.INCLUDED


class ExportCount(NamedTuple):
    """What an export will write. Each plane of a stack counts as an image, as in ExportReceipt."""

    image_count: int
    object_count: int
    omitted_files: dict[str, int]
    """The number of files that are left out entirely, by a reason such as "in review"."""
    review_object_count: int
    """The number of objects that are left out only because their planes are in review."""


def count_export(
    object_counts: Iterable[tuple[ImageRecord, int]],
    paths: Collection[str],
    rule: PlaneRule,
    unreadable_paths: Collection[str] = (),
) -> ExportCount:
    """Count what `rule` selects from `object_counts`, which pairs each plane with its number of objects to export.

    `paths` are all files of the scope, with or without a record. `unreadable_paths` are left out, unless nothing else
    would remain.
    """
    included: list[tuple[str, int]] = []
    review_paths, empty_paths, review_object_count = set(), set(), 0
    for record, object_count in object_counts:
        decision = rule.decide_plane(record, object_count > 0)
        if decision == PlaneDecision.INCLUDED:
            included.append((record.path, object_count))
        elif decision == PlaneDecision.IN_REVIEW:
            review_paths.add(record.path)
            review_object_count += object_count
        elif record.status in FINISHED_STATUSES:
            empty_paths.add(record.path)
    written = [plane for plane in included if plane[0] not in unreadable_paths] or included
    omitted_paths = {*paths, *(path for path, _ in included)}.difference(path for path, _ in written)
    omitted_files = {}
    for reason, reason_paths in (
        ("unreadable", {path for path, _ in included}),
        ("in review", review_paths),
        ("empty", empty_paths),
        ("unfinished" if rule.only_finished else "not started", omitted_paths),
    ):
        if file_count := len(omitted_paths & reason_paths):
            omitted_files[reason] = file_count
        omitted_paths = omitted_paths - reason_paths
    return ExportCount(
        len(written), sum(object_count for _, object_count in written), omitted_files, review_object_count
    )
