"""The cues that two masks are the parts of one object, between which an occluder lies."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Doubles, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.mask import Box, Mask
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.masks.boxes import get_box_slices, pad_box, resample_mask
from segstudio.engine.runtime.context import RunContext

_CROP_SIDE = 144
"""The longer side of the resampled crop around both masks. Lengths are in its pixels, unless stated otherwise."""
_MIN_GAP = 2
"""In the image's pixels. Masks that are closer touch each other, so no occluder lies between them."""
_SAMPLE_WIDTH = 6
"""The width of the bands, inside and outside the masks, whose colours are compared."""
_BIN_COUNT = 8
_BIN_WIDTHS, _BIN_OFFSETS = (12.5, 10, 10), (0, 4, 4)
_BIN_SMOOTHING = np.eye(_BIN_COUNT) + 0.3 * (np.eye(_BIN_COUNT, k=1) + np.eye(_BIN_COUNT, k=-1))


class PartCues(NamedTuple):
    """Measurements of two masks. A mask's *contact* is the part of its outline that is nearest to the other mask."""

    relative_gap: float
    """The distance between the masks over the diagonal of the larger one's bounding box, at most 1."""
    size_ratio: float
    """The logarithm of the smaller area over the larger."""
    concavity: float
    """The logarithm of the area that the masks' joint convex hull adds to their own hulls and the gap, over the gap's.

    It is low if the outlines continue smoothly into each other."""
    smaller_corner: float
    """The largest convex turn in radians at the smaller mask's contact. An occluder leaves a corner at each end."""
    larger_corner: float
    contact_turn: float
    """The mean absolute turn in radians along the smaller mask's contact."""
    span_overlap: float
    """The IoU of the masks' extents perpendicular to the line between the contacts, negative if they are disjoint."""
    gap_coverage: float
    """The fraction of the gap that other masks cover."""
    gap_similarity: float
    """The similarity of the colours of the gap and of the surroundings. It is high if no occluder is there."""
    surroundings_similarity: float
    """The similarity of the colours of the masks and of the surroundings."""
    contact_similarity: float
    """The similarity of the masks' colours next to the gap."""


class _Contact(NamedTuple):
    outline: Ints
    """(P, 2): the (x, y) of the mask's outer boundaries."""
    points: Ints
    """The rows of `outline` that face the other mask."""
    turns: Doubles
    """The turn in radians, positive where convex, at and next to `points`."""


