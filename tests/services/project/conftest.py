import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def image_directory(tmp_path):
    """A directory with two 30 × 20 images, one of them in a subdirectory."""
    (tmp_path / "photos" / "sub").mkdir(parents=True)
    for seed, name in enumerate(("a.png", "sub/b.png")):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (20, 30), np.uint8)).save(
            tmp_path / "photos" / name
        )
    return tmp_path / "photos"
