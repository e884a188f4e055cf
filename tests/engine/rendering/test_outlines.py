"""The geometry of anti-aliased outlines, compared with analytic shapes."""

import numpy as np
import pytest
from scipy import ndimage

from segstudio.core.annotation import Annotation
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.partition import Partition
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.rendering.comparison_views import CONSENSUS_COLOURS, BoundaryConsensus, composite_consensus
from segstudio.engine.rendering.compositor import OPAQUE, Layer, LineStyle, composite_masks, composite_partition
from segstudio.engine.rendering.display_pyramid import unpack_argb
from segstudio.engine.rendering.image_adjustment import ImageAdjustment
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.object_layer import ObjectLayer
from segstudio.engine.rendering.object_style import ObjectStyle, get_object_colours
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext

RED, GREEN = 0xFF0000, 0x00FF00
SIZE = 420


def create_background(viewport, colour=0):
    return np.full((viewport.height, viewport.width), OPAQUE | colour, np.uint32)


def render_coverage(source, pixels, viewport, line, background_colour=0):
    """Return the red channel, from 0 to 1, of the red outline of `pixels` as a "mask" or a "partition"."""
    background = create_background(viewport, background_colour)
    layer = Layer(np.zeros(3, np.uint32), np.uint32([0, OPAQUE | RED, OPAQUE | RED]), line)
    if source == "mask":
        masks = MaskStack([Mask.from_array(pixels)], np.ones(1))
        result = composite_masks(background, viewport, masks, layer, RunContext())
    else:
        partition = Partition.from_labels(pixels.astype(np.int32) + 1)
        result = composite_partition(background, viewport, partition, layer, RunContext())
    return unpack_argb(result)[..., 0] / 255


def render_objects(records, colours, viewport, opacity=0.5, eraser=None):
    """Return the RGB pixels of `records` on black, with opaque lines two pixels wide."""
    layer = ObjectLayer()
    layer.set_annotation(Annotation(tuple(records)))
    is_selected, line = np.zeros(len(records), bool), LineStyle(2, halo=0)
    return unpack_argb(
        layer.composite_objects(
            create_background(viewport), viewport, np.uint32(colours), is_selected, opacity, line, eraser
        )
    )


@pytest.mark.parametrize("source", ["mask", "partition"])
@pytest.mark.parametrize(("zoom", "pixel_ratio"), [(0.37, 1), (1, 1), (1.7, 1), (3, 1), (1, 2), (6, 2)])
def test_outline_of_disc_is_centred_smooth_and_even(source, zoom, pixel_ratio):
    centre, radius = SIZE / 2, 180
    ys, xs = (np.indices((round(SIZE / zoom),) * 2) + 0.5) * zoom - centre
    line = LineStyle(1.5, pixel_ratio, halo=0)
    coverage = render_coverage(source, np.hypot(xs, ys) <= radius, Viewport(0, 0, zoom, SIZE, SIZE), line)
    angles, offsets = np.linspace(0, 2 * np.pi, 720)[:, None], np.arange(-8, 8.01, 0.25)
    coordinates = [centre - 0.5 + (radius + offsets) * function(angles) for function in (np.sin, np.cos)]
    profiles = ndimage.map_coordinates(coverage, coordinates, order=1)
    errors = profiles @ offsets / profiles.sum(axis=1) / max(zoom, 1)
    assert profiles.sum(axis=1) * 0.25 == pytest.approx(np.full(720, 1.5 * pixel_ratio), rel=0.12)
    assert abs(errors.mean()) < 0.1
    assert errors.std() < 0.17  # The staircase itself deviates by 0.25 samples.


@pytest.mark.parametrize("source", ["mask", "partition"])
def test_outline_follows_pixel_edges_at_high_zoom(source):
    pixels = np.pad(np.random.default_rng(0).random((20, 20)) < 0.5, 1)
    coverage = render_coverage(source, pixels, Viewport(0, 0, 8, 176, 176), LineStyle(2, halo=0))
    # Each sample lies beside the middle of an edge between two image pixels.
    assert np.array_equal(coverage[4::8, 8::8], pixels[:, 1:] != pixels[:, :-1])
    assert np.array_equal(coverage[7:-1:8, 4::8], pixels[1:] != pixels[:-1])
    assert not coverage[4::8, 4::8].any()


