"""Continuity through occlusion between masks in a flat drawing, which need not be its elements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from segstudio.core.arrays import Bools, Floats
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.features.downscale import compute_downscaled_shape, downscale_image
from segstudio.engine.grouping.continuity import Contact, compute_contact_affinities, find_contacts
from segstudio.engine.grouping.elements import Elements, find_drawing_elements
from segstudio.engine.masks.boxes import get_full_box, resample_mask
from segstudio.engine.runtime.context import RunContext

_MAX_AREA = 1_500_000
_MASK_TOLERANCE = 2
"""The distance in working pixels by which a mask may stop short of the occluder."""


def compute_drawing_continuity(image: Image, mask: Mask, candidates: Sequence[Mask], context: RunContext) -> Floats:
    """Return how smoothly `mask` continues into each of `candidates`, or zeros if `image` is no flat drawing."""
    reduced_image = downscale_image(image, compute_downscaled_shape(image, _MAX_AREA), context)
    elements = context.get_or_compute(
        ("drawing elements", reduced_image),
        lambda: find_drawing_elements(reduced_image, 0, context),
        lambda result: 4 * result.labels.nbytes if result else reduced_image.pixels.nbytes,
    )
    if elements is None:
        return np.zeros(len(candidates), np.float32)
    box, contacts = get_full_box(reduced_image.shape), []
    for index, part in enumerate((mask, *candidates)):
        context.check_cancelled()
        pixels = resample_mask(part, get_full_box(image.shape), box).to_array(box)
        contacts += _find_mask_contacts(elements, pixels, index)
    return compute_contact_affinities(contacts, len(candidates) + 1, elements)[0, 1:]


def _find_mask_contacts(elements: Elements, mask: Bools, mask_index: int) -> list[Contact]:
    """Return the contacts of `mask` (H, W) with `elements`, with `mask_index` as their `element_index`."""
    if not mask.any():
        return []
    margin = 4 * _MASK_TOLERANCE
    rows, columns = (
        slice(max(axis.start - margin, 0), axis.stop + margin) for axis in ndimage.find_objects(mask.view(np.uint8))[0]
    )
    mask = mask[rows, columns]
    # Pixels next to the mask take the nearest label beyond them, so that the mask touches its occluder.
    is_covered = ndimage.binary_dilation(mask, iterations=_MASK_TOLERANCE)
    nearest = ndimage.distance_transform_edt(is_covered, return_distances=False, return_indices=True)
    labels = elements.labels[rows, columns][tuple(nearest)]
    # The mask is the only element, so that no other is measured. Label 2 would be the background, and is unused.
    labels = np.where(mask, 1, np.where((labels > 0) & (labels <= elements.count), labels + 2, 0)).astype(np.int32)
    origin = np.array([columns.start, rows.start])
    return [
        contact._replace(
            element_index=mask_index,
            occluder_index=contact.occluder_index - 2,
            junctions=contact.junctions + origin,
            anchors=contact.anchors + origin,
        )
        for contact in find_contacts(replace(elements, labels=labels, count=1, lab=elements.lab[:, rows, columns]), 0)
    ]
