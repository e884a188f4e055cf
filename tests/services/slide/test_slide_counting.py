"""Counting a slide in tiles, against known discs and against the same method on the whole image."""

import json
import pickle

import numpy as np
import pytest
import shapely
import tifffile
from skimage.measure import regionprops

import segstudio
from segstudio.core.slide import PlaneRegion
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.runs.recipe import Recipe
from segstudio.services.slide.counting import CountOptions, count_slide_objects
from segstudio.services.slide.slide_count import SUMMARY_ENDING, find_slide_count, read_counted_objects
from segstudio.services.slide.tile_tasks import PlaneHandle
from tests.synthetic_slides import SHAPE, draw_discs, list_disc_centres, use_small_tiles, write_slide

CENTRES = list_disc_centres()


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    use_small_tiles(monkeypatch)


@pytest.fixture
def slide_path(tmp_path):
    return write_slide(tmp_path / "a.tif", draw_discs(CENTRES)[0])


def read_table(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, ndmin=1)


def compute_matched_ious(labels, expected):
    """Return the IoU of each object of `expected` with the object of `labels` that covers most of it."""
    areas, ious = np.bincount(labels.ravel()), []
    for region in regionprops(expected):
        overlaps = np.bincount(labels[tuple(region.coords.T)])
        ious.append(overlaps.max() / (areas[overlaps.argmax()] + region.area - overlaps.max()))
    return np.array(ious)


@pytest.mark.parametrize(("method", "is_stained"), [("watershed", False), ("nuclei", True)])
def test_count_slide_keeps_seam_objects_once_and_whole(tmp_path, method, is_stained):
    pixels, truth = draw_discs(CENTRES, is_stained=is_stained)
    path = write_slide(tmp_path / "a.tif", pixels)
    result = segstudio.count_slide(path, tmp_path / "out", method)
    whole = segstudio.segment(path, method)
    labels = tifffile.imread(tmp_path / "out/a_masks.tif")
    assert result.count == whole.count == len(CENTRES)
    assert result.chosen_values == whole.chosen_values
    assert 0 < result.skipped_tile_count < result.tile_count
    assert compute_matched_ious(labels, truth).min() > 0.75
    assert compute_matched_ious(labels, whole.labels).min() > 0.93

    table = read_table(tmp_path / "out/a_regions.csv")
    assert table.dtype.names == tuple(whole.stats())
    regions = regionprops(labels, np.atleast_3d(pixels)[..., 0])
    assert table["label"].tolist() == [region.label for region in regions]
    assert table["area_um2"].tolist() == [region.area / 4 for region in regions]
    np.testing.assert_allclose(np.c_[table["centroid_y"], table["centroid_x"]], [region.centroid for region in regions])
    np.testing.assert_allclose(
        table["mean_red" if is_stained else "mean_grey"], [region.intensity_mean for region in regions]
    )
    features = json.loads((tmp_path / "out/a.geojson").read_text())["features"]
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).tolist() == table["area"].tolist()
    assert shapely.bounds(polygons).tolist() == [list(box) for box in table[["x0", "y0", "x1", "y1"]].tolist()]
    assert [feature["properties"]["measurements"]["label"] for feature in features] == table["label"].tolist()
    with tifffile.TiffFile(tmp_path / "out/a_masks.tif") as tiff:
        assert tiff.pages.first.is_tiled
        assert labels.dtype == np.uint32
        assert np.array_equal(tiff.series[0].levels[1].asarray(), labels[::2, ::2])


def test_count_slide_files_do_not_depend_on_job_count(slide_path, tmp_path):
    for job_count in (1, 3):
        result = segstudio.count_slide(slide_path, tmp_path / str(job_count), "watershed", jobs=job_count)
    # The TIFF's metadata has a unique id.
    assert np.array_equal(*(tifffile.imread(tmp_path / name / "a_masks.tif") for name in "13"))
    for name in set(result.files) - {"a_masks.tif"}:
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()


def test_plane_handle_reopens_file_on_worker(slide_path):
    plane = open_plane(slide_path)
    reopened = pickle.loads(pickle.dumps(PlaneHandle(plane))).get_plane()
    assert reopened is not plane
    assert (reopened.content_hash, reopened.pixel_size) == (plane.content_hash, plane.pixel_size)


def test_count_slide_finds_isolated_faint_nucleus_from_sampled_patches(tmp_path, monkeypatch):
    monkeypatch.setattr("segstudio.engine.slide.sampling._PATCH_SIDE", 100)
    centres = [*CENTRES[CENTRES[:, 0] < 110], (630, 420)]
    pixels, _ = draw_discs(centres, contrasts=[1] * (len(centres) - 1) + [0.25])
    result = segstudio.count_slide(write_slide(tmp_path / "a.tif", pixels), tmp_path / "out", formats="csv")
    assert result.count == len(centres)
    assert result.skipped_tile_count >= 3
    assert read_table(tmp_path / "out/a_regions.csv")["centroid_x"].max() == pytest.approx(630, abs=1)


@pytest.mark.parametrize("centre", [(450, 150), (675, 475)])
def test_count_slide_finds_only_object_in_uniform_tissue(tmp_path, monkeypatch, centre):
    monkeypatch.setattr("segstudio.engine.slide.sampling._PATCH_SIDE", 128)
    pixels, _ = draw_discs([centre], is_stained=True)
    pixels[:, 100:] -= np.array([10, 50, 25], np.uint8)
    result = segstudio.count_slide(write_slide(tmp_path / "a.tif", pixels), tmp_path / "out", formats=[])
    assert result.count == 1


