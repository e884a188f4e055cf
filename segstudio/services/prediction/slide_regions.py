"""The regions of a slide that the region classifier is trained on."""

import math
from itertools import islice

from segstudio.core.annotation import Annotation
from segstudio.core.image import Image
from segstudio.core.slide import PlaneRegion
from segstudio.engine.masks.region_selection import iterate_covering_regions

_MAX_OTHER_REGION_COUNT = 3
_SIDE_STEP, _MAX_SIDE = 256, 1536


def get_slide_region(image: Image) -> PlaneRegion | None:
    """Return the part of a slide that `image` shows, or None for an ordinary image."""
    return PlaneRegion(*image.slide_region) if image.slide_region else None


def list_training_regions(
    annotation: Annotation, shape: tuple[int, int], displayed_image: Image | None, is_displayed: bool
) -> list[PlaneRegion]:
    """Return the regions to learn the `annotation` of a slide of `shape` from, at the scale of `displayed_image`.

    They are the displayed region, if the slide `is_displayed`, and a bounded number around the other objects: the
    newest of each class, and then the newest overall.
    """
    displayed_region = get_slide_region(displayed_image) if displayed_image else None
    regions = [displayed_region] if is_displayed and displayed_region else []
    displayed_ids = {record.id for region in regions for record in annotation.find_objects_in_box(region.box)}
    records = [record for record in annotation.objects if record.id not in displayed_ids]
    newest_records = {record.class_id: record for record in records}.values()
    # The size of the classifier's regions depends on that of their image.
    area = displayed_image.area if displayed_image else _MAX_SIDE**2
    side = min(math.ceil(math.sqrt(area) / _SIDE_STEP) * _SIDE_STEP, _MAX_SIDE)
    masks = [record.mask for record in (*records, *newest_records)]
    other_regions = iterate_covering_regions(masks, shape, displayed_region.factor if displayed_region else 1, side)
    return regions + list(islice(other_regions, max(_MAX_OTHER_REGION_COUNT, len(newest_records))))
