"""Naming each image's result files, and matching the image names in annotation files to images."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import AnnotationError
from segstudio.core.records import ImageKey
from segstudio.io.annotations.base import PLANE_STEM_PATTERN, ImportEntry, ParsedAnnotations
from segstudio.services.results import name_variants
from segstudio.services.results.name_variants import PathParts, parse_split_directory, remove_image_suffix

_SELECTED_SCORE = (1,)
"""The score of an image that the user chose. It exceeds that of every automatic match."""


def format_plane_stem(stem: str, plane: int) -> str:
    """Return `stem` with `_plane<N>` appended, or unchanged if `plane` is 0."""
    return f"{stem}_plane{plane}" if plane else stem


def create_unique_stems[Key](names: Mapping[Key, str], hints: Mapping[Key, str] | None = None) -> dict[Key, str]:
    """Return a unique stem for each of `names`: the relative path without its suffix.

    Stems that collide, ignoring case, are extended with their suffix, then with their value in `hints`, and finally
    with a number.
    """
    stems = {key: posixpath.splitext(name)[0] for key, name in names.items()}
    for qualifiers in ({key: posixpath.splitext(name)[1][1:] for key, name in names.items()}, hints or {}):
        for colliding_keys in _find_collisions(stems):
            if len({qualifiers.get(key, "").lower() for key in colliding_keys}) > 1:
                stems |= {key: f"{stems[key]}_{qualifiers[key]}" for key in colliding_keys}
    while collisions := _find_collisions(stems):
        stems |= {
            key: f"{stems[key]}_{number}"
            for colliding_keys in collisions
            for number, key in enumerate(colliding_keys, 1)
        }
    return stems


def _find_collisions[Key](stems: Mapping[Key, str]) -> list[list[Key]]:
    """Return the groups of keys whose `stems` are equal after `fold_name`."""
    groups: dict[str, list[Key]] = defaultdict(list)
    for key, stem in stems.items():
        groups[fold_name(stem)].append(key)
    return [keys for keys in groups.values() if len(keys) > 1]


def fold_name(name: str) -> str:
    """Return `name` normalised for comparison: in Unicode NFC, case-folded and with forward slashes."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


def list_entry_names(entries: Sequence[ImportEntry]) -> list[str]:
    """Return the name that identifies each of `entries`: its image name, or its file if that name is not unique."""
    name_counts = Counter(entry.image_names[0] for entry in entries)
    return [entry.image_names[0] if name_counts[entry.image_names[0]] == 1 else entry.source_path for entry in entries]


def match_entries_to_images(
    directory: Path,
    names: Iterable[str],
    annotations: ParsedAnnotations,
    selected_images: Mapping[str, str] | None = None,
) -> list[list[ImageKey]]:
    """Return the best-matching images for each entry of `annotations`, as `ImageNameMatcher.match_entries` does.

    `names` are the image paths relative to `directory`. The annotations' own mask files are excluded from them.
    """
    mask_paths = {path.resolve() for path in annotations.mask_paths}
    root = directory.resolve()
    image_names = [name for name in names if root / name not in mask_paths]
    entries = annotations.entries
    if any(entry.has_generic_name for entry in entries):
        entries = _add_sole_image_names(root, image_names, entries)
    return ImageNameMatcher(image_names).match_entries(entries, selected_images)


def _add_sole_image_names(root: Path, image_names: Sequence[str], entries: Sequence[ImportEntry]) -> list[ImportEntry]:
    """Return `entries`, with the only image beside its file as a further name of each that `has_generic_name`.

    If that directory has no image, the only one of `image_names`, which are relative to `root`, is used.
    """
    names_by_directory: dict[Path, list[str]] = defaultdict(list)
    for name in image_names:
        names_by_directory[(root / name).parent].append(name)
    named_entries = []
    for entry in entries:
        names = names_by_directory.get(Path(entry.source_path).parent.resolve(), image_names)
        is_unambiguous = entry.has_generic_name and len(names) == 1
        named_entries.append(entry._replace(image_names=[*entry.image_names, *names]) if is_unambiguous else entry)
    return named_entries


class _Candidates(NamedTuple):
    """The images that match a name equally well."""

    score: tuple[int, ...] = ()
    names: Sequence[str] = ()
    """A list that an index owns and shares between lookups, so that no lookup copies it."""
    plane: int = 0


