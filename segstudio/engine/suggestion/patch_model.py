"""The linear model that gives each patch a probability for each class."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats

_RIDGE = 0.002
"""Relative to the total weight of the patches."""
_MIN_CLASS_SHARE = 0.15
"""A class whose patches have a smaller share of the total weight is weighted up to this."""


class PatchMoments(NamedTuple):
    """Weighted sums over patches, which can be added. A feature vector is extended by a constant 1."""

    products: Array
    """(F + 1, F + 1): the outer products of all patches with a known label."""
    class_products: Mapping[int, Array]
    """By class id, the same sum weighted by the coverage of that class."""

    @classmethod
    def from_patches(
        cls, features: Floats, known_weights: Floats, class_coverage: Mapping[int, Floats]
    ) -> PatchMoments:
        """Return the sums for `features` (N, F), with `known_weights` (N,) and the (N,) `class_coverage` by id."""
        extended = _extend_features(features)

        def sum_products(weights: Floats) -> Array:
            rows = extended[weights > 0] * np.sqrt(weights[weights > 0])[:, None]
            return np.asarray(rows.T @ rows)

        class_products = {class_id: sum_products(coverage) for class_id, coverage in class_coverage.items()}
        return cls(sum_products(known_weights), class_products)

    @classmethod
    def add_up(cls, moments: Sequence[PatchMoments]) -> PatchMoments:
        class_products: dict[int, Array] = {}
        for item in moments:
            for class_id, products in item.class_products.items():
                class_products[class_id] = class_products.get(class_id, 0) + products
        return cls(reduce(np.add, [item.products for item in moments]), class_products)


class PatchModel(NamedTuple):
    """A ridge regression of each class's coverage, in which a rare class is weighted up."""

    weights: Floats
    """(C, F + 1)."""
    centre: Floats
    """The mean patch feature."""

    @classmethod
    def from_moments(cls, moments: PatchMoments, class_ids: Sequence[int]) -> PatchModel:
        """Return the model whose rows are those of `class_ids`."""
        total = max(moments.products[-1, -1], np.float32(1e-3))
        rows = []
        for class_products in map(moments.class_products.__getitem__, class_ids):
            gain = max(_MIN_CLASS_SHARE * total / max(class_products[-1, -1], 1e-3), 1)
            matrix = moments.products + (gain - 1) * class_products.astype(float)
            matrix += np.diag(np.append(np.full(len(matrix) - 1, _RIDGE * total), 1e-6))
            rows.append(np.linalg.solve(matrix, gain * class_products[-1]))
        return cls(np.array(rows, np.float32), (moments.products[-1, :-1] / total).astype(np.float32))

    def predict_probabilities(self, features: Floats) -> Floats:
        """Return (C, N) for `features` (N, F)."""
        return (self.weights @ _extend_features(features).T).clip(0, 1)


def _extend_features(features: Floats) -> Floats:
    return np.column_stack([features, np.ones(len(features), np.float32)])
