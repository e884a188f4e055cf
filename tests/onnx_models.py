"""Tiny ONNX models that stand for a user's own."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def save_graph(path, nodes, inputs, outputs, metadata=None, initializers=()):
    """Write a graph to `path`. `inputs` and `outputs` map each name to its element type and shape."""
    input_infos, output_infos = (
        [helper.make_tensor_value_info(name, *spec) for name, spec in specs.items()] for specs in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "test", input_infos, output_infos, initializers)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, {key: str(value) for key, value in (metadata or {}).items()})
    path.write_bytes(model.SerializeToString())
    return path


def save_constant_model(path, arrays, metadata=None, input_shape=(1, 3, 64, 64), input_type=TensorProto.FLOAT):
    """Write a model whose outputs are `arrays` for every image."""
    names = [f"output{index}" for index in range(len(arrays))]
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
        for name, array in zip(names, arrays, strict=True)
    ]
    outputs = {
        name: (helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in zip(names, arrays, strict=True)
    }
    return save_graph(path, nodes, {"images": (input_type, input_shape)}, outputs, metadata)


def save_pixelwise_model(path, weights, biases, activation="Identity", metadata=None, shape=("height", "width")):
    """Write a semantic model whose logits are `weights` (classes, channels) times a pixel's values, plus `biases`."""
    weights = np.array(weights, np.float32)[..., None, None]
    initializers = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.array(biases, np.float32), "b")]
    attributes = {"Softmax": {"axis": 1}, "ArgMax": {"axis": 1, "keepdims": 0}}.get(activation, {})
    nodes = [
        helper.make_node("Conv", ["images", "w", "b"], ["logits"]),
        helper.make_node(activation, ["logits"], ["output"], **attributes),
    ]
    inputs = {"images": (TensorProto.FLOAT, (1, weights.shape[1], *shape))}
    outputs = {"output": (TensorProto.INT64 if activation == "ArgMax" else TensorProto.FLOAT, None)}
    return save_graph(path, nodes, inputs, outputs, metadata, initializers)
