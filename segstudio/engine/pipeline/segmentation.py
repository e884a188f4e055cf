"""`Segmentation`: the result of running a method on an image."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from segstudio.core.arrays import Ints, Table
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.merge_tree import MergeTree
from segstudio.core.parameters import Number
from segstudio.core.partition import Partition
from segstudio.engine.measure.region_detail import RegionDetail, compute_region_detail
from segstudio.engine.measure.region_table import DEFAULT_RING_WIDTH, RING_WIDTH_KIND, compute_region_table
from segstudio.engine.pipeline.method import Method
from segstudio.engine.runtime.context import RunContext

_REGION_COUNT = Number(1, 2**31 - 1, is_integer=True)
_HEIGHT = Number(0, math.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """The regions of an image, with the method and parameters that produced them.

    `segstudio.segment` creates it. It is immutable.

    Attributes
    ----------
    image : Image
        The segmented image, with all of its channels.
    partition : Partition
        The internal form of `labels`: base regions, and the current cut of their merge tree.
    method : Method
        The method that ran.
    params : CommonParams
        The method's parameter dataclass. `parameters` has the same values as a dict.
    working_shape : tuple of int
        The (height, width) at which the method ran. `labels` always has the image's full size.
    seconds : float
        The run time, without kernel compilation.
    has_steps : bool
        Whether analysis steps were applied. The result then has no merge tree.
    class_names : tuple of str or None
        The class of each region, in label order, or None if no step gives classes.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> pixels = np.zeros((20, 30), np.uint8)
    >>> pixels[:, 15:] = 255
    >>> result = segstudio.segment(pixels, "kmeans", clusters=2)
    >>> result.count, result.labels.shape
    (2, (20, 30))
    """

    image: Image
    partition: Partition
    method: Method[Any]
    params: Any
    working_shape: tuple[int, int]
    seconds: float
    has_steps: bool = False
    class_names: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        return f"<Segmentation of {self.image.name} by {self.method.name}: count {self.count}>"

    @cached_property
    def labels(self) -> Ints:
        """The label of each pixel.

        Returns
        -------
        ndarray of int32, shape (H, W)
            Read-only labels from 1 to `count`, with 0 at invalid and background pixels.
        """
        return self.partition.get_labels_in(slice(None))

    @property
    def count(self) -> int:
        """The number of regions.

        Returns
        -------
        int
            The largest label. Label 0 is not counted.
        """
        return self.partition.count

    @property
    def tree(self) -> MergeTree | None:
        """The merge tree that `cut` uses.

        Returns
        -------
        MergeTree or None
            The merge `costs` in merge order, their running maximum `heights`, and for "ncut" also `ncuts`.
            None if the method builds no tree.
        """
        return self.partition.tree

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of every parameter, including those that were left unset.

        Returns
        -------
        dict of str to object
            A new dict, keyed by parameter name.
        """
        return asdict(self.params)

    @property
    def chosen_values(self) -> dict[str, float | str]:
        """What the method chose for parameters that were unset or "auto", such as the objects' diameter.

        Returns
        -------
        dict of str to float or str
            A new dict, keyed by parameter name. Lengths are in pixels of the full-size image.
        """
        return dict(self.partition.chosen_values)

    @property
    def unfiltered_count(self) -> int | None:
        """The number of regions before `min_size` merged the small ones.

        Returns
        -------
        int or None
            The count at the working size for "meanshift", and None for other methods.
        """
        return self.partition.unfiltered_count

    def cut(self, regions: int | None = None, height: float | None = None) -> Segmentation:
        """Cut the merge tree at another region count or height, without running the method again.

        Parameters
        ----------
        regions : int, optional
            The number of regions, at least 1. A value above the tree's leaf count gives its leaves.
        height : float, optional
            Apply every merge whose value in `tree.heights` is at most this.

        Returns
        -------
        Segmentation
            A new result that shares this one's tree.

        Raises
        ------
        ParameterError
            If the method builds no merge tree, if both or neither of `regions` and `height` are set, or if the
            value is out of range.

        Examples
        --------
        >>> import segstudio
        >>> pixels = np.random.default_rng(0).random((40, 60))
        >>> segstudio.segment(pixels, "agglomerative").cut(regions=5).count
        5
        """
        if self.has_steps:
            raise ParameterError("A result with steps has no merge tree to cut. Pass regions to segment instead.")
        if not self.method.builds_tree:
            raise ParameterError(
                f"A {self.method.name} result has no merge tree to cut. Run it again with another value of "
                f"{self.method.granularity.name}, or use gestalt or agglomerative."
            )
        if (regions is None) == (height is None):
            raise ParameterError(f"cut needs either regions or height; got regions={regions!r} and height={height!r}.")
        if height is not None:
            height = _HEIGHT.parse("height", height)
            regions = self.tree.count_regions_at(height) if self.tree else 1
        regions = int(_REGION_COUNT.parse("regions", regions))
        return self.replace_params(replace(self.params, regions=regions))

    def replace_params(self, params: Any) -> Segmentation:
        """Return this result with `params`, and with its merge tree, if any, cut as they specify.

        Parameters
        ----------
        params : CommonParams
            Parameters that differ from this result's at most in `regions`, `threshold` and `level`.

        Returns
        -------
        Segmentation
            A new result, whose `regions` parameter is set if the method chose the count.
        """
        if self.has_steps:
            return replace(self, params=params)
        if self.method.choose_region_count and params.regions is None:
            region_count = (
                min(self.method.choose_region_count(self.tree, params), self.tree.leaf_count) if self.tree else 1
            )
            params = replace(params, regions=region_count)
        partition = self.partition.cut(params.regions) if self.method.builds_tree else self.partition
        return replace(self, partition=partition, params=params)

    def stats(self, *, extended: bool | None = None, ring_width: float = DEFAULT_RING_WIDTH) -> Table:
        """Measure the shape, position and intensity of every region.

        Parameters
        ----------
        extended : bool, optional
            Whether to add the costly columns: Feret diameters, medians, stains and rings. By default, they are added
            if the regions are objects on a background, as in a count.
        ring_width : float, default 5
            The width in pixels of the ring around each region, from 1 to 100.

        Returns
        -------
        dict of str to ndarray
            One array of length `count` per statistic, in label order, as `pandas.DataFrame` accepts it.
            If a step gives classes, the last column is "class".

        Raises
        ------
        ParameterError
            If `ring_width` is out of range.

        Examples
        --------
        >>> import segstudio
        >>> pixels = np.uint8([[0, 0, 255, 255]] * 3)
        >>> segstudio.segment(pixels, "kmeans", clusters=2).stats()["area"].tolist()
        [6, 6]
        """
        return compute_result_table(self, RunContext(), extended, RING_WIDTH_KIND.parse("ring_width", ring_width))

    def inspect(self, label: int) -> RegionDetail:
        """Compute the channel histograms, texture and neighbours of one region.

        Parameters
        ----------
        label : int
            The region's label, from 1 to `count`.

        Returns
        -------
        RegionDetail
            `channels.counts`, `texture.energies`, `texture.directions` and the table `neighbours`.

        Raises
        ------
        ParameterError
            If `label` is not an integer from 1 to `count`.

        Examples
        --------
        >>> import segstudio
        >>> pixels = np.uint8([[0, 0, 255, 255]] * 3)
        >>> segstudio.segment(pixels, "kmeans", clusters=2).inspect(1).neighbours["label"].tolist()
        [2]
        """
        label = int(Number(1, self.count, is_integer=True).parse("label", label))
        is_selected = np.arange(self.count + 1) == label
        stats = self.stats(extended=False)
        return compute_region_detail(self.image, self.partition, stats, is_selected, label, RunContext())


def compute_result_table(
    result: Segmentation, context: RunContext, is_extended: bool | None = None, ring_width: float = DEFAULT_RING_WIDTH
) -> Table:
    """Return `compute_region_table` of `result`, followed by the column "class" if it has classes."""
    table = compute_region_table(result.image, result.partition, context, is_extended, ring_width)
    return table if result.class_names is None else table | {"class": np.array(result.class_names, object)}
