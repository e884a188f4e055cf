"""Prediction of a class, and of whether it is uncertain, for every region of an image."""

from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.slide import PlaneRegion
from segstudio.engine.prediction.classifier import Classifier
from segstudio.engine.prediction.region_embeddings import RegionEmbeddings, append_embeddings
from segstudio.engine.prediction.region_features import BACKGROUND, UNKNOWN, RegionFeatures
from segstudio.engine.runtime.context import RunContext

_SMOOTHING_ITERATIONS = 3
_MIN_PROBABILITY = 0.7
_MIN_SIMILARITY = 0.15
_SPECK_SIZE_FRACTION = 0.05
_SPECK_SIZE_RANGE = 2.5, 25


@dataclass(frozen=True, eq=False)
class ClassPrediction:
    """The predicted class id of each region, and whether it is uncertain.

    The arrays are indexed by region label. Index 0 stands for invalid pixels.
    """

    regions: RegionFeatures
    classes: Array
    is_uncertain: Bools
    slide_region: PlaneRegion | None = None
    """The part of a slide that `regions` divide."""

    @property
    def uncertain_fraction(self) -> float:
        """The fraction of the valid area whose class is uncertain."""
        return float(self.regions.areas[self.is_uncertain[1:]].sum() / self.regions.areas.sum())


def predict_classes(
    regions: RegionFeatures,
    classifier: Classifier,
    known_classes: Array | None,
    context: RunContext,
    embeddings: RegionEmbeddings | None = None,
) -> ClassPrediction:
    """Classify `regions`, smooth the probabilities over similar neighbours, and remove specks.

    A region whose entry in `known_classes` is not UNKNOWN keeps that class and influences its neighbours. Any other is
    uncertain if its probability is low or it is far from every training landmark. `embeddings` are those of `regions`,
    and are needed if the classifier has an `embedding_weight`.
    """
    known_classes = np.full(len(regions.areas), UNKNOWN) if known_classes is None else known_classes
    features = append_embeddings(regions.features, embeddings, classifier.embedding_weight)
    probabilities, similarities = classifier.predict_probabilities(features, context)
    is_known = known_classes != UNKNOWN
    probabilities[is_known] = one_hot = known_classes[is_known, None] == classifier.classes
    for _ in range(_SMOOTHING_ITERATIONS):
        probabilities = regions.smoothing_matrix @ probabilities
        probabilities[is_known] = one_hot
    class_indices = _remove_specks(regions, probabilities.argmax(axis=1), is_known, classifier.classes != BACKGROUND)
    confidences = probabilities[np.arange(len(class_indices)), class_indices]
    is_uncertain = ((confidences < _MIN_PROBABILITY) | (similarities < _MIN_SIMILARITY)) & ~is_known
    return ClassPrediction(
        regions, np.append(BACKGROUND, classifier.classes[class_indices]), np.append(False, is_uncertain)
    )


def _remove_specks(regions: RegionFeatures, class_indices: Array, is_known: Bools, is_object_class: Bools) -> Array:
    """Return `class_indices` with each speck given the class of an adjacent region.

    A speck is a connected component with no known region that has the area of only a region or two, or that is tiny for
    its object class.
    """
    with IMPORT_LOCK:
        from scipy.sparse import coo_array, csgraph

    count = len(class_indices)
    (first, second) = regions.edges.T
    is_same = class_indices[first] == class_indices[second]
    graph = coo_array((np.ones(is_same.sum(), bool), (first[is_same], second[is_same])), shape=(count, count))
    components = csgraph.connected_components(graph, directed=False)[1]
    sizes = (np.bincount(components, regions.areas) / regions.areas.mean())[components]
    class_count = len(is_object_class)
    mean_sizes = np.bincount(class_indices, sizes, class_count) / np.bincount(class_indices, None, class_count).clip(1)
    min_sizes = (_SPECK_SIZE_FRACTION * mean_sizes * is_object_class).clip(*_SPECK_SIZE_RANGE)
    is_speck = (sizes < min_sizes[class_indices]) & (np.bincount(components, is_known) == 0)[components]
    component_classes = np.empty(components.max() + 1, class_indices.dtype)
    component_classes[components] = class_indices
    for inner, outer in ((first[~is_same], second[~is_same]), (second[~is_same], first[~is_same])):
        is_speck_edge = is_speck[inner] & ~is_speck[outer]
        component_classes[components[inner[is_speck_edge]]] = class_indices[outer[is_speck_edge]]
    return component_classes[components]
