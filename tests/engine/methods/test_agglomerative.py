import higra
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cosine, euclidean

import segstudio
from tests.sample_images import count_components, create_noise_image, is_same_partition, load_sample_pixels


def segment_agglomerative(pixels, **parameters):
    return segstudio.segment(pixels, "agglomerative", **parameters)


def build_superpixel_graph(pixels, result):
    """Return the labels, edges, means and areas of the finest cut of `result`, without the engine's graph code."""
    base = result.cut(regions=10**6).labels - 1
    pairs = np.vstack([np.c_[base[:, :-1].ravel(), base[:, 1:].ravel()], np.c_[base[:-1].ravel(), base[1:].ravel()]])
    edges = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    features = segstudio.features(pixels, result.params.features).astype(float)
    means = np.array([features[base == node].mean(axis=0) for node in range(base.max() + 1)])
    return base, edges, means, np.bincount(base.ravel()).astype(float)


def build_higra_tree(graph, points, areas, linkage, distance):
    if linkage == "ward":
        tree, costs = higra.binary_partition_tree_ward_linkage(graph, points, areas, altitude_correction="none")
    else:
        weights = np.array(
            [distance(points[first], points[second]) for first, second in zip(*graph.edge_list(), strict=True)]
        )
        tree, costs = getattr(higra, f"binary_partition_tree_{linkage}_linkage")(graph, weights)
    return tree, costs.ravel()[len(points) :]


def cut_higra_tree(tree, region_count):
    """Return each leaf's ancestor in the cut at `region_count` regions. Higra numbers nodes in merge order."""
    ancestors = np.arange(tree.num_vertices())
    for node in range(tree.num_vertices() - region_count, tree.num_leaves() - 1, -1):
        ancestors[tree.children(node)] = ancestors[node]
    return ancestors[: tree.num_leaves()]


@pytest.mark.parametrize(
    ("linkage", "distance"),
    [
        ("ward", euclidean),
        *((name, distance) for name in ("single", "complete", "average") for distance in (euclidean, cosine)),
    ],
)
def test_agglomerative_superpixel_tree_matches_higra(linkage, distance):
    pixels = create_noise_image(90, 120, sigma=3)
    result = segment_agglomerative(pixels, linkage=linkage, distance=distance.__name__, superpixels=200)
    base, edges, means, areas = build_superpixel_graph(pixels, result)
    graph = higra.UndirectedGraph(len(means))
    graph.add_edges(*edges.T)
    tree, costs = build_higra_tree(graph, means, areas, linkage, distance)
    assert np.allclose(result.tree.costs, costs)
    for region_count in (2, 9, 60):
        assert is_same_partition(result.cut(regions=region_count).labels, cut_higra_tree(tree, region_count)[base])


@pytest.mark.parametrize("distance", [euclidean, cosine])
def test_centroid_linkage_matches_reference_implementation(distance):
    pixels = create_noise_image(50, 60, sigma=3)
    result = segment_agglomerative(pixels, linkage="centroid", distance=distance.__name__, superpixels=40)
    _, edges, means, areas = build_superpixel_graph(pixels, result)
    edges = {tuple(edge) for edge in edges}
    costs = []
    while edges:
        cost, survivor, absorbed = min((distance(means[a], means[b]), a, b) for a, b in edges)
        costs.append(cost)
        means[survivor] = np.average(means[[survivor, absorbed]], axis=0, weights=areas[[survivor, absorbed]])
        areas[survivor] += areas[absorbed]
        edges = {tuple(survivor if endpoint == absorbed else endpoint for endpoint in edge) for edge in edges}
        edges = {(a, b) for a, b in edges if a != b}
    assert np.allclose(result.tree.costs, costs)
    assert np.array_equal(result.tree.heights, np.maximum.accumulate(result.tree.costs))


@pytest.mark.parametrize("resolution", ["full", 0.01])
def test_cut_is_exact_nested_and_equal_to_new_run(resolution):
    result = segment_agglomerative(load_sample_pixels(), resolution=resolution)
    fine, coarse = result.cut(regions=300), result.cut(regions=12)
    assert (fine.labels.max(), coarse.labels.max(), count_components(fine.labels)) == (300, 12, 300)
    assert len(np.unique(fine.labels * 1000 + coarse.labels)) == 300
    assert np.array_equal(
        coarse.labels, segment_agglomerative(load_sample_pixels(), regions=12, resolution=resolution).labels
    )


