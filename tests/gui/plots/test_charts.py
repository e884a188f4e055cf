"""Zoom, pan, Copy and Export, driven by mouse and key events."""

import csv
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMenu, QMessageBox

from segstudio.engine.measure.histograms import ChannelHistograms, IntensityHistogram
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.bars import BarChart
from segstudio.gui.plots.histogram import HistogramPlot
from segstudio.gui.plots.legend import ColourBar
from segstudio.gui.plots.levels import LevelsPlot
from segstudio.gui.plots.scatter import ScatterOverlay, ScatterPlot
from segstudio.gui.widgets import theme

LEFT, CONTROL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
VALUES = np.arange(1.0, 11.0)


@pytest.fixture
def bars(show_plot):
    plot = BarChart("Test bars", "Help.")
    plot.show_values(VALUES, Axis("<b>height</b> &", 0, 10), "=title")
    return show_plot(plot)


def send_wheel(plot, position, notch_count, modifier=CONTROL):
    """Send a wheel event to `plot`, and return whether it was accepted instead of left to the panel."""
    positions = (position, plot.mapToGlobal(position))
    angle = QPoint(0, 120 * notch_count)
    buttons, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(plot, event := QWheelEvent(*positions, QPoint(), angle, buttons, modifier, phase, False))
    return event.isAccepted()


def drag_mouse(plot, start, stop):
    QTest.mousePress(plot, LEFT, pos=start.toPoint())
    QTest.mouseMove(plot, stop.toPoint())
    QTest.mouseRelease(plot, LEFT, pos=stop.toPoint())


def get_drawn_colour(plot, x, y):
    QApplication.processEvents()
    return plot.grab().toImage().pixelColor(plot.map_to_position(x, y).toPoint())


def trigger_menu_item(plot, mnemonic):
    QTest.keyClick(plot, Qt.Key.Key_F10, Qt.KeyboardModifier.ShiftModifier)
    [menu] = [menu for menu in plot.findChildren(QMenu) if menu.isVisible()]
    QTest.keyClick(menu, mnemonic)


def export_plot(plot, mnemonic, path):
    trigger_menu_item(plot, mnemonic)
    [dialog] = [dialog for dialog in plot.window().findChildren(QFileDialog) if dialog.isVisible()]
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
    dialog.accept()


def test_chart_ignores_wheel_without_modifier(bars):
    assert not send_wheel(bars, bars.map_to_position(5, 5), 3, Qt.KeyboardModifier.NoModifier)
    assert not bars.navigator.is_zoomed


def test_ctrl_wheel_zooms_about_the_pointer(bars):
    position = bars.map_to_position(2.5, 5)
    bars.set_current_index(3)
    assert send_wheel(bars, position, 6)
    assert bars.map_to_values(position) == pytest.approx((2.5, 5))
    assert bars.map_to_position(3.5, 5).x() - position.x() == pytest.approx(1.25**6 * bars.plot_rect.width() / 10)
    assert get_drawn_colour(bars, 3.5, 2) == QColor(theme.colours.accent)


def test_zoomed_chart_pans_on_drag_and_selects_on_click(bars, qtbot):
    selected = []
    bars.bar_selected.connect(selected.append)
    send_wheel(bars, bars.map_to_position(5, 5), 4)
    start, stop = bars.map_to_position(5.5, 5), bars.map_to_position(4.5, 5)
    drag_mouse(bars, start, stop)
    assert bars.map_to_values(stop)[0] == pytest.approx(5.5, abs=0.02)
    QTest.mouseClick(bars, LEFT, pos=bars.map_to_position(6.5, 1).toPoint())
    qtbot.waitUntil(lambda: bool(selected))
    assert selected == [6]


@pytest.mark.parametrize(
    "reset_zoom",
    [
        lambda plot: QTest.mouseDClick(plot, LEFT),
        lambda plot: QTest.keyClick(plot, Qt.Key.Key_Home),
        lambda plot: QTest.mouseClick(plot.navigator.reset_button, LEFT),
        lambda plot: trigger_menu_item(plot, "r"),
    ],
    ids=["double-click", "key", "button", "menu"],
)
def test_reset_shows_the_whole_chart(bars, reset_zoom):
    initial_position = bars.map_to_position(1, 1)
    QTest.keyClick(bars, Qt.Key.Key_Plus)
    assert bars.map_to_position(1, 1) != initial_position
    assert bars.navigator.reset_button.isVisible()
    reset_zoom(bars)
    assert bars.map_to_position(1, 1) == initial_position
    assert not bars.navigator.reset_button.isVisible()


def test_zoom_is_preserved_on_highlight_and_theme_and_reset_on_new_data(bars):
    QTest.keyClick(bars, Qt.Key.Key_Plus)
    bars.show_values(VALUES.copy(), bars.y_axis, "title")
    bars.set_current_index(2)
    for scheme in ("dark", "light"):
        theme.ThemeController(scheme, bars)
        assert get_drawn_colour(bars, 4.5, 9) == QColor(theme.colours.field)
    assert bars.navigator.is_zoomed
    bars.show_values(VALUES[::-1], bars.y_axis, "title")
    assert not bars.navigator.is_zoomed


