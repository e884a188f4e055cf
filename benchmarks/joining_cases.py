"""Images with masks of one class, in which two masks may be the parts of one occluded object."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from skimage.measure import label

import segstudio
from benchmarks.data import DATA_DIRECTORY
from benchmarks.labelled_sets import load_coco_groups
from segstudio.core.mask import Mask
from segstudio.engine.masks.boxes import get_full_box, resample_mask
from segstudio.io.labels.reader import read_labels

_MIN_PART_AREA = 100
_MIN_OCCLUDED_AREA = 1000
_NUCLEI_PER_IMAGE = 15


class JoinCase(NamedTuple):
    """If `is_occluded`, the first two `masks` are one object. All other masks are separate objects."""

    image: segstudio.Image
    masks: list[Mask]
    is_occluded: bool
    subject_count: int = 1
    """The number of leading `masks` for which a partner is searched."""


def split_mask(mask):
    """Return the two largest components of `mask`, smaller first, or [] if one has under _MIN_PART_AREA pixels."""
    components = label(mask.to_array(mask.box))
    areas = np.bincount(components.ravel())[1:]
    indices = np.argsort(areas)[-2:]
    if len(indices) < 2 or areas[indices[0]] < _MIN_PART_AREA:
        return []
    return [Mask.from_array(components == index + 1, *mask.box[:2]) for index in indices]


def iterate_coco_groups(parity):
    """Yield the image and the masks of each class, for the COCO images whose index modulo 2 is `parity`."""
    for group in load_coco_groups():
        if group.image_index % 2 == parity:
            yield group.image.load_image(), list(group.image.masks)


def iterate_split_cases(parity):
    """Yield the COCO objects whose mask has two large components."""
    for image, masks in iterate_coco_groups(parity):
        for index, mask in enumerate(masks):
            if parts := split_mask(mask):
                yield JoinCase(image, parts + masks[:index] + masks[index + 1 :], True)


def iterate_neighbour_cases(parity):
    """Yield the COCO images with several objects of one class."""
    return (JoinCase(image, masks, False, len(masks)) for image, masks in iterate_coco_groups(parity) if len(masks) > 1)


def iterate_pasted_cases(parity, repeat_count):
    """Yield COCO objects behind a pasted patch of another photograph, shaped like a bar or like another object."""
    rng, groups = np.random.default_rng(parity), list(iterate_coco_groups(parity))
    for (image, masks), _ in product(groups, range(repeat_count)):
        index = rng.integers(len(masks))
        if masks[index].area < _MIN_OCCLUDED_AREA or split_mask(masks[index]):
            continue
        source, (source_mask, *_) = groups[rng.integers(len(groups))]
        is_occluder = _draw_occluder(masks[index], source_mask, image.shape, rng)
        left, top, right, bottom = source_mask.box
        texture = cv2.resize(source.pixels[top:bottom, left:right], image.shape[::-1]).reshape(*image.shape, -1)
        visible_masks = [mask - Mask.from_array(is_occluder) for mask in masks]
        if (mask := visible_masks.pop(index)) and (parts := split_mask(mask)):
            pixels = np.where(is_occluder[..., None], texture, image.pixels)
            yield JoinCase(segstudio.Image(pixels), parts + list(filter(None, visible_masks)), True)


def _draw_occluder(mask, silhouette, shape, rng):
    """Return the pixels, of `shape`, of a randomly rotated bar or stretched `silhouette` across `mask`."""
    ys, xs = np.nonzero(mask.to_array(get_full_box(shape)))
    stencil = np.ones((64, 64), bool)
    if rng.random() < 0.5:
        stencil = resample_mask(silhouette, silhouette.box, (0, 0, 64, 64)).to_array((0, 0, 64, 64))
    width, length = rng.uniform(0.05, 0.5) * mask.area**0.5 + 3, 2 * max(np.ptp(xs), np.ptp(ys))
    rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2] * (width / 64, length / 64)
    index = rng.integers(len(xs))
    matrix = np.column_stack([rotation, (xs[index], ys[index]) - rotation @ (32, 32)])
    return cv2.warpAffine(stencil * np.uint8(255), matrix, shape[::-1]) > 127


def iterate_pole_cases():
    """Yield every sixth frame of the sequences, with a pole of a random colour across its object."""
    rng = np.random.default_rng(0)
    for path in sorted((DATA_DIRECTORY / "sequences").glob("*/*.jpg"))[::6]:
        pixels = segstudio.open_image(path).pixels.copy()
        is_object = read_labels(path.with_name(f"{path.stem}_labels.png"))[0] > 0
        columns = np.nonzero(is_object)[1]
        offsets = np.arange(pixels.shape[1]) - np.quantile(columns, rng.uniform(0.3, 0.7))
        is_pole = np.abs(offsets) < max(0.05 * np.ptp(columns), 4)
        pixels[:, is_pole] = rng.integers(0, 256, 3)
        masks = [Mask.from_array(is_object & ~is_pole & is_side) for is_side in (offsets <= 0, offsets > 0)]
        yield JoinCase(segstudio.Image(pixels), masks, True)


def iterate_tree_cases():
    """Yield the frames of bmx-trees in which the cyclist's mask has two large components."""
    for path in sorted((DATA_DIRECTORY / "sequences" / "bmx-trees").glob("*.jpg")):
        if parts := split_mask(Mask.from_array(read_labels(path.with_name(f"{path.stem}_labels.png"))[0] > 0)):
            yield JoinCase(segstudio.open_image(path), parts, True)


def iterate_nuclei_cases(split, selection):
    """Yield `selection` of the images of nuclei in the directory `split`."""
    for path in sorted((DATA_DIRECTORY / "nuclei" / split).glob("*_labels.png"))[selection]:
        labels = read_labels(path)[0]
        masks = [Mask.from_array(labels == value) for value in np.unique(labels[labels > 0])]
        image = segstudio.open_image(path.with_name(path.name.replace("_labels", "")))
        yield JoinCase(image, masks, False, min(len(masks), _NUCLEI_PER_IMAGE))