class _PathIndex:
    """Image names by their path components, for lookups whose cost is independent of the number of images."""

    def __init__(
        self, paths_by_name: Mapping[str, set[PathParts]], convert_path: Callable[[PathParts], PathParts] = tuple
    ) -> None:
        self._convert_path = convert_path
        self._names_by_path: dict[PathParts, list[str]] = defaultdict(list)
        self._names_by_suffix: dict[PathParts, list[str]] = defaultdict(list)
        for name, original_paths in paths_by_name.items():
            paths = set(map(convert_path, original_paths))
            for path in paths:
                self._names_by_path[path].append(name)
            for suffix in {path[start:] for path in paths for start in range(1, len(path))}:
                self._names_by_suffix[suffix].append(name)
        self._max_length = max(map(len, self._names_by_path), default=0)

    def find_names(self, parts: PathParts) -> tuple[bool, int, Sequence[str]]:
        """Return whether the best match is the whole of `parts`, its number of components, and the matching names.

        One path must be a suffix of the other: a/x.jpg matches x.jpg, but not b/x.jpg.
        """
        parts = self._convert_path(parts)
        if names := self._names_by_path.get(parts) or self._names_by_suffix.get(parts):
            return parts in self._names_by_path, len(parts), names
        for length in range(min(len(parts) - 1, self._max_length), 0, -1):
            if names := self._names_by_path.get(parts[-length:]):
                return False, length, names
        return False, 0, ()


