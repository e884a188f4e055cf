"""Random mutation of a method's parameters, for the tuning search."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from segstudio.core.image import Image
from segstudio.core.parameters import Choice, Combination, Number, Parameter
from segstudio.engine.pipeline.method import Method

_FIXED_PARAMETERS = (
    *("level", "seed"),  # They select a preset or a random state, and are no setting to optimise.
    *("channels", "model"),  # They select the input.
    *("resolution", "base", "pairs", "kernel", "max_regions"),  # They mainly trade run time for accuracy.
    "criterion",  # Its alternative, the minimum cut, exists for teaching.
)
_GRANULARITY_WEIGHT, _MAIN_WEIGHT, _ADVANCED_WEIGHT = 3, 1.5, 0.7
"""The relative probability with which each kind of parameter is selected."""
_LINEAR_STEP_SIGMA = 0.12
"""As a fraction of the parameter's range."""
_RESET_PROBABILITY = 0.2
"""The probability of returning to a default of None or 0, which no multiplicative step reaches."""
_FEATURE_CANDIDATES = ("lab", "rgb", "luv", "intensity", "lab+texture", "lab+gradient")
_LOG_STEP_SIGMA = 0.5
# Values are capped because some methods' run time grows with the square of a radius.
_MAX_DEFAULT_MULTIPLE = 30


def mutate_parameters(
    method: Method[Any], overrides: Mapping[str, Any], image: Image, rng: np.random.Generator
) -> dict[str, Any]:
    """Return `overrides` with one or two parameters mutated. Main parameters are chosen more often than advanced."""
    cut_names = ("regions", "threshold") if method.builds_tree else ()
    mutable_parameters = [
        parameter
        for name, parameter in method.parameters.items()
        if name not in (*_FIXED_PARAMETERS, *cut_names) and _is_mutable(parameter)
    ]
    if not mutable_parameters:
        return dict(overrides)
    weights = np.array([_get_selection_weight(parameter) for parameter in mutable_parameters])
    indices = rng.choice(
        len(mutable_parameters),
        min(int(rng.integers(1, 3)), len(mutable_parameters)),
        replace=False,
        p=weights / weights.sum(),
    )
    current_params = method.resolve_params(overrides, image.area)
    default_params = method.resolve_params({"level": current_params.level}, image.area)
    changes = {}
    for parameter in (mutable_parameters[index] for index in indices):
        values = getattr(current_params, parameter.name), getattr(default_params, parameter.name)
        changes[parameter.name] = _mutate_value(parameter, *values, image, rng)
    # A value that equals its default is unset again, so that recipes stay short.
    return {
        name: value
        for name, value in (dict(overrides) | changes).items()
        if name not in changes or value != getattr(default_params, name)
    }


def _get_selection_weight(parameter: Parameter) -> float:
    return _GRANULARITY_WEIGHT if parameter.granularity else _ADVANCED_WEIGHT if parameter.advanced else _MAIN_WEIGHT


def _is_mutable(parameter: Parameter) -> bool:
    kind = parameter.kind
    return isinstance(kind, Number) or (isinstance(kind, Choice) and len(kind.options) > 1)


def _mutate_value(
    parameter: Parameter, current_value: Any, default_value: Any, image: Image, rng: np.random.Generator
) -> Any:
    """Return another option of `parameter`, or a number one random step from `current_value`."""
    kind = parameter.kind
    if isinstance(kind, Choice):
        options = (
            _FEATURE_CANDIDATES
            if isinstance(kind, Combination) and parameter.name == "features"
            else tuple(kind.options)
        )
        return str(rng.choice([option for option in options if option != current_value]))
    assert isinstance(kind, Number)
    if not kind.log:
        start = (kind.low + kind.high) / 2 if current_value is None else current_value
        return kind.round_to_valid(start + rng.normal(0, _LINEAR_STEP_SIGMA) * (kind.high - kind.low))
    if not default_value and rng.random() < _RESET_PROBABILITY:
        return default_value
    # A multiplicative step needs a positive start: a typical object size, a small length, or a small weight.
    side_length = image.area**0.5
    if current_value is None:
        start = side_length / 15
    else:
        start = current_value or (side_length / 400 if kind.length_power else 0.3)
    value = start * math.exp(rng.normal(0, _LOG_STEP_SIGMA) * rng.choice([0.4, 1, 2]))
    return kind.round_to_valid(min(value, _MAX_DEFAULT_MULTIPLE * default_value) if default_value else value)
