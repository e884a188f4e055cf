"""Separate objects on a background: threshold, then split those that touch."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from segstudio.core.arrays import Bools, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.mask import Box
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.features.blobs import find_blobs
from segstudio.engine.features.noise import are_blobs_significant
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.masks.boxes import get_box_slices, get_full_box
from segstudio.engine.pipeline.label_upscaling import upscale_labels
from segstudio.engine.pipeline.method import FeatureParams, Method, ResourceEstimate, create_features_field
from segstudio.engine.pipeline.tile_segmenter import TileSegmenter
from segstudio.engine.pipeline.tiling import create_object_partition, segment_in_tiles
from segstudio.engine.pipeline.working_size import check_memory
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.watershed.calibration import Calibration, CalibrationOptions, calibrate_objects, get_valid_mask
from segstudio.engine.watershed.labelling import (
    BACKGROUND_WINDOW,
    compute_elevation,
    select_plausible_objects,
    split_touching_objects,
    threshold_objects,
)
from segstudio.engine.watershed.object_signal import POLARITY_SIGNS, find_object_bands
from segstudio.engine.watershed.sampling import reduce_by_factor

POLARITIES = {
    "auto": "Detect it from the image.",
    "bright": "Objects are brighter than the background, as in fluorescence.",
    "dark": "Objects are darker than the background, as in bright field or stained tissue.",
    "any": "Objects are whatever differs in colour from a plain background.",
}
_BORDER_MODES = {
    "keep": "Count them, though only a part is measured.",
    "drop": "Leave them out, so that sizes are those of whole objects.",
}
_NOISE_MODES = {
    "reject": "Count only objects that stand out from the noise, so that an empty field has none.",
    "keep": "Count whatever passes the threshold, even in an empty field.",
}

_TILE_SIZE, _MIN_MARGIN = 1024, 32
_BYTES_PER_TILE_PIXEL = 120
_CALIBRATION_BYTES = 1024


@dataclass(frozen=True)
class WatershedParams(FeatureParams):
    """The parameters of the watershed method."""

    merging: float = param(
        0.04,
        Number(0.001, 1, log=True),
        "Merging",
        "How deep the constriction between two touching objects must be to split them. Larger values split fewer.",
        granularity=True,
    )
    threshold: float = param(
        0.45,
        Number(0.01, 0.99),
        "Threshold",
        "The level of an object's outline, from 0 (background) to 1 (its peak). Lower values give larger objects.",
    )
    object_size: float | None = param(
        None,
        Number(2, 20_000, log=True, unit="px", length_power=1),
        "Object size",
        "The diameter of a typical object. If unset, it is measured.",
    )
    polarity: str = param("auto", Choice(POLARITIES), "Objects are", "How objects stand out from the background.")
    at_edge: str = param(
        "keep", Choice(_BORDER_MODES), "At the edge", "Whether to count objects that the image's edge cuts."
    )
    noise: str = param(
        "reject", Choice(_NOISE_MODES), "Noise", "Whether objects must stand out from the noise.", advanced=True
    )
    features: str = create_features_field("channels")


@dataclass(frozen=True)
class WatershedSegmenter(TileSegmenter):
    """The watershed method with its `calibration` fixed."""

    params: WatershedParams
    calibration: Calibration

    @property
    def diameter(self) -> float:
        return self.calibration.diameter

    @property
    def chosen_values(self) -> dict[str, float | str]:
        values: dict[str, float | str] = {} if self.params.object_size else {"object_size": self.diameter}
        return values | ({"polarity": self.calibration.signal.polarity} if self.params.polarity == "auto" else {})

    @property
    def reduction(self) -> int:
        return self.calibration.factor

    @property
    def tile_size(self) -> int:
        return max(_TILE_SIZE * self.reduction, 2 * self.margin)

    @property
    def margin(self) -> int:
        return max(math.ceil(BACKGROUND_WINDOW * self.diameter / self.reduction), _MIN_MARGIN) * self.reduction

    @property
    def drops_edge_objects(self) -> bool:
        return self.params.at_edge == "drop"

    def compute_heights(self, image: Image, context: RunContext) -> Floats:
        planes = _compute_features(replace(self.params, sigma=0), context, image, 1)
        return self.calibration.signal.compute_plane(planes) / np.float32(self.calibration.contrast)

    def label_tile(self, image: Image, context: RunContext) -> Ints:
        tile = reduce_by_factor(image, self.reduction, context)
        labels = _segment_tile(tile, self.params, self.calibration, context, get_full_box(tile.shape))
        return upscale_labels(labels, image.shape, context) * get_valid_mask(image)


def run_watershed(image: Image, params: WatershedParams, context: RunContext) -> Partition:
    """Threshold `image`, and flood the distance map from its peaks (Beucher and Meyer, 1993). Background is label 0."""
    if (calibration := _get_calibration(image, params, context.create_subcontext(0, 0.3))) is None:
        return Partition(np.zeros(image.shape, np.int32), 0)
    context.report_progress(0.3)
    working_image = reduce_by_factor(image, calibration.factor, context.create_subcontext(0.3, 0.3))
    segmenter = WatershedSegmenter(params, calibration)
    tile_size, margin = segmenter.tile_size // calibration.factor, segmenter.margin // calibration.factor
    # Tiles grow with the objects if `resolution` prevents their reduction.
    tile_area = min(context.thread_count * (tile_size + 2 * margin) ** 2, working_image.area)
    check_memory(working_image, METHOD, tile_area, _BYTES_PER_TILE_PIXEL + 8 * params.count_features(image))
    segment_tile = partial(_segment_tile, working_image, params, calibration, replace(context, on_progress=None))
    partition = segment_in_tiles(
        working_image.shape, tile_size, margin, segment_tile, context.create_subcontext(0.3, 0.95)
    )
    context = context.create_subcontext(0.95, 1)
    if segmenter.drops_edge_objects:
        partition = _drop_edge_objects(partition)
    if working_image is not image:
        labels = upscale_labels(partition.base, image.shape, context)
        if image.valid is not None:
            labels *= image.valid
        partition = create_object_partition(labels, context)
    return replace(partition, chosen_values=segmenter.chosen_values, working_shape=working_image.shape)


def _create_segmenter(sample: Image, params: WatershedParams, context: RunContext) -> WatershedSegmenter | None:
    calibration = _get_calibration(sample, params, context)
    return WatershedSegmenter(params, calibration) if calibration else None


def _compute_features(params: WatershedParams, context: RunContext, image: Image, factor: int) -> Floats:
    """Return the (F, H, W) features of `image`, which is reduced by `factor`, without caching them."""
    sigma = params.sigma / factor
    return compute_features(image, params.features, params.spatial_weight, sigma, replace(context, on_progress=None))


def _get_calibration(image: Image, params: WatershedParams, context: RunContext) -> Calibration | None:
    """Return the cached calibration of `image`, or None if it has no objects."""
    options = CalibrationOptions(
        params.polarity, params.object_size, params.threshold, params.noise == "reject", params.resolution == "auto"
    )
    return context.get_or_compute(
        ("watershed calibration", image, options, params.features, params.spatial_weight, params.sigma),
        lambda: calibrate_objects(image, partial(_compute_features, params, context), options, context),
        lambda _: _CALIBRATION_BYTES,
    )


def _segment_tile(
    image: Image, params: WatershedParams, calibration: Calibration, context: RunContext, box: Box
) -> Ints:
    """Return the labels of the objects in `box` of `image`, which has the working size."""
    tile = image.crop(get_box_slices(box))
    valid = get_valid_mask(tile)
    if not valid.any():
        return np.zeros(tile.shape, np.int32)
    planes = _compute_features(params, context, tile, calibration.factor)
    signal = calibration.signal.compute_plane(planes)
    diameter = calibration.diameter / calibration.factor
    heights = (compute_elevation(signal, diameter, calibration.max_sigma) - calibration.baseline) / calibration.contrast
    object_mask = threshold_objects(heights, diameter, params.threshold) & valid
    if not object_mask.any():
        return np.zeros(tile.shape, np.int32)
    labels = split_touching_objects(object_mask, heights, diameter, params.merging, context)
    is_retained = select_plausible_objects(labels, heights, diameter)
    if calibration.is_noise_limited:
        polarity = calibration.signal.polarity
        blobs = find_blobs(signal, context)
        bands = find_object_bands(planes, valid, polarity, calibration.quantization_step)
        is_significant = are_blobs_significant(blobs, bands, POLARITY_SIGNS[polarity])
        is_retained &= np.bincount(labels[blobs.ys, blobs.xs][is_significant], minlength=len(is_retained)) > 0
    return _select_labels(labels, is_retained)


def _drop_edge_objects(partition: Partition) -> Partition:
    is_retained = np.arange(partition.count + 1) > 0
    is_retained[partition.base[[0, -1]]] = is_retained[partition.base[:, [0, -1]]] = False
    return Partition(_select_labels(partition.base, is_retained), int(is_retained.sum()), connected=False)


def _select_labels(labels: Ints, is_retained: Bools) -> Ints:
    """Return `labels` with those in `is_retained` numbered consecutively, and the others set to 0."""
    return (np.cumsum(is_retained, dtype=np.int32) * is_retained)[labels]


METHOD = Method(
    name="watershed",
    title="Watershed",
    summary="Finds separate objects on a background, such as nuclei, grains or coins, and splits those that touch.",
    params_type=WatershedParams,
    run=run_watershed,
    presets={"over": {"merging": 0.005}, "under": {"merging": 0.5}},
    hidden_parameters=("spatial_weight",),
    finds_sparse_objects=True,
    create_tile_segmenter=_create_segmenter,
    estimate_resources=lambda _: ResourceEstimate(1.5, _BYTES_PER_TILE_PIXEL, is_tiled=True),
)