def test_outline_of_shallow_diagonal_is_straight_across_strips():
    ys, xs = np.indices((300, 200)) + 0.5
    coverage = render_coverage("mask", xs < 40 + ys / 3, Viewport(0, 0, 3, 600, 900), LineStyle(2, halo=0))[30:-30, 30:]
    centres = coverage @ (np.arange(30, 600) + 0.5) / coverage.sum(axis=1)
    assert np.ptp(centres - np.arange(30, 870) / 3) < 0.5  # The staircase spans 2.7 screen pixels.


def test_outline_halo_is_symmetric():
    pixels = np.pad(np.ones((20, 20), bool), 10)
    rendered = render_coverage("partition", pixels, Viewport(0, 0, 1, 40, 40), LineStyle(2), 0xFFFFFF)
    assert rendered[20, 8] == rendered[20, 11] < 0.6
    assert np.array_equal(rendered, rendered[::-1, ::-1])
    assert np.array_equal(rendered, rendered.T)


def test_overlapping_objects_have_whole_outlines():
    records = [
        ObjectRecord(1, 1, 1, create_box_mask((5, 5, 40, 40))),
        ObjectRecord(2, 1, 1, create_box_mask((30, 10, 50, 30))),
    ]
    pixels = render_objects(records, [RED, GREEN], Viewport(0, 0, 1, 60, 60))
    assert pixels[20, [30, 35, 40, 45]].tolist() == [[0, 255, 0], [0, 128, 0], [255, 0, 0], [0, 128, 0]]


def test_box_object_has_no_fill_and_keeps_fills_behind_it():
    box = Geometry(GeometryKind.BOX, (((20, 20), (50, 30)),))
    records = [
        ObjectRecord(1, 1, 1, create_box_mask((5, 5, 40, 40))),
        ObjectRecord(2, 1, 1, create_box_mask((20, 20, 50, 30)), box),
    ]
    pixels = render_objects(records, [RED, GREEN], Viewport(0, 0, 1, 60, 60))
    assert pixels[25, [20, 30, 45]].tolist() == [[0, 255, 0], [128, 0, 0], [0, 0, 0]]


def test_eraser_preview_matches_erased_objects():
    eraser = create_box_mask((15, 0, 25, 60))
    records = [ObjectRecord(top, 1, 1, create_box_mask((5, top, 40, top + 20))) for top in (5, 35)]
    viewport = Viewport(0, 0, 2, 120, 120)
    expected = render_objects([records[0].replace_mask(records[0].mask - eraser), records[1]], [RED, GREEN], viewport)
    actual = render_objects(records, [RED, GREEN], viewport, eraser=(eraser, np.array([True, False])))
    assert np.array_equal(actual, expected)


