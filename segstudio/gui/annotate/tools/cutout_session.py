"""The prompts and checkpoints of one object that Smart select is creating or correcting."""

from collections import deque
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from segstudio.core.annotation import Annotation
from segstudio.engine.cutout.prompts import CutoutBackend, CutoutState, Point, Prompt, StrokePrompt
from segstudio.engine.cutout.region_prompts import apply_prompt_in_region, cover_prompt
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.masks.region_mapping import convert_pixel_to_region
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.project import UndoEntry

_MAX_RELATIVE_GAP = 0.3
"""How far from a new object a click still adds to it, in units of the square root of its area."""


class Checkpoint(NamedTuple):
    """The state of a session before its first prompt, or after a prompt has been applied."""

    cutout_state: CutoutState
    object_id: int | None
    undo_entry: UndoEntry | None
    """The project's last undo entry after the prompt. The session resumes from here while that is still the last."""
    initial_annotation: Annotation
    """The image's objects before the first prompt."""
    backend_type: type | None = None
    source: RegionImage | None = None
    """The pixels that the prompt was applied to."""


class PromptRole(Enum):
    """What a pending prompt does to the session's object."""

    REFINE = auto()
    REFINE_OR_START = auto()
    """Start another object if the click is separate from this one, which is known once earlier prompts are applied."""
    CYCLE = auto()
    """Replace the session's only click with the same click on its next proposal."""


class PendingPrompt(NamedTuple):
    """A prompt that is queued or being applied."""

    prompt: Prompt
    role: PromptRole
    source: RegionImage
    """The pixels to apply it to. On a slide, the view may move on before that."""


class PromptResult(NamedTuple):
    """The state after a prompt."""

    cutout_state: CutoutState
    source: RegionImage
    status_message: str = ""


@dataclass(eq=False)
class CutoutSession:
    """The checkpoints and the queued prompts of one object."""

    class_id: int | None
    checkpoints: list[Checkpoint]
    pending_prompts: deque[PendingPrompt] = field(default_factory=deque)
    is_adopted: bool = False
    """Whether the object is new although no prompt made it, as when a suggestion was accepted."""

    def find_checkpoint(self, undo_entry: UndoEntry | None) -> Checkpoint | None:
        """Return the latest checkpoint after which `undo_entry` was the project's last, if any."""
        return next(
            (checkpoint for checkpoint in reversed(self.checkpoints) if checkpoint.undo_entry is undo_entry), None
        )

    def list_prompts(self, checkpoint: Checkpoint) -> list[Prompt]:
        """Return the prompts in effect at `checkpoint`, and then the pending ones."""
        state = checkpoint.cutout_state
        pending = (prompt for prompt, role, _ in self.pending_prompts if role is not PromptRole.CYCLE)
        return [*([state.box] if state.box else []), *state.strokes, *pending]

    def find_only_click(self, checkpoint: Checkpoint) -> StrokePrompt | None:
        """Return the include click that creates the object, unless there is any other prompt up to `checkpoint`."""
        match self.list_prompts(checkpoint):
            case [StrokePrompt(points=[_], include=True) as click] if self._is_uncorrected(checkpoint):
                return click
        return None

    def is_separate_point(self, checkpoint: Checkpoint, point: Point) -> bool:
        """Return whether a click at `point` belongs to another object than the one at `checkpoint`.

        It does if that object is new and uncorrected, and `point` is neither near its mask nor in its box.
        """
        state, (x, y) = checkpoint.cutout_state, point
        is_just_adopted = self.is_adopted and checkpoint is self.checkpoints[0]
        if not (checkpoint.object_id and (is_just_adopted or self._is_uncorrected(checkpoint))):
            return False
        gap = round(_MAX_RELATIVE_GAP * state.mask.area**0.5)
        neighbourhood = max(x - gap, 0), max(y - gap, 0), x + gap + 1, y + gap + 1
        is_in_box = state.box and create_box_mask(state.box).contains_pixel(x, y)
        return not (is_in_box or state.mask & create_box_mask(neighbourhood))

    def _is_uncorrected(self, checkpoint: Checkpoint) -> bool:
        """Return whether the object is new, and at most one prompt was applied up to `checkpoint`."""
        return self.checkpoints[0].object_id is None and self.checkpoints.index(checkpoint) <= 1


def apply_pending_prompt(
    backend: CutoutBackend, checkpoint: Checkpoint, pending: PendingPrompt, context: RunContext
) -> PromptResult:
    """Return the result of applying `pending` with `backend` to the state at `checkpoint`."""
    state = checkpoint.cutout_state
    if pending.role is not PromptRole.CYCLE:
        source = cover_prompt(pending.source, pending.prompt)
        is_same_region = checkpoint.source is not None and checkpoint.source.region == source.region
        if checkpoint.backend_type is not type(backend) or not is_same_region:
            state = replace(state, backend_state=None)  # It is valid only for the backend and the pixels that made it.
        return PromptResult(apply_prompt_in_region(source, backend, state, pending.prompt, context), source)
    [click] = state.strokes
    source = checkpoint.source or pending.source
    pixel = convert_pixel_to_region(click.points[0], source.region)
    assert pixel is not None
    proposals = backend.propose_masks(source.image, pixel, context)
    proposal_count = len(proposals.masks)
    index = (proposals.resolve_index(click.proposal_index) + 1) % proposal_count
    return PromptResult(
        apply_prompt_in_region(source, backend, CutoutState(), click._replace(proposal_index=index), context),
        source,
        f"Took size {index + 1} of {proposal_count}."
        if proposal_count > 1
        else f"{backend.title} has only one proposal there.",
    )
