"""The Muon optimiser: gradient descent with orthogonalised momentum."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.engine.nn.network import Weights
from segstudio.engine.runtime.blas_threads import one_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import parallel_map

_MOMENTUM = 0.9
_WARM_UP_FRACTION = 0.02
_BIAS_RATE_FACTOR = 0.3


@one_blas_thread
def fit_with_muon(
    weights: Weights,
    compute_gradients: Callable[[int, RunContext], Weights],
    *,
    step_count: int,
    batch_size: int,
    max_learning_rate: float,
    weight_decay: float,
    context: RunContext,
) -> None:
    """Update `weights` in place for `step_count` steps of `batch_size` samples each.

    `compute_gradients(sample_index, context)` returns one sample's gradients. It must be deterministic for a given
    index and weights. The learning rate rises linearly to about `max_learning_rate` and then decays linearly to 0.

    Muon updates each filter along its orthogonalised momentum, so it needs no normalisation layers and few steps.
    """
    momenta = {name: np.zeros_like(values) for name, values in weights.items()}
    serial_context = replace(context, thread_count=1, on_progress=None)

    def update_parameter(name: str) -> None:
        gradient = np.sum([gradients[name] for gradients in batch_gradients], axis=0)
        momenta[name] = _MOMENTUM * momenta[name] + gradient
        direction = _MOMENTUM * momenta[name] + gradient
        if direction.ndim == 1:
            weights[name] -= (
                learning_rate
                * _BIAS_RATE_FACTOR
                * direction
                / (np.linalg.norm(direction) + 1e-12)
                * len(direction) ** 0.5
            )
        else:
            weights[name] -= learning_rate * (_orthogonalise(direction) + weight_decay * weights[name])

    for step in range(step_count):
        progress = (step + 0.5) / step_count
        context.report_progress(progress)
        learning_rate = max_learning_rate * min(progress / _WARM_UP_FRACTION, 1 - progress)
        sample_indices = range(step * batch_size, (step + 1) * batch_size)
        batch_gradients = parallel_map(
            lambda index: compute_gradients(index, serial_context), sample_indices, context.thread_count
        )
        parallel_map(update_parameter, list(weights), context.thread_count)


def _orthogonalise(direction: Floats) -> Floats:
    """Return `direction` with every singular value brought near 1 by Newton-Schulz iteration."""
    matrix = direction.reshape(-1, direction.shape[-1])
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(4):
        gram = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrix.reshape(direction.shape)
