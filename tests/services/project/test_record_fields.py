"""Which fields and dependent records each edit keeps."""

import math
from contextlib import closing

import numpy as np
import pytest

import segstudio
from segstudio.core.annotation import Annotation
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.json_object import EMPTY_JSON
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.prediction.predicted_objects import PredictedObject
from segstudio.services.prediction.apply_predictions import PredictionChanges
from segstudio.services.prediction.training_data import TrainingSetBuilder
from segstudio.services.project import class_edits, image_edits, object_edits
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Project
from tests.services.project import full_project
from tests.services.project.full_project import (
    IMAGE,
    PROPERTY,
    SLIDE,
    SLIDE_SUGGESTION,
    SUGGESTION,
    create_json,
    list_records,
    read_records,
    write_records,
)

RECORDS = [
    record._replace(is_hidden=False, is_locked=False) if hasattr(record, "is_locked") else record
    for record in full_project.RECORDS
]
CAT, DOG, _, _, POLYGON, BOX, *_ = RECORDS
KEY = IMAGE.image_key
LEFT_HALF = create_box_mask((0, 0, 7, 20))
PIXEL_EDITS = {
    "brush": lambda transaction, image: object_edits.paint_masks(
        transaction, image, [LEFT_HALF], CAT.id, POLYGON.id, OverlapPolicy.OVERLAP
    ),
    "take": lambda transaction, image: object_edits.paint_masks(
        transaction, image, [LEFT_HALF], DOG.id, None, OverlapPolicy.REPLACE
    ),
    "regions": lambda transaction, image: object_edits.assign_regions(
        transaction, image, LEFT_HALF, DOG.id, None, OverlapPolicy.REPLACE
    ),
    "eraser": lambda transaction, _: object_edits.erase_pixels(transaction, KEY, LEFT_HALF, []),
    "merge": lambda transaction, _: object_edits.merge_objects(transaction, KEY, [BOX.id, POLYGON.id]),
    "grow": lambda transaction, _: object_edits.replace_object_masks(
        transaction, KEY, {POLYGON: [POLYGON.mask | LEFT_HALF]}, OverlapPolicy.AVOID
    ),
}


@pytest.fixture
def project(image_directory):
    write_records(image_directory, RECORDS)
    with closing(Project.from_path(image_directory)) as project:
        yield project


@pytest.fixture
def image(image_directory):
    return segstudio.open_image(image_directory / IMAGE.path)


@pytest.mark.parametrize("edit", PIXEL_EDITS)
def test_pixel_edit_resets_only_geometry(project, image, edit):
    with project.open_transaction("") as transaction:
        PIXEL_EDITS[edit](transaction, image)
    edited = project.get_annotation(IMAGE).objects[0]
    assert edited.mask != POLYGON.mask
    assert edited == POLYGON._replace(mask=edited.mask, geometry=MASK_GEOMETRY)
    project.undo()
    assert read_records(project.file_path) == RECORDS


def test_stroke_that_changes_no_pixel_keeps_geometry(project, image):
    with project.open_transaction("") as transaction:
        object_edits.paint_masks(
            transaction, image, [POLYGON.mask & LEFT_HALF], CAT.id, POLYGON.id, OverlapPolicy.AVOID
        )
    assert list_records(project) == RECORDS
    assert len(project.undo_stack) == 1  # That of the fixture.


def test_split_gives_source_fields_to_one_piece(project):
    pieces = [POLYGON.mask & LEFT_HALF, POLYGON.mask - LEFT_HALF]
    with project.open_transaction("") as transaction:
        ids = object_edits.replace_object_masks(transaction, KEY, {POLYGON: pieces}, OverlapPolicy.AVOID)
    assert project.get_annotation(IMAGE).select_objects(ids) == [
        POLYGON._replace(mask=pieces[0], geometry=MASK_GEOMETRY),
        POLYGON._replace(
            id=PROPERTY.id + 1, mask=pieces[1], geometry=MASK_GEOMETRY, track_id=None, source_fields=EMPTY_JSON
        ),
    ]


@pytest.mark.parametrize(("mask", "is_absorbed"), [(POLYGON.mask | LEFT_HALF, True), (LEFT_HALF, False)])
def test_prediction_inherits_fields_of_absorbed_object(project, image, mask, is_absorbed):
    changes = PredictionChanges(
        project.get_annotation(IMAGE),
        [PredictedObject(CAT.id, mask, [POLYGON])],
        [mask],
        {POLYGON: POLYGON.mask - mask},
    )
    with project.open_transaction("") as transaction:
        changes.apply_changes(transaction, image, TrainingSetBuilder(project))
    objects = project.get_annotation(IMAGE).objects
    assert objects[-1].attributes == POLYGON.attributes
    assert objects[-1].geometry == MASK_GEOMETRY
    assert [record.mask for record in objects if record.source_fields] == [mask if is_absorbed else POLYGON.mask - mask]


