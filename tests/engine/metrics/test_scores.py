import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.io import loadmat
from skimage.metrics import variation_of_information
from sklearn.metrics import adjusted_rand_score, f1_score, jaccard_score, rand_score

import segstudio
from segstudio.engine.metrics.scores import average_dataset_score
from tests.sample_images import DATA_DIRECTORY, load_sample_pixels, requires_data

LABELS = arrays(np.int64, (5, 6), elements=st.integers(0, 3))


@given(LABELS, LABELS, st.sampled_from([1, -7, 10**12]))
def test_scores_match_reference_implementations_for_any_label_values(labels, truth, factor):
    scores = segstudio.score(labels * factor, truth * factor)
    flattened = truth.ravel(), labels.ravel()
    assert scores.rand_index == pytest.approx(rand_score(*flattened))
    assert scores.adjusted_rand_index == pytest.approx(adjusted_rand_score(*flattened))
    assert (scores.splitting, scores.merging) == pytest.approx(variation_of_information(truth, labels), abs=1e-9)
    assert scores.iou == pytest.approx(jaccard_score(flattened[0] > 0, flattened[1] > 0, zero_division=1))
    assert scores.dice == pytest.approx(f1_score(flattened[0] > 0, flattened[1] > 0, zero_division=1))
    regions, references = (
        [label_image == label for label in np.unique(label_image)] for label_image in (labels, truth)
    )
    covered_area = sum(
        reference_mask.sum()
        * max((reference_mask & region_mask).sum() / (reference_mask | region_mask).sum() for region_mask in regions)
        for reference_mask in references
    )
    assert scores.covering == pytest.approx(covered_area / 30)
    assert scores.achievable_accuracy == pytest.approx(
        sum(max((reference_mask & region_mask).sum() for reference_mask in references) for region_mask in regions) / 30
    )


def test_splitting_measures_over_segmentation():
    scores = segstudio.score(np.arange(4).reshape(2, 2), np.ones((2, 2)))
    assert (scores.splitting, scores.merging, scores.variation_of_information) == (2, 0, 2)


def test_object_f1_matches_one_to_one_and_ignores_background():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 2, 0, 0, 0, 0]])
    labels = np.array([[1, 1, 2, 2, 0, 0, 0, 3, 0, 0, 0, 0]])
    assert segstudio.score(labels, truth).object_f1 == 2 * 1 / (3 + 2)


@pytest.mark.parametrize(("shift", "expected"), [(3, (0.5, 1, 2 / 3)), (4, (0, 0, 0))])
def test_boundary_scores_match_only_within_tolerance(shift, expected):
    columns = np.tile(np.arange(400), (300, 1))  # The diagonal is 500, so the tolerance is 3.75.
    scores = segstudio.score(np.digitize(columns, [100 + shift, 300]), columns >= 100)
    assert (scores.boundary_precision, scores.boundary_recall, scores.boundary_f) == pytest.approx(expected)


def test_covering_averages_references_and_weights_dataset_by_reference_count():
    two_regions, one_region = np.array([[1, 2]]), np.array([[1, 1]])
    two_reference_scores = segstudio.score(two_regions, [two_regions, one_region])
    assert (
        two_reference_scores.covering
        == segstudio.score(two_regions, np.stack([two_regions, one_region])).covering
        == 0.75
    )
    assert average_dataset_score(
        [two_reference_scores, segstudio.score(two_regions, two_regions)], "covering"
    ) == pytest.approx(2.5 / 3)


def test_scores_exclude_invalid_pixels():
    valid = np.ones((256, 256), bool)
    valid[:, 100:140] = False
    result = segstudio.segment(segstudio.Image(load_sample_pixels(), valid), "kmeans")
    scores = segstudio.score(
        result, np.where(valid, result.labels, np.random.default_rng(0).integers(9, size=valid.shape))
    )
    assert (scores.covering, scores.boundary_f, scores.variation_of_information) == pytest.approx((1, 1, 0))


def test_score_without_reference_gives_region_count_and_explained_variance():
    result = segstudio.segment(load_sample_pixels())
    lab = segstudio.features(load_sample_pixels()).astype(float)
    within_variance = sum(
        lab[result.labels == label].var(axis=0).sum() * (result.labels == label).sum()
        for label in range(1, result.count + 1)
    )
    expected = {
        "regions": result.count,
        "explained_variance": 1 - within_variance / 256**2 / lab.var(axis=(0, 1)).sum(),
    }
    assert segstudio.score(result).as_dict() == pytest.approx(expected)
    assert segstudio.score(result, result.cut(regions=3)).merging == 0
    with pytest.raises(segstudio.SegStudioError, match="needs a reference"):
        _ = segstudio.score(result).covering


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (np.ones((5, 4)), "4 × 5 pixels and the result is 5 × 4"),
        (np.full((4, 5), 0.5), "whole numbers"),
        ("a.png", "does not exist"),
        (7, "array of labels"),
        (np.ones((4, 5, 3)), "array of labels"),
    ],
)
def test_score_rejects_invalid_truth(truth, message):
    with pytest.raises(segstudio.SegStudioError, match=message):
        segstudio.score(np.ones((4, 5)), truth)


@requires_data
def test_scores_reproduce_published_bsds500_values():
    dataset_directory = DATA_DIRECTORY / "bsds500"
    with (dataset_directory / "scored" / "scores.csv").open() as csv_file:
        rows = list(csv.DictReader(csv_file))
    assert len(rows) == 10
    for row in rows:
        name = row.pop("image")
        references = [
            cell["Segmentation"][0, 0]
            for cell in loadmat(dataset_directory / "groundTruth" / "val" / f"{name}.mat")["groundTruth"][0]
        ]
        scores = segstudio.score(np.asarray(Image.open(dataset_directory / "scored" / f"{name}.png")), references)
        assert {key: getattr(scores, key) for key in row} == pytest.approx(
            {key: float(row[key]) for key in row}, abs=2e-6
        )


def test_object_f1_treats_binary_reference_components_as_objects():
    labels = np.int32([[1, 0, 2, 2, 0, 3]] * 2)
    scores = [segstudio.score(result, labels > 0).object_f1 for result in (labels, labels > 0, labels * (labels < 3))]
    assert scores == pytest.approx([1, 1, 0.8])
