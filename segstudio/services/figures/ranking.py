"""Ranking methods by their mean score over images, with confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Doubles
from segstudio.core.import_lock import IMPORT_LOCK

CONFIDENCE_PERCENT = 95


class Estimate(NamedTuple):
    """A mean, and the limits of its confidence interval."""

    mean: float
    low: float
    high: float


class RankedMethod(NamedTuple):
    """The column of one method in the scores, its mean score, and its mean difference from the best method."""

    column: int
    score: Estimate
    difference: Estimate


def rank_methods(scores: Doubles, weights: Doubles, higher_is_better: bool) -> list[RankedMethod]:
    """Return the columns of `scores` (images, methods) by their mean with the images' `weights`, best first.

    The differences are paired by image, so an image that is hard for every method does not widen their intervals.
    Any method may turn out best, so those intervals have the Bonferroni correction for all pairs of methods.
    """
    means = np.average(scores, axis=0, weights=weights)
    order = np.argsort(-means if higher_is_better else means, kind="stable").tolist()
    error_rate, pair_count = 1 - CONFIDENCE_PERCENT / 100, max(math.comb(len(order), 2), 1)
    return [
        RankedMethod(
            column,
            _estimate_mean(scores[:, column], weights, error_rate),
            _estimate_mean(scores[:, column] - scores[:, order[0]], weights, error_rate / pair_count),
        )
        for column in order
    ]


def _estimate_mean(values: Doubles, weights: Doubles, error_rate: float) -> Estimate:
    """Return the mean of `values` with `weights`, and Student's t interval for `error_rate`.

    Unlike a bootstrap interval, it is wide enough for a few values. For a single value, both limits are the mean.
    """
    with IMPORT_LOCK:
        from scipy.special import stdtrit  # It is slow to import, and a figure does not need it.

    mean, count = float(np.average(values, weights=weights)), len(values)
    if count == 1:
        return Estimate(mean, mean, mean)
    standard_error = np.linalg.norm(weights * (values - mean)) / weights.sum() * math.sqrt(count / (count - 1))
    margin = float(stdtrit(count - 1, 1 - error_rate / 2) * standard_error)
    return Estimate(mean, mean - margin, mean + margin)
