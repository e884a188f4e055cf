"""Recipes as TOML files: `method`, a key for each parameter that is set, and a `[[steps]]` table for each step."""

import re
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ExportError, ParameterError, create_unknown_name_error
from segstudio.core.parameters import File
from segstudio.engine.registry.methods import ALL_METHODS, find_method
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.step_data import parse_steps
from segstudio.version import __version__

_VERSION_KEY = "segstudio_version"
_MAX_FILE_BYTES = 1_000_000
# The memory that tomllib needs for a dotted key is quadratic in the key's length, so only vertices may exceed this.
_MAX_BYTES_WITHOUT_VERTICES = 10_000
_VERTEX_PATTERN = re.compile(rb"\[\s*+[-+.\de]{1,24}\s*+,\s*+[-+.\de]{1,24}[\s,]*+\][\s,]*+")


class RecipeFile(NamedTuple):
    """The content of a recipe file."""

    recipe: Recipe
    projection: str | None
    """The projection of each stack that a batch segments, as text such as "max:Z"."""


def read_recipe(path: Path) -> Recipe:
    """Return the recipe of `read_recipe_file`, for a caller that chooses the images itself."""
    return read_recipe_file(path).recipe


def read_recipe_file(path: Path) -> RecipeFile:
    """Read the TOML recipe at `path`. Raise ParameterError, with the cause, if it is unreadable or invalid."""
    import tomllib

    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        _check_recipe_size(content)
        return _parse_recipe_table(tomllib.loads(content.decode("utf-8-sig")), path.parent)
    except OSError as error:
        reason = f"{error.strerror}. Check its name and folder."
    except UnicodeDecodeError:
        reason = "The file is not UTF-8 text, which TOML requires. Save it as UTF-8."
    except tomllib.TOMLDecodeError as error:
        reason = f'The file is not valid TOML: {error}. Write each line as in method = "slic" or sigma = 0.5.'
    except ParameterError as error:
        reason = str(error)
    except ValueError, RecursionError:
        reason = "The file has a value that no parameter could take. Use a short number, word or path."
    raise ParameterError(f"Cannot use the recipe {path}. {reason}")


def _check_recipe_size(content: bytes) -> None:
    """Raise ParameterError if the TOML `content` exceeds the size limits."""
    if len(content) > _MAX_FILE_BYTES or len(_VERTEX_PATTERN.sub(b"", content)) > _MAX_BYTES_WITHOUT_VERTICES:
        raise ParameterError(
            f"The file is too large: the limit is {_MAX_BYTES_WITHOUT_VERTICES:,} bytes, "
            f"or {_MAX_FILE_BYTES:,} with the vertices of its regions."
        )


def _parse_recipe_table(table: dict[str, object], directory: Path) -> RecipeFile:
    """Return the content of the TOML `table`, resolving relative file parameters against `directory`."""
    overrides = {key.replace("-", "_"): value for key, value in table.items()}
    if len(overrides) < len(table):
        raise ParameterError("The file sets one parameter twice, with - and with _ in its name.")
    overrides.pop(_VERSION_KEY, None)
    projection = str(overrides.pop("projection")) if "projection" in overrides else None
    steps = parse_steps(overrides.pop("steps", ()))
    if "method" not in overrides:
        known_keys = {"method": None} | {name: None for method in ALL_METHODS.values() for name in method.parameters}
        for key in overrides.keys() - known_keys.keys():
            raise create_unknown_name_error("key", key, known_keys)
        raise ParameterError('The file names no method. Add a line such as method = "gestalt".')
    method = find_method(str(overrides.pop("method")))
    for name, value in overrides.items():
        kind = method.parameters[name].kind if name in method.parameters else None
        if isinstance(kind, File) and isinstance(value, str) and kind.is_relative(value):
            overrides[name] = directory / value
    return RecipeFile(Recipe(method.name, overrides, steps=steps), projection)


def check_recipe_output_path(path: Path) -> None:
    """Raise ExportError if `path` is a directory, or an existing file without the suffix .toml."""
    if path.is_dir() or (path.exists() and path.suffix.lower() != ".toml"):
        raise ExportError(f"{path} exists and is not a .toml file, so it is not replaced. Choose another name.")


def write_recipe(recipe: Recipe, path: Path, comment: str = "") -> None:
    """Write `recipe` to `path` atomically as TOML, with `comment` as leading comment lines."""
    check_recipe_output_path(path)
    content = "".join(f"# {line}\n" for line in comment.splitlines()).encode() + encode_recipe(recipe)
    with open_atomic(path) as file:
        file.write(content)


def encode_recipe(recipe: Recipe, has_version: bool = False, projection: str | None = None) -> bytes:
    """Return `recipe` and `projection` as TOML, with SegStudio's version if `has_version`.

    Raise ParameterError if it is too large for `read_recipe`.
    """
    import tomli_w

    data = recipe.to_data()
    if projection:
        data["projection"] = projection
    step_tables = data.pop("steps", ())
    text = tomli_w.dumps(({_VERSION_KEY: __version__} if has_version else {}) | data)
    # tomli_w would write short steps as inline tables, and each coordinate on its own line.
    for step_table in step_tables:
        vertex_lines = "".join(f"    {vertex},\n" for vertex in step_table.pop("vertices", ()))
        text += f"\n[[steps]]\n{tomli_w.dumps(step_table)}" + (
            f"vertices = [\n{vertex_lines}]\n" if vertex_lines else ""
        )
    _check_recipe_size(content := text.encode())
    return content
