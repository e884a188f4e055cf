"""Rendering of a slide from cached tiles, and of many objects through the spatial index."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile

from segstudio.core import slide as slide_module
from segstudio.core.errors import ImageError
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.slide import PlaneRegion, Slide
from segstudio.engine.rendering import slide_reading, slide_tiles
from segstudio.engine.rendering.compositor import LineStyle
from segstudio.engine.rendering.display_pyramid import DisplayPyramid, unpack_argb
from segstudio.engine.rendering.object_index import ObjectIndex
from segstudio.engine.rendering.object_layer import ObjectLayer
from segstudio.engine.rendering.slide_tiles import SlideTiles
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.io.images.slide_reader import open_plane

PIXELS = cv2.resize(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8), (1001, 701))


@pytest.fixture
def tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(slide_module, "SLIDE_MIN_PIXELS", 1000)
    monkeypatch.setattr(slide_module, "OVERVIEW_MAX_SIDE", 128)
    monkeypatch.setattr(slide_tiles, "TILE_SIZE", 64)
    tifffile.imwrite(tmp_path / "slide.tif", PIXELS, tile=(128, 128))
    slide = open_plane(tmp_path / "slide.tif")
    return SlideTiles(slide, DisplayPyramid(slide.overview, RunContext()))


def render_loaded(tiles, viewport):
    tiles.render_viewport(viewport)
    while tiles.load_next_tile():
        pass
    return unpack_argb(tiles.render_viewport(viewport))


@pytest.mark.parametrize("zoom", [0.1, 0.2, 0.45, 1, 1.7, 5])
def test_slide_tiles_match_whole_image_at_corner(tiles, zoom):
    viewport, _, _ = Viewport(1001 - 150 / zoom, 701 - 100 / zoom, zoom, 200, 200).clip_to_image(PIXELS.shape[:2])
    step = 1 / zoom
    matrix = np.array([[step, 0, viewport.x + step / 2 - 0.5], [0, step, viewport.y + step / 2 - 0.5]])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    expected = cv2.warpAffine(PIXELS, matrix, viewport[3:], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    assert np.abs(render_loaded(tiles, viewport) - expected.astype(int)).mean() <= (0 if zoom == 1 else 3)


def test_slide_tiles_draw_coarser_level_without_decoding(tiles, monkeypatch):
    monkeypatch.setattr(Slide, "read_region", lambda *_: pytest.fail("a frame decoded a tile"))
    pixels = unpack_argb(tiles.render_viewport(Viewport(300, 200, 1, 200, 100)))
    assert np.abs(pixels - PIXELS[200:300, 300:500].astype(int)).mean() < 4
    assert tiles.has_pending_tiles


def test_slide_tiles_bound_cache_and_apply_display(tiles, monkeypatch):
    monkeypatch.setattr(slide_tiles, "MAX_CACHE_BYTES", limit := 10 * 64 * 64 * 6)
    for x in range(0, 900, 100):
        assert np.array_equal(render_loaded(tiles, Viewport(x, 70, 1, 100, 50)), PIXELS[70:120, x : x + 100])
        assert tiles.cached_byte_count <= limit
    tiles.set_display(tiles.display._replace(channel_visibility=(False, True, False)))
    assert np.array_equal(render_loaded(tiles, Viewport(800, 70, 1, 100, 50)), PIXELS[70:120, 800:900] * [0, 1, 0])
    assert not tiles.overview.colours[..., 0].any()


def test_slide_tiles_report_unreadable_tile_without_retrying(tiles, monkeypatch):
    def raise_error(*_):
        raise ImageError("The tile is corrupt.")

    monkeypatch.setattr(Slide, "read_region", raise_error)
    render_loaded(tiles, Viewport(0, 0, 1, 50, 50))
    assert "slide.tif cannot be shown. The tile is corrupt." in str(tiles.read_error)
    assert not tiles.has_pending_tiles


def test_read_region_in_strips_equals_one_read_and_can_be_cancelled(tiles, monkeypatch):
    def cancel_read():
        raise Cancelled

    monkeypatch.setattr(slide_reading, "_MAX_STRIP_PIXELS", 1)
    monkeypatch.setattr(tiles.slide.source, "is_overview_sampled", True)
    slide, region = replace(tiles.slide), PlaneRegion((8, 4, 1001, 701), 4)
    image = slide_reading.read_region_in_strips(slide, region, lambda: None)
    assert np.array_equal(image.pixels, slide.read_region(region).pixels)
    with pytest.raises(Cancelled):
        slide_reading.read_region_in_strips(slide, region, cancel_read)


def test_object_index_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 5000, (3000, 2))
    boxes = np.hstack([corners, corners + rng.choice([1, 20, 256, 257, 3000], (3000, 2))])
    index = ObjectIndex(boxes)
    for x, y, width, height in rng.uniform((-900, -900, 1, 1), (6000, 6000, 700, 700), (100, 4)):
        is_overlapping = (boxes[:, :2] < (x + width, y + height)).all(axis=1) & (boxes[:, 2:] > (x, y)).all(axis=1)
        assert sorted(index.find_objects((x, y, x + width, y + height))) == np.flatnonzero(is_overlapping).tolist()


def test_object_layer_culls_objects_and_draws_small_ones_as_dots():
    corners = [(100_000 + 40 * column, 50_000 + 40 * row) for row in range(10) for column in range(10)]
    masks = [Mask.from_array(np.ones((20, 20), bool), *corner) for corner in corners]
    layer = ObjectLayer.from_masks(MaskBatch.from_masks(masks))
    background = np.full((100, 100), 0xFF000000, np.uint32)
    appearance = np.arange(100, dtype=np.uint32) + 0x80FF00, np.arange(100) == 11, 0.3, LineStyle(1.5)

    viewport = Viewport(100_030, 50_030, 1, 100, 100)
    pixels = layer.composite_visible_objects(background, viewport, *appearance)
    assert np.array_equal(pixels, layer.composite_objects(background.copy(), viewport, *appearance))

    pixels = layer.composite_visible_objects(background, Viewport(99_800, 49_600, 0.05, 100, 100), *appearance)
    assert np.argwhere(pixels != background).tolist() == [[y, x] for y in range(20, 40, 2) for x in range(10, 30, 2)]
    assert layer.composite_visible_objects(background, Viewport(0, 0, 1, 100, 100), *appearance) is background
    assert [layer.find_object_at(100_045, y) for y in (50_045, 50_065)] == [11, None]
