import numpy as np
import pytest

import segstudio
from segstudio.engine.registry.methods import METHODS

PIXELS = np.zeros((4, 4), np.uint8)


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("slik", {}, "Did you mean 'slic'"),
        ("slic", {"region": 4}, "Did you mean 'regions'"),
        ("slic", {"regions": 0}, "regions must be a whole number from 1 to 1,000,000, not 0"),
        ("slic", {"regions": 2.5}, "whole number"),
        ("slic", {"regions": True}, "whole number"),
        ("slic", {"compactness": float("nan")}, "compactness must be a number"),
        ("slic", {"compactness": "firm"}, "not firm"),
        ("slic", {"features": "lab+textures"}, "Did you mean 'texture'"),
        ("slic", {"features": ""}, "Unknown features"),
        ("slic", {"resolution": -1}, "auto, full or a number"),
        ("slic", {"level": "medium"}, "over, balanced, under"),
        ("slic", {"distance": "cosine"}, "Unknown slic parameter 'distance'"),
    ],
)
def test_segment_error_names_invalid_parameter(method, parameters, message):
    with pytest.raises(segstudio.ParameterError, match=message):
        segstudio.segment(PIXELS, method, **parameters)


def test_validate_accepts_text_and_numpy_values():
    overrides = {"regions": np.int64(9), "compactness": "2.5", "features": " LAB + texture+lab", "resolution": "0.5"}
    expected = {"regions": 9, "compactness": 2.5, "features": "lab+texture", "resolution": 0.5}
    assert METHODS["slic"].validate_overrides(overrides) == expected


def test_resolve_prefers_overrides_to_level_preset():
    params = METHODS["felzenszwalb"].resolve_params({"level": "over", "scale": 7})
    assert (params.scale, params.min_size) == (7, 60)


def test_resolve_scales_only_unset_sizes_with_image_area():
    params = METHODS["felzenszwalb"].resolve_params({"sigma": 1}, 100 * 481 * 321)
    assert (params.sigma, params.min_size, params.scale) == (1, 23_900, 4000)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize("area", [1, 154_401, 250_000_000])
def test_resolve_is_idempotent(method, area):
    params = method.resolve_params({}, area)
    assert method.resolve_params(vars(params), area) == params
