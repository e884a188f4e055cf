"""Segmenting objects in overlapping tiles, so that working memory does not depend on the image's size."""

from collections.abc import Callable
from itertools import batched, pairwise

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import Box
from segstudio.core.partition import Partition
from segstudio.engine.masks.boxes import find_overlapping_boxes, get_box_slices, pad_box
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

# Two tiles may disagree slightly on an object's centre. Both accept it within this fraction of the margin.
_CENTRE_TOLERANCE = 0.125


def segment_in_tiles(
    shape: tuple[int, int], tile_size: int, margin: int, segment_tile: Callable[[Box], Ints], context: RunContext
) -> Partition:
    """Segment an image of `shape` in overlapping tiles, and keep each object on a seam once and whole.

    An object comes from the tile whose core contains its centre. One that no tile contains is joined from its parts.

    Parameters
    ----------
    shape : tuple of int
        The image's (height, width).
    tile_size : int
        The side of a tile's core. Cores start at its multiples, and the last ones are up to `margin` longer.
    margin : int
        The padding around each core, at least 2. It should cover an object's radius and the context that it needs.
    segment_tile : callable
        Returns the (h, w) int32 labels of a padded box (left, top, right, bottom), with 0 as background. They need
        not be consecutive. It is called from up to `context.thread_count` threads at once.
    context : RunContext
        Receives the progress, and is checked for cancellation between tiles.

    Returns
    -------
    Partition
        Consecutive labels. With one tile whose labels are consecutive, its array is not copied.
    """
    cores = split_into_tiles(shape, tile_size, margin)
    if len(cores) == 1:
        context.check_cancelled()
        return create_object_partition(segment_tile(cores[0]), context)
    stitcher = _TileStitcher(shape, margin)
    for batch_index, batch in enumerate(batched(cores, context.thread_count, strict=False)):
        fraction = batch_index * context.thread_count / len(cores)
        tiles = context.create_subcontext(fraction, fraction).map(
            segment_tile, [pad_box(core, margin, shape) for core in batch]
        )
        for core, tile_labels in zip(batch, tiles, strict=True):
            stitcher.add_tile(core, tile_labels)
    return stitcher.create_partition(context.create_subcontext(1, 1))


def split_into_tiles(shape: tuple[int, int], tile_size: int, margin: int) -> list[Box]:
    """Return the cores that cover `shape`, in raster order. A remainder of up to `margin` joins the last core."""
    rows, columns = ([*range(0, max(length - margin, 1), tile_size), length] for length in shape)
    return [(left, top, right, bottom) for top, bottom in pairwise(rows) for left, right in pairwise(columns)]


def select_tile_objects(boxes: Array, core: Box, margin: int, shape: tuple[int, int]) -> tuple[Bools, Bools]:
    """Return whether the tile with `core` accepts each object of `boxes` (N, 4), and whether its edge truncates it.

    The tile is `core` padded by `margin` in an image of `shape`. It accepts a whole object that is centred in `core`,
    and a truncated one that overlaps `core`.
    """
    box, starts, stops = pad_box(core, margin, shape), boxes[:, :2], boxes[:, 2:]
    is_truncated = (((starts == box[:2]) & (starts > 0)) | ((stops == box[2:]) & (stops < shape[::-1]))).any(axis=1)
    centres, tolerance = (starts + stops) / 2, _CENTRE_TOLERANCE * margin
    is_centred = ((centres + tolerance >= core[:2]) & (centres - tolerance <= core[2:])).all(axis=1)
    return np.where(is_truncated, find_overlapping_boxes(boxes, core), is_centred), is_truncated


