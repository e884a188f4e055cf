"""Applying the prompts of Smart select. Each result is a project edit, so it is saved and can be undone."""

from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from functools import partial

from PySide6.QtCore import QObject, Qt, Signal

from segstudio.core.errors import SegStudioError
from segstudio.core.mask import EMPTY_MASK, Box
from segstudio.core.records import ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.cutout.backends import CUTOUT_BACKENDS, create_backend
from segstudio.engine.cutout.prompts import CutoutState, Point, Prompt, StrokePrompt
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.tools.cutout_session import (
    Checkpoint,
    CutoutSession,
    PendingPrompt,
    PromptResult,
    PromptRole,
    apply_pending_prompt,
)
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey, JobQueue
from segstudio.services.project import object_edits
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import UndoEntry


class ClickAction(Enum):
    """What a left click does at some pixel."""

    START = auto()
    ADD = auto()
    REOPEN = auto()


class CutoutController(QObject):
    """Runs the prompts of Smart select through a backend in order, and commits each mask as a project edit."""

    prompts_changed = Signal()
    prompt_applied = Signal()

    def __init__(self, editor: Editor, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._editor, self._state = editor, state
        self._project_controller = editor.project_controller
        self._session: CutoutSession | None = None
        self._idle_callbacks: list[tuple[Callable[[], None], bool]] = []
        """The arguments of each waiting `call_when_idle`."""
        self._state.image_state.image_changed.connect(self.end_session)
        self._project_controller.history_changed.connect(self._on_history_changed)
        # Queued, because a job is removed just before its result is delivered.
        state.jobs.changed.connect(self._discard_failed_prompts, Qt.ConnectionType.QueuedConnection)

    @property
    def prompts(self) -> list[Prompt]:
        """The active session's applied and pending prompts, for drawing."""
        session, checkpoint = self._active_session, self._current_checkpoint
        return session.list_prompts(checkpoint) if session and checkpoint else []

    @property
    def queued_prompts(self) -> list[Prompt]:
        """The pending prompts of the sessions other than the active one."""
        sessions = (session for session in self._busy_sessions if session is not self._active_session)
        return [pending.prompt for session in sessions for pending in session.pending_prompts]

    @property
    def is_busy(self) -> bool:
        """Whether a prompt of any session is being applied."""
        return bool(self._busy_sessions)

    def get_click_action(self, pixel: Point | None) -> ClickAction:
        """Return what a left click does at `pixel`, or on the current object if `pixel` is None."""
        session, checkpoint = self._active_session, self._current_checkpoint
        if session and checkpoint and pixel and not session.pending_prompts:
            return ClickAction.START if self._starts_next_object(session, checkpoint, pixel) else ClickAction.ADD
        if session or self._editor.target_object:
            return ClickAction.ADD
        return ClickAction.REOPEN if pixel and self._find_object_to_reopen(pixel) else ClickAction.START

    def submit_prompt(self, create_prompt: Callable[[Plane], Prompt], may_start_object: bool = False) -> None:
        """Queue the prompt that `create_prompt` returns for the displayed image, starting a session if needed.

        With `may_start_object`, a click that is separate from the current object finishes it and starts the next.
        """
        if (source := self._editor.region_image) is None:
            return
        try:
            prompt = create_prompt(source.plane)
        except SegStudioError as error:
            self._state.notifier.show_status(str(error))
            return
        self._discard_failed_prompts()
        if not isinstance(prompt, StrokePrompt) and self._is_new_object_box(prompt):
            self.end_session()
        if (session := self._active_session) is None:
            object_class = self._editor.current_class
            self._session = session = self._create_session(object_class and object_class.id, self._editor.target_object)
        role = PromptRole.REFINE_OR_START if may_start_object else PromptRole.REFINE
        self._queue_prompt(session, PendingPrompt(prompt, role, source))

    def cycle_proposal(self) -> bool:
        """Replace the object that one click just created with its next proposal, and return whether there is one."""
        self._discard_failed_prompts()
        session = self._session if self._editor.options.is_object_per_stroke else self._active_session
        checkpoint, source = self._current_checkpoint, self._editor.region_image
        if not (session and checkpoint and source and (click := session.find_only_click(checkpoint))):
            return False
        self._queue_prompt(session, PendingPrompt(click, PromptRole.CYCLE, source))
        return True

    def resume_object_at(self, pixel: Point) -> bool:
        """Select the object at `pixel` for correction, and return whether one was selected.

        Do nothing if an object is already being refined, objects may overlap, or each stroke creates an object.
        """
        if self._editor.target_object or self._active_session or not (record := self._find_object_to_reopen(pixel)):
            return False
        self._editor.select_objects([record.id])
        return True

    def adopt_objects(self, object_ids: list[int]) -> None:
        """Select the new objects `object_ids`. If there is one, the next prompts treat it as if a click had made it."""
        self.end_session()
        if not self._editor.options.is_object_per_stroke:
            self._editor.select_objects(object_ids)
        if target := self._editor.target_object:
            self._session = self._create_session(self._editor.current_class and self._editor.current_class.id, target)
            self._session.is_adopted = True
            self.prompts_changed.emit()

    def end_session(self) -> None:
        """End the session and clear the selection. Pending prompts are still applied."""
        self._session = None
        self._editor.select_objects(())
        self.prompts_changed.emit()

    def call_when_idle(self, callback: Callable[[], None], requires_same_image: bool = True) -> None:
        """Call `callback` as soon as no prompt is pending, after the callbacks that are already waiting.

        It is never called if a prompt fails, if another prompt is queued first, or, with `requires_same_image`, if an
        earlier callback opens another image.
        """
        waiting_callbacks = self._idle_callbacks if self.is_busy else []
        self._idle_callbacks = [*waiting_callbacks, (callback, requires_same_image)]
        self._run_idle_callbacks()

    def undo_prompt(self) -> bool:
        """Remove the last prompt if it has no undo entry in the project, and return whether one was removed."""
        session, checkpoint = self._active_session, self._current_checkpoint
        index = session.checkpoints.index(checkpoint) if session and checkpoint else 0
        if busy_sessions := self._busy_sessions:
            session = self._session if self._session in busy_sessions else busy_sessions[-1]
            session.pending_prompts.pop()
            if not session.pending_prompts:
                self._state.jobs.cancel_job(session)
        elif session and index and session.checkpoints[index - 1].undo_entry is session.checkpoints[index].undo_entry:
            del session.checkpoints[index:]
        else:
            return False
        self.prompts_changed.emit()
        return True

    @property
    def _busy_sessions(self) -> list[CutoutSession]:
        """The sessions that have a job, in the order of its submission."""
        return [job.key for job in self._state.jobs.active_jobs if isinstance(job.key, CutoutSession)]

    @property
    def _last_undo_entry(self) -> UndoEntry | None:
        project = self._project_controller.project
        return project.undo_stack[-1] if project and project.undo_stack else None

    @property
    def _current_checkpoint(self) -> Checkpoint | None:
        """The latest checkpoint that matches the project's undo history, if any."""
        return self._session.find_checkpoint(self._last_undo_entry) if self._session else None

    @property
    def _active_session(self) -> CutoutSession | None:
        """The session that the next prompt continues, or None if another edit or a selection change has ended it."""
        session, checkpoint, target = self._session, self._current_checkpoint, self._editor.target_object
        is_current = checkpoint and checkpoint.object_id == (target and target.id)
        return session if is_current and not self._editor.options.is_object_per_stroke else None

    def _create_session(self, class_id: int | None, target: ObjectRecord | None) -> CutoutSession:
        """Return a session that corrects `target`, or that creates an object of `class_id` if `target` is None."""
        state, annotation = CutoutState(target.mask if target else EMPTY_MASK), self._project_controller.annotation
        return CutoutSession(class_id, [Checkpoint(state, target and target.id, self._last_undo_entry, annotation)])

    def _find_object_to_reopen(self, pixel: Point) -> ObjectRecord | None:
        options = self._editor.options
        if options.overlap_policy == OverlapPolicy.OVERLAP or options.is_object_per_stroke:
            return None
        return next(iter(self._editor.editable_annotation.find_objects_at(*pixel)), None)

    def _starts_next_object(self, session: CutoutSession, checkpoint: Checkpoint, pixel: Point) -> bool:
        """Return whether a left click at `pixel` finishes the object at `checkpoint` of `session` and starts another.

        Without a model it never does, because one click then seldom covers an object.
        """
        return (
            CUTOUT_BACKENDS[self._editor.options.cutout_backend].model is not None
            and session.is_separate_point(checkpoint, pixel)
            and not self._find_object_to_reopen(pixel)
        )

    def _is_new_object_box(self, box: Box) -> bool:
        """Return whether `box` starts a new object instead of refining the current one.

        It does if it touches no include stroke and covers less than half of the current object. If the current object
        has no mask yet, it does if prompts are pending.
        """
        box_mask = create_box_mask(box)
        strokes = (prompt for prompt in self.prompts if isinstance(prompt, StrokePrompt))
        if any(stroke.include and stroke.mask & box_mask for stroke in strokes):
            return False
        if target := self._editor.target_object:
            return 2 * target.mask.compute_intersection_area(box_mask) < target.mask.area
        return bool(self._active_session and self._active_session.pending_prompts)

    def _queue_prompt(self, session: CutoutSession, pending: PendingPrompt) -> None:
        """Queue `pending` in the current `session`, after discarding the checkpoints that were undone."""
        if self._idle_callbacks and self.is_busy:
            self._state.notifier.show_status("The new prompt cancelled the command that was waiting. Repeat it.")
        self._idle_callbacks = []
        if checkpoint := self._current_checkpoint:
            del session.checkpoints[session.checkpoints.index(checkpoint) + 1 :]
        session.pending_prompts.append(pending)
        if not self._state.jobs.find_job(session):
            self._submit_next_prompt(session)
        self.prompts_changed.emit()

    def _submit_next_prompt(self, session: CutoutSession) -> None:
        """Start applying the first pending prompt of `session`. If it starts an object, use a new session."""
        if not session.pending_prompts:
            return
        prompt, role, _ = pending = session.pending_prompts[0]
        is_successor_current = False
        if (
            role is PromptRole.REFINE_OR_START
            and isinstance(prompt, StrokePrompt)
            and self._starts_next_object(session, session.checkpoints[-1], prompt.points[0])
        ):
            previous, session = session, self._create_session(session.class_id, None)
            session.pending_prompts, previous.pending_prompts = previous.pending_prompts, deque()
            is_successor_current = previous is self._session
        backend = create_backend(self._editor.options.cutout_backend)
        self._state.jobs.submit_job(
            session,
            "Smart select",
            partial(apply_pending_prompt, backend, session.checkpoints[-1], pending),
            partial(self._commit_result, session, type(backend)),
            self._state.notifier.show_error,
            job_queue=JobQueue.CUTOUT,  # So that objects are numbered and undone in order.
        )
        if is_successor_current:
            self._session = session
            self._editor.select_objects(())

    def _commit_result(self, session: CutoutSession, backend_type: type, result: PromptResult) -> None:
        """Commit the mask in `result`, add a checkpoint to `session`, and submit its next prompt."""
        editor, project, annotation = (
            self._editor,
            self._project_controller.project,
            self._project_controller.annotation,
        )
        previous, state = session.checkpoints[-1], result.cutout_state
        is_active = session is self._session and previous.object_id == (
            editor.target_object and editor.target_object.id
        )
        is_cycle = session.pending_prompts.popleft().role is PromptRole.CYCLE
        is_consecutive = previous.undo_entry is self._last_undo_entry
        initial_annotation = previous.initial_annotation if is_consecutive else annotation
        if previous.object_id and previous.object_id not in annotation.ids:
            return
        change = partial(
            object_edits.redraw_object,
            object_id=previous.object_id,
            mask=state.mask,
            initial=initial_annotation,
            overlap_policy=editor.options.overlap_policy,
            excluded=state.get_marked_pixels(include=False),
        )
        if (object_ids := editor.edit_image("Smart select", change, session.class_id)) is None:
            return
        if result.status_message:
            self._state.notifier.show_status(result.status_message)
        if state.mask and not object_ids:
            editor.report_mask_covered()
        if is_cycle:
            session.checkpoints.pop()
            if project and is_consecutive and previous.object_id and previous.undo_entry is not self._last_undo_entry:
                project.merge_last_undo_entries()
        session.checkpoints.append(
            Checkpoint(
                state,
                next(iter(object_ids), None),
                self._last_undo_entry,
                initial_annotation,
                backend_type,
                result.source,
            )
        )
        if is_active and not editor.options.is_object_per_stroke:
            editor.select_objects(object_ids)
        self._submit_next_prompt(session)
        self.prompts_changed.emit()
        self.prompt_applied.emit()
        self._run_idle_callbacks()

    def _discard_failed_prompts(self) -> None:
        """Discard the current session's pending prompts if their job failed or was cancelled."""
        if (session := self._session) and session.pending_prompts and not self._state.jobs.find_job(session):
            session.pending_prompts.clear()
            self.prompts_changed.emit()

    def _run_idle_callbacks(self) -> None:
        if self.is_busy:
            return
        callbacks, self._idle_callbacks = self._idle_callbacks, []
        plane, is_same_image = self._state.image_state.plane, True
        for callback, requires_same_image in callbacks:
            if is_same_image or not requires_same_image:
                callback()
            is_same_image = self._state.image_state.plane is plane and not self._state.jobs.find_job(JobKey.OPEN)

    def _on_history_changed(self) -> None:
        """Select the object of the checkpoint that an undo or a redo returned to."""
        editor, checkpoint = self._editor, self._current_checkpoint
        if editor.is_smart_select_active and checkpoint and not editor.options.is_object_per_stroke:
            editor.select_objects([checkpoint.object_id] if checkpoint.object_id else ())
