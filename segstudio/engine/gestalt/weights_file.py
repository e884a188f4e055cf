"""Reading and writing Gestalt model files, which are .npz archives of plain arrays."""

import io
import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from segstudio import paths
from segstudio.core.errors import ModelError
from segstudio.core.parameters import StampedPath
from segstudio.core.safe_archives import read_npz_arrays
from segstudio.core.safe_reading import NotRegularFileError, open_regular_file
from segstudio.engine.gestalt.boundary_network import BOUNDARY_LAYERS, predict_boundary_logits
from segstudio.engine.gestalt.merge_classifier import ENSEMBLE_SIZE, get_member_layer_shapes
from segstudio.engine.nn.network import ForwardPass, Weights, copy_aligned, get_weight_shapes
from segstudio.engine.runtime.context import RunContext

FORMAT_VERSION = 1

_VERSION_KEY = "segstudio_gestalt_version"
_WEIGHT_SHAPES = {
    name: shape
    for layers in (BOUNDARY_LAYERS, *map(get_member_layer_shapes, range(ENSEMBLE_SIZE)))
    for name, shape in get_weight_shapes(layers).items()
}
_MAX_BYTES = 8 * sum(map(math.prod, _WEIGHT_SHAPES.values()))
# Trained weights have magnitudes of up to about 10, and logits of some tens.
_MAX_WEIGHT, _MAX_LOGIT = 1e4, 1e9


def serialise_model(weights: Weights) -> bytes:
    """Return the contents of a model file that holds `weights` and FORMAT_VERSION."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **{_VERSION_KEY: np.array(FORMAT_VERSION)}, **dict(sorted(weights.items())))
    return archive.getvalue()


@lru_cache(maxsize=8)
def load_model(file_name: StampedPath | None) -> Weights:
    """Return the weights in the model file `file_name`, or those of the built-in model if it is None.

    Raise ModelError if the file is unreadable, corrupt or of another format version.
    """
    path = paths.get_resource_path("gestalt.npz") if file_name is None else Path(file_name)
    try:
        weights = _read_weights(path)
        if file_name is not None and _has_overflowing_logits(weights):
            raise ValueError
        return weights
    except NotRegularFileError:
        reason = "The path is not a file. Choose a model written by `segstudio train`."
    except OSError as error:
        reason = f"{error.strerror}. Check its name and folder."
    except ModelError as error:
        reason = str(error)
    except Exception:  # zipfile and numpy raise many exception types for a corrupt file.
        reason = "The file is damaged, or was not written by `segstudio train`."
    raise ModelError(f"Cannot use the model {path}. {reason}")


def _read_weights(path: Path) -> Weights:
    with open_regular_file(path) as file:
        arrays = read_npz_arrays(file, _MAX_BYTES)
    if (version := int(arrays[_VERSION_KEY])) != FORMAT_VERSION:
        raise ModelError(
            f"The file has format {version}, but this SegStudio reads format {FORMAT_VERSION}. Update SegStudio."
        )
    for name, shape in _WEIGHT_SHAPES.items():
        if arrays[name].shape != shape or not (np.abs(arrays[name].astype(float)) <= _MAX_WEIGHT).all():
            raise ValueError
    return {name: copy_aligned(arrays[name]) for name in _WEIGHT_SHAPES}


def _has_overflowing_logits(weights: Weights) -> bool:
    """Return whether the boundary logits of a noise image exceed _MAX_LOGIT or are NaN.

    Weights that are each below _MAX_WEIGHT can still overflow when multiplied through the layers.
    """
    noise = np.random.default_rng(0).uniform(-100, 100, (3, 64, 64)).astype(np.float32)
    return not (np.abs(predict_boundary_logits(noise, ForwardPass(weights, RunContext())).values) < _MAX_LOGIT).all()
