"""Kernel logistic regression on a few landmarks (the Nyström method), plus linear terms for extrapolation.

Training strokes lie inside objects, not on their edges. A smooth classifier puts the decision boundary halfway between
the classes, whereas a random forest places it erratically.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.prediction.region_embeddings import RegionEmbeddings, append_embeddings, compute_embedding_weight
from segstudio.engine.prediction.region_features import UNKNOWN, RegionFeatures
from segstudio.engine.runtime.blas_threads import one_blas_thread, one_scipy_blas_thread
from segstudio.engine.runtime.context import RunContext

_SAMPLES_PER_CLASS = 1500
_MAX_SAMPLES = 6000
_FULL_WEIGHT_REGION_COUNT = 100
_LANDMARKS_PER_CLASS = 32
_MAX_LANDMARKS = 192
_LINEAR_GAIN = 0.3
_L2_PENALTY = 2e-4
_MAX_ITERATIONS = 60
_REGIONS_PER_CHUNK = 4096


class TrainingSample(NamedTuple):
    """The training data from one image: a weighted subset of its labelled regions."""

    channel_group: int
    """The `channel_group` of the image's RegionFeatures."""
    features: Floats
    classes: Array
    weights: Doubles
    embeddings: RegionEmbeddings | None = None

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + (self.embeddings.vectors.nbytes if self.embeddings else 0)

    @classmethod
    def from_regions(
        cls, regions: RegionFeatures, known_classes: Array, embeddings: RegionEmbeddings | None = None
    ) -> TrainingSample:
        """Sample the `regions` whose entry in `known_classes` is not UNKNOWN.

        Weights grow with the square root of the region count, so that a small class or a correction still has an effect
        beside fully annotated images.
        """
        rng = np.random.default_rng(0)
        weights = np.zeros(len(known_classes))
        for class_id in np.unique(known_classes[known_classes != UNKNOWN]):
            class_rows = np.flatnonzero(known_classes == class_id)
            sampled_rows = rng.permutation(class_rows)[:_SAMPLES_PER_CLASS]
            weights[sampled_rows] = len(class_rows) ** 0.5 / len(sampled_rows)
        rows = np.flatnonzero(weights)
        total_weight = min(len(rows), _FULL_WEIGHT_REGION_COUNT) ** 0.5
        return cls(
            regions.channel_group,
            regions.features[rows],
            known_classes[rows],
            weights[rows] / weights.sum() * total_weight,
            embeddings._replace(vectors=embeddings.vectors[rows]) if embeddings else None,
        )


