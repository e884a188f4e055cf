"""Convert a checkpoint to the `nuclei` method's ONNX model: python -m training.nuclei.export INPUT.pt OUTPUT.onnx."""

import argparse
from pathlib import Path

import onnx
import torch

from segstudio.engine.nuclei.network import INPUT_NAME
from training.graph_export import OPSET_VERSION, remove_metadata
from training.nuclei.network import NucleusNetwork


def export_network(checkpoint_path: Path, output_path: Path) -> None:
    """Write the network at `checkpoint_path` to `output_path`, for inputs whose sides are any multiples of 16."""
    weights = torch.load(checkpoint_path, "cpu", weights_only=True)
    widths = [len(weights[f"{name}.0.0.weight"]) for name in ("stem", "encoders.0", "encoders.1", "encoders.2")]
    network = NucleusNetwork(widths).eval()
    network.load_state_dict(weights)
    program = torch.onnx.export(
        network,
        (torch.zeros(1, 1, 64, 96),),
        input_names=[INPUT_NAME],
        output_names=["maps"],
        dynamic_shapes=({2: 16 * torch.export.Dim("rows"), 3: 16 * torch.export.Dim("columns")},),
        opset_version=OPSET_VERSION,
        verbose=False,
    )
    model = program.model_proto
    remove_metadata(model)
    onnx.save(model, output_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    export_network(arguments.checkpoint, arguments.output)
