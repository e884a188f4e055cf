"""A segmentation method that divides an image into intensity bands of equal area."""

from dataclasses import dataclass

import numpy as np

from segstudio.plugins import FeatureParams, Image, Method, Number, RunContext, param


@dataclass(frozen=True)
class BandParams(FeatureParams):
    """The parameters of `bands`, besides the inherited ones."""

    band_count: int = param(4, Number(1, 256, is_integer=True), "Bands", "The number of bands.", granularity=True)


def segment_bands(image: Image, params: BandParams, context: RunContext) -> np.ndarray:
    """Return (H, W) labels from 1, by the quantiles of the first feature."""
    values = params.get_features(image, context)[0]
    context.report_progress(0.5)
    samples = values if image.valid is None else values[image.valid]
    thresholds = np.quantile(samples, np.arange(1, params.band_count) / params.band_count)
    return np.digitize(values, thresholds) + 1


METHOD = Method(
    name="bands",
    title="Intensity bands",
    summary="Divides the range of intensities into bands of equal area.",
    params_type=BandParams,
    run=segment_bands,
    presets={"over": {"band_count": 12}, "under": {"band_count": 2}},
)
