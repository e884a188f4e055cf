"""k-means clustering of pixel features. A cluster need not be connected."""

from dataclasses import dataclass

from segstudio.core.arrays import Floats
from segstudio.core.image import Image
from segstudio.core.parameters import Number, param
from segstudio.core.partition import Partition
from segstudio.engine.clustering import kmeans
from segstudio.engine.features.spaces import compute_unit_vectors
from segstudio.engine.pipeline.method import FeatureParams, Method, ResourceEstimate, create_distance_field
from segstudio.engine.runtime.context import RunContext


@dataclass(frozen=True)
class KMeansParams(FeatureParams):
    """The parameters of k-means."""

    clusters: int = param(
        8, Number(1, 1024, is_integer=True, log=True), "Clusters", "The number of pixel clusters.", granularity=True
    )
    distance: str = create_distance_field()


def run_kmeans(
    image: Image, params: KMeansParams, context: RunContext, history: list[Floats] | None = None
) -> Partition:
    """Cluster the pixels by Lloyd's algorithm (Lloyd, 1982) from k-means++ seeds (Arthur and Vassilvitskii, 2007).

    If `history` is a list, the centres of each iteration are appended to it.
    """
    planes = params.get_features(image, context.create_subcontext(0, 0.4))
    is_cosine = params.distance == "cosine"
    points = (compute_unit_vectors(planes) if is_cosine else planes).reshape(-1, image.area)
    valid = None if image.valid is None else image.valid.ravel()
    labels, centres = kmeans.fit_kmeans(
        points,
        valid,
        params.clusters,
        params.seed,
        context.create_subcontext(0.4, 1),
        spherical=is_cosine,
        history=history,
    )
    return Partition(labels.reshape(image.shape), len(centres), connected=False)


METHOD = Method(
    name="kmeans",
    title="k-means",
    summary="Sorts pixels into groups of similar colour, wherever they are. A group may be in many pieces.",
    params_type=KMeansParams,
    run=run_kmeans,
    presets={"over": {"clusters": 20}, "under": {"clusters": 3}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=22.0, bytes_per_pixel=8),
    is_random=True,
    explain_pages=("iterations",),
)