@pytest.mark.parametrize(("method", "parameter"), [("watershed", "object_size"), ("nuclei", "diameter")])
def test_reduced_region_takes_lengths_in_slide_pixels(method, parameter):
    pixels, _ = draw_discs([(60, 55), (200, 125), (300, 200)], 12, (250, 350))
    image = segstudio.open_image(pixels).replace_metadata(slide_region=PlaneRegion((0, 0, 1400, 1000), 4))
    assert segstudio.segment(image, method).chosen_values[parameter] == pytest.approx(100, rel=0.2)
    result = segstudio.segment(image, method, **{parameter: 100})
    expected = segstudio.segment(pixels, method, **{parameter: 25})
    assert (result.count, result.parameters[parameter]) == (3, 100)
    assert np.array_equal(result.labels, expected.labels)


def test_count_slide_reads_large_objects_at_reduced_level(tmp_path):
    centres = [(120, 110), (400, 250), (600, 400)]
    pixels, truth = draw_discs(centres, 48, (501, 701))
    result = segstudio.count_slide(write_slide(tmp_path / "a.tif", pixels), tmp_path / "out", "watershed")
    assert (result.count, result.factor) == (3, 2)
    assert result.chosen_values["object_size"] == pytest.approx(97, rel=0.15)
    assert compute_matched_ious(tifffile.imread(tmp_path / "out/a_masks.tif"), truth).min() > 0.9


def test_count_slide_applies_box_steps_and_edge_rule(slide_path, tmp_path):
    steps = [segstudio.RangeClassifier("centroid_y", maximum=120), segstudio.RangeFilter("centroid_y", maximum=320)]
    result = segstudio.count_slide(
        slide_path, tmp_path / "out", "watershed", box=(0, 0, 202, 500), at_edge="drop", steps=steps
    )
    xs, ys = CENTRES.T
    is_expected = (xs > 20) & (xs < 202) & (ys > 20) & (ys < 320)
    assert result.class_counts == {"positive": sum(is_expected & (ys < 120)), "negative": sum(is_expected & (ys > 120))}
    table = read_table(tmp_path / "out" / result.files[0])
    assert table["x1"].max() > 205
    assert table["class"].tolist() == np.where(table["centroid_y"] < 120, "positive", "negative").tolist()


def test_count_slide_reports_tissue_area_and_density(tmp_path):
    pixels, _ = draw_discs([(x, y) for x in range(150, 400, 60) for y in range(150, 300, 60)], is_stained=True)
    pixels[100:340, 100:440] = np.minimum(pixels[100:340, 100:440], (232, 180, 215))
    result = segstudio.count_slide(write_slide(tmp_path / "a.tif", pixels), tmp_path / "out", formats=[])
    assert result.count == 15
    assert result.tissue_area_mm2 == pytest.approx(0.12 * 0.17, rel=0.08)
    assert result.density_per_mm2 == 15 / result.tissue_area_mm2


def test_count_slide_writes_empty_files_for_blank_slide(tmp_path):
    path = write_slide(tmp_path / "a.tif", draw_discs([])[0])
    assert segstudio.count_slide(path, tmp_path / "out", "watershed").count == 0
    assert json.loads((tmp_path / "out/a.geojson").read_text())["features"] == []
    assert np.array_equal(tifffile.imread(tmp_path / "out/a_masks.tif"), np.zeros(SHAPE))


def test_count_slide_writes_nothing_when_cancelled(slide_path, tmp_path):
    context = RunContext(on_progress=lambda fraction: fraction > 0.5 and context.cancel_event.set())
    with pytest.raises(Cancelled):
        count_slide_objects(open_plane(slide_path), Recipe("watershed"), CountOptions(tmp_path / "out", 2), context)
    assert list(tmp_path.iterdir()) == [slide_path]


def test_count_slide_replaces_only_its_own_files(slide_path, tmp_path):
    segstudio.count_slide(slide_path, tmp_path / "out", "watershed")
    result = segstudio.count_slide(slide_path, tmp_path / "out", "watershed", formats="csv")
    assert sorted(path.name for path in (tmp_path / "out").glob("a*")) == sorted(result.files)
    (tmp_path / "out/a_regions.csv").write_text("edited")
    with pytest.raises(segstudio.ExportError, match="has changed"):
        segstudio.count_slide(slide_path, tmp_path / "out", "watershed")

    reopened, archive_path = find_slide_count(tmp_path / "out", open_plane(slide_path)), tmp_path / "out/a_objects.npz"
    assert reopened == result
    assert len(read_counted_objects(tmp_path / "out", reopened, RunContext())[0].masks) == len(CENTRES)
    archive_path.write_bytes(archive_path.read_bytes()[:-30])
    with pytest.raises(segstudio.AnnotationError, match="Count the slide again"):
        read_counted_objects(tmp_path / "out", reopened, RunContext())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "slic"}, "only the methods nuclei and watershed"),
        ({"formats": "png"}, "csv, geojson, tiff"),
        ({"box": (0, 0, 701, 10)}, "box must be"),
        ({"box": (0, 0, 1.5)}, "four integers"),
        ({"resolution": 2}, "resolution must be auto or full"),
    ],
)
def test_count_slide_rejects_invalid_argument(slide_path, tmp_path, arguments, message):
    with pytest.raises(segstudio.SegStudioError, match=message):
        segstudio.count_slide(slide_path, tmp_path / "out", **arguments)
    assert list(tmp_path.iterdir()) == [slide_path]


def test_find_slide_count_skips_a_deeply_nested_summary(slide_path, tmp_path):
    (tmp_path / f"a{SUMMARY_ENDING}").write_text('{"other": ' + "[" * 400_000)
    with pytest.raises(segstudio.SegStudioError, match="holds no count"):
        find_slide_count(tmp_path, open_plane(slide_path))
