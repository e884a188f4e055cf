"""Finding and parsing the file that names the classes of a YOLO data set."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from segstudio.core.errors import AnnotationError
from segstudio.core.json_object import EMPTY_JSON
from segstudio.io.annotations.base import AmbiguousClassListError
from segstudio.io.annotations.file_probe import prefix_errors, read_file, read_json
from segstudio.io.annotations.formats.yolo.splits import SPLIT_KEYS, parse_yolo_split_name, split_path
from segstudio.io.annotations.parsing import MAX_CLASS_FILE_BYTES, parse_text
from segstudio.io.filesystem.directories import list_files

MAX_CLASS_COUNT = 100_000
"""The bound of a carried class index. An export names every index below the highest."""

_YAML_SUFFIXES = (".yaml", ".yml")
_LIST_SUFFIXES = (".names", ".labels")
_STANDARD_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt")
_CANDIDATE_SUFFIXES = (*_YAML_SUFFIXES, *_LIST_SUFFIXES, "classes.txt")
_NAMES_KEY_PATTERN = re.compile(rb"^(\xef\xbb\xbf)?names *:", re.MULTILINE)
_ABSOLUTE_PATH_PATTERN = re.compile(r"[/\\]|~[/\\]|[A-Za-z]:[/\\]")
_DERIVED_KEYS = (*SPLIT_KEYS, "minival", "path", "names", "nc", "kpt_shape")


class ClassList(NamedTuple):
    """The content of a class list file."""

    path: Path
    names: Mapping[int, str]
    """The class names by index, in ascending order."""
    split_paths: Sequence[tuple[str, str]] = ()
    """Pairs of a split and the path of its image directory or list file. They are matched, and never opened."""
    base_path: str = ""
    """The directory that `split_paths` are relative to."""
    fields: Mapping[str, Any] = EMPTY_JSON
    """What an export needs to restore the YAML file's other keys."""


def is_class_list_name(path: Path) -> bool:
    """Return whether `path` has the name or the suffix of a class list."""
    return path.name.lower() == "classes.txt" or path.suffix.lower() in (*_YAML_SUFFIXES, *_LIST_SUFFIXES)


def find_data_set_directory(directory: Path) -> Path:
    """Return the parent of the `labels` directory that is or contains the absolute `directory`, else `directory`."""
    return next((path.parent for path in (directory, *directory.parents[:2]) if path.name == "labels"), directory)


def find_class_list(path: Path) -> ClassList | None:
    """Return the class list of the data set that the label file or directory `path` belongs to, if it has one.

    Raise AmbiguousClassListError if the candidates differ in their names.
    """
    directory = path if path.is_dir() else path.parent
    data_set_directory = find_data_set_directory(directory)
    candidate_paths = list(_list_candidates(directory, recursive=path.is_dir()))
    for parent in directory.parents[: len(directory.parts) - len(data_set_directory.parts)]:
        candidate_paths += _list_candidates(parent)
    class_lists = list(map(read_class_list, candidate_paths)) or list(_find_parent_class_lists(data_set_directory))
    if any(class_list.names != class_lists[0].names for class_list in class_lists):
        paths = [class_list.path for class_list in class_lists]
        raise AmbiguousClassListError(
            f"{path}: several files name its classes differently: {', '.join(map(str, paths[:10]))}. "
            "Choose one as the class list.",
            paths,
        )
    return max(class_lists, key=lambda item: (bool(item.split_paths), item.path.name in _STANDARD_NAMES), default=None)


def read_class_list(path: Path) -> ClassList:
    """Parse `path`, which is a YAML file or has one class name on each line."""
    with prefix_errors(path):
        content = read_file(path, MAX_CLASS_FILE_BYTES)
        if path.suffix.lower() in _YAML_SUFFIXES:
            return _parse_yaml(path, content)
        lines = [line.strip() for line in content.decode("utf-8-sig").strip().splitlines()]
        if "" in lines:
            raise AnnotationError(
                f"the line after {lines[lines.index('') - 1]} is empty, so class indices are ambiguous. Remove it."
            )
    return ClassList(path, _read_label_studio_names(path, lines) or dict(enumerate(lines)), _read_darknet_splits(path))


def _list_candidates(directory: Path, recursive: bool = False) -> Iterator[Path]:
    for name in list_files(directory, _CANDIDATE_SUFFIXES, recursive):
        path = directory / name
        if path.name in _STANDARD_NAMES or path.suffix.lower() not in _YAML_SUFFIXES:
            if is_class_list_name(path):
                yield path
        else:
            with suppress(AnnotationError, OSError):
                if _NAMES_KEY_PATTERN.search(read_file(path, MAX_CLASS_FILE_BYTES)):
                    yield path


