"""The method and the class that a count uses unless the user names others."""

from segstudio.services.runs.recipe import Recipe

DEFAULT_COUNTING_METHOD = "nuclei"
DEFAULT_CLASS_NAME = "object"


def get_default_class_name(recipe: Recipe) -> str:
    """Return the class for the objects of `recipe` that no step classifies."""
    return "nucleus" if recipe.method_name == DEFAULT_COUNTING_METHOD else DEFAULT_CLASS_NAME
