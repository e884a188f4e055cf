"""Junction features: how the outlines of two adjacent regions continue where they meet a third region."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Doubles, Ints
from segstudio.engine.runtime.jit import kernel


class JunctionSums(NamedTuple):
    """For each border, sums over the common neighbours of its two regions.

    Each common neighbour has two borders, one with each region, and these are compared.
    """

    neighbour_count: Doubles
    alignment: Doubles
    """The cosine of the angle between the two borders' normals."""
    weighted_alignment: Doubles
    """That cosine times the lower of their boundary strengths."""
    strength_difference: Doubles
    """The absolute difference of their boundary strengths."""
    min_strength: Doubles
    """The lower of their boundary strengths."""


def compute_junction_sums(pairs: Ints, normals: Doubles, strengths: Doubles, region_count: int) -> JunctionSums:
    """Return the junction sums of the borders `pairs` (E, 2), given their mean `normals` (E, 2) and `strengths`."""
    endpoints = pairs.ravel()
    half_edges = np.argsort(endpoints, kind="stable").astype(np.int32)
    starts = np.append(0, np.bincount(endpoints, minlength=region_count).cumsum()).astype(np.int32)
    junctions = JunctionSums(*np.zeros((len(JunctionSums._fields), len(pairs))))
    _sum_junctions(endpoints, half_edges, starts, normals, strengths, np.full(region_count, -1, np.int32), junctions)
    return junctions


@kernel
def _sum_junctions(
    endpoints: Ints,
    half_edges: Ints,
    starts: Ints,
    normals: Doubles,
    strengths: Doubles,
    edge_to: Ints,
    sums: JunctionSums,
) -> None:
    """Accumulate `sums` over the triangles of the region adjacency graph.

    Half-edge `h` belongs to border `h

    2` and starts at region `endpoints[h]`. `half_edges` lists them by region, with offsets `starts`. `edge_to` is
    scratch space, filled with -1, that maps each neighbour of the current region to the half-edge that leads to it. Of
    a border's two regions, only the one with fewer neighbours is scanned.
    """
    for region in range(len(edge_to)):
        edges = half_edges[starts[region] : starts[region + 1]]
        for edge in edges:
            edge_to[endpoints[edge ^ 1]] = edge
        for edge in edges:
            partner = endpoints[edge ^ 1]
            border = edge >> 1
            partner_edges = half_edges[starts[partner] : starts[partner + 1]]
            if len(partner_edges) > len(edges) or (len(partner_edges) == len(edges) and partner > region):
                continue
            for partner_edge in partner_edges:
                region_edge = edge_to[endpoints[partner_edge ^ 1]]
                if region_edge >= 0:
                    first, second = region_edge >> 1, partner_edge >> 1
                    cosine = normals[first, 0] * normals[second, 0] + normals[first, 1] * normals[second, 1]
                    cosine = -cosine if (region_edge ^ partner_edge) & 1 else cosine
                    min_strength = min(strengths[first], strengths[second])
                    sums.neighbour_count[border] += 1
                    sums.alignment[border] += cosine
                    sums.weighted_alignment[border] += cosine * min_strength
                    sums.strength_difference[border] += abs(strengths[first] - strengths[second])
                    sums.min_strength[border] += min_strength
        for edge in edges:
            edge_to[endpoints[edge ^ 1]] = -1
