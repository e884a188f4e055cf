"""The types in which lessons are declared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from segstudio.engine.rendering.overlay import ViewMode

type RecipeData = Mapping[str, Any]
"""A recipe in its stored form, as `Recipe.from_data` parses it."""


class PlaygroundPreset(NamedTuple):
    """The arguments of `open_playground`."""

    data_set: str
    algorithm: str


@dataclass(frozen=True)
class LessonStep:
    """One scene, with the text that describes it. It does not depend on the step before it."""

    title: str
    text: str
    sample: str
    """The sample's title. Its ground truth is loaded with it, if it has one."""
    panes: Sequence[RecipeData] | Literal["references"]
    view: ViewMode = ViewMode.OUTLINES
    opacity: float = 0.75
    """Of the distinct colours. It is high, so that the image's own colours are not mistaken for regions."""
    active_index: int = 0
    explain_page: str = ""
    """The title of the Explain page to show, or an empty string to hide the panel."""
    results_tab: Literal["", "Scores", "Agreement"] = ""
    """The tab of the Results panel to show, or an empty string to hide the panel."""
    selected_point: tuple[int, int] | None = None
    """The pixel (x, y) whose region is selected."""
    plane: int = 0
    """The index of the sample's frame. Only the first has ground truth."""
    playground: PlaygroundPreset | None = None
    figure_plots: Sequence[str] = ("plot *",)
    """Patterns of the keys of the Explain page's plots that the Figure dialog checks."""


class Lesson(NamedTuple):
    """A titled sequence of steps. `name` is the last part of its action's id."""

    name: str
    title: str
    steps: Sequence[LessonStep]


def create_sweep(method: str, parameter: str, values: Sequence[Any], **overrides: Any) -> list[RecipeData]:
    """Return a recipe of `method` with `overrides` for each of the `values` of `parameter`."""
    return [{"method": method, parameter: value, **overrides} for value in values]
