"""A graph runs on the number of threads that its context allows."""

import numpy as np
import onnxruntime

from segstudio.engine.pretrained.graph import Graph
from segstudio.engine.runtime.context import RunContext
from tests.onnx_models import save_pixelwise_model


def test_run_uses_thread_count_of_context(tmp_path, monkeypatch):
    thread_counts, run_session = [], onnxruntime.InferenceSession.run

    def record_run(session, *arguments):
        thread_counts.append(session.get_session_options().intra_op_num_threads)
        return run_session(session, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", record_run)
    monkeypatch.setattr("segstudio.engine.pretrained.graph.get_core_count", lambda: 4)
    graph = Graph(save_pixelwise_model(tmp_path / "a.onnx", [[2]], [1]), 4)
    for thread_count in (1, 3, 1, 8):
        [output] = graph.run({"images": np.ones((1, 1, 1, 1), np.float32)}, RunContext(thread_count=thread_count))
        assert output.item() == 3
    assert thread_counts == [1, 3, 1, 4]
