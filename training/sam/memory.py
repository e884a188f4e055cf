"""SAM 2's memory encoder and memory attention, for any rectangle of a frame's tokens instead of all of them."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, linear
from transformers import Sam2VideoModel

from training.operators import ProjectionFunction

_POSITION_TEMPERATURE = 10_000
_FEATURE_POSITION_WEIGHT = 0.1


class MemoryEncoder(nn.Module):
    """Maps the image tokens and the mask of a frame to its memory. `project` computes the large linear layers."""

    def __init__(self, model: Sam2VideoModel, project: ProjectionFunction) -> None:
        super().__init__()
        # These attribute names give each parameter the name that it has in the published weights.
        self.memory_encoder = model.memory_encoder
        self.no_memory_embedding = model.no_memory_embedding
        self._config, self._project = model.config, project

    def forward(self, tokens: Tensor, probabilities: Tensor) -> Tensor:
        """Return (H × W, 64) for the (H, W, 256) `tokens` of `Encoder`, and the (16 H, 16 W) mask `probabilities`."""
        encoder, config = self.memory_encoder, self._config
        mask = (probabilities * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc)[None, None]
        for layer in encoder.mask_downsampler.layers:
            mask = gelu(_normalize_channels(layer.layer_norm, layer.conv(mask))).permute(0, 3, 1, 2)
        features = (tokens - self.no_memory_embedding).permute(2, 0, 1)[None]
        grid = encoder.feature_projection(features) + encoder.mask_downsampler.final_conv(mask)
        for block in encoder.memory_fuser.layers:
            rows = _normalize_channels(block.layer_norm, block.depthwise_conv(grid))
            rows = gelu(_apply_linear(self._project, block.pointwise_conv1, rows))
            grid = grid + (block.scale * _apply_linear(self._project, block.pointwise_conv2, rows)).permute(0, 3, 1, 2)
        return encoder.projection(grid)[0].flatten(1).T


class MemoryAttention(nn.Module):
    """Conditions image tokens on an object's memories. Positions are (x, y) in a grid of `grid_size` tokens a side."""

    def __init__(self, model: Sam2VideoModel, grid_size: int, project: ProjectionFunction) -> None:
        super().__init__()
        # These attribute names give each parameter the name that it has in the published weights.
        self.memory_attention = model.memory_attention
        self.no_memory_embedding = model.no_memory_embedding
        self.memory_temporal_positional_encoding = model.memory_temporal_positional_encoding
        self.object_pointer_proj = model.object_pointer_proj
        self.temporal_positional_encoding_projection_layer = model.temporal_positional_encoding_projection_layer
        self._config, self._grid_size, self._project = model.config, grid_size, project

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        memories: Tensor,
        memory_positions: Tensor,
        memory_slots: Tensor,
        mask_tokens: Tensor,
        mask_token_ages: Tensor,
    ) -> Tensor:
        """Return the (N, 256) `tokens` of `Encoder`, at (N, 2) `positions`, as the decoder's input.

        The (M, 64) `memories` lie at (M, 2) `memory_positions`, and `memory_slots` (M,) index the temporal embeddings.
        `mask_tokens` (P, 256) are the decoder's outputs for earlier frames, `mask_token_ages` (P,) frames ago.
        """
        hidden = tokens - self.no_memory_embedding[0] + _FEATURE_POSITION_WEIGHT * self._encode_positions(positions, 64)
        pointers, pointer_keys = self._encode_pointers(mask_tokens, mask_token_ages)
        memory_keys = memories + self._encode_positions(memory_positions, 16)
        memory_keys = memory_keys + self.memory_temporal_positional_encoding.flatten(1)[memory_slots]
        keys, values = torch.cat([memory_keys, pointer_keys]), torch.cat([memories, pointers])
        rotation = _compute_rotation(positions)
        # Pointers are not rotated, which equals the position 0.
        key_rotation = _compute_rotation(torch.cat([memory_positions, torch.zeros_like(pointers[:, :2])]))
        for layer in self.memory_attention.layers:
            attention, rows = layer.self_attn, layer.layer_norm1(hidden)
            weights = self._compute_weights(attention, rows, rotation, rows, rotation)
            hidden = hidden + weights @ self._project(rows, [_merge_value_projections(attention)])[0]
            attention, rows = layer.cross_attn_image, layer.layer_norm2(hidden)
            weights = self._compute_weights(attention, rows, rotation, keys, key_rotation)
            hidden = hidden + linear(weights @ values, *_merge_value_projections(attention))
            rows = _apply_linear(self._project, layer.linear1, layer.layer_norm3(hidden)).relu()
            hidden = hidden + _apply_linear(self._project, layer.linear2, rows)
        return self.memory_attention.layer_norm(hidden)

    def _encode_positions(self, positions: Tensor, frequency_count: int) -> Tensor:
        """Return the (N, 4 × `frequency_count`) sine embedding of `positions`: that of y, then that of x."""
        angles = (2 * math.pi / self._grid_size) * (positions.flip(1) + 1)[..., None]
        angles = angles * _compute_frequencies(frequency_count)
        return torch.stack([angles.sin(), angles.cos()], dim=3).flatten(1)

    def _encode_pointers(self, mask_tokens: Tensor, ages: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (4 P, 64) values and keys of the object pointers."""
        angles = ages[:, None] / (self._config.max_object_pointers_in_encoder - 1)
        angles = angles * _compute_frequencies(64).repeat_interleave(2)
        embeddings = self.temporal_positional_encoding_projection_layer(torch.cat([angles.sin(), angles.cos()], dim=1))
        pointers = self.object_pointer_proj(mask_tokens).unflatten(1, (4, -1))
        return pointers.flatten(0, 1), (pointers + embeddings[:, None]).flatten(0, 1)

    def _compute_weights(
        self, attention: nn.Module, queries: Tensor, query_rotation: Tensor, keys: Tensor, key_rotation: Tensor
    ) -> Tensor:
        """Return the (queries, keys) weights of the single-head `attention`, with rotary position embeddings."""
        queries = _rotate_projection(queries, attention.q_proj, query_rotation, attention.scaling)
        return (queries @ _rotate_projection(keys, attention.k_proj, key_rotation, 1).T).softmax(1)


def _compute_frequencies(count: int) -> Tensor:
    return _POSITION_TEMPERATURE ** (-torch.arange(count) / count)


def _compute_rotation(positions: Tensor) -> Tensor:
    """Return (2, N, 128): the cosines and sines by which the channel pairs of tokens at `positions` are rotated."""
    angles = (positions[..., None] * _compute_frequencies(64)).flatten(1)
    return torch.stack([angles.cos(), angles.sin()])


def _rotate_projection(rows: Tensor, layer: nn.Linear, rotation: Tensor, scale: float) -> Tensor:
    """Return `scale` × `layer(rows)` with each channel pair rotated. The pairs' first channels come first."""
    first, second = (linear(rows, scale * layer.weight[start::2], scale * layer.bias[start::2]) for start in (0, 1))
    cosines, sines = rotation
    return torch.cat([first * cosines - second * sines, first * sines + second * cosines], dim=1)


def _merge_value_projections(attention: nn.Module) -> tuple[Tensor, Tensor]:
    """Return the weights and bias of `o_proj` after `v_proj`. With one head, both commute with the weighted mean."""
    return attention.o_proj.weight @ attention.v_proj.weight, attention.o_proj(attention.v_proj.bias)


def _apply_linear(project: ProjectionFunction, layer: nn.Linear, rows: Tensor) -> Tensor:
    return project(rows, [(layer.weight, layer.bias)])[0]


def _normalize_channels(norm: nn.LayerNorm, grid: Tensor) -> Tensor:
    """Return the (1, C, H, W) `grid` as (1, H, W, C), normalised over its channels."""
    return layer_norm(grid.permute(0, 2, 3, 1), norm.normalized_shape, norm.weight, norm.bias, norm.eps)
