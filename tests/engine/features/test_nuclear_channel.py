"""The choice of the nuclear channel or stain."""

from itertools import permutations

import numpy as np
import pytest
import tifffile
from scipy.stats import mannwhitneyu

import segstudio
from segstudio.core.image import Image
from segstudio.engine.features import sampling
from segstudio.engine.features.channel_selection import select_channels
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.features.nuclear_channel import choose_nuclear_signal
from segstudio.engine.runtime.context import RunContext
from tests.stained_images import (
    BLOOD,
    DAB,
    EOSIN,
    HAEMATOXYLIN,
    create_disc_labels,
    create_random_field,
    render_fluorescence,
    render_stains,
)

LABELS = create_disc_labels()
NUCLEI = LABELS > 0
POSITIVE_NUCLEI = LABELS % 3 == 1
TISSUE = create_random_field(10) > -0.8
OTHER_STRUCTURES = {
    "cytoplasm": TISSUE & ~NUCLEI,
    "round cells": create_disc_labels(radius=13) > 0,
    "puncta": np.random.default_rng(1).random(NUCLEI.shape) < 0.004,
    "filaments": np.abs(create_random_field(4)) < 0.15,
    "marker of some nuclei": POSITIVE_NUCLEI,
    "noise": np.zeros(NUCLEI.shape),
}


def check_signal(image, expected_title, is_nucleus=NUCLEI):
    """Assert the title of the signal of `image`, and that its plane separates `is_nucleus` with an AUC above 0.98."""
    signal = choose_nuclear_signal(image, RunContext())
    assert signal.title == expected_title
    plane = signal.compute_plane(image)
    assert (plane.dtype, plane.shape) == (np.float32, image.shape)
    foreground, background = plane[is_nucleus][::3], plane[~is_nucleus][::3]
    assert mannwhitneyu(foreground, background).statistic / foreground.size / background.size > 0.98
    return plane


@pytest.mark.parametrize("spacing", [15, 32, 160], ids=["crowded", "medium", "sparse"])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_nuclear_signal_inverts_only_dark_nuclei(spacing, channel_count):
    nuclei = create_disc_labels(spacing=spacing) > 0
    pixels = render_fluorescence(nuclei).repeat(channel_count, axis=2)
    check_signal(Image(pixels), "Grey", nuclei)
    check_signal(Image(255 - pixels), "Grey, inverted", nuclei)
    check_signal(Image(pixels.astype(np.uint16) + 30000), "Grey", nuclei)


def test_nuclear_signal_treats_colour_cast_as_grey():
    pixels = (255 - render_fluorescence(NUCLEI)) * np.array([1, 0.95, 0.8])
    check_signal(Image(pixels.astype(np.uint8)), "Grey, inverted")


@pytest.mark.parametrize("structure_name", OTHER_STRUCTURES)
def test_nuclear_signal_prefers_nuclei_to_other_structures(structure_name):
    pixels = render_fluorescence(OTHER_STRUCTURES[structure_name], NUCLEI)
    check_signal(Image(pixels), "Channel 2")
    check_signal(Image(pixels[..., ::-1]), "Channel 1")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_nuclear_signal_finds_nuclei_of_any_colour_in_composite(order):
    pixels = render_fluorescence(NUCLEI, OTHER_STRUCTURES["filaments"], OTHER_STRUCTURES["cytoplasm"])
    check_signal(Image(pixels[..., order]), ("Red", "Green", "Blue")[order.index(0)])


@pytest.mark.parametrize(
    "names",
    [
        ("Ki67", "DAPI"),
        ("GFP", "hoechst 33342"),
        ("Nuclear marker", "DRAQ5"),
        ("", "H2B-mCherry"),
        ("Nuclear envelope", "Nuclei"),
        ("Nucleoli", "DNA"),
    ],
)
def test_nuclear_signal_prefers_name_to_content(names):
    image = Image(render_fluorescence(NUCLEI, TISSUE), stored_channel_names=names)
    check_signal(image, names[1], TISSUE)
    check_signal(image.select_channels([2]), names[1], TISSUE)


@pytest.mark.parametrize("eosin_density", [0, 0.3, 0.7])
def test_nuclear_signal_suppresses_eosin_and_blood(eosin_density):
    blood = (create_random_field(3, seed=2) > 1.8) & ~NUCLEI
    pixels = render_stains((0.6 * NUCLEI + 0.1 * TISSUE, HAEMATOXYLIN), (eosin_density * TISSUE, EOSIN), (blood, BLOOD))
    check_signal(Image(pixels), "Haematoxylin")


