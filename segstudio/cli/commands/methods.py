"""`segstudio methods`: list the methods and describe their parameters."""

import argparse
import shutil
import textwrap
from collections.abc import Sequence
from typing import Any

from segstudio.cli.method_arguments import format_flag
from segstudio.core.parameters import Choice, Parameter
from segstudio.engine.pipeline.method import LEVELS, Method
from segstudio.engine.registry.methods import ALL_METHODS, DEFAULT_METHOD, find_method


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, print every method's summary or one method's details, and return the exit code."""
    parser.add_argument("name", nargs="?", metavar="NAME", help="the method whose parameters to describe")
    name = parser.parse_args(arguments).name
    if name is not None:
        _print_details(find_method(name))
        return 0
    for method in ALL_METHODS.values():
        _print_summary(method)
        defaults = method.resolve_params({})
        _print_wrapped("  ".join(f"{name}={_format_value(getattr(defaults, name))}" for name in method.parameters), 4)
        print()
    for failure in ALL_METHODS.failures:
        print(failure.message, end="\n\n")
    print("segstudio methods NAME describes each parameter.")
    return 0


def _print_summary(method: Method[Any]) -> None:
    print(method.name + (" (default)" if method.name == DEFAULT_METHOD else " (plug-in)" if method.is_plugin else ""))
    _print_wrapped(method.summary, 4)


def _print_details(method: Method[Any]) -> None:
    _print_summary(method)
    for parameter in method.parameters.values():
        print(f"\n  {format_flag(parameter.name)}  (default: {_format_default(method, parameter)})")
        _print_wrapped(f"{parameter.help} Takes {parameter.kind.describe()}.", 6)
        for option, description in parameter.kind.options.items() if isinstance(parameter.kind, Choice) else ():
            _print_wrapped(f"{option}: {description}", 8)
    print("\nUnset lengths and areas scale with the image. These defaults are for 481 x 321 pixels.")


def _format_default(method: Method[Any], parameter: Parameter) -> str:
    """Return the default of `parameter` as text, for each level if the levels differ."""
    over, balanced, under = (
        _format_value(getattr(method.resolve_params({"level": level}), parameter.name)) for level in LEVELS
    )
    is_level_independent = parameter.name == "level" or over == balanced == under
    return balanced if is_level_independent else f"{balanced}; over {over}, under {under}"


def _format_value(value: object) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _print_wrapped(text: str, indent: int) -> None:
    """Print `text` indented by `indent` spaces and wrapped to the terminal's width, at most 110 columns."""
    width = min(shutil.get_terminal_size().columns, 110)
    print(textwrap.indent(textwrap.fill(text, max(width - indent, 20)), " " * indent))
