"""The `Method` declaration, and the parameters that methods share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from segstudio.core.arrays import Array, Floats
from segstudio.core.image import Image
from segstudio.core.merge_tree import MergeTree
from segstudio.core.parameters import (
    Channels,
    Choice,
    ChoiceOrNumber,
    Combination,
    Number,
    Parameter,
    collect_parameters,
    param,
    parse_parameter_values,
)
from segstudio.core.partition import Partition
from segstudio.engine.features.channel_selection import select_channels
from segstudio.engine.features.spaces import (
    DISTANCE_DESCRIPTIONS,
    FEATURE_DESCRIPTIONS,
    compute_features,
    count_features,
)
from segstudio.engine.pipeline.tile_segmenter import TileSegmenter
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.runtime.context import RunContext

LEVELS = {
    "over": "Many small regions: each lies within one object.",
    "balanced": "About one region for each object.",
    "under": "A few large regions: several objects share one.",
}
RESOLUTIONS = {"auto": "Reduce large images, then snap to the full-size edges.", "full": "Never reduce."}
SEED = Number(0, 2**32 - 1, is_integer=True)

REFERENCE_AREA = 481 * 321
"""Presets and defaults are stated for a photograph of this many pixels."""


type ExplainPageId = Literal[
    "affinities",
    "affinity_matrix",
    "cues",
    "density",
    "eigenvectors",
    "embedding",
    "energy",
    "graph",
    "iterations",
    "merge_rule",
    "merge_tree",
    "mode_seeking",
    "splits",
]


def create_features_field(default: str) -> Any:
    """Return the dataclass field for the parameter `features`."""
    kind = Combination(FEATURE_DESCRIPTIONS)
    return param(default, kind, "Features", "The values that are compared to decide whether pixels are similar.")


def create_sigma_field(default: float) -> Any:
    """Return the dataclass field for the parameter `sigma`."""
    kind = Number(0, 200, log=True, unit="px", length_power=1)
    return param(default, kind, "Blur", "Smooth the image first, to suppress noise and fine texture.", advanced=True)


def create_distance_field() -> Any:
    """Return the dataclass field for the parameter `distance`."""
    return param(
        "euclidean",
        Choice(DISTANCE_DESCRIPTIONS),
        "Distance",
        "How the difference in features is measured.",
        advanced=True,
    )


@dataclass(frozen=True)
class CommonParams:
    """The parameters of every method. The runner applies `level`, `resolution` and `channels`."""

    level: str = param("balanced", Choice(LEVELS), "Level", "A preset for the parameters that you leave unset.")
    sigma: float = create_sigma_field(0.0)
    resolution: str | float = param(
        "auto",
        ChoiceOrNumber(Choice(RESOLUTIONS), Number(0.001, 250, unit="megapixels")),
        "Resolution",
        "The size at which the method works. The result always has the image's full size.",
        advanced=True,
    )
    channels: str | None = param(
        None, Channels(), "Channels", "The channels that the method uses. If unset, it uses all of them.", advanced=True
    )
    seed: int = param(
        0,
        SEED,
        "Seed",
        "Fixes any random choices: the same seed gives the same result.",
        advanced=True,
    )

    @property
    def uses_next_frame(self) -> bool:
        """Whether the result depends on the image's next frame."""
        return "motion" in str(getattr(self, "features", "")).split("+")

    def count_features(self, image: Image) -> int:
        """Return the number of features per pixel that the method computes for `image`."""
        return count_features(image, "lab", 0)

    def select_channels(self, image: Image, context: RunContext) -> Image:
        """Return `image` with only the channels that the parameter `channels` names."""
        if (channels := self.channels) is None:
            return image
        select = partial(select_channels, image, channels, context)
        return context.get_or_compute(
            ("channels", image, channels), select, lambda selected_image: selected_image.pixels.nbytes
        )


@dataclass(frozen=True)
class FeatureParams(CommonParams):
    """The parameters of a method that works on a choice of per-pixel features."""

    features: str = create_features_field("lab")
    spatial_weight: float = param(
        0.0,
        Number(0, 1000, log=True),
        "Spatial weight",
        "Adds position to the features, so that nearby pixels are more similar. At 1 it weighs as much as lightness.",
        advanced=True,
    )

    def count_features(self, image: Image) -> int:
        return count_features(image, self.features, self.spatial_weight)

    def get_features(self, image: Image, context: RunContext) -> Floats:
        """Return (F, H, W) float32 features of `image`, blurred by `sigma`. They are cached, so never modify them."""
        settings = self.features, self.spatial_weight, self.sigma
        return context.get_or_compute(
            ("features", image, settings),
            lambda: compute_features(image, *settings, context),
            lambda planes: planes.nbytes,
        )


class ResourceEstimate(NamedTuple):
    """The working size and the memory that a method needs."""

    auto_megapixels: float
    """The size at which the method works when `resolution` is "auto"."""
    bytes_per_pixel: float
    """Its peak memory at the working size, apart from the features."""
    is_tiled: bool = False
    """Whether the method works in tiles of about `auto_megapixels`. If `resolution` is "auto", it then receives the
    full image and chooses its own scale. `bytes_per_pixel` applies to one tile for each thread."""


