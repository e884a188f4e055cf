"""The vector outline that an object was drawn or imported with. The object's mask is its raster."""

import math
from enum import StrEnum
from typing import NamedTuple

from segstudio.core.json_object import EMPTY_JSON, JsonObject

Ring = tuple[tuple[float, float], ...]
"""The (x, y) vertices of a closed outline, without a repeated first vertex. (0, 0) is the top-left corner of the
upright image, so the centre of its first pixel is (0.5, 0.5)."""


class GeometryKind(StrEnum):
    """How an object's shape is defined. The values are stored in projects."""

    MASK = "mask"
    POLYGON = "polygon"
    BOX = "box"


class Geometry(NamedTuple):
    """An object's shape as it was defined. An edit of the object's pixels replaces it with MASK_GEOMETRY."""

    kind: GeometryKind = GeometryKind.MASK
    rings: tuple[Ring, ...] = ()
    """The outlines of a polygon, or for a box one ring of two points: (x0, y0) and the exclusive (x1, y1)."""
    hole_indices: tuple[int, ...] = ()
    """The indices of the rings that are holes. Each is a hole in the nearest preceding ring that is not one."""
    source_fields: JsonObject = EMPTY_JSON
    """Imported fields that are valid only for this shape, such as COCO's `bbox` and `area`, keyed by format name."""

    def translate(self, dx: float, dy: float) -> Geometry:
        """Return the shape moved right by `dx` and down by `dy` pixels, without its `source_fields`."""
        # Rounding keeps a coordinate such as 239.97 from gaining a binary rounding error with each move.
        rings = tuple(tuple((round(x + dx, 9), round(y + dy, 9)) for x, y in ring) for ring in self.rings)
        return Geometry(self.kind, rings, self.hole_indices)

    def validate(self) -> None:
        """Raise ValueError unless the vertices are finite, and the rings and holes are consistent with `kind`."""
        if not all(math.isfinite(x) and math.isfinite(y) for ring in self.rings for x, y in ring):
            raise ValueError("each vertex must be two finite numbers")
        if self.kind == GeometryKind.BOX and [len(ring) for ring in self.rings] != [2]:
            raise ValueError("a box must have one ring of two vertices")
        if not all(isinstance(index, int) and 0 <= index < len(self.rings) for index in self.hole_indices):
            raise ValueError(f"each hole index must be the index of one of the {len(self.rings)} rings")


MASK_GEOMETRY = Geometry()
