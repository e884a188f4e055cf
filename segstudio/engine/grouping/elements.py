"""The elements that are grouped: the base regions of an image, with their appearance and outlines."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from segstudio.core.arrays import Bools, Doubles, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.features.downscale import compute_downscaled_shape, downscale_image
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.gestalt.grouping import compute_grouping
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.gestalt.pixel_features import TRAINING_IMAGE_AREA
from segstudio.engine.gestalt.superpixels import DEFAULT_SEED_COUNT
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.graph.region_graph import compute_region_means
from segstudio.engine.graph.tree_builder import find_joining_merges
from segstudio.engine.grouping import MAX_ELEMENTS
from segstudio.engine.grouping.drawing import segment_drawing
from segstudio.engine.runtime.context import RunContext

_MIN_PHOTOGRAPH_ELEMENTS, _MAX_PHOTOGRAPH_ELEMENTS = 80, 200
_COARSE_ELEMENT_COUNTS = (36, 20, 11)
_ELEMENT_THRESHOLD = 0.3
_MAX_PLAIN_DEVIATION, _MIN_PLAIN_BORDER_FRACTION = 1.5, 0.6


@dataclass(frozen=True, eq=False)
class Elements:
    """Base regions, of which element `i` has the label `i + 1`. A plain background has the label `count + 1`."""

    labels: Ints
    """(H, W), with 0 at invalid pixels."""
    count: int
    has_background: bool
    lab: Floats
    """(3, H, W): the image in L*a*b*."""
    boundary_probabilities: Doubles | None = None
    """(N, N): for a photograph, the Gestalt model's probability that a boundary separates two elements."""

    @property
    def is_drawing(self) -> bool:
        return self.boundary_probabilities is None

    def compute_means(self, planes: Floats) -> Doubles:
        """Return (N, F) the mean of `planes` (F, H, W) in each element."""
        return compute_region_means(self.labels, int(self.labels.max()), np.array(planes, np.float32, order="C"))[1][
            1 : self.count + 1
        ]

    def iterate_levels(self) -> Iterator[tuple[Elements, Ints]]:
        """Yield these elements and, for a photograph, coarser cuts, with the index of each element in that cut."""
        yield self, np.arange(self.count, dtype=np.int32)
        if (probabilities := self.boundary_probabilities) is None:
            return
        heights = np.unique(probabilities)[::-1]
        for height in heights[[count for count in _COARSE_ELEMENT_COUNTS if count < len(heights)]]:
            members, indices = np.unique((probabilities <= height).argmax(axis=1), return_inverse=True)
            lookup = np.concatenate([[0], indices + 1, [len(members) + 1]]).astype(np.int32)
            coarse_probabilities = probabilities[np.ix_(members, members)]
            yield (
                Elements(lookup[self.labels], len(members), self.has_background, self.lab, coarse_probabilities),
                indices.astype(np.int32),
            )

    @cached_property
    def areas(self) -> Doubles:
        return np.bincount(self.labels.ravel(), minlength=self.count + 1)[1 : self.count + 1].astype(np.float64)

    @cached_property
    def boxes(self) -> list[tuple[slice, slice]]:
        """The (rows, columns) of each element's bounding box."""
        return list(ndimage.find_objects(self.labels, self.count)) if self.count else []

    @cached_property
    def contours(self) -> list[Ints]:
        """For each element, the (x, y) of the pixels along its outer boundary, in order."""
        return [
            trace_contour(self.labels[rows, columns] == index + 1) + np.array([columns.start, rows.start], np.int32)
            for index, (rows, columns) in enumerate(self.boxes)
        ]

    @cached_property
    def _moments(self) -> Doubles:
        """(N, 5): the centroid (x, y), and the central second moments xx, yy and xy."""
        ys, xs = np.nonzero((self.labels > 0) & (self.labels <= self.count))
        indices = self.labels[ys, xs] - 1
        x, y, xx, yy, xy = (
            np.bincount(indices, values, self.count) / self.areas for values in (xs, ys, xs * xs, ys * ys, xs * ys)
        )
        # A pixel is a unit square, whose variance is 1/12.
        return np.column_stack([x, y, xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y])

    @property
    def centroids(self) -> Doubles:
        return self._moments[:, :2]

    @cached_property
    def radii(self) -> Doubles:
        """The radius of gyration of each element."""
        return np.asarray(np.sqrt(self._moments[:, 2] + self._moments[:, 3]))

    @cached_property
    def orientations(self) -> Doubles:
        """(N, 2): the cosine and sine of twice the major axis's angle, times an elongation from 0 to 1."""
        xx, yy, xy = self._moments[:, 2:].T
        return np.column_stack([xx - yy, 2 * xy]) / self.radii[:, None] ** 2

    @cached_property
    def colours(self) -> Doubles:
        """(N, 3): the L*a*b* colour of each element. In a drawing it is the median, which anti-aliasing alters less."""
        if not self.is_drawing:
            return self.compute_means(self.lab)
        return np.array([self._compute_core_colour(index) for index in range(self.count)]).reshape(-1, 3)

    def _compute_core_colour(self, index: int) -> Doubles:
        rows, columns = self.boxes[index]
        mask = np.pad(self.labels[rows, columns] == index + 1, 1).view(np.uint8)
        depths = cv2.distanceTransform(mask, cv2.DIST_L1, 3)[1:-1, 1:-1]
        return np.asarray(np.median(self.lab[:, rows, columns][:, depths >= min(depths.max(), 2)], axis=1), np.float64)


