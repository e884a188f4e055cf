"""The prompts that describe an object, the state of a cut-out, and the interface of a cut-out backend."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Box, Mask
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.runtime.context import RunContext

Point = tuple[int, int]


class StrokePrompt(NamedTuple):
    """A stroke whose pixels are in the object if `include`, and otherwise are not. A click is a stroke of one point."""

    mask: Mask
    points: tuple[Point, ...]
    """The vertices, as (x, y) pixels."""
    include: bool
    proposal_index: int | None = None
    """For the first click of a new object: the index in `Proposals.masks` to take, or None for the default.

    An index past the end takes the last proposal. The field is ignored on every other stroke.
    """

    @classmethod
    def from_point(cls, point: Point, proposal_index: int | None = None) -> StrokePrompt:
        """Return the include click on the (x, y) pixel `point`."""
        x, y = point
        return cls(create_box_mask((x, y, x + 1, y + 1)), (point,), True, proposal_index)


Prompt = Box | StrokePrompt


class Proposals(NamedTuple):
    """The alternative masks for one click."""

    masks: tuple[Mask, ...]
    """One to three distinct masks, by ascending area: part, object and group."""
    default_index: int
    """The index of the mask that a click takes if its `proposal_index` is None."""

    def resolve_index(self, proposal_index: int | None) -> int:
        """Return the index in `masks` that a click with `proposal_index` takes."""
        return resolve_proposal_index(proposal_index, self.default_index, len(self.masks))


def resolve_proposal_index(proposal_index: int | None, default_index: int, proposal_count: int) -> int:
    """Return `proposal_index`, limited to the last of `proposal_count` proposals, or `default_index` if it is None."""
    return default_index if proposal_index is None else min(proposal_index, proposal_count - 1)


@dataclass(frozen=True, eq=False)
class CutoutState:
    """The current mask of one object, and the prompts in effect. It is immutable: undo restores the previous state."""

    mask: Mask = EMPTY_MASK
    box: Box | None = None
    strokes: tuple[StrokePrompt, ...] = ()
    backend_state: Any = None
    """Returned by the backend's last prediction, for its next one. None at first, even with an initial mask."""
    is_reopened: bool = False
    """Whether the mask began as an existing object, which strokes correct only locally. A box prompt clears this."""

    def get_marked_pixels(self, include: bool) -> Mask:
        """Return the pixels whose latest stroke includes them, or with `include` false, excludes them."""
        pixels = EMPTY_MASK
        for stroke in self.strokes:
            pixels = pixels | stroke.mask if stroke.include == include else pixels - stroke.mask
        return pixels


class CutoutBackend(Protocol):
    """An algorithm that predicts an object's mask from prompts. It never downloads its model."""

    title: ClassVar[str]
    """As shown to the user."""
    model: ClassVar[ModelSpec | None]
    """The published model that it needs, if any. If there is one, the constructor takes an optional local directory."""
    prefetches: ClassVar[bool]
    """Whether `prepare` is slow enough that the window shows its progress, and runs it early for the next image."""

    def prepare(self, image: Image, context: RunContext) -> None:
        """Compute and cache whatever does not depend on the prompts, so that the first prediction is fast."""

    def propose_masks(self, image: Image, point: Point, context: RunContext) -> Proposals:
        """Return the masks that the first click of a new object can take at `point`, a valid (x, y) pixel of `image`.

        The window calls it while the pointer moves, concurrently with `predict_mask`.
        """

    def predict_mask(self, image: Image, state: CutoutState, prompt: Prompt, context: RunContext) -> tuple[Mask, Any]:
        """Return the next mask and backend state. `state` has the previous ones, and already includes `prompt`.

        The caller makes the mask satisfy the prompts and removes invalid pixels. If `state.is_reopened`, it also limits
        the change to the neighbourhood of `prompt`, so `state.mask` may differ from the previous prediction.
        """
