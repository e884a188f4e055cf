"""The polygon, the lasso, the scissors, the ruler and the pen, through the window."""

import math

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QInputDevice, QPointingDevice, QTabletEvent
from PySide6.QtWidgets import QApplication

from segstudio.core.geometry import GeometryKind
from segstudio.core.pixel_size import PixelSize
from segstudio.gui.annotate.tools.ruler_tool import format_measurement
from tests.annotate_driver import AnnotateDriver
from tests.driver import LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER

RIGHT_BUTTON = Qt.MouseButton.RightButton
DISC = np.hypot(*(np.mgrid[:100, :120] - 50)) < 30


@pytest.fixture
def annotator(launch, tmp_path):
    Image.fromarray(np.where(DISC, 200, 60).astype(np.uint8)).save(tmp_path / "disc.png")
    return AnnotateDriver(launch(tmp_path / "disc.png"))


def get_objects(annotator):
    return annotator.workspace.project_controller.annotation.objects


def get_corners(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom)


def draw_polygon(annotator, vertices, modifier=NO_MODIFIER):
    for vertex in vertices:
        annotator.draw_stroke(vertex, modifier=modifier)
    annotator.press_shortcuts("Return")


def test_polygon_tool_keeps_vertices_over_a_neighbour(annotator):
    annotator.press_shortcuts("P")
    draw_polygon(annotator, get_corners(10, 10, 50, 40))
    draw_polygon(annotator, corners := get_corners(30, 20, 80, 60))
    first, second = get_objects(annotator)
    assert second.geometry.kind == first.geometry.kind == GeometryKind.POLYGON
    assert np.array(second.geometry.rings[0]) == pytest.approx(np.add(corners, 0.5), abs=0.3)
    assert (first.mask & second.mask).area == pytest.approx(20 * 20, rel=0.11)

    annotator.app.select_item(annotator.workspace.options_bar.outline_policy_box, "Go around others")
    draw_polygon(annotator, get_corners(70, 50, 90, 90))
    assert get_objects(annotator)[2].geometry.kind == GeometryKind.MASK
    assert not get_objects(annotator)[2].mask & second.mask


@pytest.mark.parametrize("modifier", [Qt.KeyboardModifier.AltModifier, Qt.KeyboardModifier.ControlModifier])
def test_outline_modifiers_add_and_subtract_in_one_undo_step_each(annotator, modifier):
    annotator.press_shortcuts("P")
    draw_polygon(annotator, get_corners(10, 10, 50, 40))
    [original] = get_objects(annotator)
    draw_polygon(annotator, get_corners(40, 20, 70, 30), SHIFT_MODIFIER)
    [extended] = get_objects(annotator)
    assert set(original.geometry.rings[0]) < set(extended.geometry.rings[0])
    assert extended.mask.contains_pixel(65, 25)

    for vertex in get_corners(20, 30, 30, 60):
        annotator.draw_stroke(vertex, modifier=modifier)
    draft = annotator.editor.draft
    assert annotator.editor.is_draft_erasing
    annotator.press_shortcuts("Return")
    [reduced] = get_objects(annotator)
    assert extended.mask - reduced.mask == draft
    assert set(extended.geometry.rings[0]) < set(reduced.geometry.rings[0])

    annotator.press_shortcuts("L")
    annotator.draw_stroke(*get_corners(15, 15, 25, 22), button=RIGHT_BUTTON)
    assert get_objects(annotator)[0].geometry.hole_indices == (1,)
    for expected in (reduced, extended, original):
        annotator.press_shortcuts("Ctrl+Z")
        assert get_objects(annotator) == (expected,)


def test_outline_mode_buttons_apply_to_the_selection_only(annotator):
    buttons = annotator.workspace.options_bar.outline_mode_control.buttons
    annotator.press_shortcuts("L")
    annotator.draw_stroke(*get_corners(10, 10, 50, 40))
    annotator.app.click_widget(buttons["add"])
    annotator.draw_stroke(*get_corners(60, 10, 90, 40))
    annotator.draw_stroke(*get_corners(60, 60, 90, 90))
    first, second = get_objects(annotator)
    assert (len(second.geometry.rings), annotator.editor.selected_ids) == (2, {second.id})
    annotator.app.click_widget(buttons["subtract"])
    annotator.draw_stroke(*get_corners(5, 5, 100, 50))
    assert get_objects(annotator)[0] == first
    assert set(get_objects(annotator)[1].geometry.rings[0]) in map(set, second.geometry.rings)
    annotator.draw_stroke(*get_corners(5, 5, 100, 95))
    assert get_objects(annotator) == (first,)


