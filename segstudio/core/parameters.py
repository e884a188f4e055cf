"""Declarations of method parameters as dataclass fields, from which forms, flags, validation and docs are derived.

Each parameter has a kind, such as `Number` or `Choice`. Its `describe()` returns the valid values as a phrase. Its
`parse(name, value)` converts `value`, which may be text, or raises a ParameterError that mentions `name`.
"""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any

from segstudio.core.channel_names import split_channels
from segstudio.core.errors import ParameterError, create_unknown_name_error


@dataclass(frozen=True)
class Number:
    """The kind of a numeric parameter from `low` to `high`, with a logarithmic slider if `log`."""

    low: float
    high: float
    is_integer: bool = False
    log: bool = False
    unit: str = ""
    length_power: int = 0
    """1 for a length and 2 for an area in image pixels. Such values are scaled when the image is downscaled."""

    def describe(self) -> str:
        return f"a {'whole ' if self.is_integer else ''}number from {self.low:,.10g} to {self.high:,.10g}"

    def parse(self, name: str, value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except TypeError, ValueError, OverflowError:
            number = math.nan
        if not self.low <= number <= self.high or (self.is_integer and not number.is_integer()):
            raise ParameterError(f"{name} must be {self.describe()}, not {value!s}.")
        return int(number) if self.is_integer else number

    def round_to_valid(self, value: float) -> float:
        """Clamp `value` to the range, and round it to an integer if `is_integer`, else to 3 significant figures.

        The displayed value can then be typed to reproduce the same result.
        """
        value = min(max(value if self.is_integer else float(f"{value:.3g}"), self.low), self.high)
        return round(value) if self.is_integer else round(float(value), self.decimals)

    @property
    def decimals(self) -> int:
        """The number of decimal places to display."""
        return 0 if self.is_integer else 3 if 0 < self.low < 0.01 else 2


PLANE_INDEX_KIND = Number(0, 2**31, is_integer=True)
"""The kind of a plane index."""


@dataclass(frozen=True)
class Choice:
    """The kind of a parameter that takes one of several lower-case `options`."""

    options: Mapping[str, str]
    """The description of each option, by name."""

    def describe(self) -> str:
        return f"one of {', '.join(self.options)}"

    def parse(self, name: str, value: Any) -> str:
        option = str(value).strip().lower()
        if option not in self.options:
            raise create_unknown_name_error(name, value, self.options)
        return option


@dataclass(frozen=True)
class Combination(Choice):
    """The kind of a parameter that takes one or more `options`, joined by plus signs."""

    def describe(self) -> str:
        return f"any of {', '.join(self.options)}, joined by +"

    def parse(self, name: str, value: Any) -> str:
        parts = value if isinstance(value, list | tuple) and value else str(value).split("+")
        return "+".join(dict.fromkeys(Choice.parse(self, name, part) for part in parts))


@dataclass(frozen=True)
class ChoiceOrNumber:
    """The kind of a parameter that takes either an option of `choice` or a value of `number`."""

    choice: Choice
    number: Number

    def describe(self) -> str:
        return f"{', '.join(self.choice.options)} or {self.number.describe()} ({self.number.unit})"

    def parse(self, name: str, value: Any) -> str | float:
        for kind in (self.choice, self.number):
            try:
                return kind.parse(name, value)
            except ParameterError:
                continue
        raise ParameterError(f"{name} must be {self.describe()}, not {value!s}.")


class StampedPath(str):
    """An absolute path that also compares the file's `stamp`, so that editing the file invalidates cached results."""

    stamp: tuple[int, int] | None = None
    """The file's modification time in nanoseconds and size in bytes, or None if it is inaccessible."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and getattr(other, "stamp", self.stamp) == self.stamp

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


@dataclass(frozen=True)
class File:
    """The kind of a parameter that takes the path of a file."""

    filter: str
    """The name filter for a file dialog."""

    def describe(self) -> str:
        return "the path of a file"

    def parse(self, name: str, value: Any) -> StampedPath:
        if not isinstance(value, str | os.PathLike) or not str(value).strip():
            raise ParameterError(f"{name} must be {self.describe()}, not {value!r}.")
        # Path.expanduser raises for an unknown user name.
        path = StampedPath(Path(os.path.expanduser(value)).absolute())  # noqa: PTH111
        with suppress(OSError, ValueError):  # The code that reads the file reports the error.
            status = Path(path).stat()
            path.stamp = status.st_mtime_ns, status.st_size
        return path

    def is_relative(self, text: str) -> bool:
        """Return whether the path `text` in a recipe file is resolved against that file's directory."""
        return not text.startswith("~")


@dataclass(frozen=True)
class Directory(File):
    """The kind of a parameter that takes the path of a directory."""

    filter: str = ""
    default_name: str = ""
    """The name of the default, such as a model's repository. It is also a valid value, and is not treated as a path."""

    def describe(self) -> str:
        return "the path of a folder"

    def parse(self, name: str, value: Any) -> StampedPath:
        return (
            StampedPath(value) if isinstance(value, str) and value == self.default_name else super().parse(name, value)
        )

    def is_relative(self, text: str) -> bool:
        return text != self.default_name and super().is_relative(text)


@dataclass(frozen=True)
class Channels:
    """The kind of a parameter that takes channel names or numbers, counted from 1, joined by plus signs.

    Names are checked against an image only when a method runs.
    """

    def describe(self) -> str:
        return "channel names or numbers from 1, joined by +"

    def parse(self, name: str, value: Any) -> str:
        items = value if isinstance(value, list | tuple) else [value]
        text = "+".join(str(item).strip() for item in items)
        parts = split_channels(text)
        numbers = [part for part in parts if re.fullmatch(r"[-\d.]+", part)]
        if (
            not any(character.isalnum() for character in text)
            or not text.isprintable()
            or any(isinstance(item, bool) or not isinstance(item, str | Integral) for item in items)
            or not all(re.fullmatch("[1-9][0-9]{0,5}", number) for number in numbers)
        ):
            raise ParameterError(f"{name} must be {self.describe()}, not {value!s}.")
        return "+".join(sorted(set(numbers), key=int)) if numbers == parts else text


ParameterKind = Number | Choice | ChoiceOrNumber | File | Channels


@dataclass(frozen=True)
class Parameter:
    """The declaration of one parameter: its field name and the arguments of `param`."""

    name: str
    default: Any
    kind: ParameterKind
    label: str
    help: str
    advanced: bool = False
    granularity: bool = False
    """Whether this is the method's main control of the region count."""


def format_option(option: str) -> str:
    """Return the name of a Choice's `option` as the form shows it."""
    return "RGB" if option == "rgb" else option.replace("_", " ").capitalize()


def param(
    default: Any, kind: ParameterKind, label: str, help: str, *, advanced: bool = False, granularity: bool = False
) -> Any:
    """Return a field of a parameters dataclass, from which the form, the flag and validation are derived.

    `advanced` initially hides the field in the form. `granularity` marks the field that controls the region count.
    """
    metadata = {"kind": kind, "label": label, "help": help, "advanced": advanced, "granularity": granularity}
    return field(default=default, metadata=metadata)


def collect_parameters(params_type: type) -> dict[str, Parameter]:
    """Return the parameters of the dataclass `params_type` by name: its own first, then the inherited ones."""
    parameters = {
        member.name: Parameter(member.name, member.default, **member.metadata) for member in fields(params_type)
    }
    names = (name for ancestor in params_type.__mro__ for name in vars(ancestor) if name in parameters)
    return {name: parameters[name] for name in names}


def parse_parameter_values(
    parameters: Mapping[str, Parameter], values: Mapping[str, Any], owner_name: str
) -> dict[str, Any]:
    """Return `values`, which may be text, parsed by the kinds of `parameters`. Values of None are omitted.

    Raise ParameterError for an invalid value, or for an unknown name, whose message mentions `owner_name`.
    """
    for name in values:
        if name not in parameters:
            raise create_unknown_name_error(f"{owner_name} parameter", name, parameters)
    return {name: parameters[name].kind.parse(name, value) for name, value in values.items() if value is not None}
