"""Masks and points keep their position between a plane and a region of it."""

import numpy as np
import pytest

from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.rasterize import rasterize_stroke
from segstudio.core.slide import PlaneRegion
from segstudio.engine.masks import region_mapping
from segstudio.engine.masks.boxes import create_box_mask, resample_mask

_SHAPE = 100_000, 100_000


def create_disc(x: float, y: float, diameter: float) -> Mask:
    return rasterize_stroke((x, y), (x, y), diameter, _SHAPE)


@pytest.mark.parametrize("factor", [1, 8, 64])
def test_mask_round_trip_is_exact(factor: int) -> None:
    region = PlaneRegion((640, 1280, 640 + 30 * factor, 1280 + 20 * factor), factor)
    mask = Mask.from_array(np.random.default_rng(0).random(region.shape) < 0.5)
    assert region_mapping.convert_mask_to_region(region_mapping.convert_mask_to_plane(mask, region), region) == mask


def test_convert_mask_to_plane_is_closer_to_a_disc_than_blocks_are() -> None:
    region, disc = PlaneRegion((0, 0, 100_000, 100_000), 64), create_disc(50_000, 60_000, 2000)
    reduced = region_mapping.convert_mask_to_region(disc, region)
    blocks = resample_mask(reduced, (0, 0, 1563, 1563), (0, 0, 1563 * 64, 1563 * 64))
    error = 1 - region_mapping.convert_mask_to_plane(reduced, region).compute_iou(disc)
    assert error < 0.7 * (1 - blocks.compute_iou(disc))


def test_convert_mask_to_plane_fills_a_region_with_partial_pixels() -> None:
    region = PlaneRegion((16, 32, 101, 77), 8)
    assert region_mapping.convert_mask_to_plane(create_box_mask((0, 0, 11, 6)), region) == create_box_mask(region.box)
    assert region_mapping.convert_pixel_to_plane((10, 5), region) == (100, 76)
    assert region_mapping.convert_pixel_to_region((100, 76), region) == (10, 5)
    assert region_mapping.convert_pixel_to_region((101, 76), region) is None
    assert region_mapping.convert_mask_to_region(create_box_mask((0, 0, 16, 90)), region) == EMPTY_MASK


@pytest.mark.parametrize("factor", [1, 16])
def test_merge_region_edit_keeps_pixels_away_from_the_change(factor: int) -> None:
    region, disc = PlaneRegion((4800, 4096, 6400, 6400), factor), create_disc(5000, 5000, 1501)
    reduced = region_mapping.convert_mask_to_region(disc, region)
    assert region_mapping.merge_region_edit(disc, reduced, region) == disc
    notch = region_mapping.convert_mask_to_region(create_box_mask((5600, 4800, 6000, 5200)), region)
    for edited in (reduced - notch, reduced | notch):
        merged = region_mapping.merge_region_edit(disc, edited, region)
        neighbourhood = create_box_mask((5584, 4784, 6016, 5216))
        assert merged - neighbourhood == disc - neighbourhood
        assert region_mapping.convert_mask_to_region(merged, region) == edited
