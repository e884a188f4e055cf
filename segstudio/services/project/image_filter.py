"""The criteria that select some of a project's image files."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from segstudio.core.records import FINISHED_STATUSES, STATUS_TITLES, ImageStatus
from segstudio.services.project.attribute_index import AttributeIndex, normalize_search_text
from segstudio.services.project.file_summaries import EMPTY_SUMMARY, FileSummary
from segstudio.services.project.project import Project


class StatusGroup(StrEnum):
    """The values of `ImageFilter.status` besides those of ImageStatus."""

    UNFINISHED = "unfinished"
    FINISHED = "finished"
    WITH_OBJECTS = "with objects"
    WITHOUT_OBJECTS = "without objects"
    WITH_SUGGESTIONS = "with suggestions"


STATUS_FILTER_TITLES: dict[str, str] = STATUS_TITLES | {group: group.capitalize() for group in StatusGroup}

_STATUSES_BY_GROUP: dict[str, tuple[str, ...]] = {
    StatusGroup.UNFINISHED: (ImageStatus.TODO, ImageStatus.REVIEW),
    StatusGroup.FINISHED: FINISHED_STATUSES,
}


class ImageFilter(NamedTuple):
    """Criteria that an image file must all meet. The default of each one matches every file.

    A stack has the status of `FileSummary`, and the objects and attributes of all its planes.
    """

    text: str = ""
    """Words that must all occur in the relative path, in any case."""
    status: str = ""
    """A key of STATUS_FILTER_TITLES."""
    class_id: int | None = None
    attribute_name: str = ""
    """An attribute of the image, or of one of its objects. With `class_id`, that object must have the class."""
    attribute_value: str = ""
    """The attribute's value, in any case. If it is empty, the attribute must be set: neither false nor empty."""

    @property
    def is_active(self) -> bool:
        """Whether any criterion is set."""
        return bool(self.text.strip() or self.status or self.class_id is not None or self.attribute_name)

    def list_criteria(self, project: Project | None) -> list[str]:
        """Return a short text for each criterion that is set, with the class's name in `project`."""
        object_class = project.classes.get(self.class_id) if project and self.class_id is not None else None
        criteria = (
            f"“{self.text.strip()}”" if self.text.strip() else "",
            STATUS_FILTER_TITLES.get(self.status, ""),
            object_class.name if object_class else "",
            " = ".join(filter(None, (self.attribute_name, self.attribute_value))) if self.attribute_name else "",
        )
        return list(filter(None, criteria))

    def select_paths(
        self,
        paths: Iterable[str],
        project: Project | None,
        summaries: Mapping[str, FileSummary],
        attribute_index: AttributeIndex,
    ) -> list[str]:
        """Return those of the relative `paths` that match, in order. `summaries` and the index describe `project`."""
        selected = list(paths)
        if self.status:
            selected = [path for path in selected if self._matches_status(summaries.get(path, EMPTY_SUMMARY))]
        for word in normalize_search_text(self.text).split():
            selected = [path for path in selected if word in normalize_search_text(path)]
        if self.class_id is not None:
            counts = project.object_counts if project else {}
            selected = [
                path
                for path in selected
                if any(
                    counts.get((record.id, self.class_id))
                    for record in summaries.get(path, EMPTY_SUMMARY).image_records
                )
            ]
        if self.attribute_name:
            selected = attribute_index.select_paths(selected, self.attribute_name, self.attribute_value, self.class_id)
        return selected

    def _matches_status(self, summary: FileSummary) -> bool:
        if self.status == StatusGroup.WITH_SUGGESTIONS:
            return summary.suggestion_count > 0
        if self.status in (StatusGroup.WITH_OBJECTS, StatusGroup.WITHOUT_OBJECTS):
            return bool(summary.object_count) == (self.status == StatusGroup.WITH_OBJECTS)
        return summary.status in _STATUSES_BY_GROUP.get(self.status, (self.status,))
