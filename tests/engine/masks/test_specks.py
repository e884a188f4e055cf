"""Speck detection matches pixel labelling, and neither splitting a mask nor predicting objects creates specks."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from segstudio.core import rasterize
from segstudio.core.annotation import Annotation
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.masks.morphology import split_along_line, split_components
from segstudio.engine.masks.specks import SPECK_AREA, find_new_pinholes, find_new_specks, remove_new_specks
from segstudio.engine.prediction.predicted_objects import extract_predicted_objects
from segstudio.engine.runtime.context import RunContext

SQUARE = create_box_mask((10, 10, 40, 40))


def select_small_components(pixels, structure):
    labels, _ = ndimage.label(pixels, structure)
    return pixels & (np.bincount(labels.ravel()) <= SPECK_AREA)[labels]


@pytest.mark.parametrize("density", [0.3, 0.5, 0.8])
def test_find_new_specks_matches_pixel_labelling(density):
    pixels = np.random.default_rng(0).random((30, 40)) < density
    mask = Mask.from_array(pixels)
    holes = ndimage.binary_fill_holes(pixels) & ~pixels
    assert find_new_specks(EMPTY_MASK, mask) == Mask.from_array(select_small_components(pixels, np.ones((3, 3))))
    assert find_new_pinholes(EMPTY_MASK, mask) == Mask.from_array(select_small_components(holes, None))


def test_remove_new_specks_preserves_existing_specks():
    before = (SQUARE - create_box_mask((12, 12, 13, 13))) | create_box_mask((0, 0, 1, 1))
    after = (before - create_box_mask((30, 30, 32, 32))) | create_box_mask((50, 50, 52, 52))
    assert remove_new_specks(before, after) == before


@pytest.mark.parametrize("side", [1, 2])
def test_remove_new_specks_preserves_tiny_object(side):
    assert remove_new_specks(EMPTY_MASK, create_box_mask((3, 3, 3 + side, 3 + side))).area == side**2


@pytest.mark.parametrize("seed", range(20))
def test_split_along_line_creates_no_specks_and_loses_no_pixel(seed):
    rng = np.random.default_rng(seed)
    mask = split_components(Mask.from_array(ndimage.gaussian_filter(rng.normal(size=(50, 50)), 1.2) > -0.03))[0]
    line = rasterize.rasterize_stroke((rng.uniform(0, 50), -2), (rng.uniform(0, 50), 52), 2, (50, 50))
    sides = split_along_line(mask, line)
    assert (Mask.from_union(sides), sum(side.area for side in sides)) == (mask, mask.area)
    assert min(component.area for side in sides for component in split_components(side)) > SPECK_AREA


def test_predicted_components_have_no_specks_and_exclude_other_objects():
    other = ObjectRecord(1, 1, 8, create_box_mask((30, 30, 31, 31)))
    predicted = (SQUARE - create_box_mask((20, 20, 22, 22))) | create_box_mask((45, 45, 47, 47))
    region_features = SimpleNamespace(
        region_width=2, partition=SimpleNamespace(base=predicted.to_array((0, 0, 50, 50)) + 1)
    )
    prediction = SimpleNamespace(regions=region_features, classes=np.array([0, 0, 7]), slide_region=None)
    components = extract_predicted_objects(prediction, Annotation((other,)), RunContext())
    assert [component.mask for component in components] == [SQUARE - other.mask]
