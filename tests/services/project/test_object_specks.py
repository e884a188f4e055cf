"""Computed masks leave no specks where they meet other objects, and painted ones stay exact."""

from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.core.records import ImageKey
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.services.project import class_edits, object_edits
from segstudio.services.project.project import Project

IMAGE_KEY = ImageKey("a.png", 0)
LEFT, RIGHT = create_box_mask((10, 10, 40, 40)), create_box_mask((40, 10, 70, 40))
SPECK = create_box_mask((90, 50, 92, 52))
PINHOLE = create_box_mask((20, 20, 21, 22))
CORNER = create_box_mask((10, 10, 12, 12))


class Session:
    def __init__(self, project, image):
        self._project, self._image = project, image

    @property
    def masks(self):
        return [record.mask for record in self._project.get_annotation_by_key(IMAGE_KEY).objects]

    def apply_edit(self, edit_function, mask, overlap_policy="avoid", object_id=None):
        with self._project.open_transaction("Add") as transaction:
            return edit_function(
                transaction,
                self._image,
                mask,
                class_edits.get_or_add_class(transaction, "thing").id,
                object_id,
                overlap_policy,
            )

    def erase_mask(self, mask, is_exact):
        with self._project.open_transaction("Erase") as transaction:
            object_edits.erase_pixels(transaction, IMAGE_KEY, mask, (), is_exact)


@pytest.fixture
def session(tmp_path):
    Image.fromarray(np.zeros((60, 100), np.uint8)).save(tmp_path / "a.png")
    with closing(Project(tmp_path, None)) as project:
        yield Session(project, segstudio.open_image(tmp_path / "a.png"))


def test_assign_removes_specks_and_fills_pinholes(session):
    session.apply_edit(object_edits.assign_regions, (LEFT - PINHOLE) | SPECK)
    assert session.masks == [LEFT]


def test_assign_preserves_painted_specks(session):
    [object_id] = session.apply_edit(object_edits.paint_masks, [(LEFT - PINHOLE) | SPECK])
    session.apply_edit(object_edits.assign_regions, RIGHT, object_id=object_id)
    assert session.masks == [(LEFT - PINHOLE) | SPECK | RIGHT]


def test_assign_accepts_tiny_region(session):
    session.apply_edit(object_edits.assign_regions, SPECK)
    assert session.masks == [SPECK]


def test_assign_around_neighbour_leaves_no_specks(session):
    session.apply_edit(object_edits.paint_masks, [LEFT - CORNER])
    session.apply_edit(object_edits.assign_regions, LEFT | RIGHT)
    assert session.masks == [LEFT - CORNER, RIGHT]


def test_assign_absorbs_remaining_specks_of_neighbour(session):
    session.apply_edit(object_edits.paint_masks, [LEFT | RIGHT | SPECK])
    session.apply_edit(object_edits.assign_regions, LEFT - CORNER, "replace")
    assert session.masks == [RIGHT | SPECK, LEFT]


@pytest.mark.parametrize(("is_exact", "expected"), [(True, RIGHT | CORNER), (False, RIGHT)])
def test_erase_leaves_specks_only_if_exact(session, is_exact, expected):
    session.apply_edit(object_edits.paint_masks, [LEFT | RIGHT])
    session.erase_mask(LEFT - CORNER, is_exact)
    assert session.masks == [expected]
