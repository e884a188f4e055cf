"""The feature space in which a method clustered the pixels."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.explain.working_result import Point, WorkingResult
from segstudio.engine.features.nuclear_channel import choose_nuclear_signal
from segstudio.engine.features.spaces import get_feature_names
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.gestalt.pixel_features import compute_pixel_features
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.methods.gestalt import GestaltParams
from segstudio.engine.methods.nuclei import NucleiParams
from segstudio.engine.methods.sam import SamParams
from segstudio.engine.pipeline.method import FeatureParams
from segstudio.engine.runtime.context import RunContext

_SAMPLE_COUNT = 6000
_MIN_CHROMA_RANGE = 5.0


class FeatureSpace(NamedTuple):
    """The F feature planes of a run, and a sample of N pixels for scatter plots."""

    working_result: WorkingResult
    names: list[str]
    planes: Floats
    """(F, H, W): the features at working resolution."""
    sample_indices: Array
    """(N,): the flat indices of the sampled working pixels."""
    points: Floats
    """(F, N): the features of the sampled pixels."""
    positions: Array
    """(N, 2): the (x, y) of the sampled pixels in the full-size image."""

    def compute_axis_range(self, feature: int) -> tuple[float, float]:
        """Return the (low, high) axis range of the feature with index `feature`.

        A chroma axis spans at least a visible difference, so that a grey image's rounding errors are not magnified.
        """
        min_range = _MIN_CHROMA_RANGE if self.names[feature] in ("a*", "b*", "u*", "v*") else None
        low, high = float(self.points[feature].min()), float(self.points[feature].max())
        return (min(low, -min_range), max(high, min_range)) if min_range and high - low < min_range else (low, high)

    def get_values_at(self, point: Point) -> Floats:
        """Return the (F,) features at the full-size pixel `point`."""
        x, y = self.working_result.map_to_working(point)
        return self.planes[:, y, x]

    @property
    def default_axes(self) -> tuple[int, int]:
        """The indices of the two features with the highest variance, in ascending order."""
        axes = np.argsort(-self.points.std(axis=1), kind="stable")[:2]
        return int(axes.min()), int(axes.max())


def compute_feature_space(working_result: WorkingResult, context: RunContext) -> FeatureSpace:
    """Return the features of `working_result`, and a sample of its pixels."""
    image = working_result.image
    names, planes = _compute_named_planes(working_result, context)
    valid_indices = np.arange(image.area) if image.valid is None else np.flatnonzero(image.valid)
    sample_indices = np.random.default_rng(0).choice(
        valid_indices, min(_SAMPLE_COUNT, len(valid_indices)), replace=False
    )
    positions = working_result.map_to_image(sample_indices % image.width, sample_indices // image.width)
    return FeatureSpace(
        working_result, names, planes, sample_indices, planes.reshape(len(planes), -1)[:, sample_indices], positions
    )


def _compute_named_planes(working_result: WorkingResult, context: RunContext) -> tuple[list[str], Floats]:
    """Return the names and the planes (F, H, W) of the method's input, or L*a*b* for a method that declares none."""
    image, params = working_result.image, working_result.params
    match params:
        case GestaltParams():
            lab = compute_input_planes(image, params.sigma, context)
            strength = compute_pixel_features(lab, image.valid, load_model(params.model), context).boundary_strength
            names = (
                [f"component {n}" for n in (1, 2, 3)] if image.is_multichannel else get_feature_names(image, "lab", 0)
            )
            return [*names, "boundary"], np.concatenate([lab, strength[None]])
        case NucleiParams():
            signal = choose_nuclear_signal(params.select_channels(working_result.result.image, context), context)
            return [signal.title], signal.compute_plane(image)[None]
        case SamParams():
            params = FeatureParams(features="rgb", sigma=0)
        case _ if not isinstance(params, FeatureParams):
            params = FeatureParams(sigma=params.sigma)
    return get_feature_names(image, params.features, params.spatial_weight), params.get_features(image, context)
