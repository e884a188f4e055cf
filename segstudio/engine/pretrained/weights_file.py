"""A published weights file, with the graphs that are bound to it and their cached outputs."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bytes, Floats
from segstudio.engine.pretrained.graph import Graph
from segstudio.engine.runtime.array_cache import ArrayCache
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext

_graph_cache = WorkCache(5 * 2**28)


class WeightsFile(NamedTuple):
    """The safetensors file at `path`. Its methods raise ModelError if it is damaged or does not fit a graph."""

    path: Path
    stamp: tuple[int, int]
    """Its size and modification time, so that a replaced file has its own cache entries."""

    @classmethod
    def from_path(cls, path: Path) -> WeightsFile:
        status = path.stat()
        return cls(path.absolute(), (status.st_size, status.st_mtime_ns))

    def load_graph(self, graph_path: Path, context: RunContext) -> Graph:
        """Return the weightless graph at `graph_path` with these weights. The whole process shares it."""
        return _graph_cache.get_or_compute(
            (self, graph_path),
            lambda: Graph.from_weightless_graph(graph_path, self.path, context.thread_count),
            lambda graph: graph.weight_bytes,
            context.check_cancelled,
        )

    def encode_colours(self, graph_path: Path, colours: Bytes, cache: ArrayCache, context: RunContext) -> list[Floats]:
        """Return the outputs of the encoder at `graph_path` for `colours`, from `cache` if they are there."""

        def run_encoder() -> list[Array]:
            outputs = self.load_graph(graph_path, context).run({"colours": colours}, context)
            return [output.astype(np.float16) for output in outputs]

        key = hashlib.sha256(repr(self).encode() + graph_path.read_bytes() + colours.tobytes()).hexdigest()
        # New outputs are rounded like stored ones, so that results do not depend on the cache.
        return [array.astype(np.float32) for array in cache.get_or_compute(key, run_encoder)]
