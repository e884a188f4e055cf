"""The error for an optional extra of pyproject.toml that is not installed."""

import sys
from importlib.util import find_spec
from typing import NamedTuple

from segstudio.core.errors import SegStudioError


class _Extra(NamedTuple):
    feature: str
    """The subject of the error message."""
    module: str


_EXTRAS = {"cluster": _Extra("A scheduler", "distributed")}


def require_extra(name: str) -> None:
    """Raise a SegStudioError with installation instructions unless the extra `name` is installed. Import nothing."""
    extra = _EXTRAS[name]
    if find_spec(extra.module):
        return
    if getattr(sys, "frozen", False):
        remedy = ", which this bundle lacks. See installing.md in its folder."
    else:
        remedy = f'. In SegStudio\'s folder, run pip install ".[{name}]", then start SegStudio again.'
    raise SegStudioError(f"{extra.feature} needs the {name} extra{remedy}")
