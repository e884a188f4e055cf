"""Finding the objects that contradict a step, as after drawing one, or correcting a class or the pixel size."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.services.runs.steps import (
    RangeClassifier,
    RangeFilter,
    Step,
    StepError,
    apply_steps,
    list_class_names,
    select_classifiers,
)


def count_conflicts(table: Table, steps: Sequence[Step]) -> list[int]:
    """Return for each of `steps` the number of objects in `table` that it would delete or give another class.

    Objects without a value in its column are not counted, nor are any if `table` lacks that column.
    """
    counts = [0] * len(steps)
    if not steps or "class" not in table:
        return counts
    is_misclassified = _compute_class_names(table, steps) != table["class"]
    for index, step in enumerate(steps):
        with suppress(StepError):
            is_kept, class_names = apply_steps(table, [step])
            is_conflict = is_misclassified & (class_names != "") if isinstance(step, RangeClassifier) else ~is_kept
            if isinstance(step, RangeFilter):
                is_conflict &= ~np.isnan(table[step.column])
            counts[index] = int(np.count_nonzero(is_conflict))
    return counts


def match_corrections(table: Table, steps: Sequence[Step], default_name: str, is_counted: bool) -> Bools:
    """Return for each object in one image's `table` whether its class contradicts the classifiers among `steps`.

    An object of the class `default_name` has not been classified yet, unless the classifiers leave that class to the
    objects outside their ranges, and were applied to the image. That is so if it has their classes, or `is_counted`.
    """
    classes, names = table["class"], _compute_class_names(table, steps)
    has_step_class = np.isin(classes, list_class_names(steps))
    is_corrected = (names != classes) & (has_step_class | (names != ""))
    leaves_default = not any(step.other_class_name for step in select_classifiers(steps))
    if not (leaves_default and (is_counted or has_step_class.any())):
        is_corrected &= classes != default_name
    return np.asarray(is_corrected)


def _compute_class_names(table: Table, steps: Sequence[Step]) -> Array:
    """Return the class that the classifiers among `steps` give each row, or its own if `table` lacks their column."""
    try:
        return apply_steps(table, select_classifiers(steps)).class_names
    except StepError:
        return table["class"]
