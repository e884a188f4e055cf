"""Connected components of a label image, their adjacency, and the merging of small fragments."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Bools, Floats, Ints
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.regions.run_length import RunLengthLabels, find_spans, paint_spans
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, int64, kernel


class ConnectedComponents(NamedTuple):
    """The connected components of a label image, including those of label 0, numbered from 0 in raster order."""

    spans: RunLengthLabels
    span_components: Ints
    """The component of each span."""
    labels: Ints
    """Each component's label in the image."""
    areas: Ints
    """Each component's area in pixels."""
    adjacent_pairs: Ints
    """(N, 2): pairs of components that share a pixel edge, with duplicates."""


def find_connected_components(labels: Ints, context: RunContext, *, diagonal: bool = False) -> ConnectedComponents:
    """Return the components of `labels` (H, W): 8-connected if `diagonal`, and otherwise 4-connected."""
    return find_span_components(find_spans(labels, context), context, diagonal=diagonal)


def find_span_components(spans: RunLengthLabels, context: RunContext, *, diagonal: bool = False) -> ConnectedComponents:
    """Return the components of the run-length encoded `spans`: 8-connected if `diagonal`, and otherwise 4-connected."""
    span_count = len(spans.labels)
    span_components = np.arange(span_count, dtype=np.int32)
    adjacent_pairs = np.empty((3 * span_count + 2, 2), np.int32)
    adjacent_pairs = adjacent_pairs[: _connect_spans(*spans, diagonal, span_components, adjacent_pairs)]
    context.check_cancelled()
    component_labels = np.empty(span_count, np.int32)
    areas = np.zeros(span_count, np.int32)
    component_count = _number_components(*spans, span_components, component_labels, areas, adjacent_pairs)
    return ConnectedComponents(
        spans, span_components, component_labels[:component_count], areas[:component_count], adjacent_pairs
    )


def keep_largest_components(labels: Ints, context: RunContext) -> Ints:
    """Return `labels` (H, W) with only the largest 4-connected component of each label. The others become 0."""
    components = find_connected_components(labels, context)
    order = np.lexsort((-components.areas, components.labels))
    is_detached = np.zeros(len(order), bool)
    is_detached[order[1:]] = np.diff(components.labels[order]) == 0
    if not components.labels[is_detached].any():
        return labels
    output = np.empty_like(labels)
    paint_spans(components.spans, (components.labels * ~is_detached)[components.span_components], output, context)
    return output


def absorb_fragments(
    components: ConnectedComponents, is_seed: Bools, colours: Floats, out: Ints, context: RunContext
) -> Ints:
    """Make each component that `is_seed` marks a region, and merge the others into their most similar neighbour.

    `colours` has one row per label. A fragment with no path to a seed becomes a seed itself. The regions are written
    into `out` (H, W), numbered from 1. Return the seed component of each region.
    """
    assigned_seeds = np.where(
        is_seed & (components.labels > 0), np.arange(len(is_seed), dtype=np.int32), np.int32(_UNASSIGNED)
    )
    assigned_seeds[components.labels == 0] = _BACKGROUND
    nearest_seeds, distances = np.full(len(is_seed), _UNASSIGNED, np.int32), np.full(len(is_seed), np.inf, np.float32)
    adjacent_pairs, pending_pairs = components.adjacent_pairs, np.empty_like(components.adjacent_pairs)
    while len(adjacent_pairs):
        context.check_cancelled()
        pending_count = _assign_adjacent_fragments(
            adjacent_pairs, pending_pairs, components.labels, colours, assigned_seeds, nearest_seeds, distances
        )
        if pending_count == len(adjacent_pairs):
            _seed_isolated_fragments(adjacent_pairs, components.areas, assigned_seeds, nearest_seeds)
        adjacent_pairs = pending_pairs[:pending_count]
    isolated = np.flatnonzero(assigned_seeds == _UNASSIGNED)
    assigned_seeds[isolated] = isolated
    seeds = np.flatnonzero(assigned_seeds == np.arange(len(assigned_seeds))).astype(np.int32)
    new_labels = np.zeros(len(assigned_seeds) + 1, np.int32)  # Index -1, `_BACKGROUND`, maps to label 0.
    new_labels[seeds] = np.arange(1, len(seeds) + 1)
    paint_spans(components.spans, new_labels[assigned_seeds].take(components.span_components), out, context)
    return seeds


_BACKGROUND = -1
_UNASSIGNED = -2


@inline
def find_root_span(parents: Ints, span: int) -> int:
    """Return the first span of the component that contains `span`, with path halving."""
    while parents[span] != span:
        parents[span] = parents[parents[span]]
        span = parents[span]
    return span


@inline
def _unite_spans(parents: Ints, first: int, second: int) -> None:
    """Unite two spans' sets. A parent always precedes its child, so one forward pass can number the components."""
    first, second = find_root_span(parents, first), find_root_span(parents, second)
    parents[max(first, second)] = min(first, second)


