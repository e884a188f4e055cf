"""Rendering of an annotation's objects. After an edit, only the records that changed are read."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array, Bools
from segstudio.core.mask import Box, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.rendering.compositor import OPAQUE, Layer, LineStyle, composite_masks
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.object_index import ObjectIndex
from segstudio.engine.rendering.scrolling import scroll_pixels
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext

WHITE = 0xFFFFFF

_SELECTED_EXTRA_OPACITY, _SELECTED_EXTRA_WIDTH = 0.15, 0.5
# If the visible outlines exceed this many sample edges, the smallest objects are drawn as solid fills instead.
_MAX_EDGE_COUNT = 150_000
_SOLID_SIZE_LIMITS = (0, 4, 6, 9, 13, 19)
"""The sizes, in device-independent pixels, up to which objects may be solid. The first that suffices is used."""
_SOLID_OPACITY = 0.8
_MAX_UNUSED_FRACTION = 0.5
_MAX_CHANGED_COUNT = 2000
"""If more objects change, the whole viewport is redrawn without a search for their boxes."""
_BOX_OVERHEAD_PIXELS = 20_000
"""The fixed cost of redrawing a box, as the number of screen pixels that take as long."""
# In device-independent pixels. Larger objects are dots too if tracing the outlines of so many would delay the frame.
_MAX_POINT_SIZE, _MAX_CROWDED_POINT_SIZE = 5, 15
_MIN_CROWDED_COUNT = 2000


class _Appearances(NamedTuple):
    """What determines the pixels of each object, in ascending order of `ids`."""

    ids: Array
    identities: Array
    colours: Array
    """The ARGB fill and the ARGB outline, packed into 64 bits."""
    boxes: Array


class _Frame(NamedTuple):
    """The arguments and the result of a call of `ObjectLayer.composite_objects`."""

    background: Array
    viewport: Viewport
    line: LineStyle
    annotation: Annotation
    """Keeps the records alive, so that no other record can have the identity of one of them."""
    appearances: _Appearances
    pixels: Array


class ObjectLayer:
    """The masks and the per-object arrays of one annotation. Each array is in the order of `annotation.objects`."""

    def __init__(self) -> None:
        self._frame: _Frame | None = None
        self._clear_objects()

    def _clear_objects(self) -> None:
        self.annotation = Annotation()
        self._identities: Array = np.empty(0, np.int64)
        self._table: Array = np.empty((7, 0), np.int64)
        """A column for each object, with the values of `_tabulate_objects`."""
        self._stack = MaskStack([], np.empty(0))
        self._order: Array = np.empty(0, np.int64)
        self._index: tuple[ObjectIndex, Array] | None = None
        """The spatial index, and each object's position in `_order`. It is built on first use."""

    @classmethod
    def from_masks(cls, masks: MaskBatch) -> ObjectLayer:
        """Return an indexed layer of `masks`, none of them empty, without a record for each. Call it on a worker.

        This is for results with up to millions of objects, which `composite_visible_objects` draws and `find_object_at`
        picks. Object `i` is the mask `i`, and later masks are drawn over earlier ones.
        """
        layer, count = cls(), len(masks.lengths)
        layer._identities = layer._order = np.arange(count)
        layer._table = np.zeros((7, count), np.int64)
        if count:
            layer._table[0], layer._table[3:] = layer._order + 1, masks.boxes.T
        layer._stack = layer._stack.select_masks(layer._order, layer._order + 1, masks)
        # Drawing one pixel builds the index and compiles the kernels here, instead of on the GUI thread.
        colours, is_selected = np.zeros(count, np.uint32), np.zeros(count, bool)
        viewport, pixels = Viewport(0, 0, 1, 1, 1), np.zeros((1, 1), np.uint32)
        layer.composite_visible_objects(pixels, viewport, colours, is_selected, 1, LineStyle(1))
        return layer

    @property
    def ids(self) -> Array:
        return self._table[0]

    @property
    def class_ids(self) -> Array:
        return self._table[1]

    @property
    def boxes(self) -> Array:
        """(4, N): the left, top, right and bottom of each object."""
        return self._table[3:]

    def set_annotation(self, annotation: Annotation) -> None:
        """Show `annotation`. Records are immutable, so the data of those that are identical to earlier ones is kept."""
        if annotation is self.annotation:
            return
        if annotation.is_precomputed or self._stack.unused_fraction > _MAX_UNUSED_FRACTION:
            self._clear_objects()
        identities, known_count = annotation.identities, len(self._identities)
        sources = self.ids.searchsorted(annotation.ids)
        new_indices = np.flatnonzero(np.append(self._identities, 0)[sources] != identities)
        sources[new_indices] = known_count + np.arange(len(new_indices))
        added = annotation
        if known_count:
            added = Annotation(tuple(annotation.objects[index] for index in new_indices.tolist()))
        table = _tabulate_objects(added)
        self._table = np.concatenate([self._table, table], axis=1).take(sources, axis=1) if known_count else table
        labels = np.arange(1, len(sources) + 1)
        self._stack = self._stack.select_masks(sources, labels, added.mask_batch)
        order, is_box = annotation.drawing_order, self._table[2]
        # Boxes have no fill, and are drawn first so that they do not remove the fills of the objects inside them.
        self._order = order[np.argsort(is_box[order] == 0, kind="stable")]
        self.annotation, self._identities, self._index = annotation, identities, None

    def match_box(self, box: tuple[float, float, float, float]) -> Bools:
        """Return for each object whether its bounding box overlaps `box`, which is (left, top, right, bottom)."""
        left, top, right, bottom = self.boxes
        return (left < box[2]) & (right > box[0]) & (top < box[3]) & (bottom > box[1])

    def select_masks(self, flags: Bools) -> MaskStack:
        """Return the masks of the objects that have `flags` set, from back to front. Object `i` has label `i + 1`."""
        return self._stack.select_masks(self._order[flags[self._order]])

    def find_object_at(self, x: int, y: int) -> int | None:
        """Return the index of the topmost object that contains the pixel (`x`, `y`), or None."""
        index, ranks = self._get_index()
        indices, label = index.find_objects((x, y, x + 1, y + 1)), np.zeros((1, 1), np.int32)
        rows, columns = np.array([[y], [x]], np.int32)
        self._stack.select_masks(indices[ranks[indices].argsort()]).draw_labels(rows, columns, label)
        return label.item() - 1 if label.item() else None

    def composite_visible_objects(
        self,
        background: Array,
        viewport: Viewport,
        colours: Array,
        is_selected: Bools,
        opacity: float,
        line: LineStyle,
        eraser: tuple[Mask, Bools] | None = None,
    ) -> Array:
        """Like `composite_objects`, for a slide: its time depends only on the objects in `viewport`.

        Objects of a few screen pixels are drawn as dots. `colours` (uint32) and `is_selected` are writable arrays with
        an entry for every object, so the caller should keep them between frames.
        """
        index, ranks = self._get_index()
        is_crowded = index.estimate_object_count(viewport.compute_image_box()) >= _MIN_CROWDED_COUNT
        max_size = (_MAX_CROWDED_POINT_SIZE if is_crowded else _MAX_POINT_SIZE) * line.pixel_ratio
        padding = line.halo_extent + line.pixel_ratio
        pixels, indices = index.composite_points(background, viewport, colours, is_selected, max_size, padding)
        if not len(indices):
            return pixels
        indices.sort()
        visible = ObjectLayer()
        visible.annotation, visible._frame, visible._order = self.annotation, self._frame, ranks[indices].argsort()
        visible._identities, visible._table = self._identities[indices], self._table.take(indices, axis=1)
        visible._stack = self._stack.select_masks(indices, np.arange(1, len(indices) + 1))
        eraser = eraser and (eraser[0], eraser[1][indices])
        pixels = visible.composite_objects(
            pixels, viewport, colours[indices], is_selected[indices], opacity, line, eraser
        )
        self._frame = visible._frame
        return pixels

    def composite_objects(
        self,
        background: Array,
        viewport: Viewport,
        colours: Array,
        is_selected: Bools,
        opacity: float,
        line: LineStyle,
        eraser: tuple[Mask, Bools] | None = None,
        background_before_pan: Array | None = None,
    ) -> Array:
        """Return the packed ARGB `background` of `viewport` with the objects drawn over it.

        If `background` is that of the previous call, only the objects that look different are redrawn.

        Parameters
        ----------
        colours, is_selected
            The 0xRRGGBB colour of each object, and whether it has a white outline and a stronger fill.
        opacity
            The opacity of the fills, from 0 to 1. A box has no fill.
        eraser
            A mask, and for each object whether it is drawn without that mask's pixels.
        background_before_pan
            The same content as `background` in an earlier viewport. If it is that of the previous call, the pixels that
            remain in view are reused.
        """
        padding = line.halo_extent + line.pixel_ratio
        is_visible = self.match_box(viewport.compute_image_box(padding))
        is_solid = self._match_solid_objects(is_visible, viewport, line.pixel_ratio)
        opacities = (self._table[2] == 0) * (opacity + is_selected * _SELECTED_EXTRA_OPACITY * (opacity > 0))
        opacities[is_solid] = max(opacity, _SOLID_OPACITY)
        fills, outlines = np.zeros((2, len(colours) + 1), np.uint32)
        alphas = np.rint(255 * opacities.clip(0, 1)).astype(np.uint32)
        fills[1:] = np.where(is_solid & is_selected, WHITE, colours) | alphas << 24
        outlines[1:] = (colours | OPAQUE) * ~(is_solid | is_selected)
        clip = (MaskStack([eraser[0]], np.ones(1)), np.append(False, eraser[1])) if eraser else None

        def composite_area(below: Array, area: Viewport) -> Array:
            in_area = self.match_box(area.compute_image_box(padding))
            context, layer = RunContext(), Layer(fills, outlines, line)
            pixels = composite_masks(below, area, self.select_masks(in_area), layer, context, clip)
            if not (is_outlined := in_area & is_selected & ~is_solid).any():
                return pixels
            layer = Layer(
                np.zeros_like(fills),
                np.full_like(outlines, WHITE | OPAQUE),
                line._replace(width=line.width + _SELECTED_EXTRA_WIDTH),
                _unite_boxes(self.boxes.compress(is_outlined, 1)),
            )
            return composite_masks(pixels, area, self.select_masks(is_outlined), layer, context, clip)

        packed_colours = fills[1:].astype(np.uint64) << 32 | outlines[1:]
        appearances = _Appearances(self.ids, self._identities, packed_colours, self.boxes)
        previous, self._frame = self._frame, None
        is_reusable = previous and not clip and (previous.line, previous.viewport.zoom) == (line, viewport.zoom)
        if previous and is_reusable and previous.background is background_before_pan:
            pixels = scroll_pixels(
                previous.pixels,
                previous.viewport,
                viewport,
                lambda area, index: composite_area(background[index], area),
            )
        elif previous and is_reusable and previous.background is background and previous.viewport == viewport:
            pixels = previous.pixels
        else:
            pixels, previous = composite_area(background, viewport), None
        for box in _find_changed_boxes(previous.appearances, appearances, viewport) if previous else ():
            if clipped := viewport.clip_to_box(box, padding + viewport.zoom):
                area, left, top = clipped
                index = np.s_[top : top + area.height, left : left + area.width]
                pixels = pixels.copy() if previous and pixels is previous.pixels else pixels
                pixels[index] = composite_area(background[index], area)
        if not clip:
            self._frame = _Frame(background, viewport, line, self.annotation, appearances, pixels)
        return pixels

    def _get_index(self) -> tuple[ObjectIndex, Array]:
        if self._index is None:
            ranks = np.empty_like(self._order)
            ranks[self._order] = np.arange(len(ranks))
            self._index = ObjectIndex(self.boxes.T), ranks
        return self._index

    def _match_solid_objects(self, is_visible: Bools, viewport: Viewport, pixel_ratio: float) -> Bools:
        """Return for each object whether it is among very many small ones, whose outlines would hide the image."""
        left, top, right, bottom = self.boxes
        half_perimeters = (right - left) + (bottom - top)
        visible = half_perimeters[is_visible]
        for size in _SOLID_SIZE_LIMITS:
            limit = 2 * size * pixel_ratio / viewport.zoom
            if 2 * int(visible[visible > limit].sum()) * min(viewport.zoom, 1) <= _MAX_EDGE_COUNT:
                break
        return half_perimeters <= limit


