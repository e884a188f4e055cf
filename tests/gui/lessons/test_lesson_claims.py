"""The lessons' statements hold for the engine's results on their own recipes."""

from functools import cache
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.stats.contingency import crosstab
from skimage.measure import label

import segstudio
from segstudio.engine.grouping.stimuli import FACTORS, create_stimulus
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.playground.point_sets import DATA_SETS
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.page_types import list_page_types
from segstudio.gui.lessons.catalog import LESSONS
from segstudio.gui.lessons.player import create_step_recipes, load_sample
from segstudio.gui.playground.window import _PRESETS

get_sample = cache(lambda title: load_sample(title, 0, RunContext()))


def compute_pane_labels(lesson_name, step_title):
    """Return the labels of each pane of a step."""
    [step] = (step for step in LESSONS[lesson_name].steps if step.title == step_title)
    sample = get_sample(step.sample)
    return [
        run_method(sample.loaded_image.image, recipe.method, recipe.overrides, RunContext()).labels
        for recipe in create_step_recipes(step, sample.truth)
    ]


def compute_area_fractions(labels):
    """Return each region's fraction of the image, the largest first."""
    return np.sort(np.bincount(labels.ravel())[1:])[::-1] / labels.size


def compute_adjusted_rand(labels, other_labels):
    table = crosstab(labels[::3, ::3].ravel(), other_labels[::3, ::3].ravel()).count.astype(float)
    joint, rows, columns, total = (
        np.sum(counts * (counts - 1)) for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    expected = rows * columns / total
    return (joint - expected) / ((rows + columns) / 2 - expected)


def is_decreasing(values):
    return all(first > second for first, second in pairwise(values))


@pytest.mark.parametrize("lesson", LESSONS.values(), ids=LESSONS)
def test_lesson_is_documented_and_names_existing_samples_pages_and_presets(lesson):
    assert lesson.title in Path(__file__).parents[3].joinpath("docs/lessons.md").read_text(encoding="utf-8")
    for step in lesson.steps:
        method = create_step_recipes(step, get_sample(step.sample).truth)[step.active_index].method
        pages = list_page_types(method)
        assert step.explain_page in ("", *(page.TITLE for page in pages))
        if step.playground:
            assert step.playground.data_set in DATA_SETS
            assert step.playground.algorithm in _PRESETS


def test_levels_lesson_splits_with_many_regions_and_merges_with_few():
    truth = get_sample("Ambiguous scene").truth.references
    over, under = (segstudio.score(labels, truth) for labels in compute_pane_labels("levels", "Two kinds of error"))
    assert over.splitting > 3 * over.merging
    assert under.merging > 3 * under.splitting


def test_references_lesson_has_three_references_that_disagree():
    scores = [
        compute_adjusted_rand(*pair) for pair in combinations(compute_pane_labels("references", "Their agreement"), 2)
    ]
    assert len(scores) == 3
    assert max(scores) < 0.99


@pytest.mark.parametrize("factor", FACTORS)
def test_gestalt_lesson_recovers_groups_only_with_its_factor(factor):
    step = LESSONS[factor].steps[-1]
    truth = get_sample(step.sample).truth.references[0]
    is_figure = truth != truth[0, 0]
    worst_overlaps = []
    for labels in compute_pane_labels(factor, step.title):
        table = crosstab(truth[is_figure], labels[is_figure]).count
        overlaps = table / (table.sum(0) + table.sum(1, keepdims=True) - table)
        worst_overlaps.append(overlaps.max(axis=1).min())
    assert worst_overlaps[0] > 0.8
    assert worst_overlaps[1] < 0.6


def test_features_lesson_keeps_shadow_with_saucer_only_by_cosine_distance():
    lit_saucer, shadow = np.s_[200:230, 110:150], np.s_[290:320, 220:270]
    is_joined = [
        np.median(labels[lit_saucer]) == np.median(labels[shadow])
        for labels in compute_pane_labels("features", "Euclidean and cosine distance")
    ]
    assert is_joined == [False, True]


def test_linkages_lesson_chains_only_with_single_linkage_and_is_most_even_with_ward():
    single, complete = map(compute_area_fractions, compute_pane_labels("linkages", "Single linkage chains"))
    assert single[0] > 0.9
    assert complete[2] > 0.05
    others = map(compute_area_fractions, compute_pane_labels("linkages", "Average, centroid and Ward"))
    assert np.argmin([fractions.std() for fractions in others]) == 2


def test_kmeans_lesson_depends_on_seed():
    assert min(compute_adjusted_rand(*pair) for pair in pairwise(compute_pane_labels("kmeans", "Local minima"))) < 0.9


def test_meanshift_lesson_has_fewest_regions_with_gaussian_kernel():
    assert np.argmin([labels.max() for labels in compute_pane_labels("meanshift", "Kernels")]) == 2


def test_felzenszwalb_lesson_has_fewer_regions_with_large_scale():
    assert is_decreasing([labels.max() for labels in compute_pane_labels("felzenszwalb", "A large k")])


def test_cuts_lesson_separates_tiny_side_only_with_minimum_cut():
    minimum_cut, normalized_cut = compute_pane_labels("cuts", "The minimum cut")
    assert compute_area_fractions(minimum_cut)[1] < 0.01
    assert compute_area_fractions(normalized_cut)[1] > 0.2
    collar, coat, sky = np.s_[150:230, 140:210], (300, 80), (30, 400)
    is_separated = minimum_cut != minimum_cut[coat]
    assert is_separated[collar].sum() == is_separated.sum()
    assert normalized_cut[coat] != normalized_cut[sky]
    assert np.all(normalized_cut[:50] == normalized_cut[sky])


@pytest.mark.parametrize("min_side_fraction", [0, 0.01])
def test_cuts_lesson_has_large_regions_with_and_without_imbalance_penalty(monkeypatch, min_side_fraction):
    monkeypatch.setattr("segstudio.engine.methods.ncut._MIN_SIDE_FRACTION", min_side_fraction)
    minimum_cut, normalized_cut = compute_pane_labels("cuts", "Cutting again")
    assert compute_area_fractions(minimum_cut)[1] < 0.01
    assert compute_area_fractions(normalized_cut)[-1] > 0.05
    assert normalized_cut[30, 30] != normalized_cut[30, 400]


def test_laplacians_lesson_agrees_at_low_tolerance_and_differs_at_high():
    agreeing_labels = compute_pane_labels("laplacians", "Where they agree")
    assert min(compute_adjusted_rand(*pair) for pair in combinations(agreeing_labels, 2)) > 0.9
    unnormalized, *normalized = map(compute_area_fractions, compute_pane_labels("laplacians", "Where they differ"))
    assert unnormalized[0] > 0.95
    assert min(fractions[2] for fractions in normalized) > 0.1


def test_mrf_lesson_has_fewer_pieces_with_higher_smoothness():
    assert is_decreasing([label(labels).max() for labels in compute_pane_labels("mrf", "A cost for each boundary")])


@pytest.mark.parametrize("factor", FACTORS)
def test_gestalt_sample_scores_exclude_background(factor):
    _, [truth] = segstudio.open_sample(LESSONS[factor].steps[-1].sample)
    labels = create_stimulus(factor, 0).labels
    assert np.array_equal(truth.mask, labels == 0)
    assert segstudio.score(labels, truth).covering == 1
    assert segstudio.score(1 + (labels > 0), truth).adjusted_rand_index == pytest.approx(0, abs=1e-9)
