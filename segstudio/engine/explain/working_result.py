"""A segmentation result at the working resolution of its method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.pipeline.runner import get_slide_factor, reduce_to_working_size
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.runtime.context import RunContext

Point = tuple[int, int]


@dataclass(frozen=True, eq=False)
class WorkingResult:
    """A `result` with the working `image` and the `params` that its method received."""

    result: Segmentation
    image: Image
    params: Any
    """The method's parameters, with lengths in working pixels and without the cut of the merge tree."""

    @classmethod
    def from_result(cls, result: Segmentation, context: RunContext) -> WorkingResult:
        """Recreate the working image and parameters of `result`. Raise SegStudioError if it has no regions."""
        if result.count == 0:
            raise SegStudioError("This run found no regions, so there is nothing to explain.")
        params = result.method.reset_cut_params(result.params)
        if (slide_factor := get_slide_factor(result.image, result.method)) > 1:
            params = result.method.scale_params(params, 1 / slide_factor)
        image = params.select_channels(result.image, context)
        return cls(result, *reduce_to_working_size(image, result.method, params, result.working_shape, context))

    @property
    def cache_key(self) -> tuple[Any, ...]:
        """The cache key for values that do not depend on the cut of the merge tree."""
        return self.image, self.params

    @cached_property
    def base_labels(self) -> Ints:
        """(H, W): the result's base label at the centre of each working pixel."""
        height, width = self.image.shape
        return self.result.partition.base[
            np.ix_(self._scale_to_image(np.arange(height), 0), self._scale_to_image(np.arange(width), 1))
        ]

    def compute_label_lookup(self, partition: Partition) -> Ints:
        """Return a lookup table from each base label of the working-size `partition` to its majority result label."""
        lookup = ContingencyTable.from_labels(
            partition.base, self.result.partition.label_lookup[self.base_labels]
        ).find_best_matches()[0]
        lookup[0] = 0
        return lookup

    def map_to_working(self, point: Point) -> Point:
        """Return the (x, y) of the working pixel that contains the full-size pixel `point`."""
        (height, width), full_image = self.image.shape, self.result.image
        return int((point[0] + 0.5) * width / full_image.width), int((point[1] + 0.5) * height / full_image.height)

    def map_to_image(self, xs: Array, ys: Array) -> Array:
        """Return the (N, 2) full-size pixels (x, y) at the centres of the working pixels `xs`, `ys`."""
        return np.column_stack([self._scale_to_image(xs, 1), self._scale_to_image(ys, 0)])

    def find_valid_pixel(self, point: Point) -> Point:
        """Return the working pixel that contains the full-size pixel `point`. Raise SegStudioError if it is invalid."""
        x, y = self.map_to_working(point)
        if self.image.valid is not None and not self.image.valid[y, x]:
            raise SegStudioError("That pixel has no value. Click another pixel.")
        return x, y

    def _scale_to_image(self, coordinates: Array, axis: int) -> Array:
        return ((coordinates + 0.5) * self.result.image.shape[axis] / self.image.shape[axis]).astype(np.intp)
