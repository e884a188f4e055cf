"""The `grouping` method: each factor alone on each factor's stimuli, and joins behind occluders in photographs."""

import numpy as np
from skimage.measure import label, regionprops
from sklearn.metrics import adjusted_rand_score

import segstudio
from benchmarks.grouping_occlusion import (
    iterate_pole_cases,
    iterate_video_cases,
    print_join_rates,
    print_neighbour_join_rates,
)
from benchmarks.grouping_stimuli import KINDS, create_varied_stimulus
from segstudio.engine.grouping.stimuli import FACTORS, create_stimulus
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext

_STIMULUS_COUNT = 20
_COLUMNS = (*FACTORS, "all")


def score_stimulus(stimulus, factors):
    """Return for each of `factors` the adjusted Rand index over the connected elements, without the background."""
    image, *next_frames = map(segstudio.Image, stimulus.frames)
    image = image.link_next_frame(next_frames[0]) if next_frames else image
    context = RunContext(cache=WorkCache(2**28))
    pixel_indices = [tuple(region.coords.T) for region in regionprops(label(stimulus.labels)) if region.area >= 10]
    expected = [stimulus.labels[indices][0] for indices in pixel_indices]
    results = (
        run_method(image, METHODS["grouping"], {"factor": factor, "regions": stimulus.region_count}, context)
        for factor in factors
    )
    return [
        adjusted_rand_score(expected, [np.bincount(result.labels[indices]).argmax() for indices in pixel_indices])
        for result in results
    ]


def print_factor_table(create, names, stimulus_count=_STIMULUS_COUNT):
    print(f"{'stimulus':<20}" + "".join(f"{factor:>14}" for factor in _COLUMNS))
    for name in names:
        scores = np.mean([score_stimulus(create(name, seed), _COLUMNS) for seed in range(stimulus_count)], axis=0)
        print(f"{name:<20}" + "".join(f"{score:>14.2f}" for score in scores), flush=True)


def run_benchmark():
    print_factor_table(create_stimulus, FACTORS)
    print_factor_table(create_varied_stimulus, KINDS)
    print_join_rates("data/cutout with a painted pole", iterate_pole_cases(slice(None)))
    print_join_rates("bmx-trees", iterate_video_cases())
    print_neighbour_join_rates()
