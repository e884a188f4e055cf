from dataclasses import replace

import numpy as np

import segstudio
from segstudio.engine.explain.feature_space import compute_feature_space
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.methods.sam import SamParams
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import load_sample_pixels


def test_features_of_nuclei_are_the_channel_that_it_segmented():
    y, x = np.mgrid[:96, :96]
    nuclei = np.where(np.hypot(x % 32 - 16, y % 32 - 16) < 9, 255, 0)
    pixels = np.dstack([x, nuclei]).astype(np.uint8)
    image = segstudio.Image(pixels, separate_channels=True, stored_channel_names=("GFP", "DAPI"))
    working_result = WorkingResult.from_result(segstudio.segment(image, "nuclei"), RunContext())
    space = compute_feature_space(working_result, RunContext())
    assert space.names == ["DAPI"]
    assert np.array_equal(space.planes, nuclei[None])


def test_features_of_segment_anything_are_the_colours():
    pixels = load_sample_pixels(step=8)
    working_result = WorkingResult.from_result(segstudio.segment(pixels, "kmeans"), RunContext())
    space = compute_feature_space(replace(working_result, params=SamParams()), RunContext())
    assert np.array_equal(space.planes, pixels.transpose(2, 0, 1))
