"""The recipe that counted a project, which is stored in its property `counting`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from segstudio.core.errors import ParameterError, ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.services.project.project import Project, Transaction
from segstudio.services.runs.counting_defaults import (
    DEFAULT_CLASS_NAME,
    DEFAULT_COUNTING_METHOD,
    get_default_class_name,
)
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.step_data import encode_steps, parse_steps
from segstudio.services.runs.steps import Step, list_class_names, parse_class_name
from segstudio.version import __version__

COUNTING_PROPERTY = "counting"


class CountingSettings(NamedTuple):
    """A counting recipe, and the class of the objects that its steps do not classify."""

    recipe: Recipe
    class_name: str
    count_steps: tuple[Step, ...] = ()
    """The steps with which the images in review were counted. Later edits of steps change only those of `recipe`."""


def read_counting_settings(project: Project) -> CountingSettings | None:
    """Return the settings that last counted `project`, or None if it was never counted.

    Raise ProjectError if they cannot be used, as when the recipe's plug-in is not installed.
    """
    if not (stored := project.get_property(COUNTING_PROPERTY)):
        return None
    try:
        recipe = Recipe.from_data(stored.get("recipe"))
        class_name = parse_class_name("class_name", stored.get("class_name", ""))
        return CountingSettings(recipe, class_name, parse_steps(stored.get("count_steps", recipe.steps)))
    except ParameterError as error:
        raise ProjectError(f"Cannot use the recipe that counted this project. {error}") from None


def find_counting_settings(project: Project | None) -> CountingSettings | None:
    """Like `read_counting_settings`, but also return None if there is no `project` or its settings are unusable."""
    with suppress(ProjectError):  # The recipe's method may be a plug-in that is not installed.
        return read_counting_settings(project) if project else None
    return None


def choose_counting_settings(
    project: Project, recipe: Recipe | None = None, class_name: str | None = None
) -> CountingSettings:
    """Return `recipe` and `class_name`, where None means that of the project's last count, or else the default."""
    stored = find_counting_settings(project) if recipe else read_counting_settings(project)
    recipe = recipe or (stored.recipe if stored else Recipe(DEFAULT_COUNTING_METHOD))
    default_name = stored.class_name if stored else get_default_class_name(recipe)
    return CountingSettings(recipe, default_name if class_name is None else class_name)


def stage_counting_settings(transaction: Transaction, settings: CountingSettings) -> None:
    """Stage `settings` and SegStudio's version as the property of the project in `transaction`."""
    stored: dict[str, object] = {
        "recipe": settings.recipe.to_data(),
        "class_name": settings.class_name,
        "segstudio_version": __version__,
    }
    if settings.count_steps != settings.recipe.steps:
        stored["count_steps"] = encode_steps(settings.count_steps)
    transaction.project.set_property(transaction, COUNTING_PROPERTY, JsonObject.from_mapping(stored))


def list_counted_steps(project: Project | None) -> tuple[Step, ...]:
    """Return the steps of the recipe that `project` remembers. An unusable recipe has none."""
    settings = find_counting_settings(project)
    return settings.recipe.steps if settings else ()


def list_classifier_names(project: Project, steps: Sequence[Step]) -> set[str]:
    """Return the classes that the classifiers of `steps` and of the last count of `project` give."""
    return set(list_class_names([*steps, *list_counted_steps(project)]))


def list_counted_class_names(project: Project, steps: Sequence[Step] = ()) -> set[str]:
    """Return `list_classifier_names` and, unless that is empty, the class of the objects that no step classifies."""
    names = list_classifier_names(project, steps)
    return names | {choose_unclassified_name(project, steps)} if names else names


def choose_unclassified_name(project: Project, steps: Sequence[Step], default_name: str = DEFAULT_CLASS_NAME) -> str:
    """Return the class of the objects of `project` that none of `steps` classifies.

    It is that of the last count, or else the project's first class. It is `default_name` if a step gives that class.
    """
    settings = find_counting_settings(project)
    first_name = next((item.name for item in project.ordered_classes if not item.is_background), None)
    name = settings.class_name if settings else first_name
    return name if name and name not in list_class_names(steps) else default_name
