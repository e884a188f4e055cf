"""Recording a batch's recipe and SegStudio's version beside its results."""

from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.services.images.projection import Projection
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import encode_recipe


def encode_recipe_record(recipe: Recipe, projection: Projection | None) -> bytes:
    """Return the TOML record of `recipe` and `projection`. The order in which parameters were set has no effect."""
    sorted_recipe = replace(recipe, overrides=dict(sorted(recipe.overrides.items())))
    return encode_recipe(sorted_recipe, has_version=True, projection=str(projection) if projection else None)


def write_recipe_record(content: bytes, directory: Path) -> None:
    """Write `content` as recipe.toml in `directory`, unless it is there. The caller must hold the output's lock.

    No file is replaced, since it describes other results or is the user's: recipe_2.toml is used instead, and so on.
    """
    for name in chain(["recipe.toml"], (f"recipe_{number}.toml" for number in count(2))):
        if not (path := directory / name).exists(follow_symlinks=False):
            with open_atomic(path) as file:
                file.write(content)
            return
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