@dataclass(frozen=True, eq=False)
class Method[Params: CommonParams]:
    """A segmentation method: its parameters, the function that runs it, and how the interfaces present it."""

    name: str
    """The identifier in Python, on the command line and in stored files."""
    title: str
    summary: str
    params_type: type[Params]
    """A frozen dataclass whose fields come from `param`. Exactly one of them has `granularity=True`."""
    run: Callable[[Image, Params, RunContext], Partition | Array]
    """Segments the image at its working size. It may return (H, W) integer labels, in which 0 is background."""
    presets: Mapping[str, Mapping[str, Any]]
    """For the levels "over" and "under", the values that differ from the dataclass's defaults."""
    estimate_resources: Callable[[Params], ResourceEstimate] = lambda _: ResourceEstimate(2.0, 100)
    get_max_regions: Callable[[Params, int], int] | None = None
    """Returns the largest region count that the merge tree can be cut at, from the parameters and the image's area.
    Set it only if `run` returns a complete merge tree, which the runner cuts at the parameter `regions`."""
    choose_region_count: Callable[[MergeTree, Params], int] | None = None
    """Returns the region count at which the parameter `threshold` cuts the tree when `regions` is unset."""
    finds_sparse_objects: bool = False
    """Whether the runner widens the intensity range to objects that are so few that normalisation clips them."""
    create_tile_segmenter: Callable[[Image, Params, RunContext], TileSegmenter | None] | None = None
    """Calibrates the method on a sample of a slide, or returns None if that has no object. If set, it counts slides."""
    is_random: bool = False
    """Whether the seed changes its result."""
    hidden_parameters: tuple[str, ...] = ()
    """Inherited parameters that mean nothing for this method. They stay valid, but the window does not offer them."""
    scaling_exponents: Mapping[str, float] = field(default_factory=dict)
    """By parameter name, the power of the image's side that scales its preset value. The default is `length_power`."""
    adjust_params: Callable[[Params, Mapping[str, Any]], Params] | None = None
    """Returns the parameters with the unset ones adjusted to the overrides, which are its second argument."""
    revised_defaults: tuple[str, ...] = ()
    """The parameters that a recipe must set to give the result that it gave in an earlier release. Stored results of a
    recipe that leaves one unset are not those of today's defaults."""
    explain_pages: tuple[ExplainPageId, ...] = ()
    """The pages of the Explain panel, besides those that every method has."""
    is_plugin: bool = False
    """Set by the registry. The output of such a method is validated before any kernel reads it."""
    model: ModelSpec | None = None
    """The published model that the method needs, if any. The caller downloads it; a run never does."""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The declaration of each parameter, by name."""
        return collect_parameters(self.params_type)

    @property
    def builds_tree(self) -> bool:
        """Whether the result has a merge tree that can be cut again without a new run."""
        return self.get_max_regions is not None

    @property
    def granularity(self) -> Parameter:
        """The parameter that controls the number of regions."""
        return next(parameter for parameter in self.parameters.values() if parameter.granularity)

    def is_parameter_relevant(self, name: str) -> bool:
        """Return whether the window offers the parameter `name`."""
        return name not in self.hidden_parameters and (name != "seed" or self.is_random)

    def validate_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return `overrides` parsed, without None values. Raise ParameterError for an unknown name or a bad value."""
        return parse_parameter_values(self.parameters, overrides, self.name)

    def resolve_params(self, overrides: Mapping[str, Any], area: int = REFERENCE_AREA) -> Params:
        """Return all parameters for an image of `area` pixels: from `overrides`, or else the level's scaled preset."""
        overrides = self.validate_overrides(overrides)
        preset = self.params_type(**self.presets.get(overrides.get("level", "balanced"), {}))
        side_ratio = (area / REFERENCE_AREA) ** 0.5
        scaled_values: dict[str, Any] = {
            name: kind.round_to_valid(
                float(
                    f"{getattr(preset, name) * side_ratio ** self.scaling_exponents.get(name, kind.length_power):.3g}"
                )
            )
            for name, kind in self._get_size_parameters(preset).items()
        }
        params = replace(preset, **scaled_values | overrides)
        return self.adjust_params(params, overrides) if self.adjust_params else params

    def reset_cut_params(self, params: Any) -> Any:
        """Return `params` with the cut reset, so that runs that differ only in the cut of the tree compare equal."""
        params = replace(params, threshold=0.5) if self.choose_region_count else params
        return replace(params, regions=1, level="balanced") if self.builds_tree else params

    def scale_params(self, params: Params, side_ratio: float) -> Params:
        """Return `params` with lengths and areas converted to an image whose sides are scaled by `side_ratio`."""
        scaled_values: dict[str, Any] = {
            name: getattr(params, name) * side_ratio**kind.length_power
            for name, kind in self._get_size_parameters(params).items()
        }
        return replace(params, **scaled_values)

    def scale_chosen_values(self, values: Mapping[str, float | str], side_ratio: float) -> dict[str, float | str]:
        """Return chosen `values` for an image whose sides are scaled by `side_ratio`, rounded as they are displayed."""
        return {
            name: kind.round_to_valid(value * side_ratio**kind.length_power)
            if isinstance(kind := self.parameters[name].kind, Number) and not isinstance(value, str)
            else value
            for name, value in values.items()
        }

    def _get_size_parameters(self, params: Params) -> dict[str, Number]:
        """Return the kinds of the length and area parameters that are not None in `params`, by name."""
        kinds = {
            name: parameter.kind for name, parameter in self.parameters.items() if getattr(params, name) is not None
        }
        return {name: kind for name, kind in kinds.items() if isinstance(kind, Number) and kind.length_power}
