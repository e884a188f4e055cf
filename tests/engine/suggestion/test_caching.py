"""Reuse of intermediate results in the suggestion engine, with mocks for the two published models."""

import numpy as np
import pytest

import segstudio
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.image_statistics import ImageStatistics
from segstudio.engine.suggestion.learning import encode_tiles, load_statistics
from segstudio.engine.suggestion.proposals import SamProposer
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.tile import ImageHandle
from segstudio.engine.suggestion.types import LabelledImage

SCALE = ObjectScale(0.2, 0.3, is_relative=True)


@pytest.fixture(autouse=True)
def use_random_features(monkeypatch):
    def encode_colours(colours, context):
        return np.random.default_rng(colours.sum()).random((32, 32, 384), np.float32)

    monkeypatch.setattr("segstudio.engine.suggestion.tile.encode_colours", encode_colours)
    monkeypatch.setattr("segstudio.engine.suggestion.tile._cache", WorkCache(2**26))
    monkeypatch.setattr("segstudio.engine.suggestion.learning._statistics_cache", WorkCache(2**26))


def create_labelled_image(seed=0, boxes=((5, 5, 25, 20), (60, 30, 90, 50)), class_ids=(1, 2), **fields):
    image = segstudio.open_image(np.random.default_rng(seed).integers(0, 255, (76, 152, 3), np.uint8))
    masks = list(map(create_box_mask, boxes))
    return LabelledImage(image.content_hash, image.shape, lambda: image, masks, class_ids, **fields)


@pytest.mark.parametrize(
    ("changes", "scale"),
    [
        ({"seed": 1}, SCALE),
        ({"boxes": ((5, 5, 25, 20), (60, 30, 91, 50))}, SCALE),
        ({"class_ids": (2, 1)}, SCALE),
        ({"negative_masks": [create_box_mask((100, 5, 120, 25))]}, SCALE),
        ({"is_complete": True}, SCALE),
        ({"unlabelled_weight": 0.5}, SCALE),
        ({}, ObjectScale(20, 30, is_relative=False)),
        ({}, SCALE._replace(typical_size=0.01)),
    ],
)
def test_statistics_are_cached_until_an_input_changes(changes, scale):
    context, fields = RunContext(), {"is_complete": False}
    cached = load_statistics(create_labelled_image(**fields), SCALE, context)
    assert load_statistics(create_labelled_image(**fields), SCALE._replace(typical_size=0.21), context) is cached
    image = create_labelled_image(**fields | changes)
    tiles = encode_tiles(ImageHandle.from_labelled(image), scale, context)
    expected = ImageStatistics.from_tiles(image, tiles, scale, context)
    np.testing.assert_equal(load_statistics(image, scale, context), expected)


def test_prompts_added_in_two_batches_are_decoded_once_and_give_the_proposals_of_one_batch(monkeypatch):
    decoded_prompts = []

    def decode_prompts(tile, prompts, context):
        """Return a box itself, and three squares around a point."""
        decoded_prompts.extend(prompts)
        outputs = []
        for prompt in prompts:
            boxes = (
                [prompt]
                if len(prompt) == 4
                else [np.add(prompt * 2, offset) for offset in np.outer((2, 4, 6), (-1, -1, 1, 1))]
            )
            masks = [create_box_mask(np.multiply(box, 4).astype(int).tolist()) for box in boxes]
            logits = np.array([mask.to_array((0, 0, 152, 152)) for mask in masks], np.int8)
            traits = np.column_stack([np.full((4, 2), 0.9), np.eye(4)]).astype(np.float32)
            outputs.append((logits, traits[:1] if len(prompt) == 4 else traits[1:]))
        return outputs

    monkeypatch.setattr("segstudio.engine.suggestion.proposals._decode_prompts", decode_prompts)
    context = RunContext()
    [tile] = encode_tiles(ImageHandle.from_labelled(create_labelled_image()), SCALE, context)
    prompts = [(8.0, 8.0), (20.0, 20.0, 28.0, 28.0), (4.0, 4.0, 12.0, 12.0), (20.0, 2.0, 24.0, 8.0)]
    incremental, single_batch = SamProposer(tile), SamProposer(tile)
    assert incremental.select_proposals().traits.shape == (0, 9)
    assert incremental.add_prompts(prompts[:2], context)
    assert len(incremental.select_proposals().traits) == 4
    assert incremental.add_prompts(prompts[1:], context)
    assert not incremental.add_prompts(prompts, context)
    assert decoded_prompts == prompts
    single_batch.add_prompts(prompts, context)
    actual, expected = incremental.select_proposals(), single_batch.select_proposals()
    np.testing.assert_equal(actual[:2], expected[:2])
    np.testing.assert_allclose(np.exp(actual.traits[:, 6]), [1, 2, 1, 1, 1])
    assert [create_mask().box[::2] for create_mask in actual.mask_factories] == [
        (24, 40),
        (16, 48),
        (8, 56),
        (80, 112),
        (80, 96),
    ]
