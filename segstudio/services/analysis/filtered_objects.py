"""Reading from a project's undo history the objects that filters and regions have deleted."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from segstudio.core.errors import ProjectError
from segstudio.core.records import ImageRecord, ObjectRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project.history_codec import decode_patches
from segstudio.io.project.schema import Row, parse_masks, parse_object_row
from segstudio.io.project.validation import validate_detached_rows
from segstudio.services.project.project import Project

ADD_TITLE, CHANGE_TITLE, REMOVE_TITLE = "Add a step", "Change a step", "Remove a step"
COUNT_TITLE, CONVERSION_TITLE = "Count all images", "Convert"
"""The beginnings of the titles of undo entries, by which they are recognised. Project files store them."""

_STEP_TITLES = ADD_TITLE, CHANGE_TITLE, REMOVE_TITLE


class FilterHistory(NamedTuple):
    """The encoded patches of a project's step edits and later counts, the oldest first, for a worker thread to read."""

    rows: Sequence[tuple[bool, bytes]] = ()
    """Whether each row of the history belongs to a step edit, and its patches."""

    @classmethod
    def from_project(cls, project: Project) -> FilterHistory:
        return cls(
            [
                (entry.title in _STEP_TITLES, blob)
                for entry in dropwhile(lambda entry: entry.title not in _STEP_TITLES, project.undo_stack)
                if entry.title.startswith((*_STEP_TITLES, COUNT_TITLE, CONVERSION_TITLE))
                for blob in project.history.read_blobs(entry)
            ]
        )

    def list_objects(self, image_records: Sequence[ImageRecord], context: RunContext) -> list[ObjectRecord]:
        """Return the objects of `image_records` that a step has deleted, and no later one restored.

        Those of an image whose objects a later count replaced are left out.
        Raise ProjectError if the history is corrupt.
        """
        try:
            rows_by_image = self._read_object_rows(context)
            objects: list[ObjectRecord] = []
            for record in context.iterate_items(image_records):
                if rows := list(rows_by_image[record.id].values()):
                    validate_detached_rows({"objects": rows})
                    objects += map(parse_object_row, rows, parse_masks(rows, record), strict=True)
            return objects
        except ValueError as error:
            raise ProjectError(f"The filtered objects cannot be read from the undo history: {error}.") from None

    def _read_object_rows(self, context: RunContext) -> defaultdict[object, dict[int, Row]]:
        """Return the rows of the deleted objects, by image id and object id."""
        rows_by_image: defaultdict[object, dict[int, Row]] = defaultdict(dict)
        for is_step_edit, blob in context.iterate_items(self.rows):
            for patch in (patch for patch in decode_patches(blob) if patch.table == "objects"):
                rows = rows_by_image[patch.parent_key]
                if patch.expected_digest or not patch.target_row:  # The entry added or changed this object.
                    rows.pop(patch.record_id, None)
                elif is_step_edit:
                    rows[patch.record_id] = patch.target_row
                else:
                    rows.clear()
        return rows_by_image
