"""Samples of an image that are bounded in area, and that show its objects whatever their size and density."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from segstudio.core.image import Image
from segstudio.core.mask import Box
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.masks.boxes import get_box_area, get_box_slices, pad_box
from segstudio.engine.pipeline.peak_detail import measure_peak_detail
from segstudio.engine.pipeline.tiling import split_into_tiles
from segstudio.engine.runtime.context import RunContext

MAX_SAMPLE_AREA = 1_200_000
"""An image of up to this many pixels is its own only sample."""

_CROP_SIDE, _CROP_MARGIN = 320, 32
_CROP_COUNT = 8


class Sample(NamedTuple):
    """The whole image or a crop of it, at one level of reduction."""

    image: Image
    factor: int
    """The number of full-size pixels per pixel, along each axis."""
    weight: float
    """The area that it represents, divided by its own."""
    origin: tuple[int, int] = (0, 0)
    """The (x, y) of its first pixel in the reduced image."""


def reduce_by_factor(image: Image, factor: int, context: RunContext) -> Image:
    """Return `image` with each side divided by `factor`."""
    return downscale_image(image, (max(round(image.height / factor), 1), max(round(image.width / factor), 1)), context)


def iterate_samples(image: Image, context: RunContext) -> Iterator[Sample]:
    """Yield crops of `image` at full size and at each fourfold reduction, until the whole of it fits in one sample."""
    factor = 1
    while image.area > MAX_SAMPLE_AREA:
        for core, area in _choose_crops(image, context):
            box = pad_box(core, _CROP_MARGIN, image.shape)
            yield Sample(image.crop(get_box_slices(box)), factor, area / get_box_area(box), box[:2])
        step = 2 if image.area <= 4 * MAX_SAMPLE_AREA else 4
        image, factor = reduce_by_factor(image, step, context), factor * step
    yield Sample(image, factor, 1)


def _choose_crops(image: Image, context: RunContext) -> list[tuple[Box, int]]:
    """Return a stratified sample of the cells of `image`, each with the area of its stratum.

    Cells are ranked by their strongest detail, and strata grow geometrically. The first ones therefore hold the few
    objects of a sparse image, and the last ones, which weigh most, the typical objects of a crowded one.
    """
    cores = split_into_tiles(image.shape, _CROP_SIDE, _CROP_SIDE // 2)
    order = np.argsort(context.map(partial(measure_peak_detail, image), cores), kind="stable")[::-1]
    bounds = np.unique([0, *np.geomspace(1, len(cores), _CROP_COUNT).round().astype(int)])
    strata = [[cores[index] for index in order[start:stop]] for start, stop in pairwise(bounds)]
    return [(stratum[(len(stratum) - 1) // 2], sum(map(get_box_area, stratum))) for stratum in strata]
