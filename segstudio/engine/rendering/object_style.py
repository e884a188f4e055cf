"""The display settings of annotated objects, and the colour that each object has under them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.records import ObjectClass

# Light, saturated colours, which stand out from photographs and from the dark halo of an outline. Consecutive entries
# have distant hues, and the prime length keeps ids at a regular interval from sharing a colour.
_OBJECT_COLOURS = np.array(
    [
        0xFF5A5F, 0x2FC8FF, 0xFFD12E, 0xB07CFF, 0x3DDC6B, 0xFF8F2B, 0x4F7DFF, 0xFF62C8, 0x22E0C4, 0xBDF03A, 0xFFB3A0,
        0xE23BFF, 0xA5C4FF, 0xC98F3F, 0x12A89A, 0xFF2E83, 0xFFF59B, 0x7A5CFF, 0xA4F5C0, 0xE8501E, 0xEDB6FF, 0x78B52A,
        0x1A94D6,
    ],
    np.uint32,
)  # fmt: skip


@dataclass(frozen=True)
class ObjectStyle:
    """How objects are drawn over their image."""

    is_coloured_by_object: bool | None = None
    """Whether each object has a colour of its own, instead of the colour of its class. None is automatic."""
    shows_names: bool = False
    """Whether each object's class name and number are drawn on the image."""
    opacity: float = 0.3
    """The opacity of the fills, from 0 to 1."""

    def uses_class_colours(self, classes: Mapping[int, ObjectClass]) -> bool:
        """Return whether objects have their class's colour, which is automatic with several foreground `classes`."""
        if self.is_coloured_by_object is None:
            return sum(not item.is_background for item in classes.values()) > 1
        return not self.is_coloured_by_object


def get_object_colour(style: ObjectStyle, colour_key: int, class_id: int, classes: Mapping[int, ObjectClass]) -> int:
    """Return the result of `get_object_colours` for one object of the class `class_id`."""
    return classes[class_id].colour if style.uses_class_colours(classes) else int(_get_key_colours(colour_key))


def _get_key_colours(colour_keys: Array | int) -> Array:
    return _OBJECT_COLOURS[(np.asarray(colour_keys, np.int64) - 1) % len(_OBJECT_COLOURS)]


def get_object_colours(style: ObjectStyle, ids: Array, class_ids: Array, classes: Mapping[int, ObjectClass]) -> Array:
    """Return the 0xRRGGBB colour (uint32) of each object under `style`.

    Parameters
    ----------
    style
        Selects colours by object or by class. A colour by object depends only on its entry of `ids`.
    ids, class_ids
        The `colour_keys` and the `class_ids` of an `Annotation`.
    classes
        The project's classes by id, which must include all of `class_ids`.
    """
    if not style.uses_class_colours(classes):
        return _get_key_colours(ids)
    sorted_ids = sorted(classes)
    class_colours = np.array([classes[class_id].colour for class_id in sorted_ids], np.uint32)
    return class_colours[np.searchsorted(sorted_ids, class_ids)]
