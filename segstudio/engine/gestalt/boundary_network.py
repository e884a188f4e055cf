"""The boundary network: a small U-Net that predicts boundaries from L*a*b* planes."""

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.engine.nn.network import Activation, ForwardPass, LayerShapes

SEPARATION_RADII = (2, 6)
"""For each radius, the network also predicts whether the pixels that far to either side are in different segments."""

_CHANNEL_COUNTS = (16, 32, 48, 64, 64)
_INPUT_MEAN = np.array([50, 0, 0], np.float32)[:, None, None]
_INPUT_STD = np.array([25, 15, 15], np.float32)[:, None, None]

# Layer names are stored as keys in users' .npz models, so the strings must not change. Each takes a level.
_ENCODER_INPUT_LAYER = "enter{}"
_ENCODER_RESIDUAL_LAYER = "down{}"
_DECODER_PROJECTION_LAYER = "leave{}"
_DECODER_RESIDUAL_LAYER = "up{}"
# The name of the output layer is stored too.
_OUTPUT_LAYER = "edges"


def _build_layer_shapes() -> LayerShapes:
    shapes = {_OUTPUT_LAYER: (1, _CHANNEL_COUNTS[0], 16)}
    for level, (input_count, output_count) in enumerate(zip((12, *_CHANNEL_COUNTS), _CHANNEL_COUNTS, strict=False)):
        shapes |= {
            _ENCODER_INPUT_LAYER.format(level): (3, input_count, output_count),
            _ENCODER_RESIDUAL_LAYER.format(level): (3, output_count, output_count),
        }
        if level:
            shapes |= {
                _DECODER_PROJECTION_LAYER.format(level): (1, output_count, input_count),
                _DECODER_RESIDUAL_LAYER.format(level - 1): (3, input_count, input_count),
            }
    return shapes


BOUNDARY_LAYERS = _build_layer_shapes()


def predict_boundary_logits(lab: Floats, forward_pass: ForwardPass) -> Activation:
    """Return the boundary logits of `lab` (3, H, W) at half resolution, where a cell is a block of 2 x 2 pixels.

    Channels 0 to 3 are the boundary logits of a cell's four pixels. Then each of SEPARATION_RADII has a horizontal and
    a vertical separation logit. Each level halves the resolution, so the receptive field of the last covers much of a
    photograph.
    """
    activation = _pack_cells(lab)
    level_outputs = []
    for level in range(len(_CHANNEL_COUNTS)):
        source = forward_pass.downsample(activation) if level else activation
        activation = forward_pass.apply_layer(_ENCODER_INPUT_LAYER.format(level), source)
        activation = forward_pass.apply_layer(_ENCODER_RESIDUAL_LAYER.format(level), activation, residual=activation)
        level_outputs.append(activation)
    for level in reversed(range(len(_CHANNEL_COUNTS) - 1)):
        coarse = level_outputs[level + 1]
        projected = forward_pass.apply_layer(_DECODER_PROJECTION_LAYER.format(level + 1), coarse, is_linear=True)
        combined = forward_pass.upsample_and_add(level_outputs[level], projected)
        level_outputs[level] = forward_pass.apply_layer(
            _DECODER_RESIDUAL_LAYER.format(level), combined, residual=combined
        )
    return forward_pass.apply_layer(_OUTPUT_LAYER, level_outputs[0], is_linear=True)


def _pack_cells(lab: Floats) -> Activation:
    """Standardise `lab` and pack each 2 x 2 block of pixels into one cell of 12 channels (space to depth)."""
    _, height, width = lab.shape
    padded = np.pad((lab - _INPUT_MEAN) / _INPUT_STD, ((0, 0), (0, height % 2), (0, width % 2)), "edge")
    cells = Activation.from_shape((height + 1) // 2, (width + 1) // 2, 12, is_input=True)
    for subpixel in range(4):
        for channel in range(3):
            cells.values[..., 3 * subpixel + channel] = padded[channel, subpixel // 2 :: 2, subpixel % 2 :: 2]
    return cells
