"""The offer to join the parts of an occluded object, in the window."""

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.gui.state.view_state import WorkspaceMode
from tests.annotate_driver import AnnotateDriver
from tests.driver import TIMEOUT_MS

Y, X = np.indices((160, 240))
POLE = np.abs(X - 120) < 12
BODY = (np.hypot((X - 120) / 80, (Y - 60) / 35) < 1) & ~POLE
PARTS = [BODY & (X < 120), BODY & (X > 120)]
CELLS = [np.hypot(X - x, Y - 130) < 14 for x in (30, 58, 86)]


@pytest.fixture
def annotator(launch, tmp_path):
    pixels = np.full((*X.shape, 3), 225, np.uint8)
    pixels[BODY | np.any(CELLS, axis=0)], pixels[POLE] = (200, 70, 30), (40, 40, 50)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with segstudio.open_project(tmp_path) as project:
        for mask in (*PARTS, *CELLS):
            project.add_object("a.png", mask, "thing")
    annotator = AnnotateDriver(launch(tmp_path, tool_name="select"))
    annotator.workspace.show_workspace(WorkspaceMode.ANNOTATE)
    annotator.app.wait_until_idle()
    return annotator


def wait_for_offer(annotator):
    """Return whether the offer is shown after the search has ended."""
    annotator.app.qtbot.waitUntil(lambda: not annotator.workspace.join_controller.is_searching, timeout=TIMEOUT_MS)
    return annotator.workspace.join_bar.isVisible()


def test_join_merges_occluded_parts_as_one_undo_step(annotator):
    annotator.draw_stroke((30, 130))
    assert annotator.editor.selected_ids
    assert not wait_for_offer(annotator)
    annotator.draw_stroke((80, 60))
    assert wait_for_offer(annotator)
    annotator.press_shortcuts("Shift+J")
    assert np.array_equal(annotator.masks, [BODY, *CELLS])
    annotator.press_shortcuts("Ctrl+Z")
    assert sorted(mask.sum() for mask in annotator.masks) == sorted(mask.sum() for mask in (*PARTS, *CELLS))
    assert not wait_for_offer(annotator)


def test_join_offer_follows_creation_and_stays_dismissed(annotator):
    record = annotator.workspace.project_controller.annotation.objects[1]
    annotator.editor.erase_mask(record.mask)
    annotator.editor.paint_masks("Paint", [record.mask], None)
    assert wait_for_offer(annotator)
    annotator.app.click_widget(annotator.workspace.join_bar.dismiss_button)
    annotator.draw_stroke((80, 60))
    assert not wait_for_offer(annotator)
    assert len(annotator.masks) == 5
