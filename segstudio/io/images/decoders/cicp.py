"""ICC profiles for the colour code points (CICP, ITU-T H.273) of HEIC and AVIF files."""

from functools import cache

import imagecodecs
import numpy as np

from segstudio.core.arrays import Doubles

_BT709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_PRIMARIES = {9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)}
_D65 = (0.3127, 0.329)
_LINEAR, _PQ, _HLG = 8, 16, 18
_REFERENCE_WHITE_NITS = 203
_KNEE = 0.6


@cache
def create_icc_profile(primaries: int, transfer: int) -> bytes | None:
    """Return an ICC profile for the code points `primaries` and `transfer`, or None if viewers treat them as sRGB."""
    if primaries not in _PRIMARIES and transfer not in (_LINEAR, _PQ, _HLG):
        return None
    chromaticities = (
        np.column_stack([np.reshape(_PRIMARIES.get(primaries, _BT709), (3, 2)), np.ones(3)]).ravel().tolist()
    )
    curve = _linearize_signal(np.linspace(0, 1, 1024), transfer).astype(np.float32)
    profile = imagecodecs.cms_profile("rgb", whitepoint=(*_D65, 1), primaries=chromaticities, transferfunction=curve)
    return profile[:24] + bytes(12) + profile[36:]  # Clear the creation time, so that the profile is reproducible.


def _linearize_signal(signal: Doubles, transfer: int) -> Doubles:
    """Return the linear luminance, from 0 to 1, of `signal` under `transfer`. HDR highlights get a soft knee."""
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    elif transfer == _HLG:
        scene_luminance = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
        nits = 1000 * scene_luminance**1.2
    else:
        return (
            signal
            if transfer == _LINEAR
            else np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
        )
    luminance = nits / _REFERENCE_WHITE_NITS
    excess = np.maximum(luminance - _KNEE, 0)
    return np.minimum(luminance, _KNEE) + excess / (1 + excess / (1 - _KNEE))
