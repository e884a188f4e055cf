"""Running ONNX graphs. A published model is a graph in the package, bound to the weights of its publisher's file."""

import json
import os
import re
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.errors import ModelError
from segstudio.core.process_setup import release_freed_memory
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import get_core_count

GRAPH_MEMBER, WEIGHT_SHAPES_MEMBER = "graph.onnx", "weight_shapes.json"
"""The members of a weightless graph's zip archive: the ONNX model, and the shape of each weight by name."""

_CPU_PROVIDER = "CPUExecutionProvider"
# In order of preference. An installed provider that is not listed, such as Azure's remote one, is never used.
_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")
_CANCEL_POLL_SECONDS = 0.02
_FATAL_LOG_LEVEL = 4
_MAX_CAUSE_LENGTH = 400


class TensorSpec(NamedTuple):
    """An input or output of a graph."""

    name: str
    element_type: str
    """ONNX's name, such as "float", "float16" or "int64"."""
    shape: tuple[int | None, ...]
    """None stands for a dynamic axis."""

    def __str__(self) -> str:
        lengths = ", ".join("dynamic" if length is None else str(length) for length in self.shape)
        return f"{self.name!r} ({self.element_type}, shape ({lengths}))"


class Graph:
    """The ONNX `model`, serialised or in a file, with the result of `read_weights` as its external initializers.

    It runs on the best installed execution provider, or on the CPU if that fails. Threads may share it. For a file,
    onnxruntime rejects external data outside the file's directory, also behind a symbolic link.

    A session's thread pool is fixed, so there is one for `thread_count`, and one for each other count that a run has.
    """

    def __init__(
        self, model: bytes | Path, thread_count: int, read_weights: Callable[[], Mapping[str, Floats]] = dict
    ) -> None:
        self._model, self._read_weights = model, read_weights
        self._sessions: dict[int, Any] = {}
        self._session_lock = threading.Lock()
        self.weight_bytes = 0
        self._first_session = self._get_session(thread_count)

    @classmethod
    def from_weightless_graph(cls, graph_path: Path, weights_path: Path, thread_count: int) -> Graph:
        """Return the graph in the archive at `graph_path`, with the weights of the safetensors file `weights_path`.

        Raise ModelError if that file is damaged, lacks a weight, or has one of another shape.
        """
        with zipfile.ZipFile(graph_path) as archive:
            model, shapes = archive.read(GRAPH_MEMBER), json.loads(archive.read(WEIGHT_SHAPES_MEMBER))
        return cls(model, thread_count, partial(_read_weights, weights_path, shapes))

    def _get_session(self, thread_count: int) -> Any:
        thread_count = min(thread_count, get_core_count())
        with self._session_lock:
            if thread_count not in self._sessions:
                self._sessions[thread_count] = self._create_session(thread_count)
                if self.weight_bytes:
                    release_freed_memory()  # Quantising the weights takes three times their size in temporary arrays.
            return self._sessions[thread_count]

    def _create_session(self, thread_count: int) -> Any:
        runtime, weights = _import_runtime(), self._read_weights()
        self.weight_bytes = sum(array.nbytes for array in weights.values())
        options = runtime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = _FATAL_LOG_LEVEL  # Every error is also raised.
        # Threads that spin while they wait would take the cores from the window and from other sessions.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The session copies these values, which must stay alive until it has.
        values = {name: runtime.OrtValue.ortvalue_from_numpy(array) for name, array in weights.items()}
        if values:
            options.add_external_initializers(list(values), list(values.values()))
        # Without a GPU, the fallback would only print an error and repeat the attempt.
        providers = [*get_gpu_providers(), _CPU_PROVIDER]
        return runtime.InferenceSession(self._model, options, providers, enable_fallback=len(providers) > 1)

    @property
    def inputs(self) -> list[TensorSpec]:
        return [_create_tensor_spec(argument) for argument in self._first_session.get_inputs()]

    @property
    def outputs(self) -> list[TensorSpec]:
        return [_create_tensor_spec(argument) for argument in self._first_session.get_outputs()]

    @property
    def metadata(self) -> dict[str, str]:
        """The model's `metadata_props`."""
        return dict(self._first_session.get_modelmeta().custom_metadata_map)

    def run(self, inputs: Mapping[str, Array], context: RunContext) -> list[Array]:
        """Return the graph's outputs for `inputs`. A cancellation takes effect after the operator that is running."""
        options = _import_runtime().RunOptions()
        options.log_severity_level = _FATAL_LOG_LEVEL
        finished = threading.Event()

        def terminate_if_cancelled() -> None:
            while not finished.wait(_CANCEL_POLL_SECONDS):
                options.terminate = context.cancel_event.is_set()

        threading.Thread(target=terminate_if_cancelled, daemon=True).start()
        try:
            return list(self._get_session(context.thread_count).run(None, inputs, options))
        finally:
            finished.set()
            context.check_cancelled()


@contextmanager
def convert_runtime_errors(prefix: str) -> Iterator[None]:
    """Raise an error of onnxruntime as a ModelError whose message starts with `prefix`."""
    try:
        yield
    except Exception as error:
        # Its error types have no common base class, and its bindings raise built-in types.
        if not (type(error).__module__.startswith("onnxruntime") or isinstance(error, RuntimeError | ValueError)):
            raise
        cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
        raise ModelError(f"{prefix}: {cause[:_MAX_CAUSE_LENGTH]}") from error


def get_gpu_providers() -> list[str]:
    """Return the names of the installed execution providers that use a GPU, the best first."""
    installed_providers = _import_runtime().get_available_providers()
    return [provider for provider in _GPU_PROVIDERS if provider in installed_providers]


@cache
def _import_runtime() -> ModuleType:
    """Import onnxruntime on first use, with its telemetry disabled."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _create_tensor_spec(argument: Any) -> TensorSpec:
    shape = tuple(length if isinstance(length, int) and length >= 0 else None for length in argument.shape)
    return TensorSpec(argument.name, re.sub(r"^tensor\((.*)\)$", r"\1", argument.type), shape)


def _read_weights(path: Path, shapes: Mapping[str, list[int]]) -> dict[str, Floats]:
    """Return the tensors that `shapes` names, from the safetensors file at `path`, as float32."""
    import ml_dtypes  # noqa: F401  # It registers bfloat16 with numpy.
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            weights = {name: np.asarray(file.get_tensor(name), np.float32) for name in shapes}
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path.name} cannot be read ({error})") from error
    for name, shape in shapes.items():
        if list(weights[name].shape) != shape:
            raise ModelError(f"{name} in {path.name} has shape {list(weights[name].shape)}, and not {shape}")
    return weights
