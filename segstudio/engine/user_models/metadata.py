"""Parsing a model's metadata and class names. Values are JSON or Python literals, and no code in them is run."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.errors import ModelError

MAX_CLASS_COUNT = 10_000

_MAX_TEXT_LENGTH = 2**20
_CLASS_NAME_KEYS = ("names", "id2label", "class_names", "classes", "labels")


def get_class_names_path(model_path: Path) -> Path:
    """Return the path of the text file that names the classes of a model without names in its metadata."""
    return model_path.with_suffix(".txt")


def read_class_names(metadata: Mapping[str, str], model_path: Path) -> dict[int, str]:
    """Return the class names by index, from `metadata` or else from the model's text file. Empty if there are none."""
    key = next((key for key in _CLASS_NAME_KEYS if key in metadata), None)
    if key is None:
        return _read_class_names_file(get_class_names_path(model_path))
    match _parse_literal(metadata[key]):
        case list(names) | tuple(names):
            return _validate_class_names(dict(enumerate(names)), f"the metadata {key!r}")
        case dict(names):
            return _validate_class_names(names, f"the metadata {key!r}")
    raise ModelError(f"the metadata {key!r} must be a list of names or a map of indices; got {metadata[key][:60]!r}.")


def parse_numbers(metadata: Mapping[str, str], key: str, count: int, default: float) -> Floats:
    """Return `count` numbers from the value of `key`, which is a list of that length or one number for all."""
    match _parse_literal(metadata[key]) if key in metadata else default:
        case list(values) | tuple(values):
            numbers = list(values)
        case value:
            numbers = [value]
    if len(numbers) not in (1, count) or not all(
        type(number) in (int, float) and abs(number) < 1e9 for number in numbers
    ):
        raise ModelError(f"the metadata {key!r} must be a number or a list of {count}; got {metadata[key][:60]!r}.")
    return np.resize(np.array(numbers, np.float32), count)


def _parse_literal(text: str) -> object:
    """Return the JSON value or Python literal in `text`, or None if it is neither."""
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
            continue
    return None


def _read_class_names_file(path: Path) -> dict[int, str]:
    if not path.is_file():
        return {}
    try:
        if path.stat().st_size > _MAX_TEXT_LENGTH:
            raise ModelError(f"the class names in {path.name} take more than {_MAX_TEXT_LENGTH:,} bytes.")
        lines = path.read_text("utf-8-sig").rstrip().splitlines()
    except (OSError, UnicodeError) as error:
        raise ModelError(f"the class names in {path.name} cannot be read as UTF-8 text ({error}).") from error
    return _validate_class_names(dict(enumerate(lines)), path.name)


def _validate_class_names(names: Mapping[object, object], source: str) -> dict[int, str]:
    valid_names = {}
    for key, name in names.items():
        index = int(key) if isinstance(key, str) and key.isdecimal() and len(key) < 10 else key
        if type(index) is not int or not 0 <= index < MAX_CLASS_COUNT:
            raise ModelError(f"a class index in {source} is not an integer from 0 to {MAX_CLASS_COUNT - 1:,}.")
        text = " ".join(str(name).split()) if isinstance(name, str) or (type(name) is int and abs(name) < 1e18) else ""
        if not (text and text.isprintable()):
            raise ModelError(f"the name of class {index} in {source} must be printable text that is not empty.")
        valid_names[index] = text
    return valid_names
