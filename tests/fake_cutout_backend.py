"""A cut-out backend that replaces Segment Anything in window tests."""

from dataclasses import dataclass

from segstudio.engine.cutout.prompts import Proposals, StrokePrompt
from segstudio.engine.masks.boxes import create_box_mask, pad_box


@dataclass(eq=False)
class FakeModel:
    """The part of a ModelSpec that the window reads while no download is needed."""

    is_on_disk: bool = True

    def is_downloaded(self):
        return self.is_on_disk

    def get_state(self):
        return "downloaded" if self.is_on_disk else "not downloaded"


def create_fake_backend():
    """Return a new backend class whose proposals are the squares of 9, 21 and 41 pixels around the click."""

    class FakeBackend:
        title, model, prefetches = "Segment Anything", FakeModel(), True
        blocked_calls = set()  # noqa: RUF012
        """A call that is in this set waits until it is removed, or its job is cancelled."""
        calls = []  # noqa: RUF012
        """("prepare", image name) or ("propose", point), in the order in which the calls started."""

        def prepare(self, image, context):
            self._record_call(("prepare", image.name), context)

        def propose_masks(self, image, point, context):
            self._record_call(("propose", point), context)
            return _create_proposals(image, point)

        def predict_mask(self, image, state, prompt, context):
            self._wait_while_blocked(("prepare", image.name), context)
            if not isinstance(prompt, StrokePrompt):
                return create_box_mask(prompt), ()
            proposals = _create_proposals(image, prompt.points[0])
            square = proposals.masks[proposals.resolve_index(None if state.mask else prompt.proposal_index)]
            return (state.mask | square if prompt.include else state.mask - square), ()

        def _record_call(self, call, context):
            self.calls.append(call)
            self._wait_while_blocked(call, context)

        def _wait_while_blocked(self, call, context):
            while call in self.blocked_calls:
                context.cancel_event.wait(0.002)
                context.check_cancelled()

    return FakeBackend


def _create_proposals(image, point):
    x, y = point
    squares = (create_box_mask(pad_box((x, y, x + 1, y + 1), radius, image.shape)) for radius in (4, 10, 20))
    masks = tuple(dict.fromkeys(squares))
    return Proposals(masks, min(1, len(masks) - 1))
