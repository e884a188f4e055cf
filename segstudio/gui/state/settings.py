"""The window settings that persist between launches, stored in `window.json`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from segstudio import paths
from segstudio.core.errors import SegStudioError
from segstudio.engine.rendering.object_style import ObjectStyle
from segstudio.engine.rendering.overlay import OverlayStyle
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.filesystem.directories import is_valid_path
from segstudio.io.filesystem.struct_json import decode_struct, encode_struct
from segstudio.services.figures.options import FigureOptions
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.saved_layout import SavedLayout, drop_unavailable_panes, parse_pane_recipes
from segstudio.services.runs.presets import COUNTING_METHODS, create_level_recipes
from segstudio.services.runs.recipe import Recipe

if TYPE_CHECKING:
    from segstudio.services.project.project import Project

_MAX_RECENT_PATH_COUNT = 10
_MAX_UNSAVED_LAYOUT_COUNT = 100
_MAX_PIXEL_SIZE_LENGTH = 99

_AsciiText = Annotated[str, Meta(pattern=r"\A[\x00-\x7f]*\Z")]
_Fraction = Annotated[float, Meta(ge=0, le=1)]


class WindowSettings(Struct):
    """The persistent settings of the main window. Each `name` is a key in users' files, and must not change."""

    version: int = field(default=1, name="version")
    geometry: _AsciiText = field(default="", name="geometry")
    """The result of `QWidget.saveGeometry`, in Base64."""
    dock_state: _AsciiText = field(default="", name="docks")
    """The result of `QMainWindow.saveState`, in Base64."""
    annotation_width: Annotated[int, Meta(ge=0, le=10_000)] = field(default=0, name="annotation_width")
    """The width of the Annotate workspace's side panel in pixels, or 0 for the default."""
    is_measuring: bool = field(default=False, name="measurements_open")
    """Whether the Measurements dock is open."""
    theme: str = field(default="system", name="theme")
    workspace: str = field(default="compare", name="workspace")
    tool_name: str = field(default="cutout", name="tool")
    """The tool of the Annotate workspace."""
    view_mode: str = field(default="outlines", name="view")
    opacity: _Fraction = field(default=0.55, name="opacity")
    line_colour: Annotated[int, Meta(ge=0, le=0xFFFFFF)] = field(default=OverlayStyle.line_colour, name="line_colour")
    line_width: Annotated[float, Meta(ge=1, le=4)] = field(default=OverlayStyle.line_width, name="line_width")
    fills_dense_regions: bool = field(default=OverlayStyle.fills_dense_regions, name="fill_dense_regions")
    object_opacity: _Fraction = field(default=ObjectStyle.opacity, name="object_opacity")
    is_coloured_by_object: bool | None = field(default=ObjectStyle.is_coloured_by_object, name="colour_by_object")
    shows_object_names: bool = field(default=ObjectStyle.shows_names, name="object_names")
    pane_recipe_data: list[Any] = field(default_factory=list, name="panes")
    """The recipe of each pane, as JSON data."""
    active_pane_index: int = field(default=1, name="active_pane")
    source_channel_names: tuple[str, ...] = field(default=(), name="pane_channels")
    """The channels among which the panes' `channels` were chosen."""
    last_image_path: str = field(default="", name="last_image")
    last_plane: int = field(default=0, name="last_plane")
    recent_paths: list[Any] = field(default_factory=list, name="recent")
    """Recently opened paths, newest first."""
    last_directory: str = field(default="", name="last_folder")
    """The directory or project through which the last image was opened, or empty if it was opened by itself."""
    external_projects: dict[str, Any] = field(default_factory=dict, name="projects")
    """The path of each project file that is stored outside its image directory, keyed by that directory."""
    pixel_sizes: dict[str, Any] = field(default_factory=dict, name="pixel_sizes")
    """The entered pixel sizes that no project could store, and those of release 0.1.0, by image or directory path."""
    unsaved_layouts: dict[str, str] = field(default_factory=dict, name="layouts")
    """The JSON of each layout with steps that its project could not store, by project path, the newest last."""
    cutout_backend: str = field(default="grabcut", name="cutter")
    is_cutout_backend_chosen: bool = field(default=False, name="cutter_chosen")
    """Whether the user chose `cutout_backend`. Release 0.1.0 also stored its default there."""
    has_offered_cutout_model: bool = field(default=False, name="cutter_model_offered")
    counting_method: str = field(default="nuclei", name="counting_method")
    """The method that the Count button runs."""
    export_format: str = field(default="png", name="export_format")
    object_format: str = field(default="coco", name="object_format")
    key_bindings: dict[str, Any] = field(default_factory=dict, name="keys")
    """The list of keys of each action whose keys the user changed, by action id."""
    export_directory: str = field(default="", name="export_folder")
    figure_options: FigureOptions = field(default_factory=FigureOptions, name="figure")
    figure_suffix: str = field(default=".png", name="figure_format")

    @classmethod
    def load(cls) -> WindowSettings:
        """Read the settings file. A missing or invalid field takes its default, and an invalid item is dropped."""
        try:
            settings = decode_struct(_get_settings_path().read_bytes(), cls)
        except OSError:
            return cls()
        settings._discard_invalid_values()
        return settings

    def save(self) -> None:
        """Write the settings file atomically. A failure is logged and not raised."""
        try:
            with open_atomic(_get_settings_path()) as file:
                file.write(encode_struct(self, indent=1).encode())
        except SegStudioError as error:
            logging.getLogger("segstudio").warning("%s", error)

    @property
    def pixel_size_overrides(self) -> PixelSizeOverrides:
        """A snapshot of `pixel_sizes` that a worker thread can read."""
        return PixelSizeOverrides(dict(self.pixel_sizes))

    def get_pane_recipes(self) -> list[Recipe]:
        """Return the stored pane recipes, or those of the default layout if there are none."""
        return parse_pane_recipes(self.pane_recipe_data) or create_level_recipes(Recipe())

    def add_recent_path(self, path: Path) -> None:
        """Move `path` to the front of the recent paths."""
        self.recent_paths = list(dict.fromkeys([str(path), *self.recent_paths]))[:_MAX_RECENT_PATH_COUNT]

    def store_unsaved_layout(self, project: Project) -> None:
        """Keep the layout of the closed `project` if it has steps and is not in the project file."""
        self.unsaved_layouts.pop(key := _get_layout_key(project), None)
        recipes = () if project.is_layout_saved else SavedLayout.from_json(project.layout_json).recipes
        if any(recipe.steps for recipe in recipes):
            entries = [*self.unsaved_layouts.items(), (key, project.layout_json)]
            self.unsaved_layouts = dict(entries[-_MAX_UNSAVED_LAYOUT_COUNT:])

    def get_project_layout(self, project: Project) -> SavedLayout:
        """Return the layout with which `project` was last closed. It has no recipes if none was stored."""
        return SavedLayout.from_json(self.unsaved_layouts.get(_get_layout_key(project), project.layout_json))

    def _discard_invalid_values(self) -> None:
        """Apply the checks that field types cannot express."""
        self.last_image_path, self.last_directory, self.export_directory = (
            path if is_valid_path(path) else ""
            for path in (self.last_image_path, self.last_directory, self.export_directory)
        )
        self.pane_recipe_data, self.active_pane_index = drop_unavailable_panes(
            self.pane_recipe_data, self.active_pane_index
        )
        if len(parse_pane_recipes(self.pane_recipe_data)) != len(self.pane_recipe_data):
            self.pane_recipe_data = []
        if self.counting_method not in COUNTING_METHODS:
            self.counting_method = WindowSettings().counting_method
        self.recent_paths = list(filter(is_valid_path, self.recent_paths))[:_MAX_RECENT_PATH_COUNT]
        self.external_projects = {
            directory: path for directory, path in self.external_projects.items() if is_valid_path(path)
        }
        self.pixel_sizes = {
            path: text
            for path, text in self.pixel_sizes.items()
            if isinstance(text, str) and len(text) <= _MAX_PIXEL_SIZE_LENGTH
        }


def _get_layout_key(project: Project) -> str:
    return str(project.file_path or project.image_directory)


def _get_settings_path() -> Path:
    return paths.get_settings_directory() / "window.json"
