"""The number and the percentage of the objects of each class."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from segstudio.services.runs.steps import UNCLASSIFIED_NAME


class ClassCount(NamedTuple):
    """The number of objects of one class, and their percentage of all objects, which is NaN if there are none."""

    class_name: str
    object_count: int
    percent: float


def count_classes(class_names: Iterable[str], listed_names: Iterable[str] = ()) -> list[ClassCount]:
    """Return the count and percentage of each class in `class_names`, which has one name per object.

    The classes `listed_names` come first, even with a count of 0. An empty name is counted as UNCLASSIFIED_NAME.
    """
    counts = Counter(dict.fromkeys(listed_names, 0))
    counts.update(str(name) or UNCLASSIFIED_NAME for name in class_names)
    return compute_class_percentages(counts)


def compute_class_percentages(counts: Mapping[str, int]) -> list[ClassCount]:
    """Return each class of `counts`, which has the number of objects by class name, with its percentage."""
    total_count = sum(counts.values())
    return [
        ClassCount(name, count, 100 * count / total_count if total_count else math.nan)
        for name, count in counts.items()
    ]


def format_class_counts(class_counts: Iterable[ClassCount]) -> str:
    """Return `class_counts` as text, such as "3 positive (25.0%), 9 negative (75.0%)"."""
    return ", ".join(
        f"{count:,} {name}" + ("" if math.isnan(percent) else f" ({percent:.1f}%)")
        for name, count, percent in class_counts
    )
