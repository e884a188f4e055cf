"""The published DINOv2 model, and the graphs in the package that run it."""

from pathlib import Path

from segstudio import paths
from segstudio.engine.pretrained.model_spec import ModelFile, ModelSpec

WEIGHTS_FILE = "model.safetensors"
GRID_SIZE, PATCH_SIZE, FEATURE_COUNT = 32, 14, 384
INPUT_SIZE = GRID_SIZE * PATCH_SIZE

DINO_MODEL = ModelSpec(
    name="DINOv2",
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    files=(ModelFile(WEIGHTS_FILE, 88_249_960, "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"),),
    benefit="It learns what your objects look like from a few examples.",
    licence="Apache 2.0",
)


def get_graph_path(is_quantized: bool) -> Path:
    """Return the path of the encoder's graph. The quantised one is for a CPU, and the other for a GPU."""
    return paths.get_resource_path(f"graphs/dinov2-small-{'int8' if is_quantized else 'float32'}.zip")
