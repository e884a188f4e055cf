"""Assigning the images of an export to training and validation splits."""

import hashlib
import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import compress, count
from typing import NamedTuple

from segstudio.core.errors import ExportError
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.text_format import format_count
from segstudio.io.annotations.base import AnnotationFormat, ExportImage, get_split_role
from segstudio.io.annotations.split_names import parse_split_name
from segstudio.io.filesystem.directories import compute_natural_sort_key, is_safe_relative_path
from segstudio.services.exchange.export_options import Options

DEFAULT_VALIDATION_FRACTION = 0.2

_SPLIT_DIRECTORY_PATTERN = re.compile(r"(?:images/)?([a-z]+)\d*/(?:images/)?", re.I)
_PORTABLE_PATH_PATTERN = re.compile(r"(?:\w[\w -]*/)*[^/]+")
_RETAINED_SUFFIXES = frozenset((".jpg", ".jpeg", ".png"))


class SplitAssignment(NamedTuple):
    """The split of each image by name, or {} if the export is not split, with sentences for the receipt."""

    splits: dict[str, str]
    notes: list[str]


class _ImageGroup(NamedTuple):
    """Images that must share a split, and the classes of their objects."""

    image_names: Sequence[str]
    class_names: set[str]


def assign_splits(
    images: Sequence[ExportImage],
    pixel_hashes: Mapping[str, Collection[str]],
    options: Options,
    needs_validation_split: bool,
    frame_groups: Mapping[str, str] = EMPTY_JSON,
) -> SplitAssignment:
    """Assign a split to each of `images`, whose `split` is the imported one.

    `pixel_hashes` has the content hashes of each image's planes, by its name. The planes of a stack share a split, and
    so do images with identical pixels unless they were imported into different splits. Raise ExportError if
    `options.validation` is set for a single image. Images with one value in `frame_groups`, which is keyed by name, are
    frames of one video, and share a split if the export has another source.
    """
    is_split_by_default = needs_validation_split or any(image.split for image in images)
    if not (is_split_by_default if options.validation is None else options.validation):
        return SplitAssignment({}, [])
    names = sorted({image.name for image in images})
    groups = _group_duplicates(
        names, {name: [*pixel_hashes.get(name, ()), frame_groups.get(name, "")] for name in names}
    )
    is_one_sequence = len(groups) == 1 and len(names) > 1 and bool(frame_groups)
    if is_one_sequence:
        groups = _group_duplicates(names, pixel_hashes)
    seed, class_names = None if is_one_sequence else options.seed, defaultdict[str, set[str]](set)
    for image in images:
        class_names[image.name].update(item.class_name for item in image.objects)
    if options.validation is not None:
        if len(groups) == 1 and len(groups[0]) == 1:
            raise ExportError(f"validation={options.validation} needs at least two images; got 1.")
        return _split_groups(groups, class_names, options.validation, seed)
    splits, notes = _complete_imported_splits(images, groups)
    if not needs_validation_split or {"train", "val"} <= set(map(get_split_role, splits.values())):
        return SplitAssignment(splits, notes)
    non_test_groups = [group for group in groups if get_split_role(splits.get(group[0], "")) != "test"]
    groups = non_test_groups if len(non_test_groups) > 1 else groups
    if len(groups) == 1 and len(groups[0]) == 1:
        note = "There is only one image, so there is no separate validation set. Annotate another before training."
        return SplitAssignment({}, [note])
    assignment = _split_groups(groups, class_names, DEFAULT_VALIDATION_FRACTION, seed)
    notes = ["The imported splits lack a training or a validation set, so the images were split again."] * bool(splits)
    return SplitAssignment(splits | assignment.splits, notes + assignment.notes)


def apply_splits(
    images: Sequence[ExportImage], splits: Mapping[str, str], format: AnnotationFormat
) -> list[ExportImage]:
    """Return `images` with their `splits`, which are keyed by name.

    A leading directory that names the split is removed from the stems, since `format` adds its own. It is retained if
    two stems would then collide, or if an imported field of an image in that directory states a name that includes it.
    """
    images = [image._replace(split=splits.get(image.name, "")) for image in images]
    imported_directories = {
        posixpath.dirname(image.name) for image in images if json.dumps(image.name) in image.source_fields.text
    }
    shortened_images = [
        image
        if posixpath.dirname(image.name) in imported_directories
        else image._replace(stem=_remove_split_directory(image))
        for image in images
    ]
    paths = {(format.get_image_directory(image.split), image.stem.casefold()) for image in shortened_images}
    return _restore_imported_names(shortened_images if len(paths) == len(images) else images, format)


