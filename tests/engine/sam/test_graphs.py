"""Every shipped graph of SAM 2 against transformers, with seeded weights in place of the published ones."""

import json
import zipfile

import numpy as np
import pytest

from segstudio.engine.pretrained.graph import GRAPH_MEMBER, WEIGHT_SHAPES_MEMBER, Graph
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import ARCHITECTURES, get_decoder_path, get_encoder_path, get_memory_path
from tests.engine.sam import reference


def run_graph(path, inputs):
    with zipfile.ZipFile(path) as archive:
        shapes = json.loads(archive.read(WEIGHT_SHAPES_MEMBER))
        weights = {name: reference.create_weight(name, shape) for name, shape in shapes.items()}
        return Graph(archive.read(GRAPH_MEMBER), 2, lambda: weights).run(inputs, RunContext(thread_count=2))


def compute_relative_error(actual, key):
    with np.load(reference.STORED_OUTPUTS_PATH) as stored:
        return np.linalg.norm(actual - stored[key]) / np.linalg.norm(stored[key])


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "tiny" else pytest.mark.graph_comparison) for name in ARCHITECTURES]
)
@pytest.mark.parametrize(("is_quantized", "tolerance"), [(False, 1e-4), (True, 0.08)])
def test_encoder_matches_stored_outputs(name, is_quantized, tolerance):
    outputs = run_graph(get_encoder_path(name, is_quantized), {"colours": reference.create_colours()})
    assert compute_relative_error(reference.sample_outputs(outputs), name) < tolerance


@pytest.mark.parametrize("has_mask_prompt", [False, True])
def test_decoder_matches_stored_outputs(has_mask_prompt):
    outputs = run_graph(get_decoder_path(), reference.create_decoder_inputs(has_mask_prompt))
    assert compute_relative_error(reference.sample_outputs(outputs[:2]), f"decoder-{has_mask_prompt}") < 1e-4


def test_decoder_without_points_matches_stored_presence_and_mask_tokens():
    *_, presence_logit, mask_tokens = run_graph(get_decoder_path(), reference.create_memory_inputs()["decoder"])
    assert compute_relative_error(reference.sample_outputs([presence_logit, mask_tokens[1:]]), "memory-decoder") < 1e-4


@pytest.mark.parametrize("part", ["encoder", "attention"])
@pytest.mark.parametrize(("is_quantized", "tolerance"), [(False, 1e-4), (True, 0.08)])
def test_memory_matches_stored_outputs(part, is_quantized, tolerance):
    outputs = run_graph(get_memory_path(part, is_quantized), reference.create_memory_inputs()[part])
    assert compute_relative_error(reference.sample_outputs(outputs), f"memory-{part}") < tolerance


@pytest.mark.graph_comparison
def test_stored_outputs_match_transformers():
    pytest.importorskip("transformers", reason="the training extra is not installed")
    for key, actual in reference.compute_all_outputs().items():
        assert compute_relative_error(actual, key) < 1e-4, key


def test_graphs_hold_no_weights_and_no_source_paths():
    for path in get_decoder_path().parent.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            assert path.stat().st_size < 100_000
            assert b".py" not in archive.read(GRAPH_MEMBER)
