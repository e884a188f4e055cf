"""The functions from an image's stored values to measured values, such as Hounsfield units or optical density."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats


class ValueCalibration(NamedTuple):
    """For each channel, the linear function `offset + scale * value`."""

    offsets: tuple[float, ...]
    scales: tuple[float, ...]

    def select_channels(self, indices: Sequence[int]) -> ValueCalibration:
        return ValueCalibration(*(tuple(coefficients[index] for index in indices) for coefficients in self))

    def convert_values(self, pixels: Array) -> Floats:
        """Return the measured values of `pixels` (..., C)."""
        offsets, scales = np.array(self, np.float32)
        values: Floats = offsets + scales * pixels.astype(np.float32)
        return values


@dataclass(frozen=True, eq=False)
class CalibrationTable:
    """A non-linear function of integer values, for all channels."""

    values: Floats
    """The measured value of each stored value from `first_value`, or NaN where the function is undefined."""
    first_value: int = 0
    imagej_description: str = ""
    """The lines that define the function in an ImageJ TIFF, if it was read from one."""

    def select_channels(self, indices: Sequence[int]) -> CalibrationTable:
        return self

    def convert_values(self, pixels: Array) -> Floats:
        """Return the measured values of `pixels`. A value outside the table has that of its nearest end."""
        return self.values.take(pixels.astype(np.intp) - self.first_value, mode="clip")


type Calibration = ValueCalibration | CalibrationTable