def format_split_sizes(images: Sequence[ExportImage]) -> str:
    """Return a sentence with the number of `images` in each split, or "" if they are in fewer than two."""
    counts = Counter(get_split_role(image.split) for image in images)
    if len(counts) < 2:
        return ""
    phrases = [f"{format_count(counts.pop('train', 0), 'image')} for training"]
    phrases.append(f"{counts.pop('val', 0):,} for validation")
    phrases += [f"{count:,} in {split}" for split, count in sorted(counts.items())]
    return f"{', '.join(phrases[:-1])}, and {phrases[-1]}."


def _restore_imported_names(images: list[ExportImage], format: AnnotationFormat) -> list[ExportImage]:
    """Return `images` with the stems that files in `format` gave them on import, unless two copies would collide."""
    imported_stems = [_find_imported_stem(image, format) for image in images]
    stems = _fill_missing_stems(images, imported_stems)
    restored_images = [image._replace(stem=stem) for image, stem in zip(images, stems, strict=True)]
    if all(restored.stem == image.stem for restored, image in zip(restored_images, images, strict=True)):
        return images
    # Images may share a stem only if each is a JPEG or a PNG, whose imported name a copy keeps, with its own suffix.
    suffixes_by_stem: dict[tuple[str, str], list[str]] = defaultdict(list)
    for image in restored_images:
        suffix = posixpath.splitext(image.name)[1].lower() if _find_imported_stem(image, format) else ""
        suffixes_by_stem[image.split, image.stem.casefold()].append(suffix)
    has_collision = any(
        len(suffixes) > 1 and len(_RETAINED_SUFFIXES.intersection(suffixes)) < len(suffixes)
        for suffixes in suffixes_by_stem.values()
    )
    return images if has_collision else restored_images


def _fill_missing_stems(images: Sequence[ExportImage], imported_stems: Sequence[str]) -> list[str]:
    """Return `imported_stems`, with a stem for each of `images` whose entry is "".

    That stem is in the most common imported directory of the images in the same source directory. An image keeps its
    own stem if there are no such images, or if the new stem would collide within its split.
    """
    directory_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for image, stem in zip(images, imported_stems, strict=True):
        if stem:
            directory_counts[posixpath.dirname(image.name)][posixpath.dirname(stem)] += 1
    directories = {source: counts.most_common(1)[0][0] for source, counts in directory_counts.items()}
    stems = [stem or image.stem for image, stem in zip(images, imported_stems, strict=True)]
    used_keys = {(image.split, stem.casefold()) for image, stem in zip(images, stems, strict=True)}
    for index, image in enumerate(images):
        directory = directories.get(posixpath.dirname(image.name))
        if directory is not None and not imported_stems[index]:
            stem = posixpath.join(directory, posixpath.basename(image.stem))
            if (key := (image.split, stem.casefold())) not in used_keys:
                used_keys.add(key)
                stems[index] = stem
    return stems


def _find_imported_stem(image: ExportImage, format: AnnotationFormat) -> str:
    """Return the stem of the imported path of `image` if it is a safe path with the image's file name, or else ""."""
    name = format.get_imported_name(image)
    if image.plane or posixpath.basename(name) != posixpath.basename(image.name):
        return ""
    is_safe = _PORTABLE_PATH_PATTERN.fullmatch(name) and is_safe_relative_path(name)
    return posixpath.splitext(name)[0] if is_safe else ""


def _remove_split_directory(image: ExportImage) -> str:
    match = _SPLIT_DIRECTORY_PATTERN.match(image.stem)
    if not match or not image.split or parse_split_name(match[1]) != get_split_role(image.split):
        return image.stem
    return image.stem[match.end() :]


def _group_duplicates(names: Sequence[str], pixel_hashes: Mapping[str, Collection[str]]) -> list[list[str]]:
    """Partition `names` so that images that share a plane with identical pixels are in one group."""
    with IMPORT_LOCK:
        from scipy.cluster.hierarchy import DisjointSet  # At module level, it would add 0.3 s to start-up.

    components = DisjointSet(names)
    first_names: dict[str, str] = {}
    for name in names:
        for pixel_hash in filter(None, pixel_hashes.get(name, ())):
            components.merge(first_names.setdefault(pixel_hash, name), name)
    groups: dict[str, list[str]] = defaultdict(list)
    for name in names:
        groups[components[name]].append(name)
    return list(groups.values())


