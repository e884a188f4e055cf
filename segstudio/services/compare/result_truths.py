"""Finding and reading the ground truth of result files, which are scored without their images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segstudio.core.arrays import Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.records import ImageKey
from segstudio.io.annotations.base import PLANE_STEM_PATTERN, ImportEntry
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, read_annotations
from segstudio.io.labels.naming import LABEL_ENDING_PATTERN
from segstudio.io.labels.reader import read_labels
from segstudio.services.datasets.discovery import list_truth_files
from segstudio.services.datasets.pairing import pair_by_stem
from segstudio.services.exchange.ground_truth import is_object_annotation_path, match_truth_entries, rasterize_entry
from segstudio.services.results.file_naming import format_plane_stem


class Truth(NamedTuple):
    """One image's ground truth: a label file, or an entry of an annotation file."""

    path: Path
    entry: ImportEntry | None = None

    @property
    def name(self) -> str:
        """A name that is unique among the truths of a data set."""
        return f"{self.entry.image_names[0]} in {self.path}" if self.entry else str(self.path)

    def read_references(self, shape: tuple[int, int], result_name: str) -> list[Ints]:
        """Return the reference label arrays for the result `result_name`, which has `shape`."""
        return (
            [rasterize_entry(self.entry, shape, result_name)] if self.entry else read_labels(self.path, is_truth=True)
        )


class TruthSet:
    """The ground truth in the file or directory `path`, in the format `format_name` or else in the detected one."""

    def __init__(self, path: Path, format_name: str | None = None) -> None:
        self.path = path
        self._annotations = None
        if not ANNOTATION_FORMATS[format_name].is_label_image if format_name else is_object_annotation_path(path):
            self._annotations = read_annotations(path, format_name)[1]
            self.truths = [Truth(Path(entry.source_path), entry) for entry in self._annotations.entries]
        else:
            suffixes = ANNOTATION_FORMATS[format_name].suffixes if format_name else ()
            self.truths = list(map(Truth, list_truth_files(path, suffixes) if path.is_dir() else [path]))

    def match_results(self, result_paths: Sequence[Path], result_directory: Path) -> Mapping[Path, Truth]:
        """Return the truth of each of `result_paths`, which are below `result_directory`, that has one."""
        if self._annotations is None:
            if not self.path.is_dir():
                return dict.fromkeys(result_paths, Truth(self.path))
            pairs = pair_by_stem(result_paths, (truth.path for truth in self.truths))
            return {result_path: Truth(path) for result_path, path in pairs.items()}
        image_keys = {path: _parse_image_key(path.relative_to(result_directory)) for path in result_paths}
        image_names = sorted({image_key.path for image_key in image_keys.values()})
        entries = match_truth_entries(result_directory, image_names, self._annotations)
        return {
            path: Truth(Path(entries[image_key].source_path), entries[image_key])
            for path, image_key in image_keys.items()
            if image_key in entries
        }

    def find_single_truth(self, result_path: Path, plane: int = 0) -> Truth:
        """Return the truth of `plane` of the image or result file `result_path`, or raise SegStudioError."""
        renamed_path = result_path.absolute().with_stem(format_plane_stem(result_path.stem, plane))
        if truth := self.match_results([renamed_path], renamed_path.parent).get(renamed_path):
            return truth
        raise SegStudioError(f"{self.path} has no ground truth with the same stem as {result_path}.")


def _parse_image_key(result_path: Path) -> ImageKey:
    """Return the image and plane that the relative `result_path` is named after."""
    stem = LABEL_ENDING_PATTERN.sub("", result_path.with_suffix("").as_posix())
    image_stem, plane = match.groups() if (match := PLANE_STEM_PATTERN.fullmatch(stem)) else (stem, "0")
    return ImageKey(image_stem + result_path.suffix, int(plane))
