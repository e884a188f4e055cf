"""Loading a user's ONNX file, identifying its kind from a trial run, and running it."""

import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import ModelError
from segstudio.core.image import Image
from segstudio.engine.pretrained.graph import Graph, TensorSpec, convert_runtime_errors
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import Suggestion
from segstudio.engine.user_models.metadata import get_class_names_path, read_class_names
from segstudio.engine.user_models.model_input import ModelInput
from segstudio.engine.user_models.semantic_decoder import SemanticDecoder
from segstudio.engine.user_models.yolo_decoder import YoloDecoder

_MAX_FILE_BYTES = 2**31 - 1
"""The limit of a protocol buffer."""
_MAX_OUTPUT_VALUES = 2**28
_TRIAL_IMAGE_SHAPE = (256, 256)
_ULTRALYTICS_TASKS = ("detect", "segment", "semantic")
_OUTPUT_TYPES = {
    "float",
    "float16",
    "double",
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_CACHED_MODEL_COUNT = 2

_model_cache = WorkCache(_CACHED_MODEL_COUNT)


@dataclass(frozen=True, eq=False)
class UserModel:
    """A loaded ONNX model that suggests objects. Threads may share it, and another process loads `path` again."""

    path: Path
    fingerprint: str
    """Changes when the model's file, its weights file or its class names change."""
    _graph: Graph
    _input: ModelInput
    _decoder: YoloDecoder | SemanticDecoder
    _is_letterboxed: bool

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names that a suggestion's `class_id` indexes. Of an unnamed model's classes, many may never occur."""
        return self._decoder.class_names

    @property
    def needs_sam(self) -> bool:
        """Whether the model finds only boxes, so that `suggest_objects` needs the downloaded Segment Anything."""
        return self._decoder.needs_sam

    def suggest_objects(self, image: Image, context: RunContext) -> list[Suggestion]:
        """Return the objects in `image` by descending score. Raise ModelError if the model fails on it."""
        layout = self._input.compute_layout(image.shape, self._is_letterboxed)
        tensor = self._input.create_tensor(image, layout, self._is_letterboxed, context)
        with _prefix_errors(self.path):
            outputs = _run_graph(self._graph, tensor, context)
            return self._decoder.decode_outputs(outputs, image, layout, context.create_subcontext(0.2, 1))


def load_user_model(path: str | os.PathLike[str], context: RunContext | None = None) -> UserModel:
    """Return the model in the ONNX file at `path`. Raise ModelError if it is missing, damaged or unsupported.

    The model runs once on a blank image, so the GUI thread must not call this. The last two models stay loaded.
    """
    model_path, context = Path(path).absolute(), context or RunContext()
    with _prefix_errors(model_path):
        try:
            if not model_path.is_file():
                raise ModelError(f"there is no such file in {model_path.parent}.")
            if (byte_count := model_path.stat().st_size) > _MAX_FILE_BYTES:
                raise ModelError(f"it has {byte_count:,} bytes, and an ONNX file has at most {_MAX_FILE_BYTES:,}.")
            fingerprint = _compute_fingerprint(model_path)
        except OSError as error:
            raise ModelError(f"it cannot be read ({error.strerror}).") from error
        return _model_cache.get_or_compute(
            fingerprint, lambda: _load_model(model_path, fingerprint, context), lambda _: 1, context.check_cancelled
        )


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"The model {path.name} cannot be used: {error}") from error


def _compute_fingerprint(path: Path) -> str:
    """Return a hash of `path`, and of the size and time of the model's files, with exporters' names for the weights."""
    paths = path, get_class_names_path(path), *(path.with_name(path.name + suffix) for suffix in (".data", "_data"))
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in paths if file.is_file()]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def _load_model(path: Path, fingerprint: str, context: RunContext) -> UserModel:
    with convert_runtime_errors("it is damaged, or is not an ONNX model that onnxruntime can load"):
        graph = Graph(path, context.thread_count)
        inputs, outputs, metadata = graph.inputs, graph.outputs, graph.metadata
    model_input = ModelInput.from_specs(inputs, metadata)
    _check_outputs(outputs)
    task = _find_ultralytics_task(metadata, outputs[0])
    names = read_class_names(metadata, path)
    input_shape = model_input.compute_layout(_TRIAL_IMAGE_SHAPE, task is not None).input_shape
    arrays = _run_graph(graph, model_input.convert_colours(np.zeros((*input_shape, 3), np.uint8)), context)
    outputs = [output._replace(shape=array.shape) for output, array in zip(outputs, arrays, strict=True)]
    if outputs[0].shape[:1] != (1,):
        raise ModelError(f"output {outputs[0]} must start with a batch axis of length 1.")
    is_table = len(outputs[0].shape) == 3 and arrays[0].dtype.kind == "f" and outputs[0].shape[1:] != input_shape
    if task in ("detect", "segment") or (task is None and is_table):
        return UserModel(
            path, fingerprint, graph, model_input, YoloDecoder.from_outputs(outputs, names, task, input_shape), True
        )
    decoder = SemanticDecoder.from_output(outputs[0], names, model_input.is_channels_last)
    return UserModel(path, fingerprint, graph, model_input, decoder, task is not None)


def _check_outputs(outputs: Sequence[TensorSpec]) -> None:
    """Raise ModelError unless the declared `outputs` are numeric tensors of a bounded size."""
    if not outputs:
        raise ModelError("it has no output.")
    for output in outputs:
        if output.element_type not in _OUTPUT_TYPES:
            raise ModelError(f"output {output} must be a tensor of floats or integers.")
        if math.prod(length or 1 for length in output.shape) > _MAX_OUTPUT_VALUES:
            raise ModelError(f"output {output} has more than {_MAX_OUTPUT_VALUES:,} values.")


def _find_ultralytics_task(metadata: Mapping[str, str], output: TensorSpec) -> str | None:
    """Return the task in Ultralytics' `metadata`, or None for another exporter. Raise ModelError if unsupported."""
    task = metadata.get("task")
    if task not in _ULTRALYTICS_TASKS and metadata.get("author") != "Ultralytics":
        return None
    # RT-DETR's output has the shape of an end-to-end head, but other coordinates.
    if any("rtdetr" in metadata.get(key, "").lower().replace("-", "") for key in ("head", "description")):
        raise ModelError(f"output {output} is from RT-DETR. Export a YOLO detection or segmentation model.")
    if task not in (None, *_ULTRALYTICS_TASKS):
        raise ModelError(f"output {output} is for the task {task!r}; expected one of {', '.join(_ULTRALYTICS_TASKS)}.")
    return task


def _run_graph(graph: Graph, tensor: Array, context: RunContext) -> list[Array]:
    spec = graph.inputs[0]._replace(shape=tensor.shape)
    with convert_runtime_errors(f"it fails for input {spec}"):
        return graph.run({spec.name: tensor}, context)
