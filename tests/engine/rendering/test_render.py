"""Rendering of results, the display pyramid and the viewport."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

import segstudio
from segstudio.engine.rendering import render
from segstudio.engine.rendering.compositor import composite_partition
from segstudio.engine.rendering.display_pyramid import DisplayPyramid, unpack_argb
from segstudio.engine.rendering.overlay import Overlay, OverlayStyle
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import load_sample_pixels


@pytest.fixture(scope="module")
def render_inputs():
    result = segstudio.segment(load_sample_pixels())
    pyramid = DisplayPyramid(result.image, RunContext())
    return result, pyramid, Overlay.from_partition(result.partition, pyramid, RunContext())


def test_outlines_view_changes_only_pixels_near_boundaries(render_inputs):
    result, pyramid, overlay = render_inputs
    is_changed = (
        render.render_result(pyramid, overlay, render.RenderOptions(OverlayStyle("outlines")), RunContext())
        != load_sample_pixels()
    ).any(axis=2)
    distances = ndimage.distance_transform_edt(~find_boundaries(result.labels))
    assert is_changed[distances == 0].all()
    assert not is_changed[distances > 3].any()


def test_mean_view_updates_after_recut(render_inputs):
    result, pyramid, overlay = render_inputs
    cut = result.cut(regions=20)
    means = np.array([load_sample_pixels()[cut.labels == label].mean(axis=0) for label in range(1, 21)])
    actual = render.render_result(
        pyramid, overlay.replace_partition(cut.partition), render.RenderOptions(OverlayStyle("mean")), RunContext()
    )
    assert np.array_equal(actual, np.rint(means)[cut.labels - 1])


def test_colours_view_blends_with_image_by_opacity(render_inputs):
    result, pyramid, overlay = render_inputs
    opaque, translucent = (
        render.render_result(pyramid, overlay, render.RenderOptions(OverlayStyle("colours", opacity)), RunContext())
        for opacity in (1, 0.5)
    )
    is_interior = ndimage.distance_transform_edt(~find_boundaries(result.labels)) > 2
    assert np.abs(translucent - (opaque / 2 + load_sample_pixels() / 2))[is_interior].max() < 2
    assert len(np.unique(opaque[is_interior], axis=0)) == len(np.unique(result.labels[is_interior]))


@pytest.mark.parametrize("viewport", [Viewport(0, 0, 0.25, 64, 64), Viewport(100.25, 30.5, 8, 90, 70)])
def test_composite_partition_samples_nearest_label(render_inputs, viewport):
    result, pyramid, overlay = render_inputs
    layer = overlay.create_layer(OverlayStyle("mean"), 1)
    actual = composite_partition(pyramid.render_viewport(viewport), viewport, result.partition, layer, RunContext())
    ys, xs = ((np.indices(actual.shape) + 0.5) / viewport.zoom + [[[viewport.y]], [[viewport.x]]]).astype(int)
    assert np.array_equal(unpack_argb(actual), overlay.mean_colours[result.labels[ys, xs]])


@pytest.mark.parametrize("viewport", [Viewport(0, 0, 0.25, 64, 64), Viewport(100.25, 30.5, 2, 90, 70)])
def test_highlight_within_its_box_equals_highlight_of_whole_viewport(render_inputs, viewport):
    result, pyramid, overlay = render_inputs
    for label in range(1, result.count + 1):
        layer = overlay.create_selection_layer(OverlayStyle(), 1, np.array([label]))
        ys, xs = np.nonzero(result.labels == label)
        assert layer.box == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
        actual, expected = (
            composite_partition(pyramid.render_viewport(viewport), viewport, result.partition, variant, RunContext())
            for variant in (layer, layer._replace(box=None))
        )
        # A contour's first vertex depends on the grid, which can move a line by a small fraction of a pixel.
        assert np.abs(unpack_argb(actual).astype(int) - unpack_argb(expected)).max() < 64


def test_display_pyramid_level_aligns_with_image(render_inputs):
    expected = load_sample_pixels()[32:, 64:].reshape(112, 2, 96, 2, 3).mean(axis=(1, 3))
    assert np.abs(unpack_argb(render_inputs[1].render_viewport(Viewport(64, 32, 0.5, 96, 112))) - expected).max() <= 1


def test_viewport_clips_to_image():
    assert Viewport(-10, 5, 2, 100, 100).clip_to_image((20, 30)) == (Viewport(0, 5, 2, 60, 30), 20, 0)
    assert Viewport(31, 0, 2, 100, 100).clip_to_image((20, 30)) is None
