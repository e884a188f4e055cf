"""The object index, the rules for likely mistakes, and the listing of Review."""

from contextlib import closing
from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.rasterize import rasterize_geometry
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.engine.masks import intersections
from segstudio.engine.masks.specks import find_isolated_specks
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.review.object_cells import create_object_cell
from segstudio.io.images.reader import read_image
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project import class_edits, object_edits
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.project import Project
from segstudio.services.review import object_index
from segstudio.services.review.listing import ListingQuery, SortKey, SortSource, create_listing
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.object_index import EMPTY_INDEX, ProjectSnapshot, update_object_index, update_pixel_index
from tests.review_project import create_review_project, create_square


@pytest.fixture
def ids(tmp_path):
    return create_review_project(tmp_path)


@pytest.fixture
def project(tmp_path, ids):
    with closing(Project.from_path(tmp_path)) as project:
        yield project


def list_objects(project, **query):
    snapshot = ProjectSnapshot.from_project(project)
    index = update_object_index(EMPTY_INDEX, snapshot, RunContext())
    return create_listing(index, EMPTY_INDEX, snapshot, ListingQuery(**query))


def get_names(listing, ids):
    names = {object_id: name for name, object_id in ids.items()}
    return [names[object_id] for object_id in listing.ids]


def test_intersection_areas_match_dense_arrays(monkeypatch):
    monkeypatch.setattr(intersections, "_MAX_BLOCK_SPAN_PAIRS", 50)
    random = np.random.default_rng(0)
    arrays, groups = random.random((12, 9, 11)) < 0.2, random.integers(0, 3, 12)
    batch = MaskBatch.from_masks([Mask.from_array(array) for array in arrays])
    first, second, areas = intersections.compute_intersection_areas(batch, groups)
    expected = {(i, j): (arrays[i] & arrays[j]).sum() for i, j in combinations(range(12), 2) if groups[i] == groups[j]}
    assert dict(zip(zip(first, second, strict=True), areas, strict=True)) == {
        pair: area for pair, area in expected.items() if area
    }


def test_isolated_specks_match_dense_labelling():
    random = np.random.default_rng(0)
    arrays = [np.pad(np.ones((side, side), bool), (0, 40 - side)) for side in random.integers(2, 30, 30)]
    arrays = [array ^ (random.random(array.shape) < 0.004 * (index % 3)) for index, array in enumerate(arrays)]

    def find_expected_specks(pixels, max_area, structure, distance):
        labels = ndimage.label(pixels, structure)[0]
        is_large = pixels & (np.bincount(labels.ravel())[labels] > max_area)
        is_near = ndimage.binary_dilation(is_large, np.ones((2 * distance + 1,) * 2))
        return Mask.from_array(pixels & ~np.isin(labels, labels[is_near]) & is_large.any(), -1, -1)

    strays, pinholes = find_isolated_specks([Mask.from_array(array) for array in arrays])
    assert min(len(strays), len(pinholes)) > 5
    for index, array in enumerate(np.pad(array, 1) for array in arrays):
        max_area = min(0.2 * array.sum(), 32)
        assert strays.get(index, EMPTY_MASK) == find_expected_specks(array, max_area, np.ones((3, 3)), 5)
        assert pinholes.get(index, EMPTY_MASK) == find_expected_specks(~array, max_area, None, 2)


def test_listing_finds_each_planted_mistake_and_nothing_else(project, ids):
    assert {mistake: get_names(list_objects(project, group=mistake), ids) for mistake in Mistake} == {
        Mistake.DUPLICATE: ["copy"],
        Mistake.OVERLAP: ["whole", "part"],
        Mistake.SPECK: ["speckled"],
        Mistake.STRAY_VERTEX: [],
        Mistake.TINY: ["tiny"],
        Mistake.SIZE_OUTLIER: [],
    }
    listing = list_objects(project, group=Mistake.DUPLICATE)
    assert listing.table["id"][listing.partner_rows].tolist() == [ids["original"]]


def test_listing_finds_size_outlier_but_exempts_crowd(project):
    image_id = project.image_records[ImageKey("c.png")].id
    with project.open_transaction("Add") as transaction:
        class_id = class_edits.add_class(transaction, "seed").id
        masks = [create_square(6 * index, 70, 5) for index in range(12)] + [create_square(60, 0, 20)]
        records = [ObjectRecord(project.allocate_id(), image_id, class_id, mask) for mask in masks]
        crowd_attributes = JsonObject.from_mapping({"crowd": True})
        crowd = ObjectRecord(
            project.allocate_id(), image_id, class_id, create_square(0, 0, 80), attributes=crowd_attributes
        )
        for record in (*records, crowd):
            transaction.stage_change(None, record)
    listing = list_objects(project, group=Mistake.SIZE_OUTLIER)
    assert listing.ids.tolist() == [records[-1].id]
    assert listing.mistake_counts[Mistake.OVERLAP] == 2


def test_listing_ranks_stray_components_above_pinholes(project, ids):
    image_id, class_id = project.image_records[ImageKey("a.png")].id, project.ordered_classes[0].id
    with project.open_transaction("Add") as transaction:
        for name, side in (("small pinhole", 1), ("large pinhole", 4)):
            ids[name], mask = project.allocate_id(), create_square(0, 50, 25) - create_square(10, 60, side)
            transaction.stage_change(None, ObjectRecord(ids[name], image_id, class_id, mask))
    listing = list_objects(project, group=Mistake.SPECK, sort_key=SortKey(SortSource.SEVERITY), is_descending=True)
    assert get_names(listing, ids) == ["speckled", "large pinhole", "small pinhole"]