def trace_contour(mask: Bools) -> Ints:
    """Return (P, 2) the (x, y) of the pixels along the outer boundary of the largest component of `mask`."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.asarray(max(contours, key=len), np.int32).reshape(-1, 2)


def find_elements(image: Image, sigma: float, is_reducible: bool, context: RunContext) -> tuple[Image, Elements]:
    """Return the image at the size of its elements, and the elements after a blur of `sigma` pixels. They are cached.

    If `is_reducible`, a large photograph is reduced to the size for which the Gestalt model was trained.
    """

    def compute_uncached() -> tuple[Image, Elements]:
        if elements := find_drawing_elements(image, sigma, context.create_subcontext(0, 0.3)):
            return image, elements
        reduced_image = image
        if is_reducible and image.area > 2 * TRAINING_IMAGE_AREA:
            shape = compute_downscaled_shape(image, TRAINING_IMAGE_AREA)
            reduced_image = downscale_image(image, shape, context.create_subcontext(0.3, 0.4))
        reduced_sigma = sigma * (reduced_image.area / image.area) ** 0.5
        return reduced_image, _find_photograph_elements(reduced_image, reduced_sigma, context.create_subcontext(0.4, 1))

    return context.get_or_compute(
        ("elements", image, sigma, is_reducible), compute_uncached, lambda result: 4 * result[1].labels.nbytes
    )


def find_drawing_elements(image: Image, sigma: float, context: RunContext) -> Elements | None:
    """Return the areas of constant colour in `image`, or None if it is no flat drawing of at most MAX_ELEMENTS."""
    lab = compute_input_planes(image, sigma, context.create_subcontext(0, 0.2))
    planes = (
        lab * np.float32(2.55)
        if image.is_multichannel
        else compute_features(image, "rgb", 0, sigma, context.create_subcontext(0.2, 0.3))
    )
    valid = np.ones(image.shape, bool) if image.valid is None else image.valid
    drawing = segment_drawing(planes, valid, context.create_subcontext(0.3, 1))
    if drawing is None or drawing[0].max() > MAX_ELEMENTS:
        return None
    labels, order = _move_label_last(*drawing)
    return Elements(labels, len(order), drawing[1] > 0, lab)


def _find_photograph_elements(image: Image, sigma: float, context: RunContext) -> Elements:
    """Return the regions of a fine cut of the Gestalt model's merge tree for `image`."""
    lab = compute_input_planes(image, sigma, context.create_subcontext(0, 0.1))
    partition = compute_grouping(
        lab, image.valid, load_model(None), DEFAULT_SEED_COUNT, context.create_subcontext(0.1, 1)
    ).partition
    assert partition.tree is not None
    count = partition.tree.count_regions_at(_ELEMENT_THRESHOLD)
    cut = partition.cut(min(max(count, _MIN_PHOTOGRAPH_ELEMENTS), _MAX_PHOTOGRAPH_ELEMENTS))
    background_label = _find_plain_background(cut, lab)
    labels, order = _move_label_last(cut.get_labels_in(slice(None)), background_label)
    leaves = cut.region_representatives[order] - 1
    merge_indices = find_joining_merges(partition.tree, np.dstack(np.meshgrid(leaves, leaves)).reshape(-1, 2))
    probabilities = np.append(partition.tree.heights.clip(0, 1), 0)[merge_indices].reshape(len(order), len(order))
    return Elements(labels, len(order), background_label > 0, lab, probabilities)


def _find_plain_background(partition: Partition, lab: Floats) -> int:
    """Return the label of a region of constant colour that covers most of the border, or 0 if there is none."""
    labels = partition.get_labels_in(slice(None))
    border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    label = int(np.bincount(border).argmax())
    if label == 0 or np.mean(border == label) < _MIN_PLAIN_BORDER_FRACTION:
        return 0
    colours = lab[:, labels == label]
    deviations = np.abs(colours - np.median(colours, axis=1, keepdims=True)).max(axis=0)
    return label if np.quantile(deviations, 0.8) < _MAX_PLAIN_DEVIATION else 0


def _move_label_last(labels: Ints, background_label: int) -> tuple[Ints, Ints]:
    """Return `labels` renumbered so that a non-zero `background_label` is last, and each element's old label."""
    max_label = int(labels.max())
    order = np.setdiff1d(np.arange(1, max_label + 1), background_label).astype(np.int32)
    lookup = np.full(max_label + 1, max_label, np.int32)
    lookup[0], lookup[order] = 0, np.arange(1, len(order) + 1)
    return lookup[labels], order
