"""The photographs that the benchmarks use."""

import os
from pathlib import Path

import cv2
import numpy as np

import segstudio
from segstudio.io.images.sample_images import get_sample_path
from segstudio.io.labels.reader import read_labels

DATA_DIRECTORY = Path(os.environ.get("SEGSTUDIO_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
BSDS_MEGAPIXELS = 0.15


def list_bsds_images(split):
    """Return the sorted image paths of the BSDS500 `split`, "train" or "val"."""
    return sorted((DATA_DIRECTORY / "bsds500" / "images" / split).glob("*.jpg"))


def read_bsds_references(path):
    """Return the human segmentations of the BSDS500 image at `path`."""
    return read_labels(path.parents[2] / "groundTruth" / path.parent.name / f"{path.stem}.mat")


def load_photographs(megapixels):
    """Return (uint8 RGB array, human segmentations or []) pairs for photographs of about `megapixels`.

    Without the data directory, a scikit-image sample is resized instead. Upscaled images are smooth, so every method's
    figures are then optimistic.
    """
    if megapixels == BSDS_MEGAPIXELS and (paths := list_bsds_images("val")[5::24]):
        return [(segstudio.open_image(path).pixels, read_bsds_references(path)) for path in paths]
    source_paths = sorted((DATA_DIRECTORY / "large").glob("*.jpg")) or [get_sample_path("Motorcycle")]
    images = [segstudio.open_image(path) for path in source_paths]
    if megapixels > 2:
        images = [min(images, key=lambda image: abs(image.area - megapixels * 1e6))]
    return [(_resize_image(image, megapixels), []) for image in images[:2]]


def _resize_image(image, megapixels):
    factor = (megapixels * 1e6 / image.area) ** 0.5
    if abs(factor - 1) < 0.02:
        return image.pixels
    interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image.pixels, None, fx=factor, fy=factor, interpolation=interpolation))
