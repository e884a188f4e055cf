"""The shipped graphs of DINOv2 against transformers, with the published weights."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.engine.dino.model import INPUT_SIZE, WEIGHTS_FILE, get_graph_path
from segstudio.engine.pretrained.graph import Graph
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.sample_images import get_sample_path

STORED_PATH = Path(__file__).with_name("stored_features.npy")
"""The result of `compute_reference`, as float16."""
SAMPLED_PATCHES = np.s_[3::8, 3::8]


def create_colours():
    pixels = segstudio.open_image(get_sample_path("Coffee")).pixels
    return cv2.resize(pixels, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_NEAREST)


def compute_reference(directory):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    model = Dinov2Model.from_pretrained(directory, config=config)
    inputs = (create_colours() / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.inference_mode():
        tokens = model(torch.tensor(inputs).float().permute(2, 0, 1)[None]).last_hidden_state[0, 1:]
    return torch.nn.functional.normalize(tokens, dim=1).view(32, 32, -1).numpy()[SAMPLED_PATCHES]


@pytest.mark.parametrize(("is_quantized", "min_cosine"), [(False, 0.999), (True, 0.97)])
def test_graph_matches_stored_features(dino_directory, is_quantized, min_cosine):
    graph = Graph.from_weightless_graph(get_graph_path(is_quantized), dino_directory / WEIGHTS_FILE, 2)
    [features] = graph.run({"colours": create_colours()}, RunContext())
    assert (features[SAMPLED_PATCHES] * np.load(STORED_PATH)).sum(axis=2).mean() > min_cosine


@pytest.mark.graph_comparison
def test_stored_features_match_transformers(dino_directory):
    pytest.importorskip("transformers", reason="the training extra is not installed")
    np.testing.assert_allclose(np.load(STORED_PATH), compute_reference(dino_directory), atol=1e-3)
