"""Finding the images in a directory, and pairing them with ground-truth label files."""

from collections.abc import Iterator, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import SegStudioError
from segstudio.io.filesystem.directories import ListingErrorHandler, UnreadableDirectoryError, list_files
from segstudio.io.images.registry import (
    has_video_suffix,
    is_image_directory,
    is_ordinary_directory,
    list_image_suffixes,
)
from segstudio.io.labels.naming import exclude_renderings, strip_label_affixes
from segstudio.io.labels.reader import list_label_suffixes
from segstudio.io.labels.writers import is_method_result
from segstudio.services.datasets.mask_filter import MaskFilter
from segstudio.services.datasets.pairing import pair_by_stem

_UNSUPPORTED_SUFFIXES = (".dng", ".exr", ".jp2", ".jxl", ".pgm", ".ppm", ".psd")
_LIVE_PHOTO_SUFFIXES = (".HEIC", ".heic", ".JPG", ".jpg", ".JPEG", ".jpeg")
_TRUTH_DIRECTORIES = ("groundTruth", "labels", "masks", "truth")


class MissingTruthError(SegStudioError):
    """None of the images has ground truth."""


class LabelledImages(NamedTuple):
    """The images of a dataset, split by whether they have ground truth."""

    pairs: dict[Path, Path]
    """The ground-truth file of each image."""
    unlabelled: list[Path]


def list_image_names(
    directory: Path, recursive: bool = True, on_error: ListingErrorHandler | None = None
) -> Iterator[str]:
    """Yield the relative paths of the images in `directory` in natural order, except hidden files and their masks.

    A subdirectory that is one image, such as an OME-Zarr store, is listed in place of its contents.
    """
    suffixes = list_image_suffixes()
    # The listing below reports the unreadable directories.
    mask_filter = MaskFilter(lambda: list_files(directory, suffixes, recursive, lambda _: None, is_image_directory))
    names = list_files(directory, suffixes, recursive, on_error, is_image_directory)
    return (name for name in names if not (mask_filter.is_derived(name) or _is_live_photo_clip(directory, name)))


def split_batch_names(directory: Path, on_error: ListingErrorHandler | None = None) -> tuple[list[str], list[str]]:
    """Return the names in `directory` that a batch takes, and those of the videos that it omits.

    Videos are omitted if there are other images, since one clip can have more frames than there are photographs.
    """
    names = list(list_image_names(directory, on_error=on_error))
    still_names = [name for name in names if not has_video_suffix(name)]
    return (still_names, list(filter(has_video_suffix, names))) if still_names else (names, [])


def list_images(directory: Path, on_error: ListingErrorHandler | None = None) -> list[Path]:
    """Return the sorted paths of the images in `directory` and its subdirectories."""
    return sorted(directory / name for name in list_image_names(directory, on_error=on_error))


def list_skipped_images(directory: Path, on_error: ListingErrorHandler | None = None) -> list[Path]:
    """Return the image files in `directory` that `list_images` omits: masks, renderings and unsupported formats."""
    candidates = _list_paths(directory, (*list_image_suffixes(), *_UNSUPPORTED_SUFFIXES), on_error)
    return sorted(set(candidates) - set(list_images(directory, on_error)))


def list_label_files(
    directory: Path, on_error: ListingErrorHandler | None = None, suffixes: Sequence[str] = ()
) -> list[Path]:
    """Return the files in `directory` whose paths mark them as labels, or all possible label files if none does.

    `suffixes` defaults to those of every kind of label file.
    """
    files = _list_label_candidates(directory, suffixes or list_label_suffixes(), on_error)
    return [path for path in files if _is_label_path(path, directory)] or files


def list_truth_files(directory: Path, suffixes: Sequence[str] = ()) -> list[Path]:
    """Return `list_label_files` without the methods' results, unless there is nothing else."""
    paths = list_label_files(directory, suffixes=suffixes)
    return list(filterfalse(is_method_result, paths)) or paths


