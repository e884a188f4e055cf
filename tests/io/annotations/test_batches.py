"""Tests that batched rasterization, decoding and archiving equal their per-item counterparts."""

import io
import json
import zipfile

import numpy as np
import pytest
import shapely

from segstudio.core import rasterize
from segstudio.core.errors import AnnotationError
from segstudio.core.ring_batch import RingBatch
from segstudio.core.safe_archives import read_zip_members
from segstudio.io.annotations import decode_budget
from segstudio.io.annotations.base import ReadOptions
from segstudio.io.annotations.file_probe import read_json
from segstudio.io.annotations.formats.geojson import FORMAT as GEOJSON_FORMAT


@pytest.mark.parametrize("max_crossings", [10, 2**20])
def test_rasterize_polygons_fills_pixel_centres_of_each_polygon(monkeypatch, max_crossings):
    monkeypatch.setattr(rasterize, "_MAX_BATCH_CROSSINGS", max_crossings)
    generator = np.random.default_rng(0)
    ring_counts = [1, 0, 2, 1, 3, 0]
    polygons = [[generator.uniform(-5, 21, (3, 2)) for _ in range(count)] for count in ring_counts]
    rings = RingBatch.from_rings([ring for polygon in polygons for ring in polygon])
    ys, xs = np.mgrid[:15, :16] + 0.5
    for mask, polygon in zip(rasterize.rasterize_polygons(rings, ring_counts, (15, 16)), polygons, strict=True):
        counts = sum((shapely.contains_xy(shapely.Polygon(ring), xs, ys) for ring in polygon), np.zeros((15, 16)))
        np.testing.assert_array_equal(mask.to_array((0, 0, 16, 15)), counts % 2 == 1)


def test_rasterize_polygons_accepts_shape_that_leaves_no_bits_for_polygon_indices():
    corner = 2**30
    ring = corner + np.array([[0, 0], [2, 0], [2, 3], [0, 3]])
    masks = rasterize.rasterize_polygons(RingBatch.from_rings([ring] * 5), [1] * 5, (2**31 - 1, 2**31 - 1))
    assert [mask.box for mask in masks] == [(corner, corner, corner + 2, corner + 3)] * 5


def read_rectangles(path, widths):
    geometries = [{"type": "Polygon", "coordinates": [[[0, 0], [width, 0], [width, 2], [0, 2]]]} for width in widths]
    path.write_text(json.dumps(geometries))
    [entry] = GEOJSON_FORMAT.read(path, ReadOptions()).entries
    return entry.read_objects((8, 8), [])


def test_batched_decoding_keeps_order_and_names_invalid_item(tmp_path, monkeypatch):
    monkeypatch.setattr(decode_budget, "_BATCH_SIZE", 2)
    objects = read_rectangles(tmp_path / "a.geojson", [1, 2, 3, 4, 5])
    assert [(item.number, item.mask.area) for item in objects] == [(1, 2), (2, 4), (3, 6), (4, 8), (5, 10)]
    for valid_count in (2, 3):
        with pytest.raises(AnnotationError, match=f"feature {valid_count + 1}: the coordinate 99999 is far outside"):
            read_rectangles(tmp_path / "a.geojson", [1] * valid_count + [99999])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_json_accepts_byte_order_marks_and_non_finite_numbers(tmp_path, encoding):
    (path := tmp_path / "a.json").write_text('["é", Infinity]', encoding)
    assert read_json(path) == ["é", float("inf")]


@pytest.mark.parametrize(
    ("field_name", "value", "expected_message"),
    [("CRC", 0, "CRC"), ("file_size", 3, "CRC"), ("header_offset", 1, "corrupt"), ("flag_bits", 1, "encrypted")],
)
def test_read_zip_members_rejects_inconsistent_directory_entry(field_name, value, expected_message):
    with zipfile.ZipFile(io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"text")
        assert read_zip_members(archive, archive.infolist(), 100) == [b"text"]
        setattr(archive.getinfo("a"), field_name, value)
        with pytest.raises(ValueError, match=expected_message):
            read_zip_members(archive, archive.infolist(), 100)
