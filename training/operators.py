"""Functions that export as onnxruntime's fused operators. They can only be exported, and not run in torch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Without VNNI, x86 adds pairs of uint8 × int8 products in 16 bits, which larger weights could saturate.
_MAX_QUANTIZED_WEIGHT = 64
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Projection = tuple[Tensor, Tensor]
"""The (outputs, inputs) weights and the bias of a linear layer."""
ProjectionFunction = Callable[[Tensor, Sequence[Projection]], list[Tensor]]


def normalize_colours(colours: Tensor) -> Tensor:
    """Return (H, W, 3) uint8 `colours` as a (1, 3, H, W) batch, standardised with ImageNet's statistics."""
    mean, deviation = 255 * torch.tensor((_IMAGENET_MEAN, _IMAGENET_STD))[..., None, None]
    return ((colours.permute(2, 0, 1).float() - mean) / deviation)[None]


def apply_attention(query: Tensor, key: Tensor, value: Tensor, head_count: int) -> Tensor:
    """Return the multi-head attention of (batch, tokens, channels) tensors, with the shape of `query`."""
    return torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        (query, key, value),
        {"num_heads": head_count},
        dtype=query.dtype,
        shape=query.shape,
        version=1,
    )


def apply_float_projections(inputs: Tensor, projections: Sequence[Projection]) -> list[Tensor]:
    """Return the output of each of `projections` for `inputs`."""
    return [torch.nn.functional.linear(inputs, *projection) for projection in projections]


def apply_int8_projections(inputs: Tensor, projections: Sequence[Projection]) -> list[Tensor]:
    """Return the output of each of `projections` for `inputs`, computed with 8-bit integers.

    The quantisation of the weights is part of the graph, which therefore needs only the published weights.
    onnxruntime folds it into constants when it loads the graph.
    """
    quantized, scale, zero_point = torch.onnx.ops.symbolic_multi_out(
        "DynamicQuantizeLinear",
        (inputs,),
        dtypes=(torch.uint8, torch.float32, torch.uint8),
        shapes=(inputs.shape, (), ()),
    )
    outputs = []
    for weights, bias in projections:
        weight_scales = weights.abs().amax(1).clamp(min=1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized_weights = (weights / weight_scales[:, None]).round().to(torch.int8).T
        outputs.append(
            torch.onnx.ops.symbolic(
                "com.microsoft::MatMulIntegerToFloat",
                (quantized, quantized_weights, scale, weight_scales, zero_point, None, bias),
                dtype=inputs.dtype,
                shape=(*inputs.shape[:-1], len(weights)),
                version=1,
            )
        )
    return outputs
