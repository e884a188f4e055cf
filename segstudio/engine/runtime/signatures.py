"""Descriptions of the types of a kernel's arguments, which do not need numba."""

from typing import Any

import numpy as np

type Signature = tuple[tuple[Any, ...], ...]
"""For each argument, one of these tuples, whose items are strings, integers, booleans and signatures:

    ("array", dtype, ndim, layout, is_readonly, is_aligned)
    ("scalar", dtype)
    ("none",)
    ("tuple", signature)
    ("namedtuple", signature, name, fields)
"""

_TYPE_FLAGS = 0x503  # numpy's C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED and WRITEABLE.


def compute_dispatch_key(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a key that is equal only for `arguments` of equal signatures, and is faster to compute than those."""
    return tuple(
        [
            (value.dtype, value.ndim, value.flags.num & _TYPE_FLAGS)
            if isinstance(value, np.ndarray)
            else (type(value), compute_dispatch_key(value))
            if isinstance(value, tuple)
            else type(value)
            for value in arguments
        ]
    )


def describe_arguments(arguments: tuple[Any, ...]) -> Signature:
    """Return the signature of `arguments`, or raise TypeError if a kernel cannot take one of them."""
    return tuple(map(_describe_value, arguments))


def _describe_value(value: Any) -> tuple[Any, ...]:
    match value:
        case np.ndarray(dtype=dtype, flags=flags) if dtype.isnative and dtype.kind in "biufV":
            layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
            return "array", str(dtype), value.ndim, layout, not flags.writeable, flags.aligned
        case np.bool() | np.integer() | np.floating():
            return "scalar", value.dtype.name
        case bool():
            return "scalar", "bool"
        case int():
            return "scalar", "int64"
        case float():
            return "scalar", "float64"
        case None:
            return ("none",)
        case tuple() if fields := getattr(value, "_fields", None):
            return "namedtuple", describe_arguments(value), type(value).__name__, fields
        case tuple():
            return "tuple", describe_arguments(value)
    raise TypeError(f"A kernel cannot take an argument of type {getattr(value, 'dtype', type(value))}.")
