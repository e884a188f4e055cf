"""A crop of an image, encoded and ready for prompts. Crops are cached for the whole process."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Array, Bytes, Floats
from segstudio.core.image import Image
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import INPUT_SIZE
from segstudio.engine.sam.colours import render_colours, resize_colours
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.engine.sam.network import Embedding, Prediction, SamNetwork

PADDING, EXCLUDE, INCLUDE, TOP_LEFT, BOTTOM_RIGHT = range(-1, 4)
"""The model's point labels: no point, two kinds of click, and the two corners of a box."""

_crop_cache = WorkCache(128 * 2**20)


@dataclass(frozen=True, eq=False)
class EncodedCrop:
    """The `embedding` that `network` computed for one `box` of an image."""

    box: CropBox
    network: SamNetwork
    embedding: Embedding
    colours: Bytes
    """The (H, W, 3) display colours of `box`, reduced to at most INPUT_SIZE along each axis."""

    @classmethod
    def from_image(cls, image: Image, box: CropBox, model_location: str | None, context: RunContext) -> EncodedCrop:
        """Encode `box` of `image`, unless it is cached in memory or on disk.

        `model_location` is a local model directory, or None for the published model. Raise ModelError if the model's
        files are missing or damaged; nothing is downloaded.
        """
        network = SamNetwork.from_directory(SAM_MODEL.find_directory(model_location))

        def encode_crop() -> EncodedCrop:
            context.report_progress(0)
            colours = render_colours(image, np.s_[box.top : box.bottom, box.left : box.right], context)
            colours = resize_colours(colours, *(min(length, INPUT_SIZE) for length in box.size))
            embedding = network.encode_image(resize_colours(colours, INPUT_SIZE, INPUT_SIZE), context)
            return cls(box, network, embedding, colours)

        return _crop_cache.get_or_compute(
            (network, image.content_hash, image.intensity_range, image.profile, image.is_multichannel, box),
            encode_crop,
            lambda crop: sum(array.nbytes for array in (*crop.embedding, crop.colours)),
            context.check_cancelled,
        )

    def predict_masks(
        self, points: Array, labels: Sequence[int], mask_prompt: Floats | None, context: RunContext
    ) -> Prediction:
        """Return the model's masks for the image pixels `points` (N, 2), and the logits `mask_prompt` if it is set."""
        return self.network.predict_masks(
            self.embedding, self.box.normalize_points(points), labels, mask_prompt, context
        )
