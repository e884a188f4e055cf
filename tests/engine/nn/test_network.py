"""Layers compared with scipy, gradients with finite differences, and the optimiser with a known solution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from segstudio.engine.nn.network import Activation, ForwardPass, create_random_weights
from segstudio.engine.nn.optimizer import fit_with_muon
from segstudio.engine.runtime.context import RunContext


def create_activation(values, **options):
    activation = Activation.from_shape(*values.shape, **options)
    activation.values[:] = values
    return activation


@given(st.integers(1, 15), st.integers(1, 15), st.integers(1, 20), st.sampled_from([1, 3]), st.sampled_from([16, 48]))
def test_apply_layer_matches_correlation_with_relu(height, width, input_count, size, output_count):
    rng = np.random.default_rng(height)
    weights = create_random_weights({"a": (size, input_count, output_count)}, rng)
    weights["a.bias"][:] = rng.normal(size=output_count)
    values = rng.normal(size=(height, width, input_count))
    actual = ForwardPass(weights, RunContext()).apply_layer("a", create_activation(values)).values
    for output in range(0, output_count, 5):
        planes = (
            ndimage.correlate(values[..., channel], weights["a"][..., channel, output], mode="constant")
            for channel in range(input_count)
        )
        assert actual[..., output] == pytest.approx(np.maximum(sum(planes) + weights["a.bias"][output], 0), abs=1e-4)


def test_upsample_and_add_matches_bilinear_zoom():
    coarse = np.random.default_rng(0).normal(size=(5, 7, 16))
    actual = ForwardPass({}, RunContext()).upsample_and_add(
        create_activation(np.ones((10, 14, 16))), create_activation(coarse)
    )
    expected = 1 + ndimage.zoom(coarse, (2, 2, 1), order=1, grid_mode=True, mode="grid-constant")
    assert actual.values == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [(8, 12), (7, 9), (1, 5)])
def test_compute_gradients_matches_finite_differences(shape):
    rng = np.random.default_rng(1)
    weights = create_random_weights({"a": (3, 5, 16), "b": (3, 16, 16), "c": (1, 16, 16)}, rng)
    values, output_gradient = rng.normal(size=(*shape, 5)), rng.normal(size=(*shape, 16))

    def run_network(forward_pass):
        fine = forward_pass.apply_layer("a", create_activation(values, is_input=True))
        coarse = forward_pass.downsample(fine)
        return forward_pass.apply_layer(
            "c",
            forward_pass.upsample_and_add(fine, forward_pass.apply_layer("b", coarse, residual=coarse)),
            is_linear=True,
        )

    forward_pass = ForwardPass(weights, RunContext(), is_training=True)
    run_network(forward_pass).gradient.values[:] = output_gradient
    gradients = forward_pass.compute_gradients()
    assert set(gradients) == set(weights)
    for name, gradient in gradients.items():
        perturbation = 3e-4 * rng.normal(size=gradient.shape).astype(np.float32)
        losses = []
        for sign in (1, -2):
            weights[name] += sign * perturbation
            losses.append(np.sum(run_network(ForwardPass(weights, RunContext())).values * output_gradient))
        weights[name] += perturbation
        assert (losses[0] - losses[1]) / 2 == pytest.approx(np.sum(gradient * perturbation), rel=0.05, abs=2e-4)


def test_fit_with_muon_recovers_linear_map():
    rng = np.random.default_rng(0)
    weights = create_random_weights({"a": (1, 4, 16)}, rng)
    expected = rng.normal(0, 0.3, (4, 16))

    def compute_sample_gradients(sample_index, context):
        values = np.random.default_rng(sample_index).normal(size=(1, 64, 4))
        forward_pass = ForwardPass(weights, context, is_training=True)
        out = forward_pass.apply_layer("a", create_activation(values, margin=0, is_input=True), is_linear=True)
        out.gradient.values[:] = out.values - values @ expected
        return forward_pass.compute_gradients()

    fit_with_muon(
        weights,
        compute_sample_gradients,
        step_count=400,
        batch_size=2,
        max_learning_rate=0.05,
        weight_decay=0,
        context=RunContext(),
    )
    assert weights["a"][0, 0] == pytest.approx(expected, abs=0.01)
