"""Grouping by Gestalt factors, against drawings whose groups are known."""

import cv2
import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

import segstudio
from segstudio.core.errors import ParameterError
from segstudio.core.mask import Mask
from segstudio.engine.grouping.bar_continuity import compute_bar_continuity
from segstudio.engine.grouping.elements import Elements
from segstudio.engine.grouping.linkage import merge_by_affinity
from segstudio.engine.grouping.occlusion import find_occluded_partners
from segstudio.engine.grouping.stimuli import FACTORS, create_stimulus
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import load_sample_pixels


def score_stimulus(factor, **settings):
    """Return the adjusted Rand index on the elements of the stimulus for `factor`."""
    frames, expected, region_count = create_stimulus(factor, 0)
    image = segstudio.Image(frames[0]).link_next_frame(segstudio.Image(frames[-1]))
    labels = segstudio.segment(image, "grouping", regions=region_count, **settings).labels
    is_element = (expected > 0) & (labels != labels[0, 0])
    assert is_element.sum() > 0.9 * np.count_nonzero(expected)
    return adjusted_rand_score(expected[is_element], labels[is_element])


@pytest.mark.parametrize("factor", FACTORS)
def test_grouping_factor_alone_recovers_its_groups(factor):
    assert score_stimulus(factor, **{name: float(name == factor) for name in FACTORS}) > 0.95


@pytest.mark.parametrize("factor", ["proximity", "common_fate", "common_region"])
def test_grouping_other_factors_do_not_recover_groups(factor):
    assert score_stimulus(factor, **{factor: 0}) < 0.5


def test_grouping_defaults_group_dot_clusters():
    assert score_stimulus("proximity") == 1


def test_grouping_factor_presets_only_unset_weights():
    params = METHODS["grouping"].resolve_params({"factor": "symmetry", "closure": 2})
    assert {name: weight for name in FACTORS if (weight := getattr(params, name))} == {"symmetry": 1, "closure": 2}
    assert METHODS["grouping"].resolve_params({"symmetry": 1}).proximity == 1


@pytest.mark.parametrize("noise_sigma", [0, 6])
def test_grouping_elements_include_small_dots_and_thin_lines(noise_sigma):
    pixels = np.full((90, 120, 3), 230, np.uint8)
    cv2.circle(pixels, (30, 45), 22, (0, 0, 0), 1, cv2.LINE_AA)
    cv2.circle(pixels, (30, 45), 2, (200, 0, 0), -1, cv2.LINE_AA)
    cv2.line(pixels, (65, 10), (80, 80), (0, 0, 160), 1, cv2.LINE_AA)
    cv2.circle(pixels, (100, 45), 10, (0, 120, 0), -1, cv2.LINE_AA)
    pixels = (pixels + np.random.default_rng(0).normal(0, noise_sigma, pixels.shape)).clip(0, 255).astype(np.uint8)
    result = segstudio.segment(pixels, "grouping", regions=100)
    assert result.count == 5
    assert result.labels[0, 0] == result.labels[35, 30]
    labels = result.cut(regions=2).labels
    assert labels[45, 8] == labels[45, 30] == labels[45, 100] != labels[0, 0]


@pytest.mark.parametrize("method", ["single", "average"])
def test_merge_by_affinity_matches_scipy_linkage(method):
    distances = pdist(np.random.default_rng(0).random((40, 2))) / 2
    matrices = [1 - squareform(distances).astype(np.float32), np.zeros((40, 40), np.float32)]
    _, costs = merge_by_affinity(*matrices[:: 1 if method == "single" else -1], np.ones(40), RunContext())
    assert np.allclose(costs, linkage(distances, method)[:, 2], atol=1e-5)


def test_find_occluded_partners_returns_only_the_collinear_half():
    (pixels,), labels, _ = create_stimulus("continuity", 0)
    is_left = np.arange(labels.shape[1]) < labels.shape[1] // 2
    right_halves = [Mask.from_array((labels == label) & ~is_left) for label in (1, 2, 3)]
    mask = Mask.from_array((labels == 2) & is_left)
    partners = find_occluded_partners(segstudio.Image(pixels), mask, [*right_halves, mask], RunContext())
    assert [index for index, _ in partners] == [1]


def test_grouping_joins_halves_behind_pole_in_photograph():
    pixels = load_sample_pixels("Coffee", 2).copy()
    cv2.ellipse(pixels, (150, 100), (70, 40), 20, 0, 360, (40, 90, 200), -1)
    pixels[:, 142:158] = 150
    labels = segstudio.segment(pixels, "grouping").labels
    assert labels[90, 120] == labels[110, 180] != labels[100, 150]


@pytest.mark.parametrize(("bar_lightness", "expected_pairs"), [(10, [[0, 3]]), (60, [])])
def test_compute_bar_continuity_pairs_facing_elements_of_one_colour(bar_lightness, expected_pairs):
    labels = np.repeat(np.repeat([[1, 3, 4], [2, 3, 5]], (80, 40), axis=0), (50, 10, 50), axis=1).astype(np.int32)
    colours = np.float32([(0, 0, 0), (60, 0, 0), (60, 70, 0), (bar_lightness, 0, 0), (60, 0, 0), (60, -70, 0)])
    elements = Elements(labels, 5, False, colours[labels].transpose(2, 0, 1), 1 - np.eye(5))
    assert np.argwhere(np.triu(compute_bar_continuity(elements)) > 0).tolist() == expected_pairs


def test_grouping_common_fate_follows_small_dots_over_long_steps():
    rng = np.random.default_rng(0)
    centres = np.mgrid[40:300:45, 40:300:45].reshape(2, -1).T + rng.integers(-5, 6, (36, 2))
    groups, frames = rng.permutation(36) % 2, np.full((2, 310, 310, 3), 255, np.uint8)
    for (x, y), group in zip(centres.tolist(), groups.tolist(), strict=True):
        for frame, offset in zip(frames, (0, 20 * group - 10), strict=True):
            cv2.circle(frame, (x + offset, y), 5, (0, 0, 0), -1)
    image = segstudio.Image(frames[0]).link_next_frame(segstudio.Image(frames[1]))
    labels = segstudio.segment(image, "grouping", factor="common_fate", regions=3).labels
    assert adjusted_rand_score(groups, labels[centres[:, 1], centres[:, 0]]) == 1


def test_grouping_ignores_unrelated_next_photograph():
    pixels, other_pixels = (load_sample_pixels(name, 2)[:120, :160] for name in ("Coffee", "Astronaut"))
    image = segstudio.Image(pixels)
    unlinked, unrelated, shifted = (
        segstudio.segment(source, "grouping").tree.costs
        for source in (
            image,
            image.link_next_frame(segstudio.Image(other_pixels)),
            image.link_next_frame(segstudio.Image(np.roll(pixels, 3, axis=1))),
        )
    )
    assert np.array_equal(unrelated, unlinked)
    assert shifted.mean() < unlinked.mean()


def test_create_stimulus_rejects_unknown_factor():
    with pytest.raises(ParameterError, match="factor must be one of"):
        create_stimulus("colour", 0)
