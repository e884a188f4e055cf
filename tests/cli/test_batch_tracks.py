"""The axis and track columns that `segstudio run` writes."""

import numpy as np
import pytest
import tifffile

from tests.cli.test_batch_planes import read_columns, run_watershed


def create_moving_discs(frame_count):
    """Return frames with a disc that moves by (4, 3) pixels for each frame, and one that stays."""
    ts, ys, xs = np.ogrid[:frame_count, :50, :90]
    is_inside = (np.hypot(xs - 15 - 4 * ts, ys - 15 - 3 * ts) < 8) | (np.hypot(xs - 70, ys - 35) < 8)
    return (is_inside * 200).astype(np.uint8)


def read_tables(directory):
    return [(directory / "out" / name).read_bytes() for name in ("statistics.csv", "tracks.csv")]


def test_run_measures_motion_and_resumes_to_same_tables(tmp_path):
    metadata = {"axes": "TYX", "unit": "um", "finterval": 0.25}
    tifffile.imwrite(tmp_path / "t.tif", create_moving_discs(4), imagej=True, resolution=(2, 2), metadata=metadata)
    assert run_watershed(tmp_path, "--plane", "0-1") == run_watershed(tmp_path, "--jobs", "2") == 0
    resumed_tables = read_tables(tmp_path)
    rows = read_columns(tmp_path / "out/statistics.csv", "T", "track_id", "displacement", "speed_um_per_s")
    assert rows[:4] == [("0", "1", "", ""), ("0", "2", "", ""), ("1", "1", "5.0", "10.0"), ("1", "2", "0.0", "0.0")]
    [moving, still] = read_columns(tmp_path / "out/tracks.csv", "object_count", "path_length_um", "mean_speed")
    assert list(map(float, moving + still)) == pytest.approx([4, 7.5, 5, 4, 0, 0])
    assert read_columns(tmp_path / "out/summary.csv", "T") == [("0",), ("1",), ("2",), ("3",)]
    (tmp_path / "out").rename(tmp_path / ".resumed")
    assert run_watershed(tmp_path, "--jobs", "1") == 0
    assert read_tables(tmp_path) == resumed_tables


def test_run_links_each_series_separately(tmp_path):
    frames = create_moving_discs(2)
    with tifffile.TiffWriter(tmp_path / "z.ome.tif", ome=True) as writer:
        for _ in range(2):
            writer.write(frames, metadata={"axes": "ZYX", "PhysicalSizeX": 1, "PhysicalSizeY": 1, "PhysicalSizeZ": 3})
    assert run_watershed(tmp_path) == 0
    rows = read_columns(tmp_path / "out/tracks.csv", "series", "track_id", "volume_um3")
    volume = str(3.0 * np.count_nonzero(frames[0]))
    assert rows == [("0", "1", volume), ("0", "2", volume), ("1", "3", volume), ("1", "4", volume)]


@pytest.mark.parametrize(("arguments", "column"), [((), "last_T"), (("--link", "Z"), "last_Z")])
def test_run_links_unnamed_pages_through_time_by_default(tmp_path, arguments, column):
    tifffile.imwrite(tmp_path / "pages.tif", create_moving_discs(2), photometric="minisblack")
    assert run_watershed(tmp_path, *arguments) == 0
    assert read_columns(tmp_path / "out/tracks.csv", column) == [("1",)] * 2


def test_run_links_numbered_files_only_on_request(tmp_path):
    for index, frame in enumerate(create_moving_discs(3)):
        tifffile.imwrite(tmp_path / f"frame{index + 9}.tif", frame)
    assert run_watershed(tmp_path) == 0
    assert not (tmp_path / "out/tracks.csv").exists()
    assert run_watershed(tmp_path, "--link", "T") == 0
    assert read_columns(tmp_path / "out/tracks.csv", "image", "object_count") == [("frame9.tif", "3")] * 2
    assert run_watershed(tmp_path) == 0
    assert read_columns(tmp_path / "out/tracks.csv", "image") == []
