"""Statistics of the pixel values in each region."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from segstudio.core.arrays import Array, Floats, Table
from segstudio.core.image import Image
from segstudio.core.rescaling import MAX_EXACT_INTEGER, subtract_integers
from segstudio.core.value_calibration import CalibrationTable, ValueCalibration
from segstudio.engine.features.intensity import get_cached_srgb_image, normalize_intensity, split_into_intensity_chunks
from segstudio.engine.features.spaces import convert_to_feature_space
from segstudio.engine.features.stains import separate_stains
from segstudio.engine.measure.column_names import STAIN_SUFFIXES, get_channel_suffixes
from segstudio.engine.measure.region_pixels import CHUNK_PIXEL_COUNT, RegionPixels, ValueReader
from segstudio.engine.runtime.context import RunContext

# Sums of squared differences neither overflow nor underflow for magnitudes whose binary exponent is within ± this.
_MAX_SAFE_EXPONENT = 400


def compute_channel_columns(image: Image, regions: RegionPixels, has_median: bool, context: RunContext) -> Table:
    """Return the columns of each region's mean, standard deviation, minimum, maximum and sum in each channel.

    Values are the stored ones, after `image.calibration` if there is one, and NaN for a region without valid pixels.
    `has_median` adds the medians.
    """
    if isinstance(image.calibration, CalibrationTable):
        summary = _summarise_table_values(image, image.calibration, regions, has_median, context)
        return _convert_to_columns(summary, get_channel_suffixes(image), regions)
    summary = _summarise_stored_values(image, regions, context)
    if has_median:
        summary["median"] = regions.compute_medians(
            partial(regions.read_values, image.pixels), image.channel_count, context
        )
    if image.calibration:
        summary = _calibrate_summary(summary, image.calibration, regions.pixel_counts)
    elif image.pixels.dtype.kind != "f" and image.pixels.itemsize < 8:
        summary |= {name: summary[name].astype(np.int64) for name in ("min", "max")}
    return _convert_to_columns(summary, get_channel_suffixes(image), regions)


def compute_stain_columns(image: Image, regions: RegionPixels, context: RunContext) -> Table:
    """Return the columns of `compute_channel_columns`, with medians, for the stains of the RGB `image`."""
    read_values, chunk_size = _create_feature_reader(
        image, regions, lambda intensities: separate_stains(intensities).transpose(2, 0, 1)
    )
    summary = regions.summarise_values(read_values, len(STAIN_SUFFIXES), context, chunk_size)
    summary["median"] = regions.compute_medians(read_values, len(STAIN_SUFFIXES), context, chunk_size)
    return _convert_to_columns(summary, STAIN_SUFFIXES, regions)


def compute_lab_columns(image: Image, regions: RegionPixels, context: RunContext) -> Table:
    """Return the columns of each region's mean L*, a* and b*, or no columns for a multichannel `image`."""
    if image.is_multichannel:
        return {}
    means = summarise_lab(image, regions, context)["mean"]
    return _convert_to_columns({"mean": means}, ("lab_l", "lab_a", "lab_b"), regions)


def summarise_lab(image: Image, regions: RegionPixels, context: RunContext) -> Table:
    """Return `regions.summarise_values` of the Lab features of `image`."""
    read_values, chunk_size = _create_feature_reader(
        image, regions, lambda intensities: convert_to_feature_space(image, intensities, "lab")
    )
    return regions.summarise_values(
        read_values, image.channel_count if image.is_multichannel else 3, context, chunk_size
    )


def _create_feature_reader(
    image: Image, regions: RegionPixels, compute_features: Callable[[Floats], Array]
) -> tuple[ValueReader, int]:
    """Return a reader of the features of the pixels of `regions`, and the number of pixels to read in one call.

    `compute_features` converts normalised intensities (rows, W, C) to (features, rows, W), pixel by pixel.
    """
    source = get_cached_srgb_image(image)

    def read_values(chunk: slice) -> Array:
        pixels = regions.pack_pixels(source.pixels, chunk)
        packed_image = replace(source, pixels=pixels, valid=None, known_range=source.intensity_range)
        features = compute_features(normalize_intensity(packed_image, slice(None)))
        return features.reshape(len(features), -1)

    return read_values, max(split_into_intensity_chunks(source)[0].stop * source.width, CHUNK_PIXEL_COUNT)


