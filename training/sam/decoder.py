"""SAM 2's prompt encoder and mask decoder, rearranged to move far less memory.

The image has about a thousand tokens and a prompt about eight. So each projection is applied to the prompt's side of an
attention layer instead of the image's.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm
from transformers import Sam2Model


class Decoder(nn.Module):
    """Predicts four masks from the outputs of `Encoder`, for a grid of `grid_size` × `grid_size` image tokens."""

    def __init__(self, model: Sam2Model, grid_size: int) -> None:
        super().__init__()
        # These attribute names give each parameter the name that it has in the published weights.
        self.prompt_encoder = model.prompt_encoder
        self.mask_decoder = model.mask_decoder
        self.shared_image_embedding = model.shared_image_embedding
        self._grid_size = grid_size

    def forward(
        self,
        tokens: Tensor,
        features_2x: Tensor,
        features_4x: Tensor,
        points: Tensor,
        labels: Tensor,
        mask_prompt: Tensor,
        mask_weight: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the fields of a `Prediction`, with logits of (4, S, S), where S is 4 × `grid_size`.

        `points` (N, 2) are (x, y) as fractions of the input's side, with `labels` (N,), of which -1 is padding.
        `mask_prompt` (S, S) is used if the scalar `mask_weight` is 1, and ignored if it is 0.
        """
        encoder, decoder = self.prompt_encoder, self.mask_decoder
        point_tokens = self._encode_positions(points) + encoder.point_embed(labels.clamp(min=0))
        prompt_tokens = torch.cat([
            decoder.obj_score_token.weight,
            decoder.iou_token.weight,
            decoder.mask_tokens.weight,
            torch.where(labels[:, None] < 0, encoder.not_a_point_embed.weight, point_tokens),
            encoder.not_a_point_embed.weight,
        ])  # fmt: skip
        outputs, image = self._run_transformer(prompt_tokens, tokens + self._encode_mask(mask_prompt, mask_weight))
        mask_weights = [
            mlp(outputs[index : index + 1]) for index, mlp in enumerate(decoder.output_hypernetworks_mlps, 2)
        ]
        logits = self._upscale_to_logits(image, features_2x, features_4x, torch.cat(mask_weights))
        predicted_ious = decoder.iou_prediction_head(outputs[1:2])[0]
        return logits, predicted_ious, decoder.pred_obj_score_head(outputs[:1])[0, 0], outputs[2:6]

    def _encode_positions(self, points: Tensor) -> Tensor:
        angles = 2 * math.pi * (2 * points - 1) @ self.shared_image_embedding.positional_embedding
        return torch.cat([angles.sin(), angles.cos()], dim=1)

    def _encode_mask(self, mask_prompt: Tensor, mask_weight: Tensor) -> Tensor:
        """Return the dense prompt, with a row for each image token."""
        layers, size = self.prompt_encoder.mask_embed, self._grid_size
        cells = mask_prompt.view(size, 2, 2, size, 2, 2).permute(0, 3, 1, 4, 2, 5)
        for convolution, norm in ((layers.conv1, layers.layer_norm1), (layers.conv2, layers.layer_norm2)):
            weights = convolution.weight.permute(2, 3, 1, 0).flatten(0, 2)
            cells = _normalize_and_activate(norm, cells.reshape(-1, len(weights)) @ weights + convolution.bias)
        bias = mask_weight * layers.conv3.bias + (1 - mask_weight) * self.prompt_encoder.no_mask_embed.weight[0]
        return torch.addmm(bias, cells * mask_weight, layers.conv3.weight.flatten(1).T)

    def _run_transformer(self, prompt_tokens: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return `prompt_tokens` and the `image` tokens after the two-way transformer."""
        tokens = prompt_tokens
        transformer = self.mask_decoder.transformer
        for layer in transformer.layers:
            queries = tokens if layer.skip_first_layer_pe else tokens + prompt_tokens
            attended = _attend_to_prompt(layer.self_attn, queries, tokens)
            tokens = layer.layer_norm1(attended if layer.skip_first_layer_pe else tokens + attended)
            tokens = layer.layer_norm2(
                tokens + self._attend_to_image(layer.cross_attn_token_to_image, tokens + prompt_tokens, image)
            )
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            image = layer.layer_norm4(
                image + self._attend_to_tokens(layer.cross_attn_image_to_token, tokens + prompt_tokens, tokens, image)
            )
        tokens = tokens + self._attend_to_image(transformer.final_attn_token_to_image, tokens + prompt_tokens, image)
        return transformer.layer_norm_final_attn(tokens), image

    def _attend_to_image(self, attention: nn.Module, queries: Tensor, image: Tensor) -> Tensor:
        """Return the output of token-to-image `attention` for `queries`."""
        weights = self._compute_scores(attention, attention.q_proj(queries), attention.k_proj, image).softmax(2)
        values = (
            _split_heads(attention, weights.flatten(0, 1) @ image) @ _split_heads(attention, attention.v_proj.weight).mT
        )
        return attention.o_proj(values.transpose(0, 1).flatten(1) + attention.v_proj.bias)

    def _attend_to_tokens(self, attention: nn.Module, keys: Tensor, tokens: Tensor, image: Tensor) -> Tensor:
        """Return the output of image-to-token `attention` for `image`."""
        weights = self._compute_scores(attention, attention.k_proj(keys), attention.q_proj, image).softmax(1)
        values = _split_heads(attention, attention.v_proj(tokens).T).mT
        values = values @ _split_heads(attention, attention.o_proj.weight.T)
        return torch.addmm(attention.o_proj.bias, weights.flatten(0, 1).T, values.flatten(0, 1))

    def _compute_scores(self, attention: nn.Module, projected: Tensor, projection: nn.Linear, image: Tensor) -> Tensor:
        """Return the (heads, prompt tokens, image tokens) scores of `projected` and `projection(image + positions)`."""
        centres = (torch.arange(self._grid_size) + 0.5) / self._grid_size
        positions = self._encode_positions(
            torch.stack(torch.meshgrid(centres, centres, indexing="xy"), 2).flatten(0, 1)
        )
        heads = _split_heads(attention, projected.T).mT * attention.scaling
        content_scores = (heads @ _split_heads(attention, projection.weight)).flatten(0, 1) @ image.T
        return _split_heads(attention, content_scores) + heads @ _split_heads(attention, projection(positions).T)

    def _upscale_to_logits(
        self, image: Tensor, features_2x: Tensor, features_4x: Tensor, mask_weights: Tensor
    ) -> Tensor:
        """Upscale the `image` tokens four times, and return one map of logits for each row of `mask_weights`."""
        decoder, size = self.mask_decoder, self._grid_size
        weights_2x, weights_4x = (
            convolution.weight.permute(0, 2, 3, 1).flatten(1)
            for convolution in (decoder.upscale_conv1, decoder.upscale_conv2)
        )
        cells = torch.addmm(features_2x, image, weights_2x).view(-1, len(weights_4x))
        cells = _normalize_and_activate(decoder.upscale_layer_norm, cells)
        cells = gelu(torch.addmm(features_4x.view(len(cells), -1), cells, weights_4x))
        logits = (mask_weights @ cells.view(-1, mask_weights.shape[1]).T).view(-1, size, size, 2, 2, 2, 2)
        return logits.permute(0, 1, 3, 5, 2, 4, 6).reshape(-1, 4 * size, 4 * size)


def _attend_to_prompt(attention: nn.Module, queries: Tensor, tokens: Tensor) -> Tensor:
    """Return the output of the prompt's self-`attention`, whose keys are its `queries`."""
    query, key, value = (
        _split_heads(attention, rows.T)
        for rows in (attention.q_proj(queries), attention.k_proj(queries), attention.v_proj(tokens))
    )
    weights = (query.mT @ key * attention.scaling).softmax(2)
    return attention.o_proj((value @ weights.mT).flatten(0, 1).T)


def _normalize_and_activate(norm: nn.LayerNorm, rows: Tensor) -> Tensor:
    return gelu(layer_norm(rows, norm.normalized_shape, norm.weight, norm.bias, norm.eps))


def _split_heads(attention: nn.Module, rows: Tensor) -> Tensor:
    """Return `rows` (heads × D, ...) as (heads, D, ...)."""
    return rows.unflatten(0, (attention.num_attention_heads, -1))
