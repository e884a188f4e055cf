"""Projection, and the axes of a plane."""

import csv

import numpy as np
import pytest
import tifffile

import segstudio
from segstudio.__main__ import main
from segstudio.core.errors import ImageError, ParameterError
from segstudio.core.image import Image
from segstudio.core.plane_layout import AxisStep, PlaneLayout
from segstudio.core.value_calibration import ValueCalibration
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.services.images.plane_axes import PlaneAxis
from segstudio.services.images.projection import Projection, project_planes
from tests.counting_images import write_image

STACK = np.random.default_rng(0).integers(-900, 900, (3, 4, 12, 16), np.int16)


def project(images, method, context=None):
    return project_planes(images.__getitem__, range(len(images)), method, context or RunContext())


@pytest.mark.parametrize(("method", "reduce"), [("max", np.nanmax), ("mean", np.nanmean)])
@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty")
def test_project_planes_omits_invalid_pixels(method, reduce):
    planes = STACK[0].astype(np.float32) - 1000
    planes[0, :3] = planes[2, 2:5] = planes[:, 7, 7] = np.nan
    result, expected = project([Image(plane) for plane in planes], method), reduce(planes, axis=0)
    assert np.array_equal(result.valid, ~np.isnan(expected))
    assert np.allclose(result.pixels[..., 0][result.valid], expected[result.valid])


def test_project_planes_applies_calibration_of_each_plane():
    images = [
        Image(plane, calibration=ValueCalibration((-5.0,), (index + 1.0,))) for index, plane in enumerate(STACK[0])
    ]
    result = project(images, "max")
    assert result.calibration is None
    assert np.array_equal(result.pixels[..., 0], (STACK[0] * np.arange(1, 5)[:, None, None] - 5).max(axis=0))


def test_project_planes_keeps_dtype_of_rgb_mean():
    result = project([Image(np.full((2, 2, 3), value, np.uint8)) for value in (250, 254)], "mean")
    assert result.pixels.dtype == np.uint8
    assert (result.pixels == 252).all()


def test_project_planes_rejects_differing_planes_and_stops_when_cancelled():
    with pytest.raises(ImageError, match="planes differ"):
        project([Image(STACK[0, 0]), Image(STACK[0, 0, :5])], "max")
    (context := RunContext()).cancel_event.set()
    with pytest.raises(Cancelled):
        project([Image(plane) for plane in STACK[0]], "max", context)


def test_open_image_projects_along_z_or_named_axis(tmp_path):
    tifffile.imwrite(path := tmp_path / "stack.ome.tif", STACK, photometric="minisblack", metadata={"axes": "TZYX"})
    image = segstudio.open_image(path, plane=5, pixel_size="2 um", projection="max")
    assert image.path is None
    assert np.array_equal(image.pixels[..., 0], STACK[1].max(axis=0))
    image = segstudio.open_image(path, plane=5, box=(1, 2, 9, 8), projection="mean:T")
    assert np.allclose(image.pixels[..., 0], STACK[:, 1, 2:8, 1:9].mean(axis=0))
    with pytest.raises(ImageError, match="projection='max' requires"):
        segstudio.open_image(STACK[0, 0], projection="max")


def test_projection_lists_planes_within_series():
    layout = PlaneLayout(({}, {"Z": 2, "T": 3}))
    assert list(Projection("max").list_planes(layout, 0)) == [0]
    assert list(Projection("max").list_planes(layout, 5)) == [2, 5]
    assert list(Projection("max", "T").list_planes(layout, 5)) == [4, 5, 6]
    with pytest.raises(ImageError, match=r"no axis P .* Z, T"):
        Projection("max", "P").list_planes(layout, 5)


@pytest.mark.parametrize("text", ["min", "max:", "", True])
def test_projection_parse_rejects_other_text(text):
    with pytest.raises(ParameterError, match="max or mean"):
        Projection.parse(text)


@pytest.mark.parametrize(
    ("step", "size", "index", "text", "frame_seconds"),
    [
        (AxisStep(0.5, "µm"), 6, 3, "1.5 µm", 0.1),
        (AxisStep(0.04, "s"), 30, 2, "0.08 s", 0.04),
        (AxisStep(0.04, "s"), 100_000, 1630, "1:05.20", 0.04),
        (AxisStep(5, "min"), 30, 13, "1:05:00", 0.1),
        (None, 30, 13, "", 0.1),
    ],
)
def test_plane_axis_formats_offset_and_limits_frame_time(step, size, index, text, frame_seconds):
    axis = PlaneAxis("T", size, 0, print, print, step)
    assert (axis.format_offset(index), axis.frame_seconds) == (text, frame_seconds)


def test_run_segments_one_projection_for_each_time_point(tmp_path, capsys):
    stack = np.zeros((2, 3, 40, 60), np.uint8)
    for z in range(3):
        stack[:, z, 10:22, 4 + 18 * z : 16 + 18 * z] = 200
    tifffile.imwrite(path := tmp_path / "cells.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    arguments = ["run", str(path), "--out", str(tmp_path / "out"), "--method", "watershed", "--projection"]
    assert main([*arguments, "max", "--format", "png", "--format", "geojson"]) == 0
    assert len(list(tmp_path.glob("out/*.geojson"))) == 2
    assert sorted(file.name for file in tmp_path.glob("out/*.png")) == [
        "cells_max_labels.png",
        "cells_max_plane3_labels.png",
    ]
    rows = list(csv.DictReader((tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["T"], row["count"], row.get("Z")) for row in rows] == [("0", "3", None), ("1", "3", None)]
    assert [row["projection"] for row in rows] == ["max", "max"]
    assert main([*arguments, "max:P"]) == 1
    assert "no axis P" in capsys.readouterr().err


def test_recipe_record_reproduces_the_batch_of_a_projection(cli, tmp_path):
    stack = np.zeros((2, 3, 40, 60), np.uint8)
    stack[0, :, 10:22, 4:16] = stack[1, :, 10:22, 40:52] = 200
    tifffile.imwrite(tmp_path / "cells.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    assert cli("run cells.tif --out first --method watershed --projection max:T")[0] == 0
    assert cli("run cells.tif --out second --recipe first/recipe.toml")[0] == 0
    for name in ("summary.csv", "recipe.toml", "cells_max_labels.png"):
        assert (tmp_path / "second" / name).read_bytes() == (tmp_path / "first" / name).read_bytes()
    assert cli("run cells.tif --out second --recipe first/recipe.toml --projection mean:Z")[0] == 0
    rows = csv.DictReader((tmp_path / "second/summary.csv").read_text("utf-8-sig").splitlines())
    assert {(row["projection"], row["recipe"].partition("(")[2]) for row in rows} == {
        ("max:T", "Maximum projection along T)"),
        ("mean:Z", "Mean projection along Z)"),
    }
    write_image(tmp_path / "plate/a.tif")
    assert "which only segstudio run computes" in cli("count plate --recipe first/recipe.toml")[2]


@pytest.mark.parametrize(("sizes", "cause"), [({}, "is a single plane"), ({"plane": 4}, "does not state whether")])
def test_missing_axis_error_names_the_cause(sizes, cause):
    with pytest.raises(ImageError, match=cause):
        Projection("max", "Z").list_planes(PlaneLayout((sizes,)), 0)
