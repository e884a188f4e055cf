"""`segstudio run` and `segstudio count` on a slide."""

from pathlib import Path

import pytest
import tifffile
from distributed import LocalCluster

from tests.synthetic_slides import draw_discs, use_small_tiles, write_slide


@pytest.fixture(autouse=True)
def slide_file(cli, monkeypatch):
    use_small_tiles(monkeypatch)
    pixels, _ = draw_discs([(200, 200), (100, 60), (300, 250)], shape=(300, 400))
    Path("in").mkdir()
    write_slide(Path("in/a.tif"), pixels)
    tifffile.imwrite("in/b.tif", pixels)


def test_run_counts_slide_beside_ordinary_image(cli):
    exit_code, output, _ = cli("run in --method watershed --output out")
    assert exit_code == 0
    assert "a.tif: 3 objects in" in output
    assert "Estimated: object_size" in output
    assert {"a_regions.csv", "a.geojson", "a_masks.tif", "b_labels.png"} <= {
        path.name for path in Path("out").iterdir()
    }


def test_run_segments_slide_in_memory_or_names_counting_methods(cli, monkeypatch):
    assert cli("run in/a.tif --method watershed --format png --out out")[0] == 0
    assert Path("out/a_labels.png").exists()
    monkeypatch.setattr("segstudio.core.image.MAX_PIXELS", 100_000)
    exit_code, _, error = cli("run in/a.tif --out other")
    assert exit_code == 2
    assert "only the methods nuclei and watershed" in error


def test_count_on_cluster_matches_local_output(cli):
    command_line = "count in/a.tif --method watershed --format csv --box 150,0,400,300"
    assert "a.tif: 2 objects" in cli(command_line)[1]
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", dashboard_address=None, host="127.0.0.1", scheduler_port=0
    ) as cluster:
        assert cli(f"{command_line} --out out --scheduler {cluster.scheduler_address}")[0] == 0
        assert cluster.scheduler.n_tasks > 4
    name = "a_box_150_0_400_300_regions.csv"
    assert Path("out", name).read_bytes() == Path("in/a_count", name).read_bytes()


@pytest.mark.parametrize(
    "command_line", ["count in --out out", "count in/a.tif --box 1,2", "run in --out out --box 0,0,9,9"]
)
def test_slide_flags_are_rejected_where_invalid(cli, command_line):
    assert cli(command_line)[0] == 2
    assert not Path("out").exists()
