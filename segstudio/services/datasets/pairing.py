"""Pairing files with the ground-truth files that have the same stem, in linear time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import SegStudioError
from segstudio.io.labels.naming import strip_label_affixes

_MAX_COMPARED_NAMES = 8
"""A path is indexed under each subset of at most this many of its directory names, the rarest first."""


class _Location(NamedTuple):
    """A path's directory names. The distance between two paths is the number of names that only one of them has."""

    name_count: int
    subsets: list[tuple[str, ...]]
    """Each subset of the names that it may share with a path on the other side."""


def pair_by_stem(files: Sequence[Path], truth_paths: Iterable[Path]) -> dict[Path, Path]:
    """Map each of `files` to the path in `truth_paths` that has the same stem, apart from an ending such as `_labels`.

    If a stem occurs in several directories, two paths are paired only if each is the nearest to the other. Raise
    SegStudioError if that is ambiguous.
    """
    groups: dict[str, tuple[list[Path], dict[Path, Path]]] = defaultdict(lambda: ([], {}))
    for truth in truth_paths:
        groups[strip_label_affixes(truth.stem).casefold()][1][truth.resolve()] = truth
    for file in files:
        same_stem_files, candidates = groups[strip_label_affixes(file.stem).casefold()]
        if candidates and file.resolve() not in candidates:
            same_stem_files.append(file)
    pairs: dict[Path, Path] = {}
    for same_stem_files, candidates in groups.values():
        if same_stem_files:
            pairs |= _pair_nearest(same_stem_files, list(candidates.values()))
    return {file: pairs[file] for file in files if file in pairs}


def _pair_nearest(files: Sequence[Path], truth_paths: Sequence[Path]) -> dict[Path, Path]:
    """Map each of `files` to the path in `truth_paths` that is nearest to it, and to which it is nearest."""
    file_locations, truth_locations = _locate_paths(files, truth_paths)
    file_distances = _compute_min_distances(file_locations, truth_locations)
    truths_by_key = defaultdict(list)
    for truth, distance in _compute_min_distances(truth_locations, file_locations).items():
        for subset in truth_locations[truth].subsets:
            truths_by_key[subset, truth_locations[truth].name_count, distance].append(truth)
    pairs = {}
    first_files: dict[Path, Path] = {}
    for file, (name_count, subsets) in file_locations.items():
        distance = file_distances[file]
        keys = ((subset, distance - name_count + 2 * len(subset), distance) for subset in subsets)
        matches = list(dict.fromkeys(truth for key in keys for truth in truths_by_key.get(key, ())))
        if len(matches) > 1:
            raise SegStudioError(f"Both {matches[0]} and {matches[1]} could be the truth for {file}. Keep one.")
        for truth in matches:
            if first_files.setdefault(truth, file).parent != file.parent:
                raise SegStudioError(f"{truth} could be the truth for {first_files[truth]} or {file}.")
            pairs[file] = truth
    return pairs


def _locate_paths(*sides: Sequence[Path]) -> list[dict[Path, _Location]]:
    """Return the location of each path in each of `sides`. Names that all paths have do not affect a distance."""
    names_by_side = [{path: set(path.absolute().parent.parts) for path in paths} for paths in sides]
    counts = Counter(name for side in names_by_side for names in side.values() for name in names)
    shared_names = set.intersection(*(set(chain.from_iterable(side.values())) for side in names_by_side))
    path_count = sum(map(len, names_by_side))
    shared_names = {name for name in shared_names if counts[name] < path_count}

    def locate_names(names: set[str]) -> _Location:
        rarest = sorted(names & shared_names, key=lambda name: (counts[name], name))[:_MAX_COMPARED_NAMES]
        subsets = [subset for size in range(len(rarest) + 1) for subset in combinations(rarest, size)]
        return _Location(sum(counts[name] < path_count for name in names), subsets)

    return [{path: locate_names(names) for path, names in side.items()} for side in names_by_side]


def _compute_min_distances(locations: Mapping[Path, _Location], targets: Mapping[Path, _Location]) -> dict[Path, int]:
    """Return the distance from each of `locations` to the nearest of `targets`."""
    min_name_counts: dict[tuple[str, ...], int] = {}
    for name_count, subsets in targets.values():
        for subset in subsets:
            min_name_counts[subset] = min(name_count, min_name_counts.get(subset, name_count))
    return {
        path: min(
            name_count + min_name_counts[subset] - 2 * len(subset) for subset in subsets if subset in min_name_counts
        )
        for path, (name_count, subsets) in locations.items()
    }
