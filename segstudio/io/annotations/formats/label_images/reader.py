"""Reading label images, with the class lists and naming conventions of the tools that write them."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.labels import split_labels_into_masks
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import (
    DEFAULT_CLASS_NAME,
    ClassMask,
    ImageShape,
    ImportEntry,
    ParsedAnnotations,
    ReadOptions,
)
from segstudio.io.annotations.class_lists import ClassList, find_class_list, read_class_list
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.formats.label_images.brush import read_brush_export
from segstudio.io.annotations.label_values import create_fields, create_void_object, format_numbered_name
from segstudio.io.annotations.parsing import parse_text, parse_track_id
from segstudio.io.annotations.split_names import parse_split_name
from segstudio.io.filesystem.directories import list_files
from segstudio.io.labels import naming, writers
from segstudio.io.labels.reader import read_label_image
from segstudio.io.labels.void import VOID_COLOUR, VOID_VALUE, uses_void_value

_MAX_OBJECTS = 1_000_000
_CLASS_ENDING_PATTERN = re.compile(
    r"_(simple.segmentation(.stage.\d+)?|(blockwise.)?object.predictions)$", re.IGNORECASE
)
_OBJECT_ENDING_PATTERN = re.compile(r"_(cp_masks|object.identities|multicut.segmentation)$", re.IGNORECASE)


class _Legend(NamedTuple):
    """The meaning of the values in one label image."""

    names: dict[int, str]
    numbers: dict[int, int]
    """The object number of each value, where it differs from the value."""
    background_values: Sequence[int] = ()
    void_values: Sequence[int] = ()
    track_ids: Mapping[str, object] = EMPTY_JSON
    """The track id of each value, which is keyed as text."""


def read_annotations(format_name: str, suffixes: Sequence[str], path: Path, options: ReadOptions) -> ParsedAnnotations:
    """Return an entry for the label image `path`, or for each label file with `suffixes` below the directory `path`."""
    root = path if path.is_dir() else path.parent
    names = naming.select_label_names(list(list_files(path, suffixes)) if path.is_dir() else [path.name])
    files = [root / name for name in names]
    if files and all(naming.BRUSH_STEM_PATTERN.fullmatch(file.stem) for file in files):
        return read_brush_export(files)

    @cache
    def find_nearest_class_list(directory: Path) -> ClassList | None:
        if options.class_list_path:
            return read_class_list(options.class_list_path)
        is_top_level = directory == root and not naming.LABEL_DIRECTORY_PATTERN.fullmatch(root.name)
        is_last = is_top_level or directory == root.parent
        return find_class_list(directory) or (None if is_last else find_nearest_class_list(directory.parent))

    entries = []
    class_lists = {}
    for name, file in zip(names, files, strict=True):
        holds_objects = _OBJECT_ENDING_PATTERN.search(file.stem) and not options.class_list_path
        if class_list := None if holds_objects else find_nearest_class_list(file.parent):
            class_lists[class_list.path] = class_list
        by_class = bool(options.by_class or class_list or _CLASS_ENDING_PATTERN.search(file.stem))
        entries.append(
            ImportEntry(
                naming.list_image_stems(name.rpartition(".")[0] or name),
                str(file),
                None,
                partial(_read_objects, format_name, file, class_list, by_class),
                # The spelling is kept, so that an export restores the directory name.
                split=next(filter(parse_split_name, name.split("/")[:-1]), ""),
            )
        )
    rows = [item for class_list in class_lists.values() for item in class_list.select_object_rows().items()]
    numbered_values = range(1, VOID_VALUE + 1) if options.by_class else ()
    values = {format_numbered_name(value): value for value in numbered_values} | {
        row.name: value for value, row in rows
    }
    notes = [note for class_list in class_lists.values() for note in class_list.notes]
    if any("simple segmentation" in file.stem.casefold() for file in files):
        notes.append("ilastik numbers its classes from 1 and marks none as background, so each one was imported.")
    return ParsedAnnotations(
        entries,
        {row.name: row.colour for _, row in rows},
        files,
        {name: create_fields(format_name, value=value) for name, value in values.items()},
        notes=notes,
    )


def _read_legend(file: Path, class_list: ClassList | None, is_colour: bool) -> _Legend:
    """Return the legend in the metadata of `file`, or else in its own CSV file, or else in `class_list`."""
    if text := writers.read_legend(file):
        if isinstance(legend := json.loads(text), list):
            return _Legend(dict(enumerate(legend, 1)), {})
        names, numbers = ({int(value): item for value, item in legend[key].items()} for key in ("names", "numbers"))
        return _Legend(
            names, numbers, void_values=[VOID_VALUE] * bool(legend["void"]), track_ids=dict(legend.get("tracks", {}))
        )
    own_list_path = file.with_name(f"{naming.strip_label_affixes(file.stem)}_classes.csv")
    class_list = read_class_list(own_list_path) if own_list_path.exists() else class_list
    void_value = VOID_COLOUR if is_colour else VOID_VALUE
    if class_list is None:
        return _Legend({}, {}, void_values=[void_value] * uses_void_value(file))
    pixels = {value: row.colour if is_colour else value for value, row in class_list.rows.items()}
    rows = class_list.select_object_rows()
    names = {pixel: row.name for value, row in rows.items() if (pixel := pixels[value]) is not None}
    background_values, void_values = (
        [pixel for value in values if (pixel := pixels.get(value))]
        for values in (class_list.find_background_values(), class_list.find_void_values())
    )
    return _Legend(names, {}, background_values, [*void_values, *[void_value] * (void_value not in names)])


def _read_objects(
    format_name: str,
    file: Path,
    class_list: ClassList | None,
    by_class: bool,
    image_shape: ImageShape,
    warnings: list[str],
) -> list[ClassMask]:
    """Return an object for each non-zero value of the label image `file`, and an empty one that carries its void."""
    values, is_colour, is_binarised = read_label_image(file, image_shape)
    warnings += ["a mask with JPEG noise was binarised at 128"] * is_binarised
    with prefix_errors(file):
        masks = split_labels_into_masks(values, _MAX_OBJECTS, DecodeBudget([file]).charge_labels)
        legend = _read_legend(file, class_list, is_colour)
        if list(masks) == [VOID_VALUE] and list(legend.names) == [1] and not writers.read_legend(file):
            legend = _Legend({VOID_VALUE: legend.names[1]}, {})  # A black and white mask of the only class.
        void_masks = [masks.pop(value) for value in legend.void_values if value in masks]
        masks = {value: mask for value, mask in masks.items() if value not in legend.background_values}
        keeps_values = not is_colour and list(masks) != list(range(1, len(masks) + 1))
        objects = []
        for value, mask in masks.items():
            numbered_name = f"#{value & 0xFFFFFF:06x}" if is_colour else format_numbered_name(value)
            if class_list and value not in legend.names:
                warnings.append(f"the class list has no name for {numbered_name}")
            name = parse_text(legend.names.get(value, numbered_name if by_class else DEFAULT_CLASS_NAME), "class name")
            fields = create_fields(format_name, value=value) if keeps_values else EMPTY_JSON
            number, track_id = int(legend.numbers.get(value, value)), parse_track_id(legend.track_ids.get(str(value)))
            objects.append(ClassMask(mask, name, number, track_id=track_id, source_fields=fields))
    if void_masks:
        warnings.append("void pixels are in no object, and are kept for an export as masks")
        objects.append(create_void_object(format_name, image_shape, void=Mask.from_union(void_masks)))
    return objects
