"""SAM 2's image encoder, with channels last throughout and no arithmetic on the windows' padding."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad
from transformers import Sam2Model

from training.operators import ProjectionFunction, apply_attention, normalize_colours


class Encoder(nn.Module):
    """Maps (H, W, 3) uint8 colours to the decoder's three inputs. `project` computes the blocks' linear layers."""

    def __init__(self, model: Sam2Model, project: ProjectionFunction) -> None:
        super().__init__()
        # These attribute names give each parameter the name that it has in the published weights.
        self.vision_encoder = model.vision_encoder
        self.mask_decoder = model.mask_decoder
        self.no_memory_embedding = model.no_memory_embedding
        self._project = project

    def forward(self, colours: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the image tokens, and the skip features of each token's 4 and 16 cells. Each has a row per token."""
        backbone, decoder = self.vision_encoder.backbone, self.mask_decoder
        grid = backbone.patch_embed(normalize_colours(colours))
        grid = (grid + backbone._get_pos_embed(grid.shape[1:3]))[0]
        stages = []
        for index, block in enumerate(backbone.blocks):
            grid = self._apply_block(block, grid)
            if index in backbone.stage_ends:
                stages.append(grid)
        neck = self.vision_encoder.neck.convs
        top_down = _apply_pointwise(stages[3], neck[0])
        height, width, _ = stages[2].shape
        tokens = _apply_pointwise(stages[2], neck[1]).view(height // 2, 2, width // 2, 2, -1)
        tokens = tokens + (top_down + self.no_memory_embedding)[:, None, :, None]
        features_2x = _apply_pointwise(stages[1], neck[2], decoder.conv_s1) + decoder.upscale_conv1.bias
        features_4x = _apply_pointwise(stages[0], neck[3], decoder.conv_s0) + decoder.upscale_conv2.bias
        features_2x = features_2x.view(height, 2, width, 2, -1).permute(0, 2, 1, 3, 4)
        features_4x = features_4x.view(height, 2, 2, width, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
        return tuple(tensor.reshape(height * width, -1) for tensor in (tokens, features_2x, features_4x))

    def _apply_block(self, block: nn.Module, grid: Tensor) -> Tensor:
        """Return the output of the Hiera `block` for the (H, W, C) `grid`."""
        attention, stride = block.attn, 2 if block.query_stride else 1
        normalized = block.layer_norm1(grid)
        if block.dim != block.dim_out:
            grid = _apply_max_pool(self._apply_linear(block.proj, normalized), stride)
        window_size = block.window_size or len(normalized)
        rows = [slice(start, start + block.dim_out) for start in range(0, 3 * block.dim_out, block.dim_out)]
        projections = [(attention.qkv.weight[part], attention.qkv.bias[part]) for part in rows]
        query, key, value = self._project(normalized, projections)
        windows = apply_attention(
            _split_into_windows(_apply_max_pool(query, stride), window_size // stride, None),
            # Padding is zero before the projection, so its keys and values are the biases.
            _split_into_windows(key, window_size, projections[1][1]),
            _split_into_windows(value, window_size, projections[2][1]),
            attention.num_attention_heads,
        )
        grid = grid + self._apply_linear(attention.proj, _join_windows(windows, window_size // stride, len(grid)))
        hidden = gelu(self._apply_linear(block.mlp.proj_in, block.layer_norm2(grid)))
        return grid + self._apply_linear(block.mlp.proj_out, hidden)

    def _apply_linear(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        return self._project(inputs, [(layer.weight, layer.bias)])[0]


def _apply_pointwise(grid: Tensor, first: nn.Conv2d, second: nn.Conv2d | None = None) -> Tensor:
    """Apply one or two 1 × 1 convolutions to the (H, W, C) `grid`, as one matrix product."""
    weights, bias = first.weight.flatten(1).T, first.bias
    if second is not None:
        weights, bias = weights @ second.weight.flatten(1).T, bias @ second.weight.flatten(1).T + second.bias
    return grid @ weights + bias


def _apply_max_pool(grid: Tensor, stride: int) -> Tensor:
    if stride == 1:
        return grid
    size = len(grid) // stride
    rows = torch.maximum(*grid.reshape(size, 2, -1).unbind(1))
    return torch.maximum(*rows.view(size, size, 2, -1).unbind(2))


def _split_into_windows(grid: Tensor, window_size: int, padding_value: Tensor | None) -> Tensor:
    """Return the square (H, W, C) `grid` as (windows, tokens, C), padded with `padding_value` (C,) or zeros."""
    if margin := -len(grid) % window_size:
        is_padding = pad(torch.zeros(len(grid), len(grid), 1), (0, 0, 0, margin, 0, margin), value=1)
        grid = pad(grid, (0, 0, 0, margin, 0, margin))
        grid = grid if padding_value is None else grid + is_padding * padding_value
    count = len(grid) // window_size
    return grid.reshape(count, window_size, count, -1).transpose(1, 2).reshape(count**2, window_size**2, -1)


def _join_windows(windows: Tensor, window_size: int, grid_size: int) -> Tensor:
    """Return `windows` as a (`grid_size`, `grid_size`, C) grid, without their padding."""
    count = -(-grid_size // window_size)
    grid = windows.view(count, count, window_size, -1).transpose(1, 2)
    return grid.reshape(count * window_size, count * window_size, -1)[:grid_size, :grid_size]