def test_zoomed_levels_plot_drags_a_handle_without_panning(show_plot):
    plot, ranges = LevelsPlot(), []
    plot.show_levels(IntensityHistogram(np.arange(64), 0, 255), 100, 140)
    show_plot(plot).range_dragged.connect(lambda *display_range: ranges.append(display_range))
    send_wheel(plot, plot.map_to_position(120, 0.5), 6)
    visible_rect = plot.visible_rect
    drag_mouse(plot, QPointF(plot.map_to_x(140), 100), QPointF(plot.map_to_x(130), 100))
    assert (ranges[-1], plot.visible_rect) == (pytest.approx((100, 130), abs=0.2), visible_rect)


def test_scatter_shares_brushes_and_keeps_zoom_when_recoloured(show_plot):
    random = np.random.default_rng(0)
    plot = ScatterPlot()
    axes = (Axis("x"), Axis("y"))
    points = random.random((3000, 2))
    colours = np.full((3000, 4), 230, np.uint8)
    plot.show_points(points, colours, axes, ScatterOverlay())
    QTest.keyClick(show_plot(plot), Qt.Key.Key_Plus)
    plot.show_points(
        points, np.column_stack([random.integers(0, 256, (3000, 3)), colours[:, 3]]), axes, ScatterOverlay()
    )
    QApplication.processEvents()
    [brushes] = [
        item.data["brush"] for item in plot.canvas.items() if len(getattr(item, "opts", ())) and len(item.data)
    ]
    assert len(brushes) == 3000
    assert plot.navigator.is_zoomed
    assert len(set(map(id, brushes))) <= 512


def test_copy_and_png_export_match_the_chart(bars, tmp_path):
    x, y = (2 * bars.map_to_position(8.5, 4)).toPoint().toTuple()
    QTest.keyClick(bars, Qt.Key.Key_C, CONTROL)
    copied = QApplication.clipboard().image()
    QApplication.clipboard().clear()
    export_plot(bars, "e", tmp_path / "plot")
    with Image.open(tmp_path / "plot.png") as exported:
        assert exported.size == copied.size().toTuple() == (800, 600)
        assert QColor(*exported.getpixel((x, y))) == copied.pixelColor(x, y) == QColor(theme.colours.disabled)


def test_svg_export_shows_markup_in_titles_as_text(bars, tmp_path):
    export_plot(bars, "e", tmp_path / "plot.svg")
    texts = [element.text.strip() for element in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")]
    assert {"<b>height</b> &", "=title", "10"} <= set(texts)


def test_svg_export_writes_lines_in_widget_coordinates(show_plot, tmp_path):
    plot = ScatterPlot()
    trajectory = np.array([(0.25, 0.5), (0.75, 0.125)])
    plot.show_points(trajectory, np.full((2, 4), 255, np.uint8), (Axis(), Axis()), ScatterOverlay((trajectory,)))
    export_plot(show_plot(plot), "e", tmp_path / "plot.svg")
    shapes = ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}g/*[@vector-effect='non-scaling-stroke']")
    pairs = re.findall(r"([\d.]+),([\d.]+)", " ".join(shape.get("d") or shape.get("points", "") for shape in shapes))
    distances = np.hypot(*(np.array(pairs, float) - plot.map_to_position(0.75, 0.125).toTuple()).T)
    assert distances.min() < 0.1


def test_csv_export_escapes_formulas_in_channel_names(show_plot, tmp_path):
    plot = HistogramPlot()
    plot.show_histograms(ChannelHistograms(("=1+1", "µ, b"), np.array([[1, 2, 3], [4, 5, 6]]), -4, 7, 4))
    export_plot(show_plot(plot), "d", tmp_path / "plot.csv")
    header, *rows = csv.reader((tmp_path / "plot.csv").read_text("utf-8-sig").splitlines())
    assert header == ["bin start", "'=1+1", "µ, b"]
    assert np.array(rows, float).tolist() == [[-4, 1, 4], [0, 2, 5], [4, 3, 6]]


def test_svg_export_has_legend_and_colour_bar_as_text(show_plot, tmp_path):
    plot = HistogramPlot()
    plot.colour_bar = ColourBar(Axis("<weight>", 0, 1), np.array([(0, 0, 0, 255), (255, 0, 0, 255)], np.uint8))
    plot.show_histograms(ChannelHistograms(("<b>DAPI", "red"), np.array([[1, 2, 3], [4, 5, 6]]), -4, 7, 4))
    export_plot(show_plot(plot), "e", tmp_path / "plot.svg")
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()}
    assert {"<b>DAPI", "red", "<weight>", "0.5", "pixels"} <= texts


def test_export_reports_unsupported_suffix(bars, tmp_path):
    export_plot(bars, "e", tmp_path / "plot.jpg")
    assert "plot.jpg: the file name must end in .png or .svg" in bars.window().findChild(QMessageBox).text()
    assert list(tmp_path.iterdir()) == []


def test_showing_the_window_does_not_import_pyqtgraph():
    script = """
import os, sys
from PySide6.QtWidgets import QApplication
from segstudio.gui.shell import main_window

application = QApplication([])
window = main_window.MainWindow()
window.show()
application.processEvents()
print(window.grab().isNull(), "segstudio.gui.plots.chart" in sys.modules, "pyqtgraph" in sys.modules, flush=True)
os._exit(0)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert process.stdout.split() == ["False", "True", "False"], process.stderr