def find_labelled_images(source: Path, truth: Path | None = None) -> LabelledImages:
    """Pair the images in the file or directory `source` with the label files in `truth`.

    Without `truth`, label files are searched for among the images, and in parallel directories such as `masks`, and
    methods' results are omitted. Raise SegStudioError if a path does not exist or no image has ground truth.
    """
    for path in filter(None, (source, truth)):
        if not path.exists():
            raise SegStudioError(f"{path} does not exist. Check its name and folder.")
    is_directory = is_ordinary_directory(source)
    directory = source if is_directory else source.parent
    # An unreadable directory beside a single image matters only if its ground truth is not found elsewhere.
    listing_errors: list[UnreadableDirectoryError] = []
    on_error = None if is_directory else listing_errors.append
    result_paths: set[Path] = set()
    if truth:
        truth_paths = list_truth_files(truth) if truth.is_dir() else [truth]
    else:
        truth_paths = [
            path
            for path in _list_label_candidates(directory, list_label_suffixes(), on_error)
            if _is_label_path(path, directory)
        ]
        truth_paths += [
            path
            for parallel_directory in _find_parallel_directories(directory)
            for path in list_label_files(parallel_directory, on_error)
        ]
        result_paths.update(filter(is_method_result, truth_paths))
        truth_paths = [path for path in truth_paths if path not in result_paths]
    images = [path for path in list_images(source) if not _is_label_path(path, source)] if is_directory else [source]
    if not images:
        raise SegStudioError(f"There are no images in {source}.")
    if truth and not truth.is_dir() and not is_directory:
        return LabelledImages({source: truth}, [])
    pairs = pair_by_stem(images, truth_paths)
    if not pairs and listing_errors:
        raise listing_errors[0]
    if not pairs:
        raise MissingTruthError(
            f"No image in {source} has ground truth{f' in {truth}' if truth else ''}. For {images[0].name} that is a "
            f"file such as {images[0].stem}_labels.png, {images[0].stem}.mat or masks/{images[0].stem}.png."
            + (
                f" {min(result_paths)} is a method's result: name it or its folder as the truth."
                if result_paths
                else ""
            )
        )
    used_truth_paths = {path.resolve() for path in pairs.values()}
    unlabelled = [image for image in images if image not in pairs and image.resolve() not in used_truth_paths]
    return LabelledImages(pairs, unlabelled)


def _is_live_photo_clip(directory: Path, name: str) -> bool:
    """Return whether `name` is the MOV of a Live Photo, which would make the stem of its photograph ambiguous."""
    if not name.lower().endswith(".mov"):
        return False
    return any((directory / name).with_suffix(suffix).exists() for suffix in _LIVE_PHOTO_SUFFIXES)


def _is_label_path(path: Path, directory: Path) -> bool:
    """Return whether the name of `path`, or of one of its directories below `directory`, marks it as a label file."""
    directory_names = {part.lower() for part in path.parent.relative_to(directory).parts}
    is_in_truth_directory = any(name.lower() in directory_names for name in _TRUTH_DIRECTORIES)
    return is_in_truth_directory or path.suffix.lower() == ".mat" or strip_label_affixes(path.stem) != path.stem


def _find_parallel_directories(directory: Path) -> list[Path]:
    """Return the label directories parallel to `directory`: `masks` for `images`, `masks/train` for `images/train`."""
    directory = directory.absolute()
    locations = [(directory.parent, ""), (directory.parent.parent, directory.name)]
    return [
        parallel_directory
        for root, subdirectory in locations
        for name in _TRUTH_DIRECTORIES
        if (parallel_directory := root / name / subdirectory).is_dir()
    ]


def _list_label_candidates(
    directory: Path, suffixes: Sequence[str], on_error: ListingErrorHandler | None
) -> list[Path]:
    return [
        directory / name
        for name in exclude_renderings(sorted(list_files(directory, suffixes, on_error=on_error), key=Path))
    ]


def _list_paths(directory: Path, suffixes: Sequence[str], on_error: ListingErrorHandler | None) -> list[Path]:
    return sorted(directory / name for name in list_files(directory, suffixes, True, on_error, is_image_directory))
