"""The live wire of the magnetic scissors: the cheapest path between two points, where boundaries are cheap.

After Mortensen and Barrett, 1995. Each path is searched in a ScaledCrop around its end points, so its cost is bounded
whatever the size of the image.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.rasterize import PointF
from segstudio.engine.cutout.scaled_crop import ScaledCrop
from segstudio.engine.features.downscale import compute_downscaled_shape, downscale_image
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.gestalt.pixel_features import compute_pixel_features
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.graph.indexed_heap import HEAP_ENTRY_DTYPE, remove_item, replace_entry
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import int64, kernel

_MAX_STRENGTH_AREA = 1_000_000
_MAX_CROP_AREA = 128**2
_MIN_MARGIN, _MARGIN_PER_LENGTH = 12, 0.35
_BASE_EDGE_WEIGHT = 0.3
_GRADIENT_WEIGHT = 0.5
_MIN_GRADIENT_SCALE = 2.0  # In L*a*b* units per pixel. It keeps the noise of a uniform area from counting as an edge.
_SIMPLIFY_TOLERANCE = 1.0  # In crop pixels. It is above the error of a straight line's 8-connected path.
_FIXED_PATH_COST = 1.5 / _BASE_EDGE_WEIGHT  # Above the cost of a pixel without any boundary.
_FIXED_PATH_THICKNESS, _ANCHOR_RADIUS = 3, 6  # In crop pixels.


class LiveWire(NamedTuple):
    """An image with Gestalt's boundary probabilities, in which paths along boundaries can be found."""

    image: Image
    boundary_strength: Floats
    """The probability of a boundary at each pixel of a copy of at most _MAX_STRENGTH_AREA pixels."""

    @classmethod
    def from_image(cls, image: Image, context: RunContext) -> LiveWire:
        """Run Gestalt's boundary network on `image`, and compile the kernels that `find_path` needs."""
        reduced = downscale_image(image, compute_downscaled_shape(image, _MAX_STRENGTH_AREA), context)
        planes = compute_input_planes(reduced, 0, context)
        live_wire = cls(
            image, compute_pixel_features(planes, reduced.valid, load_model(None), context).boundary_strength
        )
        live_wire.find_path((0, 0), (1, 1))
        return live_wire

    def find_path(self, start: PointF, end: PointF, fixed_path: Sequence[PointF] = ()) -> list[PointF]:
        """Return the simplified polyline that follows boundaries from exactly `start` to exactly `end`.

        A point outside the image is connected by a straight edge to the nearest pixel. The pixels along the polyline
        `fixed_path` are penalised, except near `start` and `end`, so that the result does not retrace it.
        """
        end_points = np.clip([start, end], 0, np.array(self.image.shape[::-1]) - 0.5)
        (left, top), (right, bottom) = np.sort(end_points, axis=0).astype(int).tolist()
        margin = _MIN_MARGIN + round(_MARGIN_PER_LENGTH * math.dist(*end_points))
        crop = ScaledCrop.from_box((left, top, right + 1, bottom + 1), margin, self.image.shape, _MAX_CROP_AREA)
        origin = np.array(crop.box[:2])
        pixel_extent = (crop.box[2:] - origin) / crop.scaled_box[2:]
        start_pixel, end_pixel = ((end_points - origin) / pixel_extent).astype(int).tolist()
        costs = self._compute_costs(crop)
        if len(fixed_path) > 1:
            _penalise_path(costs, (np.array(fixed_path) - origin) / pixel_extent, (start_pixel, end_pixel))
        pixels = find_cheapest_path(costs, start_pixel, end_pixel)
        simplified = cv2.approxPolyDP(pixels, _SIMPLIFY_TOLERANCE, closed=False).reshape(-1, 2)
        vertices = [(x, y) for x, y in np.round((simplified + 0.5) * pixel_extent + origin, 2).tolist()]
        is_start_inside, is_end_inside = (end_points == [start, end]).all(axis=1).tolist()
        return [start, *vertices[int(is_start_inside) : len(vertices) - int(is_end_inside)], end]

    def _compute_costs(self, crop: ScaledCrop) -> Floats:
        """Return the cost per unit of length at each pixel of `crop`."""
        colours = cv2.GaussianBlur(crop.compute_colours(self.image, RunContext(thread_count=1)), (3, 3), 0)
        dx, dy = (cv2.Sobel(colours, -1, 1 - axis, axis, ksize=1, scale=0.5) for axis in range(2))
        squares = np.atleast_3d(dx * dx + dy * dy)
        gradient = np.sqrt(squares @ np.ones(squares.shape[2], np.float32))
        gradient /= max(float(gradient.max()), _MIN_GRADIENT_SCALE)
        edge_weight = _BASE_EDGE_WEIGHT + self._sample_strength(crop) + _GRADIENT_WEIGHT * gradient
        return np.asarray(1 / edge_weight, np.float32)

    def _sample_strength(self, crop: ScaledCrop) -> Array:
        """Return `boundary_strength` interpolated at the pixel centres of `crop`."""
        ratio = np.divide(self.boundary_strength.shape, self.image.shape)[::-1]
        step = ratio * np.subtract(crop.box[2:], crop.box[:2]) / crop.scaled_box[2:]
        transform = np.column_stack([np.diag(step), ratio * crop.box[:2] + step / 2 - 0.5])
        return cv2.warpAffine(
            self.boundary_strength,
            transform,
            crop.scaled_box[2:],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def _penalise_path(costs: Floats, vertices: Doubles, anchors: Sequence[list[int]]) -> None:
    """Raise `costs` in place along the polyline `vertices` (N, 2), except within _ANCHOR_RADIUS of `anchors`."""
    is_penalised = np.zeros(costs.shape, np.uint8)
    cv2.polylines(is_penalised, [np.floor(vertices).astype(np.int32)], False, 1, _FIXED_PATH_THICKNESS)
    for anchor in anchors:
        cv2.circle(is_penalised, anchor, _ANCHOR_RADIUS, 0, cv2.FILLED)
    costs[is_penalised.view(bool)] = _FIXED_PATH_COST


def find_cheapest_path(costs: Floats, start: list[int], end: list[int]) -> Ints:
    """Return the (N, 2) pixels, as (x, y), of the cheapest 8-connected path from `start` to `end`.

    A step costs its length times the mean of the positive `costs` (H, W) of its two pixels.
    """
    width = costs.shape[1]
    successors = np.full(costs.size, -1, np.int32)
    indices = [start[1] * width + start[0]]
    # Searching from `end` makes each pixel's predecessor in the search its successor on the path.
    _run_dijkstra(
        np.ascontiguousarray(costs),
        end[1] * width + end[0],
        indices[0],
        np.full(costs.size, np.inf),
        successors,
        np.empty(costs.size, HEAP_ENTRY_DTYPE),
        np.full(costs.size, -1, np.int32),
    )
    while (successor := int(successors[indices[-1]])) >= 0:
        indices.append(successor)
    return np.column_stack(np.divmod(indices, width)[::-1]).astype(np.int32)


@kernel
def _run_dijkstra(
    costs: Floats, source: int, target: int, distances: Doubles, predecessors: Ints, entries: Array, positions: Ints
) -> None:
    """Fill `distances` and `predecessors` from the flat pixel index `source`, until `target` is reached."""
    height, width = costs.shape
    distances[source] = 0
    heap_size, index = int64(0), source
    while index != target:
        y, x = index // width, index % width
        for neighbour_y in range(max(y - 1, 0), min(y + 2, height)):
            for neighbour_x in range(max(x - 1, 0), min(x + 2, width)):
                neighbour = neighbour_y * width + neighbour_x
                half_length = math.sqrt(0.5) if neighbour_x != x and neighbour_y != y else 0.5
                distance = distances[index] + half_length * (costs[y, x] + costs[neighbour_y, neighbour_x])
                if distance < distances[neighbour]:
                    distances[neighbour], predecessors[neighbour] = distance, index
                    position = int64(positions[neighbour])
                    if position < 0:
                        position, heap_size = heap_size, heap_size + 1
                    replace_entry(entries, positions, heap_size, position, distance, int64(0), neighbour)
        if heap_size == 0:
            return
        index = int64(entries[0]["item"])
        heap_size = remove_item(entries, positions, heap_size, index)
