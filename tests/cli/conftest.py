"""Fixtures for the command-line tests."""

import pytest
from PIL import Image

from tests.sample_images import load_sample_pixels


@pytest.fixture
def cli(cli):
    """Extend the root `cli` fixture with an image, a.png, in the working directory."""
    Image.fromarray(load_sample_pixels(step=4)).save("a.png")
    return cli
