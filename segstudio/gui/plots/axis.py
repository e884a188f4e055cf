"""The scale and ticks of a plot axis, and colour conversion."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from PySide6.QtGui import QColor

from segstudio.core.arrays import Array

type Tick = tuple[float, str]
"""A position on an axis, and its label."""

_MAX_FLOAT, _MIN_NORMAL_FLOAT = sys.float_info.max, sys.float_info.min
# Ticks that are closer than this fraction of their magnitude cannot be placed accurately in float64.
_MIN_RELATIVE_TICK_STEP = 1e-13


@dataclass(frozen=True)
class Axis:
    """A linear or logarithmic mapping from the values `low`..`high` to the fractions 0..1.

    Plots are drawn in fractions, so that a huge or nearly constant value range never reaches Qt's transforms.
    """

    title: str = ""
    low: float = 0.0
    high: float = 1.0
    is_logarithmic: bool = False
    category_ticks: tuple[Tick, ...] | None = None
    """Values and labels that replace the numeric ticks and the grid. An empty tuple hides the ticks."""
    is_integer: bool = False
    """Whether ticks between integers are omitted."""

    @classmethod
    def from_values(cls, title: str, values: Any, *, is_logarithmic: bool = False, includes_zero: bool = False) -> Axis:
        """Return an axis that spans the finite `values` with a small margin. A logarithmic one ignores values <= 0."""
        values = np.ravel(values)
        values = values[np.isfinite(values) & ((values > 0) | (not is_logarithmic))]
        low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
        if is_logarithmic:
            factor = max(high**0.05 / low**0.05, 1.1)
            return cls(title, low / factor or low, min(high * factor, _MAX_FLOAT), is_logarithmic=True)
        low = min(low, 0) if includes_zero else low
        margin = 0.06 * high - 0.06 * low or 1
        padded_low = low if includes_zero and low == 0 else max(low - margin, -_MAX_FLOAT)
        return cls(title, padded_low, min(high + margin, _MAX_FLOAT))

    def contains_values(self, values: Array) -> Array:
        """Return a boolean mask of the `values` that lie within the axis range."""
        return (np.float64(self.low) <= values) & (values <= np.float64(self.high))

    def to_fractions(self, values: Any) -> Any:
        """Map `values` to fractions, clamped to 0..1. An axis with an empty range maps every value to 0.5."""
        low, high = float(self.low), float(self.high)
        values = np.clip(np.asarray(values, np.float64), low, high)
        if self.is_logarithmic:
            values, low, high = np.log(values), math.log(low), math.log(high)
        elif math.isinf(high - low):
            values, low, high = values / 2, low / 2, high / 2
        return (values - low) / (high - low) if high > low else np.full_like(values, 0.5)

    def to_value(self, fraction: float) -> float:
        """Return the value at `fraction`, which is clamped to 0..1."""
        fraction = min(max(float(fraction), 0), 1)
        if self.is_logarithmic:
            return min(self.low ** (1 - fraction) * self.high**fraction, self.high)
        # Rationals are exact where the span overflows float64 or is below its resolution.
        return float(Fraction(self.low) + Fraction(fraction) * (Fraction(self.high) - Fraction(self.low)))

    def compute_ticks(self, start: float, stop: float, max_count: int) -> list[Tick]:
        """Return about `max_count` ticks or fewer between the fractions `start` and `stop`, as fractions and labels."""
        low = self.to_value(start)
        high = self.to_value(stop)
        max_count = max(max_count, 2)
        if self.category_ticks is not None:
            # The stride depends on the zoom only, so that the same categories stay labelled while panning.
            stride = max(math.ceil(len(self.category_ticks) * (stop - start) / max_count), 1)
            ticks = [tick for tick in self.category_ticks[::stride] if low <= tick[0] <= high]
        elif self.is_logarithmic and high > 20 * low:
            ticks = _compute_logarithmic_ticks(low, high, max_count)
        else:
            ticks = _compute_linear_ticks(low, high, max_count)
        return [
            (float(self.to_fractions(value)), label) for value, label in ticks if not (self.is_integer and value % 1)
        ]


def _compute_linear_ticks(low: float, high: float, max_count: int) -> list[Tick]:
    """Return the values and labels of the multiples of a round step between `low` and `high`."""
    min_step = high / max_count - low / max_count
    magnitude = max(abs(low), abs(high))
    if min_step < max(magnitude * _MIN_RELATIVE_TICK_STEP, _MIN_NORMAL_FLOAT):
        return [(low, _format_tick(low, 6))]
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= min_step), power * 10)
    step = min(step, 1e308)
    digit_count = max(math.ceil(math.log10(magnitude / step)), 0) + 1
    values = [multiple * step for multiple in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [(value, _format_tick(value, digit_count)) for value in values]


def _compute_logarithmic_ticks(low: float, high: float, max_count: int) -> list[Tick]:
    """Return the values and labels of powers of ten between `low` and `high`, with round multiples if they fit."""
    exponents = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        values = [
            value for exponent in exponents for factor in factors if low <= (value := factor * 10.0**exponent) <= high
        ]
        if len(values) <= max_count:
            break
    return [(value, _format_tick(value, 1)) for value in values[:: math.ceil(len(values) / max_count)]]


def _format_tick(value: float, digit_count: int) -> str:
    """Format `value` with `digit_count` significant digits, and without an exponent below a million."""
    return f"{value:,.{max(digit_count, 6) if 1e-3 <= abs(value) < 1e6 else digit_count}g}"


def to_qcolor(colour: Array) -> QColor:
    """Convert a (3,) or (4,) array of 8-bit components to a QColor."""
    return QColor(*colour.tolist())


def create_translucent_colour(colour: str, alpha: int) -> QColor:
    """Return the named `colour` with an `alpha` from 0 to 255."""
    translucent_colour = QColor(colour)
    translucent_colour.setAlpha(alpha)
    return translucent_colour
