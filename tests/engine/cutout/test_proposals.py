"""The masks that a backend proposes for one click."""

import pytest

from segstudio import open_image
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.engine.cutout.apply_prompt import apply_prompt
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.cutout.prompts import CutoutState, Proposals, StrokePrompt
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import create_disc_image


def test_grabcut_proposal_equals_result_of_click():
    pixels, truth = create_disc_image(150, 200)
    image, backend = open_image(pixels), create_backend("grabcut")
    [mask], default_index = backend.propose_masks(image, (100, 40), RunContext())
    assert default_index == 0
    assert mask.compute_iou(Mask.from_array(truth == 2)) > 0.95
    assert apply_prompt(image, backend, CutoutState(), StrokePrompt.from_point((100, 40), 2), RunContext()).mask == mask


@pytest.mark.parametrize(("proposal_index", "expected"), [(None, 1), (0, 0), (2, 1)])
def test_proposals_resolve_default_and_excess_index(proposal_index, expected):
    assert Proposals((EMPTY_MASK, EMPTY_MASK), 1).resolve_index(proposal_index) == expected
