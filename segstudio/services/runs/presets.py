"""Comparison presets: functions that derive the panes' recipes from one recipe."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segstudio.core.errors import ParameterError
from segstudio.core.parameters import Choice, ChoiceOrNumber, Number, Parameter
from segstudio.engine.pipeline.method import LEVELS
from segstudio.engine.registry.methods import METHODS
from segstudio.services.runs.recipe import Recipe

MAX_PANES = 9
COUNTING_METHODS = {"nuclei": "Nuclei", "watershed": "Coins, grains and other objects"}
"""What each method that leaves a background counts, by method name. The first is the default."""

_SEED_COUNT = 4
_SWEEP_FACTOR = 9


def create_level_recipes(recipe: Recipe) -> list[Recipe]:
    """Return `recipe` at each level: over, balanced and under."""
    return [recipe.replace_level(level) for level in LEVELS]


def create_counting_recipes(method_name: str, recipe: Recipe) -> list[Recipe]:
    """Return a recipe for `method_name`, one of COUNTING_METHODS. A `recipe` of that method is unchanged."""
    is_counting = recipe.method_name == method_name
    return [recipe if is_counting else recipe.replace_level("balanced").replace_method(method_name)]


def create_all_method_recipes(recipe: Recipe) -> list[Recipe]:
    """Return `recipe` and a recipe for each other built-in method, up to MAX_PANES in total."""
    other_names = [name for name in METHODS if name != recipe.method_name][: MAX_PANES - 1]
    balanced_recipe = recipe.replace_level("balanced")
    names = [name for name in METHODS if name in (*other_names, recipe.method_name)]
    recipes = [balanced_recipe.replace_method(name) if name in other_names else recipe for name in names]
    return recipes if recipe.method_name in METHODS else [*recipes, recipe]


def create_seed_recipes(recipe: Recipe) -> list[Recipe]:
    """Return `recipe` with consecutive seeds. A deterministic method is replaced with k-means."""
    recipe = recipe if recipe.method.is_random else recipe.replace_method("kmeans")
    first_seed = min(recipe.overrides.get("seed", 0), 2**32 - _SEED_COUNT)
    return [recipe.replace_value("seed", first_seed + offset) for offset in range(_SEED_COUNT)]


def create_sweep_recipes(recipe: Recipe, values: Mapping[str, Sequence[Any]]) -> list[Recipe]:
    """Return `recipe` with every combination of `values`. The first parameter varies fastest, along a grid's rows."""
    combinations = (
        dict(zip(values, reversed_values[::-1], strict=True))
        for reversed_values in itertools.product(*reversed(list(values.values())))
    )
    if "level" in values:
        recipe = recipe.replace_level("balanced")
    return [recipe.replace_values(combination) for combination in combinations]


def split_values(name: str, text: str) -> list[str]:
    """Split `text` at commas or spaces, or at semicolons if it has any, in which case a comma is a decimal mark.

    Raise ParameterError, naming the parameter `name`, if there are no values.
    """
    text = text.replace(",", ".").replace(";", " ") if ";" in text else text
    values = [value for value in re.split(r"[,\s]+", text) if value]
    if not values:
        raise ParameterError(f"Give some values for {name}, separated by commas.")
    return values


def suggest_sweep_values(parameter: Parameter, current_value: Any, value_count: int) -> list[Any]:
    """Return up to `value_count` values of `parameter` to sweep, around `current_value` if its scale is logarithmic."""
    kind = parameter.kind
    if not isinstance(kind, Number):
        options = (
            kind.choice.options
            if isinstance(kind, ChoiceOrNumber)
            else kind.options
            if isinstance(kind, Choice)
            else {}
        )
        return list(options)[:value_count]
    if parameter.name == "seed":
        return list(range(value_count))
    if not kind.log:
        values = np.linspace(kind.low, kind.high, value_count + 2)[1:-1]
    elif current_value:
        range_factor = _SWEEP_FACTOR ** (0.5 if value_count <= 3 else 0.75)
        values = np.geomspace(
            max(current_value / range_factor, kind.low), min(current_value * range_factor, kind.high), value_count
        )
    else:
        values = np.append(kind.low, (kind.low or 0.3) * 3.0 ** np.arange(1, value_count))
    return list(dict.fromkeys(kind.round_to_valid(float(f"{value:.2g}")) for value in values))
