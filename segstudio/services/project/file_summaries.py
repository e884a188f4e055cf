"""The status and the object and suggestion counts of each image file of a project, updated incrementally."""

from typing import NamedTuple

from segstudio.core.records import FINISHED_STATUSES, ImageRecord, ImageStatus
from segstudio.services.project.project import Project, combine_plane_statuses


class FileSummary(NamedTuple):
    """The annotation of one image file, over all its planes."""

    status: str = ImageStatus.TODO
    """A value of ImageStatus. A stack is finished only when every plane is."""
    object_count: int = 0
    """The number of objects, without those of a background class."""
    image_records: tuple[ImageRecord, ...] = ()
    """The records of the file's planes, in plane order."""
    suggestion_count: int = 0
    """The number of pending suggestions on unfinished planes whose score is at least DEFAULT_MIN_SCORE."""


EMPTY_SUMMARY = FileSummary()
"""The summary of a file without a record."""


class FileSummaryIndex:
    """The summaries of one project's files. An update recomputes only those of the files that have changed."""

    def __init__(self, project: Project | None) -> None:
        self.project = project
        self.summaries: dict[str, FileSummary] = {}
        """By relative path, for each file that has a record."""
        self._revision = -1
        self._image_records: dict[int, ImageRecord] = {}
        self._object_versions: dict[int, int] = {}
        self._suggestion_versions: dict[int, int] = {}
        self._background_ids: list[int] = []

    def update_summaries(self) -> set[str]:
        """Update `summaries` from the project, and return the paths with changed records, objects or suggestions."""
        project = self.project
        if project is None or project.revision == self._revision:
            return set()
        background_ids = [record.id for record in project.classes.values() if record.is_background]
        old_records, records = self._image_records, project.image_records_by_id
        old_versions, versions = self._object_versions, project.object_versions
        changed_records = [
            record
            for record_id, record in records.items()
            if old_records.get(record_id) is not record
            or old_versions.get(record_id) != versions.get(record_id)
            or self._suggestion_versions.get(record_id) != project.suggestion_versions.get(record_id)
            or background_ids != self._background_ids
        ]
        stale_ids = (old_records.keys() - records.keys()).union(record.id for record in changed_records)
        planes_by_path: dict[str, list[ImageRecord]] = {
            old_records[record_id].path: [] for record_id in stale_ids if record_id in old_records
        }
        for record in changed_records:
            planes_by_path.setdefault(record.path, []).append(record)
        self._revision, self._background_ids = project.revision, background_ids
        self._image_records, self._object_versions = dict(records), dict(versions)
        self._suggestion_versions = dict(project.suggestion_versions)
        for path, planes in planes_by_path.items():
            if old_summary := self.summaries.pop(path, None):
                planes += (record for record in old_summary.image_records if record.id not in stale_ids)
            if planes:
                self.summaries[path] = self._summarize_planes(project, planes)
        return set(planes_by_path)

    def _summarize_planes(self, project: Project, planes: list[ImageRecord]) -> FileSummary:
        object_count = suggestion_count = 0
        for record in planes:
            if record.status not in FINISHED_STATUSES:
                suggestion_count += project.confident_suggestion_counts[record.id]
            object_count += project.image_object_counts[record.id]
            for class_id in self._background_ids:
                object_count -= project.object_counts[record.id, class_id]
        if len(planes) == planes[0].plane_count == 1:
            return FileSummary(planes[0].status, object_count, (planes[0],), suggestion_count)
        planes.sort(key=lambda record: record.plane)
        return FileSummary(combine_plane_statuses(planes), object_count, tuple(planes), suggestion_count)