def _find_parent_class_lists(directory: Path) -> Iterator[ClassList]:
    """Yield the class lists above `directory` that refer to it, or that are beside it if it is named for a split."""
    is_subset = bool(parse_yolo_split_name(directory.name)) or directory.name in ("obj", "images")
    for parent in directory.parents[:3]:
        for path in filter(Path.is_file, _list_readable_candidates(parent)):
            with suppress(AnnotationError):
                class_list = read_class_list(path)
                paths = [class_list.base_path, *(value for _, value in class_list.split_paths)]
                is_referenced = any(directory.name in split_path(value) for value in paths)
                is_sibling = is_subset and parent == directory.parent
                if is_referenced or (is_sibling and (path.suffix not in _YAML_SUFFIXES or not any(paths))):
                    yield class_list


def _list_readable_candidates(directory: Path) -> list[Path]:
    """Return the candidates in `directory`, or none if it cannot be listed."""
    with suppress(AnnotationError), prefix_errors(directory):
        return list(_list_candidates(directory))
    return []


def _read_label_studio_names(path: Path, names: Iterable[str]) -> dict[int, str]:
    """Return `names` by the ids in Label Studio's notes.json beside `path`, which may have gaps, or an empty dict."""
    with suppress(AnnotationError), prefix_errors(path):
        categories = read_json(path.with_name("notes.json"))["categories"]
        names_by_id = dict(sorted((int(category["id"]), category["name"]) for category in categories))
        if sorted(names_by_id.values()) == sorted(names):
            return names_by_id
    return {}


def _read_darknet_splits(path: Path) -> list[tuple[str, str]]:
    """Return the splits and list files in the Darknet .data file with the stem of `path`, if there is one."""
    with suppress(AnnotationError), prefix_errors(path):
        lines = read_file(path.with_suffix(".data"), MAX_CLASS_FILE_BYTES).decode("utf-8-sig").splitlines()
        pairs = (map(str.strip, line.split("=", 1)) for line in lines if "=" in line)
        return [(SPLIT_KEYS[key], value) for key, value in pairs if key in SPLIT_KEYS]
    return []


def _parse_yaml(path: Path, content: bytes) -> ClassList:
    # This loader keeps every value as text, so that a class named `no` does not become False.
    data = yaml.load(content, yaml.BaseLoader)
    if not isinstance(data, dict):
        raise AnnotationError("it lists no classes. Add a line such as names: [cat, dog].")
    if "names" not in data and "nc" in data:
        data["names"] = [f"class {index}" for index in range(min(int(data["nc"]), MAX_CLASS_COUNT))]
    if isinstance(names := data["names"], str):
        raise AnnotationError(f"names must be a list, as in names: [cat, dog]; got {names[:80]!r}.")
    indexed_names = names.items() if isinstance(names, dict) else enumerate(names)
    fields = {
        "has_name_list": isinstance(names, list),
        "has_class_count": "nc" in data,
        "keypoint_shape": _parse_keypoint_shape(data["kpt_shape"]) if "kpt_shape" in data else None,
        "yaml_entries": dict(_serialize_other_entries(content)),
    }
    split_values = [(split, data[key]) for key, split in SPLIT_KEYS.items() if key in data]
    return ClassList(
        path,
        dict(sorted((int(index), parse_text(name, "class name")) for index, name in indexed_names)),
        [
            (split, value)
            for split, values in split_values
            for value in (values if isinstance(values, list) else [values])
            if value and isinstance(value, str)
        ],
        data["path"] if isinstance(data.get("path"), str) else "",
        fields,
    )


def _parse_keypoint_shape(value: Any) -> list[int]:
    match value:
        case [str(count), "2" | "3" as dimension_count] if count.isdecimal() and 0 < int(count) <= 10_000:
            return [int(count), int(dimension_count)]
    raise AnnotationError(f"kpt_shape must be [key point count, 2 or 3]; got {reprlib.repr(value)}.")


def _serialize_other_entries(content: bytes) -> Iterator[tuple[str, str]]:
    """Yield the key and the YAML text of each top-level entry that an export does not derive."""
    root = yaml.compose(content, yaml.SafeLoader)
    visited_ids = set[int]()
    for key, value in root.value:
        if key.value not in _DERIVED_KEYS and _is_portable_node(value, visited_ids):
            yield key.value, yaml.serialize(yaml.MappingNode(root.tag, [(key, value)], flow_style=False))


def _is_portable_node(node: Any, visited_ids: set[int]) -> bool:
    """Return whether `node` has neither an absolute path nor an alias, whose expansion can be exponential."""
    if id(node) in visited_ids:
        return False
    visited_ids.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        return not _ABSOLUTE_PATH_PATTERN.match(node.value)
    children = [child for pair in node.value for child in pair] if isinstance(node, yaml.MappingNode) else node.value
    return all(_is_portable_node(child, visited_ids) for child in children)
