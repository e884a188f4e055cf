"""Corrections of reopened masks, and boxes that reach the edges of the image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import segstudio
from segstudio import Cutout
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.engine.cutout.apply_prompt import apply_prompt, create_stroke_prompt
from segstudio.engine.cutout.prompts import CutoutState
from segstudio.engine.cutout.training.click_simulator import simulate_click
from segstudio.engine.masks.boxes import create_box_mask, get_full_box
from segstudio.engine.runtime.context import RunContext
from tests.engine.cutout.helpers import compute_iou

COINS = data.coins()


def create_disc(shape, x, y, radius):
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(xs - x, ys - y) < radius


COIN = create_disc(COINS.shape, 347.5, 186.5, 31.5)
LARGE_ERRORS = {
    "extra blob": COIN | create_disc(COINS.shape, 347, 153, 13),
    "missing part": COIN & ~create_disc(COINS.shape, 320, 186, 16),
}
OUTLINE_ERRORS = {
    "dilated": ndimage.binary_dilation(COIN, iterations=2),
    "eroded": ndimage.binary_erosion(COIN, iterations=2),
    "shifted": np.roll(COIN, 2, axis=0),
    "few pixels": COIN | create_disc(COINS.shape, 347, 154, 2),
}
ERRORS = LARGE_ERRORS | OUTLINE_ERRORS


class FixedBackend:
    """A stub backend that predicts `proposal` for any prompt."""

    def __init__(self, proposal):
        self._proposal = proposal

    def predict_mask(self, *_):
        return self._proposal, "backend state"


@pytest.mark.parametrize("error_name", ERRORS)
def test_cutout_clicks_improve_nearly_correct_mask(error_name):
    cutout = Cutout(COINS, mask=ERRORS[error_name])
    ious = [compute_iou(ERRORS[error_name], COIN)]
    for _ in range(3):
        if click := simulate_click(COIN, cutout.mask):
            ious.append(compute_iou(cutout.click(*click), COIN))
    assert np.diff(ious).min() > -0.01
    assert ious[1] > ious[0]


@pytest.mark.parametrize("error_name", LARGE_ERRORS)
@pytest.mark.parametrize("stroke_length", [0, 4])
def test_cutout_prompt_corrects_most_of_local_error(error_name, stroke_length):
    initial = LARGE_ERRORS[error_name]
    x, y, include = simulate_click(COIN, initial)
    corrected = Cutout(COINS, mask=initial).stroke([(x, y), (x + stroke_length, y)], include)
    assert (corrected != COIN).sum() < 0.35 * (initial != COIN).sum()


@pytest.mark.parametrize("error_name", ERRORS)
@pytest.mark.parametrize("proposal", [EMPTY_MASK, create_box_mask(get_full_box(COINS.shape))], ids=["empty", "full"])
def test_correction_tolerates_degenerate_proposal(error_name, proposal):
    image = segstudio.open_image(COINS)
    initial = Mask.from_array(ERRORS[error_name])
    truth = Mask.from_array(COIN)
    x, y, include = simulate_click(COIN, ERRORS[error_name])
    click = create_stroke_prompt(image, [(x, y)], 1, include)
    corrected = apply_prompt(image, FixedBackend(proposal), CutoutState(initial), click, RunContext()).mask
    assert corrected.compute_iou(truth) > initial.compute_iou(truth) - 0.01


@pytest.mark.parametrize("click", [(347, 186, True), (300, 150, False)])
def test_cutout_agreeing_click_changes_nothing(click):
    initial = OUTLINE_ERRORS["shifted"]
    assert np.array_equal(Cutout(COINS, mask=initial).click(*click), initial)


def test_cutout_correction_preserves_painted_specks_and_pinholes():
    initial = LARGE_ERRORS["extra blob"].copy()
    initial[230, 300], initial[205, 347] = True, False
    corrected = Cutout(COINS, mask=initial).click(347, 147, include=False)
    assert not corrected[143:151, 343:351].any()
    assert np.array_equal(corrected[170:], initial[170:])


def test_cutout_correction_of_large_object_leaves_no_slivers():
    truth = create_disc((1200, 1400), 650, 600, 450)
    pixels = np.where(truth, 170, 70) + np.random.default_rng(0).integers(0, 30, truth.shape)
    initial = truth | create_disc(truth.shape, 1100, 600, 170)
    corrected = Cutout(pixels.astype(np.uint8), mask=initial).click(*simulate_click(truth, initial))
    assert compute_iou(corrected, truth) > 0.995
    assert ndimage.label(corrected, np.ones((3, 3)))[1] == 1


def test_cutout_drops_specks_and_pinholes_of_proposal():
    image = segstudio.open_image(COINS)
    square = create_box_mask((20, 20, 60, 60))
    proposal = (square - create_box_mask((30, 30, 32, 32))) | create_box_mask((90, 90, 92, 94))
    assert apply_prompt(image, FixedBackend(proposal), CutoutState(), (0, 0, 100, 100), RunContext()).mask == square


@pytest.mark.parametrize("disc", [(60, 40, 25), (30, 30, 10), (10, 40, 25)])
@pytest.mark.parametrize("box", [(0, 0, 120, 80), (-9, -9, 200, 99), (0, 0, 119, 79), (0, 1, 120, 80), (0, 0, 90, 80)])
@pytest.mark.parametrize("background", [255, 20])
def test_cutout_box_at_image_edges_finds_disc_on_plain_background(disc, box, background):
    truth = create_disc((80, 120), *disc)
    pixels = np.where(truth[..., None], (220, 40, 40), background).astype(np.uint8)
    assert compute_iou(Cutout(pixels).box(*box), truth) > 0.97


def test_correction_removes_tip_of_removed_part():
    body = create_box_mask((10, 10, 60, 60))
    limb = create_box_mask((60, 20, 80, 40))
    tip = create_box_mask((80, 25, 85, 35))
    pixels = np.where(limb.to_array((0, 0, 100, 70)), 200, 50).astype(np.uint8)
    image = segstudio.open_image(pixels)
    click = create_stroke_prompt(image, [(70, 30)], 1, include=False)
    assert (
        apply_prompt(image, FixedBackend(body | tip), CutoutState(body | limb | tip), click, RunContext()).mask == body
    )


@pytest.mark.parametrize("turn_count", range(4))
def test_cutout_exclude_click_at_image_edge_changes_little(turn_count):
    mask, click = np.zeros((200, 200), bool), np.zeros((200, 200), bool)
    mask[20:180, :150] = click[100, 0] = True
    mask, click = np.rot90(mask, turn_count), np.rot90(click, turn_count)
    [[y, x]] = np.argwhere(click)
    corrected = Cutout(np.where(mask, 200, 40).astype(np.uint8), mask=mask).click(x, y, include=False)
    assert not corrected[y, x]
    assert compute_iou(corrected, mask) > 0.995


@pytest.mark.parametrize("has_rim", [False, True])
def test_click_on_a_proposed_limb_adds_it_and_nothing_beside_it(has_rim):
    image = segstudio.open_image(np.random.default_rng(0).integers(0, 255, (260, 200, 3), np.uint8))
    body, limb = create_disc(image.shape, 100, 80, 60), np.zeros(image.shape, bool)
    limb[130:250, 95:105] = True
    proposal = Mask.from_array(limb | ndimage.binary_dilation(body, iterations=2) if has_rim else limb | body)
    prompt = create_stroke_prompt(image, [(96, 200)], 1, include=True)
    state = CutoutState(Mask.from_array(body), is_reopened=True)
    mask = apply_prompt(image, FixedBackend(proposal), state, prompt, RunContext()).mask.to_array(
        get_full_box(image.shape)
    )
    assert np.array_equal(mask[145:], limb[145:])
    assert mask[130:145, 95:105].all()
    assert np.array_equal(mask[:130], body[:130])


@pytest.mark.parametrize(("x", "is_added"), [(150, True), (114, False)])
def test_click_adds_a_large_proposed_part_only_from_its_middle(x, is_added):
    image = segstudio.open_image(np.random.default_rng(0).integers(0, 255, (160, 260, 3), np.uint8))
    body, sleeve = create_box_mask((10, 20, 110, 140)), create_box_mask((110, 50, 230, 100))
    prompt = create_stroke_prompt(image, [(x, 70)], 1, include=True)
    state = CutoutState(body, is_reopened=True)
    mask = apply_prompt(image, FixedBackend(body | sleeve), state, prompt, RunContext()).mask
    assert mask == body | sleeve if is_added else 0 < (mask - body).area <= 0.035 * body.area
