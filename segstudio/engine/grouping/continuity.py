"""Continuity through occlusion: outlines that end on a third region, and continue smoothly behind it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from segstudio.core.arrays import Array, Bools, Doubles, Floats, Ints
from segstudio.engine.grouping.elements import Elements

_CONTACT_OFFSETS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0), (0, 2), (2, 0), (0, -2), (-2, 0)])
_MAX_CONTACT_INTERRUPTION = 4
_PHOTOGRAPH_AFFINITY_RANGE = (0.1, 0.3)
"""The scores in a photograph that map to the affinities 0 and _MAX_PHOTOGRAPH_AFFINITY."""
_MAX_PHOTOGRAPH_AFFINITY = 2 / 3
_MIN_FREE_LENGTH = 12
_MIN_AREA_FRACTION = 0.001
_MIN_TANGENT_LENGTH, _MAX_TANGENT_LENGTH = 4, 24
_MAX_CANDIDATES = 48
_MIN_AFFINITY = 0.05
_NON_MUTUAL_RATIO = 0.2
_COLOUR_SCALE = 14.0


class Contact(NamedTuple):
    """A part of an element's outline that touches another element, with the T-junction at each of its ends."""

    element_index: int
    occluder_index: int
    junctions: Doubles
    """(2, 2): the (x, y) of the first and the last pixel, in the order of the contour."""
    anchors: Doubles
    """(2, 2): for each junction, the point of the free outline at which its tangent is measured."""
    tangents: Doubles
    """(2,): the direction in radians in which each free outline runs toward its junction."""
    colour: Doubles
    """The mean L*a*b* colour of the element near the contact."""
    occluder_colour: Doubles
    radius: float
    roughness: float
    """The RMS distance in pixels of the contact from a straight line."""


def compute_continuity(elements: Elements) -> Floats:
    """Return (N, N) how smoothly the outlines of two elements continue into each other behind a third."""
    matrix = np.zeros((elements.count,) * 2, np.float32)
    # In a photograph, an object's half and its occluder may each consist of several elements.
    for level, indices in elements.iterate_levels():
        min_area = 0 if level.is_drawing else _MIN_AREA_FRACTION * level.labels.size
        contacts = [
            contact
            for index in np.flatnonzero(level.areas >= min_area).tolist()
            for contact in find_contacts(level, index)
        ]
        affinities = compute_contact_affinities(contacts, level.count, level)
        if not level.is_drawing:
            affinities = np.asarray(
                np.interp(affinities, _PHOTOGRAPH_AFFINITY_RANGE, (0, _MAX_PHOTOGRAPH_AFFINITY)), np.float32
            )
        np.maximum(matrix, affinities[np.ix_(indices, indices)], out=matrix)
    return matrix


def compute_contact_affinities(contacts: Sequence[Contact], element_count: int, occluders: Elements) -> Floats:
    """Return (N, N) for each two elements the best affinity of their `contacts` with one of `occluders`."""
    contacts_by_occluder = defaultdict(list)
    for contact in contacts:
        contacts_by_occluder[contact.occluder_index].append(contact)
    matrix = np.zeros((element_count,) * 2, np.float32)
    # Most regions of a photograph lie between two others by accident, so only an elongated one counts as an occluder.
    weights = ((np.linalg.norm(occluders.orientations, axis=1) - 0.5) / 0.4).clip(float(occluders.is_drawing), 1)
    for occluder_index, occluder_contacts in contacts_by_occluder.items():
        if len(occluder_contacts) > 1 and weights[occluder_index] > 0:
            pairs, scores = _match_contacts(occluder_contacts, occluders.is_drawing)
            np.maximum.at(matrix, tuple(pairs.T), (weights[occluder_index] * scores).astype(np.float32))
    return np.maximum(matrix, matrix.T)


def find_contacts(elements: Elements, index: int) -> Iterator[Contact]:
    """Yield each Contact of the element `index` with another element."""
    contour = elements.contours[index]
    height, width = elements.labels.shape
    xs, ys = (contour[:, None] + _CONTACT_OFFSETS).clip(0, (width - 1, height - 1)).transpose(2, 0, 1)
    nearby_indices = elements.labels[ys, xs] - 1
    for occluder_index in np.unique(nearby_indices).tolist():
        if occluder_index in (-1, index, elements.count):
            continue
        is_occluder = nearby_indices == occluder_index
        for start, stop in _find_runs(is_occluder.any(axis=1)):
            positions = np.arange(start, stop + 1) % len(contour)
            is_sampled = is_occluder[positions]
            occluder_colour = elements.lab[:, ys[positions][is_sampled], xs[positions][is_sampled]].mean(axis=1)
            yield _create_contact(elements, index, occluder_index, start, stop, occluder_colour)


def _find_runs(is_contact: Bools) -> set[tuple[int, int]]:
    """Return the first and last position of each cyclic run of `is_contact`, and of the span of all the runs."""
    positions, length = np.flatnonzero(is_contact), len(is_contact)
    steps = np.diff(positions, append=positions[0] + length)
    breaks = np.flatnonzero(steps > _MAX_CONTACT_INTERRUPTION)
    if not len(breaks):
        return set()
    starts, stops = positions[(breaks + 1) % len(positions)], positions[breaks]
    widest = steps[breaks].argmax()
    runs = [*zip(starts.tolist(), np.roll(stops, -1).tolist(), strict=True), (int(starts[widest]), int(stops[widest]))]
    return {
        (start, start + (stop - start) % length)
        for start, stop in runs
        if length - (stop - start) % length >= _MIN_FREE_LENGTH
    }


