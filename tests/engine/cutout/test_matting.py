"""Background removal, against composites with known alpha."""

import cv2
import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.cutout.matting import soft_edges, trimap
from segstudio.engine.cutout.matting.closed_form import solve_alpha
from segstudio.engine.cutout.matting.removal import remove_image_background
from segstudio.engine.runtime.context import Cancelled, RunContext
from tests.engine.cutout.composites import (
    EDGE_KINDS,
    compute_errors,
    create_composite,
    create_texture,
    draw_alpha,
    simulate_mask,
)

SIZE = 200
OBJECT_COLOUR, BACKGROUND_COLOUR = (190, 130, 70), (50, 90, 140)


def create_case(edge_kind, mask_error=0.0, background=None):
    """Return a composite with generated textures, and a segmenter's mask of it."""
    random = np.random.default_rng(7)
    alpha = draw_alpha(random, SIZE, edge_kind)
    background = create_texture(random, SIZE, BACKGROUND_COLOUR) if background is None else background
    composite = create_composite(random, alpha, create_texture(random, SIZE, OBJECT_COLOUR), background)
    return composite, simulate_mask(random, alpha, mask_error)


def compute_rgba(pixels, mask, context=None, **options):
    image = segstudio.open_image(pixels)
    return remove_image_background(image, Mask.from_array(mask), context or RunContext(), **options)


def compute_outside_distances(mask):
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


@pytest.mark.parametrize("mask_error", [0, 1])
@pytest.mark.parametrize("edge_kind", EDGE_KINDS)
def test_matte_has_lower_error_than_a_feathered_mask(edge_kind, mask_error):
    composite, mask = create_case(edge_kind, mask_error)
    feathered = np.dstack([composite.pixels, cv2.GaussianBlur(mask * np.uint8(255), (0, 0), 1)])
    errors = compute_errors(segstudio.Cutout(composite.pixels, mask=mask).rgba(), composite)
    assert (errors < 0.7 * compute_errors(feathered, composite)).all()


@pytest.mark.parametrize("scale", [1, 2])
def test_matte_keeps_distant_strands_in_the_objects_colour(monkeypatch, scale):
    monkeypatch.setattr(soft_edges, "_MAX_WORKING_AREA", 150**2)
    composite, mask = create_case("hair")
    pixels, large_mask = (values.repeat(scale, 0).repeat(scale, 1) for values in (composite.pixels, mask))
    rgba = compute_rgba(pixels, large_mask)[::scale, ::scale]
    strands = (compute_outside_distances(mask) > 5) & (composite.alpha > 0.3)
    assert rgba[strands, 3].sum() / 255 > 0.6 * composite.alpha[strands].sum()
    kept = strands & (rgba[..., 3] > 0)
    assert np.abs(rgba[kept, :3] - composite.foreground[kept]).mean() < 12
    assert not rgba[rgba[..., 3] == 0].any()


@pytest.mark.parametrize("clutter", ["none", "fence", "blob"])
def test_matte_of_hard_edge_excludes_clutter_of_the_objects_colour(clutter):
    background = create_texture(np.random.default_rng(0), SIZE, BACKGROUND_COLOUR)
    if clutter == "fence":
        background[:, ::7] = OBJECT_COLOUR
    elif clutter == "blob":
        background[92:108, 100:175] = OBJECT_COLOUR
    composite, mask = create_case("hard", background=background)
    alpha = compute_rgba(composite.pixels, mask)[..., 3]
    assert alpha[compute_outside_distances(mask) > 6].sum() / 255 < 2
    assert (alpha[compute_outside_distances(~mask) > 4] == 255).all()


def test_matte_is_independent_of_threads_and_has_no_tile_seams(monkeypatch):
    composite, mask = create_case("defocus")
    single_tile = compute_rgba(composite.pixels, mask)
    monkeypatch.setattr(trimap, "_TILE_SIZE", 48)
    serial, parallel = (compute_rgba(composite.pixels, mask, RunContext(thread_count=count)) for count in (1, 4))
    assert np.array_equal(serial, parallel)
    assert np.abs(serial[..., 3].astype(int) - single_tile[..., 3]).max() < 16


@pytest.mark.parametrize("layout", ["grey", "16-bit", "multichannel"])
def test_matte_supports_other_pixel_layouts(layout):
    composite, mask = create_case("fur")
    pixels = {
        "grey": composite.pixels[..., 0],
        "16-bit": composite.pixels * np.uint16(257),
        "multichannel": composite.pixels[..., [0, 1, 2, 0, 1]],
    }[layout]
    alpha = compute_rgba(pixels, mask)[..., 3] / 255
    assert np.abs(alpha - composite.alpha).sum() < 0.7 * np.abs(mask - composite.alpha).sum()


def test_matte_is_opaque_up_to_transparent_pixels(tmp_path):
    composite, mask = create_case("hard")
    opacity = np.full((SIZE, SIZE), 255, np.uint8)
    opacity[:, 100:] = 0
    Image.fromarray(np.dstack([composite.pixels, opacity])).save(tmp_path / "a.png")
    rgba = compute_rgba(tmp_path / "a.png", mask)
    assert not rgba[:, 100:].any()
    assert np.array_equal(rgba[80:120, 90:100], np.dstack([composite.pixels, opacity])[80:120, 90:100])


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (40, 40)])
@pytest.mark.parametrize("region", [np.s_[:0], np.s_[:1, :1], np.s_[:1], np.s_[:]])
def test_matte_keeps_degenerate_masks(shape, region):
    mask = np.zeros(shape, bool)
    mask[region] = True
    pixels = np.where(mask[..., None], OBJECT_COLOUR, BACKGROUND_COLOUR).astype(np.uint8)
    assert np.array_equal(compute_rgba(pixels, mask)[..., 3], 255 * mask)


def test_hard_edge_keeps_exactly_the_mask():
    composite, mask = create_case("hair")
    expected = np.dstack([composite.pixels, np.full(mask.shape, 255)]) * mask[..., None]
    assert np.array_equal(compute_rgba(composite.pixels, mask, is_hard_edge=True), expected)


def test_matte_can_be_cancelled_midway():
    composite, mask = create_case("fur")
    context = RunContext(on_progress=lambda fraction: context.cancel_event.set() if fraction > 0.3 else None)
    with pytest.raises(Cancelled):
        compute_rgba(composite.pixels, mask, context)


def test_solve_alpha_matches_dense_solution():
    random = np.random.default_rng(0)
    colours, initial = random.integers(0, 30, (7, 8, 3), np.uint8), random.random((7, 8), np.float32)
    unknown = random.random((7, 8)) < 0.7
    indices, laplacian = np.arange(56).reshape(7, 8), np.zeros((56, 56))
    for window in np.lib.stride_tricks.sliding_window_view(indices, (3, 3)).reshape(-1, 9):
        centred = colours.reshape(-1, 3)[window] - colours.reshape(-1, 3)[window].mean(axis=0)
        inverse = np.linalg.inv(centred.T @ centred / 9 + np.eye(3))
        laplacian[np.ix_(window, window)] += np.eye(9) - (1 + centred @ inverse @ centred.T) / 9
    weights = np.where(unknown, 0.1, 1e9).ravel()
    expected = np.linalg.solve(laplacian + np.diag(weights), weights * initial.ravel())[unknown.ravel()]
    actual = solve_alpha(colours, initial, unknown, np.ones_like(unknown), np.full(unknown.sum(), 0.1))
    assert actual == pytest.approx(expected, abs=2e-3)
