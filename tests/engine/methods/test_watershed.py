import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.ndimage import gaussian_filter, label
from skimage.morphology import local_maxima
from skimage.segmentation import watershed

import segstudio
from segstudio.engine.graph.basins import label_basins
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.sample_images import get_sample_path
from tests.blank_fields import BLANK_FIELDS, create_correlated_noise, create_vignette, to_uint8
from tests.sample_images import DATA_DIRECTORY, create_disc_image, requires_data


def create_nuclei(radius=11):
    """Return an image of twelve touching pairs of nuclei of different brightness, and its labels."""
    centres = [(y, x + side * 0.85) for y in (3, 8, 13) for x in (4, 10, 16, 22) for side in (-1, 1)]
    distances = np.linalg.norm(
        np.indices((16 * radius, 26 * radius)).T[..., None, :] - np.array(centres) * radius, axis=-1
    )
    truth = ((distances.argmin(axis=-1) + 1) * (distances.min(axis=-1) < radius)).T
    return ndimage.gaussian_filter(np.append(0, np.linspace(0.55, 1, 24))[truth], 1), truth


def create_noisy_illumination(shape, seed=0):
    return np.linspace(0, 1, shape[1]) + np.random.default_rng(seed).normal(0, 0.04, shape)


MODALITIES = {
    "fluorescence": lambda stain: (400 + 90 * stain + 80 * create_noisy_illumination(stain.shape)).astype(np.uint16),
    "bright field": lambda stain: ((170 + 60 * create_noisy_illumination(stain.shape)) * (1 - 0.7 * stain)).astype(
        np.uint8
    ),
    "stained": lambda stain: (np.array([230, 200, 220]) - stain[..., None] * [120, 170, 60]).astype(np.uint8),
}


@pytest.mark.parametrize("render_modality", MODALITIES.values(), ids=MODALITIES)
@pytest.mark.parametrize("radius", [6, 25])
def test_watershed_splits_touching_nuclei_under_uneven_illumination(render_modality, radius):
    stain, truth = create_nuclei(radius)
    scores = segstudio.score(segstudio.segment(render_modality(stain), "watershed"), truth)
    assert scores.object_f1 == 1
    assert scores.iou > 0.8


def test_watershed_counts_coins():
    assert segstudio.segment(get_sample_path("Coins"), "watershed").count == 24


def test_watershed_parameters_change_count_and_area():
    stain, _ = create_nuclei()
    counts = [
        segstudio.segment(stain, "watershed", **overrides).count
        for overrides in ({}, {"level": "under"}, {"object_size": 90})
    ]
    assert counts[:2] == [24, 12]
    assert counts[2] <= 12
    areas = [np.count_nonzero(segstudio.segment(stain, "watershed", threshold=level).labels) for level in (0.2, 0.8)]
    assert areas[0] > 1.2 * areas[1]
    assert not segstudio.segment(stain, "watershed", polarity="dark").labels[stain > 0.5].any()


def test_watershed_preserves_background_at_reduced_resolution():
    stain, truth = create_nuclei(40)
    scores = segstudio.score(segstudio.segment(stain, "watershed", resolution=0.04), truth)
    assert scores.object_f1 == 1
    assert scores.iou > 0.97


@requires_data
def test_watershed_reaches_object_f1_on_real_nuclei():
    truth_paths = sorted((DATA_DIRECTORY / "micro").glob("*_labels.*"))
    results = (segstudio.segment(path.with_stem(path.stem[:-7]), "watershed") for path in truth_paths)
    scores = [
        segstudio.score(result, np.asarray(Image.open(path))) for result, path in zip(results, truth_paths, strict=True)
    ]
    assert np.mean([image_scores.object_f1 for image_scores in scores]) >= 0.72


def test_watershed_finds_dim_objects_despite_hot_pixels():
    _, truth = create_disc_image(150, 200)
    pixels = (100 + 400 * (truth > 0)).astype(np.uint16)
    pixels[75, 60:65] = 4000
    assert segstudio.score(segstudio.segment(pixels, "watershed"), truth).object_f1 == 1


@pytest.mark.parametrize("create_field", BLANK_FIELDS.values(), ids=BLANK_FIELDS)
def test_watershed_counts_zero_in_blank_field(create_field):
    for seed, shape in enumerate([(12, 12), (32, 40), (160, 200)]):
        pixels = create_field(np.random.default_rng(seed), shape)
        for polarity in ("auto", "bright", "dark", "any"):
            assert segstudio.segment(pixels, "watershed", polarity=polarity).count == 0


