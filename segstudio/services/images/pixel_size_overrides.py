"""Pixel sizes that the user has entered for images and directories."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.pixel_size import PixelSize
from segstudio.core.slide import Plane, Slide
from segstudio.io.images.reader import read_image
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.project.pixel_sizes import read_pixel_sizes

if TYPE_CHECKING:
    from segstudio.services.project.project import Project


class PixelSizeOverrides(NamedTuple):
    """Pixel sizes as text, such as "0.25 µm".

    The precedence is: `for_all`, the image's entry in `by_path`, the size stored in the file, and then the entry of the
    image's directory.
    """

    by_path: Mapping[str, str]
    for_all: str = ""

    @classmethod
    def from_text(cls, text: str | None) -> PixelSizeOverrides:
        """Return the overrides that give every image the size `text`, if set. Raise ParameterError if it is invalid."""
        if text is not None:
            PixelSize.parse(text)
        return cls({}, "" if text is None else str(text))

    @classmethod
    def from_project(cls, project: Project | None, base: PixelSizeOverrides | None = None) -> PixelSizeOverrides:
        """Return `base` with the sizes that `project` stores, which replace its `by_path` entries for those paths."""
        base = base or cls({})
        return base._replace(by_path={**base.by_path, **read_pixel_sizes(project)}) if project else base

    def get_size_texts(self, path: Path) -> tuple[str, str]:
        """Return the override for the image `path`, and the default for its directory. Either may be empty."""
        return self.for_all or self.by_path.get(str(path), ""), self.by_path.get(str(path.parent), "")

    def has_directory_size(self, image: Plane) -> bool:
        """Return whether the directory of `image` has an entry, and the pixel size of `image` is that one."""
        directory_size = _parse_size(self.get_size_texts(image.path)[1]) if image.path else None
        return directory_size is not None and directory_size == image.pixel_size

    def list_paths_sharing_size(self, directory: Path) -> list[str]:
        """Return `directory`, and the paths of its images whose own entries repeat its entry."""
        size = _parse_size(self.by_path.get(str(directory), ""))
        paths = (Path(path) for path, text in self.by_path.items() if size and _parse_size(text) == size)
        return [str(directory), *(str(path) for path in paths if path.parent == directory and path.is_file())]

    def read_image(self, path: Path, plane: int) -> Image:
        """Read `plane` of the image `path` with the pixel size that applies. Text that does not parse is ignored."""
        return self.apply_to_image(read_image(path, plane), path)

    def open_plane(self, path: Path, plane: int) -> Plane:
        """Like `read_image`, but return a large tiled plane as a Slide."""
        return self.apply_to_image(open_plane(path, plane), path)

    def apply_to_image[PlaneType: (Image, Slide, Plane)](self, image: PlaneType, path: Path) -> PlaneType:
        """Return `image`, which was read from `path`, with the pixel size that applies."""
        (override, directory_default) = self.get_size_texts(path)
        size = _parse_size(override or (directory_default if image.pixel_size is None else ""))
        return replace(image, pixel_size=size) if size else image


def _parse_size(text: str) -> PixelSize | None:
    """Return the size that `text` states, or None if it is empty or invalid."""
    with suppress(ParameterError):
        return PixelSize.parse(text)
    return None
