"""The table of a project's objects: its rows, its columns, and its updates after edits."""

import os
import threading
import weakref

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.measure import regionprops

import segstudio
from segstudio.core.errors import ImageError, ParameterError, ProjectError
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.services.measurement import object_table, statistics_cache
from segstudio.services.project.project import Project

SHAPE = (60, 90)
PIXELS = np.random.default_rng(0).integers(0, 4000, (2, *SHAPE), np.uint16)


def write_channels(path, names, pixel_size=None, unit="µm", pixels=PIXELS):
    sizes = {
        "PhysicalSizeX": pixel_size,
        "PhysicalSizeY": pixel_size,
        "PhysicalSizeXUnit": unit,
        "PhysicalSizeYUnit": unit,
    }
    metadata = {"axes": "CYX", "Channel": {"Name": names}} | (sizes if pixel_size else {})
    tifffile.imwrite(path, pixels, ome=True, metadata=metadata)


def assert_tables_equal(table, expected):
    assert list(table) == list(expected)
    for name, column in expected.items():
        np.testing.assert_array_equal(table[name], column, name)


@pytest.fixture
def project(tmp_path):
    write_channels(tmp_path / "a.tif", ["DAPI", "Ki-67 (488)"], 0.5)
    with segstudio.open_project(tmp_path) as project:
        yield project


@pytest.fixture
def measured_counts(monkeypatch):
    """Return the number of regions that each call measures, in the lists "objects" and "rings"."""
    counts = {"objects": [], "rings": []}
    for kind, name in (("objects", "compute_region_columns"), ("rings", "compute_ring_columns")):
        original = getattr(statistics_cache, name)

        def measure(image, spans, *arguments, kind=kind, original=original):
            counts[kind].append(spans.region_count)
            return original(image, spans, *arguments)

        monkeypatch.setattr(statistics_cache, name, measure)
    return counts


def test_measure_objects_measures_overlapping_objects_whole(project):
    ids = [
        project.add_box("a.tif", (0, 0, 30, 20), "cell"),
        project.add_polygon("a.tif", [[10.5, 5], [70, 12], [25, 50.5]], "cell"),
        project.add_object("a.tif", PIXELS[0] > 3900, "dust"),
    ]
    project.add_box("a.tif", (0, 20, 20, 30), "background")
    table = project.measure_objects(ring_width=2.5)
    assert table["id"].tolist() == ids
    assert table["class"].tolist() == ["cell", "cell", "dust"]
    masks = [item.mask for item in project.objects("a.tif") if item.id in ids]
    for row, mask in enumerate(masks):
        [region] = regionprops(mask.astype(int), PIXELS[1])
        ring = PIXELS[1][(ndimage.distance_transform_edt(~mask) <= 2.5) & ~np.any(masks, axis=0)]
        expected = {
            "area": region.area,
            "area_um2": region.area / 4,
            "perimeter": region.perimeter,
            "feret_diameter_um": region.feret_diameter_max / 2,
            "mean_Ki-67_488": region.intensity_mean,
            "median_DAPI": np.median(PIXELS[0][mask]),
            "ring_area": len(ring),
            "ring_mean_Ki-67_488": ring.mean(),
            "ring_median_Ki-67_488": np.median(ring),
        }
        assert {name: table[name][row] for name in expected} == pytest.approx(expected)


