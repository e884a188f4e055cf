"""The commands of Annotate > Follow. They check their preconditions, and ask for the model that they need."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject

from segstudio.core.errors import ParameterError
from segstudio.core.plane_layout import SERIES_AXIS
from segstudio.core.records import MaskRecord
from segstudio.core.text_format import format_count
from segstudio.engine.propagation import tracker
from segstudio.engine.runtime.context import Cancelled
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.downloads.model_download import request_models
from segstudio.gui.propagation.corrections import CorrectionHandler
from segstudio.gui.propagation.run_queue import RunQueue
from segstudio.gui.propagation.view_follower import ViewFollower
from segstudio.gui.sequence.controller import SequenceController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.key_hints import format_key_hint
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.project.project import Project, Transaction
from segstudio.services.propagation import linking, track_edits
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.propagation.interpolation_run import InterpolationRun
from segstudio.services.propagation.propagation_run import PropagationRun, select_sources
from segstudio.services.propagation.track_continuation import find_track_continuation


class PropagationCommands(QObject):
    """Constructs the run queue and its helpers, and starts runs and edits for the displayed frame."""

    def __init__(
        self, workspace: AnnotateWorkspace, sequence_controller: SequenceController, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._workspace, self._sequence_controller, self._state = workspace, sequence_controller, state
        self._project_controller = workspace.project_controller
        self.queue = RunQueue(self._project_controller, state, self)
        self._follower = ViewFollower(self.queue, workspace, state, self)
        handler = CorrectionHandler(self.queue, self._project_controller, self._list_sequences, self)
        handler.consequence_reported.connect(lambda text: state.notifier.show_status(format_key_hint(text)))
        sequence_controller.changed.connect(handler.rerun_replayed_tracks)
        sequence_controller.request_started.connect(self._follower.stop_following)

    def follow_objects(self, direction: int) -> None:
        """Follow the selected objects, or else all, forwards for `direction` 1 and backwards for -1."""

        def request_run(project: Project, sequence: FrameSequence) -> None:
            record_ids, sequence = self._get_selected_ids() or None, sequence.with_direction(direction)
            select_sources(project, sequence, record_ids)

            def start_run() -> None:
                run = PropagationRun(project, sequence, self.queue.apply_edit, record_ids)
                if self._project_controller.image_key == sequence.origin_key:
                    self._follower.follow_run(run)
                self.queue.add_run(run)

            def start_if_current() -> None:
                if project is self._project_controller.project:
                    self._call_reporting_errors(start_run)

            window = self._workspace.canvas.window()
            request_models(tracker.PROPAGATION_MODELS, "Following objects", self._state, window, start_if_current)

        self._run_command(request_run)

    def interpolate_objects(self) -> None:
        def start_run(project: Project, sequence: FrameSequence) -> None:
            object_ids = self._get_selected_ids() & self._workspace.editor.selected_ids
            self.queue.add_run(InterpolationRun(project, sequence, self.queue.apply_edit, object_ids or None))

        self._run_command(start_run)

    def accept_tracks(self) -> None:
        """Accept the propagated suggestions of the selected tracks, or else of all, on every frame."""

        def accept_in_sequence(project: Project, sequence: FrameSequence) -> None:
            if self.queue.list_runs_through(sequence.origin_key):  # The frames ahead may have outdated suggestions.
                raise ParameterError("Nothing was accepted: the objects are still being followed. Wait, or stop that.")
            track_ids, min_score = self._find_track_ids(self._get_selected_ids()), self._workspace.suggestions.min_score
            image_records = sequence.list_file_records(project)
            overlap_policy = self._workspace.editor.options.overlap_policy

            def apply_change(transaction: Transaction) -> tuple[int, int, int]:
                counts = track_edits.accept_tracks(
                    transaction, image_records, track_ids or None, min_score, overlap_policy
                )
                return *counts, len(transaction.skipped_objects)

            counts = self._project_controller.apply_edit("Accept on all frames", apply_change, is_large=True)
            if counts is None:
                return
            object_count, frame_count, skipped_count = counts
            text = f"Accepted {format_count(object_count, 'suggestion')} on {format_count(frame_count, 'frame')}."
            if skipped_count:
                self._state.notifier.show_status(f"{text} Left {skipped_count:,} of hidden or locked classes.")
            elif object_count:
                self._state.notifier.show_status(text + format_key_hint(" {file.export} exports them."))
            else:
                self._state.notifier.show_status(f"No track has a suggestion to accept from score {min_score:.2f}.")

        self._run_command(accept_in_sequence)

    def remove_tracks(self) -> None:
        """Delete the selected tracks, or that under the pointer, from this frame on, in the direction they came."""

        def remove_in_sequence(project: Project, sequence: FrameSequence) -> None:
            workspace = self._workspace
            record_ids = workspace.editor.selected_ids | {record.id for record in workspace.suggestions.target_records}
            if not (track_ids := self._find_track_ids(record_ids)):
                raise ParameterError("Select an object of the track first, or point at its suggestion.")
            self.queue.drop_tracks(sequence.origin_key, track_ids)

            def apply_change(transaction: Transaction) -> int:
                continuations = {key: find_track_continuation(project, [sequence], key) for key in track_ids}
                return max(
                    track_edits.remove_track(
                        transaction,
                        continuation.sequence
                        if continuation and not continuation.label_offset
                        else track_edits.orient_from_first_label(project, sequence, key),
                        key,
                    )
                    for key, continuation in continuations.items()
                )

            title = f"Remove {format_count(len(track_ids), 'track')} from here on"
            if frame_count := self._project_controller.apply_edit(title, apply_change):
                self._state.notifier.show_status(f"Removed it from {format_count(frame_count, 'frame')}.")

        self._run_command(remove_in_sequence)

    def reclassify_tracks(self) -> None:
        """Give the class of each selected object to its track's objects and suggestions on every frame."""

        def reclassify_in_sequence(_: Project, sequence: FrameSequence) -> None:
            records = self._workspace.editor.selected_objects
            if not (class_ids := {item.track_id: item.class_id for item in records if item.track_id is not None}):
                raise ParameterError("Select an object that has a track id first.")
            change = partial(track_edits.reclassify_tracks, sequence=sequence, class_ids=class_ids)
            if changed_count := self._project_controller.apply_edit("Apply class to whole track", change):
                self._state.notifier.show_status(f"Changed the class of {format_count(changed_count, 'object')}.")

        self._run_command(reclassify_in_sequence)

    def _run_command(self, command: Callable[[Project, FrameSequence], None]) -> None:
        """Call `command` with the project and the sequence through the displayed frame, or say why there is none."""
        controller, sequence_controller = self._project_controller, self._sequence_controller
        controller.end_gesture()
        if not sequence_controller.axes:
            sequence_controller.set_files_as_sequence(True)
        if not (project := controller.project) or controller.error_message:
            self._state.notifier.show_status(controller.error_message or "Open a video, a stack or a folder first.")
        elif controller.image_change_status != ImageChange.SAME:
            self._state.notifier.show_status("This image has changed. Resolve that first, in the bar above.")
        elif sequences := self._list_sequences():
            self._call_reporting_errors(partial(command, project, sequences[0]))
        else:
            self._state.notifier.show_status("Objects are followed through a video, a stack or numbered files.")

    def _call_reporting_errors(self, function: Callable[[], None]) -> None:
        try:
            function()
        except ParameterError as error:
            self._state.notifier.show_status(str(error))
        except Cancelled:
            return  # The window shows why the edit failed.

    def _list_sequences(self) -> list[FrameSequence]:
        """Return the forward sequences through the displayed frame, that of the axis last used first."""
        controller, image_state = self._sequence_controller, self._state.image_state
        image_key, image = self._project_controller.image_key, image_state.image
        if image_key is None or image is None or image_state.slide:
            return []
        return [
            FrameSequence(replace(axis, index=index), image.shape)
            for axis in sorted(controller.axes, key=lambda axis: axis is not controller.active_axis)
            if axis.name != SERIES_AXIS and (index := axis.find_index(image_key)) is not None
        ]

    def _get_selected_ids(self) -> frozenset[int]:
        """Return the selected objects and suggestions. The object that a drawing tool has just made does not count."""
        editor, objects = self._workspace.editor, self._project_controller.annotation.objects
        is_just_drawn = editor.tool_name != "select" and bool(objects) and editor.selected_ids == {objects[-1].id}
        return self._workspace.suggestions.selected_ids | (frozenset() if is_just_drawn else editor.selected_ids)

    def _find_track_ids(self, record_ids: frozenset[int]) -> set[int]:
        records: list[MaskRecord] = [*self._project_controller.annotation.objects, *self._workspace.suggestions.records]
        return linking.collect_track_ids(record for record in records if record.id in record_ids)
