"""Assigning YOLO label files to splits, by the data set's declarations, its list files and its directory names."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from segstudio.io.annotations.file_probe import prefix_errors, read_file
from segstudio.io.annotations.split_names import parse_split_name

SPLIT_KEYS = {key: parse_split_name(key) for key in ("train", "val", "valid", "validation", "test")}
"""The split that each key of a YAML or Darknet file declares."""

_SPLIT_AFFIX_PATTERN = re.compile(r"^(?:obj|autosplit)_|_data$", re.IGNORECASE)
_MAX_PATH_DEPTH = 16

PathParts = tuple[str, ...]


def parse_yolo_split_name(name: str) -> str:
    """Return "train", "val" or "test" for a name such as "valid", "train2017" or "obj_Test_data", else ""."""
    return parse_split_name(_SPLIT_AFFIX_PATTERN.sub("", name))


def split_path(path: str) -> PathParts:
    """Return the components of the POSIX or Windows `path`, without "." and ".."."""
    return tuple(part for part in re.split(r"[/\\]", path) if part.strip("."))


def read_image_list(file: Path) -> list[str]:
    """Return the lines of the list file `file`, each of which is an image path."""
    with prefix_errors(file):
        return read_file(file).decode("utf-8-sig", "replace").splitlines()


class SplitIndex:
    """The splits of a data set's directories and images.

    Parameters
    ----------
    split_paths
        Pairs of a split and the declared path of its image directory or list file.
    list_files
        The list files that were found in the data set. A declared path only selects among them, by its file name.
    """

    def __init__(self, split_paths: Sequence[tuple[str, str]], list_files: Iterable[Path]) -> None:
        self._directory_splits: dict[PathParts, str] = {}
        self._image_splits: dict[PathParts, str] = {}
        declared_splits = dict[str, str]()
        # The first declaration wins, so an image that is in both train and val is in train.
        for split, path in sorted(split_paths, key=lambda pair: pair[0] != "train"):
            if path.lower().endswith(".txt"):
                declared_splits.setdefault(split_path(path)[-1], split)
            else:
                _add_suffixes(self._directory_splits, _normalize_path(path), split)
        file_splits = [
            (declared_splits.get(file.name) or parse_yolo_split_name(file.stem), file) for file in list_files
        ]
        for split, file in sorted(
            file_splits, key=lambda pair: (pair[1].name not in declared_splits, pair[0] != "train")
        ):
            lines = read_image_list(file)
            for line in lines if split else ():
                _add_suffixes(self._image_splits, _normalize_path(line.strip().rpartition(".")[0]), split)

    def find_split(self, stem: str) -> str:
        """Return the split of the label file with the path `stem` in the data set, or "" if it has none."""
        parts = _normalize_path(stem)
        directories = parts[:-1]
        splits = [
            self._image_splits.get(parts),
            *(self._directory_splits.get(directories[:stop]) for stop in range(len(directories), 0, -1)),
            *map(parse_yolo_split_name, directories),
            *(self._image_splits.get(parts[start:]) for start in range(1, len(parts))),
        ]
        return next(filter(None, splits), "")


def _normalize_path(path: str) -> PathParts:
    """Return the components of `path` that an image and its label file have in common."""
    return tuple(part for part in split_path(path) if part not in ("images", "labels"))[-_MAX_PATH_DEPTH:]


def _add_suffixes(splits: dict[PathParts, str], parts: PathParts, split: str) -> None:
    """Map every suffix of `parts` to `split`, since a declared path may begin on another computer."""
    for start in range(len(parts)):
        splits.setdefault(parts[start:], split)
