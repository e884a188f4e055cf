"""Formatting of counts, durations and numbers for display."""

import math
import re


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralised unless the count is 1, such as "1,200 regions"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Return `seconds` as text, in milliseconds if under one second."""
    return f"{max(seconds * 1000, 1):.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def format_number(value: float) -> str:
    """Return `value` as text: an int in full, and a float to about three significant figures."""
    if isinstance(value, int):
        return f"{value:,}"
    if not math.isfinite(value) or abs(value) >= 1e9 or 0 < abs(value) < 1e-3:
        return f"{value:.3g}"
    decimals = 0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 or not value else 4
    return f"{value:,.{decimals}f}"


def has_ambiguous_comma(number_text: str) -> bool:
    """Return whether the comma in `number_text` may be a decimal mark or a thousands separator, as in "1,500"."""
    return re.fullmatch(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*", number_text) is not None
