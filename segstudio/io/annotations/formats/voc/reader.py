"""Reading VOC class and object masks."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from segstudio.core.errors import AnnotationError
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
from segstudio.io.annotations.class_lists import BACKGROUND, ClassList, ClassRow, find_class_list, read_class_list
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.formats.voc import layout
from segstudio.io.annotations.formats.voc.layout import COLOUR_COUNT, FORMAT_NAME, PALETTE
from segstudio.io.annotations.label_values import create_fields, create_void_object, format_numbered_name, get_field
from segstudio.io.annotations.parsing import list_annotation_files
from segstudio.io.labels import writers
from segstudio.io.labels.reader import read_label_values
from segstudio.io.labels.void import VOID_COLOUR, VOID_VALUE

_MAX_OBJECTS = 2**16
_PALETTE_INDICES = {colour: index for index, colour in enumerate(PALETTE)}


class _ClassTable:
    """The meaning of each value and colour in a data set's class masks.

    If `class_list` states colours, pixels are identified by colour, as in CVAT, and otherwise by their palette index.
    `palette` supplies the colours that it does not state.
    """

    def __init__(self, class_list: ClassList, palette: list[int]) -> None:
        self.class_list = class_list
        self.background_values = set(class_list.find_background_values())
        self.void_values = set(class_list.find_void_values())
        self.has_colours = class_list.has_colours
        self.colours = {
            value: palette[value % len(palette)] if row.colour is None else row.colour
            for value, row in class_list.rows.items()
        }
        self._values_by_colour: dict[int, list[int]] = {}
        for value, colour in self.colours.items():
            self._values_by_colour.setdefault(colour, []).append(value)

    def resolve_pixel(self, pixel: int, is_colour: bool) -> int | None:
        """Return the class value of a mask's `pixel`: -1 for an undeclared background, and None for void."""
        values = self._values_by_colour.get(pixel, []) if is_colour else [pixel] * (pixel in self.class_list.rows)
        if len(values) == 1 or (values and self.background_values.issuperset(values)):
            return None if values[0] in self.void_values else values[0]
        if not values and pixel in (0, VOID_COLOUR if is_colour else VOID_VALUE):
            return None if pixel else -1
        list_name = self.class_list.path.name if self.class_list.path else "the VOC palette"
        if not is_colour:
            raise AnnotationError(f"the value {pixel} is not among the {len(self.colours)} classes of {list_name}.")
        reason = "is given to several classes in" if values else "is not in"
        raise AnnotationError(f"the colour {','.join(map(str, pixel.to_bytes(3)))} {reason} {list_name}.")


def read_annotations(path: Path, options: ReadOptions) -> ParsedAnnotations:
    """Return an entry for each class mask of the data set at `path`."""
    if (root := layout.find_root(path)) is None:
        raise AnnotationError(f"{path} has no folder {layout.CLASS_DIRECTORY}, so it is not a set of VOC masks.")
    files = list(list_annotation_files(layout.find_mask_directory(root, layout.CLASS_DIRECTORY), (".png",)))
    class_list = read_class_list(options.class_list_path) if options.class_list_path else find_class_list(root)
    is_declared = class_list is not None or layout.is_standard_data_set(root, [stem for _, stem in files])
    class_list = class_list or _create_default_class_list(root, is_declared)
    palette = writers.read_png_palette(files[0][0]) if files else []
    table = _ClassTable(class_list, [*palette, *PALETTE[len(palette) :]])
    object_directory = layout.find_mask_directory(root, layout.OBJECT_DIRECTORY)
    image_sets = layout.read_image_sets(root)
    entries = []
    for file, stem in files:
        split, *other_sets = image_sets.get(stem) or [""]
        entries.append(
            ImportEntry(
                [stem],
                str(file),
                None,
                partial(_read_objects, file, object_directory / f"{stem}.png", table),
                split="" if split == layout.DEFAULT_IMAGE_SET else split,
                source_fields=create_fields(FORMAT_NAME, image_sets=[split, *other_sets]) if other_sets else EMPTY_JSON,
            )
        )
    rows = class_list.select_object_rows()
    # An undeclared class gets its colour from the project, so the mask's own is carried.
    class_fields = {
        row.name: create_fields(
            FORMAT_NAME, value=value, details=row.details, **({} if is_declared else {"colour": table.colours[value]})
        )
        for value, row in rows.items()
    }
    special_rows = {
        role: [value, class_list.rows[value].name, table.colours[value]]
        for role, values in (("background", table.background_values), ("void", table.void_values))
        for value in sorted(values & class_list.rows.keys())[:1]
    }
    return ParsedAnnotations(
        entries,
        {row.name: table.colours[value] for value, row in rows.items() if is_declared},
        [file for directory in root.glob("Segmentation*/") for file in directory.rglob("*.*")],
        class_fields,
        create_fields(FORMAT_NAME, class_list=class_list.path and class_list.path.name, **special_rows),
        class_list.notes,
    )


