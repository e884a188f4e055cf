"""Hidden and locked objects, and the front-to-back order."""

from contextlib import closing

import pytest

import segstudio
from segstudio.core.annotation import Annotation
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.io.annotations.base import ReadOptions
from segstudio.io.annotations.registry import read_annotations
from segstudio.services.exchange.ground_truth import rasterize_entry
from segstudio.services.project import class_edits, display_edits, image_edits, object_edits
from segstudio.services.project.display_edits import HIDDEN, LOCKED
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Project
from segstudio.services.project.protection import ProtectedObjectError

LEFT, RIGHT, STROKE = (create_box_mask(box) for box in ((0, 0, 12, 20), (10, 0, 30, 20), (0, 5, 30, 15)))
KEY = ("a.png", 0)
EDITS = {
    "erase": lambda transaction, image, ids, _: object_edits.erase_pixels(transaction, KEY, STROKE, []),
    "delete": lambda transaction, image, ids, _: object_edits.delete_objects(transaction, KEY, ids),
    "reclass": lambda transaction, image, ids, class_id: object_edits.set_object_class(transaction, KEY, ids, class_id),
    "take": lambda transaction, image, ids, class_id: object_edits.paint_masks(
        transaction, image, [STROKE], class_id, None, OverlapPolicy.REPLACE
    ),
    "regions": lambda transaction, image, ids, class_id: object_edits.assign_regions(
        transaction, image, STROKE, class_id, None, OverlapPolicy.REPLACE
    ),
    "reorder": lambda transaction, image, ids, _: display_edits.reorder_objects(transaction, KEY, ids, True),
}


@pytest.fixture
def image(image_directory):
    return segstudio.open_image(image_directory / "a.png")


@pytest.fixture
def project(image_directory, image):
    """A project with the objects LEFT and RIGHT, of the first two of three classes."""
    with closing(Project.from_path(image_directory)) as project:
        with project.open_transaction("") as transaction:
            class_ids = list(class_edits.get_or_add_classes(transaction, dict.fromkeys("abc")).values())
            object_edits.paint_masks(transaction, image, [LEFT, RIGHT], class_ids[:2], None, OverlapPolicy.OVERLAP)
        yield project


def protect_first_object(project, flag, by_class=False):
    record = project.get_annotation_by_key(KEY).objects[0]
    with project.open_transaction("") as transaction:
        if by_class:
            display_edits.set_class_flag(transaction, record.class_id, flag, True)
        else:
            display_edits.set_object_flag(transaction, KEY, [record.id], flag, True)
    return project.get_annotation_by_key(KEY).objects


@pytest.mark.parametrize(("flag", "by_class"), [(HIDDEN, True), (LOCKED, False)])
@pytest.mark.parametrize("edit", EDITS)
def test_edit_skips_protected_object_and_changes_other(project, image, edit, flag, by_class):
    protected, other = protect_first_object(project, flag, by_class)
    with project.open_transaction("") as transaction:
        EDITS[edit](transaction, image, [protected.id, other.id], project.ordered_classes[2].id)
    first, *others = project.get_annotation_by_key(KEY).objects
    assert first == protected
    assert other not in others
    assert list(transaction.skipped_objects) == [protected.id]
    assert not any(record.mask & protected.mask for record in others if record.id != other.id)


def test_transaction_rejects_direct_change_of_protected_object(project):
    protected, other = protect_first_object(project, LOCKED)

    def delete_both():
        with project.open_transaction("") as transaction:
            transaction.stage_change(other, None)
            transaction.stage_change(protected, None)

    with pytest.raises(ProtectedObjectError, match=f"Object {protected.id} is locked"):
        delete_both()
    assert project.get_annotation_by_key(KEY).objects == (protected, other)


def test_delete_class_names_image_of_locked_object(project):
    protected, _ = protect_first_object(project, LOCKED)
    with pytest.raises(segstudio.ProjectError, match=r"locked on a\.png"), project.open_transaction("") as transaction:
        class_edits.delete_class(transaction, protected.class_id)
    with project.open_transaction("") as transaction:
        image_edits.delete_image_records(transaction, "a.png")
    assert not project.image_records


def test_hidden_object_is_exported_and_cannot_be_removed(project, tmp_path):
    protected, _ = protect_first_object(project, HIDDEN)
    project.close()
    with segstudio.open_project(project.file_path) as reopened:
        assert reopened.export("coco", tmp_path / "export").objects == 2
        with pytest.raises(segstudio.ProjectError, match="hidden or locked"):
            reopened.remove_object("a.png", protected.id)


def test_reorder_objects_decides_overlap(project, image):
    labels = []
    for index, to_front in ((1, True), (0, True), (0, False)):
        with project.open_transaction("") as transaction:
            display_edits.reorder_objects(transaction, KEY, [project.get_annotation_by_key(KEY).ids[index]], to_front)
        labels.append(project.get_annotation_by_key(KEY).rasterize_labels(image.shape)[0, 11])
    assert labels == [2, 1, 2]


def test_small_edit_of_many_objects_updates_cached_arrays(project, image):
    with project.open_transaction("") as transaction:
        masks = [create_box_mask((index % 29, 0, 30, 1 + index % 19)) for index in range(1100)]
        object_edits.paint_masks(transaction, image, masks, project.ordered_classes[2].id, None, OverlapPolicy.OVERLAP)
    ids = project.get_annotation_by_key(KEY).ids.tolist()
    with project.open_transaction("") as transaction:
        object_edits.delete_objects(transaction, KEY, ids[:2])
        display_edits.set_object_flag(transaction, KEY, ids[5:7], HIDDEN, True)
        display_edits.reorder_objects(transaction, KEY, ids[9:10], True)
        object_edits.paint_masks(transaction, image, [LEFT], project.ordered_classes[0].id, None, OverlapPolicy.OVERLAP)
    for step_history in (project.undo, project.redo):
        step_history()
        annotation = project.get_annotation_by_key(KEY)
        expected = Annotation(tuple(project.create_object_reader()(project.image_records[KEY])))
        assert annotation.objects == expected.objects
        for name in ("boxes", "areas", "ids", "class_ids", "hidden_flags", "locked_flags", "drawing_order"):
            assert getattr(annotation, name).tolist() == getattr(expected, name).tolist()


@pytest.mark.parametrize(("z_order", "expected_label"), [(0, 2), (1, 1)])
def test_ground_truth_from_cvat_file_honours_z_order(tmp_path, z_order, expected_label):
    (path := tmp_path / "annotations.xml").write_text(
        '<annotations><version>1.1</version><image id="0" name="a.png" width="30" height="20">'
        f'<box label="a" xtl="0" ytl="0" xbr="20" ybr="20" z_order="{z_order}"/>'
        '<box label="a" xtl="2" ytl="2" xbr="6" ybr="6" z_order="0"/></image></annotations>'
    )
    [entry] = read_annotations(path, "cvat", ReadOptions())[1].entries
    assert rasterize_entry(entry, (20, 30), "a.png")[3, 3] == expected_label
