"""Suggestions with the published models, on scenes whose objects are known."""

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.core.errors import ParameterError
from segstudio.core.mask import Mask
from segstudio.engine.dino.features import encode_colours
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.learning import fit_suggester
from segstudio.engine.suggestion.matching import match_masks
from segstudio.engine.suggestion.position_basis import remove_position
from segstudio.engine.suggestion.similarity import SimilarObjectFinder
from segstudio.engine.suggestion.types import LabelledImage
from segstudio.io.images.sample_images import get_sample_path

pytestmark = pytest.mark.usefixtures("model_directory", "dino_directory")

STAR, CROSS, DISTRACTOR = 3, 8, 0
COLOURS = {STAR: (230, 60, 40), CROSS: (40, 90, 220), DISTRACTOR: (240, 220, 60)}


def create_scene(seed):
    """Return a gravel-like image with labelled stars and crosses, and unlabelled bars."""
    random = np.random.default_rng(seed)
    pixels = cv2.GaussianBlur(random.integers(40, 200, (300, 400, 3), np.uint8), (0, 0), 1.5)
    angles = np.arange(10) * np.pi / 5
    star = np.column_stack([np.sin(angles), -np.cos(angles)]) * np.tile([[1], [0.5]], (5, 1))
    arm = np.array([(0.3, 0.3), (0.9, 0.3), (0.9, -0.3)])
    cross = np.vstack([arm @ np.linalg.matrix_power([[0, -1], [1, 0]], turn) for turn in range(4)])
    outlines = {STAR: star, CROSS: cross, DISTRACTOR: np.array([(-1, -0.3), (1, -0.3), (1, 0.3), (-1, 0.3)])}
    masks, class_ids = [], []
    for cell, kind in zip(random.permutation(12), [STAR] * 4 + [CROSS] * 3 + [DISTRACTOR] * 2, strict=False):
        vertices = outlines[kind] * random.uniform(34, 44) + 100 * np.array([cell % 4, cell // 4]) + 50
        is_inside = cv2.fillPoly(np.zeros((300, 400), np.uint8), [vertices.astype(np.int32)], 1) > 0
        pixels[is_inside] = COLOURS[kind]
        if kind != DISTRACTOR:
            masks.append(Mask.from_array(is_inside))
            class_ids.append(kind)
    image = segstudio.open_image(pixels)
    return LabelledImage(image.content_hash, image.shape, lambda: image, masks, class_ids)


def list_accepted(suggestions):
    accepted = [suggestion for suggestion in suggestions if suggestion.score >= 0.5]
    return [suggestion.mask for suggestion in accepted], [suggestion.class_id for suggestion in accepted]


def test_suggester_finds_two_classes_and_leaves_out_distractors():
    *training, scene = map(create_scene, range(3))
    suggester = fit_suggester(training, RunContext())
    suggestions = suggester.suggest_objects(scene.load_image(), RunContext())
    assert match_masks(*list_accepted(suggestions), scene.masks, scene.class_ids).tolist() == [True] * 7
    assert suggester.quality == (1, 1, 2)
    assert suggester.suggest_objects(scene.load_image(), RunContext(thread_count=1)) == suggestions
    blank = segstudio.open_image(np.full((3, 200), 128, np.uint8))
    assert list_accepted(suggester.suggest_objects(blank, RunContext())) == ([], [])
    with pytest.raises(ParameterError, match="nothing to learn from"):
        fit_suggester([scene._replace(masks=[], class_ids=[])], RunContext())


def test_finder_ranks_the_example_s_kind_first_and_learns_from_a_negative():
    scene = create_scene(2)
    example, *stars = scene.list_masks(STAR)
    finder = SimilarObjectFinder(scene.load_image(), [example], RunContext())
    leading = [suggestion.mask for suggestion in finder.rank_objects([], RunContext())[:3]]
    assert match_masks(leading, [0] * 3, stars, [0] * 3).all()
    masks, class_ids = list_accepted(finder.rank_objects(scene.list_masks(CROSS)[:1], RunContext()))
    assert match_masks(masks, class_ids, stars, [0] * 3).tolist() == [True] * 3


def test_find_similar_objects_counts_the_24_coins_from_one():
    image = segstudio.open_image(get_sample_path("Coins"))
    ys, xs = np.indices(image.shape)
    found = segstudio.find_similar_objects(image, [np.hypot(xs - 155, ys - 51) < 22])
    assert sum(item.score >= 0.5 for item in found) == 23


def test_patches_of_one_texture_stay_alike_across_a_tile_without_their_position():
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (448, 448, 3), np.uint8), (0, 0), 2)
    features = encode_colours(texture, RunContext()).reshape(32 * 32, -1)

    def measure_side_distance(rows):
        left, right = rows.reshape(32, 2, 16, -1).mean(axis=(0, 2))
        return np.linalg.norm(left - right)

    assert measure_side_distance(remove_position(features)) < 0.5 * measure_side_distance(features)