def _complete_imported_splits(images: Sequence[ExportImage], groups: Sequence[Sequence[str]]) -> SplitAssignment:
    """Keep the imported splits. An image without one joins its duplicate's split, or else the training split."""
    imported_splits = {image.name: image.split for image in reversed(images) if image.split}
    if not imported_splits:
        return SplitAssignment({}, [])
    training_split = min(
        (split for split in imported_splits.values() if get_split_role(split) == "train"), default="train"
    )
    splits: dict[str, str] = {}
    leaked_names: list[str] = []
    for group in groups:
        group_splits = sorted({imported_splits[name] for name in group if name in imported_splits})
        splits |= {name: imported_splits.get(name, (group_splits or [training_split])[0]) for name in group}
        if len(group_splits) > 1:
            leaked_names.append(group[0])
    notes = [
        f"The imported splits share identical pixels or a sequence: {format_count(len(leaked_names), 'image')}, "
        f"such as {name}. Set a validation fraction to split again."
        for name in leaked_names[:1]
    ]
    return SplitAssignment(splits, notes)


def _split_groups(
    groups: Sequence[Sequence[str]], class_names: Mapping[str, set[str]], fraction: float, seed: int | None
) -> SplitAssignment:
    """Assign about `fraction` of the images in `groups` to "val" and the rest to "train", at least one group each.

    Groups are ordered by a seeded hash, so that adding images reassigns few of the others. With None as `seed`, they
    are frames of one sequence, and "val" gets the last: adjacent frames are nearly identical. Otherwise a
    group stays in "train" if it is the last there with one of its `class_names`, which are keyed by image name.
    """
    notes = []
    if len(groups) == 1:
        groups = [[name] for name in groups[0]]
        notes.append("All images have identical pixels, so validation scores will not measure generalization.")
    if seed is None:
        notes.append("All images are frames of one sequence, so its last frames are the validation set.")
    ordered_groups = [
        _ImageGroup(names, set[str]().union(*(class_names[name] for name in names)))
        for names in _sort_groups(groups, seed)
    ]
    validation_groups = _select_validation_groups(ordered_groups, fraction, keeps_classes=seed is not None)
    validation_names = {name for group in validation_groups for name in group.image_names}
    splits = {
        name: "val" if name in validation_names else "train" for group in ordered_groups for name in group.image_names
    }
    return SplitAssignment(splits, notes + _describe_missing_classes(ordered_groups, validation_groups))


def _sort_groups(groups: Sequence[Sequence[str]], seed: int | None) -> list[Sequence[str]]:
    """Return `groups` in the order of a hash with `seed`, or for None by descending name."""
    if seed is None:
        return sorted(groups, key=lambda group: min(map(compute_natural_sort_key, group)), reverse=True)
    return sorted(groups, key=lambda group: hashlib.sha256(os.fsencode(f"{seed} {group[0]}")).digest())


def _count_class_groups(groups: Sequence[_ImageGroup]) -> Counter[str]:
    """Return the number of `groups` that have each class."""
    return Counter(name for group in groups for name in group.class_names)


def _count_lost_classes(group: _ImageGroup, training_counts: Counter[str]) -> int:
    """Return the number of classes of which `group` is the last one in `training_counts`."""
    return sum(training_counts[name] == 1 for name in group.class_names)


def _select_validation_groups(groups: Sequence[_ImageGroup], fraction: float, keeps_classes: bool) -> list[_ImageGroup]:
    """Return the first `groups` that fit into `fraction` of the images, or else the one that training needs least.

    With `keeps_classes`, the last training group of a class is skipped, and one group with objects is tried first.
    """
    image_count = sum(len(group.image_names) for group in groups)
    remaining_count = min(max(round(fraction * image_count), 1), image_count - 1)
    candidates, training_counts, selected_groups = list(groups), _count_class_groups(groups), []
    if keeps_classes:
        is_eligible = (group.class_names and not _count_lost_classes(group, training_counts) for group in groups)
        candidates.insert(0, candidates.pop(next(compress(count(), is_eligible), 0)))
    for group in candidates:
        is_needed = keeps_classes and _count_lost_classes(group, training_counts)
        if len(group.image_names) <= remaining_count and not is_needed:
            selected_groups.append(group)
            training_counts.subtract(group.class_names)
            remaining_count -= len(group.image_names)
    return selected_groups or [
        min(candidates, key=lambda group: (_count_lost_classes(group, training_counts), len(group.image_names)))
    ]


def _describe_missing_classes(groups: Sequence[_ImageGroup], validation_groups: Sequence[_ImageGroup]) -> list[str]:
    """Return notes if `validation_groups` have no object, or are the only ones of `groups` with some class."""
    total_counts, validation_counts = _count_class_groups(groups), _count_class_groups(validation_groups)
    notes = []
    if total_counts and not validation_counts:
        notes.append("No validation image has an object. Label more images.")
    if missing_names := sorted(name for name in total_counts if total_counts[name] == validation_counts[name]):
        notes.append(f"No training image has the class {', '.join(missing_names)}. Label it on more images.")
    return notes
