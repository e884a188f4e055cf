"""Recipes whose results are the references of a ground truth, so that panes show and compare them like any run."""

import zlib
from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.labels import VOID_LABEL
from segstudio.core.parameters import Number, param
from segstudio.core.partition import Partition
from segstudio.engine.pipeline.method import FeatureParams, Method, ResourceEstimate
from segstudio.engine.runtime.context import RunContext
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.runs.presets import MAX_PANES
from segstudio.services.runs.recipe import Recipe

_RESOURCE_ESTIMATE = ResourceEstimate(auto_megapixels=1, bytes_per_pixel=16, is_tiled=True)
"""A tiled method receives the image at its full size, which is that of the reference."""


@dataclass(frozen=True)
class _ReferenceParams(FeatureParams):
    # Every method has a granularity parameter.
    regions: int = param(1, Number(1, 2**31 - 1, is_integer=True), "Regions", "Has no effect.", granularity=True)

    def select_channels(self, image: Image, context: RunContext) -> Image:
        return image


class ReferenceRecipe(Recipe):
    """A recipe whose placeholder method returns one reference. It is valid only for that reference's image."""

    @property
    def level(self) -> None:
        return None

    def replace_level(self, level: str) -> Recipe:
        """Return the default method at `level`, since a reference has no levels."""
        return Recipe().replace_level(level)


def create_reference_recipes(truth: GroundTruth) -> list[Recipe]:
    """Return a recipe for each of the first MAX_PANES references of `truth`."""
    methods = (_create_reference_method(truth, index) for index in range(min(len(truth.references), MAX_PANES)))
    return [ReferenceRecipe(method.name, placeholder=method) for method in methods]


def _create_reference_method(truth: GroundTruth, index: int) -> Method[_ReferenceParams]:
    labels, title = truth.references[index], f"Reference {index + 1}"

    def get_partition(image: Image, _params: _ReferenceParams, _context: RunContext) -> Partition:
        if image.content_hash != truth.image.content_hash:
            raise ParameterError(f"{title} of {truth.name} belongs to {truth.image.name}. Choose a method instead.")
        return Partition.from_labels(_renumber_labels(labels))

    return Method(
        # Results are cached by the method's name, so the checksum distinguishes the references of two files.
        f"reference_{index + 1}_{zlib.crc32(np.ascontiguousarray(labels).data):08x}",
        title,
        f"A segmentation from the ground truth {truth.name}.",
        _ReferenceParams,
        get_partition,
        presets={},
        estimate_resources=lambda _: _RESOURCE_ESTIMATE,
    )


def _renumber_labels(labels: Ints) -> Ints:
    """Return `labels` numbered consecutively from 1, with 0 at background and void pixels."""
    labels = np.where(labels == VOID_LABEL, 0, labels)
    return np.searchsorted(np.union1d(labels, [0]), labels).astype(np.int32)
