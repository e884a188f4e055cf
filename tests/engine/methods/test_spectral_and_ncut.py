import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import spectral_embedding
from sklearn.metrics import adjusted_rand_score

import segstudio
from segstudio.engine.methods.spectral import LAPLACIANS, compute_spectral_embedding
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.affinity import build_affinity_graph
from tests.engine.spectral.test_spectral import build_dense_weights, build_image_graph
from tests.sample_images import create_disc_image, load_sample_pixels


@pytest.mark.parametrize("base", ["pixels", "superpixels"])
@pytest.mark.parametrize(
    "settings",
    [
        *({"method": "spectral", "clusters": 7, "laplacian": name} for name in LAPLACIANS),
        {"method": "ncut", "regions": 7},
    ],
)
def test_spectral_and_ncut_find_discs(base, settings):
    pixels, truth = create_disc_image(90, 120)
    assert adjusted_rand_score(truth.ravel(), segstudio.segment(pixels, base=base, **settings).labels.ravel()) > 0.95


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_spectral_embedding_matches_scikit_learn(laplacian):
    graph = build_image_graph(load_sample_pixels(), superpixels=150, feature_sigma=15)
    if laplacian == "unnormalized":
        expected = np.linalg.eigh(graph.build_dense_laplacian())[1][:, :5]
    else:
        expected = spectral_embedding(build_dense_weights(graph), n_components=5, drop_first=False, random_state=0)
    if laplacian == "symmetric":
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    expected /= np.sqrt((expected**2).sum(axis=1).mean())
    assert np.allclose(
        np.abs(compute_spectral_embedding(graph, laplacian, 5, RunContext()).T), np.abs(expected), atol=1e-4
    )


def test_mincut_is_unbalanced_and_ncut_is_balanced():
    min_area_percents = [
        segstudio.segment(load_sample_pixels(), "ncut", regions=2, criterion=criterion, feature_sigma=12)
        .stats()["area_percent"]
        .min()
        for criterion in ("mincut", "ncut")
    ]
    assert min_area_percents[0] < 1 < 5 < min_area_percents[1]


def test_ncut_recut_matches_new_run_after_edge_snapping():
    result = segstudio.segment(load_sample_pixels(), "ncut", resolution=0.02)
    new_result = segstudio.segment(load_sample_pixels(), "ncut", resolution=0.02, regions=17, max_regions=17)
    assert adjusted_rand_score(result.cut(regions=17).labels.ravel(), new_result.labels.ravel()) > 0.99
    assert set(np.round(1 / result.tree.costs / result.tree.ncuts, 6)) == {1, 300}
    assert segstudio.segment(load_sample_pixels(), "ncut", regions=300).count == 300


def test_ncut_defaults_leave_no_small_regions_unlike_plain_affinity_and_mincut():
    images = [load_sample_pixels(name) for name in ("Cameraman", "Coffee", "Cat", "Rocket")]
    default_count, plain_count, mincut_count = (
        sum(
            np.count_nonzero(segstudio.segment(pixels, "ncut", max_regions=8, **settings).stats()["area_percent"] < 1)
            for pixels in images
        )
        for settings in ({}, {"affinity": "plain", "feature_sigma": 2.8}, {"criterion": "mincut"})
    )
    assert 0 == default_count < plain_count < mincut_count
    assert mincut_count >= 5 * len(images)


def test_ncut_regularized_value_counts_area_in_association():
    result = segstudio.segment(np.repeat(np.uint8([[0, 255]]), [2, 6], axis=1), "ncut", base="pixels", regions=2)
    edge_weight = np.exp(-1 / (2 * 4**2))
    cut_weight = 0.001 * edge_weight
    volumes = np.array([2 + 2 * edge_weight, 6 + 10 * edge_weight]) + cut_weight
    assert result.tree.ncuts[-1] == pytest.approx((cut_weight / volumes).sum())


def test_ncut_regularized_weight_is_rational_quadratic_and_counts_border_length():
    image = segstudio.open_image(load_sample_pixels(step=4))
    params = METHODS["ncut"].resolve_params({"superpixels": 30, "feature_sigma": 5})
    base, graph = build_affinity_graph(image, params, RunContext())
    labels = base.base - 1
    border_lengths = np.zeros((graph.node_count, graph.node_count))
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        np.add.at(border_lengths, (first, second), first != second)
    mean_side = (image.area / graph.node_count) ** 0.5
    feature_distances, spatial_distances = (
        squareform(pdist([planes[:, labels == node].mean(1, float) for node in range(graph.node_count)], "sqeuclidean"))
        for planes in (params.get_features(image, RunContext()), np.indices(image.shape) / mean_side)
    )
    expected = np.maximum((1 + feature_distances / (6 * 5**2)) ** -3, 1e-4) * np.exp(spatial_distances / (-2 * 4**2))
    expected *= np.minimum((border_lengths + border_lengths.T) / mean_side, 1)
    assert build_dense_weights(graph) == pytest.approx(expected, rel=1e-4)


def test_ncut_separates_small_object_on_uniform_background():
    pixels = np.zeros((200, 200), np.uint8)
    pixels[50:64, 70:84] = 255
    result = segstudio.segment(pixels, "ncut")
    assert np.array_equal(result.labels == result.labels[60, 80], pixels > 0)


def test_ncut_with_all_gaussian_parameters_uses_plain_affinity():
    settings = {"feature_sigma": 2.8, "radius": 1, "spatial_sigma": 4}
    assert segstudio.segment(np.eye(8), "ncut", **settings).params.affinity == "plain"
    assert segstudio.segment(np.eye(8), "ncut", affinity="regularized", **settings).params.affinity == "regularized"
