"""Running a plug-in's method, and validating its output, since kernels index arrays with labels unchecked."""

from dataclasses import replace
from typing import Any

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.core.errors import SegStudioError, is_out_of_memory
from segstudio.core.image import Image
from segstudio.core.labels import convert_to_labels, validate_label_array
from segstudio.core.merge_tree import MergeTree
from segstudio.core.partition import Partition
from segstudio.engine.pipeline.method import CommonParams, Method
from segstudio.engine.regions.connected_components import find_connected_components
from segstudio.engine.runtime.context import Cancelled, RunContext


def run_plugin_method(method: Method[Any], image: Image, params: CommonParams, context: RunContext) -> Partition:
    """Return the output of `method.run` as a valid Partition of `image`, or raise SegStudioError."""
    try:
        return _convert_output(method.run(image, params, context), method, image, context)
    except Exception as error:
        if isinstance(error, SegStudioError | Cancelled) or is_out_of_memory(error):
            raise
        raise SegStudioError(f"The plug-in method {method.name!r} failed: {type(error).__name__}: {error}") from error


def _convert_output(output: object, method: Method[Any], image: Image, context: RunContext) -> Partition:
    subject = f"output of the plug-in method {method.name!r}"
    original = validate_label_array(output.base if isinstance(output, Partition) else output, subject)
    if original.shape != image.shape:
        raise SegStudioError(f"The {subject} must have its image's shape {image.shape}; got {original.shape}.")
    if original.min() < 0:
        raise SegStudioError(f"The {subject} must have no label below 0, the background; got {original.min()}.")
    labels, region_count = _renumber_labels(
        original if image.valid is None else np.where(image.valid, original, 0), subject
    )
    is_connected = (
        np.count_nonzero(find_connected_components(labels, context.create_subcontext(1, 1), diagonal=True).labels)
        == region_count
    )
    partition = Partition(labels, region_count, connected=bool(is_connected))
    tree = output.tree if isinstance(output, Partition) else None
    if tree is None:
        if method.builds_tree and region_count > 1:
            raise SegStudioError(f"The {subject} must be a Partition with a tree, since it sets get_max_regions.")
        return partition
    if not method.builds_tree:
        raise SegStudioError(f"The {subject} has a merge tree, so the method must set get_max_regions.")
    tree = MergeTree(np.array(tree.pairs, np.int32, order="C"), np.array(tree.costs, float))
    if not (np.array_equal(labels, original) and tree.is_valid(region_count)):
        raise SegStudioError(
            f"The {subject} must have the labels 1 to N, with 0 at invalid pixels, and a tree of N - 1 merges; "
            f"got N={region_count} and pairs of shape {tree.pairs.shape}."
        )
    # A plug-in's tree may merge regions that do not touch, so its own `connected` flag is needed too.
    return replace(partition, tree=tree, connected=partition.connected and getattr(output, "connected", False))


def _renumber_labels(values: object, subject: str) -> tuple[Ints, int]:
    """Return a copy of `values` with the labels 1 to N in their original order, and N. The label 0 stays."""
    labels = convert_to_labels(values, subject)
    is_used = np.bincount(labels.ravel()) > 0
    is_used[0] = False
    label_lookup = np.cumsum(is_used, dtype=np.int32)
    return label_lookup[labels], int(label_lookup[-1])
