"""Loading a SAM 2 model from its directory, and running its encoder and decoder."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bytes, Floats
from segstudio.core.errors import ModelError
from segstudio.engine.pretrained.graph import Graph, get_gpu_providers
from segstudio.engine.pretrained.weights_file import WeightsFile
from segstudio.engine.runtime.array_cache import ArrayCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import (
    ARCHITECTURES,
    LOGITS_SIZE,
    Architecture,
    MemoryPart,
    get_decoder_path,
    get_encoder_path,
    get_memory_path,
)
from segstudio.engine.sam.model import CONFIG_FILE, WEIGHTS_FILE

_disk_cache = ArrayCache("sam-embeddings", 2**30)


class Embedding(NamedTuple):
    """The encoder's output. Each array has one row for each image token."""

    tokens: Floats
    features_2x: Floats
    """The skip features that are added after the decoder's first upscaling, for each of a token's 4 cells."""
    features_4x: Floats
    """Those added after the second, for each of its 16 cells."""


class Prediction(NamedTuple):
    """The decoder's four masks. The first is for prompts of several points, and the others for a single point."""

    logits: Floats
    """(4, LOGITS_SIZE, LOGITS_SIZE)."""
    predicted_ious: Floats
    """(4,)."""
    presence_logit: Floats
    """A scalar, which is positive if the prompted or tracked object is visible."""
    mask_tokens: Floats
    """(4, 256): the summary of each mask, which tracking keeps as its object pointer."""

    @property
    def stabilities(self) -> Array:
        """(4,): each mask's area at a logit threshold of 1, as a fraction of its area at -1."""
        return (self.logits > 1).sum(axis=(1, 2)) / np.maximum((self.logits > -1).sum(axis=(1, 2)), 1)


@dataclass(frozen=True)
class SamNetwork:
    """The SAM 2 model of `weights`. Each graph is loaded on first use, and then shared by the whole process.

    Its methods raise ModelError if the model's files are damaged or of another architecture.
    """

    weights: WeightsFile

    @classmethod
    def from_directory(cls, directory: Path) -> SamNetwork:
        return cls(WeightsFile.from_path(directory / WEIGHTS_FILE))

    @property
    def directory(self) -> Path:
        return self.weights.path.parent

    def encode_image(self, colours: Bytes, context: RunContext) -> Embedding:
        """Return the embedding of `colours` (INPUT_SIZE, INPUT_SIZE, 3), from the disk cache if it is there."""
        graph_path = get_encoder_path(self._find_architecture_name(), is_quantized=not get_gpu_providers())
        with self._explain_errors():
            return Embedding(*self.weights.encode_colours(graph_path, colours, _disk_cache, context))

    def predict_masks(
        self,
        embedding: Embedding,
        points: Floats,
        labels: Sequence[int],
        mask_prompt: Floats | None,
        context: RunContext,
    ) -> Prediction:
        """Return the masks for `points` (N, 2), as fractions of the input's side, and the logits `mask_prompt`."""
        prompts: dict[str, Array] = {
            "points": points,
            "labels": np.array(labels, np.int64),
            "mask_prompt": np.zeros((LOGITS_SIZE, LOGITS_SIZE), np.float32) if mask_prompt is None else mask_prompt,
            "mask_weight": np.array(mask_prompt is not None, np.float32),
        }
        return Prediction(*self._load_graph(get_decoder_path(), context).run(embedding._asdict() | prompts, context))

    def run_memory_graph(self, part: MemoryPart, inputs: Mapping[str, Array], context: RunContext) -> Floats:
        """Return the output of the memory's `part` for `inputs`, which `training/sam/memory.py` describes."""
        graph = self._load_graph(get_memory_path(part, is_quantized=not get_gpu_providers()), context)
        return graph.run({name: np.ascontiguousarray(array) for name, array in inputs.items()}, context)[0]

    def _find_architecture_name(self) -> str:
        try:
            architecture = Architecture.from_config(json.loads((self.directory / CONFIG_FILE).read_bytes()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._create_error(f"{CONFIG_FILE} does not describe a SAM 2 image encoder") from error
        for name, published_architecture in ARCHITECTURES.items():
            if architecture == published_architecture:
                return name
        raise self._create_error(f"{CONFIG_FILE} describes none of the published sizes: {', '.join(ARCHITECTURES)}")

    def _load_graph(self, graph_path: Path, context: RunContext) -> Graph:
        with self._explain_errors():
            return self.weights.load_graph(graph_path, context)

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise self._create_error(str(error)) from error

    def _create_error(self, cause: str) -> ModelError:
        return ModelError(
            f"{self.directory} does not hold a complete SAM 2 model: {cause}. "
            f"Download its {CONFIG_FILE} and {WEIGHTS_FILE} again, or choose another model."
        )
