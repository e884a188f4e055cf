"""Exporting large images and slides as tiles."""

import json
import re
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from PIL import Image
from pycocotools.coco import COCO

import segstudio
from segstudio.__main__ import main
from segstudio.core import slide
from segstudio.core.errors import ExportError, ParameterError
from segstudio.services.exchange import export_tiling

PIXELS = np.random.default_rng(0).integers(0, 255, (100, 150, 3), np.uint8)
DISC = np.hypot(*(np.mgrid[:100, :150] - np.reshape((50, 60), (2, 1, 1)))) < 22


def get_tile_slices(name, size):
    left, top = map(int, re.search(r"_x(\d+)_y(\d+)", name).groups())
    return np.s_[top : top + size, left : left + size]


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "images").mkdir()
    return tmp_path / "images"


@pytest.mark.parametrize(("flags", "tile_count"), [([], 4), (["--empty-tiles"], 6)])
def test_export_clips_objects_exactly_and_keeps_tiles_in_one_split(image_directory, tmp_path, flags, tile_count):
    images = {"a": PIXELS, "b": PIXELS[::-1]}
    with segstudio.open_project(image_directory) as project:
        for stem, pixels in images.items():
            Image.fromarray(pixels).save(image_directory / f"{stem}.png")
            project.add_object(f"{stem}.png", DISC, "cell")
    arguments = ["--tile-size", "64", "--tile-overlap", "8", "--validation", "0.5", *flags]
    assert main(["export", str(image_directory), "--format", "coco", "--out", str(tmp_path / "out"), *arguments]) == 0
    for split in ("train", "val"):
        data_set = COCO(tmp_path / f"out/annotations/instances_{split}.json")
        [stem] = {record["file_name"][0] for record in data_set.imgs.values()}
        assert len(data_set.imgs) == tile_count
        for image_id, record in data_set.imgs.items():
            slices = get_tile_slices(record["file_name"], 64)
            tile = Image.open(tmp_path / "out/images" / split / record["file_name"])
            assert np.array_equal(tile, images[stem][slices])
            assert (sum(map(data_set.annToMask, data_set.imgToAnns[image_id])) == DISC[slices]).all()


def test_export_cuts_each_plane_of_stack(image_directory, tmp_path):
    planes = np.moveaxis(PIXELS, 2, 0).astype(np.uint16)
    tifffile.imwrite(image_directory / "z.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    with segstudio.open_project(image_directory) as project:
        for plane in (0, 2):
            project.add_box("z.tif", (60, 5, 70, 9), "cell", plane=plane)
        assert project.export("yolo", tmp_path / "yolo", tile_size=64).images == 4
        project.export("tiff", tmp_path / "out", tile_size=64)
    assert np.array_equal(tifffile.imread(tmp_path / "out/z_plane2_x64_y0.tif"), planes[2, :64, 64:128])
    assert tifffile.imread(tmp_path / "out/z_plane2_x64_y0_masks.tif").sum() == 6 * 4


@pytest.mark.parametrize(
    "options",
    [
        {"tile_size": 4},
        {"tile_size": 64, "tile_overlap": 33},
        {"empty_tiles": True},
        {"tile_size": 64, "copy_images": False},
    ],
)
def test_export_rejects_invalid_tile_options(image_directory, tmp_path, options):
    with segstudio.open_project(image_directory) as project, pytest.raises(ParameterError, match="tile_size"):
        project.export("coco", tmp_path / "out", **options)


def test_imagej_export_accepts_wide_image_whose_objects_are_within_its_limit(image_directory, tmp_path):
    Image.new("L", (40_000, 2)).save(image_directory / "wide.png")
    with segstudio.open_project(image_directory) as project:
        project.add_box("wide.png", (32_000, 0, 32_767, 2), "cell")
        assert project.export("imagej", tmp_path / "out").losses == []


def test_slide_imports_geojson_and_exports_only_labelled_tiles(image_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(slide, "SLIDE_MIN_PIXELS", 10_000)
    monkeypatch.setattr(export_tiling, "MAX_PIXELS", 10_000)
    monkeypatch.setattr(export_tiling, "DEFAULT_TILE_SIZE", 32)
    tifffile.imwrite(image_directory / "slide.tif", PIXELS, tile=(16, 16))
    ring = [[100, 70], [110, 70], [110, 80], [100, 80], [100, 70]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {}}
    (tmp_path / "slide.geojson").write_text(json.dumps([feature]))
    with segstudio.open_project(image_directory) as project:
        assert project.import_annotations(tmp_path / "slide.geojson").objects == 1
        project.export("png", tmp_path / "tiles")
        assert project.export("png", tmp_path / "all", tile_size=32, empty_tiles=True).images == 1
        monkeypatch.setattr(slide.Slide, "read_region", Mock(side_effect=AssertionError))
        project.export("geojson", tmp_path / "outlines")
        with pytest.raises(ExportError, match="tile_size"):
            project.export("png", tmp_path / "whole", copy_images=False)
    assert np.array_equal(Image.open(tmp_path / "tiles/images/slide_x96_y64.tif"), PIXELS[64:96, 96:128])
    assert np.sum(Image.open(tmp_path / "tiles/slide_x96_y64_labels.png")) == 100
    assert json.loads((tmp_path / "outlines/slide.geojson").read_text())["features"] == [feature]
    assert not (tmp_path / "outlines/images").exists()
