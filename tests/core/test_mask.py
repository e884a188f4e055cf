"""Tests of run-length encoded masks against the same operations on dense arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.draw import polygon2mask

import segstudio
from segstudio.core import rasterize
from segstudio.core.annotation import Annotation
from segstudio.core.mask import Mask
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks import morphology
from segstudio.engine.masks.region_mask_index import RegionMaskIndex
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.object_layer import ObjectLayer
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import load_sample_pixels

SHAPE = (9, 12)
PIXEL_ARRAYS = arrays(bool, SHAPE, fill=st.nothing())
EIGHT_CONNECTIVITY = np.ones((3, 3))


def convert_to_dense(mask, shape=SHAPE):
    """Return `mask` as a boolean array of `shape`, asserting that its encoding is canonical."""
    assert mask == Mask.from_array(mask.to_array((0, 0, shape[1], shape[0])))
    return mask.to_array((0, 0, shape[1], shape[0]))


@given(PIXEL_ARRAYS, PIXEL_ARRAYS, st.integers(0, 9))
def test_mask_set_operations_match_boolean_arrays(first, second, empty_row_count):
    second[:empty_row_count] = False
    first_mask, second_mask = Mask.from_array(first), Mask.from_array(second)
    actual = [
        convert_to_dense(mask)
        for mask in (
            first_mask | second_mask,
            first_mask - second_mask,
            second_mask - first_mask,
            first_mask & second_mask,
            Mask.from_union([first_mask, second_mask, first_mask]),
        )
    ]
    assert np.array_equal(actual, [first | second, first & ~second, second & ~first, first & second, first | second])
    assert (first_mask.area, [first_mask.contains_pixel(x, 4) for x in range(12)]) == (first.sum(), first[4].tolist())
    assert first_mask.compute_intersection_area(second_mask) == (first & second).sum()


@given(PIXEL_ARRAYS.filter(np.any), st.integers(1, 3))
def test_morphology_matches_scipy(pixels, distance):
    mask = Mask.from_array(pixels)
    disc = np.hypot(*np.mgrid[-distance : distance + 1, -distance : distance + 1]) <= distance
    assert np.array_equal(convert_to_dense(morphology.fill_holes(mask)), ndimage.binary_fill_holes(pixels))
    assert np.array_equal(
        convert_to_dense(morphology.dilate_or_erode_mask(mask, distance, SHAPE)), ndimage.binary_dilation(pixels, disc)
    )
    assert np.array_equal(
        convert_to_dense(morphology.dilate_or_erode_mask(mask, -distance, SHAPE)),
        ndimage.binary_erosion(pixels, disc, border_value=1),
    )
    labels, count = ndimage.label(pixels, EIGHT_CONNECTIVITY)
    assert {convert_to_dense(component).tobytes() for component in morphology.split_components(mask)} == {
        (labels == index + 1).tobytes() for index in range(count)
    }


def test_morphology_removes_small_components_and_splits_without_losing_pixels():
    pixels = np.zeros((40, 40), bool)
    pixels[5:25, 5:35] = pixels[38, 38] = True
    mask = Mask.from_array(pixels)
    assert morphology.remove_small_components(mask).area == 600
    larger, smaller = morphology.split_along_line(mask, rasterize.rasterize_stroke((14, 0), (14, 30), 2, (40, 40)))
    assert larger | smaller == mask
    assert larger & smaller == Mask.from_union([])
    assert larger.contains_pixel(38, 38)
    assert smaller.box in ((5, 5, 14, 25), (5, 5, 15, 25))
    assert morphology.split_along_line(mask, rasterize.rasterize_stroke((14, 0), (14, 12), 2, (40, 40))) == [mask]


@pytest.mark.parametrize("seed", range(10))
def test_rasterize_includes_pixels_whose_centres_are_inside(seed):
    rng = np.random.default_rng(seed)
    shape = (30, 40)
    vertices = rng.uniform(-10, 50, (6, 2))
    assert np.array_equal(
        convert_to_dense(rasterize.rasterize_polygon(vertices.tolist(), shape), shape),
        polygon2mask(shape, vertices[:, ::-1] - 0.5),
    )
    (start, end) = np.floor(vertices[:2])
    width = rng.integers(1, 20)
    offsets = np.dstack(np.indices(shape)[::-1]) - start
    projections = (offsets @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
    expected = np.linalg.norm(offsets - projections[..., None] * (end - start), axis=2) <= width / 2 + 1e-9
    assert np.array_equal(convert_to_dense(rasterize.rasterize_stroke(start, end, width, shape), shape), expected)


@given(PIXEL_ARRAYS, PIXEL_ARRAYS, st.sampled_from([0.4, 1, 3.3]))
def test_mask_stack_draws_labels_at_viewport_samples(first, second, zoom):
    rows, columns = Viewport(1.2, 0.7, zoom, 20, 15).compute_sample_grid(SHAPE, 2)
    labels = np.zeros((len(rows), len(columns)), np.int32)
    MaskStack([Mask.from_array(first), Mask.from_array(second)], np.array([5, 2])).draw_labels(rows, columns, labels)
    assert np.array_equal(labels, np.where(second, 2, first * 5)[np.ix_(rows, columns)])


@pytest.mark.parametrize("method", ["gestalt", "kmeans", "ncut", "watershed"])
def test_region_mask_index_returns_region_or_connected_component(method):
    result = segstudio.segment(load_sample_pixels("Coins", 2), method)
    mask_index = RegionMaskIndex(result.partition, RunContext())
    labels = result.labels
    for y, x in np.argwhere(labels)[::997]:
        components = ndimage.label(labels == labels[y, x], EIGHT_CONNECTIVITY)[0]
        region, component = (
            convert_to_dense(mask_index.find_region_mask(result.partition, x, y, is_full_region), labels.shape)
            for is_full_region in (True, False)
        )
        assert np.array_equal([region, component], [components > 0, components == components[y, x]])
    areas = [mask.area for mask in mask_index.create_region_masks(result.partition, range(1, result.count + 1), True)]
    assert areas == result.stats()["area"].tolist()
    assert (
        len(mask_index.create_region_masks(result.partition, range(1, result.count + 1), False))
        == result.stats()["pieces"].sum()
    )


def test_region_mask_index_tree_steps_return_regions_of_other_cuts():
    result = segstudio.segment(load_sample_pixels(step=4), regions=40)
    mask_index = RegionMaskIndex(result.partition, RunContext())
    cuts = (result.cut(regions=count).labels for count in range(1, result.tree.leaf_count + 1))
    ancestor_regions = {(labels == labels[90, 40]).tobytes() for labels in cuts}
    masks = [
        convert_to_dense(mask_index.find_region_mask(result.partition, 40, 90, False, steps), (128, 128))
        for steps in (-1, 0, 1, 2, 99)
    ]
    assert all(mask.tobytes() in ancestor_regions for mask in masks)
    assert (np.diff([mask.sum() for mask in masks]) > 0).all()
    assert masks[-1].all()


@given(st.lists(st.tuples(st.integers(0, 3), PIXEL_ARRAYS), min_size=2, max_size=8))
def test_object_layer_incremental_update_matches_full_redraw(edits):
    layer = ObjectLayer()
    objects = {}
    (rows, columns) = Viewport(1.2, 0.7, 1.7, 20, 15).compute_sample_grid(SHAPE, 2)
    for object_id, pixels in edits:
        pixels[: 2 * object_id] = pixels[:, 3 * object_id + 3 :] = False
        objects[object_id] = ObjectRecord(object_id, 0, 0, Mask.from_array(pixels))
        annotation = Annotation(tuple(objects[key] for key in sorted(objects) if objects[key].mask))
        layer.set_annotation(annotation)
        actual = np.zeros((len(rows), len(columns)), np.int32)
        layer.select_masks(np.ones(len(layer.ids), bool)).draw_labels(rows, columns, actual)
        assert np.array_equal(actual, annotation.rasterize_labels(SHAPE)[np.ix_(rows, columns)])
        assert np.array_equal(layer.boxes.T, annotation.boxes)


def test_equal_masks_have_equal_hashes():
    assert len({Mask.from_array(pixels) for pixels in (np.eye(5) > 0, np.eye(5) > 0, np.eye(4) > 0)}) == 2
