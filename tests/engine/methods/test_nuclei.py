"""The nuclei method, on drawn nuclei that are independent of its training scenes."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data, draw
from skimage.color import hed2rgb

import segstudio
from benchmarks.nuclei import compute_object_f1, load_labelled_images
from segstudio import paths
from segstudio.engine.nuclei.instances import decode_instances
from tests.blank_fields import BLANK_FIELDS, to_uint8
from tests.sample_images import DATA_DIRECTORY, assert_valid_labels, count_components, requires_data


def draw_nuclei(diameter, seed=0):
    """Return the stain density and the labels of 24 elliptical nuclei, of which 8 touch in pairs."""
    rng = np.random.default_rng(seed)
    labels = np.zeros((round(11 * diameter), round(14 * diameter)), np.int32)
    centres = [(y, x) for y in (1.6, 4.2, 6.8, 9.4) for x in (1.6, 4.2, 6.8, 9.4, 12)]
    centres += [(y, x + 0.95) for y, x in centres[::5]]
    for label, centre in enumerate(centres, 1):
        radii = diameter * rng.uniform(0.46, 0.56, 2)
        labels[draw.ellipse(*np.multiply(centre, diameter), *radii, labels.shape, rng.uniform(-3, 3))] = label
    texture = ndimage.gaussian_filter(rng.normal(size=labels.shape), diameter / 20)
    density = np.r_[0, rng.uniform(0.5, 1, len(centres))][labels] * (1 + 0.08 * texture / texture.std())
    return ndimage.gaussian_filter(density, diameter / 25) + rng.normal(0, 0.015, labels.shape), labels


def render_stains(haematoxylin, eosin, dab):
    return to_uint8(245 * hed2rgb(np.dstack(np.broadcast_arrays(haematoxylin, eosin, dab)).clip(0)))


RENDERERS = {
    "8-bit fluorescence": lambda density: to_uint8(10 + 150 * density),
    "dim 16-bit fluorescence": lambda density: (400 + 60 * density).astype(np.uint16),
    "float": lambda density: np.float32(1e-3 * density),
    "blue on black": lambda density: to_uint8(4 + density[..., None] * (0, 20, 200)),
    "bright field": lambda density: to_uint8(225 - 130 * density),
    "H&E": lambda density: render_stains(0.14 * density, 0.03, 0),
    "DAB": lambda density: render_stains(0.01, 0, 0.2 * density),
}


@pytest.mark.parametrize("render", RENDERERS.values(), ids=RENDERERS)
def test_nuclei_segments_each_modality(render):
    density, truth = draw_nuclei(24)
    result = segstudio.segment(render(density), "nuclei")
    assert_valid_labels(result, truth.shape)
    assert compute_object_f1(result.labels, truth) > 0.93


@pytest.mark.parametrize("diameter", [7, 12, 45, 110])
def test_nuclei_estimates_and_reports_diameter(diameter):
    density, truth = draw_nuclei(diameter, seed=1)
    result = segstudio.segment(np.float32(density), "nuclei")
    assert result.chosen_values["diameter"] == pytest.approx(diameter, rel=0.2)
    assert compute_object_f1(result.labels, truth) > 0.9
    assert ((result.labels > 0) & (truth > 0)).sum() > 0.85 * ((result.labels > 0) | (truth > 0)).sum()


@pytest.mark.parametrize("diameter", [13, 40])
def test_nuclei_masks_do_not_depend_on_image_size(diameter):
    density, _ = draw_nuclei(diameter, seed=2)
    alone = segstudio.segment(np.float32(density), "nuclei").labels
    mosaic = segstudio.segment(np.tile(np.float32(density), (3, 4)), "nuclei").labels
    assert mosaic.max() == 12 * alone.max() == 12 * 24
    expected_areas = np.sort(np.tile(np.bincount(alone.ravel())[1:], 12))
    np.testing.assert_allclose(np.sort(np.bincount(mosaic.ravel())[1:]), expected_areas, rtol=0.06)


def test_nuclei_finds_small_cluster_in_large_empty_image():
    density, truth = draw_nuclei(20, seed=3)
    pixels = np.random.default_rng(0).normal(0, 0.015, (1500, 1500)).astype(np.float32)
    pixels[1100:1320, 200:480] = density
    result = segstudio.segment(pixels, "nuclei")
    assert result.count == 24
    assert compute_object_f1(result.labels[1100:1320, 200:480], truth) == 1


@pytest.mark.parametrize("create_field", BLANK_FIELDS.values(), ids=BLANK_FIELDS)
def test_nuclei_counts_zero_in_blank_field(create_field):
    for seed, shape in enumerate([(12, 12), (32, 40), (160, 200)]):
        pixels = create_field(np.random.default_rng(seed), shape)
        assert [segstudio.segment(pixels, "nuclei", diameter=diameter).count for diameter in (None, 20)] == [0, 0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 2), (17, 33, 3)])
def test_nuclei_accepts_constant_image_of_any_shape(shape):
    assert segstudio.segment(np.full(shape, 7, np.uint8), "nuclei").labels.max() == 0


def test_nuclei_leaves_invalid_pixels_unlabelled():
    density, truth = draw_nuclei(40)
    density[:, :136] = np.nan
    result = segstudio.segment(np.float32(density), "nuclei")
    assert not result.labels[:, :136].any()
    assert compute_object_f1(result.labels[:, 136:], truth[:, 136:]) == 1


def test_nuclei_applies_min_size_and_threshold():
    pixels = np.float32(draw_nuclei(40)[0])
    areas = np.sort(np.bincount(segstudio.segment(pixels, "nuclei").labels.ravel())[1:])
    assert segstudio.segment(pixels, "nuclei", min_size=areas[12]).count in range(10, 15)
    low, high = (np.count_nonzero(segstudio.segment(pixels, "nuclei", threshold=level).labels) for level in (0.2, 0.8))
    assert high < areas.sum() < low


def test_nuclei_uses_haematoxylin_where_dab_stains_cytoplasm():
    result = segstudio.segment(data.immunohistochemistry(), "nuclei")
    assert 100 < result.count < 700
    assert result.chosen_values["channels"] == "Haematoxylin"


def test_nuclei_are_connected_so_that_each_becomes_one_object():
    result = segstudio.segment(data.immunohistochemistry(), "nuclei", threshold=0.2)
    assert count_components(result.labels) == result.count


def test_nuclei_loads_model_file_and_rejects_other_files(tmp_path):
    pixels = np.float32(draw_nuclei(20)[0])
    model = paths.get_resource_path("nuclei.onnx").read_bytes()
    assert len(model) < 5_000_000
    (tmp_path / "copy.onnx").write_bytes(model)
    (tmp_path / "truncated.onnx").write_bytes(model[:5000])
    assert segstudio.segment(pixels, "nuclei", model=tmp_path / "copy.onnx").count == 24
    for name in ("truncated.onnx", "missing.onnx"):
        with pytest.raises(segstudio.SegStudioError, match=f"{name} cannot be used as a nucleus model"):
            segstudio.segment(pixels, "nuclei", model=tmp_path / name)


def test_decode_instances_recovers_labels_from_exact_maps():
    truth = draw_nuclei(22)[1]
    centroids = np.array(ndimage.center_of_mass(np.ones(truth.shape), truth, range(25)))[truth].transpose(2, 0, 1)
    logits = np.where(truth > 0, 9, -9)
    maps = np.float32([logits, logits, *(centroids - np.indices(truth.shape))[::-1]])
    labels = decode_instances(maps, 22, 0.5, 0).labels
    assert len(set(zip(labels.ravel(), truth.ravel(), strict=True))) == labels.max() + 1 == 25


@requires_data
def test_nuclei_counts_four_hela_cells_in_their_third_channel():
    result = segstudio.segment(DATA_DIRECTORY / "multichannel" / "hela-cells.tif", "nuclei")
    assert result.count == 4
    assert result.chosen_values["channels"] == result.image.channel_names[2]


@requires_data
def test_nuclei_reaches_documented_score_on_validation_images():
    scores = [
        compute_object_f1(segstudio.segment(pixels, "nuclei").labels, truth)
        for _, pixels, truth in load_labelled_images("val")
    ]
    assert np.mean(scores) >= 0.88


def test_nuclei_treats_full_resolution_as_auto():
    pixels = np.float32(draw_nuclei(36)[0])
    expected = segstudio.segment(pixels, "nuclei")
    result = segstudio.segment(pixels, "nuclei", resolution="full")
    assert result.working_shape == expected.working_shape < pixels.shape
    np.testing.assert_array_equal(result.labels, expected.labels)


@requires_data
@pytest.mark.parametrize(
    ("window", "step"), [(np.s_[600:1600, 700:1700], 1), (np.s_[:, :], 2)], ids=["crop", "half resolution"]
)
def test_nuclei_estimates_the_diameter_in_tissue_with_ink_and_clumps(window, step):
    """The slide has 0.5 µm pixels, so its nuclei of 4 to 8 µm have diameters of 8 to 16 pixels."""
    pixels = segstudio.open_image(DATA_DIRECTORY / "vendor" / "cmu-1-small-region.svs").pixels[window]
    pixels = np.asarray(Image.fromarray(pixels).reduce(step))
    assert 8 <= step * segstudio.segment(pixels, "nuclei").chosen_values["diameter"] <= 16
