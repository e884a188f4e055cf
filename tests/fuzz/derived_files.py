"""Building and reading models, cached encodings, slide counts and salvaged projects, for the fuzz targets."""

from unittest.mock import patch

import numpy as np

import segstudio
from segstudio.engine.runtime.array_cache import ArrayCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.user_models.loading import load_user_model
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.slide.slide_count import find_slide_count, read_counted_objects
from tests.fake_tracker import create_frames
from tests.fuzz import mutations
from tests.onnx_models import save_constant_model, save_pixelwise_model
from tests.slide_files import write_slide

_CACHED_ARRAYS = [np.arange(6000, dtype=np.int16).reshape(60, 100), np.ones((2, 3), np.float16)]
_ZIP_DIRECTORY_BYTES = 300


def corrupt_head_or_tail(random, directory):
    """Mutate the bytes of a file in `files/`, near its start or else near its end, where many formats have an index."""
    path = random.choice(sorted(path for path in directory.glob("files/**/[!.]*") if path.is_file()))
    content = path.read_bytes()
    start = max(len(content) - random.choice((len(content), _ZIP_DIRECTORY_BYTES, 4000)), 0)
    path.write_bytes(content[:start] + mutations.mutate_bytes(random, content[start:]))


def build_semantic_model(directory):
    metadata = {"names": {0: "background", 1: "bee"}, "mean": [0.5] * 3, "std": 0.25}
    save_pixelwise_model(directory / "files/a.onnx", [[0, 0, 0], [3, 3, 3]], [0, -1], "Softmax", metadata)


def build_yolo_model(directory):
    detections = np.zeros((1, 8, 21), np.float32)
    detections[0, :, :2] = np.transpose([[20, 20, 16, 16, 0.9, 0, 1, 1], [40, 30, 9, 12, 0, 0.8, 1, 0]])
    metadata = {"task": "segment", "names": {0: "bee", 1: "ant"}}
    save_constant_model(directory / "files/a.onnx", [detections, np.ones((1, 2, 4, 4), np.float32)], metadata)


def run_user_model(directory):
    image, model = segstudio.open_image(directory / "photos/a.png"), load_user_model(directory / "files/a.onnx")
    for suggestion in model.suggest_objects(image, RunContext()):
        left, top, right, bottom = suggestion.mask.box
        assert 0 <= left < right <= image.width
        assert 0 <= top < bottom <= image.height
        assert 0 <= suggestion.score <= 1
        assert model.class_names[suggestion.class_id]


def read_cached_arrays(directory):
    """Assert that the cache in `files/` gives the right arrays, whether it reads or recomputes them."""
    with patch("segstudio.engine.runtime.array_cache.get_cache_directory", lambda: directory):
        arrays = ArrayCache("files", 50_000).get_or_compute("a", lambda: _CACHED_ARRAYS)
    for array, expected in zip(arrays, _CACHED_ARRAYS, strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


def build_slide_count(directory):
    write_slide(directory / "photos/slide.tif", create_frames(1)[0])
    segstudio.count_slide(directory / "photos/slide.tif", directory / "files", "watershed", formats=(), jobs=1)


def read_slide_count(directory):
    slide_count = find_slide_count(directory / "files", open_plane(directory / "photos/slide.tif", 0))
    batch, class_indices = read_counted_objects(directory / "files", slide_count, RunContext())
    assert len(batch.lengths) == len(class_indices) == slide_count.count
    assert repr(slide_count)
