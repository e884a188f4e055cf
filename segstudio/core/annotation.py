"""The objects of one image plane, with their drawing order and their label image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.core.errors import ImageError
from segstudio.core.geometry import GeometryKind
from segstudio.core.image import MAX_PIXELS
from segstudio.core.mask import Box, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import ObjectRecord

_OBJECT_ARRAY_NAMES = {
    "boxes",
    "areas",
    "ids",
    "identities",
    "class_ids",
    "hidden_flags",
    "locked_flags",
    "z_orders",
    "colour_keys",
    "track_flags",
}


@dataclass(frozen=True, eq=False)
class Annotation:
    """A snapshot of an image plane's objects, with cached per-object arrays for searching and drawing."""

    objects: tuple[ObjectRecord, ...] = ()
    """The objects, in ascending order of id."""

    @cached_property
    def boxes(self) -> Array:
        """(N, 4): the bounding box of each object."""
        return np.array([record.mask.box for record in self.objects], np.int64).reshape(-1, 4)

    @cached_property
    def areas(self) -> Array:
        return np.array([record.mask.area for record in self.objects], np.int64)

    @cached_property
    def ids(self) -> Array:
        return np.array([record.id for record in self.objects], np.int64)

    @cached_property
    def identities(self) -> Array:
        """The address hash of each record, which no other record can have while this annotation is alive."""
        # `id` is several times slower once a library has installed an audit hook, as filelock does.
        return np.fromiter(map(object.__hash__, self.objects), np.int64, len(self.objects))

    @cached_property
    def class_ids(self) -> Array:
        return np.array([record.class_id for record in self.objects], np.int64)

    @cached_property
    def track_flags(self) -> Array:
        """Whether each object has a track id."""
        return np.array([record.track_id is not None for record in self.objects], bool)

    @cached_property
    def colour_keys(self) -> Array:
        return np.array([record.colour_key for record in self.objects], np.int64)

    @cached_property
    def hidden_flags(self) -> Array:
        return np.array([record.is_hidden for record in self.objects], bool)

    @cached_property
    def locked_flags(self) -> Array:
        return np.array([record.is_locked for record in self.objects], bool)

    @cached_property
    def z_orders(self) -> Array:
        return np.array([record.z_order for record in self.objects], np.int64)

    @cached_property
    def box_flags(self) -> Array:
        """Whether the geometry of each object is a box."""
        return np.array([record.geometry.kind == GeometryKind.BOX for record in self.objects], bool)

    @cached_property
    def mask_batch(self) -> MaskBatch:
        return MaskBatch.from_masks([record.mask for record in self.objects])

    @property
    def is_precomputed(self) -> bool:
        """Whether the arrays that drawing needs are cached."""
        return vars(self).keys() >= {"boxes", "mask_batch"}

    def precompute_properties(self) -> Annotation:
        """Compute the cached arrays and return `self`. Workers call this to keep that cost off the GUI thread."""
        _ = self.boxes, self.ids, self.class_ids, self.hidden_flags, self.locked_flags, self.drawing_order
        _ = self.box_flags, self.mask_batch, self.track_flags, self.colour_keys, self.identities
        return self

    @cached_property
    def drawing_order(self) -> Array:
        """The indices of `objects` from back to front."""
        return compute_drawing_order(self.areas, self.z_orders)

    def match_ids(self, ids: Iterable[int]) -> Array:
        """Return a boolean array that is true for each object whose id is in `ids`."""
        sorted_ids, is_match = _sort_ids(frozenset(ids)), np.zeros(len(self.objects), bool)
        if self.objects:
            indices = self.ids[:-1].searchsorted(sorted_ids)
            is_match[indices[self.ids[indices] == sorted_ids]] = True
        return is_match

    def select_objects(self, ids: Iterable[int]) -> list[ObjectRecord]:
        """Return the objects whose id is in `ids`."""
        return [self.objects[index] for index in np.flatnonzero(self.match_ids(ids))]

    def filter_objects(self, is_kept: Array) -> Annotation:
        """Return the annotation of the objects where `is_kept` is true, which is this one if it is true for all."""
        if is_kept.all():
            return self
        subset = Annotation(tuple(compress(self.objects, is_kept.tolist())))
        for name in _OBJECT_ARRAY_NAMES & vars(self).copy().keys():  # Faster than computing them again.
            vars(subset)[name] = vars(self)[name][is_kept]
        return subset

    def replace_objects(self, removed_ids: Iterable[int], added_objects: Iterable[ObjectRecord]) -> Annotation:
        """Return the annotation without the objects `removed_ids`, and with `added_objects`.

        The cached arrays are updated instead of computed again, which is much faster for few changes to many objects.
        """
        kept = self.filter_objects(~self.match_ids(removed_ids))
        added = Annotation(tuple(sorted(added_objects, key=lambda record: record.id)))
        indices, objects = np.searchsorted(kept.ids, added.ids), list(kept.objects)
        for offset, (index, record) in enumerate(zip(indices.tolist(), added.objects, strict=True)):
            objects.insert(index + offset, record)
        result = Annotation(tuple(objects))
        for name in _OBJECT_ARRAY_NAMES & vars(kept).copy().keys():
            vars(result)[name] = np.insert(getattr(kept, name), indices, getattr(added, name), axis=0)
        return result

    def find_objects_in_box(self, box: Box) -> list[ObjectRecord]:
        """Return the objects whose bounding box overlaps `box`."""
        left, top, right, bottom = self.boxes.T
        is_overlapping = (left < box[2]) & (right > box[0]) & (top < box[3]) & (bottom > box[1])
        return [self.objects[index] for index in np.flatnonzero(is_overlapping)]

    def find_objects_at(self, x: int, y: int) -> list[ObjectRecord]:
        """Return the objects that contain the pixel (`x`, `y`), the topmost first."""
        records = (
            record for record in self.find_objects_in_box((x, y, x + 1, y + 1)) if record.mask.contains_pixel(x, y)
        )
        return sorted(records, key=lambda record: (-record.z_order, record.mask.area, -record.id))

    def rasterize_labels(self, shape: tuple[int, int]) -> Ints:
        """Return a label image of `shape`, in which `objects[i]` has the label `i + 1` and the background has 0."""
        masks = [record.mask for record in self.objects]
        return rasterize_masks(masks, range(1, len(masks) + 1), shape, [record.z_order for record in self.objects])


