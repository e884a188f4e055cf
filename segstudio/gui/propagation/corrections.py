"""Propagating the user's corrections and rejections to the other frames of their tracks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.core.errors import ParameterError
from segstudio.core.records import ImageKey, ImageRecord, MaskRecord
from segstudio.core.text_format import format_count
from segstudio.engine.propagation import tracker
from segstudio.engine.runtime.context import Cancelled
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.propagation.run_queue import RunQueue
from segstudio.services.project.project import Project, Transaction, UndoEntry
from segstudio.services.propagation import linking, track_edits
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.propagation.interpolation_run import InterpolationRun
from segstudio.services.propagation.propagation_run import PropagationRun
from segstudio.services.propagation.track_continuation import TrackContinuation, find_track_continuation


class CorrectionHandler(QObject):
    """Completes each edit of the displayed frame within its undo step, and then reruns the corrected tracks.

    `list_sequences` returns the sequences through that frame, the preferred one first.
    """

    consequence_reported = Signal(str)
    """Carries a sentence on what an edit meant for other frames. It may name keys as `format_key_hint` does."""

    def __init__(
        self,
        queue: RunQueue,
        project_controller: ProjectController,
        list_sequences: Callable[[], list[FrameSequence]],
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._queue, self._project_controller, self._list_sequences = queue, project_controller, list_sequences
        self._corrected_continuations: dict[int, TrackContinuation] = {}
        self._rejected_ids: set[int] = set()
        self._replayed_ids: defaultdict[ImageKey, set[int]] = defaultdict(set)
        """By frame, the tracks whose correction was undone or redone, until that frame is displayed."""
        self._report = ""
        project_controller.edit_hooks.append(self._complete_edit)
        project_controller.edit_applied.connect(self._emit_report)
        project_controller.changed.connect(self._update_runs)
        project_controller.history_changed.connect(self._drop_undone_tracks)
        project_controller.entry_replayed.connect(self._on_entry_replayed)
        project_controller.about_to_close.connect(self._replayed_ids.clear)

    def rerun_replayed_tracks(self) -> None:
        """Rerun the tracks whose correction on the displayed frame was undone or redone."""
        project, image_key = self._project_controller.project, self._project_controller.image_key
        if project and image_key and image_key in self._replayed_ids and (sequences := self._list_sequences()):
            track_ids = self._replayed_ids.pop(image_key)
            continuations = {key: self._find_continuation(project, sequences, image_key, key) for key in track_ids}
            self._rerun_groups(project, image_key, {key: item for key, item in continuations.items() if item})

    def _on_entry_replayed(self, entry: UndoEntry) -> None:
        if entry.reshaped_track_ids:
            self._replayed_ids[entry.image_keys[0]] |= entry.reshaped_track_ids
            self.rerun_replayed_tracks()

    def _find_continuation(
        self, project: Project, sequences: Sequence[FrameSequence], image_key: ImageKey, track_id: int
    ) -> TrackContinuation | None:
        is_followed = any(track_id in run.track_ids for run in self._queue.list_runs_through(image_key))
        return find_track_continuation(project, sequences, track_id, is_followed)

    def _complete_edit(self, transaction: Transaction, drawn_ids: Sequence[int]) -> None:
        """Stage the consequences of `transaction`. This may run on a worker thread, so it starts nothing."""
        project, image_record = transaction.project, self._project_controller.image_record
        self._report, ended_count = "", 0
        if self._queue.is_editing or image_record is None:
            return
        track_edits.pass_on_deleted_tracks(transaction, image_record)
        corrected_ids = track_edits.stage_corrections(transaction, image_record, drawn_ids)
        drawn_objects = transaction.list_staged_objects(drawn_ids)
        has_untracked_object = any(record.track_id is None for record in drawn_objects)
        self._rejected_ids = track_edits.list_rejected_track_ids(transaction, image_record)
        class_ids = track_edits.list_new_track_classes(transaction, image_record)
        sequences = self._list_sequences() if drawn_objects or self._rejected_ids or class_ids else []
        if has_untracked_object and sequences:
            track_edits.continue_adjacent_tracks(transaction, sequences[0], drawn_objects)
        if class_ids and sequences:
            track_edits.reclassify_suggestions(transaction, sequences[0], class_ids)
            differing_objects = track_edits.list_differing_objects(project, sequences[0], class_ids)
            if count := sum(record.id not in transaction.changes for record in differing_objects):
                count_text = format_count(count, "other object")
                self._report = f"Changed this frame only. {{propagation.reclassify}} changes the track's {count_text}."
        for track_id in corrected_ids | self._rejected_ids:
            continuation = self._find_continuation(project, sequences, image_record.image_key, track_id)
            if continuation and track_id in corrected_ids:
                self._corrected_continuations[track_id] = continuation
            elif continuation and not continuation.is_interpolated:
                ended_count += track_edits.end_track(transaction, continuation.sequence, track_id)
        if ended_count:
            count_text = format_count(ended_count, "later suggestion")
            self._report = f"Ended the track, without its {count_text}. {{edit.undo}} takes that back."

    def _emit_report(self) -> None:
        if self._report:  # The timer lets this message replace that of the edit's caller.
            QTimer.singleShot(0, self, partial(self.consequence_reported.emit, self._report))

    def _update_runs(self) -> None:
        project, image_key = self._project_controller.project, self._project_controller.image_key
        continuations, rejected_ids = self._corrected_continuations, self._rejected_ids
        if not (continuations or rejected_ids):
            return
        self._corrected_continuations, self._rejected_ids = {}, set()
        if project and image_key:
            self._queue.drop_tracks(image_key, rejected_ids)
            self._rerun_groups(project, image_key, continuations)

    def _rerun_groups(self, project: Project, image_key: ImageKey, continuations: dict[int, TrackContinuation]) -> None:
        """Start one run for each axis, direction and kind of `continuations`."""
        groups: defaultdict[object, dict[int, TrackContinuation]] = defaultdict(dict)
        for track_id, continuation in continuations.items():
            sequence = continuation.sequence
            groups[sequence.axis.name, sequence.direction, continuation.is_interpolated][track_id] = continuation
        for group in groups.values():
            with suppress(ParameterError, Cancelled):  # There is no frame to propagate the correction to.
                self._rerun_tracks(project, image_key, group)

    def _rerun_tracks(self, project: Project, image_key: ImageKey, continuations: dict[int, TrackContinuation]) -> None:
        """Start a run for `continuations`, which differ only in their `label_offset`."""
        queue, (sequence, is_interpolated, _) = self._queue, next(iter(continuations.values()))
        records = _list_track_records(project, project.image_records.get(image_key))
        record_ids = {record.id for record in records if record.track_id in continuations}
        if is_interpolated:
            queue.add_run(InterpolationRun(project, sequence, queue.apply_edit, record_ids))
        elif all(model.is_downloaded() for model in tracker.PROPAGATION_MODELS):
            # The frames beyond a track's next label do not depend on this one, but a run in progress must go on.
            is_running = any(run.track_ids & continuations.keys() for run in queue.list_runs_through(image_key))
            frame_count = max(
                continuation.label_offset or sequence.following_count for continuation in continuations.values()
            )
            run = PropagationRun(project, sequence, queue.apply_edit, record_ids, None if is_running else frame_count)
            queue.add_run(run)

    def _drop_undone_tracks(self) -> None:
        """Stop following each track that is no longer on the frame that its run started from."""
        if project := self._project_controller.project:
            for run in self._queue.runs:
                records = _list_track_records(project, run.sequence.find_record(project, 0))
                self._queue.drop_tracks(run.sequence.origin_key, run.source_ids - linking.collect_track_ids(records))


def _list_track_records(project: Project, image_record: ImageRecord | None) -> list[MaskRecord]:
    """Return the objects and the pending propagated suggestions of `image_record`."""
    return [*linking.list_labels(project, image_record), *linking.list_track_suggestions(project, image_record)]
