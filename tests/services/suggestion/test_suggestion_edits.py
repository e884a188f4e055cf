"""Storing, accepting and rejecting suggestions, and selecting their training images."""

from contextlib import closing

import numpy as np
import PIL.Image
import pytest

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import Mask
from segstudio.core.records import ImageKey, ObjectRecord, SuggestionRecord
from segstudio.engine.suggestion.types import MAX_TRAINING_IMAGES, Suggestion
from segstudio.io.images.reader import read_image
from segstudio.services.project import class_edits, display_edits, image_edits
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Project
from segstudio.services.suggestion import edits
from segstudio.services.suggestion.training_set import TrainingSnapshot


@pytest.fixture
def project(tmp_path):
    with closing(Project.from_path(tmp_path)) as project:
        yield project


def create_square(left):
    return Mask.from_array(np.ones((10, 10), bool), left, 0)


def get_image(project, name):
    if not (path := project.image_directory / name).exists():
        PIL.Image.fromarray(np.random.default_rng(list(name.encode())).integers(0, 255, (20, 80), np.uint8)).save(path)
    return read_image(path)


def label_image(project, name, class_name="cell", status="todo", left=0):
    with project.open_transaction("Label") as transaction:
        record = image_edits.get_or_add_image_record(transaction, get_image(project, name))
        class_id = class_edits.get_or_add_class(transaction, class_name).id
        transaction.stage_change(None, ObjectRecord(project.allocate_id(), record.id, class_id, create_square(left)))
        transaction.stage_change(record, record._replace(status=status))


def store_squares(project, name, scores_by_left):
    with project.open_transaction(None) as transaction:
        class_id = class_edits.get_or_add_class(transaction, "cell").id
        items = [Suggestion(create_square(left), class_id, score) for left, score in scores_by_left.items()]
        return edits.replace_suggestions(transaction, get_image(project, name), items, "test")


def apply_edit(project, function, *arguments):
    with project.open_transaction("Edit") as transaction:
        return function(transaction, *arguments)


def list_pending_lefts(project, name):
    records = edits.list_pending_suggestions(project, project.image_records.get(ImageKey(name)))
    return [record.mask.box[0] for record in records]


def list_training_names(project):
    images = TrainingSnapshot.from_project(project).images
    return [(image.image_record.path, image.is_complete) for image in images]


def test_replace_suggestions_drops_duplicates_of_objects_and_rejections(project):
    label_image(project, "a.png")
    apply_edit(project, edits.reject_suggestions, store_squares(project, "a.png", {20: 0.9, 60: 0.8})[:1])
    # A shift of 3 pixels gives an IoU of 7/13, and one of 4 gives 6/14.
    store_squares(project, "a.png", {3: 0.9, 4: 0.3, 23: 0.9, 40: 0.7})
    assert list_pending_lefts(project, "a.png") == [40, 4]
    assert project.suggestion_counts.total() == 3


def test_replace_suggestions_keeps_highest_scores_at_limit(project, monkeypatch):
    monkeypatch.setattr(edits, "MAX_PENDING_PER_IMAGE", 2)
    store_squares(project, "a.png", {0: 0.2, 20: 0.9, 40: 0.6})
    assert list_pending_lefts(project, "a.png") == [20, 40]


def test_pending_suggestions_exclude_those_drawn_over_later(project):
    store_squares(project, "a.png", {0: 0.9, 20: 0.8})
    label_image(project, "a.png", left=1)
    assert list_pending_lefts(project, "a.png") == [20]
    project.undo()
    assert list_pending_lefts(project, "a.png") == [0, 20]


def test_accept_suggestions_keeps_fields_and_deletes_rows(project):
    class_id = store_squares(project, "a.png", {0: 0.9})[0].class_id
    geometry, attributes = Geometry(GeometryKind.BOX, (((0, 0), (10, 10)),)), JsonObject('{"ripe":true}')
    item = SuggestionRecord(0, 0, class_id, create_square(0), 0.7, geometry=geometry, attributes=attributes, track_id=4)
    records = apply_edit(project, edits.replace_suggestions, get_image(project, "a.png"), [item], "import")
    apply_edit(project, edits.accept_suggestions, records)
    [record] = project.get_annotation_by_key(ImageKey("a.png")).objects
    assert (record.mask, record.geometry, record.attributes, record.track_id) == (item.mask, geometry, attributes, 4)
    assert project.suggestion_counts.total() == 0
    project.undo()
    assert list_pending_lefts(project, "a.png") == [0]


def test_accept_suggestions_never_duplicates_an_object(project):
    records = store_squares(project, "a.png", {0: 0.9, 3: 0.8, 6: 0.7})
    assert len(apply_edit(project, edits.accept_suggestions, records * 2)) == 2
    assert apply_edit(project, edits.accept_suggestions, records) == []
    assert project.get_annotation_by_key(ImageKey("a.png")).boxes[:, 0].tolist() == [0, 6]


