"""`segstudio run` on stacks, and on files whose pixel sizes have different units."""

import csv
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile

from segstudio.__main__ import main
from segstudio.cli.method_arguments import parse_planes
from segstudio.core.errors import ParameterError
from segstudio.io.images.decoders import tiff


def create_squares(square_count):
    pixels = np.zeros((40, 140), np.uint8)
    for index in range(square_count):
        pixels[14:26, 8 + 20 * index : 20 + 20 * index] = 200
    return pixels


def write_stack(path, square_counts):
    tifffile.imwrite(
        path, np.stack(list(map(create_squares, square_counts))), photometric="minisblack", compression="lzw"
    )


def run_watershed(directory, *arguments):
    return main(["run", str(directory), "--out", str(directory / "out"), "--method", "watershed", *arguments])


def read_columns(path, *names):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[name] for name in names) for row in csv.DictReader(file)]


def test_run_segments_every_plane_without_overwriting_similar_name(tmp_path):
    write_stack(tmp_path / "z.tif", [1, 2])
    tifffile.imwrite(tmp_path / "z_plane1.tif", create_squares(3))
    assert run_watershed(tmp_path) == 0
    rows = read_columns(tmp_path / "out/summary.csv", "image", "plane", "count")
    assert rows == [("z.tif", "0", "1"), ("z.tif", "1", "2"), ("z_plane1.tif", "0", "3")]
    assert read_columns(tmp_path / "out/statistics.csv", "plane")[:3] == [("0",), ("1",), ("1",)]
    assert len(list((tmp_path / "out").glob("*_labels.png"))) == 3


def test_run_segments_named_planes_and_reports_missing_one(tmp_path, capsys):
    write_stack(tmp_path / "z.tif", [1, 2, 3, 4])
    assert run_watershed(tmp_path, "--plane", "0,2-9") == 1
    assert capsys.readouterr().err.count("There is no plane") == 1
    assert read_columns(tmp_path / "out/summary.csv", "plane", "count") == [("0", "1"), ("2", "3"), ("3", "4")]


def test_run_removes_deleted_plane_from_tables(tmp_path):
    for square_counts in ([1, 2, 3], [4, 5]):
        write_stack(tmp_path / "z.tif", square_counts)
        assert run_watershed(tmp_path) == 0
    assert read_columns(tmp_path / "out/summary.csv", "count") == [("4",), ("5",)]


def test_run_parses_stack_independently_of_plane_count(tmp_path, monkeypatch):
    write_stack(tmp_path / "z.tif", [1] * 8)
    monkeypatch.setattr(tiff, "tifffile", Mock(wraps=tifffile))
    assert run_watershed(tmp_path, "--jobs", "2") == 0
    assert tiff.tifffile.TiffFile.call_count == 2


def test_run_converts_units_to_one_set_of_columns(tmp_path):
    for name, unit, resolution in (("a.tif", "nm", 0.002), ("b.tif", "um", 2)):
        metadata = {"unit": unit}
        tifffile.imwrite(
            tmp_path / name, create_squares(1), imagej=True, resolution=(resolution,) * 2, metadata=metadata
        )
    assert run_watershed(tmp_path) == 0
    assert read_columns(tmp_path / "out/statistics.csv", "area_um2", "width_um") == [("36.0", "6.0")] * 2
    assert read_columns(tmp_path / "out/summary.csv", "mean_area_um2") == [("36.0",)] * 2
    assert "_nm" not in (tmp_path / "out/statistics.csv").read_text()


@pytest.mark.parametrize("text", ["", "-1", "3-1", "1,,2", "first", "0-2000000000"])
def test_parse_planes_rejects_invalid_list(text):
    with pytest.raises(ParameterError, match="plane"):
        parse_planes(text)
