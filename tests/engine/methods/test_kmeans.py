import numpy as np
import pytest
from sklearn.cluster import KMeans

import segstudio
from tests.sample_images import create_disc_image, is_same_partition, load_sample_pixels


def compute_inertia(points, labels):
    return sum(((points[labels == label] - points[labels == label].mean(axis=0)) ** 2).sum() for label in set(labels))


@pytest.mark.parametrize("name", ["Astronaut", "Coffee"])
@pytest.mark.parametrize("features", ["lab", "intensity", "gradient", "luv+intensity", "lab+texture"])
def test_kmeans_inertia_is_within_2_percent_of_scikit_learn(name, features):
    points = segstudio.features(load_sample_pixels(name), features).astype(float)
    points = points.reshape(-1, points.shape[2])
    labels = segstudio.segment(load_sample_pixels(name), "kmeans", clusters=8, features=features).labels.ravel()
    assert compute_inertia(points, labels) <= 1.02 * KMeans(8, n_init=1, random_state=0).fit(points).inertia_


def test_kmeans_excess_clusters_give_one_per_colour():
    pixels, truth = create_disc_image(600, 800)
    pixels[3, 3], truth[3, 3] = (0, 255, 255), 7
    assert is_same_partition(segstudio.segment(pixels, "kmeans", clusters=20).labels, truth)


def test_kmeans_cosine_distance_separates_hues_and_black():
    shades = np.linspace(0.2, 1, 30)[None, :, None]
    pixels = (np.array([[[200, 40, 40]], [[40, 40, 200]], [[0, 0, 0]]]) * shades).astype(np.uint8)
    labels = segstudio.segment(pixels, "kmeans", clusters=3, features="rgb", distance="cosine").labels
    assert is_same_partition(labels, np.indices((3, 30))[0])


def test_kmeans_seed_determines_labels():
    first, repeated, other_seed = (
        segstudio.segment(load_sample_pixels(), "kmeans", clusters=30, seed=seed).labels for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other_seed)
