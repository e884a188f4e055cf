"""A project's objects on a slide, through the Python API."""

import numpy as np
import pytest
import tifffile

import segstudio
from segstudio.core import annotation
from segstudio.core.errors import ImageError, ParameterError
from segstudio.io.images.reader import ImageFile
from segstudio.services.measurement import slide_objects
from segstudio.services.suggestion import runner
from tests.fake_suggester import install_fake_engine
from tests.slide_files import SQUARE_BOXES, lower_slide_thresholds, write_slide


@pytest.fixture
def project(tmp_path, monkeypatch):
    lower_slide_thresholds(monkeypatch)
    write_slide(tmp_path / "slide.tif")
    with segstudio.open_project(tmp_path) as project:
        yield project


def test_add_object_at_origin_and_cropped_mask(project, monkeypatch):
    monkeypatch.setattr(annotation, "MAX_PIXELS", 100_000)
    pixels = np.tri(5, 7, dtype=bool)[:, :5]
    project.add_object("slide.tif", pixels, "cell", origin=(4091, 2000))
    [item] = project.objects("slide.tif")
    assert item.box == (4091, 2000, 4096, 2005)
    assert np.array_equal(item.cropped_mask, pixels)
    with pytest.raises(ImageError, match="cropped_mask"):
        _ = item.mask
    for origin in ((4092, 0), (-1, 0), (1.5, 0), 3, "ab"):
        with pytest.raises(ParameterError, match="origin must be"):
            project.add_object("slide.tif", pixels, "cell", origin=origin)


def test_measure_objects_on_slide_equals_ordinary_image(project, tmp_path, monkeypatch):
    monkeypatch.setattr(slide_objects, "_CELL_SIDE", 128)
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    write_slide(tmp_path / "tiled.tif", pixels)
    tifffile.imwrite(tmp_path / "whole.tif", pixels)
    for boxes in ([(300, 250, 400, 300), (100, 100, 127, 140), (0, 0, 9, 9)], [(129, 100, 160, 140)]):
        for name in ("tiled.tif", "whole.tif"):
            for box in boxes:
                project.add_box(name, box, "cell")
        table, expected = (project.measure_objects([name]) for name in ("tiled.tif", "whole.tif"))
        assert list(table) == list(expected)
        for name in list(table)[5:]:
            np.testing.assert_allclose(table[name], expected[name], 1e-6, err_msg=name)


def test_measure_objects_reduces_huge_object_but_keeps_its_shape(project, monkeypatch):
    monkeypatch.setattr(slide_objects, "MAX_EXACT_EXTENT", 512)
    project.add_box("slide.tif", (1, 1, 4001, 2001), "tissue")
    project.add_box("slide.tif", (1, 2017, 4001, 2018), "line")
    table = project.measure_objects()
    assert table["area"].tolist() == [8_000_000, 4000]
    assert table["integrated_grey"].tolist() == pytest.approx([4 * 24**2 * 255, 0], rel=0.01)
    assert table["ring_area"][0] == pytest.approx(5 * 6000, rel=0.3)


def test_convert_boxes_to_masks_on_slide(project):
    project.add_box("slide.tif", (3592, 1692, 3632, 1732), "cell")
    assert project.convert_boxes_to_masks(method="grabcut") == 1
    assert project.objects("slide.tif")[0].box == SQUARE_BOXES[2]


def test_suggest_objects_learns_from_slide_crops_and_skips_slides_and_long_stacks(project, tmp_path, monkeypatch):
    engine = install_fake_engine(monkeypatch)
    monkeypatch.setattr(runner, "MAX_UNNAMED_PLANE_COUNT", 4)
    tifffile.imwrite(tmp_path / "stack.tif", np.full((5, 8, 8), 200, np.uint8), photometric="minisblack")
    for box in SQUARE_BOXES[:3]:
        project.add_box("slide.tif", box, "cell")
    with pytest.warns(UserWarning, match="It is a slide|has 5 planes") as warnings:
        assert project.suggest_objects().image_count == 0
    assert len(warnings) == 2
    crops = engine.training_sets[0]
    assert [(len(crop.masks), crop.is_complete) for crop in crops] == [(1, False), (2, False)]
    for crop in crops:
        assert (crop.load_image().pixels[crop.masks[0].to_array((0, 0, *crop.shape[::-1]))] == 255).all()
    assert project.suggest_objects("stack.tif").image_count == 5


def test_add_box_and_measure_objects_do_not_open_a_stack_per_plane(project, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((6, 8, 8), np.uint8), photometric="minisblack")
    opened_paths, open_file = [], ImageFile.__init__
    monkeypatch.setattr(ImageFile, "__init__", lambda self, path: opened_paths.append(path) or open_file(self, path))
    for plane in range(6):
        project.add_box("stack.tif", (1, 1, 4, 4), "cell", plane)
    assert project.measure_objects()["plane"].tolist() == list(range(6))
    assert len(opened_paths) == 3  # For the edits, the pixels and the axes.


def test_count_objects_skips_a_slide_with_a_message(project):
    with pytest.warns(UserWarning, match="It is a slide"):
        assert project.count_objects({"method": "watershed"}).image_count == 0
