"""`Recipe`: a method's name with the parameters that the user has set, and the analysis steps."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.parameters import StampedPath
from segstudio.core.text_format import format_count
from segstudio.engine.pipeline.method import REFERENCE_AREA, Method
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.registry.methods import ALL_METHODS, DEFAULT_METHOD, find_method
from segstudio.services.runs.step_data import encode_steps, parse_steps
from segstudio.services.runs.steps import Step

# These mean the same in every method, so they are retained when the method changes.
_SHARED_PARAMETERS = ("level", "seed", "channels")


@dataclass(frozen=True)
class Recipe:
    """A method's name, the parameter `overrides` that replace its defaults, and the `steps` that follow it."""

    method_name: str = DEFAULT_METHOD
    overrides: dict[str, Any] = field(default_factory=dict)
    placeholder: Method[Any] | None = field(default=None, compare=False, repr=False)
    """Replaces the method of a stored run whose plug-in is unavailable."""
    steps: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        overrides = self.method.validate_overrides(self.overrides)
        object.__setattr__(
            self,
            "overrides",
            {name: value for name, value in overrides.items() if (name, value) != ("level", "balanced")},
        )
        object.__setattr__(self, "steps", parse_steps(self.steps))

    @classmethod
    def from_defaults(cls, method_name: str, model: str | None) -> Recipe:
        """Return the default recipe of `method_name`, with the user's `model` if the method is the trainable one."""
        return cls(method_name, {"model": model} if method_name == DEFAULT_METHOD else {})

    @property
    def method(self) -> Method[Any]:
        return self.placeholder or find_method(self.method_name)

    @property
    def level(self) -> str | None:
        """The level, or None if the granularity parameter is overridden."""
        return None if self.method.granularity.name in self.overrides else self.overrides.get("level", "balanced")

    @property
    def preset_title(self) -> str:
        """The method's title with the level, as in "SLIC, over"."""
        return f"{self.method.title}, {self.level}" if self.level else self.method.title

    @property
    def title(self) -> str:
        return f"{self.preset_title}: {self.summary}" if self.summary else self.preset_title

    @property
    def summary(self) -> str:
        """The overridden parameters as text, the most recently set first, and the number of steps."""
        return ", ".join(filter(None, (self.format_overrides(self.overrides), self.step_text)))

    @property
    def step_text(self) -> str:
        """The number of steps as text, or an empty string if there are none."""
        return format_count(len(self.steps), "step") if self.steps else ""

    @property
    def uses_next_frame(self) -> bool:
        """Whether a result depends on the image's next frame."""
        return bool(self.method.resolve_params(self.overrides, REFERENCE_AREA).uses_next_frame)

    def format_overrides(self, names: Iterable[str]) -> str:
        """Return the overrides in `names` as text, with the labels that the parameter form uses."""
        parameters = self.method.parameters
        labelled_values = {parameters[name].label.lower(): self.overrides[name] for name in names if name != "level"}
        return ", ".join(
            f"{label} {Path(value).name if isinstance(value, StampedPath) else _format_value(value)}"
            for label, value in labelled_values.items()
        )

    def download_model(self) -> None:
        """Download the method's model if it is missing. In Python and the CLI, naming the method implies consent."""
        if self.method.model:
            download_model_if_needed(self.method.model, self.overrides.get("model"))

    def resolve_params(self, image: Image) -> Any:
        """Return the method's parameter dataclass for `image`, with the overrides applied."""
        return self.method.resolve_params(self.overrides, image.area)

    def list_revised_defaults(self) -> list[tuple[str, Any]]:
        """Return the name and default value of each parameter in the method's `revised_defaults` that is unset."""
        names = [name for name in self.method.revised_defaults if name not in self.overrides]
        return [(name, getattr(self.method.resolve_params(self.overrides), name)) for name in names]

    def replace_value(self, name: str, value: Any) -> Recipe:
        """Return a copy with the parameter `name` set to `value`, or unset if that is None.

        Where both `regions` and `threshold` specify the cut of the tree, setting one unsets the other.
        """
        cut_names = ("regions", "threshold") if self.method.choose_region_count and value is not None else ()
        retained = {
            other_name: other_value
            for other_name, other_value in self.overrides.items()
            if other_name != name and not (other_name in cut_names and name in cut_names)
        }
        return replace(self, overrides={name: value} | retained)

    def replace_values(self, values: Mapping[str, Any]) -> Recipe:
        """Return a copy with each parameter in `values` set, as `replace_value` does."""
        recipe = self
        for name, value in reversed(list(values.items())):
            recipe = recipe.replace_value(name, value)
        return recipe

    def replace_level(self, level: str) -> Recipe:
        """Return a copy at `level`, without overrides of the parameters that levels control."""
        preset_names = {self.method.granularity.name}.union(*self.method.presets.values())
        retained = {name: value for name, value in self.overrides.items() if name not in preset_names}
        return replace(self, overrides=retained | {"level": level})

    def replace_steps(self, steps: Iterable[Step]) -> Recipe:
        """Return a copy with `steps` instead of its own."""
        return replace(self, steps=tuple(steps))

    def replace_method(self, method_name: str) -> Recipe:
        """Return a recipe for `method_name` that retains the level, channels and steps, and a seed that matters."""
        overrides = {name: self.overrides.get(name) for name in _SHARED_PARAMETERS}
        overrides["seed"] = (overrides["seed"] or None) if find_method(method_name).is_random else None
        return Recipe(method_name, overrides, steps=self.steps)

    def to_python_call(self, image: Image) -> str:
        """Return the `segstudio.segment` call that runs this recipe on `image`."""
        source = repr(str(image.path)) if image.path else "image"
        source = f"segstudio.open_image({source}, plane={image.plane})" if image.plane else source
        keywords = (f"{name}={value!r}" for name, value in self.to_data().items() if name != "method")
        arguments = [source, repr(self.method_name), *keywords]
        return f"segstudio.segment({', '.join(arguments)})"

    def to_shell_command(self, image: Image) -> str:
        """Return the shell command that runs this recipe on `image`."""
        values = {"method": self.method_name} | ({"plane": image.plane} if image.plane else {}) | self.overrides
        if self.steps:
            values["steps"] = json.dumps(encode_steps(self.steps), ensure_ascii=False)
        flags = [
            argument
            for name, value in values.items()
            for argument in (f"--{name.replace('_', '-')}", _format_value(value))
        ]
        return shlex.join(["segstudio", "run", str(image.path or "IMAGE"), "--out", "masks", *flags])

    def to_data(self) -> dict[str, Any]:
        """Return the stored form: the key "method", the overrides, and "steps" if there are any."""
        return {
            "method": self.method_name,
            **self.overrides,
            **({"steps": encode_steps(self.steps)} if self.steps else {}),
        }

    @classmethod
    def from_data(cls, data: Any) -> Recipe:
        """Parse the stored form that `to_data` returns. Raise ParameterError if `data` is invalid."""
        if not isinstance(data, Mapping):
            raise ParameterError(f"A recipe must be a table of a method and its parameters; got {type(data).__name__}.")
        return cls(data.get("method", DEFAULT_METHOD), get_stored_overrides(data), steps=data.get("steps", ()))


def get_stored_overrides(recipe_data: Mapping[str, Any]) -> dict[str, Any]:
    """Return the method's parameters in the stored `recipe_data`."""
    return {name: value for name, value in recipe_data.items() if name not in ("method", "steps")}


def get_plugin_method_name(recipe_data: object) -> str | None:
    """Return the method name in the stored `recipe_data`, unless it is malformed or names a built-in method."""
    name = recipe_data.get("method") if isinstance(recipe_data, dict) else None
    return name if isinstance(name, str) and name.strip().lower() not in ALL_METHODS.built_in else None


def _format_value(value: object) -> str:
    return str(value).removesuffix(".0")
