"""Estimating a method's automatic parameters once for a whole slide, and dividing the slide into tiles."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.mask import Box
from segstudio.core.slide import Plane, PlaneRegion, Slide, read_region
from segstudio.engine.features.channel_selection import find_channel_indices, select_channel_indices
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.features.quantization import estimate_quantization_step
from segstudio.engine.features.stains import is_stained
from segstudio.engine.masks.boxes import find_overlapping_boxes, pad_box
from segstudio.engine.pipeline.method import CommonParams, Method
from segstudio.engine.pipeline.sparse_range import widen_range_to_sparse_objects
from segstudio.engine.pipeline.tile_segmenter import TileSegmenter
from segstudio.engine.pipeline.tiling import split_into_tiles
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.slide.sampling import Overview, read_tissue_sample
from segstudio.engine.slide.tissue import Background

_SAMPLE_KINDS = ((1, False), (1, True), (8, False))
"""The factor and `takes_peaks` of each sample, in the order of trial. The second shows a few objects in much tissue,
and the third those that are too large for a patch at full resolution."""
_MIN_COARSE_DIAMETER = 100
"""A smaller object would have been found at full resolution, so it is noise in a reduced sample."""
_MIN_SCREENING_DIAMETER = 3
_MAX_CORE_SIDE, _MAX_DIAMETER = 2048, 600
"""In full-resolution pixels. They bound the memory for measuring a tile."""


class TileConversion(NamedTuple):
    """Gives every tile the channels and intensity ranges of the sample."""

    source_range: IntensityRange
    channel_indices: list[int] | None
    selected_range: IntensityRange
    quantization_step: float

    def select_channels(self, tile: Image, context: RunContext) -> Image:
        """Return `tile` as the method receives it."""
        tile = replace(tile, known_range=self.source_range)
        if self.channel_indices:
            tile = select_channel_indices(tile, self.channel_indices, context)
        return replace(tile, known_range=self.selected_range, known_quantization_step=self.quantization_step)


@dataclass(frozen=True)
class SlideCalibration:
    """What all tiles of a slide share. Lengths are in full-resolution pixels."""

    segmenter: TileSegmenter
    factor: int
    """The reduction, a power of two, at which tiles are read for `segmenter`."""
    conversion: TileConversion
    background: Background
    has_stains: bool
    chosen_values: dict[str, float | str]

    @property
    def diameter(self) -> float:
        return self.segmenter.diameter * self.factor

    @property
    def screening_factor(self) -> int:
        """The reduction at which tiles are tested for tissue and objects. It is a multiple of `factor`."""
        return max(_floor_to_power_of_two(self.diameter / _MIN_SCREENING_DIAMETER), self.factor)

    @property
    def margin(self) -> int:
        return self._align_length(self.segmenter.margin * self.factor)

    @property
    def tile_size(self) -> int:
        """The side of a core. It is at least two margins, so an object overlaps only those of adjacent tiles."""
        return max(self._align_length(min(self.segmenter.tile_size * self.factor, _MAX_CORE_SIDE)), 2 * self.margin)

    def list_cores(self, shape: tuple[int, int], box: Box) -> list[Box]:
        """Return, in raster order, the cores of a slide of `shape` that may hold an object centred in `box`."""
        cores = split_into_tiles(shape, self.tile_size, self.margin)
        is_needed = find_overlapping_boxes(np.array(cores), pad_box(box, self.margin, shape))
        return [cores[index] for index in np.flatnonzero(is_needed)]

    def read_tile(self, plane: Plane, region: PlaneRegion) -> Image:
        """Return `region` of `plane` with all channels, and with the sample's intensity range."""
        return replace(read_region(plane, region), known_range=self.conversion.source_range)

    def _align_length(self, length: int) -> int:
        return math.ceil(length / self.screening_factor) * self.screening_factor


def calibrate_slide(
    plane: Plane, overview: Overview, method: Method[Any], params: CommonParams, context: RunContext
) -> SlideCalibration | None:
    """Calibrate `method` on a sample of the tissue in `overview` of `plane`, or return None if that holds no object.

    Raise ParameterError if `params.resolution` is a number, or the objects are too large to be counted in tiles.
    """
    if not isinstance(params.resolution, str):
        raise ParameterError(
            f"resolution must be auto or full for a whole slide, whose level is chosen from the objects' diameter; "
            f"got {params.resolution:g}."
        )
    for factor, takes_peaks in _SAMPLE_KINDS:
        calibration = _calibrate_level(plane, overview, factor, takes_peaks, method, params, context)
        if calibration and (factor == 1 or calibration.diameter >= _MIN_COARSE_DIAMETER):
            break
    else:
        return None
    factor = _floor_to_power_of_two(calibration.segmenter.reduction * calibration.factor)
    if factor != calibration.factor:
        # Contrast and noise are measured again at the level that is segmented, whose sample also covers more tissue.
        unreduced_params = replace(params, resolution="full")
        refined = _calibrate_level(plane, overview, factor, takes_peaks, method, unreduced_params, context)
        calibration = refined or calibration
    if calibration.diameter > _MAX_DIAMETER:
        raise ParameterError(
            f"The objects' diameter is {calibration.diameter:,.0f} px, and the limit for counting in tiles is "
            f"{_MAX_DIAMETER}. Set a smaller size, or segment a reduced level: segstudio.open_image(path, level=2)."
        )
    return calibration


def _calibrate_level(
    plane: Plane,
    overview: Overview,
    factor: int,
    takes_peaks: bool,
    method: Method[Any],
    params: CommonParams,
    context: RunContext,
) -> SlideCalibration | None:
    assert method.create_tile_segmenter
    source = read_tissue_sample(plane, overview, factor, takes_peaks, context)
    if source.valid is not None and not source.valid.any():
        return None
    sample = widen_range_to_sparse_objects(params.select_channels(source, context), context)
    if (segmenter := method.create_tile_segmenter(sample, method.scale_params(params, 1 / factor), context)) is None:
        return None
    conversion = TileConversion(
        source.intensity_range,
        find_channel_indices(source, params.channels) if params.channels else None,
        sample.intensity_range,
        estimate_quantization_step(sample),
    )
    # A box may hold only tissue, so the background is that of the whole slide.
    full_image = replace(plane.overview if isinstance(plane, Slide) else plane, known_range=source.intensity_range)
    # The background is bright if the signal of the objects falls with the brightness.
    heights = segmenter.compute_heights(sample, context)[::3, ::3]
    brightness = normalize_intensity(source, slice(None))[::3, ::3].mean(axis=2)
    background = Background.from_overview(full_image, bool(((heights - heights.mean()) * brightness).sum() < 0))
    chosen_values = method.scale_chosen_values(segmenter.chosen_values, factor)
    return SlideCalibration(segmenter, factor, conversion, background, is_stained(source), chosen_values)


def _floor_to_power_of_two(value: float) -> int:
    return 1 << max(math.floor(math.log2(value)), 0)
