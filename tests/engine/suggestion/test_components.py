"""The parts of the suggestion engine that need no model, against independent computations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.suggestion.candidates import Candidates
from segstudio.engine.suggestion.cues import CUE_COUNT
from segstudio.engine.suggestion.learning import create_suggestions
from segstudio.engine.suggestion.matching import match_masks
from segstudio.engine.suggestion.patch_model import PatchModel, PatchMoments
from segstudio.engine.suggestion.prompts import choose_residual_boxes
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.scorer import fit_logistic, load_scorer
from segstudio.engine.suggestion.selection import select_candidates
from segstudio.engine.suggestion.similarity import compute_outlier_penalties


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(1, 500), st.integers(1, 36))
def test_tiles_cover_the_image_within_their_limit(height, width, size, max_count):
    tiles = ObjectScale(size, 0, is_relative=False).list_tiles((height, width), max_count)
    is_covered = np.zeros((height, width), bool)
    for left, top, right, bottom in tiles:
        assert 0 <= left < right <= width
        assert 0 <= top < bottom <= height
        is_covered[top:bottom, left:right] = True
    assert is_covered.all()
    assert len(tiles) <= max_count


@pytest.mark.parametrize(("side", "expected_count"), [(100, 1), (20, 25)])
def test_large_objects_scale_with_the_image_and_small_ones_do_not(side, expected_count):
    scale = ObjectScale.from_masks([create_box_mask((0, 0, side, side))], [(300, 300)])
    assert len(scale.list_tiles((1500, 1500), 36)) == expected_count


def test_widened_scale_searches_tiles_and_the_whole_image_for_a_large_example():
    scale = ObjectScale.from_masks([create_box_mask((0, 0, 200, 200))], [(400, 640)])
    assert scale.list_tiles((400, 640), 6) == [(0, 0, 640, 400)]
    expected_tiles = [(0, 0, 366, 400), (274, 0, 640, 400), (0, 0, 640, 400)]
    assert scale.widen_range((400, 640)).list_tiles((400, 640), 6) == expected_tiles


def test_patch_model_from_added_moments_equals_a_direct_ridge_regression():
    random = np.random.default_rng(0)
    features, coverage = random.normal(size=(200, 5)).astype(np.float32), random.random(200, np.float32)
    halves = [
        PatchMoments.from_patches(features[part], np.ones(100, np.float32), {7: coverage[part]})
        for part in (slice(100), slice(100, None))
    ]
    model = PatchModel.from_moments(PatchMoments.add_up(halves), [7])
    rows = np.block([[features, np.ones((200, 1))], [np.sqrt(0.002 * 200) * np.eye(5, 6)]])
    expected = np.linalg.lstsq(rows, np.append(coverage, np.zeros(5)))[0]
    np.testing.assert_allclose(model.weights[0], expected, atol=1e-5)


@pytest.mark.parametrize("offset_scale", [0, 3])
def test_fit_logistic_agrees_with_scipy(offset_scale):
    random = np.random.default_rng(0)
    inputs, targets, offsets = random.normal(size=(80, 3)), random.random(80), offset_scale * random.normal(size=80)

    def compute_loss(weights):
        logits = offsets + inputs @ weights
        return (np.logaddexp(0, logits) - targets * logits).sum() + 2.5 * weights @ weights

    np.testing.assert_allclose(
        fit_logistic(inputs, targets, offsets, 5), minimize(compute_loss, np.zeros(3)).x, atol=1e-3
    )


def test_selection_keeps_a_nested_object_only_if_its_class_differs():
    boxes = (0, 0, 20, 20), (2, 2, 8, 8), (10, 10, 16, 16), (1, 0, 21, 20), (30, 0, 40, 10), (50, 0, 60, 10)
    factories = [lambda box=box: create_box_mask(box) for box in boxes]
    candidates = Candidates(None, np.array([1, 1, 2, 2, 1, 1]), None, None, factories)
    assert select_candidates(candidates, -np.arange(6) / 10, [create_box_mask((50, 0, 58, 10))]) == [0, 2, 4]


@pytest.mark.parametrize(("member_logit", "expected"), [(0.0, [1, 2, 3]), (-1.9, [0])])
def test_selection_splits_a_group_if_more_of_its_members_are_expected_to_be_right(member_logit, expected):
    boxes = (0, 0, 40, 10), (0, 0, 10, 10), (12, 0, 22, 10), (30, 0, 40, 10)
    candidates = Candidates(None, np.zeros(4), None, None, [lambda box=box: create_box_mask(box) for box in boxes])
    logits = np.array([1, *[member_logit] * 3])
    assert select_candidates(candidates, logits, [create_box_mask((0, 20, 10, 30))]) == expected
    assert select_candidates(candidates, logits) == [0]


@pytest.mark.parametrize(
    ("angles", "confident_count", "negative_angles", "expected"),
    [
        pytest.param([-5, 10, -10, 55, 60], 5, [60], [0, 0, 0, 1, 1], id="two separate clusters"),
        pytest.param([-45, 20, -35, 55, 60], 5, [60], [0, 0, 0, 0, 0], id="one class that varies"),
        pytest.param([-1, -45, -35, 55, 60], 5, [60], [0, 0, 0, 0, 0], id="one near-duplicate of the example"),
        pytest.param([10, 55, -80, -90], 2, [60], [0, 1, 0, 0], id="low scores do not widen the class"),
        pytest.param([55, 60], 2, [60], [0, 0], id="no inlier"),
        pytest.param([-5, 10, -10, 55, 60], 5, [], [0, 0, 0, 0, 0], id="no negative"),
        pytest.param([], 0, [60], [], id="no candidate"),
    ],
)
def test_negative_penalises_only_outliers_of_the_example_s_class(angles, confident_count, negative_angles, expected):
    features, positives, negatives = (
        np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        for degrees in (angles, [0], negative_angles)
    )
    is_confident = np.arange(len(angles)) < confident_count
    penalties = compute_outlier_penalties(features, is_confident, positives, negatives, np.zeros(2))
    assert np.sign(penalties).tolist() == expected


def test_suggestions_have_no_specks():
    square = create_box_mask((0, 0, 40, 40))
    speckled = square - create_box_mask((20, 20, 22, 22)) | create_box_mask((60, 60, 62, 62))
    candidates = Candidates(None, np.array([4]), None, None, [lambda: speckled])
    assert create_suggestions(candidates, [0], np.array([0.75]), 0.5) == [(square, 4, 0.75)]


def test_each_true_mask_is_matched_once_and_only_in_its_class():
    masks = [create_box_mask((left, 0, left + 30, 10)) for left in (10, 9, 0, 0)]
    assert match_masks(masks, [1, 2, 1, 1], [masks[2]], [1]).tolist() == [False, False, True, False]


@pytest.mark.parametrize("name", ["few_shot", "same_image"])
def test_built_in_scorer_gives_probabilities_for_any_cues(name):
    scorer, cues = load_scorer(name), np.random.default_rng(0).normal(size=(50, CUE_COUNT)) * 1e6
    scores = scorer.compute_scores(logits := scorer.compute_logits(cues))
    assert ((scores >= 0) & (scores <= 1)).all()
    assert (np.diff(scores[logits.argsort()]) >= 0).all()


def test_residual_box_surrounds_the_probable_patches_that_no_mask_covers():
    covered, missed = np.zeros((2, 32, 32), np.float32)
    covered[2:12, 2:12] = missed[16:28, 20:26] = 1
    boxes = choose_residual_boxes((covered + missed).ravel(), covered.reshape(1, -1), np.ones(1, np.float32))
    assert boxes == [(20, 16, 26, 28), (19.5, 15.5, 26.5, 28.5)]
