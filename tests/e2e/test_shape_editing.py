"""Editing polygons and boxes in the window: vertices, handles, moving, the Box tool and Convert to polygon."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from PySide6.QtCore import Qt

import segstudio
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import Mask
from segstudio.services.project import shape_edits
from tests.annotate_driver import AnnotateDriver
from tests.driver import LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER

HEIGHT, WIDTH = 90, 120
YS, XS = np.mgrid[:HEIGHT, :WIDTH] + 0.5
EXTERIOR = ((10.123456789, 10.2), (70.3, 10.2), (70.3, 70.7), (10.1, 70.7))
HOLE = ((30.2, 30.1), (50.3, 30.1), (40.1, 50.4))
IMPORTED_FIELDS = JsonObject.from_mapping({"coco": {"bbox": [10, 10, 60, 60], "area": 3400}})
POLYGON = Geometry(GeometryKind.POLYGON, (EXTERIOR, HOLE), (1,), IMPORTED_FIELDS)
RIGHT_BUTTON = Qt.MouseButton.RightButton


class ShapeDriver(AnnotateDriver):
    """An AnnotateDriver whose points are exact image coordinates, and not pixels."""

    @property
    def records(self):
        return self.workspace.project_controller.annotation.objects

    @property
    def undo_count(self):
        return len(self.workspace.project_controller.project.undo_stack)

    def map_to_widget(self, point):
        return self.view.map_pixel_to_widget(point[0] - 0.5, point[1] - 0.5).toPoint()

    def drag_through(self, *points, **options):
        self.draw_stroke(*((x - 0.5, y - 0.5) for x, y in points), **options)

    def add_shape(self, geometry):
        self.editor.edit_image(
            "Add", lambda transaction, image, class_id: [shape_edits.add_shape(transaction, image, geometry, class_id)]
        )


@pytest.fixture
def driver(launch, tmp_path):
    Image.new("L", (WIDTH, HEIGHT), 90).save(tmp_path / "grey.png")
    driver = ShapeDriver(launch(tmp_path / "grey.png"))
    driver.press_shortcuts("I")
    return driver


def rasterize_with_shapely(geometry):
    exterior, *holes = geometry.rings
    return shapely.contains_xy(shapely.Polygon(exterior, holes), XS, YS)


def test_select_tool_moves_inserts_and_deletes_vertices(driver):
    driver.add_shape(POLYGON)
    driver.drag_through((20, 20))
    assert "vertex" in driver.view.tool.hint
    [original], undo_count = driver.records, driver.undo_count

    driver.app.qtbot.mousePress(driver.view, LEFT_BUTTON, NO_MODIFIER, driver.map_to_widget(EXTERIOR[2]))
    driver.app.move_mouse(driver.view, position := driver.map_to_widget((100, 80)), LEFT_BUTTON)
    driver.view.repaint()
    driver.press_shortcuts("Esc")
    driver.app.qtbot.mouseRelease(driver.view, LEFT_BUTTON, NO_MODIFIER, position)
    assert driver.records == (original,)

    driver.drag_through(EXTERIOR[2], (80, 75), (100.4, 80.6))
    geometry = driver.records[0].geometry
    assert geometry.rings[0][2] == pytest.approx((100.4, 80.6), abs=0.3)
    assert geometry == Geometry(GeometryKind.POLYGON, ((*EXTERIOR[:2], geometry.rings[0][2], EXTERIOR[3]), HOLE), (1,))
    assert np.array_equal(driver.masks[0], rasterize_with_shapely(geometry))
    assert driver.undo_count == undo_count + 1
    driver.press_shortcuts("Ctrl+Z")
    assert driver.records == (original,)

    driver.drag_through((40, 10.2))
    driver.drag_through((10.1, 40), (3, 40))
    ring = driver.records[0].geometry.rings[0]
    assert (ring[0], *ring[2:5]) == EXTERIOR
    assert np.allclose([ring[1], ring[5]], [(40, 10.2), (3, 40)], atol=0.3)
    driver.drag_through(ring[1])
    driver.press_shortcuts("Alt+Up", "Alt+Up")
    assert np.allclose(
        driver.records[0].geometry.rings[0], np.add(ring, [(0, -2 * (index == 1)) for index in range(6)])
    )

    menu_positions = []
    driver.view.context_menu_requested.connect(menu_positions.append)
    driver.app.move_mouse(driver.view, driver.map_to_widget(ring[5]))
    driver.press_shortcuts("Del")
    for vertex in (driver.records[0].geometry.rings[0][1], HOLE[0], EXTERIOR[0], EXTERIOR[1]):
        driver.drag_through(vertex, button=RIGHT_BUTTON)
    assert driver.records[0].geometry == Geometry(GeometryKind.POLYGON, (EXTERIOR[1:],))
    assert not menu_positions


def test_box_tool_draws_and_resizes_boxes(driver):
    driver.press_shortcuts("X")
    driver.drag_through((50, 40), (10, 20))
    driver.drag_through((70, 60))
    driver.drag_through((125, 80))
    driver.drag_through((5, 5))
    driver.press_shortcuts("Esc")
    assert [record.geometry for record in driver.records] == [
        Geometry(GeometryKind.BOX, (corners,)) for corners in (((10, 20), (50, 40)), ((70, 60), (120, 80)))
    ]
    assert [record.mask.area for record in driver.records] == [40 * 20, 50 * 20]

    driver.press_shortcuts("I")
    driver.drag_through((20, 30))
    driver.app.move_mouse(driver.view, driver.map_to_widget((50, 30)))
    assert driver.view.cursor().shape() == Qt.CursorShape.SizeHorCursor
    driver.drag_through((50, 30), (60, 5))
    driver.press_shortcuts("X")
    driver.drag_through((10, 20), (65, 50))
    assert driver.records[0].geometry.rings == (((60, 40), (65, 50)),)
    driver.drag_through((65, 45), (60, 45))
    assert driver.records[0].mask.box == (60, 40, 65, 50)


def test_box_tool_keeps_new_box_selected_only_for_select_tool(driver):
    for key, selected_count in (("I", 1), ("B", 0)):
        driver.press_shortcuts("Esc", "X")
        driver.drag_through((10, 20), (50, 40))
        driver.press_shortcuts(key)
        assert len(driver.editor.selected_ids) == selected_count


def test_select_tool_leaves_locked_polygon_unchanged(driver):
    driver.add_shape(POLYGON)
    [record] = driver.records
    locked_record = record._replace(is_locked=True)
    driver.workspace.project_controller.apply_edit("Lock", lambda edit: edit.stage_change(record, locked_record))
    for start in (EXTERIOR[2], (20, 20)):
        driver.editor.select_objects([record.id])
        driver.press_shortcuts("Alt+Left", "Shift+P")
        assert not driver.view.polygon_converter.is_open
        driver.drag_through(start, (100, 80))
    assert driver.records == (locked_record,)


def test_coco_export_recomputes_bbox_and_area_of_edited_polygon(launch, tmp_path):
    (image_directory := tmp_path / "images").mkdir()
    Image.new("L", (WIDTH, HEIGHT), 90).save(image_directory / "grey.png")
    annotation = {"segmentation": [[10.25, 10, 50, 10, 50, 40, 10.25, 40]], "bbox": [10, 10, 40, 30], "area": 1192.5}
    dataset = {
        "images": [{"id": 1, "file_name": "grey.png", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 3, "name": "card"}],
        "annotations": [{"id": 77, "image_id": 1, "category_id": 3, "iscrowd": 0, **annotation}],
    }
    (tmp_path / "in.json").write_text(json.dumps(dataset))
    with segstudio.open_project(image_directory) as project:
        project.import_annotations(tmp_path / "in.json")
    driver = ShapeDriver(launch(image_directory))
    driver.press_shortcuts("I", "Ctrl+A")
    driver.drag_through((50, 40), (130, 100))
    with segstudio.open_project(image_directory) as project:
        project.export("coco", tmp_path / "out")
    [exported] = json.loads(next((tmp_path / "out").rglob("*.json")).read_text())["annotations"]
    assert (exported["id"], exported["segmentation"]) == (77, [[10.25, 10, 50, 10, 120, 90, 10.25, 40]])
    assert exported["bbox"] == [10.25, 10, 109.75, 80]
    assert exported["area"] == pytest.approx(shapely.Polygon(driver.records[0].geometry.rings[0]).area, rel=0.02)


def test_select_tool_moves_selection_without_losing_pixels(driver):
    driver.add_shape(POLYGON)
    driver.editor.paint_masks("Add", [Mask.from_array(np.hypot(XS - 90, YS - 40) < 10)], None)
    masks, undo_count = driver.masks, driver.undo_count
    driver.drag_through((20, 20), (85, 40))
    assert len(driver.editor.selected_ids) == 2
    driver.drag_through((90, 40), (90.3, 40))
    assert "Shift+P" in driver.app.window.status_bar.pointer_label.text()
    driver.drag_through((90, 40), (60, 40), modifier=SHIFT_MODIFIER)
    assert (len(driver.editor.selected_ids), driver.undo_count) == (2, undo_count)

    driver.drag_through((90, 40), (100, 42), (119, 45))
    driver.press_shortcuts("Alt+Right", "Alt+Up")
    assert np.array_equal(driver.masks, np.roll(masks, (4, 20), axis=(1, 2)))
    assert driver.undo_count == undo_count + 2
    geometry = driver.records[0].geometry
    assert geometry.rings[1] == ((50.2, 34.1), (70.3, 34.1), (60.1, 54.4))
    assert not geometry.source_fields


def test_convert_to_polygon_previews_and_applies_simplification(driver):
    pixels = (np.abs(np.hypot(XS - 45, YS - 45) - 25) < 10) | (np.hypot(XS - 100, YS - 45) < 9)
    pixels[5, 5], pixels[45, 20] = True, False
    driver.editor.paint_masks("Add", [Mask.from_array(pixels)], None)
    bar, [original] = driver.view.polygon_converter.bar, driver.records
    driver.press_shortcuts("Ctrl+A", "Shift+P", "End", "Esc")
    assert not bar.isVisible()
    assert (driver.records, driver.editor.selected_ids) == ((original,), {original.id})

    driver.press_shortcuts("Shift+P", "Home", "Return")
    exact = driver.records[0].geometry
    assert (exact.kind, len(exact.rings), len(exact.hole_indices)) == (GeometryKind.POLYGON, 5, 2)
    assert np.array_equal(driver.masks[0], pixels)

    driver.press_shortcuts("Shift+P")
    bar.slider.setValue(12)
    driver.press_shortcuts("Return")  # Before the job has finished.
    [mask], rings = driver.masks, driver.records[0].geometry.rings
    vertex_count, iou = sum(map(len, rings)), (mask & pixels).sum() / (mask | pixels).sum()
    assert bar.result_label.text() == f"{vertex_count} vertices · IoU {iou:.3f}"
    assert vertex_count < sum(map(len, exact.rings)) / 3
    assert (len(rings), mask[5, 5], mask[45, 20]) == (5, True, False)
    assert iou > 0.9
    assert driver.view.hasFocus()

    driver.press_shortcuts("Shift+P", "Ctrl+Z", "Ctrl+Z")
    assert (driver.records[0].geometry, bar.isVisible()) == (exact, False)