@lru_cache(maxsize=2)  # Every view asks for the selection, which outlives the annotation that an edit replaces.
def _sort_ids(ids: frozenset[int]) -> Array:
    return np.sort(np.fromiter(ids, np.int64, len(ids)))


def compute_drawing_order(areas: Array, z_orders: Sequence[int] | Array) -> Array:
    """Return the indices of objects from back to front: by ascending `z_orders`, then by descending `areas`."""
    return np.lexsort((-areas, np.array(z_orders, np.int64)))


def check_raster_size(shape: tuple[int, int], advice: str = "") -> None:
    """Raise ImageError if an array of `shape` would exceed MAX_PIXELS, as that of a slide's image record may."""
    if shape[0] * shape[1] > MAX_PIXELS:
        raise ImageError(
            f"A mask array or label image can have at most {MAX_PIXELS:,} pixels; got {shape[1]:,} × {shape[0]:,}."
            + f" {advice}" * bool(advice)
        )


def rasterize_masks(
    masks: Sequence[Mask], values: Sequence[int], shape: tuple[int, int], z_orders: Sequence[int] | None = None
) -> Ints:
    """Return an array of `shape` with each of `masks` filled with its entry of `values`, and 0 elsewhere.

    Where masks overlap, the one with the largest entry of `z_orders` determines the value, and among equals the
    smallest. Raise ImageError if `shape` exceeds MAX_PIXELS.
    """
    check_raster_size(shape)
    labels = np.zeros(shape, np.int32)
    entries = list(zip(masks, values, strict=True))
    areas = np.array([mask.area for mask in masks], np.int64)
    for index in compute_drawing_order(areas, [0] * len(masks) if z_orders is None else z_orders).tolist():
        mask, value = entries[index]
        left, top, right, bottom = mask.box
        labels[top:bottom, left:right][mask.to_array(mask.box)] = value
    return labels
