"""The patch network: a small graph neural network that predicts whether each patch belongs to the object."""

from segstudio.engine.cutout.grabcut.patch_features import PATCH_FEATURE_COUNT, PatchPrompts, compute_patch_features
from segstudio.engine.cutout.grabcut.patches import NEIGHBOURHOOD_COUNT, Patches
from segstudio.engine.nn.network import Activation, ForwardPass, LayerShapes

_HIDDEN_CHANNEL_COUNT = 48
_ROUND_COUNT = 6

# The names are the keys in the weights file: "read" is the input layer, "tell" computes messages, "hear" adds the
# aggregated messages to the state, "weigh" is a residual feed-forward layer, and "decide" is the output layer.
PATCH_NETWORK_LAYERS: LayerShapes = {
    "read": (1, PATCH_FEATURE_COUNT, _HIDDEN_CHANNEL_COUNT),
    **{f"tell{index}": (1, _HIDDEN_CHANNEL_COUNT, 16 * NEIGHBOURHOOD_COUNT) for index in range(_ROUND_COUNT)},
    **{f"hear{index}": (1, 16 * NEIGHBOURHOOD_COUNT, _HIDDEN_CHANNEL_COUNT) for index in range(_ROUND_COUNT)},
    **{f"weigh{index}": (1, _HIDDEN_CHANNEL_COUNT, _HIDDEN_CHANNEL_COUNT) for index in range(_ROUND_COUNT)},
    "decide": (1, _HIDDEN_CHANNEL_COUNT, 16),
}


def predict_patch_logits(patches: Patches, prompts: PatchPrompts, forward_pass: ForwardPass) -> Activation:
    """Return (1, N, 16) outputs for `patches`, with the foreground logits in channel 0.

    They follow six rounds of mean-aggregation message passing over each patch's neighbourhoods.
    """
    state = forward_pass.apply_layer(
        "read", Activation(compute_patch_features(patches, prompts)[None], margin=0, is_input=True)
    )
    for index in range(_ROUND_COUNT):
        messages = forward_pass.multiply_sparse(forward_pass.apply_layer(f"tell{index}", state), patches.gather_matrix)
        state = forward_pass.apply_layer(
            f"hear{index}", forward_pass.multiply_sparse(messages, patches.scatter_matrix), residual=state
        )
        state = forward_pass.apply_layer(f"weigh{index}", state, residual=state)
    return forward_pass.apply_layer("decide", state, is_linear=True)