@pytest.mark.parametrize("name", ["gaussian 16-bit", "poisson 0.05", "hot pixels", "jpeg RGB", "jpeg 8 at quality 20"])
def test_watershed_counts_zero_in_reduced_blank_field(name):
    pixels = BLANK_FIELDS[name](np.random.default_rng(0), (400, 500))
    assert segstudio.segment(pixels, "watershed", resolution=0.08).count == 0


NOISE_MODELS = {
    "gaussian": lambda rng, signal: rng.normal(3 * signal),
    "vignette": lambda rng, signal: rng.normal(3 * signal + 40 * create_vignette(signal.shape)),
    "bright field": lambda rng, signal: to_uint8(rng.normal(200 * create_vignette(signal.shape, 0.2) - 9 * signal, 3)),
    "correlated": lambda rng, signal: 5 * signal + create_correlated_noise(rng, signal.shape, 1),
    "poisson": lambda rng, signal: rng.poisson(1 + 3 * signal).astype(np.uint8),
}


@pytest.mark.parametrize("add_noise", NOISE_MODELS.values(), ids=NOISE_MODELS)
@pytest.mark.parametrize("count", [1, 4])
def test_watershed_counts_dim_objects_in_noise(add_noise, count):
    y, x = np.indices((400, 400))
    centres = [(120, 130), (300, 90), (80, 310), (290, 280)][:count]
    truth = sum(label * (np.hypot(y - row, x - column) < 10) for label, (row, column) in enumerate(centres, 1))
    pixels = add_noise(np.random.default_rng(count), ndimage.gaussian_filter(1.0 * (truth > 0), 1))
    assert segstudio.score(segstudio.segment(pixels, "watershed"), truth).object_f1 == 1


@pytest.mark.parametrize("render_modality", MODALITIES.values(), ids=MODALITIES)
def test_watershed_noise_test_preserves_crowded_labels(render_modality):
    pixels = render_modality(create_nuclei()[0])
    assert np.array_equal(*(segstudio.segment(pixels, "watershed", noise=mode).labels for mode in ("reject", "keep")))


def test_watershed_rejects_noise_at_any_threshold_unless_noise_is_kept():
    pixels = BLANK_FIELDS["gaussian 16-bit"](np.random.default_rng(0), (100, 100))
    assert [segstudio.segment(pixels, "watershed", threshold=level).count for level in (0.2, 0.45, 0.8)] == [0, 0, 0]
    assert segstudio.segment(pixels, "watershed", noise="keep").count > 100


@pytest.mark.parametrize("noise_sigma", [0, 0.05, 0.2])
@pytest.mark.parametrize(("side", "radius"), [(32, 8), (64, 16), (200, 50), (200, 70)])
def test_watershed_counts_object_that_fills_image(side, radius, noise_sigma):
    mask = np.hypot(*(np.indices((side, side)) - side / 2)) < radius
    assert segstudio.segment(np.random.default_rng(0).normal(mask, noise_sigma), "watershed").count == 1


@pytest.mark.parametrize("noise_sigma", [0, 0.05])
def test_watershed_counts_object_in_16_pixel_image(noise_sigma):
    mask = np.hypot(*(np.indices((16, 16)) - 8)) < 4
    assert segstudio.segment(np.random.default_rng(0).normal(mask, noise_sigma), "watershed").count == 1


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(100), 1 / 255])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_watershed_noise_test_preserves_drawing_of_few_levels(scale, channel_count):
    colours = np.random.default_rng(channel_count).integers(0, 255, (7, channel_count), np.uint8)
    pixels = colours[create_disc_image(150, 200)[1]] * scale
    result = segstudio.segment(pixels, "watershed")
    assert result.count > 0
    assert np.array_equal(result.labels, segstudio.segment(pixels, "watershed", noise="keep").labels)


@pytest.mark.parametrize("seed", range(4))
def test_label_basins_matches_the_priority_flood_of_scikit_image(seed):
    rng = np.random.default_rng(seed)
    mask = gaussian_filter(rng.normal(size=(60, 80)), 3) > -0.05
    relief = np.where(mask, gaussian_filter(rng.normal(size=mask.shape), 1 + seed), -np.inf).astype(np.float32)
    markers, expected_count = label(local_maxima(np.where(mask, relief, -9), connectivity=1))
    expected = watershed(np.where(mask, -relief, 0), markers, mask=mask)
    basins, basin_count = label_basins(-relief, RunContext())
    assert np.array_equal(basins > 0, mask)
    assert len(set(zip(basins[mask], expected[mask], strict=True))) == basin_count == expected_count
