"""Reading a YOLO data set in the layouts of Ultralytics, Roboflow, CVAT, Darknet and Label Studio."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from segstudio.core.json_object import JsonObject
from segstudio.core.text_format import format_count
from segstudio.io.annotations.base import ImportEntry, ParsedAnnotations, ReadOptions, join_relative_path
from segstudio.io.annotations.file_probe import FileProbe, prefix_errors
from segstudio.io.annotations.formats.yolo.class_lists import (
    MAX_CLASS_COUNT,
    ClassList,
    find_class_list,
    find_data_set_directory,
    is_class_list_name,
    read_class_list,
)
from segstudio.io.annotations.formats.yolo.label_lines import LabelDecoder, wrap_fields
from segstudio.io.annotations.formats.yolo.negatives import list_negative_images
from segstudio.io.annotations.formats.yolo.splits import SplitIndex, parse_yolo_split_name, split_path
from segstudio.io.annotations.parsing import list_annotation_files

_LABEL_LINE_PATTERN = re.compile(rb"\W*(\d[\d.e+]*(\s+[-\d.][-+\d.,e]*){4}|\d+[ \t]+0\.\d+\s*$)|\s*\Z", re.MULTILINE)
_NON_LABEL_STEM_PATTERN = re.compile(r"classes|labels|readme.*|licen[cs]e", re.IGNORECASE)


def detect_directory(directory: Path, files: Sequence[FileProbe]) -> bool:
    """Return whether one of `files` in `directory` is a label file."""
    text_paths = (file.path for file in files if file.path.suffix == ".txt")
    return any(_is_label_file(path) for path in text_paths if "ImageSets" not in path.relative_to(directory).parts)


def read_annotations(path: Path, options: ReadOptions) -> ParsedAnnotations:
    """Return an entry for each label file of `path`: a directory, a label file or a class list.

    A listed image without a label file gets an entry without objects.
    The paths in data.yaml are not followed. Label files are searched for in its directory and subdirectories.
    """
    is_class_list = is_class_list_name(path) and not path.is_dir()
    root = path.parent if is_class_list else path
    class_list_path = options.class_list_path or (path if is_class_list else None)
    absolute_root = _get_absolute_path(root)
    class_list = read_class_list(class_list_path) if class_list_path else find_class_list(absolute_root)
    split_paths = class_list.split_paths if class_list else ()
    list_names = {name for _, value in split_paths for name in split_path(value)[-1:]}
    label_files = _list_label_files(root, list_names, class_list)
    data_set_directory = _find_top_directory(absolute_root, class_list)
    list_paths = _find_list_files(data_set_directory, list_names)
    split_index = SplitIndex(split_paths, list_paths)

    fields = class_list.fields if class_list else {}
    class_names = _deduplicate_names(class_list.names) if class_list else None
    decoder = LabelDecoder([file for file, _ in label_files], class_names, fields.get("keypoint_shape") or ())
    entries = [
        ImportEntry(
            _list_image_names(parts),
            str(file),
            None,
            partial(decoder.read_objects, file),
            split=split_index.find_split(
                _get_absolute_path(file).relative_to(data_set_directory).with_suffix("").as_posix()
            ),
        )
        for file, parts in label_files
    ]
    label_paths = [_get_absolute_path(file) for file, _ in label_files]
    negative_images = (
        list_negative_images(data_set_directory, class_list, list_paths, label_paths) if root.is_dir() else []
    )
    entries += [
        ImportEntry(
            _list_image_names((*file.parent.relative_to(absolute_root).parts, image_name)),
            str(file),
            None,
            lambda *_: [],
            split=split_index.find_split(file.relative_to(data_set_directory).with_suffix("").as_posix()),
        )
        for file, image_name in negative_images
        if file.is_relative_to(absolute_root)
    ]
    negative_count = len(entries) - len(label_files)
    negative_note = f"Without a label file, so taken as empty: {format_count(negative_count, 'image')}."
    if class_names is None:
        indices = sorted(index for index in decoder.summary.class_indices if 0 <= index < MAX_CLASS_COUNT)
        class_names = {index: f"class {index}" for index in indices}
    return ParsedAnnotations(
        entries,
        dict.fromkeys(class_names.values()),
        class_fields=_create_class_fields(class_names, class_list.names if class_list else class_names),
        source_fields=wrap_fields(fields),
        notes=[
            f"The class names are from {class_list.path}."
            if class_list
            else 'The data set has no class list, so class N is named "class N". Choose a class list to name them.',
            *[negative_note] * bool(negative_count),
        ],
    )


def _get_absolute_path(path: Path) -> Path:
    """Return `path` without "..". Symbolic links stay, since a linked directory belongs to the linking data set."""
    return Path(os.path.normpath(path.absolute()))


def _is_label_file(file: Path) -> bool:
    """Return whether `file` is a label file, and not an image list, a README or other text.

    An empty file qualifies only below a directory named `labels`.
    """
    if not file.is_file():
        return False
    with prefix_errors(file), file.open("rb") as stream:
        prefix = stream.read(1000)
    return bool(_LABEL_LINE_PATTERN.match(prefix)) and (bool(prefix.strip()) or "labels" in file.absolute().parts[-4:])


def _is_list_name(file: Path, list_names: set[str]) -> bool:
    return file.name in list_names or bool(parse_yolo_split_name(file.stem))


def _list_label_files(
    root: Path, list_names: set[str], class_list: ClassList | None
) -> list[tuple[Path, tuple[str, ...]]]:
    """Return the label files of `root`, each with the components of its relative stem."""
    class_list_name = class_list.path.name if class_list else None
    files = [
        (file, PurePosixPath(stem).parts)
        for file, stem in list_annotation_files(root, (".txt",))
        if not (
            _NON_LABEL_STEM_PATTERN.fullmatch(file.stem)
            or _is_list_name(file, list_names)
            or file.name == class_list_name
        )
        or _is_label_file(file)
    ]
    return [(file, parts) for file, parts in files if "labels" in parts[:-1]] or files


def _find_top_directory(root: Path, class_list: ClassList | None) -> Path:
    """Return the directory at or above the absolute `root` that contains all splits of its data set."""
    directory = find_data_set_directory(root if root.is_dir() else root.parent)
    if class_list and (class_list_directory := _get_absolute_path(class_list.path).parent) in directory.parents:
        is_base = directory.name in split_path(class_list.base_path)[-1:]
        if not is_base and class_list_directory in directory.parents[:2]:
            return class_list_directory
    is_split_directory = parse_yolo_split_name(directory.name) and not (class_list and class_list.split_paths)
    return directory.parent if is_split_directory else directory


def _find_list_files(directory: Path, list_names: set[str]) -> list[Path]:
    """Return the files in `directory` and its subdirectories that list the images of a split."""
    files = sorted([*directory.glob("*.txt"), *directory.glob("*/*.txt")])
    return [file for file in files if _is_list_name(file, list_names) and file.is_file() and not _is_label_file(file)]


def _list_image_names(parts: tuple[str, ...]) -> list[str]:
    """Return the candidate stems of the image for the label file with the stem components `parts`."""
    prefix_length = parts.index("labels") + 1 if "labels" in parts[:-1] else 0
    sibling_parts = (*parts[: max(prefix_length - 1, 0)], "images", *parts[prefix_length:])
    relative_parts = parts[prefix_length:]
    if prefix_length and parts[0] == "images":
        return [join_relative_path(*sibling_parts[1:]), join_relative_path(*relative_parts)]
    return [join_relative_path(*relative_parts), join_relative_path(*sibling_parts)]


def _deduplicate_names(names: Mapping[int, str]) -> dict[int, str]:
    """Return `names` with the index appended to each repeated name, so that the classes stay distinct."""
    first_indices = {name: index for index, name in reversed(list(names.items()))}
    return {index: name if first_indices[name] == index else f"{name} ({index})" for index, name in names.items()}


def _create_class_fields(names: Mapping[int, str], original_names: Mapping[int, str]) -> dict[str, JsonObject]:
    return {
        name: wrap_fields({"index": index} | ({} if name == original_names[index] else {"name": original_names[index]}))
        for index, name in names.items()
        if 0 <= index < MAX_CLASS_COUNT
    }
