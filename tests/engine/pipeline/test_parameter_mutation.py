import numpy as np
import pytest

from segstudio.core.image import Image
from segstudio.engine.pipeline.parameter_mutation import mutate_parameters
from segstudio.engine.registry.methods import METHODS
from tests.sample_images import load_sample_pixels


@pytest.mark.parametrize("name", METHODS)
def test_mutate_parameters_stays_valid_and_preserves_channels(name):
    method = METHODS[name]
    image = Image(load_sample_pixels())
    rng = np.random.default_rng(0)
    overrides = {"channels": "1"}
    distinct_overrides = set()
    for _ in range(200):
        overrides = mutate_parameters(method, overrides, image, rng)
        assert method.resolve_params(overrides, image.area).channels == "1"
        distinct_overrides.add(str(overrides))
    assert len(distinct_overrides) > 2


@pytest.mark.parametrize("level", ["balanced", "over"])
def test_mutate_parameters_sets_at_most_two_parameters_that_differ_from_the_level(level):
    method = METHODS["felzenszwalb"]
    image = Image(load_sample_pixels())
    defaults = method.resolve_params({"level": level}, image.area)
    rng = np.random.default_rng(0)
    change_counts = set()
    for _ in range(200):
        changes = mutate_parameters(method, {"level": level}, image, rng)
        assert changes.pop("level") == level
        assert all(value != getattr(defaults, name) for name, value in changes.items())
        change_counts.add(len(changes))
    assert {1, 2} <= change_counts <= {0, 1, 2}
