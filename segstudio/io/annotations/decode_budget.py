"""A limit on the work of decoding a file's shapes, since a few bytes can describe a shape as large as its image."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import batched
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.mask import Mask
from segstudio.io.annotations.file_probe import prefix_errors

_BASE_BUDGET, _BUDGET_PER_BYTE = 10_000_000, 10
_COST_PER_ITEM = 50
_AREA_PER_OUTLINE_PIXEL = 400
_BATCH_SIZE = 512


class DecodeBudget:
    """A decoding budget that grows with the total size of `files`.

    The unit is one pixel of outline, since a mask's memory is proportional to its outline. Callers charge each cost
    before they do the work.
    """

    def __init__(self, files: Iterable[Path]) -> None:
        self._byte_count = sum(file.stat().st_size for file in files if file.exists())
        self._limit = _BASE_BUDGET + _BUDGET_PER_BYTE * self._byte_count
        self._remaining: float = self._limit

    def charge_cost(self, outline_length: float = 0, pixel_count: float = 0, item_count: int = 0) -> None:
        """Deduct the cost of a decoding step, and raise AnnotationError if the budget is exceeded.

        `outline_length` is in pixels, `pixel_count` counts the pixels that are visited individually, and `item_count`
        counts objects and rings, which have a fixed cost whatever their size.
        """
        self._remaining -= outline_length + pixel_count / _AREA_PER_OUTLINE_PIXEL + _COST_PER_ITEM * item_count
        if self._remaining < 0:
            raise AnnotationError(
                f"decoding needs more than {self._limit:,} outline pixels, the limit for {self._byte_count:,} bytes "
                "of annotations. Split the annotations and import each part."
            )

    def charge_ring(self, points: Doubles) -> None:
        """Charge for the closed polygon ring with the (N, 2) vertices `points`."""
        self.charge_cost(np.abs(points[1:] - points[:-1]).sum() + np.abs(points[:1] - points[-1:]).sum(), item_count=1)

    def charge_labels(self, span_count: int, label_count: int) -> None:
        """Charge for converting a label image with `span_count` spans and `label_count` labels to masks."""
        self.charge_cost(span_count, item_count=label_count)

    def charge_boxes(self, masks: Iterable[Mask]) -> None:
        """Charge for visiting every pixel in the bounding box of each of `masks`."""
        self.charge_cost(
            pixel_count=sum(
                (right - left) * (bottom - top) for left, top, right, bottom in (mask.box for mask in masks)
            )
        )


def decode_in_batches[Item, Result](
    file: Path,
    items: Iterable[Item],
    decode_batch: Callable[[Sequence[Item], DecodeBudget], list[Result]],
    describe_item: Callable[[Item], str],
) -> list[Result]:
    """Return the concatenated results of `decode_batch` for batches of `items`, which share the budget of `file`.

    A batch that fails is decoded again item by item, to raise an AnnotationError that names the invalid item.
    """
    results = []
    budget = DecodeBudget([file])
    for batch in batched(items, _BATCH_SIZE, strict=False):
        initial_budget = copy(budget)
        try:
            with prefix_errors(f"{file}, {describe_item(batch[0])}" if len(batch) == 1 else file):
                results += decode_batch(batch, budget)
        except AnnotationError:
            for item in batch if len(batch) > 1 else ():
                with prefix_errors(f"{file}, {describe_item(item)}"):
                    decode_batch([item], initial_budget)
            raise
    return results
