"""Export nano models with seeded weights, and store Ultralytics' predictions. Runs in Ultralytics' environment.

Usage: export_yolo_models.py IMAGE CASES_JSON
For each case, it writes NAME.onnx and NAME.npz in the working directory.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from ultralytics import YOLO

INPUT_SIZE = 96


def create_model(name, architecture):
    """Return a model of `architecture` whose scores and masks depend on the image, unlike an untrained one's."""
    torch.manual_seed(0)
    model = YOLO(architecture)
    network = model.model
    network.names = {index: f"object's {index}" for index in network.names}
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.weight.data.fill_(0.3)
    with torch.no_grad():
        network.train()(torch.nn.functional.interpolate(torch.rand(8, 3, 12, 12), INPUT_SIZE, mode="bilinear"))
        for parameter_name, parameter in network.model[-1].named_parameters():
            if "cv3" in parameter_name and parameter_name.endswith(".2.bias"):
                parameter.fill_(-2.5)
            elif parameter_name.endswith((".2.weight", "classifier.1.weight")):
                parameter.mul_(6)
    network.eval()
    model.save(f"{name}.pt")
    return YOLO(f"{name}.pt")


def export_case(name, architecture, options, image_path):
    model = create_model(name, architecture)
    model.export(format="onnx", imgsz=INPUT_SIZE, simplify=False, **options)
    (result,) = model.predict(
        image_path, imgsz=INPUT_SIZE, rect=options.get("dynamic", False), nms=options.get("nms"), retina_masks=True
    )
    if model.task == "semantic":
        np.savez(f"{name}.npz", labels=result.semantic_mask.data.numpy())
    else:
        masks = {"masks": result.masks.data.numpy()} if model.task == "segment" else {}
        np.savez(f"{name}.npz", detections=result.boxes.data.numpy(), **masks)


if __name__ == "__main__":
    for case_name, (case_architecture, case_options) in json.loads(sys.argv[2]).items():
        export_case(case_name, case_architecture, case_options, Path(sys.argv[1]))