def test_measure_objects_equals_statistics_of_the_run(project, tmp_path):
    ys, xs = np.indices(SHAPE)
    blobs = np.where(np.hypot(ys % 30 - 15, xs % 18 - 9) < 7, PIXELS // 10 + 3000, PIXELS // 10)
    write_channels(tmp_path / "b.tif", ["DAPI", "GFP"], 0.5, pixels=blobs)
    result = segstudio.segment(tmp_path / "b.tif", "watershed", channels="1")
    for label in range(1, result.count + 1):
        project.add_object("b.tif", result.labels == label, "cell")
    table, stats = project.measure_objects(), result.stats()
    assert result.count > 1
    assert table.keys() - stats.keys() == {"image", "plane", "id", "class", "status"}
    for name in table.keys() & stats.keys():
        np.testing.assert_array_equal(table[name], stats[name], name)


def test_measure_objects_excludes_invalid_pixels_from_intensities(project, tmp_path):
    pixels = PIXELS[0].astype(np.float32)
    pixels[:, :10] = np.nan
    tifffile.imwrite(tmp_path / "b.tif", pixels)
    project.add_box("b.tif", (0, 0, 3, 3), "cell")
    project.add_box("b.tif", (5, 20, 15, 30), "cell")
    table = project.measure_objects(ring_width=1)
    ring = np.concatenate([pixels[19, 10:15], pixels[30, 10:15], pixels[20:30, 15]])
    assert (table["area"].tolist(), table["ring_area"].tolist()) == ([9, 100], [0, 20])
    np.testing.assert_allclose(table["integrated_grey"], [np.nan, pixels[20:30, 10:15].sum()])
    np.testing.assert_allclose(table["ring_median_grey"], [np.nan, np.median(ring)])


def test_measure_objects_combines_channels_by_name_and_converts_units(project, tmp_path):
    write_channels(tmp_path / "b.tif", ["GFP", "DAPI"], 0.002, "mm")
    Image.new("L", SHAPE[::-1], 7).save(tmp_path / "c.png")
    for name in ("c.png", "b.tif", "a.tif"):
        project.add_box(name, (0, 0, 4, 5), "cell")
    project.set_state("b.tif", "review")
    table = project.measure_objects()
    assert table["image"].tolist() == ["a.tif", "b.tif", "c.png"]
    assert table["status"].tolist() == ["todo", "review", "todo"]
    assert not [name for name in table if "_mm" in name or "channel" in name]
    np.testing.assert_allclose(table["area_um2"], [5, 80, np.nan])
    np.testing.assert_allclose(table["major_axis_um"], table["major_axis"] * [0.5, 2, np.nan])
    np.testing.assert_allclose(table["mean_DAPI"], [*PIXELS[:, :5, :4].mean((1, 2)), np.nan])
    np.testing.assert_allclose(table["max_grey"], [np.nan, np.nan, 7])
    assert project.measure_objects(["c.png"], pixel_size="2 nm")["area_nm2"].tolist() == [80]


def test_measure_objects_keeps_attributes_from_replacing_columns(project):
    attributes = {"area": "large", "attribute_area": 2, "id": 9, "occluded": True, "score": 0.5, "note": "x"}
    first_id = project.add_box("a.tif", (0, 0, 4, 5), "cell", attributes=attributes)
    project.add_box("a.tif", (0, 0, 2, 5), "cell", attributes={"occluded": False, "id": 3})
    table = project.measure_objects()
    assert (table["area"].tolist(), table["id"][0]) == ([20, 10], first_id)
    assert table["attribute_attribute_area"].tolist() == ["large", None]
    assert (table["attribute_id"].tolist(), table["attribute_area"][0]) == ([9, 3], 2)
    assert table["occluded"].dtype == bool
    np.testing.assert_array_equal(table["score"], [0.5, np.nan])


def test_measure_objects_of_empty_project_has_columns_and_no_rows(project):
    table = project.measure_objects()
    assert {"image", "plane", "id", "class", "area", "circularity"} <= table.keys()
    assert {len(column) for column in table.values()} == {0}


def test_measure_objects_after_random_edits_equals_fresh_table(project):
    generator = np.random.default_rng(0)
    for step in range(40):
        left, top, width, height = generator.integers((0, 0, 1, 1), (80, 50, 10, 10)).tolist()
        if step % 4 == 3:
            project.undo()
        else:
            project.add_box("a.tif", (left, top, left + width, top + height), "cell")
        ring_width = 5 if step < 30 else 2
        table = project.measure_objects(ring_width=ring_width)
        with segstudio.open_project(project.path) as reopened:
            assert_tables_equal(table, reopened.measure_objects(ring_width=ring_width))
        table["area"][:] = 0  # The caller's arrays are not those of the cache.


def test_measure_objects_measures_only_edited_object_and_neighbouring_rings(project, measured_counts):
    for left in (0, 30, 60):
        project.add_box("a.tif", (left, 0, left + 8, 8), "cell")
    project.measure_objects()
    project.measure_objects()
    project.add_box("a.tif", (10, 0, 14, 4), "cell")
    project.measure_objects()
    project.undo()
    project.measure_objects()
    assert measured_counts == {"objects": [3, 1, 0], "rings": [3, 2, 1]}


def test_measure_objects_follows_changed_file(project, tmp_path):
    project.add_box("a.tif", (0, 0, 4, 5), "cell")
    project.measure_objects()
    write_channels(tmp_path / "a.tif", ["DAPI", "GFP"], pixels=np.full_like(PIXELS, 3))
    os.utime(tmp_path / "a.tif", (1, 1))
    assert project.measure_objects()["integrated_GFP"].tolist() == [60]
    write_channels(tmp_path / "a.tif", ["DAPI", "GFP"], pixels=PIXELS[:, :30])
    with pytest.raises(ProjectError, match=r"a\.tif is now 90 × 30"):
        project.measure_objects()
    (tmp_path / "a.tif").unlink()
    with pytest.raises(ImageError, match=r"Cannot measure the objects of a\.tif"):
        project.measure_objects()


@pytest.mark.parametrize("options", [{"ring_width": 0}, {"ring_width": float("nan")}, {"pixel_size": "wide"}])
def test_measure_objects_rejects_invalid_option(project, options):
    with pytest.raises(ParameterError):
        project.measure_objects(**options)


def test_measure_project_objects_holds_one_plane_and_can_be_cancelled(project, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "stack.tif", PIXELS, imagej=True, metadata={"axes": "TYX"})
    for plane in range(2):
        project.add_box("stack.tif", (0, 0, 4, 5), "cell", plane=plane)
    images = weakref.WeakSet()

    def update_statistics(previous, image, *arguments):
        images.add(image)
        assert len(images) == 1
        return statistics_cache.update_statistics(previous, image, *arguments)

    monkeypatch.setattr(object_table, "update_statistics", update_statistics)
    stored_project = Project.from_path(tmp_path)
    project_objects = object_table.ProjectObjects.from_project(stored_project)
    table = object_table.measure_project_objects(project_objects, RunContext())
    assert table["plane"].tolist() == [0, 1]
    assert table["max_grey"].tolist() == PIXELS[:, :5, :4].max((1, 2)).tolist()
    cancel_event = threading.Event()
    with pytest.raises(Cancelled):
        object_table.measure_project_objects(project_objects, RunContext(cancel_event, lambda _: cancel_event.set()))
    stored_project.close()


def test_measure_image_objects_keeps_id_and_remeasures_only_the_moved_object(measured_counts):
    image, cache = segstudio.Image(PIXELS[0]), statistics_cache.MeasurementCache()
    objects = [ObjectRecord(left + 1, 0, 0, create_box_mask((left, 0, left + 8, 8))) for left in (0, 10, 40, 76)]
    image_objects = object_table.ImageObjects(ImageKey("a.tif"), None, objects, {0: "cell"})
    object_table.measure_image_objects(image, image_objects, RunContext(), cache)
    objects[1] = objects[1]._replace(mask=create_box_mask((50, 0, 54, 8)), track_id=3)
    table = object_table.measure_image_objects(image, image_objects, RunContext(), cache)
    assert measured_counts == {"objects": [4, 1], "rings": [4, 3]}
    assert (table["id"].tolist(), table["area"].tolist()) == ([1, 11, 41, 77], [64, 32, 64, 64])
    np.testing.assert_array_equal(table["track_id"], [np.nan, 3, np.nan, np.nan])
    assert_tables_equal(table, object_table.measure_image_objects(image, image_objects, RunContext()))
