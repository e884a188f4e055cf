"""The names of the statistics columns that depend on an image's channels or unit, and conversion between units."""

import re
from collections.abc import Iterable

from segstudio.core.image import Image
from segstudio.core.pixel_size import PixelSize, get_unit_ratio
from segstudio.engine.features.stains import STAIN_NAMES

STAIN_SUFFIXES = tuple(name.lower() for name in STAIN_NAMES)
LENGTH_COLUMNS = ("width", "height", "diameter", "perimeter", "major_axis", "minor_axis", "feret_diameter")
"""The lengths that have a column in physical units, whose name ends in the unit."""

_MICROMETRE = "um"


def get_channel_suffixes(image: Image) -> tuple[str, ...]:
    """Return the unique suffix of each channel's columns.

    It is the file's name for the channel, with "_" for spaces and most punctuation, or else its `channel_keys` entry.
    """
    if image.is_rgb or not any(image.stored_channel_names):
        return image.channel_keys
    used_suffixes = {*image.channel_keys, "lab_l", "lab_a", "lab_b"}
    suffixes = []
    for index, key in enumerate(image.channel_keys):
        name = image.channel_names[index] if image.stored_channel_names[index] else key
        suffix = re.sub(r"[^\w.+-]+", "_", name).strip("_") or key
        while suffix != key and suffix in used_suffixes:
            suffix = f"{suffix}_{index + 1}"
        used_suffixes.add(suffix)
        suffixes.append(suffix)
    return tuple(suffixes)


def get_default_column_names(image: Image) -> dict[str, str]:
    """Return the second name, such as "mean_channel2", that a run's table has for a channel's basic statistics."""
    return {
        f"{statistic}_{suffix}": f"{statistic}_{key}"
        for statistic in ("mean", "std", "min", "max")
        for suffix, key in zip(get_channel_suffixes(image), image.channel_keys, strict=True)
    }


def get_unit_suffix(pixel_size: PixelSize) -> str:
    """Return the unit of `pixel_size` as it appears in column names, such as "um"."""
    return pixel_size.unit.replace("µ", "u")


def format_physical_column_name(name: str, pixel_size: PixelSize) -> str:
    """Return the column `name` with the unit of `pixel_size` as a suffix, such as "width_um"."""
    return f"{name}_{get_unit_suffix(pixel_size)}"


def choose_table_unit(units: Iterable[str]) -> str | None:
    """Return the unit for a table of images with the unit suffixes `units`, or None if fewer than two are convertible.

    It is the micrometre if that is among them, and otherwise the first.
    """
    convertible_units = [unit for unit in dict.fromkeys(units) if get_unit_ratio(unit, _MICROMETRE)]
    if len(convertible_units) < 2:
        return None
    return _MICROMETRE if _MICROMETRE in convertible_units else convertible_units[0]


def get_unit_conversions(unit: str, target_unit: str | None) -> dict[str, tuple[str, float]]:
    """Return the name in `target_unit` and the factor of each physical column in `unit`, or {} if none applies."""
    if target_unit is None or unit == target_unit or not (ratio := get_unit_ratio(unit, target_unit)):
        return {}
    conversions = {f"{name}_{unit}": (f"{name}_{target_unit}", ratio) for name in LENGTH_COLUMNS}
    return conversions | {f"area_{unit}2": (f"area_{target_unit}2", ratio**2)}
