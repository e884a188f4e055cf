"""Scoring candidates with a built-in network, which a project's own labels correct."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from segstudio import paths
from segstudio.core.arrays import Array, Floats
from segstudio.engine.nn.network import sigmoid
from segstudio.engine.suggestion.descriptors import compute_cosines

_IOU_RANGE = 0.3, 0.8
"""The IoUs whose targets are 0 and 1."""
_CORRECTION_PENALTY, _CALIBRATION_PENALTY = 150.0, 3.0
"""The first is large because an object has many candidates, which are not independent samples."""
_NEWTON_STEP_COUNT = 8
_ACCEPTANCE_PROBABILITIES = {"few_shot": 0.4, "same_image": 0.25}
"""By scorer, the probability of being right that has the score 0.5. The expected F1 is highest for a threshold of half
its value, so the harder task has the lower one."""
_NEGATIVE_PENALTY, _NEGATIVE_MARGIN = 6.0, 0.05


@dataclass(frozen=True)
class Scorer:
    """Maps cues to logits, which rank candidates, and the logits of those that survive suppression to scores."""

    weights: dict[str, Array]
    """The `mean` and `scale` of the cues, the `hidden` and `output` layers with their `.bias`, and a `linear` term."""
    calibration: Array
    """The slope and the offset of a logit."""
    acceptance_logit: float = 0
    """The calibrated logit whose score is 0.5."""
    correction: Array | None = None
    """Weights of the standardised cues and of a constant."""

    def compute_logits(self, cues: Floats) -> Array:
        weights, inputs = self.weights, self.standardize_cues(cues)
        hidden = np.maximum(inputs[:, :-1] @ weights["hidden"] + weights["hidden.bias"], 0)
        logits = hidden @ weights["output"] + weights["output.bias"] + inputs @ weights["linear"]
        return np.asarray(logits if self.correction is None else logits + inputs @ self.correction)

    def compute_scores(self, logits: Array) -> Array:
        return sigmoid(self.calibration[0] * logits + self.calibration[1] - self.acceptance_logit)

    def fit_correction(self, cues: Floats, true_ious: Floats) -> Scorer:
        """Return this scorer with a linear correction for candidates of `cues` and `true_ious`."""
        inputs, targets = self.standardize_cues(cues), compute_targets(true_ious)
        return replace(self, correction=fit_logistic(inputs, targets, self.compute_logits(cues), _CORRECTION_PENALTY))

    def fit_calibration(self, logits: Array, is_right: Array) -> Scorer:
        """Return this scorer with its calibration moved towards survivors of `logits`, of which some `is_right`."""
        inputs = np.column_stack([logits, np.ones(len(logits))])
        change = fit_logistic(inputs, is_right, inputs @ self.calibration, _CALIBRATION_PENALTY)
        return replace(self, calibration=np.maximum(self.calibration + change, (0.1, -np.inf)))

    def standardize_cues(self, cues: Floats) -> Array:
        """Return `cues` in clipped standard deviations, with a constant last column."""
        standardized = ((cues - self.weights["mean"]) / self.weights["scale"]).clip(-4, 4)
        return np.column_stack([standardized, np.full(len(cues), 3, np.float32)])


@cache
def load_scorer(name: str) -> Scorer:
    """Return the built-in scorer `name`: "few_shot" for other images than the examples', or "same_image"."""
    probability = _ACCEPTANCE_PROBABILITIES[name]
    with np.load(get_scorer_path(name)) as archive:
        return Scorer(dict(archive), archive["calibration"], float(np.log(probability / (1 - probability))))


def get_scorer_path(name: str) -> Path:
    """Return the path of the built-in scorer `name`."""
    return paths.get_resource_path(f"suggestion_{name}.npz")


def compute_targets(true_ious: Floats) -> Array:
    """Return the training target, from 0 to 1, of candidates with `true_ious`."""
    return np.interp(true_ious, _IOU_RANGE, (0, 1))


def compute_penalties(features: Floats, positives: Floats, negatives: Floats, centre: Floats) -> Array:
    """Return what to subtract from the logit of each of `features` that resembles `negatives` more than `positives`."""
    positive, negative = (
        compute_cosines(features, rows, centre).max(axis=1, initial=-1) for rows in (positives, negatives)
    )
    return np.asarray(_NEGATIVE_PENALTY * np.maximum(negative - positive - _NEGATIVE_MARGIN, 0))


def fit_logistic(inputs: Array, targets: Array, offsets: Array, penalty: float) -> Array:
    """Return the weights of a logistic regression whose logits are added to `offsets`, with an L2 `penalty`."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = sigmoid(offsets + inputs @ weights)
        # The floor on the curvature keeps a step from overshooting where the offsets are confidently wrong.
        curvatures = np.maximum(probabilities * (1 - probabilities), 0.02)
        hessian = (inputs.T * curvatures) @ inputs + penalty * np.eye(len(weights))
        weights += np.linalg.solve(hessian, inputs.T @ (targets - probabilities) - penalty * weights)
    return weights
