"""Activations, layers and backpropagation.

A network is a function that applies the named layers of a ForwardPass to an Activation.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.nn.convolution import (
    add_downsampled,
    add_sparse_product,
    add_upsampled,
    add_weight_gradient,
    backpropagate_relu,
    convolve,
)
from segstudio.engine.runtime.context import RunContext

Weights = dict[str, Floats]
"""For each layer, its filter under `name`, of shape (size, size, inputs, outputs), and its bias under `name.bias`."""
LayerShapes = Mapping[str, tuple[int, int, int]]
"""The (filter size, input channels, output channels) of each layer, by name."""

_PRODUCTS_PER_CHUNK = 12_000_000
_FLOATS_PER_CACHE_LINE = 16


def create_aligned_zeros(*shape: int) -> Floats:
    """Return float32 zeros of `shape` that start on a cache line, so that no 16-float vector spans two lines."""
    buffer = np.zeros(math.prod(shape) + _FLOATS_PER_CACHE_LINE, np.float32)
    start = -buffer.__array_interface__["data"][0] // 4 % _FLOATS_PER_CACHE_LINE
    return buffer[start : start - _FLOATS_PER_CACHE_LINE].reshape(shape)


def copy_aligned(values: Array) -> Floats:
    """Return a float32 copy of `values` that starts on a cache line."""
    copy = create_aligned_zeros(*values.shape)
    copy[:] = values
    return copy


@dataclass(eq=False)
class Activation:
    """The input or output of a layer: an (H, W, C) tensor with a zero margin.

    A batch of feature vectors has shape (1, N, C) and needs no margin.
    """

    padded: Floats
    margin: int
    """The width of the zero padding in cells, 0 or 1."""
    is_input: bool = False
    """Whether this is the network's input, for which no gradient is computed."""

    @classmethod
    def from_shape(
        cls, height: int, width: int, channel_count: int, margin: int = 1, is_input: bool = False
    ) -> Activation:
        """Return a zero activation of `height` x `width` cells, excluding `margin`."""
        return cls(create_aligned_zeros(height + 2 * margin, width + 2 * margin, channel_count), margin, is_input)

    @property
    def values(self) -> Floats:
        """A writable (H, W, C) view without the margin."""
        return self.padded[1:-1, 1:-1] if self.margin else self.padded

    @cached_property
    def gradient(self) -> Activation:
        """The gradient of the loss with respect to this activation, initially zero."""
        return Activation(create_aligned_zeros(*self.padded.shape), self.margin)

    def copy(self) -> Activation:
        return Activation(copy_aligned(self.padded), self.margin)


class SparseMatrix(NamedTuple):
    """A sparse matrix in coordinate format, which multiplies a batch of feature vectors viewed as (N, 16)."""

    source_rows: Array
    target_rows: Array
    weights: Array


