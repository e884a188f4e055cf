"""A cache of the pixel sizes in the project and the window settings, which are read on every edit."""

from pathlib import Path
from typing import NamedTuple

from segstudio.gui.state.settings import WindowSettings
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.pixel_sizes import PIXEL_SIZES_PROPERTY, read_pixel_sizes
from segstudio.services.project.project import Project


class EnteredSizes(NamedTuple):
    """The pixel sizes that apply to one project."""

    overrides: PixelSizeOverrides
    unstored_sizes: dict[str, str]
    """The settings' entries that the next edit copies to the project, because only this window reads the settings."""


class PixelSizeCache:
    """Combines the sizes of `settings` with those of a project, and again only after either has changed."""

    def __init__(self, settings: WindowSettings) -> None:
        self._settings = settings
        self._inputs: object = None
        self._sizes: EnteredSizes

    def get_sizes(self, project: Project | None) -> EnteredSizes:
        base = self._settings.pixel_size_overrides
        inputs = base, project and (project.image_directory, project.get_property(PIXEL_SIZES_PROPERTY).text)
        if inputs != self._inputs:
            stored_sizes = read_pixel_sizes(project) if project else {}
            unstored_sizes = {
                path: text
                for path, text in base.by_path.items()
                if project and path not in stored_sizes and Path(path).is_relative_to(project.image_directory)
            }
            self._inputs = inputs
            self._sizes = EnteredSizes(PixelSizeOverrides.from_project(project, base), unstored_sizes)
        return self._sizes
