"""Alpha-expansion for a Potts energy (Boykov, Veksler and Zabih, 2001)."""

from collections.abc import Callable, Iterator

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.engine.graph.maxflow import FlowNetwork
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel


def iterate_expansion_moves(
    labels: Ints,
    label_count: int,
    get_unary_costs: Callable[[int], Ints],
    edges: Ints,
    half_weights: Ints,
    context: RunContext,
) -> Iterator[int]:
    """Improve `labels` (N,) in place by one expansion move per label in turn, endlessly.

    Yield the number of nodes that each move changed. The energy is the sum of each node's unary cost,
    `get_unary_costs(label)[node]`, and of twice `half_weights` over the `edges` (E, 2) whose endpoints differ in label.
    Costs are integers and each move is optimal, so the energy never increases, even by rounding.
    """
    network = FlowNetwork(len(labels), edges)
    current_costs = np.zeros(len(labels), np.int32)
    for label in range(label_count):
        context.check_cancelled()
        np.copyto(current_costs, get_unary_costs(label), where=labels == label)
    capacities = np.empty(len(edges), np.int32)
    while True:
        for label in range(label_count):
            costs = get_unary_costs(label)
            gains = current_costs - costs
            _build_move_capacities(labels, label, edges, half_weights, gains, capacities)
            is_switched = network.find_minimum_cut(gains, capacities, capacities, context)[1]
            labels[is_switched], current_costs[is_switched] = label, costs[is_switched]
            yield int(np.count_nonzero(is_switched))


@kernel
def _build_move_capacities(
    labels: Ints, label: int, edges: Ints, half_weights: Ints, gains: Ints, capacities: Ints
) -> None:
    """Encode the pairwise terms of the expansion of `label` as a flow network.

    `gains` is increased by the energy that each node saves by switching. `capacities` receives the cost of switching
    exactly one endpoint of each edge.
    """
    for edge in range(len(edges)):
        first, second, half_weight = edges[edge, 0], edges[edge, 1], half_weights[edge]
        first_has_label, second_has_label = labels[first] == label, labels[second] == label
        capacities[edge] = 0
        if first_has_label != second_has_label:
            gains[second if first_has_label else first] += 2 * half_weight
        elif labels[first] != labels[second]:
            gains[first] += half_weight
            gains[second] += half_weight
            capacities[edge] = half_weight
        elif not first_has_label:
            capacities[edge] = 2 * half_weight
