"""The merge classifier: predicts from pair features whether two adjacent regions lie in different segments."""

import numpy as np

from segstudio.core.arrays import Doubles, Floats
from segstudio.engine.gestalt.pair_features import COLUMN_CUES
from segstudio.engine.nn.network import Activation, ForwardPass, LayerShapes, Weights, sigmoid
from segstudio.engine.runtime.context import RunContext

ENSEMBLE_SIZE = 3
"""The number of multilayer perceptrons, which are trained independently and whose logits are averaged."""

# Layer names are stored as keys in users' .npz models, so the strings must not change. Each takes a member's index.
INPUT_LAYER = "read{}"
_HIDDEN_LAYER = "weigh{}"
_OUTPUT_LAYER = "decide{}"

_HIDDEN_SIZE = 48


def get_member_layer_shapes(member: int) -> LayerShapes:
    """Return the layer shapes of the ensemble member with index `member`."""
    return {
        INPUT_LAYER.format(member): (1, len(COLUMN_CUES), _HIDDEN_SIZE),
        _HIDDEN_LAYER.format(member): (1, _HIDDEN_SIZE, _HIDDEN_SIZE),
        _OUTPUT_LAYER.format(member): (1, _HIDDEN_SIZE, 16),
    }


def wrap_features(features: Floats) -> Activation:
    """Return `features` (pairs, features) as an input activation of shape (1, pairs, features)."""
    return Activation(np.ascontiguousarray(features)[None], margin=0, is_input=True)


def run_ensemble_member(member: int, features: Activation, forward_pass: ForwardPass) -> Activation:
    """Apply the ensemble member with index `member` to `features`. Channel 0 of the result holds the split logits."""
    hidden = forward_pass.apply_layer(INPUT_LAYER.format(member), features)
    hidden = forward_pass.apply_layer(_HIDDEN_LAYER.format(member), hidden, residual=hidden)
    return forward_pass.apply_layer(_OUTPUT_LAYER.format(member), hidden, is_linear=True)


def predict_split_logits(features: Floats, weights: Weights, context: RunContext) -> Doubles:
    """Return the ensemble's mean split logit for each row of `features`."""
    activation = wrap_features(features)
    forward_pass = ForwardPass(weights, context)
    logits = np.mean(
        [run_ensemble_member(member, activation, forward_pass).values[0, :, 0] for member in range(ENSEMBLE_SIZE)],
        axis=0,
    )
    return logits.astype(np.float64)


def predict_split_probability(features: Floats, weights: Weights, context: RunContext) -> Doubles:
    """Return, for each row of `features`, the probability that its two regions lie in different segments."""
    return sigmoid(predict_split_logits(features, weights, context))
