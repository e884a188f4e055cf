"""Nuclei in fluorescence, bright-field and stained images, by a small network that is part of the package."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from segstudio.core.arrays import Floats, Ints
from segstudio.core.image import Image
from segstudio.core.mask import Box
from segstudio.core.parameters import File, Number, StampedPath, param
from segstudio.core.partition import Partition
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.features.nuclear_channel import NuclearSignal, choose_nuclear_signal
from segstudio.engine.nuclei.calibration import Calibration, calibrate_nuclei
from segstudio.engine.nuclei.instances import decode_instances
from segstudio.engine.nuclei.network import WORKING_DIAMETER, load_network
from segstudio.engine.nuclei.signal_pyramid import SignalPyramid
from segstudio.engine.pipeline.label_upscaling import upscale_labels
from segstudio.engine.pipeline.method import CommonParams, Method, ResourceEstimate
from segstudio.engine.pipeline.tile_segmenter import TileSegmenter
from segstudio.engine.pipeline.tiling import create_object_partition, segment_in_tiles
from segstudio.engine.regions.connected_components import keep_largest_components
from segstudio.engine.runtime.context import RunContext

_TILE_SIZE, _TILE_MARGIN = 640, 48
"""In the pixels of the network's input."""
_MIN_AREA_FRACTION = 0.06
_MAX_UNSCALED_RATIO = 1.2
_MIN_DIAMETER = 4


@dataclass(frozen=True)
class NucleiParams(CommonParams):
    """The parameters of the nuclei method."""

    diameter: float | None = param(
        None,
        Number(_MIN_DIAMETER, 2000, log=True, unit="px", length_power=1),
        "Diameter",
        "The diameter of a typical nucleus. If unset, it is estimated.",
    )
    threshold: float = param(
        0.5,
        Number(0.01, 0.99),
        "Threshold",
        "The probability at a nucleus's outline. Lower values give larger outlines, and find fainter nuclei.",
        granularity=True,
    )
    min_size: float | None = param(
        None,
        Number(0, 1e7, log=True, unit="px²", length_power=2),
        "Minimum size",
        "Smaller objects are left out. If unset, 6% of a typical nucleus's area.",
    )
    model: StampedPath | None = param(
        None,
        File("ONNX models (*.onnx)"),
        "Model",
        "A network that training/nuclei fitted to your own images. If unset, the built-in network.",
        advanced=True,
    )


@dataclass(frozen=True)
class NucleiSegmenter(TileSegmenter):
    """The nuclei method with its signal and `calibration` fixed."""

    params: NucleiParams
    signal: NuclearSignal
    calibration: Calibration

    @property
    def diameter(self) -> float:
        return max(self.calibration.diameter, _MIN_DIAMETER)

    @property
    def min_size(self) -> float:
        min_size = self.params.min_size
        return _MIN_AREA_FRACTION * math.pi / 4 * self.diameter**2 if min_size is None else min_size

    @property
    def chosen_values(self) -> dict[str, float | str]:
        values: dict[str, float | str] = {
            "channels": self.signal.title,
            "diameter": self.diameter,
            "min_size": self.min_size,
        }
        return {name: value for name, value in values.items() if getattr(self.params, name) is None}

    @property
    def reduction(self) -> float:
        """Large nuclei are labelled in a reduced image."""
        return ratio if (ratio := self.diameter / WORKING_DIAMETER) > _MAX_UNSCALED_RATIO else 1

    @property
    def zoom(self) -> float:
        """For small nuclei, only the network's input is enlarged."""
        return ratio if (ratio := WORKING_DIAMETER / self.diameter) > _MAX_UNSCALED_RATIO else 1

    @property
    def tile_size(self) -> int:
        return round(_TILE_SIZE * self.reduction / self.zoom)

    @property
    def margin(self) -> int:
        return round(_TILE_MARGIN * self.reduction / self.zoom)

    def compute_heights(self, image: Image, context: RunContext) -> Floats:
        return self.calibration.normalize_plane(self.signal.compute_plane(image))

    def label_tile(self, image: Image, context: RunContext) -> Ints:
        return self.segment_pyramid(SignalPyramid(image, self.signal, context), context, is_one_tile=True).base

    def segment_pyramid(self, pyramid: SignalPyramid, context: RunContext, is_one_tile: bool = False) -> Partition:
        """Return the nuclei in `pyramid`, segmented in tiles at the scale that gives them WORKING_DIAMETER."""
        image, params, reduction, zoom = pyramid.image, self.params, self.reduction, self.zoom
        network, shape = load_network(params.model), pyramid.compute_shape(reduction)
        diameter, min_area = self.diameter / reduction, self.min_size / reduction**2

        def segment_tile(box: Box) -> Ints:
            plane = self.calibration.normalize_plane(pyramid.read_window(shape, box, zoom))
            plane = apply_gaussian_blur(plane, params.sigma * zoom / reduction) if params.sigma else plane
            maps = network.predict_maps(plane, context)
            if zoom > 1:
                maps = np.stack([cv2.resize(values, (box[2] - box[0], box[3] - box[1])) for values in maps])
                maps[2:] /= zoom
            return decode_instances(maps, diameter, params.threshold, min_area).labels

        tile_size, margin = max(shape) if is_one_tile else round(_TILE_SIZE / zoom), round(_TILE_MARGIN / zoom)
        partition = segment_in_tiles(shape, tile_size, margin, segment_tile, context.create_subcontext(0.2, 0.95))
        labels = upscale_labels(partition.base, image.shape, context.create_subcontext(0.95, 1))
        labels = labels if image.valid is None else labels * image.valid
        # Pixels may vote for a distant centroid, and each detached part would later become an object of its own.
        labels = keep_largest_components(labels, context.create_subcontext(1, 1))
        partition = replace(partition, base=labels) if image.valid is None else create_object_partition(labels, context)
        return replace(partition, connected=True, chosen_values=self.chosen_values, working_shape=shape)


def run_nuclei(image: Image, params: NucleiParams, context: RunContext) -> Partition:
    """Return the nuclei of `image`."""
    signal = choose_nuclear_signal(image, context)
    pyramid = SignalPyramid(image, signal, context.create_subcontext(0, 0.1))
    if (calibration := calibrate_nuclei(pyramid, load_network(params.model), params.diameter, context)) is None:
        chosen_values: dict[str, float | str] = {} if params.channels else {"channels": signal.title}
        return Partition(np.zeros(image.shape, np.int32), 0, chosen_values=chosen_values)
    return NucleiSegmenter(params, signal, calibration).segment_pyramid(pyramid, context)


def _create_segmenter(sample: Image, params: NucleiParams, context: RunContext) -> NucleiSegmenter | None:
    signal = choose_nuclear_signal(sample, context)
    pyramid = SignalPyramid(sample, signal, context)
    calibration = calibrate_nuclei(pyramid, load_network(params.model), params.diameter, context)
    return calibration and NucleiSegmenter(params, signal, calibration)


METHOD = Method(
    name="nuclei",
    title="Nuclei",
    summary="Finds cell nuclei in fluorescence, bright-field, H&E and DAB images, with a small built-in network.",
    params_type=NucleiParams,
    run=run_nuclei,
    presets={"over": {"threshold": 0.25}, "under": {"threshold": 0.75}},
    finds_sparse_objects=True,
    create_tile_segmenter=_create_segmenter,
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=0.6, bytes_per_pixel=250, is_tiled=True),
)
