"""The directories, image sets, palette and classes of Pascal VOC."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.parsing import read_numbered_lines

FORMAT_NAME = "voc"
CLASS_DIRECTORY = "SegmentationClass"
OBJECT_DIRECTORY = "SegmentationObject"
IMAGE_SET_DIRECTORY = "ImageSets/Segmentation"
CLASS_NAMES_FILE = "class_names.txt"
DEFAULT_IMAGE_SET = "default"
COLOUR_COUNT = 2**24
# The standard palette distributes a label's bits over red, green and blue, from their most significant bit down.
PALETTE = [sum((number >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8)) for number in range(256)]
STANDARD_CLASSES = [
    "background",
    "aeroplane",
    "bicycle",
    "bird",
    "boat",
    "bottle",
    "bus",
    "car",
    "cat",
    "chair",
    "cow",
    "diningtable",
    "dog",
    "horse",
    "motorbike",
    "person",
    "pottedplant",
    "sheep",
    "sofa",
    "train",
    "tvmonitor",
]

_SPLITS = ("train", "val", "test")
_STANDARD_STEM_PATTERN = re.compile(r"20(0[7-9]|1[0-2])_\d{6}")
_VOC2007_STEM_PATTERN = re.compile(r"00\d{4}")


def find_root(path: Path) -> Path | None:
    """Return the data set that `path` is, is directly in, or holds as its only `VOCdevkit/VOC<year>`, or None."""
    if not path.is_dir() or path.name in (CLASS_DIRECTORY, OBJECT_DIRECTORY):
        path = path.parent
    patterns = (CLASS_DIRECTORY, f"VOC*/{CLASS_DIRECTORY}", f"VOCdevkit/VOC*/{CLASS_DIRECTORY}")
    matches = next(filter(None, (list(path.glob(f"{pattern}/")) for pattern in patterns)), [])
    return matches[0].parent if len(matches) == 1 else None


def find_mask_directory(root: Path, name: str) -> Path:
    """Return the directory `name` in `root`, or its PNG variant, since older labelme fills `name` with arrays."""
    return root / f"{name}PNG" if (root / f"{name}PNG").is_dir() else root / name


def is_standard_data_set(root: Path, stems: Sequence[str]) -> bool:
    """Return whether `root`, whose masks have `stems`, is PASCAL VOC. Other data sets copy its directory name."""
    pattern = _VOC2007_STEM_PATTERN if root.absolute().name == "VOC2007" else _STANDARD_STEM_PATTERN
    return all(map(pattern.fullmatch, stems)) or any(root.glob(f"ImageSets/Main/{STANDARD_CLASSES[-1]}_*.txt"))


def read_image_sets(root: Path) -> dict[str, list[str]]:
    """Return the image sets that list each stem. A split such as "train" precedes a union such as "trainval"."""
    paths = sorted((root / IMAGE_SET_DIRECTORY).glob("[!.]*.txt")) or [
        path for split in _SPLITS for path in root.glob(f"ImageSets/**/{split}.txt")
    ]
    image_sets = defaultdict[str, list[str]](list)
    for path in sorted(paths, key=lambda path: path.stem not in _SPLITS):
        with prefix_errors(path):
            for _, stem in read_numbered_lines(path):
                if path.stem not in image_sets[stem]:
                    image_sets[stem].append(path.stem)
    return image_sets
