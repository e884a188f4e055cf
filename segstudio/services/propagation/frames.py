"""The frames before and after an image plane: along one axis of its file, or through numbered files."""

from dataclasses import dataclass, replace

from segstudio.core.image import Image
from segstudio.core.records import ImageKey, ImageRecord
from segstudio.core.sequence_plane import LinkAxis
from segstudio.core.sequences import get_frame_pattern
from segstudio.services.images.plane_axes import FILE_AXIS, PlaneAxis
from segstudio.services.project.project import Project
from segstudio.services.project.sequence_lookup import TRACK_AXES_PROPERTY, get_stored_axis


@dataclass(frozen=True)
class FrameSequence:
    """The frames of `shape` on `axis`, addressed by their offset from the origin, which is the axis's current plane."""

    axis: PlaneAxis
    shape: tuple[int, int]
    direction: int = 1
    """1 if offsets ascend with the axis's indices, and -1 if they descend."""

    @property
    def origin_key(self) -> ImageKey:
        return self.get_key(0)

    @property
    def following_count(self) -> int:
        """The number of frames with a positive offset."""
        return self.axis.size - 1 - self.axis.index if self.direction > 0 else self.axis.index

    def is_stack(self, project: Project, image: Image) -> bool:
        """Return whether the frames, of which `image` is one, are slices through Z and not time points.

        For an only axis, the choice for linking overrides its name. An unnamed axis is Z unless `image` is RGB.
        """
        path = self.origin_key.path
        source_key = (self.axis.name == FILE_AXIS and get_frame_pattern(path)) or path
        stored_axis = get_stored_axis(project.get_property(TRACK_AXES_PROPERTY), source_key)
        is_only_axis = self.axis.name == FILE_AXIS or self.axis.size == image.planes
        names = (stored_axis, self.axis.name) if is_only_axis else (self.axis.name,)
        return next(
            (name == LinkAxis.DEPTH for name in names if name in (LinkAxis.TIME, LinkAxis.DEPTH)), not image.is_rgb
        )

    def with_direction(self, direction: int) -> FrameSequence:
        return replace(self, direction=direction)

    def get_key(self, offset: int) -> ImageKey:
        return self.axis.get_key(self.axis.index + self.direction * offset)

    def find_offset(self, image_key: ImageKey) -> int | None:
        """Return the offset of `image_key`, or None if it is not in the sequence."""
        index = self.axis.find_index(image_key)
        return None if index is None else (index - self.axis.index) * self.direction

    def find_record(self, project: Project, offset: int) -> ImageRecord | None:
        """Return the record of the frame at `offset`, unless there is no such frame, or it has none of this shape."""
        is_in_range = 0 <= self.axis.index + self.direction * offset < self.axis.size
        record = project.image_records.get(self.get_key(offset)) if is_in_range else None
        return record if record and record.shape == self.shape else None

    def list_records(self, project: Project) -> list[tuple[int, ImageRecord]]:
        """Return (offset, record) for the frames that have objects or pending suggestions, by ascending offset."""
        return sorted(
            (offset, record)
            for record in project.image_records.values()
            if (project.image_object_counts[record.id] or project.pending_suggestion_counts[record.id])
            and record.shape == self.shape
            and (offset := self.find_offset(record.image_key)) is not None
        )

    def list_file_records(self, project: Project) -> list[ImageRecord]:
        """Return the records of every plane of the sequence's files, within which a track id is unique."""
        indices = range(self.axis.size if self.axis.name == FILE_AXIS else 1)
        paths = {self.axis.get_key(index).path for index in indices}
        return [record for record in project.image_records.values() if record.path in paths]
