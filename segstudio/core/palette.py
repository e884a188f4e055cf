"""Categorical colours for regions and channels, and colour maps for numeric values."""

import colorsys

import numpy as np

from segstudio.core.arrays import Array, Bytes

_GOLDEN_HUE_STEP = (5**0.5 - 1) / 2
# Golden-angle steps spread the hues. Cycling through three shades, which does not divide the table's length,
# distinguishes similar hues.
_SATURATIONS_AND_VALUES = ((0.72, 0.95), (0.48, 1.0), (0.85, 0.74))
_DISTINCT_COLOURS = np.array(
    [
        [
            round(255 * component)
            for component in colorsys.hsv_to_rgb(0.97 + index * _GOLDEN_HUE_STEP, *_SATURATIONS_AND_VALUES[index % 3])
        ]
        for index in range(1021)
    ],
    np.uint8,
)
NEUTRAL_INDEX = -1
"""The index of a dark grey, on which every other distinct colour is visible."""
_NEUTRAL_COLOUR = np.full(3, 72, np.uint8)
_SEQUENTIAL_COLOURS = (0x2A0A45, 0x3B528B, 0x21918C, 0x5EC962, 0xFDE725)
_CHANNEL_COLOURS = np.array(
    [(0, 255, 0), (255, 0, 255), (0, 200, 255), (255, 210, 0), (255, 60, 40), (90, 110, 255), (255, 140, 0)], np.uint8
)


def get_distinct_colours(indices: Array) -> Bytes:
    """Return the RGB colours (N, 3) of `indices` (N,). An index always has the same colour."""
    colours = _DISTINCT_COLOURS.take(indices % len(_DISTINCT_COLOURS), axis=0)
    colours[np.equal(indices, NEUTRAL_INDEX)] = _NEUTRAL_COLOUR
    return colours


def get_channel_colours(channel_count: int) -> Bytes:
    """Return the default RGB colours (`channel_count`, 3) of the channels of a multichannel image."""
    return _CHANNEL_COLOURS[np.arange(channel_count) % len(_CHANNEL_COLOURS)]


def convert_to_rgba(colour: int, alpha: int) -> Bytes:
    """Return `colour` (0xRRGGBB) with `alpha` (0 to 255) as four RGBA bytes."""
    return np.array([colour >> 16, colour >> 8 & 255, colour & 255, alpha], np.uint8)


def apply_diverging_colour_map(values: Array, power: float = 0.5, max_magnitude: float = 0) -> Bytes:
    """Map `values` to RGBA, from blue at `-max_magnitude` through white at 0 to red at `max_magnitude`.

    A `max_magnitude` of 0 selects the largest magnitude in `values`. Magnitudes are raised to `power`, which, below 1,
    keeps small values visible beside a few extreme ones.
    """
    fractions = np.sign(values) * (np.abs(values) / (max_magnitude or np.abs(values).max() or 1)) ** power
    control_colours = np.array(
        [convert_to_rgba(0x1F5FD6, 255), convert_to_rgba(0xF7F7F7, 255), convert_to_rgba(0xD6302B, 255)]
    )
    return np.stack([np.interp(fractions, (-1, 0, 1), component) for component in control_colours.T], axis=-1).astype(
        np.uint8
    )


def apply_sequential_colour_map(fractions: Array) -> Bytes:
    """Map `fractions` to RGBA, from dark violet at 0 through teal to yellow at 1, with rising lightness."""
    control_colours = np.array([convert_to_rgba(colour, 255) for colour in _SEQUENTIAL_COLOURS])
    stops = np.linspace(0, 1, len(control_colours))
    components = [np.interp(fractions, stops, component) for component in control_colours.T]
    return np.stack(components, axis=-1).astype(np.uint8)


def map_values_to_colours(values: Array, low: float, high: float) -> Bytes:
    """Map `values` from [`low`, `high`] to RGBA: diverging if `low` is clearly negative, otherwise greyscale."""
    if low < -0.02 * abs(high) - 1e-3:
        return apply_diverging_colour_map(values, power=1, max_magnitude=max(-low, high))
    grey = ((values - low) * (255 / max(high - low, 1e-3))).clip(0, 255).astype(np.uint8)
    return np.stack([grey, grey, grey, np.full_like(grey, 255)], axis=-1)
