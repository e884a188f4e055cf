"""Exporting a torch module as a graph without weights, in the format that `engine/pretrained/graph.py` loads."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from segstudio.engine.pretrained.graph import GRAPH_MEMBER, WEIGHT_SHAPES_MEMBER

OPSET_VERSION = 21
_MAX_FOLDED_SIZE = 256
"""The largest constant, in elements, that is stored in the graph instead of being computed when it is loaded."""


def export_graph(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    path: Path,
    dynamic_axes: Mapping[str, Mapping[int, torch.export.Dim]] | None = None,
) -> None:
    """Write the graph of `module` for the example `inputs` to `path`.

    Each weight becomes an external initializer under its name in `module.state_dict()`, which must be its name in the
    published file. `dynamic_axes` maps an input's name to the axes whose lengths may vary.
    """
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=output_names,
        dynamic_shapes=dynamic_axes and tuple(dynamic_axes.get(name) for name in inputs),
        opset_version=OPSET_VERSION,
        optimize=False,
        verbose=False,
    )
    graph = program.model.graph
    # While the weights are inputs, the optimiser can neither fold nor rename them.
    weights = [graph.initializers.pop(name) for name in module.state_dict() if name in graph.initializers]
    for weight in weights:
        weight.const_value = None
    graph.inputs.extend(weights)
    onnxscript.optimizer.optimize(program.model, output_size_limit=_MAX_FOLDED_SIZE)
    weight_shapes = {weight.name: list(weight.shape) for weight in weights if weight.uses()}

    model = program.model_proto
    del model.graph.input[len(inputs) :]
    remove_metadata(model)
    for name, shape in weight_shapes.items():
        model.graph.initializer.add(
            name=name, dims=shape, data_type=onnx.TensorProto.FLOAT, data_location=onnx.TensorProto.EXTERNAL
        ).external_data.add(key="location", value="weights")
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (
            (GRAPH_MEMBER, model.SerializeToString()),
            (WEIGHT_SHAPES_MEMBER, json.dumps(weight_shapes)),
        ):
            # A ZipInfo has a fixed date, so equal graphs give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def remove_metadata(model: onnx.ModelProto) -> None:
    """Delete the inferred shapes of `model`, and its stack traces, which contain paths."""
    del model.graph.value_info[:]
    for item in (model, model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
        item.ClearField("metadata_props")
