"""Two frames in which a square moves over a background of the same texture."""

import cv2
import numpy as np

OBJECT_MASK = np.zeros((96, 128), bool)
OBJECT_MASK[28:68, 44:84] = True


def create_frames(offset=3):
    """Return two grey frames. The pixels of OBJECT_MASK move right by `offset`."""
    noise = np.random.default_rng(0).normal(size=(2, *OBJECT_MASK.shape))
    background, texture = (np.uint8((128 + 200 * cv2.GaussianBlur(plane, None, 1.5)).clip(0, 255)) for plane in noise)
    return [np.where(np.roll(OBJECT_MASK, shift, 1), np.roll(texture, shift, 1), background) for shift in (0, offset)]


def write_frames(directory, names=("0.png", "1.png")):
    """Write the default frames into `directory`, and return their paths."""
    for name, frame in zip(names, create_frames(), strict=True):
        cv2.imwrite(str(directory / name), frame)
    return [directory / name for name in names]