def _tabulate_objects(annotation: Annotation) -> Array:
    columns = annotation.ids, annotation.class_ids, annotation.box_flags
    return np.vstack([*columns, annotation.boxes.T])


def _unite_boxes(boxes: Array) -> Box:
    """Return the box that contains all of `boxes` (4, N)."""
    left, top, right, bottom = boxes
    return int(left.min()), int(top.min()), int(right.max()), int(bottom.max())


def _find_changed_boxes(old: _Appearances, new: _Appearances, viewport: Viewport) -> list[Box]:
    """Return boxes that cover the objects that differ between `old` and `new`: one each or one for all, by cost."""
    is_old_changed, is_changed = np.ones(len(old.ids), bool), np.ones(len(new.ids), bool)
    if len(is_old_changed):
        matches = old.ids[:-1].searchsorted(new.ids)
        is_changed = (old.identities.take(matches) != new.identities) | (old.colours.take(matches) != new.colours)
        is_old_changed[matches[~is_changed]] = False
    if max(is_old_changed.sum(), is_changed.sum()) > _MAX_CHANGED_COUNT:
        left, top, right, bottom = viewport.compute_image_box()
        return [(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))]
    boxes = np.hstack([old.boxes.compress(is_old_changed, 1), new.boxes.compress(is_changed, 1)])
    if not boxes.size:
        return []
    left, top, right, bottom = boxes
    union = _unite_boxes(boxes)
    union_area = min((union[2] - union[0]) * (union[3] - union[1]) * viewport.zoom**2, viewport.width * viewport.height)
    if union_area <= np.dot(right - left, bottom - top) * viewport.zoom**2 + len(left) * _BOX_OVERHEAD_PIXELS:
        return [union]
    return list(set(zip(*boxes.tolist(), strict=True)))
