"""The references of a ground truth as panels."""

from segstudio.engine.rendering.overlay import Overlay
from segstudio.engine.runtime.context import RunContext
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.figures.panels import ImageContent


def create_reference_content(
    content: ImageContent, truth: GroundTruth, index: int, context: RunContext
) -> ImageContent:
    """Return `content` with the regions of the reference `index` of `truth`. It makes a pass over the pixels."""
    return content._replace(overlay=Overlay.from_partition(truth.consensus.partitions[index], content.pyramid, context))
