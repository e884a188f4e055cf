"""Reading a project's suggestions from a worker thread."""

from collections.abc import Mapping
from typing import NamedTuple

from segstudio.core.records import ImageRecord, SuggestionRecord, SuggestionState
from segstudio.io.project.mirror import DatabaseMirror


class SuggestionReader(NamedTuple):
    """Reads a snapshot of the loaded suggestions, by image id and id, and `mirror` for the other images."""

    loaded_suggestions: Mapping[int, Mapping[int, SuggestionRecord]]
    mirror: DatabaseMirror | None

    def read_suggestions(self, image_record: ImageRecord) -> list[SuggestionRecord]:
        """Return the suggestions of `image_record` in every state."""
        if self.mirror and image_record.id not in self.loaded_suggestions:
            return self.mirror.read_suggestions(image_record)
        return list(self.loaded_suggestions.get(image_record.id, {}).values())

    def read_pending_rows(self, image_id: int) -> list[tuple[int, int, int, float]]:
        """Return (id, class id, area, score) for each pending suggestion of `image_id`."""
        if self.mirror and image_id not in self.loaded_suggestions:
            return self.mirror.read_pending_rows(image_id)
        return [
            (record.id, record.class_id, record.mask.area, record.score)
            for record in self.loaded_suggestions.get(image_id, {}).values()
            if record.state == SuggestionState.PENDING
        ]
