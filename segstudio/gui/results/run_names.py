"""Short names that tell runs apart in narrow tables."""

from collections.abc import Sequence

from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run


def format_short_names(recipes: Sequence[Recipe], runs: Sequence[Run | None]) -> list[tuple[str, str]]:
    """Return the title of the method of each of `recipes`, and what differs from the others with that method.

    The second text is empty if nothing differs. If the user has named the matching item of `runs`, that name is the
    first text.
    """
    names = []
    for recipe, run in zip(recipes, runs, strict=True):
        peers = [other for other in recipes if other.method_name == recipe.method_name]
        differing_names = [
            name for name, value in recipe.overrides.items() if any(peer.overrides.get(name) != value for peer in peers)
        ]
        details = (
            recipe.level if any(peer.level != recipe.level for peer in peers) else "",
            recipe.format_overrides(differing_names),
            recipe.step_text if any(peer.steps != recipe.steps for peer in peers) else "",
        )
        names.append((run.name, "") if run and run.name else (recipe.method.title, ", ".join(filter(None, details))))
    return names
