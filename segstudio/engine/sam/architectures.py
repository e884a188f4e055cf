"""The four published sizes of SAM 2, and the graphs in the package that run them."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from segstudio import paths

INPUT_SIZE = 608
"""The side of the graphs' square input, in pixels. The published models were trained at 1024."""
TOKEN_SIZE = 16
GRID_SIZE = INPUT_SIZE // TOKEN_SIZE
"""The number of image tokens along a side."""
LOGITS_SIZE = INPUT_SIZE // 4
"""The side of the square mask logits."""

type MemoryPart = Literal["encoder", "attention"]


class Architecture(NamedTuple):
    """The settings of an image encoder that its graph depends on, under their names in a model's `config.json`."""

    blocks_per_stage: list[int]
    embed_dim_per_stage: list[int]
    num_attention_heads_per_stage: list[int]
    window_size_per_stage: list[int]
    global_attention_blocks: list[int]
    window_positional_embedding_background_size: list[int]

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Architecture:
        """Return the architecture in the parsed `config.json`. Raise KeyError or TypeError if it has none."""
        return cls(*(config["vision_config"]["backbone_config"][key] for key in cls._fields))


ARCHITECTURES = {
    "tiny": Architecture([1, 2, 7, 2], [96, 192, 384, 768], [1, 2, 4, 8], [8, 4, 14, 7], [5, 7, 9], [7, 7]),
    "small": Architecture([1, 2, 11, 2], [96, 192, 384, 768], [1, 2, 4, 8], [8, 4, 14, 7], [7, 10, 13], [7, 7]),
    "base-plus": Architecture(
        [2, 3, 16, 3], [112, 224, 448, 896], [2, 4, 8, 16], [8, 4, 14, 7], [12, 16, 20], [14, 14]
    ),
    "large": Architecture([2, 6, 36, 4], [144, 288, 576, 1152], [2, 4, 8, 16], [8, 4, 16, 8], [23, 33, 43], [7, 7]),
}


def get_encoder_path(architecture_name: str, is_quantized: bool) -> Path:
    """Return the path of an encoder's graph. The quantised one is for a CPU, and the other for a GPU."""
    precision = "int8" if is_quantized else "float32"
    return paths.get_resource_path(f"graphs/sam-{architecture_name}-encoder-{precision}.zip")


def get_memory_path(part: MemoryPart, is_quantized: bool) -> Path:
    """Return the path of the graph of the memory's `part`, which all sizes share."""
    return paths.get_resource_path(f"graphs/sam-memory-{part}-{'int8' if is_quantized else 'float32'}.zip")


def get_decoder_path() -> Path:
    """Return the path of the decoder's graph, which all sizes share."""
    return paths.get_resource_path("graphs/sam-decoder.zip")
