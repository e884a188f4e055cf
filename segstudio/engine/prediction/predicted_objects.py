"""Conversion of a class prediction to object masks that avoid existing objects and absorb training strokes."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.mask import Mask
from segstudio.core.records import ObjectRecord
from segstudio.core.slide import PlaneRegion
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.masks.morphology import dilate_or_erode_mask, split_components
from segstudio.engine.masks.region_mapping import convert_mask_to_plane, convert_mask_to_region
from segstudio.engine.masks.specks import SPECK_AREA, find_new_pinholes
from segstudio.engine.prediction.predict import ClassPrediction
from segstudio.engine.prediction.region_features import BACKGROUND
from segstudio.engine.runtime.context import RunContext


class PredictedObject(NamedTuple):
    """An object that the prediction proposes to add."""

    class_id: int
    mask: Mask
    absorbed_objects: Collection[ObjectRecord] = ()
    """Existing objects of the same class, which lose to this object the pixels that they share with it."""


def extract_predicted_objects(
    prediction: ClassPrediction, annotation: Annotation, context: RunContext, protected_ids: Collection[int] = ()
) -> list[PredictedObject]:
    """Return the objects that `prediction` adds to `annotation`, one per connected component of each class.

    If existing objects cover at least half of a component, they are extended separately instead of being merged.
    The objects `protected_ids` are neither extended nor merged.
    """
    regions, base_labels = prediction.regions, prediction.regions.partition.base
    region = prediction.slide_region or PlaneRegion(get_full_box(base_labels.shape), 1)
    annotation = Annotation(tuple(annotation.find_objects_in_box(region.box)))
    existing_mask = Mask.from_union(record.mask for record in annotation.objects)
    width, objects = regions.region_width, []
    for class_id in np.setdiff1d(prediction.classes, BACKGROUND).tolist():
        same_class = Annotation(
            tuple(
                record
                for record in annotation.objects
                if record.class_id == class_id and record.id not in protected_ids
            )
        )
        predicted = Mask.from_array((prediction.classes == class_id)[base_labels])
        predicted = convert_mask_to_plane(predicted, region) - existing_mask
        if not predicted:
            continue
        for component in split_components(
            Mask.from_union([predicted, *(record.mask for record in same_class.objects)])
        ):
            context.check_cancelled()
            overlaps = {
                record: overlap
                for record in same_class.find_objects_in_box(component.box)
                if (overlap := component & record.mask)
            }
            added = component - Mask.from_union(overlaps.values()) if overlaps else component
            if 2 * added.area <= component.area:
                objects += _extend_objects(overlaps, added, round(width / 2), region)
            # Skip small fragments that a stroke of another class has cut off.
            elif overlaps or component.area >= max((width * region.factor) ** 2, SPECK_AREA + 1):
                objects.append(PredictedObject(class_id, component, overlaps.keys()))
    invalid_mask = convert_mask_to_plane(Mask.from_array(base_labels == 0), region)
    return _fill_pinholes(objects, existing_mask | invalid_mask, context)


def _fill_pinholes(objects: list[PredictedObject], blocked: Mask, context: RunContext) -> list[PredictedObject]:
    """Fill the new pinholes of `objects`, except within `blocked` or another object."""
    occupied = Mask.from_union([blocked, *(predicted.mask for predicted in objects)])
    results = []
    for predicted in objects:
        context.check_cancelled()
        labelled = Mask.from_union(source.mask for source in predicted.absorbed_objects) & predicted.mask
        pinholes = find_new_pinholes(labelled, predicted.mask) - occupied
        results.append(predicted._replace(mask=(predicted.mask | pinholes).precompute_properties()))
    return results


def _extend_objects(
    overlaps: dict[ObjectRecord, Mask], added: Mask, erosion_radius: int, region: PlaneRegion
) -> list[PredictedObject]:
    """Return objects of `overlaps` extended by the components of `added` that touch them most.

    Components that vanish when eroded by `erosion_radius` pixels of `region` are skipped, as thin strips would only
    degrade an outline.
    """
    masks: dict[ObjectRecord, Mask] = {}
    for component in split_components(added) if added else ():
        if dilate_or_erode_mask(convert_mask_to_region(component, region), -erosion_radius, region.shape):
            dilated = dilate_or_erode_mask(component, 2, (region.box[3], region.box[2]))
            nearest = max(overlaps, key=lambda record: dilated.compute_intersection_area(overlaps[record]))
            masks[nearest] = masks.get(nearest, overlaps[nearest]) | component
    return [PredictedObject(record.class_id, mask, [record]) for record, mask in masks.items()]
