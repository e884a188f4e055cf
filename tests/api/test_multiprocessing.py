"""Results and errors of the public API can be pickled between processes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import segstudio
from segstudio.engine.registry.methods import METHODS
from tests.sample_images import load_sample_pixels


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


def test_segmentation_of_every_method_returns_from_a_worker_process(process_pool):
    for method in METHODS:
        result = process_pool.submit(segstudio.segment, load_sample_pixels(), method).result()
        expected = segstudio.segment(load_sample_pixels(), method)
        assert np.array_equal(result.labels, expected.labels)
        assert not result.labels.flags.writeable
        assert (result.method, result.parameters) == (expected.method, expected.parameters)
        assert np.array_equal(result.stats()["area"], expected.stats()["area"])
        if expected.tree:
            assert np.array_equal(result.cut(regions=3).labels, expected.cut(regions=3).labels)


def test_error_returns_from_a_worker_process(process_pool):
    with pytest.raises(segstudio.ParameterError, match="Unknown method 'slik'"):
        process_pool.submit(segstudio.segment, load_sample_pixels(), "slik").result()
