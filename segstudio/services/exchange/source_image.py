"""The original file of an exported image, whose planes are read from one open ImageSource."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.slide import Plane, PlaneRegion, read_region
from segstudio.io.annotations.base import ExportImage
from segstudio.io.annotations.stack_planes import StackPlane
from segstudio.io.images.reader import ImageFile, open_image_source, read_header
from segstudio.io.images.slide_reader import read_plane_or_slide
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides


class SourceImage(NamedTuple):
    """The file of an exported image, if it has one, and a function that yields its planes, given their indices."""

    path: Path | None
    plane_count: int
    open_planes: Callable[[Iterable[int]], Generator[Plane]]
    """A Slide that it yields is readable until the generator ends."""

    @classmethod
    def from_image(cls, image: Image) -> SourceImage:
        """Create a source for the one plane `image`, which is already decoded."""
        return cls(image.path, image.planes, lambda indices: (image for _ in indices))

    def read_planes(self, indices: Iterable[int]) -> Iterator[Image]:
        """Yield the planes `indices`, decoded whole. Raise ImageError if one is unreadable or too large."""
        for plane in self.open_planes(indices):
            yield read_region(plane, PlaneRegion((0, 0, plane.width, plane.height)))

    @property
    def has_exif_rotation(self) -> bool:
        """Whether the file's EXIF orientation rotates or mirrors its pixels."""
        return self.path is not None and 1 < read_header(self.path).orientation <= 8


def open_file_planes(path: Path, size_overrides: PixelSizeOverrides, indices: Iterable[int]) -> Generator[Plane]:
    """Yield the planes `indices` of the file `path`, which is opened once. Raise ImageError if it is unreadable."""
    with closing(ImageFile(path)) as image_file:
        for index in indices:
            yield size_overrides.apply_to_image(read_plane_or_slide(image_file, index), path)


def add_stack_planes(planes: list[ExportImage], source: SourceImage) -> list[ExportImage]:
    """Return the `planes` of `source`, each with its `stack_plane` if the file is a stack."""
    if source.path is None or source.plane_count == 1:
        return planes
    try:
        with open_image_source(source.path) as image_source:
            axis_sizes = dict(image_source.sizes)
    except ImageError:  # The annotations of a missing file are still exported, with the positions that they have.
        return planes
    return [plane._replace(stack_plane=StackPlane(plane.plane, axis_sizes)) for plane in planes]


def link_source_image(export_image: ExportImage, path: Path | None, output_directory: Path) -> ExportImage:
    """Return `export_image` with its `relative_path` from `output_directory` to its original file `path`."""
    try:
        relative_path = Path(os.path.relpath(path or export_image.name, output_directory)).as_posix()
    except ValueError:  # On another Windows drive.
        relative_path = export_image.name
    return export_image._replace(relative_path=relative_path)
