"""An object of a project, as the Python API returns it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segstudio.core.annotation import check_raster_size
from segstudio.core.arrays import Array, Bools
from segstudio.core.geometry import GeometryKind
from segstudio.core.mask import Box
from segstudio.core.records import ObjectRecord


@dataclass(frozen=True)
class AnnotatedObject:
    """A snapshot of one object, as `OpenProject.objects` returns it.

    Attributes
    ----------
    id : int
        The object's id, which is unique within the project.
    class_name : str
        The name of the object's class.
    box : tuple of int
        The bounding box (left, top, right, bottom) in pixels. Right and bottom are exclusive.
    area : int
        The number of pixels in the mask.
    geometry : {"mask", "polygon", "box"}
        How the shape was defined. An edit of the object's pixels makes it "mask".
    track_id : int or None
        Shared by the objects that show one thing on several planes or images.
    """

    id: int
    class_name: str
    box: Box
    area: int
    geometry: str
    track_id: int | None
    _record: ObjectRecord = field(repr=False)
    _shape: tuple[int, int] = field(repr=False)

    @classmethod
    def from_record(cls, record: ObjectRecord, class_name: str, shape: tuple[int, int]) -> AnnotatedObject:
        """Create the snapshot of `record`, an object of the class `class_name` on an image of `shape`."""
        mask = record.mask
        return cls(
            record.id, class_name, mask.box, mask.area, str(record.geometry.kind), record.track_id, record, shape
        )

    @property
    def mask(self) -> Bools:
        """The object's pixels as a boolean array of the image's shape (H, W), computed at each access.

        It raises ImageError for an image of over 250 megapixels. Use `cropped_mask` there.
        """
        check_raster_size(self._shape, "Use cropped_mask and box instead.")
        return self._record.mask.to_array((0, 0, self._shape[1], self._shape[0]))

    @property
    def cropped_mask(self) -> Bools:
        """The pixels as a boolean array that covers only `box`. It raises ImageError above 250 megapixels."""
        left, top, right, bottom = self.box
        check_raster_size((bottom - top, right - left))
        return self._record.mask.to_array(self.box)

    @property
    def vertices(self) -> list[Array] | None:
        """A polygon's rings, each an (N, 2) array of (x, y), or None for a mask or a box."""
        if self.geometry != GeometryKind.POLYGON:
            return None
        return [np.array(ring, np.float64).reshape(-1, 2) for ring in self._record.geometry.rings]

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of the object's attributes, by name."""
        return self._record.attributes.to_dict()
