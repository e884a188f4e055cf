"""The `layout` setting of a project: the window's panes and current image, stored as JSON."""

from typing import Annotated, Any, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType, field

from segstudio.core.errors import SegStudioError
from segstudio.core.records import ImageKey
from segstudio.io.filesystem.directories import is_valid_path
from segstudio.io.filesystem.struct_json import decode_struct, encode_struct
from segstudio.services.runs.presets import MAX_PANES
from segstudio.services.runs.recipe import Recipe, get_plugin_method_name

_PlaneIndex = Annotated[int, Meta(ge=0, le=2**31)]


class _StoredLayout(Struct):
    """The JSON form of a layout. Each `name` is a key in users' projects, and must not change."""

    recipe_data: list[Any] = field(default_factory=list, name="recipes")
    active_pane_index: int = field(default=0, name="active")
    column_count: int | None = field(default=None, name="columns")
    image_key: tuple[str, _PlaneIndex] | None = field(default=None, name="place")
    is_annotating: bool = field(default=False, name="annotating")
    source_channel_names: tuple[str, ...] | UnsetType = field(default=UNSET, name="channels")


class SavedLayout(NamedTuple):
    """The window state that is restored when a project is opened."""

    recipes: tuple[Recipe, ...] = ()
    """One recipe per pane."""
    active_pane_index: int = 0
    column_count: int | None = None
    """The column count of the pane grid, or None to choose it automatically."""
    image_key: ImageKey | None = None
    """The image that was displayed last."""
    is_annotating: bool = False
    source_channel_names: tuple[str, ...] = ()
    """The channels among which the recipes' `channels` were chosen."""

    def to_json(self) -> str:
        """Return the value of the `layout` setting."""
        recipe_data = [recipe.to_data() for recipe in self.recipes]
        return encode_struct(
            _StoredLayout(
                recipe_data,
                self.active_pane_index,
                self.column_count,
                self.image_key,
                self.is_annotating,
                self.source_channel_names or UNSET,
            )
        )

    @classmethod
    def from_json(cls, text: str) -> SavedLayout:
        """Parse the `layout` setting `text`. An invalid field takes its default, since it holds no annotation data."""
        stored = decode_struct(text, _StoredLayout)
        recipe_data, active_index = drop_unavailable_panes(stored.recipe_data, stored.active_pane_index)
        recipes = tuple(parse_pane_recipes(recipe_data))
        return cls(
            recipes,
            active_index % len(recipes) if recipes else 0,
            min(max(stored.column_count, 1), MAX_PANES) if stored.column_count else None,
            ImageKey(*stored.image_key) if stored.image_key and is_valid_path(stored.image_key[0]) else None,
            stored.is_annotating,
            stored.source_channel_names or (),
        )


def drop_unavailable_panes(recipe_data: list[Any], active_index: int) -> tuple[list[Any], int]:
    """Remove from `recipe_data` the panes that no installed plug-in can run, and shift `active_index` to match."""
    dropped_indices = [
        index
        for index, data in enumerate(recipe_data[:MAX_PANES])
        if get_plugin_method_name(data) is not None and not parse_pane_recipes([data])
    ]
    remaining = [data for index, data in enumerate(recipe_data) if index not in dropped_indices]
    if not dropped_indices:
        return remaining, active_index
    return remaining, max(
        min(active_index - sum(index < active_index for index in dropped_indices), len(remaining) - 1), 0
    )


def parse_pane_recipes(recipe_data: list[Any]) -> list[Recipe]:
    """Return the first MAX_PANES recipes of the stored `recipe_data`, or an empty list if one of them is invalid."""
    try:
        return [Recipe.from_data(data) for data in recipe_data[:MAX_PANES]]
    except SegStudioError, ValueError, TypeError, LookupError, ArithmeticError, RecursionError:
        return []