def get_reliable_box(core: Box, margin: int, shape: tuple[int, int]) -> Box:
    """Return the part of a tile from which a truncated object is taken. The outer half of `margin` lacks context."""
    return pad_box(core, margin // 2, shape)


def is_continuation(overlap_area: int, area: int, truncated_area: int) -> bool:
    """Return whether an object of `area` continues an earlier one, which has `truncated_area` in the same tile."""
    return 2 * overlap_area > min(area, truncated_area)


def is_duplicate(covered_area: int, area: int) -> bool:
    """Return whether an object of `area` is dropped, if earlier ones that it does not continue hold `covered_area`."""
    return 2 * covered_area >= area


def create_object_partition(labels: Ints, context: RunContext) -> Partition:
    """Return the partition of (H, W) int32 `labels`, which are copied and renumbered only if a label is unused."""
    is_used = np.zeros(labels.max() + 1, bool)
    for rows in split_into_row_chunks(*labels.shape):
        is_used[labels[rows][labels[rows] > 0]] = True
    if not is_used[1:].all():
        labels = _relabel_in_place(labels.copy(), np.cumsum(is_used, dtype=np.int32), context.create_subcontext(1, 1))
    return Partition(np.ascontiguousarray(labels), int(is_used.sum()), connected=False)


def _relabel_in_place(labels: Ints, label_lookup: Ints, context: RunContext) -> Ints:
    context.map(lambda rows: label_lookup.take(labels[rows], out=labels[rows]), split_into_row_chunks(*labels.shape))
    return labels


class _TileStitcher:
    """The labels of the whole image, to which the objects of each tile are added."""

    def __init__(self, shape: tuple[int, int], margin: int) -> None:
        self._labels = np.zeros(shape, np.int32)
        self._margin = margin
        self._label_count = 0
        self._truncated_labels: set[int] = set()
        """The objects that their tile's edge cuts, and that other tiles therefore extend."""
        self._joined_pairs: list[tuple[int, int]] = []

    def add_tile(self, core: Box, tile_labels: Ints) -> None:
        """Add the objects that belong to `core`, from the `tile_labels` of its padded box."""
        with IMPORT_LOCK:
            from scipy.ndimage import find_objects

        height, width = self._labels.shape
        box = pad_box(core, self._margin, (height, width))
        output = self._labels[get_box_slices(box)]
        slices = {label: index for label, index in enumerate(find_objects(tile_labels), 1) if index}
        if not slices:
            return
        origin = np.array(box[:2])
        starts = np.array([(columns.start, rows.start) for rows, columns in slices.values()]) + origin
        stops = np.array([(columns.stop, rows.stop) for rows, columns in slices.values()]) + origin
        is_accepted, is_truncated = select_tile_objects(np.hstack([starts, stops]), core, self._margin, (height, width))
        is_reliable = np.zeros(output.shape, bool)
        reliable_box = np.subtract(get_reliable_box(core, self._margin, (height, width)), np.tile(origin, 2))
        is_reliable[get_box_slices(tuple(reliable_box))] = True
        previous = output.copy()
        for (label, index), accepted, truncated in zip(slices.items(), is_accepted, is_truncated, strict=True):
            if not accepted:
                continue
            mask = tile_labels[index] == label
            if truncated:
                mask &= is_reliable[index]
            if self._register_object(mask, previous[index], bool(truncated)):
                output[index][mask & (previous[index] == 0)] = self._label_count

    def _register_object(self, mask: Bools, previous: Ints, is_truncated: bool) -> bool:
        """Allocate a label for `mask` and return True, unless it duplicates whole objects of `previous` tiles."""
        covered = previous[mask]
        duplicate_area = 0
        joined_labels = []
        if (area := len(covered)) == 0:
            return False
        if covered.any():
            for label, overlap in zip(*np.unique(covered[covered > 0], return_counts=True), strict=True):
                if label in self._truncated_labels and is_continuation(
                    overlap, area, int(np.count_nonzero(previous == label))
                ):
                    joined_labels.append(int(label))
                else:
                    duplicate_area += overlap
        if is_duplicate(duplicate_area, area):
            return False
        self._label_count += 1
        self._joined_pairs += [(label, self._label_count) for label in joined_labels]
        if is_truncated:
            self._truncated_labels.add(self._label_count)
        return True

    def create_partition(self, context: RunContext) -> Partition:
        """Return the stitched labels, in which the parts of each truncated object share one label."""
        if not self._joined_pairs:
            return Partition(self._labels, self._label_count, connected=False)
        with IMPORT_LOCK:
            from scipy.sparse import coo_array
            from scipy.sparse.csgraph import connected_components

        first, second = np.transpose(self._joined_pairs)
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(self._label_count + 1,) * 2)
        # Components are numbered in the order of their first node, so the background stays 0.
        component_count, label_lookup = connected_components(graph, directed=False)
        labels = _relabel_in_place(self._labels, label_lookup.astype(np.int32), context)
        return Partition(labels, component_count - 1, connected=False)
