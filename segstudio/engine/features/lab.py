"""Vectorised conversion from sRGB to CIE L*a*b* under D65.

Each fractional power is computed by one or two square roots and a polynomial, with a relative error of 1e-5.
"""

from typing import Any

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.engine.runtime.jit import inline, kernel

f32 = np.float32

_BLOCK_PIXEL_COUNT = 1024


def _fit_power_polynomial(power: float) -> tuple[Any, ...]:
    """Return the coefficients, highest degree first, of a quintic that approximates `x ** power` on [0.3, 1]."""
    nodes = 0.65 + 0.35 * np.cos(np.linspace(0, np.pi, 64))
    return tuple(np.polyfit(nodes, nodes**power, 5).round(6).astype(f32))


_POWER_4_5_COEFFICIENTS, _POWER_4_3_COEFFICIENTS = _fit_power_polynomial(4 / 5), _fit_power_polynomial(4 / 3)


def convert_srgb_to_lab(colours: Floats) -> Floats:
    """Return the L*, a* and b* planes (3, H, W) of the sRGB `colours` (H, W, 3), which are from 0 to 255."""
    planes = np.empty((3, *colours.shape[:2]), f32)
    _convert_pixels(colours.ravel(), np.empty(3 * _BLOCK_PIXEL_COUNT, f32), *planes.reshape(3, -1))
    return planes


@inline
def _evaluate_polynomial(coefficients: tuple[Any, ...], x: Any) -> Any:
    return (
        (((coefficients[0] * x + coefficients[1]) * x + coefficients[2]) * x + coefficients[3]) * x + coefficients[4]
    ) * x + coefficients[5]


@inline
def _linearize_srgb(intensity: Any) -> Any:
    """Return the linear value (0 to 1) of the sRGB `intensity` (0 to 255)."""
    base = intensity * f32(1 / 255 / 1.055) + f32(0.055 / 1.055)
    power_law = base * base * _evaluate_polynomial(_POWER_4_5_COEFFICIENTS, np.sqrt(base))
    return power_law if intensity > f32(0.04045 * 255) else intensity * f32(1 / 255 / 12.92)


@inline
def _apply_lab_curve(tristimulus: Any) -> Any:
    """Return CIE's f(t) for a `tristimulus` value relative to white: a cube root, which is linear near 0."""
    cube_root = _evaluate_polynomial(_POWER_4_3_COEFFICIENTS, np.sqrt(np.sqrt(tristimulus)))
    return cube_root if tristimulus > f32(0.008856) else f32(7.787) * tristimulus + f32(16 / 116)


@kernel
def _convert_pixels(colours: Floats, linear: Floats, lightness: Floats, a: Floats, b: Floats) -> None:
    """Convert blocks that fit the buffer `linear`. Two short loops hide the square roots' latency better than one."""
    for start in range(0, len(lightness), _BLOCK_PIXEL_COUNT):
        block = colours[3 * start : 3 * (start + _BLOCK_PIXEL_COUNT)]
        for index in range(len(block)):
            linear[index] = _linearize_srgb(block[index])
        _convert_linear_pixels(linear, len(block) // 3, lightness[start:], a[start:], b[start:])


@inline
def _convert_linear_pixels(linear: Floats, pixel_count: int, lightness: Floats, a: Floats, b: Floats) -> None:
    for pixel in range(pixel_count):
        green = linear[3 * pixel + 1]
        # Red and blue are differences from green, so that a* and b* are exactly 0 for grey.
        red, blue = linear[3 * pixel] - green, linear[3 * pixel + 2] - green
        x = _apply_lab_curve(green + f32(0.412453 / 0.950456) * red + f32(0.180423 / 0.950456) * blue)
        y = _apply_lab_curve(green + f32(0.212671) * red + f32(0.072169) * blue)
        z = _apply_lab_curve(green + f32(0.019334 / 1.088754) * red + f32(0.950227 / 1.088754) * blue)
        lightness[pixel], a[pixel], b[pixel] = f32(116) * (y - f32(16 / 116)), f32(500) * (x - y), f32(200) * (y - z)