def test_cut_by_height_applies_merges_up_to_height():
    result = segment_agglomerative(load_sample_pixels(), linkage="average")
    height = result.tree.heights[-20]
    assert result.cut(height=height).count == 20
    assert result.cut(height=np.nextafter(height, 0)).count == 21


def test_cut_preserves_ids_of_unsplit_regions():
    result = segment_agglomerative(load_sample_pixels())
    before, after = (set(result.cut(regions=count).partition.region_representatives) for count in (10, 11))
    assert before < after


def test_agglomerative_merges_disconnected_components_last():
    pixels = create_noise_image(40, 90)
    pixels[:, [30, 60]] = np.nan
    result = segment_agglomerative(pixels, regions=3)
    assert is_same_partition(result.labels, np.where(np.isnan(pixels[..., 0]), 0, 1 + np.arange(90) // 30))
    assert (result.cut(height=1e30).count, result.cut(regions=1).count) == (3, 1)


def test_agglomerative_raises_superpixel_count_for_many_regions():
    assert segment_agglomerative(load_sample_pixels(), regions=4000).count == 4000


def test_agglomerative_single_superpixel_gives_one_region():
    assert segment_agglomerative(np.zeros((20, 20)), superpixels=1).cut(regions=5).count == 1


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("slic", {"regions": 3}, "no merge tree"),
        ("agglomerative", {}, "either regions or height"),
        ("agglomerative", {"regions": 3, "height": 1}, "either regions or height"),
        ("agglomerative", {"regions": 0}, "regions must be"),
    ],
)
def test_cut_rejects_invalid_arguments(method, arguments, message):
    with pytest.raises(segstudio.ParameterError, match=message):
        segstudio.segment(create_noise_image(9, 9), method).cut(**arguments)


@pytest.mark.parametrize(
    ("linkage", "distance"),
    [
        ("ward", euclidean),
        *((name, distance) for name in ("single", "complete", "average") for distance in (euclidean, cosine)),
    ],
)
def test_agglomerative_pixel_tree_matches_higra(linkage, distance):
    pixels = create_noise_image(30, 70)
    result = segment_agglomerative(pixels, base="pixels", linkage=linkage, distance=distance.__name__, features="rgb")
    points = segstudio.features(pixels, "rgb").reshape(-1, 3).astype(float)
    graph = higra.get_8_adjacency_graph((30, 70))
    tree, costs = build_higra_tree(graph, points, np.ones(len(points)), linkage, distance)
    assert np.allclose(result.tree.costs, costs, rtol=1e-4, atol=1e-9)
    for region_count in (2, 40, 500):
        assert is_same_partition(result.cut(regions=region_count).labels, cut_higra_tree(tree, region_count))


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "centroid", "ward"])
def test_all_pairs_pixel_tree_matches_scipy(linkage):
    pixels = create_noise_image(12, 20)
    result = segment_agglomerative(pixels, base="pixels", pairs="all", linkage=linkage, features="rgb", regions=6)
    expected = hierarchy.linkage(segstudio.features(pixels, "rgb").reshape(-1, 3).astype(float), linkage)
    # scipy states Ward's cost as the square root of twice the increase in squared error.
    assert np.allclose(np.sqrt(2 * result.tree.costs) if linkage == "ward" else result.tree.costs, expected[:, 2])
    if linkage != "centroid":
        assert is_same_partition(result.labels, hierarchy.fcluster(expected, 6, "maxclust"))


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_all_pairs_superpixel_tree_matches_scipy(distance):
    pixels = create_noise_image(90, 120, sigma=3)
    result = segment_agglomerative(pixels, pairs="all", linkage="average", distance=distance, superpixels=150)
    assert np.allclose(
        result.tree.costs, hierarchy.linkage(build_superpixel_graph(pixels, result)[2], "average", distance)[:, 2]
    )


def test_all_pairs_rejects_too_many_leaves():
    with pytest.raises(segstudio.ParameterError, match="limited to 5,000"):
        segment_agglomerative(load_sample_pixels(), base="pixels", pairs="all")
