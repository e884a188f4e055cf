import numpy as np
import pytest

import segstudio
from segstudio.engine.clustering.kernel_density import JointDensity, RangeDensity
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import count_components, create_disc_image, is_same_partition, load_sample_pixels

PROFILES = {
    "flat": lambda squared_distances: squared_distances <= 1,
    "epanechnikov": lambda squared_distances: np.maximum(1 - squared_distances, 0),
    "gaussian": lambda squared_distances: np.exp(-squared_distances / 2) * (squared_distances <= 9),
}


def find_exact_mode(point, points, domains, profile):
    """Return the mode that `point` converges to by the textbook iteration over `points`, in bandwidth units."""
    for _ in range(100):
        weights = np.prod([profile(((points - point)[:, domain] ** 2).sum(axis=1)) for domain in domains], axis=0)
        point, previous = np.average(points, axis=0, weights=weights), point
        if np.linalg.norm(point - previous) < 0.05:
            break
    return point


@pytest.mark.parametrize("kernel", PROFILES)
@pytest.mark.parametrize(("spatial_radius", "range_radius"), [(16, 19), (4.5, 8)])
def test_joint_density_modes_are_near_exact_for_90_percent(kernel, spatial_radius, range_radius):
    colours = segstudio.features(load_sample_pixels()[20:90, 70:160], "luv") / np.float32(range_radius)
    modes = (
        JointDensity(colours.transpose(2, 0, 1).copy(), None, spatial_radius, kernel)
        .find_modes(RunContext())
        .reshape(-1, 5)
    )
    points = np.dstack([colours, *np.indices(colours.shape[:2]) / spatial_radius]).reshape(-1, 5)
    sample_indices = np.random.default_rng(0).integers(len(points), size=100)
    exact_modes = np.array(
        [find_exact_mode(points[index], points, [slice(3), slice(3, 5)], PROFILES[kernel]) for index in sample_indices]
    )
    assert np.mean(np.linalg.norm(exact_modes[:, :3] - modes[sample_indices, :3], axis=1) <= 0.5) >= 0.9
    # The first pixel never reuses another pixel's trajectory, so its mode is exact.
    first_mode = find_exact_mode(points[0], points, [slice(3), slice(3, 5)], PROFILES[kernel])
    assert modes[0] == pytest.approx([*first_mode[:3], *first_mode[:2:-1] * spatial_radius], abs=0.02)


@pytest.mark.parametrize("kernel", PROFILES)
def test_range_density_modes_are_exact(kernel):
    points = segstudio.features(load_sample_pixels(step=12), "luv").reshape(-1, 3) / np.float32(12)
    modes = RangeDensity(points.T.copy(), np.ones(len(points), np.float32), kernel).find_modes(RunContext())
    exact_modes = np.array([find_exact_mode(point, points, [slice(3)], PROFILES[kernel]) for point in points[::30]])
    assert np.median(np.linalg.norm(modes[::30] - exact_modes, axis=1)) < 0.001


def test_meanshift_finds_noisy_discs_and_groups_them_at_radius_zero():
    pixels, truth = create_disc_image(120, 160)
    pixels, truth = np.hstack([pixels, pixels]), np.hstack([truth, truth])
    noisy = (pixels + np.random.default_rng(0).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
    joint_result = segstudio.segment(noisy, "meanshift", spatial_radius=8, range_radius=19, min_size=100)
    assert joint_result.count == count_components(truth + 1) == 13
    assert is_same_partition(
        segstudio.segment(noisy, "meanshift", spatial_radius=0, range_radius=19, min_size=40).labels, truth
    )


def test_meanshift_merges_small_region_into_most_similar_neighbour():
    pixels = np.repeat(np.uint8([[0, 170, 255]]), [20, 2, 20], axis=1).repeat(20, axis=0)
    region_areas = [
        segstudio.segment(pixels, "meanshift", spatial_radius=3, min_size=size).stats()["area"] for size in (40, 41)
    ]
    assert [sorted(areas) for areas in region_areas] == [[40, 400, 400], [400, 440]]
    assert region_areas[1][1] == 440


@pytest.mark.parametrize("spatial_radius", [0.5, 1, 2, 3.3, 8, 40])
def test_meanshift_constant_image_gives_one_region(spatial_radius):
    assert segstudio.segment(np.zeros((70, 90)), "meanshift", spatial_radius=spatial_radius, min_size=0).count == 1


@pytest.mark.parametrize("spatial_radius", [0, 8])
@pytest.mark.parametrize("resolution", ["full", 0.02])
def test_meanshift_reports_count_before_size_filter(spatial_radius, resolution):
    pixels = np.repeat(np.uint8([[0, 170, 255]]), [100, 20, 100], axis=1).repeat(200, axis=0)
    settings = {"spatial_radius": spatial_radius, "resolution": resolution}
    result = segstudio.segment(pixels, "meanshift", min_size=8000, range_radius=2, **settings)
    assert result.count == 2
    assert result.unfiltered_count == 3 if resolution == "full" else result.unfiltered_count >= 3


@pytest.mark.parametrize(
    ("settings", "expected_count"),
    [({}, 2), ({"fusion": 0}, 3), ({"min_size": 0}, 3), ({"min_size": 0, "fusion": 1.6}, 2)],
)
def test_meanshift_fuses_similar_modes_unless_paper_parameters_are_set(settings, expected_count):
    pixels = np.repeat(np.uint8([[0, 241, 255, 255]]), 20, axis=1).repeat(20, axis=0)
    result = segstudio.segment(pixels, "meanshift", features="intensity", range_radius=10, **settings)
    assert result.count == result.unfiltered_count == expected_count


def test_meanshift_default_size_filter_moves_few_pixels():
    pixels = load_sample_pixels("Coffee", 1)
    result, unfiltered = segstudio.segment(pixels, "meanshift"), segstudio.segment(pixels, "meanshift", min_size=0)
    areas = np.bincount(unfiltered.labels.ravel())
    assert result.unfiltered_count == unfiltered.count
    assert areas[areas < result.params.min_size].sum() < 0.1 * areas.sum()
