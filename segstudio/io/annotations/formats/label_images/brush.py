"""Label Studio's brush export: a PNG or NumPy file for each region, named after its task and not its image."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from segstudio.core.labels import split_labels_into_masks
from segstudio.io.annotations.base import ClassMask, ImageShape, ImportEntry, ParsedAnnotations
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import FileProbe, prefix_errors
from segstudio.io.labels.naming import BRUSH_STEM_PATTERN
from segstudio.io.labels.reader import read_label_values


def read_brush_export(files: Sequence[Path]) -> ParsedAnnotations:
    """Return an entry for each task in `files`, with the regions of its latest annotation.

    The image names come from a JSON export of the tasks in the same directory. Otherwise they are the task ids.
    """
    regions = defaultdict[int, dict[int, dict[Path, str]]](dict)
    # A region may be there both as PNG and as an array.
    for file in {file.stem: file for file in files}.values():
        if match := BRUSH_STEM_PATTERN.fullmatch(file.stem):
            regions[int(match["task"])].setdefault(int(match["annotation"]), {})[file] = match["label"]
    image_names = _read_task_images(files[0].parent)
    entries = []
    notes = []
    for task, annotations in regions.items():
        class_names = annotations[max(annotations)]
        names = [*image_names.get(task, ()), f"task-{task}", str(task)]
        entries.append(ImportEntry(names, str(next(iter(class_names))), None, partial(_read_regions, class_names)))
        if len(annotations) > 1:
            notes.append(f"Task {task} has {len(annotations)} annotations, and only the latest was read.")
    if regions.keys() - image_names.keys():
        notes.append("Label Studio's masks name only their task. Put its JSON export beside them to match the images.")
    return ParsedAnnotations(entries, {}, files, notes=notes)


def _read_task_images(directory: Path) -> dict[int, list[str]]:
    """Return the candidate image names of each task in the JSON or JSON-MIN exports in `directory`."""
    image_names = {}
    for path in sorted(directory.glob("[!.]*.json")):
        tasks = FileProbe(path).json
        with prefix_errors(path):
            for task in tasks if isinstance(tasks, list) else ():
                data = task.get("data", task)
                values = [data["image"]] if "image" in data else data.values()
                image_names[task["id"]] = [value for value in values if isinstance(value, str)]
    return image_names


def _read_regions(class_names: dict[Path, str], image_shape: ImageShape, _: list[str]) -> list[ClassMask]:
    """Return an object for each file in `class_names`. Its values are the brush's opacity, which fades at the edge."""
    budget = DecodeBudget(class_names)
    objects = []
    for number, (file, class_name) in enumerate(class_names.items(), 1):
        opacity, _is_colour = read_label_values(file, image_shape)
        with prefix_errors(file):
            masks = split_labels_into_masks((opacity > opacity.max() / 2).view("u1"), 1, budget.charge_labels)
        objects += [ClassMask(mask, class_name, number) for mask in masks.values()]
    return objects
