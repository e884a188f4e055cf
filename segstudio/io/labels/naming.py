"""The file and directory names by which SegStudio and other tools mark label images."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import PurePosixPath

LABEL_ENDING_PATTERN = re.compile(
    r"[_-](?:(?:cp_)?masks?|labels?|lbl|seg|gt|(?:simple[ _]|multicut[ _])?segmentation(?:[ _]stage[ _]\d+)?"
    r"|(?:blockwise[ _])?object[ _-](?:identities|predictions))(?:\.ome)?$",
    re.IGNORECASE,
)
"""Matches what Cellpose, ilastik, QuPath, Fiji, Roboflow and SegStudio append to an image's stem to name its labels."""
RENDERING_ENDING_PATTERN = re.compile(
    r"_(?:overlay|cutout|cp_output|(?:cp_)?(?:flows|outlines)|dP|cellprob"
    r"|(?:(?:blockwise )?object |pixel )?probabilities(?: stage \d+| all stages)?)(?:_cp_masks)?$",
    re.IGNORECASE,
)
"""Matches the endings of outputs that are neither source images nor labels."""
BRUSH_STEM_PATTERN = re.compile(
    r"task-(?P<task>\d{1,18})-annotation-(?P<annotation>\d{1,18})-by-[^-]*-[^-]+-(?P<label>.+)-\d+"
)
"""Matches the stem of one region in Label Studio's brush export."""
IMAGEJ_PREFIX_PATTERN = re.compile(r"^(?:(?:Count[ _])?Masks?[ _]of[ _])+")
"""Matches what Analyze Particles prepends to the title of an image, once for each pass."""
LABEL_DIRECTORY_PATTERN = re.compile(
    r"masks?|labels?|annotations?|(?:ground[_ ]?)?truth|gt|segmentation(?:class|object)\w*", re.IGNORECASE
)

_ROLE_DIRECTORY_PATTERN = re.compile(f"(?:jpeg)?images?|imgs?|{LABEL_DIRECTORY_PATTERN.pattern}", re.IGNORECASE)


def strip_label_affixes(stem: str) -> str:
    """Return the file `stem` without a label ending or Fiji's "Mask of" prefix."""
    return LABEL_ENDING_PATTERN.sub("", IMAGEJ_PREFIX_PATTERN.sub("", stem))


def is_in_label_directory(name: str) -> bool:
    """Return whether the relative POSIX path `name` has a directory such as `masks`."""
    return any(map(LABEL_DIRECTORY_PATTERN.fullmatch, name.split("/")[:-1]))


def strip_role_directories(name: str) -> str:
    """Return the relative POSIX path `name` without directories such as `images` and `masks`."""
    *directories, file_name = name.split("/")
    return "/".join([*filterfalse(_ROLE_DIRECTORY_PATTERN.fullmatch, directories), file_name])


def list_image_stems(label_stem: str) -> list[str]:
    """Return the relative stems that the image of the label file `label_stem` may have, the likeliest first."""
    directory, separator, stem = label_stem.rpartition("/")
    # The shorter ending is for an image whose own stem ends in "_cp".
    stems = [directory + separator + name for name in (strip_label_affixes(stem), stem.removesuffix("_masks"), stem)]
    if is_in_label_directory(label_stem):
        parts = stems[0].split("/")
        directories = ["images" if LABEL_DIRECTORY_PATTERN.fullmatch(part) else part for part in parts[:-1]]
        stems += ["/".join([*directories, parts[-1]]), strip_role_directories(stems[0])]
    return list(dict.fromkeys(stems))


def exclude_renderings(names: Sequence[str]) -> list[str]:
    """Return the `names` that may be label files, without renderings and Cellpose's pickled state."""
    names = [name for name in names if not RENDERING_ENDING_PATTERN.search(PurePosixPath(name).stem)]
    return [name for name in names if not name.endswith("_seg.npy")] or names


def select_label_names(names: Sequence[str]) -> list[str]:
    """Return the relative POSIX paths in `names` that are marked as labels, or all of them if none is.

    Renderings are never returned, nor is a file that has a label file of its own.
    """
    paths = {name: PurePosixPath(name) for name in exclude_renderings(names)}
    image_stems = {stem for path in paths.values() if (stem := strip_label_affixes(path.stem)) != path.stem}
    marked_names = [
        name
        for name, path in paths.items()
        if (strip_label_affixes(path.stem) != path.stem and path.stem not in image_stems)
        or BRUSH_STEM_PATTERN.fullmatch(path.stem)
    ]
    return marked_names or list(filter(is_in_label_directory, paths)) or list(paths)
