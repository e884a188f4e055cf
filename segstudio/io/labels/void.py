"""Pascal VOC's convention for void: pixels that belong to no class, and that scores exclude."""

from pathlib import Path

from segstudio.io.images.sample_images import is_factor_truth_path
from segstudio.io.labels.writers import read_png_palette

VOID_VALUE = 255
VOID_COLOUR = 0xE0E0C0


def uses_void_value(path: Path) -> bool:
    """Return whether VOID_VALUE means void in the label file `path`, judging by its directories or its palette."""
    is_voc_mask = any(
        name.startswith(("SegmentationClass", "SegmentationObject")) for name in path.absolute().parent.parts
    )
    return is_voc_mask or is_factor_truth_path(path) or read_png_palette(path)[VOID_VALUE:] == [VOID_COLOUR]
