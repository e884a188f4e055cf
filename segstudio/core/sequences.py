"""Numbered image files, such as `frame_001.png` and `frame_002.png`, as the frames of a sequence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]*\Z")
_NUMBERED_STEM = re.compile(r"(.*)(?<![0-9])([0-9]+)([^0-9/]*)", re.DOTALL)
_FRAME_STEM = re.compile(r"(?:.*/|(?:.*[^a-z])?(?:frame|slice|t|z)[-_ .]?)?([0-9]+)[^0-9/]*", re.DOTALL | re.IGNORECASE)
_MIN_FRAME_COUNT = 10
_NUMBER_MARK = "//"
"""Replaces the frame number in a pattern. No normalized path contains it."""


def list_sequence_paths(path: str, all_paths: Iterable[str]) -> list[str]:
    """Return `path` and those of `all_paths` that differ from it only in the last number of the file name.

    The paths use "/" as their separator. The result is in numeric order, and is `[path]` if the name has no number.
    """
    if not (pattern := get_frame_pattern(path)):
        return [path]
    prefix = pattern.partition(_NUMBER_MARK)[0]  # This skips most other paths without parsing them.
    return group_sequence_paths(other for other in (path, *all_paths) if other.startswith(prefix))[pattern]


def get_frame_pattern(path: str) -> str:
    """Return `path` without its frame number, which is equal for the files of a sequence, or "" if it has no number."""
    return _parse_frame_path(path)[0]


def group_sequence_paths(paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the distinct numbered `paths` in numeric order, by their `get_frame_pattern`."""
    groups: dict[str, list[str]] = defaultdict(list)
    for (pattern, _), path in sorted((_parse_frame_path(path), path) for path in set(paths)):
        if pattern:
            groups[pattern].append(path)
    return dict(groups)


def _parse_frame_path(path: str) -> tuple[str, int]:
    """Return the pattern and the frame number of `path`, or ("", 0)."""
    stem = _SUFFIX.sub("", path)  # A digit in a suffix, as in ".jp2", is no frame number.
    if (match := _NUMBERED_STEM.fullmatch(stem)) is None:
        return "", 0
    return match[1] + _NUMBER_MARK + match[3] + path[len(stem) :], int(match[2])


def are_probably_frames(paths: Sequence[str]) -> bool:
    """Return whether `paths`, a result of `list_sequence_paths`, are named like frames and not like photographs.

    There must be at least ten evenly spaced numbers, which begin the name or follow "frame", "slice", "t" or "z".
    """
    if len(paths) < _MIN_FRAME_COUNT:
        return False
    matches = [_FRAME_STEM.fullmatch(_SUFFIX.sub("", path)) for path in (paths[0], paths[1], paths[-1])]
    numbers = [int(match[1]) for match in matches if match]
    return len(numbers) == 3 and numbers[2] - numbers[0] == (numbers[1] - numbers[0]) * (len(paths) - 1)
