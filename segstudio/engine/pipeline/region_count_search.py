"""Searching for the parameters at which a method produces a target number of regions."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from segstudio.core.image import Image
from segstudio.core.parameters import Number
from segstudio.engine.pipeline.method import LEVELS, Method
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.runtime.context import RunContext

TOLERANCE = 0.1

_MAX_RUNS = 40
_BISECTION_STEPS = 7
Settings = dict[str, Any]


def is_count_matched(region_count: int, target_count: int) -> bool:
    """Return whether `region_count` is within the fraction TOLERANCE of `target_count`."""
    return abs(region_count - target_count) <= TOLERANCE * target_count


def limit_inherited_count(method: Method[Any], region_count: int) -> int:
    """Return the target count for `method` when it is compared with another method's `region_count` regions.

    A cluster may be in many pieces, so a large number of clusters is not comparable with as many regions. A clustering
    method is therefore limited to the `clusters` of its level "over".
    """
    if method.granularity.name != "clusters":
        return region_count
    return min(region_count, int(method.resolve_params({"level": "over"}).clusters))


def match_region_count(
    image: Image, method: Method[Any], overrides: Settings, target_count: int, context: RunContext
) -> Settings:
    """Return `overrides` with parameters that give `target_count` regions within TOLERANCE, or the nearest found."""
    granularity = method.granularity
    assert isinstance(granularity.kind, Number)
    counts: dict[tuple[Any, ...], int] = {}

    def count_regions(settings: Mapping[str, Any]) -> int:
        key = tuple(settings.items())
        if key not in counts:
            progress = 1 - 0.8 ** len(counts)
            counts[key] = run_method(
                image, method, overrides | dict(settings), context.create_subcontext(progress, progress)
            ).count
        return counts[key]

    if method.builds_tree or granularity.name == "clusters":
        return overrides | {granularity.name: granularity.kind.round_to_valid(target_count)}
    for settings in _generate_candidates(image, method, overrides, target_count, count_regions):
        if is_count_matched(count_regions(settings), target_count) or len(counts) >= _MAX_RUNS:
            break
    return overrides | dict(min(counts, key=lambda key: abs(counts[key] - target_count)))


def _generate_candidates(
    image: Image, method: Method[Any], overrides: Settings, target_count: int, count_regions: Callable[[Settings], int]
) -> Iterator[Settings]:
    """Yield settings by bisection along the line through the method's presets, in log space.

    The region count is neither continuous nor monotonic along that line, so it can skip `target_count`. Later rounds
    therefore add a random offset to the line.
    """
    numeric_names = {name for name, parameter in method.parameters.items() if isinstance(parameter.kind, Number)}
    preset_names = {name for preset in method.presets.values() for name in preset} & numeric_names
    # SLIC's region count is quantised by its seed grid. Only a change of compactness gives the counts in between.
    names = sorted(preset_names | ({"compactness"} & numeric_names))
    offset_sigmas = np.array([0.15 if name in preset_names else 1.2 for name in names])
    kinds: dict[str, Any] = {name: method.parameters[name].kind for name in names}
    presets = [
        method.resolve_params(overrides | dict.fromkeys(preset_names) | {"level": level}, image.area)
        for level in LEVELS
    ]
    over, balanced, under = np.log([[max(getattr(preset, name) or 0, 1e-3) for name in names] for preset in presets])
    rng = np.random.default_rng(0)

    def interpolate_settings(coarseness: float, offset: Any) -> Settings:
        log_values = balanced + abs(coarseness) * ((under if coarseness > 0 else over) - balanced) + offset
        values = {
            name: kinds[name].round_to_valid(math.exp(value)) for name, value in zip(names, log_values, strict=True)
        }
        return {name: value for name, value in values.items() if name in preset_names or offset.any()}

    low = -3.0
    high = 3.0
    midpoint = 0.0
    offset = np.zeros(len(names))
    for _ in range(_MAX_RUNS):
        for _ in range(_BISECTION_STEPS):
            yield (settings := interpolate_settings(midpoint, offset))
            low, high = (midpoint, high) if count_regions(settings) > target_count else (low, midpoint)
            midpoint = (low + high) / 2
        low = midpoint - 0.4
        high = midpoint + 0.4
        offset = rng.normal(0, offset_sigmas)