class _KernelBasis(NamedTuple):
    """The feature standardisation and the landmarks of the Gaussian kernel."""

    centre: Floats
    scale: float
    landmarks: Floats
    """(landmarks, features), after subtracting `centre` and dividing by `scale`."""

    def transform_features(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the kernel similarity, from 0 to 1, of each row of `features` to each landmark, and linear terms."""
        points = (features - self.centre) / np.float32(self.scale)
        exponents = points @ self.landmarks.T
        exponents -= np.einsum("ij,ij->i", points, points)[:, None] / 2
        exponents -= np.einsum("ij,ij->i", self.landmarks, self.landmarks) / 2
        # Clipping the exponent avoids denormal numbers, which are very slow.
        return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents), points * np.float32(_LINEAR_GAIN)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted model that maps region features to the probability of each class id in `classes`."""

    classes: Array
    embedding_weight: float
    """The weight with which `append_embeddings` must extend the features. If it is 0, no embeddings are needed."""
    _basis: _KernelBasis
    _kernel_coefficients: Floats
    _linear_coefficients: Floats
    _bias: Floats

    @classmethod
    @one_blas_thread
    @one_scipy_blas_thread
    def from_samples(cls, samples: Sequence[TrainingSample], context: RunContext) -> Classifier:
        """Fit a classifier to `samples`, which together must contain at least two classes."""
        embedding_weight = compute_embedding_weight([sample.embeddings for sample in samples])
        samples = [
            sample._replace(features=append_embeddings(sample.features, sample.embeddings, embedding_weight))
            for sample in samples
        ]
        features, labels, weights = map(np.concatenate, zip(*_subsample_classes(samples), strict=True))
        classes, targets = np.unique(labels, return_inverse=True)
        basis = _select_basis(features, targets, weights)
        similarities, linear = basis.transform_features(features)
        kernel_matrix = np.exp(-_compute_squared_distances(basis.landmarks.astype(float)) / 2)
        eigenvalues, eigenvectors = np.linalg.eigh(kernel_matrix)
        whitening = (eigenvectors / eigenvalues.clip(1e-3) ** 0.5).astype(np.float32)
        design_matrix = np.hstack([similarities @ whitening, linear, np.ones((len(linear), 1), np.float32)])
        coefficients = _fit_logistic_regression(design_matrix, targets, weights / weights.sum(), context)
        return cls(
            classes,
            embedding_weight,
            basis,
            whitening @ coefficients[: len(whitening)],
            coefficients[len(whitening) : -1],
            coefficients[-1],
        )

    @one_blas_thread
    def predict_probabilities(self, features: Floats, context: RunContext) -> tuple[Floats, Floats]:
        """Return the probabilities (N, classes) for `features`, and each row's similarity to its nearest landmark."""

        def predict_chunk(start: int) -> tuple[Floats, Floats]:
            similarities, linear = self._basis.transform_features(features[start : start + _REGIONS_PER_CHUNK])
            logits = similarities @ self._kernel_coefficients + linear @ self._linear_coefficients + self._bias
            return np.exp(_compute_log_softmax(logits.T.copy())).T, similarities.max(axis=1)

        chunks = context.map(predict_chunk, range(0, len(features), _REGIONS_PER_CHUNK))
        probabilities, max_similarities = zip(*chunks, strict=True)
        return np.concatenate(probabilities), np.concatenate(max_similarities)


def _subsample_classes(samples: Sequence[TrainingSample]) -> Iterator[tuple[Floats, Array, Doubles]]:
    """Yield the features, classes and weights of each class of each sample, about _MAX_SAMPLES rows in total.

    Weights are rescaled so that each class of each sample keeps its total weight.
    """
    groups = [
        (sample, np.flatnonzero(sample.classes == class_id))
        for sample in samples
        for class_id in np.unique(sample.classes)
    ]
    for sample, rows in groups:
        subset = rows[:: -(-len(rows) * len(groups) // _MAX_SAMPLES)]
        yield sample.features[subset], sample.classes[subset], sample.weights[subset] * len(rows) / len(subset)


def _select_basis(features: Floats, targets: Array, weights: Doubles) -> _KernelBasis:
    """Return a basis whose landmarks are a weighted random sample of each class's rows of `features`."""
    rng = np.random.default_rng(0)
    class_count = int(targets.max()) + 1
    per_class = max(min(_LANDMARKS_PER_CLASS, _MAX_LANDMARKS // class_count), 1)
    order = np.argsort(rng.exponential(size=len(weights)) / weights)  # A weighted shuffle.
    landmarks = features[np.concatenate([order[targets[order] == target][:per_class] for target in range(class_count)])]
    # All features are in colour units, so they share one scale, which leaves a noise-only feature small.
    centre = landmarks.mean(axis=0)
    scale = float(landmarks.var(axis=0).sum()) ** 0.5 + 0.01
    return _KernelBasis(centre, scale, (landmarks - centre) / scale)


def _compute_squared_distances(points: Doubles) -> Doubles:
    products = points @ points.T
    return np.add.outer(np.diag(products), np.diag(products)) - 2 * products


def _compute_log_softmax(logits: Floats) -> Floats:
    """Return the log-softmax of `logits` along axis 0."""
    logits = (logits - logits.max(axis=0)).clip(-30)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _fit_logistic_regression(design_matrix: Floats, targets: Array, weights: Doubles, context: RunContext) -> Floats:
    """Return the (terms, classes) coefficients that minimise the weighted, L2-regularised cross-entropy."""
    with IMPORT_LOCK:
        from scipy.optimize import minimize

    weighted_targets = np.zeros((targets.max() + 1, len(design_matrix)), np.float32)
    weighted_targets[targets, np.arange(len(design_matrix))] = row_weights = weights.astype(np.float32)

    def compute_loss_and_gradient(parameters: Doubles) -> tuple[float, Doubles]:
        context.check_cancelled()
        logits = parameters.reshape(len(weighted_targets), -1).astype(np.float32) @ design_matrix.T
        log_probabilities = _compute_log_softmax(logits)
        gradient = (np.exp(log_probabilities) * row_weights - weighted_targets) @ design_matrix
        loss = _L2_PENALTY * parameters @ parameters / 2 - (weighted_targets * log_probabilities).sum(dtype=float)
        return loss, gradient.ravel() + _L2_PENALTY * parameters

    initial = np.zeros(len(weighted_targets) * design_matrix.shape[1])
    options = {"maxiter": _MAX_ITERATIONS, "gtol": 1e-4}
    solution = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", options=options).x
    return solution.reshape(len(weighted_targets), -1).T.astype(np.float32)