def test_lasso_simplifies_its_outline_and_adds_to_a_mask(annotator):
    annotator.press_shortcuts("L")
    annotator.draw_stroke(*[(x, 10) for x in range(10, 51)], (50, 30))
    assert [len(ring) for ring in get_objects(annotator)[0].geometry.rings] == [3]
    annotator.press_shortcuts("B")
    annotator.draw_stroke((20, 80))
    annotator.press_shortcuts("L")
    annotator.draw_stroke(*get_corners(70, 70, 90, 90), modifier=SHIFT_MODIFIER)
    _, painted = get_objects(annotator)
    assert painted.geometry.kind == GeometryKind.MASK
    assert painted.mask.contains_pixel(20, 80)
    assert painted.mask.contains_pixel(80, 80)


def test_scissors_follow_the_disc_between_four_anchors(annotator):
    annotator.press_shortcuts("T")
    for anchor in ((80, 50), (50, 80), (5, 95)):
        annotator.draw_stroke(anchor)
    annotator.draw_stroke((5, 95), button=RIGHT_BUTTON)
    for anchor in ((20, 50), (5, 5)):
        annotator.draw_stroke(anchor)
    annotator.press_shortcuts("Ctrl+Z")
    for anchor in ((50, 20), (80, 50)):
        annotator.draw_stroke(anchor)
    [record], [mask] = get_objects(annotator), annotator.masks
    assert 8 <= len(record.geometry.rings[0]) <= 30
    assert (mask & DISC).sum() / (mask | DISC).sum() > 0.94  # Straight edges give 2 / pi.


def test_ruler_measures_without_editing(annotator, tmp_path):
    annotator.press_shortcuts("U")
    annotator.draw_stroke((10, 50), (50, 20))
    length, angle = annotator.view.tool.measurement_text.rstrip("°").split(" px, ")
    assert (float(length), float(angle)) == pytest.approx((50, math.degrees(math.atan(3 / 4))), abs=0.4)
    assert not annotator.view.grab().isNull()
    annotator.draw_stroke((10, 50), (90, 55), modifier=SHIFT_MODIFIER)
    assert annotator.view.tool.measurement_text.endswith(" px, 0.0°")
    annotator.press_shortcuts("Esc")
    assert annotator.view.tool.measurement_text == ""
    assert not list(tmp_path.glob("*.segstudio"))


def test_ruler_uses_anisotropic_pixel_size():
    assert format_measurement((0, 3), (4, 0), PixelSize(0.75, 1, "µm")) == "4.243 µm (5.0 px), 45.0°"


def draw_with_pen(annotator, point, pressure, pointer_type=QPointingDevice.PointerType.Pen):
    """Tap `point`. As in Qt, a mouse event follows each tablet event that the view ignores."""
    view, qtbot = annotator.view, annotator.app.qtbot
    pen = QPointingDevice(
        "pen", 1, QInputDevice.DeviceType.Stylus, pointer_type, QInputDevice.Capability.Pressure, 1, 3
    )
    position = view.map_pixel_to_widget(*point).toPoint()
    for event_type, event_pressure, buttons, send_mouse_event in (
        (QEvent.Type.TabletPress, pressure, LEFT_BUTTON, qtbot.mousePress),
        (QEvent.Type.TabletRelease, 0, Qt.MouseButton.NoButton, qtbot.mouseRelease),
    ):
        positions = QPointF(position), QPointF(view.mapToGlobal(position))
        event = QTabletEvent(
            event_type, pen, *positions, event_pressure, 0, 0, 0, 0, 0, NO_MODIFIER, LEFT_BUTTON, buttons
        )
        QApplication.sendEvent(view, event)
        assert not event.isAccepted()
        send_mouse_event(view, LEFT_BUTTON, NO_MODIFIER, position)


def test_pen_pressure_scales_the_brush_and_its_eraser_end_erases(annotator):
    annotator.press_shortcuts("B")
    annotator.editor.set_option("brush_width", 20)
    draw_with_pen(annotator, (20, 20), 0.25)
    annotator.draw_stroke((60, 60))
    draw_with_pen(annotator, (60, 60), 0.45, QPointingDevice.PointerType.Eraser)
    [mask] = annotator.masks
    assert (mask[20].sum(), mask[60].sum()) == (5, 21 - 9)


def test_subtract_leaves_locked_objects_unchanged(annotator):
    annotator.press_shortcuts("L")
    annotator.draw_stroke(*get_corners(10, 10, 50, 40))
    [record] = get_objects(annotator)
    locked = record._replace(is_locked=True)
    annotator.workspace.project_controller.apply_edit(
        "Lock", lambda transaction: transaction.stage_change(record, locked)
    )
    annotator.draw_stroke(*get_corners(20, 20, 70, 70), button=RIGHT_BUTTON)
    assert get_objects(annotator) == (locked,)
