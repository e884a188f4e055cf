"""Exporting DINOv2's graphs. A graph has no weights, so the model is built with random ones."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize
from transformers import Dinov2Config
from transformers.models.dinov2.modeling_dinov2 import Dinov2Embeddings

from segstudio.engine.dino.model import FEATURE_COUNT, GRID_SIZE, INPUT_SIZE, PATCH_SIZE, get_graph_path
from training.graph_export import export_graph
from training.operators import (
    ProjectionFunction,
    apply_attention,
    apply_float_projections,
    apply_int8_projections,
    normalize_colours,
)

_BLOCK_COUNT, _HEAD_COUNT, _TRAINED_INPUT_SIZE = 12, 6, 518
_NORM_EPSILON = 1e-6


class Encoder(nn.Module):
    """Maps (H, W, 3) uint8 colours to a unit vector for each patch. `project` computes the blocks' linear layers.

    The attribute names give each parameter the name that it has in the published file, which transformers renames.
    """

    def __init__(self, project: ProjectionFunction) -> None:
        super().__init__()
        config = Dinov2Config(
            hidden_size=FEATURE_COUNT,
            num_attention_heads=_HEAD_COUNT,
            image_size=_TRAINED_INPUT_SIZE,
            patch_size=PATCH_SIZE,
        )
        self.embeddings = Dinov2Embeddings(config)
        self.encoder = nn.ModuleDict({"layer": nn.ModuleList(_create_block() for _ in range(_BLOCK_COUNT))})
        self.layernorm = nn.LayerNorm(FEATURE_COUNT, _NORM_EPSILON)
        self._project = project

    def forward(self, colours: Tensor) -> Tensor:
        """Return (GRID_SIZE, GRID_SIZE, FEATURE_COUNT) features."""
        tokens = self.embeddings(normalize_colours(colours))
        for block in self.encoder.layer:
            attention = block.attention.attention
            inputs = self._apply_linears(block.norm1(tokens), attention.query, attention.key, attention.value)
            [attended] = self._apply_linears(apply_attention(*inputs, _HEAD_COUNT), block.attention.output.dense)
            tokens = tokens + block.layer_scale1.lambda1 * attended
            [hidden] = self._apply_linears(block.norm2(tokens), block.mlp.fc1)
            tokens = tokens + block.layer_scale2.lambda1 * self._apply_linears(gelu(hidden), block.mlp.fc2)[0]
        return normalize(self.layernorm(tokens[0, 1:]), dim=1).view(GRID_SIZE, GRID_SIZE, FEATURE_COUNT)

    def _apply_linears(self, inputs: Tensor, *layers: nn.Linear) -> list[Tensor]:
        return self._project(inputs, [(layer.weight, layer.bias) for layer in layers])


def _create_block() -> nn.Module:
    size = FEATURE_COUNT
    projections = nn.ModuleDict({name: nn.Linear(size, size) for name in ("query", "key", "value")})
    modules = {
        "attention": nn.ModuleDict(
            {"attention": projections, "output": nn.ModuleDict({"dense": nn.Linear(size, size)})}
        ),
        "mlp": nn.ModuleDict({"fc1": nn.Linear(size, 4 * size), "fc2": nn.Linear(4 * size, size)}),
    }
    for number in (1, 2):
        modules[f"norm{number}"] = nn.LayerNorm(size, _NORM_EPSILON)
        modules[f"layer_scale{number}"] = nn.ParameterDict({"lambda1": torch.ones(size)})
    return nn.ModuleDict(modules)


def export_graphs() -> None:
    """Write the int8 and float32 encoders to `resources/graphs`."""
    inputs = {"colours": torch.zeros(INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8)}
    for is_quantized, project in ((True, apply_int8_projections), (False, apply_float_projections)):
        export_graph(Encoder(project).requires_grad_(False), inputs, ["features"], get_graph_path(is_quantized))
