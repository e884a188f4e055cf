"""Run-length encoding and mask batches, compared with pycocotools and dense arrays."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.io.annotations import rle


@st.composite
def generate_mask_stacks(draw):
    """Draw an (N, H, W) boolean array of non-empty random masks."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    image_shape = (draw(st.integers(1, 70)), draw(st.integers(1, 70)))
    densities = draw(st.lists(st.sampled_from([0.002, 0.1, 0.5, 0.99, 1]), min_size=1, max_size=5))
    pixels = rng.random((len(densities), *image_shape)) < np.array(densities)[:, None, None]
    pixels[:, rng.integers(image_shape[0]), rng.integers(image_shape[1])] = True
    return pixels


@given(generate_mask_stacks())
def test_rle_matches_pycocotools_and_round_trips(stack):
    masks = [Mask.from_array(pixels) for pixels in stack]
    image_shape = stack.shape[1:]
    reference_codes = coco_mask.encode(np.asfortranarray(stack.transpose(1, 2, 0), np.uint8))
    texts = [code["counts"].decode() for code in reference_codes]
    batch = MaskBatch.from_masks(masks)
    assert rle.encode_masks(batch, image_shape) == texts
    assert rle.decode_masks(rle.parse_counts(texts), image_shape) == masks
    assert batch.areas.tolist() == coco_mask.area(reference_codes).tolist()
    assert batch.boxes.tolist() == [list(mask.box) for mask in masks]
    assert MaskBatch.from_compressed_spans([mask.compressed_spans for mask in masks], image_shape).masks == masks


@given(generate_mask_stacks(), st.sampled_from([70, 2**30 - 1]))
def test_mask_batch_transpose_matches_numpy(stack, max_side):
    transposed = MaskBatch.from_masks([Mask.from_array(pixels) for pixels in stack]).transpose_masks(max_side)
    assert transposed.masks == [Mask.from_array(pixels.T) for pixels in stack]


def test_decode_masks_ignores_zero_length_runs():
    [mask] = rle.decode_masks([np.array([0, 0, 1, 1, 0, 2, 0, 0, 2])], (2, 3))
    assert mask.to_array((0, 0, 3, 2)).tolist() == [[False, True, False], [True, True, False]]
