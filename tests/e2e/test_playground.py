"""Help > Playground, through the window."""

import csv
from xml.dom import minidom

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QMenu

from segstudio.engine.playground.algorithms import ALGORITHMS
from tests.driver import LEFT_BUTTON, NO_MODIFIER


@pytest.fixture
def app(launch, tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "blank.png")
    return launch(tmp_path / "blank.png")


def right_click(plot, x, y):
    position = plot.map_to_position(x, y).toPoint()
    QApplication.sendEvent(
        plot, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, plot.mapToGlobal(position))
    )


def test_playground_edits_points_and_undoes(app):
    assert app.window.playground.window is None
    app.window.action_registry["help.playground"].trigger()
    app.wait_until_idle()
    window = app.window.playground.window
    left, right = window.panels
    plot = left.point_plot
    assert left.summary_label.text() == "210 points in 3 clusters · adjusted Rand index 1.00"
    assert not window.undo_button.isEnabled()

    app.click_widget(window.clear_button)
    app.click_chart(plot, 30, 40)
    assert window.point_set.points == pytest.approx(np.array([(30, 40)]), abs=0.5)
    assert right.summary_label.text() == "1 point in 1 cluster"

    start = plot.map_to_position(90, 60).toPoint()
    app.qtbot.mousePress(plot, LEFT_BUTTON, NO_MODIFIER, start)
    for dx in (2, 12, 24):
        app.move_mouse(plot, start + QPoint(dx, 0), LEFT_BUTTON)
    app.qtbot.mouseRelease(plot, LEFT_BUTTON, NO_MODIFIER, start + QPoint(24, 0))
    right_click(right.point_plot, 30, 40)
    app.wait_until_idle()
    assert len(left.result.point_set.points) == 3
    assert window.point_set.points[:, 0].min() > 80
    assert not window.findChildren(QMenu)

    for expected_count in (4, 1, 0, 210):
        app.click_widget(window.undo_button)
        assert len(window.point_set.points) == expected_count
    assert window.data_set_box.currentText() == "Blobs"
    points = window.point_set.points
    app.click_widget(window.sample_button)
    assert not np.array_equal(window.point_set.points, points)


def test_playground_controls_update_results(app, qtlog):
    window = app.window.playground.open_playground("outliers", "mincut")
    app.wait_until_idle()
    left, right = window.panels
    assert np.bincount(left.result.clustering.labels)[1:].min() == 1
    assert right.result.adjusted_rand_index > 0.9
    app.select_item(left.fields["criterion"].box, "Ncut")
    app.wait_until_idle()
    assert np.array_equal(left.result.clustering.labels, right.result.clustering.labels)

    app.window.playground.open_playground("unequal_blobs", "kmeans")
    app.wait_until_idle()
    left.iteration_field.box.setValue(0)
    displayed_labels = [row[3] for row in left.point_plot.get_data_rows()[1:]]
    assert displayed_labels == left.result.clustering.iterations[0].labels.tolist()
    assert displayed_labels != left.result.clustering.labels.tolist()

    app.select_item(left.algorithm_box, "Mean shift")
    app.wait_until_idle()
    plot, trajectory = left.point_plot, left.result.clustering.mode_search.trajectories[0]
    plot.handle_hover(plot.map_to_position(*trajectory[0]))
    assert plot.create_overlay_marks()[-1].points[: len(trajectory)] == pytest.approx(plot.to_fractions(*trajectory.T))

    app.select_item(left.algorithm_box, "Agglomerative")
    app.wait_until_idle()
    left.dendrogram_plot.navigator.zoom_by(2)
    app.qtbot.keyClick(left.dendrogram_plot, Qt.Key.Key_Down)
    app.wait_until_idle()
    assert left.fields["regions"].box.value() == left.result.clustering.cluster_count == 4
    assert left.dendrogram_plot.navigator.is_zoomed

    left.fields["regions"].slider.setFocus()
    window.focusNextChild()
    assert window.focusWidget() is left.fields["linkage"].box
    assert not [record.message for record in qtlog.records if "setTabOrder" in record.message]


def test_playground_draws_every_algorithm_on_zero_to_two_points(app):
    window = app.window.playground.open_playground("empty", "kmeans")
    panel = window.panels[0]
    for point_count in range(3):
        for algorithm in ALGORITHMS.values():
            app.select_item(panel.algorithm_box, algorithm.title)
            app.wait_until_idle()
            window.grab()
            assert len(panel.result.clustering.labels) == point_count
        app.click_chart(panel.point_plot, 20 + 50 * point_count, 50)


def test_point_plot_keeps_equal_aspect_and_exports(app, tmp_path, monkeypatch):
    window = app.window.playground.open_playground("rings", "spectral")
    plot = window.panels[0].point_plot
    for size in ((900, 700), (1200, 560)):
        window.resize(*size)
        app.wait_until_idle()
        offset = plot.map_to_position(90, 30) - plot.map_to_position(50, 70)
        assert offset.x() == pytest.approx(offset.y(), rel=0.01)

    right_click(plot, 135, 3)
    menu = plot.findChild(QMenu)
    actions = {action.text(): action for action in menu.actions()}
    for name, text in (("a.png", "&Export image…"), ("a.svg", "&Export image…"), ("a.csv", "Export &data…")):
        monkeypatch.setattr(
            "segstudio.gui.plots.menu.show_save_dialog", lambda *arguments, name=name: arguments[-1](tmp_path / name)
        )
        actions[text].trigger()
    menu.close()
    with Image.open(tmp_path / "a.png") as image:
        assert image.width == 2 * plot.width()
    assert "Laplacian: symmetric" in minidom.parse(str(tmp_path / "a.svg")).toxml()
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [float(row["x"]) for row in rows] == window.point_set.points[:, 0].tolist()
    assert all(row["group"] == row["cluster"] for row in rows)


def test_playground_shortcut_opens_figure_with_method_data_set_and_parameters(app, tmp_path):
    window = app.window.playground.open_playground("chains", "agglomerative")
    app.wait_until_idle()
    app.qtbot.waitUntil(window.isActiveWindow)
    app.press_shortcut("Ctrl+Shift+E")
    dialog = app.window.playground.figure_dialog
    app.qtbot.waitUntil(dialog.isVisible)
    app.wait_until_idle()
    captions = [source.caption.text.splitlines() for source in dialog.panel_list.list_checked_sources()]
    assert [lines[0] for lines in captions] == [
        "Agglomerative on Chains: Linkage Single",
        "Agglomerative on Chains: Linkage Complete",
    ]
    assert captions[0][2:] == ["Adjusted Rand index 1.00"]
    app.click_widget(dialog.save_button)
    app.select_file(tmp_path / "figure.svg")
    assert captions[1][2] in (tmp_path / "figure.svg").read_text(encoding="utf-8")