@kernel
def _connect_spans(
    row_starts: Ints, stops: Ints, labels: Ints, diagonal: bool, parents: Ints, adjacent_pairs: Ints
) -> int:
    """Unite adjacent spans of equal label, list the other adjacent pairs, and return the number of pairs.

    A branch on the labels would often be mispredicted. Each pair is therefore written to both ends of the free part of
    `adjacent_pairs`, and kept at the back if it is to be united.
    """
    one, last_index = np.uint64(1), np.uint64(len(adjacent_pairs) - 1)
    pair_count = np.uint64(0)
    for y in range(len(row_starts) - 1):
        for span in range(row_starts[y] + 1, row_starts[y + 1]):
            adjacent_pairs[pair_count, 0], adjacent_pairs[pair_count, 1] = span - 1, span
            pair_count += one
        row_start, back_index = np.uint64(row_starts[y]), last_index
        above, below = np.uint64(row_starts[max(y - 1, 0)]), row_start
        while above < row_start:
            adjacent_pairs[pair_count, 0], adjacent_pairs[pair_count, 1] = above, below
            adjacent_pairs[back_index, 0], adjacent_pairs[back_index, 1] = above, below
            pair_count += np.uint64(labels[above] != labels[below])
            back_index -= np.uint64(labels[above] == labels[below])
            above_stop, below_stop = stops[above], stops[below]
            if diagonal and above_stop == below_stop and above + one < row_start:
                for first, second in ((above, below + one), (above + one, below)):
                    if labels[first] == labels[second]:
                        _unite_spans(parents, int64(first), int64(second))
            above += np.uint64(above_stop <= below_stop)
            below += np.uint64(below_stop <= above_stop)
        for pair in range(back_index + one, last_index + one):
            upper_span, lower_span = adjacent_pairs[pair, 0], adjacent_pairs[pair, 1]
            if parents[np.uint32(lower_span)] == lower_span:
                parents[np.uint32(lower_span)] = parents[np.uint32(upper_span)]
            else:
                _unite_spans(parents, int64(upper_span), int64(lower_span))
    return int64(pair_count)


@kernel
def _number_components(
    row_starts: Ints,
    stops: Ints,
    labels: Ints,
    parents: Ints,
    component_labels: Ints,
    areas: Ints,
    adjacent_pairs: Ints,
) -> int:
    """Convert `parents` and `adjacent_pairs` from span to component indices, and return the component count."""
    component_count = 0
    for y in range(len(row_starts) - 1):
        start = 0
        for span in range(np.uint32(row_starts[y]), np.uint32(row_starts[y + 1])):
            parent = np.uint32(parents[span])
            parents[span] = component_count  # A root is its own parent, so it reads this new index.
            component = np.uint32(parents[parent])
            component_count += parent == span
            parents[span] = component
            component_labels[component] = labels[span]
            areas[component] += stops[span] - start
            start = stops[span]
    for pair in range(len(adjacent_pairs)):
        for side in range(2):
            adjacent_pairs[pair, side] = parents[np.uint32(adjacent_pairs[pair, side])]
    return component_count


@kernel
def _assign_adjacent_fragments(
    adjacent_pairs: Ints,
    pending_pairs: Ints,
    labels: Ints,
    colours: Floats,
    assigned_seeds: Ints,
    nearest_seeds: Ints,
    min_distances: Floats,
) -> int:
    """Assign each fragment that is adjacent to a region to the one of nearest colour.

    Pairs of two unassigned fragments are written to `pending_pairs`, which may be `adjacent_pairs`. Return their count.
    """
    # The pairs that have a fragment are first selected without a branch, the fragment first.
    fragment_pair_count = np.uint64(0)
    for pair in range(len(adjacent_pairs)):
        first, second = adjacent_pairs[pair, 0], adjacent_pairs[pair, 1]
        first_seed, second_seed = assigned_seeds[np.uint32(first)], assigned_seeds[np.uint32(second)]
        swap_index = np.uint32(first_seed != _UNASSIGNED)
        pending_pairs[fragment_pair_count, swap_index] = first
        pending_pairs[fragment_pair_count, swap_index ^ np.uint32(1)] = second
        fragment_pair_count += np.uint64(min(first_seed, second_seed) == _UNASSIGNED)
    pending_count = 0
    for pair in range(int64(fragment_pair_count)):
        fragment, neighbour = np.uint32(pending_pairs[pair, 0]), np.uint32(pending_pairs[pair, 1])
        if assigned_seeds[neighbour] == _BACKGROUND:
            continue
        if assigned_seeds[neighbour] == _UNASSIGNED:
            pending_pairs[pending_count, 0], pending_pairs[pending_count, 1] = fragment, neighbour
            pending_count += 1
        elif nearest_seeds[fragment] != assigned_seeds[neighbour]:
            fragment_colour, seed_colour = colours[labels[fragment]], colours[labels[assigned_seeds[neighbour]]]
            distance = np.float32(0)
            for channel in range(len(fragment_colour)):
                distance += (fragment_colour[channel] - seed_colour[channel]) ** 2
            if distance < min_distances[fragment]:
                min_distances[fragment], nearest_seeds[fragment] = distance, assigned_seeds[neighbour]
    for component in range(len(assigned_seeds)):
        if assigned_seeds[component] == _UNASSIGNED:
            assigned_seeds[component] = nearest_seeds[component]
    return pending_count


def _seed_isolated_fragments(adjacent_pairs: Ints, areas: Ints, assigned_seeds: Ints, nearest_seeds: Ints) -> None:
    """Make a seed of the largest fragment in each group of fragments that are adjacent only to each other."""
    with IMPORT_LOCK:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(adjacent_pairs), bool), tuple(adjacent_pairs.T)), shape=(len(areas), len(areas)))
    groups = connected_components(graph, directed=False)[1]
    seeds = find_largest_per_group(groups, areas)
    seeds = seeds[assigned_seeds[seeds] == _UNASSIGNED]
    assigned_seeds[seeds] = nearest_seeds[seeds] = seeds


def find_largest_per_group(groups: Ints, areas: Ints) -> Ints:
    """Return the index of the member with the largest of `areas` in each of `groups`. Ties go to the lowest index."""
    order = np.lexsort((-areas, groups))
    return order[np.flatnonzero(np.diff(groups[order], prepend=-1))].astype(np.int32)
