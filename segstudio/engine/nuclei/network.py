"""Loading and running the nucleus network."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from segstudio import paths
from segstudio.core.arrays import Floats
from segstudio.core.errors import ModelError
from segstudio.core.parameters import StampedPath
from segstudio.engine.pretrained.graph import Graph
from segstudio.engine.runtime.context import RunContext

WORKING_DIAMETER = 22
"""The diameter of a typical nucleus, in the pixels of the network's input."""
INPUT_NAME = "plane"

_SIDE_MULTIPLE = 16
_MAX_MODEL_BYTES = 2**30


class NucleusNetwork:
    """The ONNX model at `path`, with the input (1, 1, H, W) and the output (1, 4, H, W)."""

    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > _MAX_MODEL_BYTES:
                raise ValueError(f"it is larger than {_MAX_MODEL_BYTES:,} bytes")
            context = RunContext()
            self._graph = Graph(path.read_bytes(), context.thread_count)
            shape = self.predict_maps(np.zeros((2 * _SIDE_MULTIPLE, _SIDE_MULTIPLE), np.float32), context).shape
            if shape != (4, 2 * _SIDE_MULTIPLE, _SIDE_MULTIPLE):
                raise ValueError(f"its output for a plane of 32 × 16 pixels has shape {shape}")
        except Exception as error:  # onnxruntime's errors have no common base class.
            raise ModelError(
                f"{path} cannot be used as a nucleus model: {error}. It must be an ONNX file with the input "
                f"{INPUT_NAME!r} of shape (1, 1, H, W), and an output of shape (1, 4, H, W)."
            ) from error

    def predict_maps(self, plane: Floats, context: RunContext) -> Floats:
        """Return (4, H, W) for `plane` (H, W), in which the background is near 0 and bright nuclei are near 1.

        The maps are the logit of being in a nucleus, the logit of being in one but not on its outline, and the x and y
        offsets in pixels to its centroid.
        """
        height, width = plane.shape
        padded = cv2.copyMakeBorder(plane, 0, -height % _SIDE_MULTIPLE, 0, -width % _SIDE_MULTIPLE, cv2.BORDER_REFLECT)
        return self._graph.run({INPUT_NAME: padded[None, None]}, context)[0][0, :, :height, :width]


@lru_cache(maxsize=2)
def load_network(path: StampedPath | None) -> NucleusNetwork:
    """Return the network at `path`, or the built-in one if that is None. Raise ModelError if it is unusable."""
    return NucleusNetwork(Path(path) if path else paths.get_resource_path("nuclei.onnx"))