def test_reclassing_relinking_and_file_change_keep_every_field(project, image_directory):
    image = segstudio.open_image(image_directory / "sub/b.png")
    with project.open_transaction("") as transaction:
        object_edits.set_object_class(transaction, KEY, [POLYGON.id], DOG.id)
        class_edits.rename_class(transaction, CAT.id, "lynx")
        image_edits.relink_image(transaction, IMAGE.path, image_edits.RelinkCandidate.from_image(image))
    with project.open_transaction("") as transaction:
        image_edits.accept_image_change(transaction, image)
    file_size, modification_time = image.stamp
    assert read_records(project.file_path) == [
        CAT._replace(name="lynx"),
        DOG,
        IMAGE._replace(
            path="sub/b.png", file_size=file_size, modification_time=modification_time, pixel_hash=image.content_hash
        ),
        SLIDE,
        POLYGON._replace(class_id=DOG.id),
        *RECORDS[5:],
    ]


@pytest.mark.parametrize(
    "delete_owner",
    [
        lambda transaction: class_edits.delete_class(transaction, CAT.id),
        lambda transaction: image_edits.delete_image_records(transaction, IMAGE.path),
        lambda transaction: transaction.stage_change(IMAGE, IMAGE._replace(width=31)),
    ],
    ids=["class", "image", "resize"],
)
def test_deletion_takes_suggestions_along_undoably(project, delete_owner):
    with project.open_transaction("") as transaction:
        delete_owner(transaction)
    records = read_records(project.file_path)
    assert SUGGESTION not in records
    assert SLIDE_SUGGESTION in records
    project.undo()
    assert list_records(project) == RECORDS
    assert read_records(project.file_path) == RECORDS


def test_set_property_is_stored_and_undoable(project):
    with project.open_transaction("") as transaction:
        project.set_property(transaction, "new", create_json(value=1))
        project.set_property(transaction, "new", create_json(value=2))
        project.set_property(transaction, PROPERTY.name, EMPTY_JSON)
    assert [record[1:] for record in read_records(project.file_path)[9:]] == [("new", {"value": 2})]
    project.undo()
    assert project.get_property("new") == {}
    assert project.get_property(PROPERTY.name) == PROPERTY.value


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (POLYGON._replace(track_id=2**63), "track_id must be"),
        (POLYGON._replace(z_order=np.int64(1)), "z_order must be"),
        (POLYGON._replace(geometry=Geometry(GeometryKind.POLYGON, (((0, math.inf),),))), "finite"),
        (SUGGESTION._replace(score=math.nan), "score must be"),
    ],
)
def test_transaction_rejects_value_that_file_cannot_hold(project, record, message):
    with pytest.raises(segstudio.ProjectError, match=message), project.open_transaction("") as transaction:
        transaction.stage_change(RECORDS[record.id - 1], record)
    assert list_records(project) == RECORDS


@pytest.mark.parametrize(("z_order", "expected_label"), [(-1, 2), (0, 2), (1, 1)])
def test_annotation_orders_overlaps_by_z_order_then_size(z_order, expected_label):
    annotation = Annotation((POLYGON._replace(z_order=z_order), BOX._replace(mask=create_box_mask((3, 3, 5, 5)))))
    assert annotation.rasterize_labels(IMAGE.shape)[4, 4] == expected_label
    assert annotation.drawing_order[-1] == expected_label - 1
    assert annotation.find_objects_at(4, 4)[0] is annotation.objects[expected_label - 1]


@pytest.mark.parametrize("format", ["png", "voc"])
def test_label_image_export_puts_larger_z_order_in_front(project, image, tmp_path, format):
    with project.open_transaction("") as transaction:
        image_edits.accept_image_change(transaction, image)
        image_edits.delete_image_records(transaction, SLIDE.path)
        transaction.stage_change(BOX, BOX.replace_mask(LEFT_HALF)._replace(z_order=1))
    project.close()
    with segstudio.open_project(project.file_path) as reopened:
        receipt = reopened.export(format, tmp_path / "export")
    assert [loss.class_name for loss in receipt.losses if loss.kind == "overlap"] == [CAT.name]
