"""The position of a plane in a stack, a video or a sequence of numbered files."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from segstudio.core.errors import create_unknown_name_error
from segstudio.core.sequences import group_sequence_paths

AXIS_COLUMNS = ("series", "P", "T", "Z")
"""The axes that have a column in tables. "P" is the stage position."""

type StepSize = tuple[float, str]
"""The distance between two planes along an axis, and its unit."""


class LinkAxis(StrEnum):
    """How planes are linked. TIME and DEPTH override the name of a stack's only axis, and include numbered files."""

    AUTO = "auto"
    TIME = "T"
    DEPTH = "Z"

    @classmethod
    def parse(cls, name: object) -> LinkAxis:
        """Return the member with the value `name`, or raise ParameterError."""
        if name not in list(cls):
            raise create_unknown_name_error("axis", str(name), [str(member) for member in cls])
        return cls(str(name))


class PlaneAxes(NamedTuple):
    """What a file states about one of its planes. Axes of length 1 are omitted."""

    coordinates: Mapping[str, int] = {}
    """The plane's index along each axis, outermost first, including "series"."""
    steps: Mapping[str, StepSize] = {}


class SequencePlane(NamedTuple):
    """A plane whose objects can be linked with those of the planes that have an equal `sequence`."""

    sequence: tuple[Any, ...]
    """The key of its file or files, and its indices along the other axes. It is hashable and sortable."""
    t: int | None = None
    z: int | None = None
    t_step: StepSize | None = None
    z_step: StepSize | None = None


def locate_stack_plane(file_key: Hashable, axes: PlaneAxes, axis: LinkAxis) -> SequencePlane | None:
    """Return the position of a plane of the file `file_key`, or None if it has no axis to link along.

    Planes that differ in their series or in another axis, such as the stage position, are in different sequences.
    An only axis that neither the file nor `axis` names is time.
    """
    coordinates = dict(axes.coordinates)
    names = [name for name in coordinates if name not in ("series", "P")]
    if len(names) == 1 and (axis != LinkAxis.AUTO or names != ["Z"]):
        coordinates[LinkAxis.TIME if axis == LinkAxis.AUTO else axis] = coordinates.pop(names[0])
    t_index, z_index = coordinates.pop("T", None), coordinates.pop("Z", None)
    if t_index is None and z_index is None:
        return None
    sequence = file_key, tuple(coordinates.items())
    return SequencePlane(sequence, t_index, z_index, axes.steps.get("T"), axes.steps.get("Z"))


def locate_numbered_files(paths: Iterable[str]) -> dict[str, tuple[str, int]]:
    """Return the name pattern and the frame index of each of `paths` that forms a sequence with another."""
    return {
        path: (pattern, index)
        for pattern, sequence_paths in group_sequence_paths(paths).items()
        if len(sequence_paths) > 1
        for index, path in enumerate(sequence_paths)
    }


def create_file_plane(file_key: Hashable, index: int, axis: LinkAxis) -> SequencePlane:
    """Return the position of the numbered file `index` of `file_key`, which is a time point unless `axis` is DEPTH."""
    sequence = file_key, ()
    return SequencePlane(sequence, z=index) if axis == LinkAxis.DEPTH else SequencePlane(sequence, t=index)


def get_axis_cells(axes: PlaneAxes, plane: SequencePlane | None) -> dict[str, int]:
    """Return the table cells of a plane: its series and stage position "P", and its "T" and "Z" indices."""
    cells = {**axes.coordinates, **({"T": plane.t, "Z": plane.z} if plane else {})}
    return {name: index for name in list_axis_columns([cells]) if (index := cells[name]) is not None}


def list_axis_columns(cell_names: Iterable[Collection[str]]) -> list[str]:
    """Return the axis columns that occur in any of `cell_names`, in table order."""
    used_names = {name for names in cell_names for name in names}
    return [name for name in AXIS_COLUMNS if name in used_names]
