"""The registry of annotation formats, and detecting the format of a file or a directory."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from segstudio.core.errors import AnnotationError
from segstudio.core.registry import Registry
from segstudio.io.annotations.base import AnnotationFormat, ParsedAnnotations, ReadOptions
from segstudio.io.annotations.file_probe import FileProbe
from segstudio.io.annotations.plugin_format import prepare_plugin_format
from segstudio.io.filesystem.directories import list_files
from segstudio.io.filesystem.transaction import check_export_complete
from segstudio.io.labels.naming import select_label_names


def _import_formats() -> dict[str, AnnotationFormat]:
    from segstudio.io.annotations.formats import coco, cvat, davis, geojson, imagej, label_images, labelme, voc, yolo

    return {
        "coco": coco.FORMAT,
        "yolo": yolo.FORMAT,
        "voc": voc.FORMAT,
        **label_images.FORMATS,
        "labelme": labelme.FORMAT,
        "geojson": geojson.FORMAT,
        "imagej": imagej.FORMAT,
        "cvat": cvat.FORMAT,
        "davis": davis.FORMAT,
    }


ANNOTATION_FORMATS = Registry[AnnotationFormat]("segstudio.annotation_formats", _import_formats, prepare_plugin_format)

_INDEX_NAME_PATTERN = re.compile(
    r"(instances|_?annotations?|coco)([._-].*)?\.json|[^.].*[._-]coco\.json|annotations\.xml|data(set)?\.ya?ml",
    re.IGNORECASE,
)
"""Matches the conventional names of files that describe a whole COCO, CVAT or YOLO data set."""


def find_annotation_format(name: str) -> AnnotationFormat:
    """Return the format `name`, or raise ParameterError."""
    return ANNOTATION_FORMATS.find(name, "format")


def list_annotation_suffixes(formats: Mapping[str, AnnotationFormat] = ANNOTATION_FORMATS) -> list[str]:
    """Return the file suffixes of all `formats`."""
    return list(dict.fromkeys(suffix for format in formats.values() for suffix in format.suffixes))


def find_annotation_file(directory: Path) -> Path | None:
    """Return the only file in `directory` or its `annotations` subdirectory that is named like a data set's index.

    Return None if there are none or several. No file is opened.
    """
    paths: list[Path] = []
    for parent in (directory, directory / "annotations"):
        with suppress(OSError), os.scandir(parent) as entries:
            paths += [Path(entry) for entry in entries if _INDEX_NAME_PATTERN.fullmatch(entry.name) and entry.is_file()]
    return paths[0] if len(paths) == 1 else None


def read_annotations(
    path: Path, format: str | None, options: ReadOptions = ReadOptions()
) -> tuple[str, ParsedAnnotations]:
    """Parse `path` in `format`, or in the detected format. Return that format's name, and the annotations."""
    if not path.exists():
        raise AnnotationError(f"{path} does not exist. Check its name and folder.")
    check_export_complete(path)
    format = format or detect_format(path)
    annotations = find_annotation_format(format).read(path, options) if format else None
    if not (format and annotations and annotations.entries):
        titles = ", ".join(ANNOTATION_FORMATS[name].title for name in ([format] if format else ANNOTATION_FORMATS))
        raise AnnotationError(f"{path} holds no annotations in {'the format' if format else 'any of'}: {titles}.")
    return format, annotations


def detect_format(path: Path, formats: Mapping[str, AnnotationFormat] = ANNOTATION_FORMATS) -> str | None:
    """Return the name of the format of a file or directory. Raise AnnotationError if a directory holds several."""
    return _detect_directory_format(path, formats) if path.is_dir() else _detect_file_format(FileProbe(path), formats)


def _detect_file_format(file: FileProbe, formats: Mapping[str, AnnotationFormat]) -> str | None:
    """Try the formats that inspect a file before those that accept it by its suffix alone."""
    ordered = sorted(formats.items(), key=lambda item: item[1].detect is None)
    return next((name for name, format in ordered if _accepts_file(format, file)), None)


def _detect_directory_format(directory: Path, formats: Mapping[str, AnnotationFormat]) -> str | None:
    """Count label images last, since those files may be the images that the annotations describe."""
    files = [FileProbe(directory / name) for name in list_files(directory, list_annotation_suffixes(formats))]
    format_names = set[str]()
    label_files = dict[str, str]()
    for name, format in formats.items():
        candidates = [file for file in files if _has_suffix(format, file)]
        if format.is_label_image:
            label_files |= {file.path.relative_to(directory).as_posix(): name for file in candidates}
        elif _accepts_directory(format, directory, candidates):
            format_names.add(name)
    if not format_names:
        format_names = {label_files[file_name] for file_name in select_label_names(list(label_files))}
    if len(format_names) > 1:
        joined_names = ", ".join(sorted(format_names))
        raise AnnotationError(f"{directory} holds annotations in several formats: {joined_names}. Specify the format.")
    return format_names.pop() if format_names else None


def _has_suffix(format: AnnotationFormat, file: FileProbe) -> bool:
    return file.path.name.lower().endswith(format.suffixes)


def _accepts_file(format: AnnotationFormat, file: FileProbe) -> bool:
    return _has_suffix(format, file) and (format.detect is None or format.detect(file))


def _accepts_directory(format: AnnotationFormat, directory: Path, files: Sequence[FileProbe]) -> bool:
    if format.detect_directory:
        return format.detect_directory(directory, files)
    first_files = {(file.path.parent, file.path.suffix.lower()): file for file in reversed(files)}
    return any(_accepts_file(format, file) for file in first_files.values())