class ImageNameMatcher:
    """An index of a directory's image names, for matching the names that annotation files use.

    A name from an annotation file is only compared with the indexed names and is never opened, so it cannot refer to a
    file outside the directory.
    """

    def __init__(self, names: Iterable[str]) -> None:
        stems = create_unique_stems({name: name for name in sorted(names)})
        self._names_by_spelling = {stem: [name] for name, stem in stems.items()} | {name: [name] for name in stems}
        paths = {
            name: {_split_path(text) for text in (name, stem, posixpath.splitext(name)[0], remove_image_suffix(name))}
            for name, stem in stems.items()
        }
        self._literal_index = _PathIndex(paths)
        self._layout_index = _PathIndex(paths, name_variants.remove_layout_directories)
        self._unsplit_index = _PathIndex(paths, name_variants.remove_split_directories)
        self._separator_index = _PathIndex(paths, name_variants.normalize_separators)

    def match_entries(
        self, entries: Sequence[ImportEntry], selected_images: Mapping[str, str] | None = None
    ) -> list[list[ImageKey]]:
        """Return the best-matching images for each of `entries`, except those that another entry matches better.

        `selected_images` maps an entry's first image name or its `source_path` to its image, or to "" for no image.
        Raise AnnotationError if it names an unknown entry or image. Entries with equal results share one list.
        """
        has_split_prefix = all(
            len(parts := entry.image_names[0].split("/")) > 1 and parse_split_directory(parts[0]) for entry in entries
        )
        matches = [self._find_best_candidates(entry, has_split_prefix) for entry in entries]
        if selected_images:
            matches = self._apply_selected_images(entries, matches, selected_images)
        distinct_matches = {(match.score, id(match.names), match.plane): match for match in matches}
        best_scores: dict[tuple[str, int], tuple[int, ...]] = {}
        for score, names, plane in distinct_matches.values():
            best_scores |= {(name, plane): max(score, best_scores.get((name, plane), score)) for name in names}
        image_keys = {
            key: [ImageKey(name, plane) for name in names if best_scores[name, plane] == score]
            for key, (score, names, plane) in distinct_matches.items()
        }
        return [image_keys[match.score, id(match.names), match.plane] for match in matches]

    def _apply_selected_images(
        self, entries: Sequence[ImportEntry], matches: Sequence[_Candidates], selected_images: Mapping[str, str]
    ) -> list[_Candidates]:
        """Return `matches`, with the image from `selected_images` and the highest score for each entry that has one."""
        entry_names = {name for entry in entries for name in (entry.image_names[0], entry.source_path)}
        names_by_choice: dict[str, Sequence[str]] = {}
        for entry_name, image_name in selected_images.items():
            if entry_name not in entry_names:
                raise AnnotationError(f"The match {entry_name}={image_name} names no entry of the annotations.")
            names = (
                self._names_by_spelling.get(image_name) or self._literal_index.find_names(_split_path(image_name))[2]
            )
            if image_name and len(names) != 1:
                raise AnnotationError(f"The match {entry_name}={image_name} must name one image of the project.")
            names_by_choice[entry_name] = names
        selected_matches = list(matches)
        for index, entry in enumerate(entries):
            selected_names = names_by_choice.get(entry.source_path, names_by_choice.get(entry.image_names[0]))
            if selected_names is not None:
                selected_matches[index] = _Candidates(_SELECTED_SCORE, selected_names, matches[index].plane)
        return selected_matches

    def _find_best_candidates(self, entry: ImportEntry, has_split_prefix: bool) -> _Candidates:
        """Return the images with the highest score for `entry`. Its directory or its split resolves a tie.

        If `has_split_prefix` is true, the entry's name is also tried without its first directory, such as "train".
        """
        spellings = [entry.image_names[0].partition("/")[2]] * has_split_prefix + list(entry.image_names)
        best_match = self._match_spellings(spellings, entry.plane or 0)
        has_lost_split = has_split_prefix and not name_variants.has_split_directory(_split_path(spellings[0]))
        if has_lost_split and any(
            name_variants.has_split_directory(_split_path(name)) for name in best_match.names[:1]
        ):
            # Without its prefix, train/a.jpg would match val/a.jpg.
            best_match = self._match_spellings(entry.image_names, entry.plane or 0)
        if len(best_match.names) > 1:
            for directory in filter(None, (posixpath.dirname(fold_name(entry.source_path)), entry.split)):
                match = self._match_spellings([f"{directory}/{spelling}" for spelling in spellings], entry.plane or 0)
                if len(match.names) == 1:
                    return match._replace(score=best_match.score)
        return best_match

    def _match_spellings(self, spellings: Sequence[str], plane: int) -> _Candidates:
        """Return the best match in the first index that has any. Scores rank the index first, then an exact path."""
        for index_rank, (index, texts) in enumerate(self._iterate_lookups(spellings)):
            matches = []
            for spelling_rank, spelling in enumerate(texts):
                for variant_rank, (text, variant_plane) in enumerate(_list_plane_variants(spelling, plane)):
                    is_exact, length, names = index.find_names(_split_path(text))
                    literal_names = self._names_by_spelling.get(text) if is_exact else None
                    score = (
                        -index_rank,
                        is_exact,
                        -variant_rank,
                        -spelling_rank * is_exact,
                        length,
                        bool(literal_names),
                    )
                    if names:
                        matches.append(_Candidates(score, literal_names or names, variant_plane))
            if matches:
                return max(matches, key=lambda match: match.score)
        return _Candidates(plane=plane)

    def _iterate_lookups(self, spellings: Sequence[str]) -> Iterator[tuple[_PathIndex, Sequence[str]]]:
        """Yield each index to search, with the names to look up, the most literal first."""
        yield self._literal_index, spellings
        paths = [path for spelling in spellings for path in name_variants.remove_storage_prefixes(spelling)]
        originals = [original for path in paths for original in name_variants.restore_original_names(path)]
        for texts in (paths, originals):
            yield self._literal_index, texts
            yield self._layout_index, texts
            # Names with a split directory are excluded, so that train/a.jpg does not match val/a.jpg.
            unsplit_texts = [text for text in texts if not name_variants.has_split_directory(_split_path(text))]
            yield self._unsplit_index, unsplit_texts
        yield self._separator_index, list(map(remove_image_suffix, originals))


def _split_path(name: str) -> PathParts:
    return tuple(part for part in fold_name(name).split("/") if part != ".")


def _list_plane_variants(name: str, plane: int) -> list[tuple[str, int]]:
    """Return `name` and its stem, each with `plane`, and then the stem and the index of a `_plane<N>` stem."""
    stem = remove_image_suffix(name)
    plane_match = PLANE_STEM_PATTERN.fullmatch(stem)
    return [(name, plane), (stem, plane), *([(plane_match[1], int(plane_match[2]))] if plane_match else [])]