def test_crowded_small_objects_are_solid_until_zoomed_in():
    span_bounds = create_box_mask((0, 0, 7, 7)).span_bounds
    records = [
        ObjectRecord(index, 1, 1, Mask(span_bounds + 10 * (index // 80 * ROW_STRIDE + index % 80)))
        for index in range(6400)
    ]
    crowded, zoomed = (render_objects(records, [RED] * 6400, Viewport(0, 0, zoom, 800, 800)) for zoom in (1, 2))
    assert np.unique(crowded[..., 0]).tolist() == [0, 204]
    assert zoomed[26, [20, 26], 0].tolist() == [255, 128]


def test_object_colours_are_distinct_and_depend_only_on_id():
    ids = np.arange(40, 60)
    colours = get_object_colours(ObjectStyle(), ids, np.ones(20), {})
    assert len(set(colours.tolist())) == 20
    assert np.array_equal(get_object_colours(ObjectStyle(), ids[5:], np.zeros(15), {}), colours[5:])


@pytest.mark.parametrize(
    ("adjustment", "expected"),
    [
        (ImageAdjustment(brightness=0.4), [51, 115, 255]),
        (ImageAdjustment(contrast=-1), [96, 112, 159]),
        (ImageAdjustment(gamma=2), [0, 128, 255]),
    ],
)
def test_image_adjustment_applies_tone_curve_and_stays_opaque(adjustment, expected):
    pixels = adjustment.adjust_pixels(np.uint32([[0xFF0040FF]]))
    assert (unpack_argb(pixels)[0, 0].tolist(), pixels[0, 0] >> 24) == (expected, 255)


@pytest.mark.parametrize("zoom", [0.37, 1, 1.7, 6])
def test_redrawing_changed_objects_equals_a_full_redraw(zoom):
    random, viewport, line = np.random.default_rng(0), Viewport(3.3, 2.1, zoom, 200, 160), LineStyle(1.5)
    background, layer, records = create_background(viewport), ObjectLayer(), []
    ys, xs = np.indices((round(170 / zoom), round(210 / zoom))) * zoom
    for object_id in range(1, 16):
        x, y, radius = random.uniform((0, 0, 8), (200, 160, 40))
        records.append(ObjectRecord(object_id, 1, 1, Mask.from_array(np.hypot(xs - x, ys - y) < radius)))
        if object_id % 4 == 0:
            del records[random.integers(len(records))]
        annotation, is_selected = Annotation(tuple(records)), random.random(len(records)) < 0.15
        colours, frames = np.uint32([record.id * 0x103050 for record in records]), []
        for candidate in (layer, ObjectLayer()):
            candidate.set_annotation(annotation)
            frames.append(
                unpack_argb(candidate.composite_objects(background, viewport, colours, is_selected, 0.3, line))
            )
        assert np.abs(np.subtract(*frames, dtype=int)).max() <= 1  # Offsets round the float32 distances differently.


def test_consensus_recolours_cached_outlines_after_another_partition_changes():
    rows, columns = np.indices((40, 60), np.int32)
    fixed, other, replacement = (
        Partition.from_labels(np.int32(1) + (columns > rows + offset)) for offset in (10, 30, 10)
    )
    background, viewport, line = (
        np.full((40, 60), 0xFF000000, np.uint32),
        Viewport(0, 0, 1, 60, 40),
        LineStyle(2, halo=0),
    )

    def render_pixels(consensus):
        return composite_consensus(background, fixed, consensus, viewport, line)

    previous = BoundaryConsensus([fixed, other])
    assert render_pixels(previous)[20, 30] & 0xFFFFFF == CONSENSUS_COLOURS[0]
    pixels = render_pixels(BoundaryConsensus([fixed, replacement], previous))
    assert pixels[20, 30] & 0xFFFFFF == CONSENSUS_COLOURS[-1]
    assert np.array_equal(pixels, render_pixels(BoundaryConsensus([fixed, replacement])))


@pytest.mark.parametrize("pixel_ratio", [1, 2])
def test_dashed_outline_has_even_antialiased_dashes_on_solid_outline(pixel_ratio):
    radius, dash_length = 80, 8
    ys, xs = np.indices((200, 200)) - 99.5
    viewport, line = Viewport(0, 0, 1, 200, 200), LineStyle(1.5, pixel_ratio, halo=0)
    solid, dashed = (
        render_coverage("mask", np.hypot(xs, ys) < radius, viewport, line._replace(dash_length=length))
        for length in (0, dash_length)
    )
    labels, dash_count = ndimage.label(dashed > 0.5, np.ones((3, 3)))
    assert abs(dash_count - np.pi * radius / (dash_length * pixel_ratio)) <= 1
    areas = np.sort(np.bincount(labels.ravel())[1:])[1:-1]  # The contour's ends meet at any phase.
    assert areas.std() < 0.2 * areas.mean()
    assert (dashed <= solid + 0.01).all()
    assert len(np.unique(dashed)) > 50
