"""The physical size of a pixel."""

import math
import re
from dataclasses import dataclass

from segstudio.core.errors import ParameterError
from segstudio.core.text_format import has_ambiguous_comma

MICROMETRES_PER_INCH = 25_400

_LENGTH_PATTERN = r"(\d*[.,]?\d+(?:[eE][-+]?\d+)?)"
_UNIT_PATTERN = r"[^\W\d_]{1,12}"
_PIXEL_SIZE_PATTERN = re.compile(
    rf"{_LENGTH_PATTERN}(?:\s*[x×*]\s*{_LENGTH_PATTERN})?\s*"
    rf"(?:(?:px|pixels?)\s*/\s*(?P<density_unit>{_UNIT_PATTERN})|(?P<unit>{_UNIT_PATTERN})(?:\s*/\s*(?:px|pixel))?)"
)
_DENSITY_UNITS = {"dpi": "inch", "ppi": "inch", "dpcm": "cm", "ppcm": "cm"}
_MICROMETRE_SPELLINGS = {
    "um",
    "µm",
    "μm",
    "micron",
    "microns",
    "micrometer",
    "micrometre",
    "micrometers",
    "micrometres",
}
_METRIC_UNITS = ("nm", "µm", "mm", "m", "km")
_PICOMETRES_PER_UNIT = {
    name: picometres
    for names, picometres in (
        (("pm",), 1),
        (("Å", "\N{ANGSTROM SIGN}", "angstrom"), 100),
        (("nm", "nanometer", "nanometre", "nanometers", "nanometres"), 10**3),
        (("µm",), 10**6),
        (("mm", "millimeter", "millimetre", "millimeters", "millimetres"), 10**9),
        (("cm", "centimeter", "centimetre", "centimeters", "centimetres"), 10**10),
        (("dm",), 10**11),
        (("m", "meter", "metre", "meters", "metres"), 10**12),
        (("km",), 10**15),
        (("in", "inch", "inches"), MICROMETRES_PER_INCH * 10**6),
        (("ft",), 12 * MICROMETRES_PER_INCH * 10**6),
    )
    for name in names
}


def get_unit_ratio(unit: str, target_unit: str) -> float | None:
    """Return the length of one `unit` in `target_unit`, or None if they differ and either is not a known length."""
    unit, target_unit = map(PixelSize.normalize_unit, (unit, target_unit))
    if {unit, target_unit} <= _PICOMETRES_PER_UNIT.keys():
        return _PICOMETRES_PER_UNIT[unit] / _PICOMETRES_PER_UNIT[target_unit]
    return 1.0 if unit == target_unit else None


@dataclass(frozen=True)
class PixelSize:
    """The physical width and height of one pixel.

    Parameters
    ----------
    x : float
        The width of a pixel, in `unit`.
    y : float
        The height of a pixel, in `unit`.
    unit : str
        The unit of length, such as "µm".

    Examples
    --------
    >>> str(PixelSize(0.25, 0.5, "µm"))
    '0.25 × 0.5 µm'
    """

    x: float
    y: float
    unit: str

    def __str__(self) -> str:
        sides = f"{self.x:.4g}" if self.x == self.y else f"{self.x:.4g} × {self.y:.4g}"
        return f"{sides} {self.unit}"

    @classmethod
    def parse(cls, text: object) -> PixelSize:
        """Parse a pixel size from text.

        Parameters
        ----------
        text : str
            One or two lengths and a unit, such as "0.65 um" or "0.5 x 0.7 mm". A comma may be the decimal mark.
            A resolution, such as "300 dpi" or "2 px/um", is converted to a length.

        Returns
        -------
        PixelSize
            The size, with any spelling of micrometres converted to "µm".

        Raises
        ------
        ParameterError
            If `text` has another form, a comma could be a thousands separator, or a length is not between 1e-30 and
            1e30.
        """
        match = _PIXEL_SIZE_PATTERN.fullmatch(str(text).strip())
        sides = [float(side.replace(",", ".")) for side in (match[1], match[2] or match[1])] if match else [0.0]
        if not (match and 1e-30 < min(sides) <= max(sides) < 1e30):
            raise ParameterError(f"A pixel size must be a length with its unit, such as 0.65 µm, not {text!s}.")
        if number := next(filter(has_ambiguous_comma, (match[1], match[2] or "")), None):
            raise ParameterError(
                f"The pixel size {text!s} is ambiguous: the comma in {number} may be a thousands separator or a "
                f"decimal mark. Write {number.replace(',', '')} or {number.replace(',', '.')}."
            )
        density_unit = match["density_unit"] or _DENSITY_UNITS.get(match["unit"].lower())
        if not density_unit:
            return cls(sides[0], sides[1], cls.normalize_unit(match["unit"]))
        if get_unit_ratio(density_unit, "inch") == 1:
            return cls(MICROMETRES_PER_INCH / sides[0], MICROMETRES_PER_INCH / sides[1], "µm")
        return cls(1 / sides[0], 1 / sides[1], cls.normalize_unit(density_unit))

    @staticmethod
    def normalize_unit(unit: str) -> str:
        """Return "µm" if `unit` is any spelling of micrometres, otherwise `unit`."""
        return "µm" if unit.lower() in _MICROMETRE_SPELLINGS else unit

    def scale(self, x_factor: float, y_factor: float) -> PixelSize:
        """Return the size of a pixel that is `x_factor` times as wide and `y_factor` times as high."""
        return PixelSize(self.x * x_factor, self.y * y_factor, self.unit)

    def choose_scale_bar(self, max_width: float) -> tuple[float, str]:
        """Return the width in pixels and the label of the longest scale bar that fits in `max_width` pixels.

        Its physical length is 1, 2 or 5 times a power of ten.
        """
        exponent = math.floor(math.log10(max_width * self.x))
        length = max(
            candidate for mantissa in (0.5, 1, 2, 5) if (candidate := mantissa * 10.0**exponent) <= max_width * self.x
        )
        if self.unit not in _METRIC_UNITS:
            return length / self.x, f"{length:g} {self.unit}"
        unit_index = _METRIC_UNITS.index(self.unit)
        label_index = min(max(unit_index + exponent // 3, 0), len(_METRIC_UNITS) - 1)
        return length / self.x, f"{length / 1000 ** (label_index - unit_index):g} {_METRIC_UNITS[label_index]}"
