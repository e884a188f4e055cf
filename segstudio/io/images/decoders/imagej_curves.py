"""The non-linear functions of ImageJ's Analyze > Calibrate, as tables of every stored value."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.value_calibration import CalibrationTable

_OPTICAL_DENSITY = 21
_COEFFICIENT_KEYS = ("c0", "c1", "c2", "c3", "c4")

# By the number in the key "cf". Each takes the stored values and the coefficients.
_FUNCTIONS: dict[int, Callable[..., Array]] = {
    1: lambda x, *coefficients: np.polyval(coefficients[:3][::-1], x),
    2: lambda x, *coefficients: np.polyval(coefficients[:4][::-1], x),
    3: lambda x, *coefficients: np.polyval(coefficients[:5][::-1], x),
    4: lambda x, a, b, *_: a * np.exp(b * x),
    5: lambda x, a, b, *_: np.where(x > 0, a * x**b, 0),
    6: lambda x, a, b, *_: a * np.where(x > 0, np.log(b * x), -1000),
    7: lambda x, a, b, c, d, *_: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d, *_: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    9: lambda x, a, b, c, *_: np.where(x > c, a + b * np.log(x - c), np.nan),
    10: lambda x, a, b, c, d, *_: np.where((a <= x) & (x < d), c * ((x - a) / (d - x)) ** (1 / b), 0),
    11: lambda x, a, b, c, *_: a * np.exp(-b * x) + c,
    12: lambda x, a, b, c, d, *_: a + (b - a) * np.exp(-(((x - c) / d) ** 2) / 2),
    13: lambda x, a, b, c, *_: a * (1 - np.exp(-b * x)) + c,
}


def read_calibration_table(metadata: Mapping[str, Any], dtype: np.dtype, is_inverted: bool) -> CalibrationTable | None:
    """Return the non-linear calibration in ImageJ's `metadata`, or None if it has none for values of `dtype`.

    `is_inverted` is whether the lookup table is inverted, which optical density depends on. Raise TypeError or
    ValueError if a coefficient is missing or is not a number.
    """
    number = metadata.get("cf")
    if not (
        (number in _FUNCTIONS and dtype in (np.uint8, np.uint16)) or (number == _OPTICAL_DENSITY and dtype == np.uint8)
    ):
        return None
    coefficients = {key: float(metadata[key]) for key in _COEFFICIENT_KEYS if key in metadata}
    stored = np.arange(np.iinfo(dtype).max + 1.0)
    with np.errstate(all="ignore"):
        if number == _OPTICAL_DENSITY:
            values = np.log10(255 / np.maximum(255 - stored if is_inverted else stored, 0.5))
        else:
            values = _FUNCTIONS[number](stored, *np.array(list(coefficients.values())))
        is_clipped = metadata.get("zeroclip") is True and dtype == np.uint8
        values = (np.maximum(values, 0) if is_clipped else values).astype(np.float32)
    entries = {"cf": number, **coefficients, "vunit": "value", "zeroclip": str(is_clipped).lower()}
    return CalibrationTable(values, imagej_description="".join(f"{key}={value}\n" for key, value in entries.items()))
