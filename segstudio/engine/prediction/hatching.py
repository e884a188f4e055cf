"""Rendering of a class prediction: predicted objects are hatched, and uncertain regions are dotted."""

from collections.abc import Mapping

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.engine.prediction.predict import ClassPrediction
from segstudio.engine.rendering.compositor import Layer, LineStyle, composite_labels, sample_labels
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.sample_grid import SampleGrid
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext

_STRIPE_ALPHA, _OUTLINE_ALPHA = 0x98000000, 0xFF000000
_DOT_COLOUR, _DOT_SHADOW_COLOUR = 0xFFFFFFFF, 0xFF202020
_STRIPE_PERIOD, _STRIPE_WIDTH, _DOT_PERIOD = 7, 3, 5


def render_hatching(
    background: Array,
    viewport: Viewport,
    prediction: ClassPrediction,
    colours: Mapping[int, int],
    objects: MaskStack,
    line: LineStyle,
) -> Array:
    """Return `background`, the packed ARGB pixels of `viewport`, with `prediction` drawn over it.

    Hatching covers only pixels outside `objects`, and only classes that have an entry in `colours` (0xRRGGBB by class
    id). Uncertainty dots are also drawn under existing objects, to guide their review. On a slide, `viewport` is
    in the pixels of the prediction's region, and `objects` are in those of the slide.
    """
    partition = prediction.regions.partition
    (left, top, _, _), factor = prediction.slide_region or ((0, 0, 0, 0), 1)
    classes, class_indices = np.unique(prediction.classes, return_inverse=True)
    fills, outlines = (
        np.array([colours[class_id] | alpha if class_id in colours else 0 for class_id in classes], np.uint32)
        for alpha in (_STRIPE_ALPHA, _OUTLINE_ALPHA)
    )

    def sample_classes(grid: SampleGrid) -> Ints:
        rows, columns = grid.clamp_coordinates(partition.base.shape)
        ys, xs = (start + axis * factor + factor // 2 for start, axis in ((top, rows), (left, columns)))
        objects.draw_labels(ys, xs, object_labels := np.zeros(grid.shape, np.int32))
        return class_indices.astype(np.int32).take(sample_labels(partition, rows, columns) * (object_labels == 0))

    layer = Layer(fills, outlines, line._replace(halo=0))
    solid = composite_labels(background, viewport, sample_classes, layer, RunContext())
    (height, width) = background.shape
    thickness = max(round(line.pixel_ratio), 1)
    is_stripe = np.arange(height + width) // thickness % _STRIPE_PERIOD < _STRIPE_WIDTH
    pixels = np.where(np.lib.stride_tricks.sliding_window_view(is_stripe, width)[:height], solid, background)
    period = _DOT_PERIOD * thickness
    rows, columns = (axis[::period].copy() for axis in viewport.compute_sample_grid(partition.base.shape))
    is_dotted = prediction.is_uncertain.take(sample_labels(partition, rows, columns))
    for dot_size, colour in ((3 * thickness, _DOT_SHADOW_COLOUR), (2 * thickness, _DOT_COLOUR)):
        for dy, dx in np.ndindex(dot_size, dot_size):
            dot_pixels = pixels[dy::period, dx::period]
            dot_pixels[is_dotted[: len(dot_pixels), : dot_pixels.shape[1]]] = colour
    return pixels