class ForwardPass:
    """One evaluation of a network. With `is_training`, it records the steps needed for backpropagation."""

    def __init__(self, weights: Weights, context: RunContext, is_training: bool = False) -> None:
        self._weights, self._context, self._is_training = weights, context, is_training
        self._backward_steps: list[Callable[[], None]] = []
        self._gradients: Weights = {}

    def apply_layer(
        self, name: str, source: Activation, *, residual: Activation | None = None, is_linear: bool = False
    ) -> Activation:
        """Convolve `source` with the layer `name`, add `residual`, and apply a ReLU unless `is_linear`."""
        weights = self._weights[name]
        bias = self._weights[f"{name}.bias"]
        min_value = -np.inf if is_linear else 0.0
        height, width, _ = source.values.shape
        out = residual.copy() if residual else Activation.from_shape(height, width, len(bias), source.margin)
        self._convolve(source, weights, bias, min_value, out)

        def propagate_gradient() -> None:
            output_gradient = out.gradient.padded
            self._gradients[name] = weight_gradient = create_aligned_zeros(*weights.shape)
            self._gradients[f"{name}.bias"] = bias_gradient = np.zeros_like(bias)
            backpropagate_relu(
                out.padded.reshape(-1, len(bias)), min_value, output_gradient.reshape(-1, len(bias)), bias_gradient
            )
            add_weight_gradient(source.padded, output_gradient, source.margin, weight_gradient)
            if residual:
                residual.gradient.padded += output_gradient
            if not source.is_input:
                transposed = copy_aligned(weights[::-1, ::-1].swapaxes(2, 3))
                self._convolve(
                    out.gradient, transposed, create_aligned_zeros(weights.shape[2]), -np.inf, source.gradient
                )

        self._record_backward_step(propagate_gradient)
        return out

    def downsample(self, fine: Activation) -> Activation:
        """Return `fine` low-pass filtered and downsampled to half its height and width, rounded up."""
        height, width, channel_count = fine.values.shape
        coarse = Activation.from_shape((height + 1) // 2, (width + 1) // 2, channel_count)
        add_downsampled(fine.padded, 0.25, coarse.padded)
        self._record_backward_step(lambda: add_upsampled(coarse.gradient.padded, 0.25, fine.gradient.padded))
        return coarse

    def upsample_and_add(self, fine: Activation, coarse: Activation) -> Activation:
        """Return the sum of `fine` and the 2x bilinear upsampling of `coarse`."""
        total = fine.copy()
        add_upsampled(coarse.padded, 1.0, total.padded)

        def propagate_gradient() -> None:
            fine.gradient.padded += total.gradient.padded
            add_downsampled(total.gradient.padded, 1.0, coarse.gradient.padded)

        self._record_backward_step(propagate_gradient)
        return total

    def multiply_sparse(self, source: Activation, matrix: SparseMatrix) -> Activation:
        """Return the product of `matrix` and `source`, a batch of feature vectors viewed as (N, 16)."""
        out = Activation(create_aligned_zeros(*source.padded.shape), margin=0)
        add_sparse_product(source.padded, matrix.source_rows, matrix.target_rows, matrix.weights, out.padded)
        self._record_backward_step(
            lambda: add_sparse_product(
                out.gradient.padded, matrix.target_rows, matrix.source_rows, matrix.weights, source.gradient.padded
            )
        )
        return out

    def compute_gradients(self) -> Weights:
        """Backpropagate, and return the gradient of the loss with respect to every weight.

        The caller must first fill in the `gradient` of each output activation.
        """
        while self._backward_steps:
            self._backward_steps.pop()()
        return self._gradients

    def _record_backward_step(self, step: Callable[[], None]) -> None:
        if self._is_training:
            self._backward_steps.append(step)

    def _convolve(self, source: Activation, weights: Floats, bias: Floats, min_value: float, out: Activation) -> None:
        height, width, _ = source.values.shape
        chunk_count = min(1 + height * width * weights.size // _PRODUCTS_PER_CHUNK, height)

        def convolve_rows(chunk: int) -> None:
            top, bottom = height * chunk // chunk_count, height * (chunk + 1) // chunk_count
            convolve(source.padded, weights, bias, min_value, source.margin, top, bottom, out.padded)

        self._context.map(convolve_rows, range(chunk_count))


def get_weight_shapes(shapes: LayerShapes) -> dict[str, tuple[int, ...]]:
    """Return the array shape of every filter and bias of the layers in `shapes`, keyed as in Weights."""
    biases = {f"{name}.bias": (output_count,) for name, (_, _, output_count) in shapes.items()}
    return {
        **{name: (size, size, input_count, output_count) for name, (size, input_count, output_count) in shapes.items()},
        **biases,
    }


def create_random_weights(shapes: LayerShapes, rng: np.random.Generator) -> Weights:
    """Return normally distributed filters and zero biases for the layers in `shapes`."""
    weights = {name: create_aligned_zeros(*shape) for name, shape in get_weight_shapes(shapes).items()}
    for name, (size, input_count, output_count) in shapes.items():
        # Layers with as many outputs as inputs are residual, so their weights start smaller.
        std = (0.5 if input_count == output_count else 1) / (size * input_count**0.5)
        weights[name][:] = rng.normal(0, std, weights[name].shape)
    return weights


def sigmoid(logits: Array) -> Array:
    """Return the logistic function of `logits`, computed with tanh so that it cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
