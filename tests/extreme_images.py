"""Images whose values are at the limits of their dtype, or nearly constant."""

import numpy as np
from hypothesis import strategies as st

FLOAT_TYPES, INTEGER_TYPES = (np.float64, np.float32, np.float16), (np.int64, np.uint64)
MASK = np.hypot(*(np.indices((32, 40)) - np.array([15, 18])[:, None, None])) < 8
LAYOUTS = {
    "gray": lambda low, plane: plane,
    "gray RGB": lambda low, plane: np.dstack([plane] * 3),
    "RGB": lambda low, plane: np.dstack([plane, plane, np.full_like(plane, low)]),
    "multichannel": lambda low, plane: np.dstack([plane, np.full_like(plane, low), plane, plane]),
}


def list_extreme_values(dtype):
    """Return sorted values of `dtype`: its limits, zero, one, large offsets, and the neighbours of each."""
    if dtype in INTEGER_TYPES:
        limits = np.iinfo(dtype)
        anchors = (limits.min, -(2**53), 0, 2**53, 2**62, 2**63, limits.max)
        values = {anchor + step for anchor in anchors for step in (-1, 0, 1)}
        return np.array(sorted(value for value in values if limits.min <= value <= limits.max), dtype)
    limits = np.finfo(dtype)
    anchors = np.array([0, limits.smallest_normal, 1, 255, np.sqrt(limits.max), limits.max], dtype)
    values = np.concatenate([anchors, np.nextafter(anchors, dtype(0)), np.nextafter(anchors, limits.max)])
    return np.unique(np.concatenate([values, -values]))


def create_two_level_image(levels, layout="gray"):
    """Return `levels[1]` inside MASK and `levels[0]` outside."""
    return LAYOUTS[layout](levels[0], levels[MASK.astype(int)])


@st.composite
def draw_level_pair(draw):
    """Draw two increasing values of one dtype, which are adjacent in `list_extreme_values` half of the time."""
    values = list_extreme_values(draw(st.sampled_from(FLOAT_TYPES + INTEGER_TYPES)))
    low = draw(st.integers(0, len(values) - 2))
    high = low + 1 if draw(st.booleans()) else draw(st.integers(low + 1, len(values) - 1))
    return values[[low, high]]


@st.composite
def draw_extreme_image(draw):
    """Draw an image of two levels, with some pixels replaced by outliers, NaN or infinities."""
    levels = draw(draw_level_pair())
    pixels = create_two_level_image(levels, draw(st.sampled_from(list(LAYOUTS))))
    outliers = list_extreme_values(levels.dtype.type)
    if levels.dtype.kind == "f" and draw(st.booleans()):
        outliers = np.append(outliers[[0, -1]], np.array([np.nan, np.inf, -np.inf], levels.dtype))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    count = draw(st.sampled_from([0, 1, 30, pixels.size]))
    pixels.flat[random.choice(pixels.size, count, replace=False)] = random.choice(outliers, count)
    return pixels


LEVEL_PAIRS = {
    "one ulp": np.array([0.9999999999999999, 1.0]),
    "subnormal": np.array([0, 5e-324]),
    "float64 limits": np.array([np.finfo(np.float64).min, np.finfo(np.float64).max]),
    "float32 subnormal": np.array([0, 1e-45], np.float32),
    "uint64 limit": np.array([2**64 - 2, 2**64 - 1], np.uint64),
    "int64 limits": np.array([-(2**63), 2**63 - 1], np.int64),
}
