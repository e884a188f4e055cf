"""Extreme and nearly constant pixel values give the same results as the rescaled image."""

import statistics
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import segstudio
from segstudio.core.display_settings import DisplaySettings
from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.parameters import Choice, Number
from segstudio.core.partition import Partition
from segstudio.engine.features.spaces import FEATURE_EXTRACTORS
from segstudio.engine.measure.histograms import compute_intensity_histograms
from segstudio.engine.measure.region_detail import compute_region_detail
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.context import RunContext
from tests.extreme_images import LAYOUTS, LEVEL_PAIRS, MASK, create_two_level_image, draw_extreme_image, draw_level_pair
from tests.sample_images import assert_valid_labels

SINGLE_FRAME_SPACES = [space for space in FEATURE_EXTRACTORS if space != "motion"]
UNIT_LEVELS = np.array([0.0, 1.0])
parametrize_methods = pytest.mark.parametrize("method", METHODS)
parametrize_level_pairs = pytest.mark.parametrize("levels", LEVEL_PAIRS.values(), ids=LEVEL_PAIRS)


def draw_overrides(method):
    """Return a strategy for up to three parameters of `method`, each at a limit of its range or at any option."""
    candidates = []
    for name, parameter in METHODS[method].parameters.items():
        if isinstance(kind := parameter.kind, Number):
            candidates += [(name, kind.low), (name, kind.high)] + [(name, 5e-324)] * (
                kind.low == 0 and not kind.is_integer
            )
        elif isinstance(kind, Choice):
            candidates += [(name, option) for option in kind.options]
    return st.lists(st.sampled_from([*candidates, ("resolution", 0.001)]), max_size=3).map(dict)


@parametrize_methods
@settings(max_examples=15)
@given(levels=draw_level_pair(), layout=st.sampled_from(list(LAYOUTS)), space=st.sampled_from(SINGLE_FRAME_SPACES))
@example(levels=LEVEL_PAIRS["one ulp"], layout="gray", space="lab")
def test_segment_two_levels_match_rescaled_image(method, levels, layout, space):
    low, high = levels.tolist()
    # Well-exposed data keep their standard full scale, and are not stretched.
    assume(not (low >= 0 and high <= 65535 and high - low >= 0.5))
    pixels, rescaled = (create_two_level_image(pair, layout) for pair in (levels, UNIT_LEVELS))
    if layout == "multichannel":
        rescaled[..., 1] = segstudio.features(pixels, "channels")[..., 1] / 255
    overrides = {"features": space} if "features" in METHODS[method].parameters else {}
    actual, expected = (segstudio.segment(image, method, **overrides).labels for image in (pixels, rescaled))
    assert np.array_equal(actual, expected)


@parametrize_level_pairs
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("method", ["kmeans", "mrf"])
def test_clustering_separates_two_levels(method, layout, levels):
    assert np.array_equal(segstudio.segment(create_two_level_image(levels, layout), method).labels, MASK + 1)


@parametrize_methods
@settings(max_examples=20)
@given(pixels=draw_extreme_image(), data=st.data())
def test_segment_accepts_extreme_values_and_parameters(method, pixels, data):
    image = segstudio.open_image(pixels, next_frame=pixels[::-1])
    result = segstudio.segment(image, method, **data.draw(draw_overrides(method)))
    valid = np.isfinite(np.atleast_3d(pixels)).all(axis=2)
    assert_valid_labels(result, MASK.shape)
    assert not result.labels[~valid].any()
    assert method == "watershed" or result.labels[valid].all()


@given(pixels=draw_extreme_image(), bounds=st.none() | draw_level_pair())
def test_features_are_finite_for_any_intensity_range(pixels, bounds):
    known_range = (
        None if bounds is None else IntensityRange.from_shared_bounds(*bounds.tolist(), np.atleast_3d(pixels).shape[2])
    )
    image = segstudio.open_image(Image(pixels, known_range=known_range), next_frame=pixels[::-1])
    assert np.isfinite(segstudio.features(image, "+".join(FEATURE_EXTRACTORS))).all()


