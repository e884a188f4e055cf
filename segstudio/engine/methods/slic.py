"""SLIC superpixels: compact regions of similar size."""

from dataclasses import dataclass

from segstudio.core.image import Image
from segstudio.core.parameters import Number, param
from segstudio.core.partition import Partition
from segstudio.engine.clustering.slic import compute_superpixels
from segstudio.engine.pipeline.method import FeatureParams, Method, ResourceEstimate, create_sigma_field
from segstudio.engine.runtime.context import RunContext


@dataclass(frozen=True)
class SlicParams(FeatureParams):
    """The parameters of SLIC."""

    regions: int = param(
        200,
        Number(1, 1_000_000, is_integer=True, log=True),
        "Regions",
        "The approximate number of superpixels.",
        granularity=True,
    )
    compactness: float = param(
        8.0, Number(0.01, 1000, log=True), "Compactness", "High values give squares; low values follow edges closely."
    )
    sigma: float = create_sigma_field(0.8)


def run_slic(image: Image, params: SlicParams, context: RunContext) -> Partition:
    """Segment `image` by local k-means in features and position, from centres on a grid (Achanta et al., 2012)."""
    planes = params.get_features(image, context.create_subcontext(0, 0.3))
    return compute_superpixels(
        planes, image.valid, params.regions, params.compactness, context.create_subcontext(0.3, 1)
    )


METHOD = Method(
    name="slic",
    title="SLIC",
    summary="Divides the image into superpixels: small patches of similar size that follow edges.",
    params_type=SlicParams,
    run=run_slic,
    presets={"over": {"regions": 1000}, "under": {"regions": 30}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=2.0, bytes_per_pixel=24),
    scaling_exponents={"sigma": 0.5},
)
