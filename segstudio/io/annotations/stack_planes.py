"""Converting between a stack's flat plane index and the z and t indices that ImageJ and QuPath store."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from segstudio.core.errors import AnnotationError

AxisSizes = Mapping[str, int]
"""The length of each axis that an image's planes run over, outermost first, as in `ImageSource.sizes`."""


class StackPosition(NamedTuple):
    """The 0-based position that a shape states."""

    z: int = 0
    t: int = 0
    is_flat: bool = False
    """Whether `z` is a flat index over all axes, as ImageJ's slice number is."""


class StackPlane(NamedTuple):
    """One plane of an image file that has several."""

    plane: int
    axis_sizes: AxisSizes

    def get_position(self) -> StackPosition:
        """Return the plane's indices along the z and t axes."""
        z_index, t_index = (self.plane // stride % size for size, stride in _get_zt_layout(self.axis_sizes))
        return StackPosition(z_index, t_index)

    def has_position(self, position: StackPosition) -> bool:
        """Return whether `position` denotes this plane."""
        return _find_plane(position, self.axis_sizes) == self.plane


def group_by_plane[Item](items: Iterable[tuple[StackPosition, Item]], axis_sizes: AxisSizes) -> dict[int, list[Item]]:
    """Group the (position, item) pairs `items` by their plane index in an image with `axis_sizes`.

    An image with one plane may be a copy of any plane of a stack, so it accepts any one position. Raise
    AnnotationError if a position is outside the stack.
    """
    pairs = list(items)
    # ImageJ's flat slice numbers also count channels, which share a plane.
    zt_positions = {position for position, _ in pairs if not position.is_flat}
    if math.prod(axis_sizes.values()) == 1 and len(zt_positions) <= 1:
        return {0: [item for _, item in pairs]}
    groups: dict[int, list[Item]] = {}
    for position, item in pairs:
        if (plane := _find_plane(position, axis_sizes)) is None:
            sizes = ", ".join(f"{axis}={size}" for axis, size in axis_sizes.items()) or "one plane"
            raise AnnotationError(
                f"it has a shape at z={position.z}, t={position.t} (counted from 0), but its image has {sizes}."
            )
        groups.setdefault(plane, []).append(item)
    return groups or {0: []}


def _find_plane(position: StackPosition, axis_sizes: AxisSizes) -> int | None:
    """Return the plane index of `position`, or None if it is outside a stack with `axis_sizes`."""
    z_index, t_index, is_flat = position
    if min(z_index, t_index) < 0:
        return None
    # Programs disagree on whether the only axis of a plain stack is z or t.
    if is_flat or (sum(size > 1 for size in axis_sizes.values()) == 1 and not (z_index and t_index)):
        return z_index + t_index if z_index + t_index < math.prod(axis_sizes.values()) else None
    (z_size, z_stride), (t_size, t_stride) = _get_zt_layout(axis_sizes)
    return z_index * z_stride + t_index * t_stride if z_index < z_size and t_index < t_size else None


def _get_zt_layout(axis_sizes: AxisSizes) -> list[tuple[int, int]]:
    """Return the (size, stride) of the z axis and of the t axis. Without a Z axis, z is the innermost other than T."""
    sizes = list(axis_sizes.values())
    layout = {axis: (sizes[index], math.prod(sizes[index + 1 :])) for index, axis in enumerate(axis_sizes)}
    z_axis = "Z" if "Z" in layout else next((axis for axis in reversed(layout) if axis != "T"), "Z")
    return [layout.get(axis, (1, 1)) for axis in (z_axis, "T")]
