"""Exporting SAM 2's graphs. A graph has no weights, so the models are built with random ones."""

import torch
from transformers import Sam2Config, Sam2Model, Sam2VideoConfig, Sam2VideoModel

from segstudio.engine.sam.architectures import (
    ARCHITECTURES,
    GRID_SIZE,
    INPUT_SIZE,
    LOGITS_SIZE,
    TOKEN_SIZE,
    Architecture,
    get_decoder_path,
    get_encoder_path,
    get_memory_path,
)
from segstudio.engine.sam.network import Embedding, Prediction
from training.graph_export import export_graph
from training.operators import apply_float_projections, apply_int8_projections
from training.sam.decoder import Decoder
from training.sam.encoder import Encoder
from training.sam.memory import MemoryAttention, MemoryEncoder

_PRECISIONS = (True, apply_int8_projections), (False, apply_float_projections)
"""Whether a graph is quantised, and the function that computes its linear layers."""


def create_model(architecture: Architecture) -> Sam2Model:
    """Return the model of `architecture` for inputs of INPUT_SIZE, with random weights."""
    backbone_config = architecture._asdict() | {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": architecture.embed_dim_per_stage[0],
        "num_attention_heads": architecture.num_attention_heads_per_stage[0],
    }
    vision_config = {
        "backbone_config": backbone_config,
        "backbone_channel_list": architecture.embed_dim_per_stage[::-1],
        "backbone_feature_sizes": [[INPUT_SIZE // stride] * 2 for stride in (4, 8, 16)],
    }
    config = Sam2Config(vision_config=vision_config, prompt_encoder_config={"image_size": INPUT_SIZE})
    return Sam2Model(config).eval().requires_grad_(False)


def export_graphs() -> None:
    """Write the decoder, and the int8 and float32 memory and encoders of each size, to `resources/graphs`."""
    _export_decoder()
    _export_memory()
    _export_encoders()


def _export_decoder() -> None:
    point_axis = {0: torch.export.Dim("point_count", min=1)}
    decoder_inputs = {
        "tokens": torch.zeros(GRID_SIZE**2, 256),
        "features_2x": torch.zeros(GRID_SIZE**2, 4 * 64),
        "features_4x": torch.zeros(GRID_SIZE**2, 16 * 32),
        "points": torch.zeros(3, 2),
        "labels": torch.zeros(3, dtype=torch.int64),
        "mask_prompt": torch.zeros(LOGITS_SIZE, LOGITS_SIZE),
        "mask_weight": torch.tensor(1.0),
    }
    decoder = Decoder(create_model(ARCHITECTURES["tiny"]), GRID_SIZE)
    dynamic_axes = {"points": point_axis, "labels": point_axis}
    export_graph(decoder, decoder_inputs, Prediction._fields, get_decoder_path(), dynamic_axes)


def _export_memory() -> None:
    model, axis = Sam2VideoModel(Sam2VideoConfig()).requires_grad_(False), torch.export.Dim
    height, width = axis("height", min=2), axis("width", min=2)
    encoder_inputs = {"tokens": torch.zeros(5, 7, 256), "probabilities": torch.zeros(5 * TOKEN_SIZE, 7 * TOKEN_SIZE)}
    encoder_axes = {"tokens": {0: height, 1: width}, "probabilities": {0: TOKEN_SIZE * height, 1: TOKEN_SIZE * width}}
    attention_inputs = {
        "tokens": torch.zeros(5, 256),
        "positions": torch.zeros(5, 2),
        "memories": torch.zeros(7, 64),
        "memory_positions": torch.zeros(7, 2),
        "memory_slots": torch.zeros(7, dtype=torch.int64),
        "mask_tokens": torch.zeros(3, 256),
        "mask_token_ages": torch.zeros(3),
    }
    counts = {5: axis("token_count"), 7: axis("memory_count"), 3: axis("pointer_count")}
    attention_axes = {name: {0: counts[len(tensor)]} for name, tensor in attention_inputs.items()}
    for is_quantized, project in _PRECISIONS:
        encoder, attention = MemoryEncoder(model, project), MemoryAttention(model, GRID_SIZE, project)
        export_graph(encoder, encoder_inputs, ["memories"], get_memory_path("encoder", is_quantized), encoder_axes)
        path = get_memory_path("attention", is_quantized)
        export_graph(attention, attention_inputs, ["conditioned_tokens"], path, attention_axes)


def _export_encoders() -> None:
    encoder_inputs = {"colours": torch.zeros(INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8)}
    for name, architecture in ARCHITECTURES.items():
        model = create_model(architecture)
        for is_quantized, project in _PRECISIONS:
            export_graph(
                Encoder(model, project), encoder_inputs, Embedding._fields, get_encoder_path(name, is_quantized)
            )
