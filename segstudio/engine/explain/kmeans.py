"""The centres and assignments of each k-means iteration."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Floats, Ints
from segstudio.core.partition import Partition
from segstudio.engine.clustering.nearest_centroid import assign_nearest_centres
from segstudio.engine.explain.feature_space import FeatureSpace, compute_feature_space
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.features.spaces import compute_unit_vectors
from segstudio.engine.methods.kmeans import run_kmeans
from segstudio.engine.runtime.context import RunContext

_MAP_PIXEL_COUNT = 150_000


class KMeansHistory(NamedTuple):
    """The cluster centres at every iteration of a k-means run."""

    space: FeatureSpace
    """The clustered features, which are unit vectors for the cosine distance."""
    centres: list[Floats]
    """One (K, F) array per iteration, from the initial centres to the final ones."""
    labels: Ints
    """The result's label for each cluster, indexed from 1."""

    def assign_points(self, points: Floats, iteration: int) -> tuple[Ints, float]:
        """Return the label of the centre at `iteration` nearest to each of `points` (F, N), and the mean inertia.

        The mean inertia is the mean squared distance from the points to those centres.
        """
        clusters = np.empty(points.shape[1], np.int32)
        distances = np.empty(points.shape[1], np.float32)
        assign_nearest_centres(points.copy(), 0, self.centres[iteration], clusters, distances)
        return self.labels.take(clusters, mode="clip"), float(distances.mean())

    def compute_label_map(self, iteration: int) -> Ints:
        """Return the labels at `iteration`, on a subsampled grid over the image."""
        image = self.space.working_result.image
        step = max(round((image.area / _MAP_PIXEL_COUNT) ** 0.5), 1)
        planes = self.space.planes[:, ::step, ::step]
        labels = self.assign_points(planes.reshape(len(planes), -1), iteration)[0].reshape(planes.shape[1:])
        return labels if image.valid is None else labels * image.valid[::step, ::step]


def compute_kmeans_history(working_result: WorkingResult, context: RunContext) -> KMeansHistory:
    """Rerun k-means for `working_result`, and return the centres of every iteration."""
    space = compute_feature_space(working_result, context)
    history: list[Floats] = []
    clusters: Partition = run_kmeans(working_result.image, working_result.params, context, history)
    if working_result.params.distance == "cosine":
        names = [*(f"{name} (unit)" for name in space.names), "is zero"]
        space = space._replace(
            names=names, planes=compute_unit_vectors(space.planes), points=compute_unit_vectors(space.points)
        )
    return KMeansHistory(space, history, working_result.compute_label_lookup(clusters))
