"""The single code path from an image to a segmentation, for the window, the command line and Python."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from segstudio.core.errors import SegStudioError, is_out_of_memory
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.pipeline.edge_snapping import snap_to_edges
from segstudio.engine.pipeline.method import CommonParams, Method
from segstudio.engine.pipeline.plugin_output import run_plugin_method
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.pipeline.sparse_range import widen_range_to_sparse_objects
from segstudio.engine.pipeline.working_size import compute_working_shape
from segstudio.engine.runtime.compile_events import read_clock_excluding_compilation
from segstudio.engine.runtime.context import RunContext


def run_method(image: Image, method: Method[Any], overrides: Mapping[str, Any], context: RunContext) -> Segmentation:
    """Segment `image` with `method`, whose parameters are its defaults updated with `overrides`."""
    params = method.resolve_params(overrides, image.area)
    uncut_params = method.reset_cut_params(params)
    try:
        result = context.get_or_compute(
            ("result", image, method.name, uncut_params),
            lambda: _compute_segmentation(image, method, uncut_params, context),
            lambda segmentation: segmentation.partition.base.nbytes,
        )
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise SegStudioError(f"{method.name} ran out of memory. Set a lower resolution.") from None
    context.report_progress(1)
    return result.replace_params(params)


def _compute_segmentation(
    source_image: Image, method: Method[Any], params: CommonParams, context: RunContext
) -> Segmentation:
    """Run `method` on the selected channels at the working size, and return labels of the full size."""
    start_time = read_clock_excluding_compilation()
    image = params.select_channels(source_image, context)
    shape = compute_working_shape(image, method, params)
    slide_factor = get_slide_factor(source_image, method)
    image_params = method.scale_params(params, 1 / slide_factor) if slide_factor > 1 else params
    if method.finds_sparse_objects:
        widen_range = partial(widen_range_to_sparse_objects, image, context.create_subcontext(0, 0))
        # The result shares the pixels of `image`, and so needs no memory of its own.
        image = context.get_or_compute(("widened range", image), widen_range, lambda _: 0)
    if image.valid is not None and not image.valid.any():
        partition = Partition(np.zeros(image.shape, np.int32), 0)
    elif shape == image.shape:
        partition = _call_method(method, image, image_params, context)
    else:
        reduced_image, reduced_params = reduce_to_working_size(
            image, method, image_params, shape, context.create_subcontext(0, 0.2)
        )
        reduced_partition = _call_method(method, reduced_image, reduced_params, context.create_subcontext(0.2, 0.55))
        partition = snap_to_edges(
            reduced_partition, reduced_image, image, reduced_params.sigma, context.create_subcontext(0.55, 1)
        )
        partition = replace(
            partition,
            chosen_values=reduced_partition.chosen_values,
            working_shape=reduced_partition.working_shape,
            unfiltered_count=reduced_partition.unfiltered_count,
        )
    side_ratio = slide_factor * (image.area / (shape[0] * shape[1])) ** 0.5
    partition = replace(partition, chosen_values=method.scale_chosen_values(partition.chosen_values, side_ratio))
    seconds = read_clock_excluding_compilation() - start_time
    return Segmentation(source_image, partition, method, params, partition.working_shape or shape, seconds)


def get_slide_factor(image: Image, method: Method[Any]) -> int:
    """Return the side of a pixel of `image`, in the unit of the length parameters of `method`.

    A method that can count a slide takes full-resolution pixels, so that one recipe suits every region and the slide.
    """
    return image.slide_region[1] if image.slide_region and method.create_tile_segmenter else 1


def _call_method(method: Method[Any], image: Image, params: CommonParams, context: RunContext) -> Partition:
    if method.is_plugin:
        return run_plugin_method(method, image, params, context)
    partition = method.run(image, params, context)
    assert isinstance(partition, Partition)
    return partition


def reduce_to_working_size(
    image: Image, method: Method[Any], params: Any, shape: tuple[int, int], context: RunContext
) -> tuple[Image, Any]:
    """Return `image` reduced to `shape`, and `params` with lengths and areas scaled to match."""
    reduced_image = downscale_image(image, shape, context)
    return reduced_image, params if reduced_image is image else method.scale_params(
        params, (reduced_image.area / image.area) ** 0.5
    )
