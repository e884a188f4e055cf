"""Choosing the object to offer for joining with another, from which an occluder separates it."""

from segstudio.core.annotation import Annotation
from segstudio.core.geometry import GeometryKind
from segstudio.core.records import ObjectRecord
from segstudio.engine.grouping.occlusion import find_occluded_partners
from segstudio.engine.masks.boxes import get_box_extent, pad_box
from segstudio.engine.masks.region_mapping import convert_mask_to_region
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.engine.runtime.context import RunContext


def list_join_candidates(annotation: Annotation, record: ObjectRecord, shape: tuple[int, int]) -> list[ObjectRecord]:
    """Return the other objects of the class of `record` that are within twice its size, in a plane of `shape`.

    Boxes are excluded, because their straight sides and corners resemble a cut by an occluder.
    """
    if record.geometry.kind is GeometryKind.BOX:
        return []
    box = record.mask.box
    nearby_records = annotation.find_objects_in_box(pad_box(box, 2 * int(get_box_extent(box)), shape))
    return [
        other
        for other in nearby_records
        if other.class_id == record.class_id and other.id != record.id and other.geometry.kind is not GeometryKind.BOX
    ]


def find_join_partner(
    source: RegionImage, record: ObjectRecord, candidates: list[ObjectRecord], context: RunContext
) -> ObjectRecord | None:
    """Return the one of `candidates` that most likely continues `record` behind an occluder, or None."""
    mask, *masks = (
        item.mask if source.is_whole_plane else convert_mask_to_region(item.mask, source.region)
        for item in (record, *candidates)
    )
    partners = find_occluded_partners(source.image, mask, masks, context)
    return candidates[partners[0][0]] if partners else None
