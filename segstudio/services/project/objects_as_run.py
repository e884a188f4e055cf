"""Conversion of an image's objects to a run, so that the result exporters can write them."""

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.core.text_format import format_count
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.overlay import Overlay
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run


def convert_objects_to_run(annotation: Annotation, image: Image, pyramid: DisplayPyramid, context: RunContext) -> Run:
    """Return a run with one label per visible object of `annotation`.

    The run's name tells the user what a label image cannot represent: classes and overlaps.
    """
    labels = annotation.rasterize_labels(image.shape)
    visible_areas = np.bincount(labels.ravel(), minlength=len(annotation.objects) + 1)[1:]
    partition = Partition(
        np.pad(np.cumsum(visible_areas > 0, dtype=np.int32), (1, 0))[labels],
        int(np.count_nonzero(visible_areas)),
        connected=False,
    )
    name = "Your objects, each with a label of its own. Their classes are not written."
    if occluded_count := int(np.count_nonzero(visible_areas < annotation.areas)):
        occluded_text = format_count(occluded_count, "object")
        name += f" Where they overlap the one in front is written, which takes pixels from {occluded_text}."
    result = Segmentation(image, partition, Recipe().method, Recipe().resolve_params(image), image.shape, 0)
    return Run(Recipe(), result, Overlay.from_partition(partition, pyramid, context), name)