def test_accept_suggestions_skips_locked_class(project):
    records = store_squares(project, "a.png", {0: 0.9})
    apply_edit(project, display_edits.set_class_flag, records[0].class_id, display_edits.LOCKED, True)
    assert apply_edit(project, edits.accept_suggestions, records) == []
    assert list_pending_lefts(project, "a.png") == [0]


def test_training_snapshot_takes_labelled_images_as_complete_until_one_is_done(project):
    label_image(project, "a.png")
    label_image(project, "b.png", status="review")
    label_image(project, "c.png", "rare", status="review")
    store_squares(project, "d.png", {0: 0.9})
    assert sorted(list_training_names(project)) == [("a.png", True), ("c.png", False)]
    label_image(project, "e.png", status="done")
    assert sorted(list_training_names(project)) == [("a.png", False), ("c.png", False), ("e.png", True)]


def test_training_snapshot_covers_classes_then_takes_most_recent(project):
    label_image(project, "rare.png", "rare", "done")
    for index in range(20):
        label_image(project, f"{index}.png", status="done")
    label_image(project, "0.png", status="done", left=20)
    apply_edit(project, edits.reject_suggestions, store_squares(project, "rejected.png", {0: 0.9}))
    expected_names = ["rare", "0", *map(str, range(19, 6, -1)), "rejected"]
    assert len(expected_names) == MAX_TRAINING_IMAGES
    assert list_training_names(project) == [(f"{name}.png", name != "rejected") for name in expected_names]
    with closing(Project.from_path(project.image_directory)) as reopened:
        assert TrainingSnapshot.from_project(reopened).fingerprint == TrainingSnapshot.from_project(project).fingerprint


def test_training_snapshot_has_rejections_and_background_as_negatives(project):
    label_image(project, "a.png")
    label_image(project, "a.png", "background", left=20)
    fingerprint = TrainingSnapshot.from_project(project).fingerprint
    records = store_squares(project, "a.png", {40: 0.9, 60: 0.8})
    assert TrainingSnapshot.from_project(project).fingerprint == fingerprint
    apply_edit(project, edits.reject_suggestions, records[:1])
    snapshot = TrainingSnapshot.from_project(project)
    [image] = snapshot.list_labelled_images()
    assert (image.masks, image.negative_masks) == ([create_square(0)], [create_square(20), create_square(40)])
    assert snapshot.fingerprint != fingerprint


def test_training_snapshot_skips_changed_missing_and_unreadable_files(project, tmp_path):
    for name in ("changed.png", "missing.png", "corrupt.png", "intact.png"):
        label_image(project, name)
    PIL.Image.new("L", (80, 20)).save(tmp_path / "changed.png")
    (tmp_path / "missing.png").unlink()
    (tmp_path / "corrupt.png").write_bytes(b"text")
    messages = []
    [image] = TrainingSnapshot.from_project(project).list_labelled_images(messages)
    assert image.load_image().path.name == "intact.png"
    for name, message in zip(("corrupt.png", "missing.png", "changed.png"), messages, strict=True):
        assert name in message


@pytest.mark.parametrize(
    ("overlap_policy", "is_locked", "expected_columns"),
    [
        (OverlapPolicy.AVOID, False, [(0, 10), (10, 17), (17, 24)]),
        (OverlapPolicy.OVERLAP, False, [(0, 10), (7, 17), (14, 24)]),
        (OverlapPolicy.REPLACE, False, [(0, 7), (7, 17), (17, 24)]),
        (OverlapPolicy.REPLACE, True, [(0, 10), (10, 17), (17, 24)]),
    ],
)
def test_accept_suggestions_applies_overlap_policy(project, overlap_policy, is_locked, expected_columns):
    label_image(project, "a.png")
    [record] = project.get_annotation_by_key(ImageKey("a.png")).objects
    with project.open_transaction("Lock") as transaction:
        transaction.stage_change(record, record._replace(is_locked=is_locked))
    apply_edit(project, edits.accept_suggestions, store_squares(project, "a.png", {14: 0.6, 7: 0.9}), overlap_policy)
    objects = project.get_annotation_by_key(ImageKey("a.png")).objects
    assert [record.mask.box[::2] for record in objects] == expected_columns


@pytest.mark.parametrize(("class_name", "expected_areas"), [("nucleus", [100, 16]), ("cell", [100])])
def test_accept_suggestions_nests_only_objects_of_another_class(project, class_name, expected_areas):
    label_image(project, "a.png")
    with project.open_transaction("Suggest") as transaction:
        class_id = class_edits.get_or_add_class(transaction, class_name).id
        suggestion = Suggestion(Mask.from_array(np.ones((4, 4), bool), 3, 3), class_id, 0.9)
        records = edits.replace_suggestions(transaction, get_image(project, "a.png"), [suggestion], "test")
    apply_edit(project, edits.accept_suggestions, records, OverlapPolicy.AVOID)
    assert [record.mask.area for record in project.get_annotation_by_key(ImageKey("a.png")).objects] == expected_areas
    assert list_pending_lefts(project, "a.png") == []
