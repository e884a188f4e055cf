"""Converting objects from the stored frame of an image with an EXIF orientation to its upright frame."""

from contextlib import suppress
from functools import partial

from segstudio.core.geometry import Geometry, GeometryKind, Ring
from segstudio.core.image_source import is_transposed
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import ClassMask, ImageShape
from segstudio.io.annotations.formats.coco.fields import transform_keypoints
from segstudio.io.annotations.formats.cvat import points as cvat_points
from segstudio.io.annotations.formats.labelme import points as labelme_points
from segstudio.io.annotations.formats.yolo import points as yolo_points
from segstudio.io.images.decoders.base import apply_orientation

_X_MIRRORING_ORIENTATIONS = (2, 3, 6, 7)
_Y_MIRRORING_ORIENTATIONS = (3, 4, 7, 8)


def orient_object(class_mask: ClassMask, orientation: int, upright_shape: ImageShape) -> ClassMask:
    """Return `class_mask` with the EXIF `orientation` applied to its mask, its vertices and its key points.

    The geometry's `source_fields` are dropped, because they hold coordinates of the stored frame.
    """
    mask = class_mask.mask
    if mask:
        left, top, right, bottom = mask.box
        upright_left, upright_top = _orient_box(((left, top), (right, bottom)), orientation, upright_shape)[0]
        pixels = apply_orientation(mask.to_array(mask.box), orientation)
        mask = Mask.from_array(pixels, int(upright_left), int(upright_top))
    geometry = class_mask.geometry
    orient_ring = _orient_box if geometry.kind == GeometryKind.BOX else _orient_vertices
    rings = tuple(orient_ring(ring, orientation, upright_shape) for ring in geometry.rings)
    orient_points = partial(_orient_vertices, orientation=orientation, upright_shape=upright_shape)
    source_fields = yolo_points.transform_points(class_mask.source_fields, partial(orient_points, upright_shape=(1, 1)))
    for transform_points in (transform_keypoints, cvat_points.transform_points, labelme_points.transform_points):
        with suppress(KeyError, TypeError, ValueError):  # A shape without area is kept unchecked, and may be malformed.
            source_fields = transform_points(source_fields, orient_points)
    return class_mask._replace(
        mask=mask, geometry=Geometry(geometry.kind, rings, geometry.hole_indices), source_fields=source_fields
    )


def _orient_vertices(ring: Ring, orientation: int, upright_shape: ImageShape) -> Ring:
    """Transpose and then mirror the pixel-edge coordinates in `ring`, as `orientation` requires."""
    height, width = upright_shape
    vertices = [(y, x) for x, y in ring] if is_transposed(orientation) else ring
    mirrors_x = orientation in _X_MIRRORING_ORIENTATIONS
    mirrors_y = orientation in _Y_MIRRORING_ORIENTATIONS
    return tuple((width - x if mirrors_x else x, height - y if mirrors_y else y) for x, y in vertices)


def _orient_box(corners: Ring, orientation: int, upright_shape: ImageShape) -> Ring:
    """Return the top-left and the bottom-right corner of the box `corners` in the upright frame."""
    xs, ys = zip(*_orient_vertices(corners, orientation, upright_shape), strict=True)
    return (min(xs), min(ys)), (max(xs), max(ys))