def _create_contact(
    elements: Elements, index: int, occluder_index: int, start: int, stop: int, occluder_colour: Array
) -> Contact:
    """Return the Contact from position `start` to `stop` of the contour of the element `index`."""
    contour = elements.contours[index]
    length = min(max((len(contour) - stop + start) // 5, _MIN_TANGENT_LENGTH), _MAX_TANGENT_LENGTH) // 2 * 2
    steps = np.arange(1, length + 1)
    free_points = contour[np.stack([start - steps, stop + steps]) % len(contour)]
    dx, dy = (free_points[:, : length // 2] - free_points[:, length // 2 :]).sum(axis=1).T
    colour, points = elements.colours[index], contour[np.arange(start, stop + 1) % len(contour)]
    offsets = (points - points.mean(axis=0)) @ (1, 1j)
    roughness = np.sqrt(max(np.mean(np.abs(offsets) ** 2) - abs(np.mean(offsets**2)), 0) / 2)
    if not elements.is_drawing:
        (left, top), (right, bottom) = (points.min(axis=0) - 8).clip(0), points.max(axis=0) + 9
        is_inside = elements.labels[top:bottom, left:right] == index + 1
        colour = elements.lab[:, top:bottom, left:right][:, is_inside].mean(axis=1)
    junctions = contour[[start, stop % len(contour)]].astype(np.float64)
    anchors, tangents = free_points.mean(axis=1), np.arctan2(dy, dx)
    return Contact(
        index, occluder_index, junctions, anchors, tangents, colour, occluder_colour, elements.radii[index], roughness
    )


def _match_contacts(contacts: Sequence[Contact], is_drawing: bool) -> tuple[Ints, Doubles]:
    """Return pairs (P, 2) of element indices and their affinities, for `contacts` that share an occluder.

    An outline has one continuation, so a pair is penalised unless each contact is the other's best match.
    """
    element_indices, _, junctions, anchors, tangents, colours, occluder_colours, radii, roughnesses = map(
        np.array, zip(*contacts, strict=True)
    )
    centres, widths = junctions.mean(axis=1), np.linalg.norm(junctions[:, 0] - junctions[:, 1], axis=1) + 4
    neighbours = KDTree(centres).query(centres, range(1, min(len(contacts), _MAX_CANDIDATES) + 1))[1]
    pairs = np.column_stack([np.arange(len(contacts)).repeat(neighbours.shape[1]), neighbours.ravel()])
    pairs = pairs[element_indices[pairs[:, 0]] != element_indices[pairs[:, 1]]].astype(np.int32)
    first, second = pairs.T

    # Contours have one orientation, so the first junction of a contact faces the last junction of its partner.
    chords = anchors[second, ::-1] - anchors[first]
    chord_angles = np.arctan2(chords[..., 1], chords[..., 0])
    departures = (tangents[first] - chord_angles + np.pi) % (2 * np.pi) - np.pi
    arrivals = (tangents[second, ::-1] - chord_angles) % (2 * np.pi) - np.pi
    # On a straight line both angles are 0, and on a circle they are opposite.
    inflections, turns = departures + arrivals, departures - arrivals
    gaps = np.linalg.norm(centres[first] - centres[second], axis=1)
    width_ratios = widths[pairs].min(axis=1) / widths[pairs].max(axis=1)
    if is_drawing:
        scores = (1 + (inflections / 0.35) ** 2 + turns**2).mean(axis=1) ** -0.5 * width_ratios**0.25
        scores *= (np.maximum(np.abs(departures), np.abs(arrivals)) < 1.4).all(axis=1)
        scores /= 1 + (gaps / (12 * radii[pairs].max(axis=1))) ** 2
    else:
        # The outlines in a photograph are irregular, so the colours at the two contacts must also agree.
        scores = (1 + (inflections / 0.9) ** 2 + (turns / 2) ** 2).mean(axis=1) ** -0.5 * width_ratios**0.5
        scores *= _compute_facing(junctions[first], junctions[second])
        scores /= 1 + (gaps / (2 * np.minimum(radii, widths)[pairs].min(axis=1))) ** 2
        scores /= 1 + ((roughnesses / (1 + 0.005 * widths))[pairs].max(axis=1)) ** 2
        scores /= 1 + (np.linalg.norm(colours[first] - colours[second], axis=1) / _COLOUR_SCALE) ** 2
        contrasts = np.linalg.norm(colours - occluder_colours, axis=1)
        scores *= np.minimum(contrasts[pairs].min(axis=1) / _COLOUR_SCALE, 1)

    best_scores = np.zeros(len(contacts))
    np.maximum.at(best_scores, pairs.ravel(), scores.repeat(2))
    scores *= np.where(scores >= 0.999 * best_scores[pairs].max(axis=1), 1, _NON_MUTUAL_RATIO)
    return element_indices[pairs], scores * (scores >= _MIN_AFFINITY)


def _compute_facing(first: Doubles, second: Doubles) -> Doubles:
    """Return from 0 to 1 how far the contacts with the junctions `first` and `second` (P, 2, 2) face each other."""
    first_span, second_span = first[:, 1] - first[:, 0], second[:, 0] - second[:, 1]
    offsets = second.mean(axis=1) - first.mean(axis=1)
    first_unit, second_unit, offset_unit = (
        (vectors @ (1, 1j)) / np.maximum(np.hypot(*vectors.T), 1e-6) for vectors in (first_span, second_span, offsets)
    )
    is_outside = ((offset_unit * first_unit.conj()).imag > 0) & ((offset_unit * second_unit.conj()).imag > 0)
    return np.asarray((first_unit * second_unit.conj()).real.clip(0) ** 2 * is_outside)