def _create_default_class_list(root: Path, is_standard: bool) -> ClassList:
    """Return the classes of a data set without a class list: those of PASCAL VOC if `is_standard`, or else numbers."""
    if is_standard:
        names = layout.STANDARD_CLASSES
        note = f"{root} has no class list and the file names of PASCAL VOC, so its 20 class names were used."
    else:
        names = [BACKGROUND, *map(format_numbered_name, range(1, VOID_VALUE))]
        note = f"{root} has no labelmap.txt or class_names.txt, so the classes are named by their pixel values."
    return ClassList(dict(enumerate(map(ClassRow, names))), None, (note,))


def _read_objects(
    class_file: Path, object_file: Path, table: _ClassTable, image_shape: ImageShape, warnings: list[str]
) -> list[ClassMask]:
    """Return the objects in `class_file` and, if it exists, `object_file`, and an empty one that carries their void."""
    class_pixels, is_colour = read_label_values(class_file, image_shape, table.has_colours)
    object_pixels, has_object_colours = (
        read_label_values(object_file, image_shape) if object_file.exists() else (np.zeros((1, 1), np.int32), False)
    )
    is_object_void = object_pixels == (VOID_COLOUR if has_object_colours else VOID_VALUE)
    # Give each combination of class and object its own label.
    pair_labels = class_pixels.astype(np.int64) * COLOUR_COUNT + np.where(is_object_void, 0, object_pixels) + 1
    objects = []
    void_masks = []
    with prefix_errors(class_file):
        masks = split_labels_into_masks(
            pair_labels, _MAX_OBJECTS, DecodeBudget([class_file, object_file]).charge_labels
        )
        numbers = json.loads(writers.read_legend(object_file) or "{}")
        for pair_label, mask in masks.items():
            pixel, object_pixel = divmod(pair_label - 1, COLOUR_COUNT)
            if (value := table.resolve_pixel(pixel, is_colour)) is None:
                void_masks.append(mask)
            elif value in table.class_list.rows:
                name = table.class_list.rows[value].name
                if value not in table.background_values:
                    index = _PALETTE_INDICES.get(object_pixel, object_pixel) if has_object_colours else object_pixel
                    fields = create_fields(FORMAT_NAME, value=index) if 0 < index < VOID_VALUE else EMPTY_JSON
                    number = int(numbers.get(str(index), index or VOID_VALUE))
                    objects.append(ClassMask(mask, name or DEFAULT_CLASS_NAME, number, source_fields=fields))
                elif BACKGROUND not in name.casefold() and not object_pixel:
                    warnings.append(f"the class {name} is black, and was taken for the background")
    objects.sort(key=lambda class_mask: class_mask.number)
    if [get_field(class_mask.source_fields, "value") for class_mask in objects] == list(range(1, len(objects) + 1)):
        objects = [class_mask._replace(source_fields=EMPTY_JSON) for class_mask in objects]
    if void_masks or is_object_void.any():
        warnings.append("void pixels are in no object, and are kept for an export as masks")
        void_mask = Mask.from_union(void_masks)
        objects.append(
            create_void_object(FORMAT_NAME, image_shape, void=void_mask, object_void=Mask.from_array(is_object_void))
        )
    return objects
