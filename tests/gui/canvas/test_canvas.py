"""Tests of the pane grid: hover, selection, zoom, panning, view modes and layout."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QColor, QImage

from segstudio.engine.registry.methods import METHODS
from segstudio.gui.canvas.pane_grid import compute_best_column_count
from tests.driver import SHIFT_MODIFIER

SELECTION_OUTLINE_COLOUR = (0x22, 0xD3, 0xEE)


def count_pixels(screenshot, colour):
    return int((screenshot == colour).all(axis=2).sum())


def get_selected_labels(app):
    return np.flatnonzero(
        app.state.comparison.data.compute_selection_flags(app.state.comparison.active_pane.run)
    ).tolist()


def test_hover_and_selection_appear_in_every_pane(app):
    initial_screenshots = [app.grab_pane(index) for index in range(3)]
    app.move_mouse(app.panes[0].view, app.map_to_view(0, 300, 150))
    assert all(
        count_pixels(app.grab_pane(index), 255) > count_pixels(initial_screenshots[index], 255) + 20
        for index in range(3)
    )
    x, y = app.state.view_state.hover_point
    assert "  ".join(map(str, app.state.image_state.image.pixels[y, x])) in app.window.status_bar.pointer_label.text()
    app.click_pixel(0, 300, 150)
    assert app.state.comparison.active_pane is app.state.comparison.panes[0]
    assert all(count_pixels(app.grab_pane(index), SELECTION_OUTLINE_COLOUR) > 20 for index in range(3))
    app.press_shortcut("Esc")
    assert count_pixels(app.grab_pane(1), SELECTION_OUTLINE_COLOUR) == 0


def test_shift_click_toggles_region_selection(app):
    labels = app.state.comparison.active_pane.run.result.labels
    app.click_pixel(1, 290, 150)
    app.click_pixel(1, 560, 60, SHIFT_MODIFIER)
    assert get_selected_labels(app) == sorted([labels[150, 290], labels[60, 560]])
    app.click_pixel(1, 294, 152, SHIFT_MODIFIER)
    assert get_selected_labels(app) == [labels[60, 560]]


def test_wheel_zooms_all_panes_at_pointer(app):
    position = app.map_to_view(0, 400, 100)
    zoom = app.camera.zoom
    app.scroll_wheel(app.panes[0].view, position, 4)
    assert app.camera.zoom == pytest.approx(zoom * 1.25**4)
    assert all((app.map_to_view(index, 400, 100) - position).manhattanLength() <= 4 for index in range(3))
    app.press_shortcut("Ctrl+0")
    assert app.camera.zoom == zoom


@pytest.mark.parametrize("button", [Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton])
def test_drag_pans_without_selecting(app, button):
    initial_position = app.map_to_view(2, 300, 200)
    app.drag_mouse(app.panes[0].view, QPoint(100, 100), QPoint(140, 125), button)
    assert app.map_to_view(2, 300, 200) - initial_position == QPoint(40, 25)
    assert get_selected_labels(app) == []


@pytest.mark.parametrize("notch_count", [-3, 0, 5])
def test_pane_paints_every_pixel(app, notch_count):
    view = app.panes[0].view
    app.scroll_wheel(view, QPoint(37, 51), notch_count)
    screenshots = [QImage(view.size(), QImage.Format.Format_RGB32) for _ in range(2)]
    for screenshot, fill_colour in zip(screenshots, ("red", "blue"), strict=True):
        screenshot.fill(QColor(fill_colour))
        view.render(screenshot, renderFlags=view.RenderFlag.DrawChildren)
    assert screenshots[0] == screenshots[1]


def test_original_view_at_actual_size_matches_image_pixels(app):
    app.press_shortcut("Ctrl+1")
    app.press_shortcut("V")
    screenshot = app.grab_pane(0)
    viewport = app.camera.viewport
    x, y = int(viewport.x), int(viewport.y)
    assert np.array_equal(
        screenshot, app.state.image_state.image.pixels[y : y + viewport.height, x : x + viewport.width]
    )


def test_view_modes_differ_and_mean_view_uses_region_means(app):
    app.press_shortcut("Ctrl+1")
    screenshots = []
    for key in "1234":
        app.press_shortcut(f"Alt+{key}")
        screenshots.append(app.grab_pane(2))
    assert len({screenshot.tobytes() for screenshot in screenshots}) == 4
    mean_colours = app.state.comparison.panes[2].run.overlay.mean_colours
    assert {tuple(colour) for colour in screenshots[1].reshape(-1, 3)} <= {tuple(colour) for colour in mean_colours}


def test_keyboard_selects_region(app):
    app.press_shortcut("F6")
    for key in ("Shift+Right", "Shift+Down", "Return"):
        app.press_shortcut(key)
    assert app.state.comparison.active_pane is app.state.comparison.panes[2]
    assert app.state.comparison.selection.tolist() == [[301, 201]]


def test_pane_count_is_limited_to_one_through_nine(app):
    for _ in range(8):
        app.press_shortcut("Ctrl+T")
    assert len(app.panes) == 9
    assert all(app.window.pane_grid.rect().contains(pane.geometry()) for pane in app.panes)
    for _ in range(10):
        app.press_shortcut("Ctrl+W")
    assert len(app.panes) == 1


def test_presets_show_all_methods_then_three_levels(app):
    app.click_widget(app.window.toolbar.buttons["segment.methods"])
    app.wait_until_idle()
    assert [pane.run.result.method.name for pane in app.state.comparison.panes] == list(METHODS)[:9]
    app.click_pixel(list(METHODS).index("kmeans"), 10, 10)
    app.press_shortcut("Ctrl+U")
    app.wait_until_idle()
    assert app.region_counts == [20, 8, 3]


@pytest.mark.parametrize(("image_size", "expected_column_count"), [((100, 400), 3), ((400, 100), 1), ((300, 200), 2)])
def test_grid_column_count_follows_image_aspect_ratio(image_size, expected_column_count):
    assert compute_best_column_count(3, QSize(900, 800), QSize(*image_size)) == expected_column_count
