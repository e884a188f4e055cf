"""Reading the masks of a DAVIS data set, with or without its directories for resolutions."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from segstudio.core.labels import split_labels_into_masks
from segstudio.io.annotations.base import (
    DEFAULT_CLASS_NAME,
    ClassMask,
    ImageShape,
    ImportEntry,
    ParsedAnnotations,
    ReadOptions,
)
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.label_values import create_void_object
from segstudio.io.annotations.parsing import parse_text, parse_track_id, read_numbered_lines
from segstudio.io.annotations.split_names import parse_split_name
from segstudio.io.filesystem.directories import list_files
from segstudio.io.labels.reader import read_label_image
from segstudio.io.labels.void import VOID_VALUE
from segstudio.io.labels.writers import read_legend, read_png_palette

IMAGE_DIRECTORY, MASK_DIRECTORY, IMAGE_SET_DIRECTORY = "JPEGImages", "Annotations", "ImageSets"

_MAX_OBJECTS = 65_535


def is_data_set(directory: Path) -> bool:
    """Return whether `directory` has masks in sequence directories, beside frames or image sets."""
    has_companion = any((directory / name).is_dir() for name in (IMAGE_DIRECTORY, IMAGE_SET_DIRECTORY))
    return has_companion and any(any(directory.glob(f"{MASK_DIRECTORY}/{depth}*.png")) for depth in ("*/", "*/*/"))


def read_annotations(path: Path, _: ReadOptions) -> ParsedAnnotations:
    """Return an entry for each mask of the data set that `path` is, or whose mask directory it is or is in."""
    path = path.absolute()
    is_root = (path / MASK_DIRECTORY).is_dir()
    mask_root = next((parent for parent in (path, *path.parents) if parent.name == MASK_DIRECTORY), None)
    if is_root:
        path = mask_root = path / MASK_DIRECTORY
    if mask_root is None:
        return ParsedAnnotations([], {})
    files = [path / name for name in list_files(path, (".png",))] if path.is_dir() else [path]
    splits = _read_splits(mask_root.parent / IMAGE_SET_DIRECTORY)
    entries = []
    for file in files:
        sequence, stem = file.parent.name, file.relative_to(mask_root).with_suffix("").as_posix()
        with prefix_errors(file):
            legend = json.loads(text) if (text := read_legend(file)) else {}
            legend = legend if isinstance(legend, dict) and "source" in legend else {}
            # A frame is also found in the file that it was exported from, or in a video named like its sequence.
            if legend:
                source_name = parse_text(legend["source"], "source")
            else:
                source_name = f"{sequence}_plane{int(file.stem)}" if file.stem.isdecimal() else stem
        names = [f"{IMAGE_DIRECTORY}/{stem}", source_name, *[f"{sequence}/{file.stem}"] * (not legend)]
        read_objects = partial(_read_objects, file, legend)
        entries.append(ImportEntry(names, str(file), None, read_objects, split=splits.get(sequence, "")))
    return ParsedAnnotations(entries, {}, files)


def _read_splits(directory: Path) -> dict[str, str]:
    """Return the split of each sequence that a list below `directory` names. A later year takes precedence."""
    splits: dict[str, str] = {}
    for file in sorted(directory.glob("**/*.txt")):
        if parse_split_name(file.stem) and file.stem != "trainval":
            with prefix_errors(file):
                splits |= {line.strip(): file.stem for _, line in read_numbered_lines(file)}
    return splits


def _read_objects(file: Path, legend: dict[str, Any], image_shape: ImageShape, warnings: list[str]) -> list[ClassMask]:
    """Return an object for each value of the mask `file`. Without a `legend`, its value is its track id."""
    values, is_colour, _ = read_label_image(file, image_shape)
    objects = []
    with prefix_errors(file):
        masks = split_labels_into_masks(values, _MAX_OBJECTS, DecodeBudget([file]).charge_labels)
        # DAVIS 2016 has black and white masks of one object. In a palette mask, that value is void.
        if list(masks) == [VOID_VALUE] and not read_png_palette(file):
            masks = {1: masks[VOID_VALUE]}
        void_mask = None if is_colour else masks.pop(VOID_VALUE, None)
        for value, mask in masks.items():
            name, number, track_id = legend.get("objects", {}).get(str(value), (DEFAULT_CLASS_NAME, value, value))
            objects.append(ClassMask(mask, parse_text(name, "class"), int(number), track_id=parse_track_id(track_id)))
    if void_mask:
        warnings.append("void pixels are in no object, and are kept for an export as masks")
        objects.append(create_void_object("davis", image_shape, void=void_mask))
    return objects
