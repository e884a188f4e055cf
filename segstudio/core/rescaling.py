"""Linear rescaling without overflow, underflow or cancellation, for every numeric dtype."""

import math
from fractions import Fraction

import numpy as np

from segstudio.core.arrays import Array, Doubles

MAX_EXACT_INTEGER = 2**53 - 1
"""Integers up to this magnitude convert to float64 exactly."""


def rescale_values(values: Array, low: float, high: float, scale: float) -> Doubles:
    """Map `values` from [`low`, `high`] to [0, `scale`], clipping the rest. The bounds are finite and `low < high`."""
    if values.dtype.kind in "iu" and max(abs(low), abs(high)) > MAX_EXACT_INTEGER:
        limits = np.iinfo(values.dtype)
        origin = min(max(math.floor(low), limits.min), limits.max)
        values = subtract_integers(np.maximum(values, origin), np.array(origin, values.dtype))
        low, high = float(Fraction(low) - origin), float(Fraction(high) - origin)
    elif float(low) == float(high):  # Distinct integer bounds can round to one float, which is then the only step.
        step = float(low)
        fraction_at_step = min(max(Fraction(int(step) - int(low), int(high) - int(low)), Fraction(0)), Fraction(1))
        values = values.astype(np.float64)
        return scale * np.where(values == step, float(fraction_at_step), values > step)
    low, high = float(low), float(high)
    if low == high:  # The bounds are far outside the integer dtype's range, so all values are on one side.
        return np.where(values > low, float(scale), 0.0)
    clipped = values.astype(np.float64).clip(low, high)
    # Scaling by a power of two is exact, and makes `high - low` a normal number.
    exponent = -math.frexp(max(abs(low), abs(high)))[1]
    low, high = math.ldexp(low, exponent), math.ldexp(high, exponent)
    return np.minimum((np.ldexp(clipped, exponent) - low) * scale / (high - low), scale)


def subtract_integers(values: Array, origins: Array) -> Array:
    """Return `values - origins` as uint64, which is exact wherever `values >= origins`."""
    return np.subtract(values.astype(np.uint64), origins.astype(np.uint64))
