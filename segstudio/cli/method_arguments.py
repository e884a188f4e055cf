"""The command-line flags that select a method and set its parameters."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segstudio.cli.plugin_arguments import is_help_requested
from segstudio.core.errors import ParameterError
from segstudio.core.image_source import MAX_PLANE_COUNT
from segstudio.core.parameters import PLANE_INDEX_KIND, Parameter
from segstudio.engine.pipeline.method import Method
from segstudio.engine.registry.methods import ALL_METHODS, DEFAULT_METHOD, METHODS, find_method
from segstudio.engine.registry.plugin_method import RESERVED_PARAMETER_NAMES
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe_file
from segstudio.services.runs.step_data import parse_steps

_PLANE_RANGE_PATTERN = re.compile(r"\s*(\d+)\s*-\s*(\d+)\s*")


def format_flag(parameter_name: str) -> str:
    """Return the command-line flag for `parameter_name`, such as --min-size for min_size."""
    return f"--{parameter_name.replace('_', '-')}"


def add_method_arguments(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the flags for a method and its parameters. Plug-ins are loaded only if `arguments` may need their flags."""
    methods = list(ALL_METHODS.built_in.values())
    # If several methods have a parameter, its help text comes from one in METHODS.
    parameters = _collect_parameters([*methods, *METHODS.values()])
    flag_names = {
        argument[2:].partition("=")[0].replace("-", "_") for argument in arguments if argument.startswith("--")
    }
    if is_help_requested(arguments) or flag_names - parameters.keys() - RESERVED_PARAMETER_NAMES:
        methods += ALL_METHODS.plugins.values()
        parameters |= {
            name: parameter for name, parameter in _collect_parameters(methods).items() if name not in parameters
        }
    parser.add_argument(
        "--method", metavar="NAME", help=f"the method: one of {', '.join(method.name for method in methods)}"
    )
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="a TOML recipe, which parameter flags override")
    parser.set_defaults(parameter_names=list(parameters), steps=None)
    group = parser.add_argument_group(
        "parameters", "Run `segstudio methods NAME` to see which parameters a method has."
    )
    for name, parameter in parameters.items():
        group.add_argument(format_flag(name), dest=name, metavar="VALUE", help=parameter.help.replace("%", "%%"))
        if "_" in name:  # Also accept the Python spelling, with underscores.
            group.add_argument(f"--{name}", dest=name, help=argparse.SUPPRESS)


def add_steps_argument(parser: argparse.ArgumentParser) -> None:
    """Add the flag --steps, which `parse_recipe` reads."""
    parser.add_argument("--steps", metavar="JSON", help="a JSON list of analysis steps, which replaces the recipe's")


def _collect_parameters(methods: Sequence[Method[Any]]) -> dict[str, Parameter]:
    return {name: parameter for method in methods for name, parameter in method.parameters.items()}


def get_parameter_overrides(args: argparse.Namespace) -> dict[str, str]:
    """Return the unparsed value of each method parameter that `args` sets, by parameter name."""
    return {name: getattr(args, name) for name in args.parameter_names if getattr(args, name) is not None}


def parse_recipe(args: argparse.Namespace, default_recipe: Recipe | None = None) -> Recipe:
    """Return the recipe from `args.recipe`, `default_recipe` or `args.method`, overridden by the other flags.

    Raise ParameterError if a value is invalid or two flags conflict.
    """
    method_name = None if args.method is None else find_method(args.method).name
    recipe = _read_recipe_argument(args) if args.recipe else default_recipe or Recipe(method_name or DEFAULT_METHOD)
    if method_name not in (None, recipe.method_name):
        raise ParameterError(
            f"{args.recipe} is a recipe for {recipe.method_name}, but --method is {method_name}. Omit --method."
        )
    overrides = recipe.method.validate_overrides(get_parameter_overrides(args))
    recipe = recipe.replace_level(overrides["level"]) if "level" in overrides else recipe
    if recipe.method.choose_region_count and {"regions", "threshold"} <= overrides.keys():
        raise ParameterError("--regions and --threshold both set the cut of the merge tree. Pass only one.")
    if args.steps is not None:
        try:
            recipe = recipe.replace_steps(parse_steps(json.loads(args.steps)))
        except (ValueError, RecursionError) as error:
            raise ParameterError(f"--steps must be a JSON list of steps: {error}.") from None
    return recipe.replace_values(overrides)


def _read_recipe_argument(args: argparse.Namespace) -> Recipe:
    """Return the recipe in the file `args.recipe`, whose projection becomes the default of `args.projection`."""
    recipe, projection = read_recipe_file(args.recipe)
    if "projection" in args:
        args.projection = projection if args.projection is None else args.projection
    elif projection:
        raise ParameterError(
            f"{args.recipe} sets a projection, which only segstudio run computes. To segment single planes, use a copy "
            "without its projection line."
        )
    return recipe


def parse_plane(args: argparse.Namespace) -> int:
    """Return `args.plane` as an index, or raise ParameterError if it is invalid."""
    return int(PLANE_INDEX_KIND.parse("plane", args.plane))


def parse_planes(text: str) -> list[int]:
    """Return the distinct indices, ascending, in `text`: comma-separated indices and inclusive ranges, as in "0,2,5-7".

    Raise ParameterError if an index is invalid, a range is descending, or there are more than MAX_PLANE_COUNT.
    """
    planes: set[int] = set()
    for item in text.split(","):
        bounds = match.groups() if (match := _PLANE_RANGE_PATTERN.fullmatch(item)) else (item, item)
        first, last = (int(PLANE_INDEX_KIND.parse("plane", bound)) for bound in bounds)
        if first > last:
            raise ParameterError(f"A range in --plane must be ascending, such as 5-7, not {item}.")
        planes.update(range(first, last + 1)[: MAX_PLANE_COUNT + 1])
        if len(planes) > MAX_PLANE_COUNT:
            raise ParameterError(f"--plane must name at most {MAX_PLANE_COUNT:,} planes, not {text}.")
    return sorted(planes)


def parse_method_names(text: str) -> list[str]:
    """Return the distinct method names in the comma-separated `text`.

    Raise ParameterError if a name is unknown or there is none.
    """
    names = list(dict.fromkeys(find_method(name).name for name in text.split(",") if name.strip()))
    if not names:
        raise ParameterError(f"--methods must be comma-separated names from {', '.join(ALL_METHODS)}; got {text!r}.")
    return names
