"""Segment Anything, prompted with a grid of points."""

from dataclasses import dataclass

from segstudio.core.image import Image
from segstudio.core.parameters import Directory, Number, StampedPath, param
from segstudio.core.partition import Partition
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.pipeline.method import CommonParams, Method, ResourceEstimate
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.automatic_masks import generate_masks
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.encoded_crop import EncodedCrop
from segstudio.engine.sam.mask_merging import create_partition
from segstudio.engine.sam.model import SAM_MODEL

_MAX_REGIONS = 5000


@dataclass(frozen=True)
class SamParams(CommonParams):
    """The parameters of the Segment Anything method."""

    regions: int = param(
        10,
        Number(1, _MAX_REGIONS, is_integer=True, log=True),
        "Regions",
        "The maximum number of regions. Parts merge into the objects that contain them.",
        granularity=True,
    )
    points: int = param(
        8,
        Number(1, 64, is_integer=True, log=True),
        "Points a side",
        "The size of the grid of prompts. More points find smaller objects; twice as many take four times as long.",
    )
    model: StampedPath | None = param(
        None,
        Directory(default_name=SAM_MODEL.repository),
        "Model",
        f"A folder that holds a SAM 2 model. If unset, {SAM_MODEL.repository}, which is downloaded once.",
        advanced=True,
    )


def run_sam(image: Image, params: SamParams, context: RunContext) -> Partition:
    """Return the regions of `image`, with a merge tree, from the masks that a grid of point prompts yields."""
    image = _blur_image(image, params.sigma, context.create_subcontext(0, 0)) if params.sigma else image
    planes = compute_features(image, "lab", 0, 0, context.create_subcontext(0, 0.02))
    crop = EncodedCrop.from_image(image, CropBox.from_image(image), params.model, context.create_subcontext(0.02, 0.55))
    masks = generate_masks(image, crop, params.points, context.create_subcontext(0.55, 0.98))
    return create_partition(masks, planes, image.valid, context.create_subcontext(0.98, 1))


def _blur_image(image: Image, sigma: float, context: RunContext) -> Image:
    values = compute_features(image, "channels", 0, sigma, context).transpose(1, 2, 0)
    return Image(values, image.valid, image.separate_channels, is_normalized=True)


METHOD = Method(
    name="sam",
    title="Segment Anything",
    summary="Asks a large neural network what lies at each point of a grid. Its model is downloaded once.",
    params_type=SamParams,
    run=run_sam,
    presets={"over": {"regions": 200}, "under": {"regions": 4}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=0.6, bytes_per_pixel=32),
    get_max_regions=lambda params, _: min(4 * params.points**2, _MAX_REGIONS),
    model=SAM_MODEL,
    explain_pages=("merge_tree",),
)
