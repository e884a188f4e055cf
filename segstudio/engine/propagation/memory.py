"""What Segment Anything 2 remembers of one object, and the prediction of its mask from that."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.mask import Box, Mask
from segstudio.engine.nn.network import sigmoid
from segstudio.engine.propagation.search_area import TokenWindow
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import GRID_SIZE, INPUT_SIZE
from segstudio.engine.sam.encoded_crop import PADDING, EncodedCrop
from segstudio.engine.sam.network import Prediction

_MAX_LABELLED_COUNT, _MAX_RECENT_COUNT, _MAX_POINTER_COUNT = 2, 2, 15
_LABELLED_SLOT = 6
"""The index of the temporal embedding of a labelled frame. The recent frames have 0, 1 and so on, the latest first."""
_BACKGROUND_LOGIT = -16
_NO_POINTS = np.zeros((1, 2), np.float32), [PADDING]


class FrameMemory(NamedTuple):
    """The memory of an object on one frame."""

    frame_index: int
    window: TokenWindow
    features: Floats
    """(N, 64): a row for each token of `window`."""
    mask_token: Floats


class MaskEstimate(NamedTuple):
    """The best mask of a prediction."""

    logits: Floats
    """(LOGITS_SIZE, LOGITS_SIZE), for the whole crop."""
    predicted_iou: float
    presence_logit: float
    mask_token: Floats

    @classmethod
    def from_prediction(cls, prediction: Prediction, window: TokenWindow) -> MaskEstimate:
        """Return the best of the three alternative masks of `prediction`, limited to `window`."""
        index = 1 + int(prediction.predicted_ious[1:].argmax())
        logits = np.full_like(prediction.logits[index], _BACKGROUND_LOGIT)
        window.select_cells(logits)[:] = window.select_cells(prediction.logits[index])
        iou, presence_logit = float(prediction.predicted_ious[index]), float(prediction.presence_logit)
        return cls(logits, iou, presence_logit, prediction.mask_tokens[index])


class ObjectMemory:
    """The memories of an object's latest labelled and predicted frames. Its size is bounded."""

    def __init__(self) -> None:
        self._labelled: deque[FrameMemory] = deque(maxlen=_MAX_LABELLED_COUNT)
        self._recent: deque[FrameMemory] = deque(maxlen=_MAX_POINTER_COUNT)

    def add_label(self, frame_index: int, crop: EncodedCrop, box: Box, mask: Mask, context: RunContext) -> None:
        """Remember the user's `mask` within `box` of `crop`, and forget the predictions that it corrects."""
        prediction = crop.network.predict_masks(crop.embedding, *_NO_POINTS, crop.box.create_mask_prompt(mask), context)
        probabilities = crop.box.sample_mask(mask, INPUT_SIZE).astype(np.float32)
        window = TokenWindow.from_box(crop.box, box)
        features = _encode_memory(crop, window, probabilities, context)
        self._labelled.append(FrameMemory(frame_index, window, features, prediction.mask_tokens[0]))
        self._recent.clear()

    def add_estimate(
        self, frame_index: int, crop: EncodedCrop, box: Box, estimate: MaskEstimate, context: RunContext
    ) -> None:
        """Remember the predicted `estimate` within `box` of `crop`."""
        probabilities = sigmoid(np.asarray(cv2.resize(estimate.logits, (INPUT_SIZE, INPUT_SIZE))))
        window = TokenWindow.from_box(crop.box, box)
        features = _encode_memory(crop, window, probabilities, context)
        self._recent.appendleft(FrameMemory(frame_index, window, features, estimate.mask_token))

    def estimate_mask(self, frame_index: int, crop: EncodedCrop, box: Box, context: RunContext) -> MaskEstimate:
        """Return the object's mask within `box` of `crop`, which shows the frame `frame_index`."""
        window, frames = TokenWindow.from_box(crop.box, box), [*self._labelled, *self._recent]
        slots = [_LABELLED_SLOT] * len(self._labelled) + list(range(min(len(self._recent), _MAX_RECENT_COUNT)))
        attended_frames = frames[: len(slots)]
        tokens = _get_token_grid(crop)
        inputs = {
            "tokens": window.select_cells(tokens).reshape(-1, tokens.shape[2]),
            "positions": window.positions,
            "memories": np.concatenate([frame.features for frame in attended_frames]),
            "memory_positions": np.concatenate([frame.window.positions for frame in attended_frames]),
            "memory_slots": np.repeat(slots, [len(frame.features) for frame in attended_frames]),
            "mask_tokens": np.array([frame.mask_token for frame in frames]),
            "mask_token_ages": np.array([frame_index - frame.frame_index for frame in frames], np.float32),
        }
        conditioned = crop.network.run_memory_graph("attention", inputs, context)
        embedding = crop.embedding._replace(tokens=_fill_grid(window, conditioned))
        return MaskEstimate.from_prediction(crop.network.predict_masks(embedding, *_NO_POINTS, None, context), window)


def _encode_memory(crop: EncodedCrop, window: TokenWindow, probabilities: Array, context: RunContext) -> Floats:
    inputs = {"tokens": window.select_cells(_get_token_grid(crop)), "probabilities": window.select_cells(probabilities)}
    return crop.network.run_memory_graph("encoder", inputs, context)


def _get_token_grid(crop: EncodedCrop) -> Floats:
    return crop.embedding.tokens.reshape(GRID_SIZE, GRID_SIZE, -1)


def _fill_grid(window: TokenWindow, tokens: Floats) -> Floats:
    """Return a row for each token of the crop: `tokens` in `window`, and elsewhere the mean of those on its edge."""
    cells = tokens.reshape(window.rows.stop - window.rows.start, -1, tokens.shape[1])
    edge_mean = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]]).mean(axis=0)
    grid = np.tile(edge_mean, (GRID_SIZE, GRID_SIZE, 1))
    window.select_cells(grid)[:] = cells
    return grid.reshape(GRID_SIZE**2, -1)
