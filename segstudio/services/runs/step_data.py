"""The stored form of analysis steps: a list of tables, each with a `type` and the step's fields."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any

from segstudio.core.errors import ParameterError, create_unknown_name_error
from segstudio.services.runs.steps import RangeClassifier, RangeFilter, RegionLimit, Step

_STEP_TYPES: dict[str, type[Step]] = {"filter": RangeFilter, "classify": RangeClassifier, "region": RegionLimit}
_TYPE_NAMES = {step_type: name for name, step_type in _STEP_TYPES.items()}


def encode_steps(steps: Iterable[Step]) -> list[dict[str, Any]]:
    """Return the stored form of `steps`, which JSON and TOML can both represent."""
    return [
        {"type": _TYPE_NAMES[type(step)]}
        | {
            name: [list(vertex) for vertex in value] if name == "vertices" else value
            for name, value in vars(step).items()
            if value is not None
        }
        for step in steps
    ]


def parse_steps(items: object) -> tuple[Step, ...]:
    """Return the steps in `items`, a list of steps or of their stored tables.

    Raise ParameterError, with the number of the step, if one is invalid.
    """
    if not isinstance(items, list | tuple):
        raise ParameterError(
            f"steps must be a list, in which a TOML file starts each step with [[steps]]; got {reprlib.repr(items)}."
        )
    steps = []
    for number, item in enumerate(items, 1):
        try:
            steps.append(_parse_step(item))
        except ParameterError as error:
            raise ParameterError(f"Step {number}: {error}") from None
    return tuple(steps)


def _parse_step(item: object) -> Step:
    if isinstance(item, RangeFilter | RangeClassifier | RegionLimit):
        return item
    if not isinstance(item, Mapping) or "type" not in item:
        raise ParameterError(
            f"A step must be a table whose type is one of {', '.join(_STEP_TYPES)}; got {reprlib.repr(item)}."
        )
    values = {str(key).replace("-", "_"): value for key, value in item.items()}
    if len(values) < len(item):
        raise ParameterError("The step sets one key twice, with - and with _ in its name.")
    type_name = str(values.pop("type")).strip().lower()
    if type_name not in _STEP_TYPES:
        raise create_unknown_name_error("type", item["type"], _STEP_TYPES)
    defaults = {field.name: field.default for field in fields(_STEP_TYPES[type_name])}
    for key in values:
        if key not in defaults:
            error = create_unknown_name_error("key", key, defaults)
            raise ParameterError(f"{error} In a file, the method and its parameters must precede the first [[steps]].")
    for name, default in defaults.items():
        if default is MISSING and name not in values:
            raise ParameterError(f"A step of type {type_name} needs the key {name}.")
    return _STEP_TYPES[type_name](**values)
