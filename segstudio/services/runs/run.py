"""A run: a recipe with its result, as the results panel lists it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.image import Image
from segstudio.core.parameters import Number
from segstudio.core.text_format import format_count
from segstudio.engine.pipeline.region_count_search import match_region_count
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.regions.connected_components import find_connected_components
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.overlay import Overlay
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_runner import apply_steps_to_result
from segstudio.services.runs.steps import Step


@dataclass(eq=False)
class Run:
    """A recipe with its segmentation, its overlay for rendering, and the user's name and pin."""

    recipe: Recipe
    result: Segmentation
    overlay: Overlay
    name: str = ""
    is_pinned: bool = False
    component_count: int | None = None
    """The number of connected components if the regions are clusters, and otherwise None."""
    is_recut: bool = False
    pin_id: int | None = None
    """The id of the run's record in the project, if it is stored there."""
    stats: Table | None = None
    """The region table, or None until it has been computed."""
    stats_error: str = ""
    """Why the last attempt to compute `stats` failed, or an empty string."""
    source_run: Run | None = None
    """The run that the recipe's steps were applied to. It is None without steps, and for a run read from a project."""

    @classmethod
    def from_recipe(
        cls, image: Image, pyramid: DisplayPyramid, recipe: Recipe, target_count: int | None, context: RunContext
    ) -> Run:
        """Run `recipe` on `image`. If `target_count` is set, first match the granularity to that many regions."""
        if recipe.steps:
            method_context = context.create_subcontext(0, 0.9)
            source_run = cls.from_recipe(image, pyramid, recipe.replace_steps(()), target_count, method_context)
            return source_run.apply_steps(recipe.steps, pyramid, context.create_subcontext(0.9, 1))
        if target_count:
            recipe = replace(
                recipe,
                overrides=match_region_count(
                    image, recipe.method, recipe.overrides, target_count, context.create_subcontext(0, 0.5)
                ),
            )
        result = run_method(image, recipe.method, recipe.overrides, context.create_subcontext(0, 0.95))
        overlay = context.get_or_compute(
            ("overlay", image, recipe.method_name, recipe.method.reset_cut_params(result.params)),
            lambda: Overlay.from_partition(result.partition, pyramid, context),
            lambda overlay: overlay.partition.base.nbytes,
        )
        run = cls(recipe, result, overlay.replace_partition(result.partition))
        run.component_count = _count_cluster_components(result, context)
        return run

    def apply_steps(self, steps: Sequence[Step], pyramid: DisplayPyramid, context: RunContext) -> Run:
        """Return the run of this recipe, which has no steps, followed by `steps`. Raise StepError if one fails."""
        result = apply_steps_to_result(self.result, steps, context)
        return Run(
            self.recipe.replace_steps(steps),
            result,
            Overlay.from_partition(result.partition, pyramid, context),
            component_count=_count_cluster_components(result, context),
            source_run=self,
        )

    @property
    def title(self) -> str:
        return self.name or self.recipe.title

    @property
    def count_text(self) -> str:
        """The region count as text, as in "12 regions", "8 clusters, 40 pieces" or, after steps, "5 of 12 regions"."""
        region_count = self.result.count
        if self.source_run and self.component_count is None and region_count < self.source_run.result.count:
            return f"{region_count:,} of {self.source_run.count_text}"
        return (
            format_count(region_count, "region")
            if self.component_count is None
            else f"{format_count(region_count, 'cluster')}, {format_count(self.component_count, 'piece')}"
        )

    @property
    def size_filter_text(self) -> str:
        """The region count before the size filter, as in "838 before the size filter", or "" if it is the same."""
        unfiltered_count = self.result.unfiltered_count
        return "" if unfiltered_count in (None, self.result.count) else f"{unfiltered_count:,} before the size filter"

    @property
    def chosen_value_texts(self) -> list[str]:
        """Each value that the method chose, after its label in the parameter form, as in "Diameter: 21.5 px"."""
        parameters = self.result.method.parameters
        texts = []
        for name, value in self.result.chosen_values.items():
            kind = parameters[name].kind
            value_text = f"{value:,g} {kind.unit}" if isinstance(kind, Number) and not isinstance(value, str) else value
            texts.append(f"{parameters[name].label}: {value_text}".rstrip())
        return texts

    @property
    def is_protected(self) -> bool:
        """Whether the run is pinned or named, which protects it from being evicted or replaced."""
        return self.is_pinned or bool(self.name)

    def create_cut_recipe(self, region_count: int) -> Recipe:
        """Return the recipe that cuts this run's tree at `region_count` regions.

        Parameters that a larger count would adjust are set explicitly, so that the tree stays the same.
        """
        image, params, kind = self.result.image, self.result.params, self.recipe.method.granularity.kind
        assert isinstance(kind, Number)
        recipe = self.recipe.replace_value(
            "regions", kind.round_to_valid(min(region_count, self.result.partition.base_count))
        )
        for name, value in asdict(recipe.resolve_params(image)).items():
            if name not in ("regions", "threshold") and value != getattr(params, name):
                recipe = recipe.replace_value(name, getattr(params, name))
        return recipe

    def recut_for_recipe(self, recipe: Recipe) -> Run | None:
        """Return the run for `recipe` if it needs only another cut of this run's tree, and otherwise None."""
        if recipe.steps or self.recipe.steps:
            return self.source_run.recut_for_recipe(recipe) if self.source_run and not recipe.steps else None
        method = recipe.method
        params = recipe.resolve_params(self.result.image)
        if method is not self.result.method or method.reset_cut_params(params) != method.reset_cut_params(
            self.result.params
        ):
            return None
        result = self.result.replace_params(params)
        return Run(
            recipe,
            result,
            self.overlay.replace_partition(result.partition),
            component_count=self.component_count,
            is_recut=True,
        )


def _count_cluster_components(result: Segmentation, context: RunContext) -> int | None:
    """Return the number of connected components if the regions of `result` are clusters, and otherwise None."""
    if result.method.granularity.name != "clusters":
        return None
    return int(np.count_nonzero(find_connected_components(result.labels, context, diagonal=True).labels))
