"""What propagation and interpolation share: reading frames, storing suggestions, and being driven step by step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from segstudio.core.errors import ProjectError
from segstudio.core.image import Image
from segstudio.core.records import (
    FINISHED_STATUSES,
    ImageKey,
    MaskRecord,
    ObjectRecord,
    SuggestionRecord,
    SuggestionState,
    format_image_error,
)
from segstudio.core.text_format import format_count
from segstudio.engine.propagation.tracker import TrackedMask
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.project.project import Project, Transaction
from segstudio.services.propagation import linking
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.suggestion.edits import replace_suggestions

type Step = Callable[[RunContext], Any]
"""Slow work that does not access the project, and so may run on any thread."""
type Steps[Result] = Generator[Step, Any, Result]
"""Runs on the project's thread. It yields each step, and is sent that step's result."""
type EditFunction = Callable[[str | None, Callable[[Transaction], object]], object]
"""Commits a change as an undo step with the given title, or as none for None. It raises an error if that fails."""


@dataclass
class PropagationReport:
    """The totals of propagating or interpolating objects.

    Attributes
    ----------
    image_keys : set of (str, int)
        The path and the plane of each frame that received suggestions.
    track_ids : set of int
        The tracks that received suggestions.
    """

    image_keys: set[ImageKey] = field(default_factory=set)
    track_ids: set[int] = field(default_factory=set)

    @property
    def frame_count(self) -> int:
        """The number of frames that received suggestions."""
        return len(self.image_keys)

    def __str__(self) -> str:
        return f"Suggested {format_count(len(self.track_ids), 'track')} on {format_count(self.frame_count, 'frame')}."


class SequenceRun(ABC):
    """Computes suggestions for the frames of `sequence`, and stores them frame by frame through `apply_edit`."""

    def __init__(self, project: Project, sequence: FrameSequence, apply_edit: EditFunction) -> None:
        self._project, self._apply_edit = project, apply_edit
        self.sequence = sequence
        self.report = PropagationReport()
        self.completed_fraction = 0.0
        self.last_stored_key: ImageKey | None = None
        """The frame that last received suggestions."""
        self.dropped_ids: set[int] = set()
        """The tracks whose suggestions this run no longer changes. The caller may add to it between steps."""
        self.source_ids: frozenset[int] = frozenset()
        """The tracks that it takes from the origin."""
        self._labels: dict[int, MaskRecord] = {}
        """By track id, the latest label."""
        self._readers = SharedPlaneReaders()

    @property
    def track_ids(self) -> set[int]:
        """The tracks whose suggestions this run replaces."""
        return self._labels.keys() - self.dropped_ids

    @abstractmethod
    def iterate_steps(self) -> Steps[None]:
        """Yield the steps of the run. Raise SegStudioError if a frame cannot be read or stored."""

    def run_to_end(self, context: RunContext) -> PropagationReport:
        """Run every step on the calling thread. The frames before an error or an interruption stay stored."""
        steps, result = self.iterate_steps(), None
        with closing(self), suppress(StopIteration):
            while True:
                step = steps.send(result)
                context.report_progress(self.completed_fraction)
                result = step(context.create_subcontext(self.completed_fraction, self.completed_fraction))
        return self.report

    def close(self) -> None:
        """Close the open file."""
        self._readers.close()

    def _list_objects(self, offset: int) -> Sequence[ObjectRecord]:
        return linking.list_labels(self._project, self.sequence.find_record(self._project, offset))

    def _list_decided_ids(self, offset: int) -> set[int]:
        """Return the tracks that have an object or a rejected suggestion at `offset`."""
        image_record = self.sequence.find_record(self._project, offset)
        rejected_records = linking.list_track_suggestions(self._project, image_record, SuggestionState.REJECTED)
        return linking.collect_track_ids([*self._list_objects(offset), *rejected_records])

    def _read_frame(self, offset: int) -> Steps[Image]:
        path, plane = self.sequence.get_key(offset)
        file_path = self._project.image_directory / path

        def read_image(context: RunContext) -> Image:
            image = self._readers.read_image(file_path, plane)
            _ = image.content_hash  # Cached for its image record, which is created on the project's thread.
            return image

        return (yield from await_step(read_image))

    def _store_suggestions(
        self,
        offset: int,
        image: Image | None,
        results: Mapping[int, TrackedMask],
        labels: Mapping[int, MaskRecord],
        replaced_ids: Collection[int],
        model_name: str,
    ) -> None:
        """Replace the pending suggestions of the tracks `replaced_ids` at `offset` with their `results`, if any.

        They take their class and attributes from `labels`. `image` may be None if there are no `results`. A finished
        frame receives none.
        """
        project, image_key = self._project, self.sequence.get_key(offset)
        replaced_ids = set(replaced_ids) - self.dropped_ids
        is_finished = project.get_image_status(image_key) in FINISHED_STATUSES
        suggestions = [
            SuggestionRecord(
                0, 0, labels[track_id].class_id, mask, score, attributes=labels[track_id].attributes, track_id=track_id
            )
            for track_id, (mask, score) in results.items()
            if track_id in replaced_ids and not is_finished
        ]
        stored_records: list[SuggestionRecord] = []

        def stage_suggestions(transaction: Transaction) -> None:
            if target := image or project.image_records.get(image_key):
                try:
                    stored_records[:] = replace_suggestions(transaction, target, suggestions, model_name, replaced_ids)
                except ProjectError as error:
                    raise ProjectError(format_image_error(image_key, error)) from None

        self._apply_edit(None, stage_suggestions)
        project.unload_records(with_objects=True)
        if stored_records:
            self.last_stored_key = image_key
            self.report.image_keys.add(image_key)
            self.report.track_ids.update(record.track_id for record in stored_records if record.track_id is not None)


def await_step[Result](step: Callable[[RunContext], Result]) -> Steps[Result]:
    """Yield `step`, and return its result."""
    result: Result = yield step
    return result