@parametrize_methods
def test_segment_rejects_non_finite_features(method, monkeypatch):
    monkeypatch.setattr(
        "segstudio.engine.features.spaces.convert_to_feature_space", lambda image, values, space: np.nan
    )
    with pytest.raises(ImageError, match="must be finite"):
        segstudio.segment(create_two_level_image(UNIT_LEVELS), method)


@pytest.mark.parametrize("bounds", [(1, 1), (2, 1), (0, np.inf), (np.nan, 1)])
def test_image_rejects_invalid_intensity_range(bounds):
    with pytest.raises(ImageError, match="black < white"):
        Image(MASK, known_range=IntensityRange.from_shared_bounds(*bounds, 1))


@given(levels=draw_level_pair(), bounds=draw_level_pair())
@example(levels=np.float32([0, 2**64]), bounds=np.uint64([2**64 - 2, 2**64 - 1]))
def test_display_range_matches_rational_arithmetic(levels, bounds):
    image = Image(create_two_level_image(levels))
    (black, white) = map(Fraction, bounds.tolist())
    display = DisplaySettings.from_image(image)._replace(
        intensity_range=IntensityRange.from_shared_bounds(*bounds.tolist(), 1)
    )
    expected = [float(255 * min(max((Fraction(level) - black) / (white - black), 0), 1)) for level in levels.tolist()]
    actual = compute_display_colours(image, RunContext(), display)[..., 0]
    assert np.abs(actual - create_two_level_image(np.array(expected))).max() <= 1


@given(pixels=draw_extreme_image())
def test_region_statistics_match_rational_arithmetic(pixels):
    image, context = Image(pixels), RunContext()
    partition = Partition((MASK + 1).astype(np.int32) * (True if image.valid is None else image.valid), 2)
    if not all((partition.base == label).any() for label in (1, 2)):
        return
    table = compute_region_table(image, partition, context)
    name = image.channel_keys[0]
    for index in range(2):
        values = image.pixels[partition.base == index + 1, 0].tolist()
        tolerance = 1e-12 * max(map(abs, values)) + 5e-324
        assert abs(table[f"mean_{name}"][index] - statistics.mean(values)) <= tolerance
        assert table[f"std_{name}"][index] == pytest.approx(statistics.pstdev(values), rel=1e-9, abs=5e-324)
    detail = compute_region_detail(image, partition, table, np.array([False, True, False]), 1, context)
    assert (detail.channels.counts.sum(axis=1) == table["area"][0]).all()
    assert not np.isnan(detail.neighbours["colour_distance"]).any()


@given(levels=draw_level_pair())
def test_histogram_separates_two_levels(levels):
    (histogram,) = compute_intensity_histograms(Image(create_two_level_image(levels)))
    assert histogram.counts[histogram.counts > 0].tolist() == [(~MASK).sum(), MASK.sum()]


@parametrize_level_pairs
def test_cutout_matches_rescaled_image(levels):
    actual, expected = (segstudio.Cutout(create_two_level_image(pair)) for pair in (levels, UNIT_LEVELS))
    assert np.array_equal(actual.box(7, 4, 30, 27), expected.box(7, 4, 30, 27))
    assert actual.mask.any()
    assert np.array_equal(actual.rgba(), expected.rgba())


@pytest.mark.parametrize("low", [-(2**53) - 1, 2**53 - 1, 2**53, 2**53 + 1, 2**63 - 2])
def test_watershed_finds_object_between_adjacent_large_integers(low):
    actual, expected = (
        segstudio.segment(create_two_level_image(levels), "watershed")
        for levels in (np.int64([low, low + 1]), UNIT_LEVELS)
    )
    assert actual.count == 1
    assert np.array_equal(actual.labels, expected.labels)