def measure_part_cues(image: Image, first: Mask, second: Mask, others: Mask, context: RunContext) -> PartCues | None:
    """Return the cues of `first` and `second` among the masks `others`, or None if no gap separates the two."""
    box = (first | second).box
    box = pad_box(box, max(box[2] - box[0], box[3] - box[1]) // 10 + 2, image.shape)
    sides = np.subtract(box[2:], box[:2])
    scale = _CROP_SIDE / float(sides.max())
    width, height = np.rint(sides * scale).clip(1).astype(int).tolist()
    smaller, larger, is_other = (
        resample_mask(mask, box, (0, 0, width, height)).to_array((0, 0, width, height))
        for mask in (*sorted((first, second), key=lambda mask: (mask.area, mask.box)), others)
    )
    if not (smaller.any() and larger.any()):
        return None
    distances = np.stack([_compute_distances(smaller), _compute_distances(larger)])
    if (gap := float(distances[1][smaller].min())) <= max(_MIN_GAP * scale, 1.5):
        return None
    max_distance = 1.25 * gap + 2
    contacts = [
        _find_contact(pixels, partner_distances, max_distance, scale)
        for pixels, partner_distances in zip((smaller, larger), distances[::-1], strict=True)
    ]
    is_part, depths = smaller | larger, distances.min(axis=0)
    is_gap = _fill_hull([contact.points for contact in contacts], is_part.shape) & ~is_part
    is_surrounding = ~(is_part | is_other) & (depths <= _SAMPLE_WIDTH) & (distances.max(axis=0) > max_distance + 3)
    if not (is_gap.any() and is_surrounding.any()):
        return None

    bins = _compute_colour_bins(image, box, (width, height), context)
    gap_distances = _compute_distances(is_gap)
    gap_colours, surrounding_colours, part_colours, smaller_colours, larger_colours = (
        _compute_root_histogram(bins[pixels])
        for pixels in (
            is_gap & (depths >= depths[is_gap].max() / 3),
            is_surrounding,
            is_part,
            *(part & (gap_distances <= gap_distances[part].min() + _SAMPLE_WIDTH) for part in (smaller, larger)),
        )
    )
    is_concavity = _fill_hull([contact.outline for contact in contacts], is_part.shape) & ~is_gap
    for contact in contacts:
        is_concavity &= ~_fill_hull([contact.outline], is_part.shape)
    return PartCues(
        relative_gap=min(gap / (np.hypot(*np.ptp(contacts[1].outline, axis=0)) + 1), 1),
        size_ratio=np.log(smaller.sum() / larger.sum()),
        concavity=np.log(is_concavity.sum() / is_gap.sum() + 0.1),
        smaller_corner=contacts[0].turns.max(),
        larger_corner=contacts[1].turns.max(),
        contact_turn=np.abs(contacts[0].turns).mean(),
        span_overlap=_compute_span_overlap(*contacts),
        gap_coverage=is_other[is_gap].mean(),
        gap_similarity=float(gap_colours @ surrounding_colours),
        surroundings_similarity=float(part_colours @ surrounding_colours),
        contact_similarity=float(smaller_colours @ larger_colours),
    )


def _compute_distances(pixels: Bools) -> Floats:
    """Return the distance from each pixel to the nearest one of `pixels`."""
    return np.asarray(cv2.distanceTransform((~pixels).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32)


def _fill_hull(point_sets: list[Ints], shape: tuple[int, ...]) -> Bools:
    """Return the pixels, of `shape`, inside the convex hull of all `point_sets`."""
    return np.asarray(cv2.fillConvexPoly(np.zeros(shape, np.uint8), cv2.convexHull(np.vstack(point_sets)), (1,)) > 0)


def _find_contact(pixels: Bools, partner_distances: Floats, max_distance: float, scale: float) -> _Contact:
    """Return the outline of `pixels` where `partner_distances` is at most `max_distance`.

    A turn is measured over at least two pixels of the image, each `scale` long, so that their steps are no corners.
    """
    step = int(max(min(float(pixels.sum()) ** 0.5 / 6, 6), 2 * scale, 2))
    contours = [
        contour.reshape(-1, 2)
        for contour in cv2.findContours(pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    ]
    chords = [(contour - np.roll(contour, step, axis=0)) @ (1, 1j) for contour in contours]
    turns = np.concatenate([np.angle(chord * np.roll(chord, -step).conj()) for chord in chords])
    outline = np.vstack(contours).astype(np.int32)
    distances = partner_distances[outline[:, 1], outline[:, 0]]
    return _Contact(outline, outline[distances <= max_distance], turns[distances <= max_distance + 2])


def _compute_span_overlap(first: _Contact, second: _Contact) -> float:
    dx, dy = second.points.mean(axis=0) - first.points.mean(axis=0)
    angle = np.arctan2(dy, dx)
    offsets = [contact.outline @ (-np.sin(angle), np.cos(angle)) for contact in (first, second)]
    starts, stops = [values.min() for values in offsets], [values.max() + 1 for values in offsets]
    return float((min(stops) - max(starts)) / (max(stops) - min(starts)))


def _compute_colour_bins(image: Image, box: Box, size: tuple[int, int], context: RunContext) -> Ints:
    """Return the index of each pixel's L*a*b* bin, for `box` of `image` resized to `size`, as (width, height)."""
    step = max((box[2] - box[0]) // (2 * size[0]), 1)
    crop = image.crop(tuple(slice(axis.start, axis.stop, step) for axis in get_box_slices(box)))
    lab = cv2.resize(np.dstack(list(compute_input_planes(crop, 0, context))), size, interpolation=cv2.INTER_AREA)
    indices = (lab / _BIN_WIDTHS + _BIN_OFFSETS).clip(0, _BIN_COUNT - 1).astype(np.int32)
    return np.asarray(indices @ (_BIN_COUNT**2, _BIN_COUNT, 1), np.int32)


def _compute_root_histogram(bins: Ints) -> Doubles:
    """Return the square root of the smoothed distribution of `bins`. A dot product is the Bhattacharyya coefficient."""
    counts = np.bincount(bins, minlength=_BIN_COUNT**3).reshape((_BIN_COUNT,) * 3).astype(np.float64)
    for _ in range(3):
        counts = np.tensordot(counts, _BIN_SMOOTHING, (0, 0))
    return np.asarray(np.sqrt(counts.ravel() / counts.sum()))