def test_listing_ranks_stray_vertices_by_spike_length(project, ids):
    image_id, class_id = project.image_records[ImageKey("a.png")].id, project.ordered_classes[0].id
    with project.open_transaction("Add") as transaction:
        for name, x in (("no spike", 15), ("short spike", 50), ("long spike", 90)):
            geometry = Geometry(GeometryKind.POLYGON, (((0, 60), (10, 60), (x, 65), (10, 70), (0, 70)),))
            ids[name], mask = project.allocate_id(), rasterize_geometry(geometry, (80, 100))
            transaction.stage_change(None, ObjectRecord(ids[name], image_id, class_id, mask, geometry))
    sort_key = SortKey(SortSource.SEVERITY)
    listing = list_objects(project, group=Mistake.STRAY_VERTEX, sort_key=sort_key, is_descending=True)
    assert get_names(listing, ids) == ["long spike", "short spike"]


def test_listing_sorts_filters_and_summarises(project, ids):
    by_area = list_objects(project, sort_key=SortKey(SortSource.SHAPE, "area"), is_descending=True)
    assert get_names(by_area, ids) == ["whole", "wearer", "original", "copy", "speckled", "part", "collar", "tiny"]
    for is_descending, expected in ((False, ["wearer", "original"]), (True, ["original", "wearer"])):
        by_age = list_objects(project, sort_key=SortKey(SortSource.ATTRIBUTE, "age"), is_descending=is_descending)
        assert get_names(by_age, ids)[:2] == expected
    filtered = list_objects(project, image_paths=["c.png", "b.png"], is_filtered=True)
    assert get_names(filtered, ids) == ["whole", "part", "speckled", "tiny"]
    assert filtered.mistake_counts[Mistake.DUPLICATE] == 0
    assert by_area.summaries[project.ordered_classes[1].id][:4] == (3, 64, 400, 1600)


def test_object_index_reads_only_pending_and_changed_images(project, ids, monkeypatch):
    monkeypatch.setattr(object_index, "_CHUNK_OBJECT_COUNT", 1)
    read_paths = []

    def update_index(index, **options):
        snapshot = ProjectSnapshot.from_project(project)
        spy = snapshot._replace(
            read_objects=lambda image: read_paths.append(image.path) or snapshot.read_objects(image)
        )
        return update_object_index(index, spy, RunContext(), **options)

    index = update_index(EMPTY_INDEX, max_object_count=1)
    assert index.pending_image_count == 2
    index = update_index(index)
    with project.open_transaction("Delete") as transaction:
        object_edits.delete_objects(transaction, ImageKey("a.png"), [ids["original"]])
    index = update_index(index)
    assert read_paths == ["a.png", "b.png", "c.png", "a.png"]
    assert set(index.table["id"]) == set(ids.values()) - {ids["original"], ids["stroke"]}
    assert not index.table["original_id"].any()


def test_pixel_index_follows_edit(project, ids):
    def update_index(index):
        return update_pixel_index(index, ProjectSnapshot.from_project(project), PixelSizeOverrides({}), RunContext())

    index = update_index(EMPTY_INDEX)
    with project.open_transaction("Delete") as transaction:
        object_edits.delete_objects(transaction, ImageKey("a.png"), list(ids.values()))
    table = update_index(update_index(index)).table
    expected = {ids["speckled"]: 40, ids["tiny"]: 40, ids["whole"]: 120, ids["part"]: 120}
    assert dict(zip(table["id"], table["mean_red"], strict=True)) == expected


def test_cell_shows_a_track_id_only_if_the_object_has_one(project):
    def list_cells():
        listing = list_objects(project)
        return {int(object_id): create_object_cell(listing, index) for index, object_id in enumerate(listing.ids)}

    old_cells = list_cells()
    object_id, old_cell = next(iter(old_cells.items()))
    [record] = project.get_annotation(old_cell.image_record).select_objects([object_id])
    with project.open_transaction("Link") as transaction:
        transaction.stage_change(record, record._replace(track_id=0))
    cells = list_cells()
    assert cells[object_id].title == f"{old_cell.title} #0"
    assert f"object {object_id}, track 0, " in cells.pop(object_id).tooltip
    assert not any("#" in cell.title or "track" in cell.tooltip for cell in cells.values())


def test_listing_has_only_the_most_extreme_size_of_a_track(project, tmp_path):
    with project.open_transaction("Add") as transaction:
        paths = [(tmp_path / "a.png").copy(tmp_path / f"{name}_{index}.png") for name in "xy" for index in range(3)]
        image_ids = [get_or_add_image_record(transaction, read_image(path, 0)).id for path in paths]
        class_id = class_edits.add_class(transaction, "car").id
        records = [
            ObjectRecord(project.allocate_id(), image_id, class_id, create_square(0, 0, side), track_id=track_id)
            for track_id, sides in ((None, [5] * 12), (1, [19, 21, 20, 17]), (2, [18]))
            for image_id, side in zip(image_ids * 4, sides, strict=False)
        ]
        for record in records:
            transaction.stage_change(None, record)
    # The last object of track 1 is in another sequence of the same directory.
    expected_ids = [records[index].id for index in (16, 13, 15)]
    assert list_objects(project, group=Mistake.SIZE_OUTLIER).ids.tolist() == expected_ids
