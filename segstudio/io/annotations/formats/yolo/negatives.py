"""Finding a YOLO data set's images that have no label file, which Ultralytics trains on as background images."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from pathlib import Path

from segstudio.io.annotations.formats.yolo.class_lists import ClassList
from segstudio.io.annotations.formats.yolo.splits import PathParts, read_image_list, split_path
from segstudio.io.filesystem.directories import list_files
from segstudio.io.labels.naming import exclude_renderings

_IMAGE_SUFFIXES = (".avif", ".bmp", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_MAX_PATH_DEPTH = 32


def list_negative_images(
    directory: Path, class_list: ClassList | None, list_paths: Sequence[Path], label_paths: Collection[Path]
) -> list[tuple[Path, str]]:
    """Return the missing label file and the file name of each negative image below the absolute `directory`.

    An image belongs to the data set if `class_list` declares its directory or its list file. Without declarations, all
    of `list_paths` count. A directory or list with no label file in `label_paths` is unlabelled, and has no negatives.
    """
    if not list_paths and not (class_list and class_list.split_paths):
        return []
    names = exclude_renderings(list(list_files(directory, _IMAGE_SUFFIXES, on_error=lambda _: None)))
    expected_paths = {
        parts: _derive_label_path(directory, parts) for parts in (tuple(name.split("/")) for name in names)
    }
    label_keys = {str(path).casefold() for path in label_paths}
    labelled_images = {parts for parts, path in expected_paths.items() if str(path).casefold() in label_keys}
    member_images = set[PathParts]()
    for images in _iterate_image_sets(expected_paths, class_list, list_paths):
        if not labelled_images.isdisjoint(images):
            member_images.update(images)
    member_images -= labelled_images
    return [(path, parts[-1]) for parts, path in expected_paths.items() if parts in member_images and not path.exists()]


def _derive_label_path(directory: Path, image_parts: PathParts) -> Path:
    """Return the label file of `image_parts` in `directory`: the last `images` directory becomes `labels`."""
    parts = list(image_parts)
    if "images" in parts:
        parts[-1 - parts[::-1].index("images")] = "labels"
    return directory.joinpath(*parts).with_suffix(".txt")


def _iterate_image_sets(
    images: Collection[PathParts], class_list: ClassList | None, list_paths: Sequence[Path]
) -> Iterator[list[PathParts]]:
    """Yield those of `images` that are in each declared directory, and those that each list file names."""
    images_by_directory: dict[PathParts, list[PathParts]] = defaultdict(list)
    for parts in images:
        for stop in range(1, len(parts)):
            images_by_directory[parts[:stop]].append(parts)
    declared_paths = (
        {split_path(f"{class_list.base_path}/{path}") for _, path in class_list.split_paths} if class_list else set()
    )
    for declared_directory in {_find_longest_suffix(parts, images_by_directory) for parts in declared_paths}:
        yield images_by_directory.get(declared_directory, [])
    declared_names = {name for parts in declared_paths for name in parts[-1:]}
    for path in list_paths:
        if not declared_paths or path.name in declared_names:
            # Ultralytics resolves a line that begins with "./" against the directory of the list file.
            lines = (f"{path.parent}/{line}" if line.startswith("./") else line for line in read_image_list(path))
            yield [parts for line in lines if (parts := _find_longest_suffix(split_path(line.strip()), images))]


def _find_longest_suffix(parts: PathParts, known_paths: Container[PathParts]) -> PathParts:
    """Return the longest suffix of `parts` in `known_paths`, or (). A declared path may begin on another computer."""
    suffixes = (parts[start:] for start in range(max(len(parts) - _MAX_PATH_DEPTH, 0), len(parts)))
    return next((suffix for suffix in suffixes if suffix in known_paths), ())
