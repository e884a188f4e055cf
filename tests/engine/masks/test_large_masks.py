"""Morphology of masks whose bounding boxes are too large to rasterise."""

from segstudio.core.mask import Mask
from segstudio.core.rasterize import rasterize_stroke
from segstudio.engine.masks import morphology
from segstudio.engine.masks.boxes import create_box_mask

_SHAPE = 100_000, 100_000
_BOX = create_box_mask((10, 10, 99_000, 20_000))


def test_fill_holes_and_split_components_of_a_huge_mask() -> None:
    hole, island = create_box_mask((500, 500, 90_000, 9000)), create_box_mask((600, 600, 700, 700))
    mask = (_BOX - hole) | island
    assert morphology.split_components(mask) == [_BOX - hole, island]
    assert morphology.fill_holes(mask) == _BOX


def test_dilate_or_erode_mask_of_a_huge_mask() -> None:
    wider, taller = create_box_mask((9, 10, 99_001, 20_000)), create_box_mask((10, 9, 99_000, 20_001))
    assert morphology.dilate_or_erode_mask(_BOX, 1, _SHAPE) == wider | taller
    assert morphology.dilate_or_erode_mask(_BOX, -2, _SHAPE) == create_box_mask((12, 12, 98_998, 19_998))


def test_split_along_line_of_a_huge_mask_loses_no_pixel() -> None:
    sides = morphology.split_along_line(_BOX, rasterize_stroke((20_000, 0), (40_000, 20_010), 2, _SHAPE))
    assert Mask.from_union(sides) == _BOX
    assert sum(side.area for side in sides) == _BOX.area
    assert [round(side.area / _BOX.area, 2) for side in sides] == [0.7, 0.3]
    assert morphology.split_along_line(_BOX, rasterize_stroke((50, 0), (50, 500), 2, _SHAPE)) == [_BOX]