def test_nuclear_signal_includes_nuclear_dab():
    pixels = render_stains((0.4 * (NUCLEI & ~POSITIVE_NUCLEI), HAEMATOXYLIN), (POSITIVE_NUCLEI, DAB))
    plane = check_signal(Image(pixels), "Haematoxylin + DAB")
    assert 0.6 < plane[POSITIVE_NUCLEI].mean() / plane[NUCLEI & ~POSITIVE_NUCLEI].mean() < 1.7
    check_signal(select_channels(Image(pixels), "dab", RunContext()), "DAB", POSITIVE_NUCLEI)
    check_signal(select_channels(Image(pixels), "red", RunContext()), "Red, inverted")


def test_nuclear_signal_excludes_cytoplasmic_dab():
    pixels = render_stains((0.4 * NUCLEI, HAEMATOXYLIN), (0.6 * OTHER_STRUCTURES["cytoplasm"], DAB))
    check_signal(Image(pixels), "Haematoxylin")


def test_nuclear_signal_ignores_invalid_pixels():
    pixels = (255 - render_fluorescence(NUCLEI)).astype(np.float32)
    pixels[:, 50:] = np.nan
    signal = choose_nuclear_signal(image := Image(pixels), RunContext())
    assert signal.title == "Grey, inverted"
    assert not signal.compute_plane(image)[:, 50:].any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (40, 40)])
@pytest.mark.parametrize("colour", [(0,), (np.nan,), (np.nan,) * 3, (7, 9), (0, 0, 90), (230, 180, 210)])
def test_nuclear_signal_is_constant_in_empty_field(shape, colour):
    image = Image(np.full((*shape, len(colour)), colour))
    assert np.ptp(choose_nuclear_signal(image, RunContext()).compute_plane(image)) == 0


def test_nuclear_signal_agrees_on_crop_and_downscaled_copy():
    image = Image(render_fluorescence(TISSUE, NUCLEI).astype(np.uint16) * 9)
    signal = choose_nuclear_signal(image, RunContext())
    plane = signal.compute_plane(image)
    assert np.array_equal(signal.compute_plane(image.crop(np.s_[5:30, 9:40])), plane[5:30, 9:40])
    downscaled_plane = signal.compute_plane(downscale_image(image, (80, 80), RunContext()))
    assert np.allclose(downscaled_plane, plane.reshape(80, 2, 80, 2).mean(axis=(1, 3)), atol=0.01)


def test_nuclear_signal_reads_bounded_sample_of_large_image(monkeypatch):
    image = Image(np.tile(render_fluorescence(OTHER_STRUCTURES["filaments"], NUCLEI), (12, 12, 1)))
    areas, normalize_intensity = [], sampling.normalize_intensity
    monkeypatch.setattr(
        sampling,
        "normalize_intensity",
        lambda sample, rows: areas.append(sample.area) or normalize_intensity(sample, rows),
    )
    assert choose_nuclear_signal(image, RunContext()).title == "Channel 2"
    assert 0 < sum(areas) < 150_000


def test_all_planes_of_a_stack_use_the_channel_of_the_majority(tmp_path):
    pixels = np.dstack([render_fluorescence(OTHER_STRUCTURES["filaments"]), render_fluorescence(NUCLEI)])
    stack = np.stack([pixels, pixels[..., ::-1], pixels]).transpose(0, 3, 1, 2)
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    images = [segstudio.open_image(tmp_path / "stack.tif", plane=plane) for plane in range(3)]
    assert choose_nuclear_signal(Image(images[1].pixels), RunContext()).title == "Channel 1"
    assert [choose_nuclear_signal(image, RunContext()).title for image in images] == ["Channel 2"] * 3


def test_all_projections_of_a_series_use_one_channel(tmp_path):
    pixels = np.dstack([render_fluorescence(OTHER_STRUCTURES["filaments"]), render_fluorescence(NUCLEI)])
    stack = np.stack([[pixels] * 2, [pixels[..., ::-1]] * 2, [pixels] * 2]).transpose(0, 1, 4, 2, 3)
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    images = [segstudio.open_image(tmp_path / "stack.tif", plane=plane, projection="max") for plane in (0, 2, 4)]
    assert [choose_nuclear_signal(image, RunContext()).title for image in images] == ["Channel 2"] * 3
    assert not any(image.has_next_frame for image in images)