def _summarise_stored_values(image: Image, regions: RegionPixels, context: RunContext) -> Table:
    """Return `regions.summarise_values` of `image.pixels`, accurate for values of any magnitude."""
    pixels, read_values = image.pixels, partial(regions.read_values, image.pixels)
    summarise = partial(regions.summarise_values, channel_count=image.channel_count, context=context)
    summary = summarise(read_values)
    magnitudes = np.maximum(np.abs(summary["min"]), np.abs(summary["max"]))
    exponents = np.frexp(magnitudes)[1]
    # Extreme values take a second pass, with each region scaled or shifted to where float64 sums are accurate.
    if np.abs(exponents).max(initial=0) > _MAX_SAFE_EXPONENT:
        scaled = summarise(lambda chunk: np.ldexp(read_values(chunk), -exponents[regions.get_pixel_regions(chunk)].T))
        summary["mean"] = np.ldexp(scaled["mean"].clip(scaled["min"], scaled["max"]), exponents)
        summary["std"] = np.ldexp(np.minimum(scaled["std"], (scaled["max"] - scaled["min"]) / 2), exponents)
        with np.errstate(over="ignore"):
            summary["integrated"] = np.ldexp(scaled["integrated"], exponents)
    elif pixels.dtype.kind != "f" and magnitudes.max(initial=0) > MAX_EXACT_INTEGER:
        minima = np.full(magnitudes.shape, np.iinfo(pixels.dtype).max, pixels.dtype)
        for chunk in regions.split_blocks():
            np.minimum.at(minima, regions.get_pixel_regions(chunk), read_values(chunk).T)
        shifted = summarise(
            lambda chunk: subtract_integers(read_values(chunk), minima[regions.get_pixel_regions(chunk)].T)
        )
        summary["mean"], summary["std"] = minima + shifted["mean"], shifted["std"]
    return summary


def _summarise_table_values(
    image: Image, table: CalibrationTable, regions: RegionPixels, has_median: bool, context: RunContext
) -> Table:
    """Return the statistics of the values of `image` in `table`, which are NaN if one of a region's is not finite."""

    def create_reader(values: Array) -> ValueReader:
        finite_table = replace(table, values=values.astype(np.float32))
        return lambda chunk: finite_table.convert_values(regions.read_values(image.pixels, chunk))

    is_undefined = ~np.isfinite(table.values)
    read_values = create_reader(np.where(is_undefined, 0, table.values))
    summary = regions.summarise_values(read_values, image.channel_count, context)
    if has_median:
        summary["median"] = regions.compute_medians(read_values, image.channel_count, context)
    if not is_undefined.any():
        return summary
    has_undefined = regions.summarise_values(create_reader(is_undefined), image.channel_count, context)["max"] > 0
    return {name: np.where(has_undefined, np.nan, values) for name, values in summary.items()}


def _calibrate_summary(summary: Table, calibration: ValueCalibration, pixel_counts: Array) -> Table:
    """Return the (regions, channels) statistics `summary` in calibrated values. A negative scale swaps min and max."""
    offsets, scales = np.array(calibration)
    with np.errstate(over="ignore", invalid="ignore"):
        calibrated = {name: offsets + scales * values for name, values in summary.items()}
        return calibrated | {
            "std": np.abs(scales) * summary["std"],
            "min": np.minimum(calibrated["min"], calibrated["max"]),
            "max": np.maximum(calibrated["min"], calibrated["max"]),
            "integrated": offsets * pixel_counts[:, None] + scales * summary["integrated"],
        }


def _convert_to_columns(summary: Table, suffixes: Sequence[str], regions: RegionPixels) -> Table:
    """Return a column for each (regions, channels) statistic of `summary` and each channel, NaN for empty regions."""
    if not regions.pixel_counts.all():
        summary = {name: np.where(regions.pixel_counts[:, None], values, np.nan) for name, values in summary.items()}
    return {
        f"{statistic}_{suffix}": values[:, channel]
        for statistic, values in summary.items()
        for channel, suffix in enumerate(suffixes)
    }
