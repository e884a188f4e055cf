"""Running a recipe: its method, followed by its analysis steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segstudio.core.arrays import Bools
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import (
    UNCLASSIFIED_NAME,
    Step,
    apply_steps,
    check_regions_overlap,
    select_classifiers,
)


def run_recipe(image: Image, recipe: Recipe, context: RunContext) -> Segmentation:
    """Segment `image` with the method of `recipe`, and apply its steps. Raise StepError if one does not apply."""
    if recipe.steps:  # A missing column is reported before the method runs, which may take minutes.
        no_regions = Partition(np.zeros(image.shape, np.int32), 0)
        apply_steps(
            compute_region_table(image, no_regions, context.create_subcontext(0, 0), is_extended=True), recipe.steps
        )
    method_fraction = 0.9 if recipe.steps else 1
    result = run_method(image, recipe.method, recipe.overrides, context.create_subcontext(0, method_fraction))
    return apply_steps_to_result(result, recipe.steps, context.create_subcontext(method_fraction, 1))


def apply_steps_to_result(result: Segmentation, steps: Sequence[Step], context: RunContext) -> Segmentation:
    """Return `result` without the regions that `steps` remove, renumbered from 1, and with the classes that they give.

    Raise StepError if a step does not apply to the image.
    """
    if not steps:
        return result
    if result.image.slide_region is None:  # On a slide, a step's polygon may lie in another region.
        check_regions_overlap(steps, result.image.shape)
    table = compute_region_table(result.image, result.partition, context, is_extended=True)
    is_kept, class_names = apply_steps(table, steps)
    result = replace(result, partition=_select_regions(result.partition, is_kept), has_steps=True)
    if not (classifiers := select_classifiers(steps)):
        return result
    class_names = class_names[is_kept]
    # Removing a region changes the rings of its neighbours, and each class must agree with the final table.
    if not is_kept.all() and any(step.column.startswith("ring_") for step in classifiers):
        table = compute_region_table(result.image, result.partition, context, is_extended=True)
        class_names = apply_steps(table, classifiers).class_names
    return replace(result, class_names=tuple(name or UNCLASSIFIED_NAME for name in class_names))


def _select_regions(partition: Partition, is_kept: Bools) -> Partition:
    """Return the regions of `partition` for which `is_kept` (count,) is true, in the same order and without a tree."""
    new_labels = np.pad(np.cumsum(is_kept, dtype=np.int32) * is_kept, (1, 0))
    kept_count = int(np.count_nonzero(is_kept))
    is_unchanged = kept_count == partition.base_count
    base = partition.base if is_unchanged else new_labels[partition.label_lookup][partition.base]
    return replace(partition, base=base, base_count=kept_count, tree=None, requested_count=None)
