"""Tests of the parameter panel and of the Regions, Runs and Inspector tables."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QAbstractButton, QAbstractSlider, QAbstractSpinBox, QComboBox, QLineEdit, QTableView

import segstudio
from segstudio.engine.pipeline.method import LEVELS
from segstudio.engine.registry.methods import METHODS
from segstudio.gui.parameters.fields import NumberField
from tests.driver import LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER, compute_default_region_counts


def test_regions_slider_recuts_during_drag(app):
    slider = app.fields["regions"].slider
    counts = []
    base_labels = app.state.comparison.active_pane.run.result.partition.base
    start = QPoint(7 + slider.value() * (slider.width() - 14) // slider.maximum(), slider.height() // 2)
    app.qtbot.mousePress(slider, LEFT_BUTTON, NO_MODIFIER, start)
    for dx in (20, 40, 60, 400):
        app.move_mouse(slider, start + QPoint(dx, 0), LEFT_BUTTON)
        assert app.state.comparison.active_pane.is_current
        counts.append(app.region_counts[1])
    app.qtbot.mouseRelease(slider, LEFT_BUTTON, NO_MODIFIER, start + QPoint(400, 0))
    assert counts == sorted(set(counts))
    assert np.shares_memory(app.state.comparison.active_pane.run.result.partition.base, base_labels)
    assert len(app.state.comparison.data.runs) == 4


def test_arrow_key_changes_slider_value(app):
    app.enter_text(app.fields["regions"].box, "2")
    app.fields["regions"].slider.setFocus()
    app.press_shortcut("Right")
    assert app.region_counts[1] == 3


def test_parameter_change_keeps_previous_result_until_rerun_finishes(app):
    app.select_item(app.window.parameter_panel.method_box, "Agglomerative")
    app.wait_until_idle()
    previous_run = app.state.comparison.active_pane.run
    app.select_item(app.fields["linkage"].box, "Complete")
    assert (app.state.comparison.active_pane.run, app.panes[1].detail_label.text()) == (previous_run, "updating…")
    app.wait_until_idle()
    assert np.array_equal(
        app.state.comparison.active_pane.run.result.labels,
        segstudio.segment(app.state.image_state.image, "agglomerative", linkage="complete").labels,
    )
    app.click_widget(app.fields["linkage"].reset_button)
    assert app.state.comparison.active_pane.run is previous_run


def test_features_field_keeps_at_least_one_feature(app):
    app.select_item(app.window.parameter_panel.method_box, "Agglomerative")
    options = app.fields["features"].option_actions
    options["texture"].trigger()
    assert app.state.comparison.active_pane.recipe.overrides == {"features": "lab+texture"}
    options["lab"].trigger()
    options["texture"].trigger()
    assert app.state.comparison.active_pane.recipe.overrides == {"features": "texture"}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_parameter_form_shows_all_parameters_with_help_and_fits_dock(app, method):
    panel = app.window.parameter_panel
    app.select_item(panel.method_box, method.title)
    app.click_widget(panel.advanced_button)
    app.wait_until_idle()
    assert set(app.fields) == set(method.parameters) - {"level", "channels"}
    for level in LEVELS:
        app.click_widget(panel.level_selector.buttons[level])
        pane = app.state.comparison.active_pane
        params = pane.run.result.params if pane.is_current else pane.recipe.resolve_params(app.state.image_state.image)
        field_values = {name: field.box.value() for name, field in app.fields.items() if isinstance(field, NumberField)}
        assert field_values == {name: getattr(params, name) or 0 for name in field_values}
    assert panel.widget().minimumSizeHint().width() <= panel.viewport().width()
    assert app.window.size().toTuple() == (1280, 720)
    control_types = (QAbstractButton, QAbstractSlider, QAbstractSpinBox, QComboBox, QTableView)
    controls = [
        control
        for control_type in control_types
        for control in app.window.findChildren(control_type)
        if control.isVisible() and not control.inherits("QScrollBar")
    ]
    assert [control for control in controls if not (control.toolTip() and control.accessibleName())] == []


def test_region_table_sorts_and_row_click_selects_and_reveals_region(app):
    app.click_pixel(0, 300, 200)
    app.press_shortcut("Ctrl+L")
    app.wait_until_idle()
    table, run = app.window.measurements_panel.table, app.state.comparison.active_pane.run
    header = table.horizontalHeader()
    app.qtbot.mouseClick(header.viewport(), LEFT_BUTTON, NO_MODIFIER, QPoint(header.sectionViewportPosition(1) + 20, 8))
    areas = np.bincount(run.result.labels.ravel())[1:]
    assert [table.model().index(row, 1).data() for row in range(len(areas))] == [f"{area:,}" for area in sorted(areas)]

    app.camera.zoom_by(30)
    table.scrollToTop()
    app.click_cell(table, 0)
    assert np.flatnonzero(app.state.comparison.data.compute_selection_flags(run)).tolist() == [areas.argmin() + 1]
    assert app.panes[0].view.rect().contains(app.map_to_view(0, *app.state.comparison.selection[0]))
    app.click_cell(table, 3, modifier=SHIFT_MODIFIER)
    assert app.state.comparison.data.compute_selection_flags(run).sum() == 4


def test_runs_table_renames_pins_shows_and_copies_run(app):
    runs_panel, run = app.window.results_panel.run_list, app.state.comparison.active_pane.run
    runs_panel.table.setFocus()
    app.press_shortcut("F2")
    app.enter_text(runs_panel.table.findChild(QLineEdit), "<b>best</b>")
    app.qtbot.waitUntil(lambda: app.panes[1].title_label.text() == "<b>best</b>")
    assert app.panes[1].title_label.textFormat() == Qt.TextFormat.PlainText
    assert "&lt;b&gt;" in app.panes[1].title_label.toolTip()

    actions = {action.iconText(): action for action in runs_panel.create_context_menu(run).actions()}
    actions["Pin"].trigger()
    actions["Show in"].menu().actions()[0].trigger()
    actions["Copy as Python"].trigger()
    assert run.is_pinned
    assert app.state.comparison.panes[0].run is run
    assert QGuiApplication.clipboard().text() == run.recipe.to_python_call(app.state.image_state.image)


def test_run_eviction_keeps_pinned_runs(app):
    pinned_run = app.state.comparison.active_pane.run
    pinned_run.is_pinned = True
    app.select_item(app.window.parameter_panel.method_box, "k-means")
    comparison = app.state.comparison.data
    for region_count in range(20, 80):
        comparison.display_run(
            app.state.comparison.panes[0],
            pinned_run.recut_for_recipe(pinned_run.recipe.replace_value("regions", region_count)),
        )
    assert len(comparison.runs) == 40
    assert pinned_run in comparison.runs


def test_number_field_applies_without_enter_and_accepts_decimal_comma(app):
    app.click_widget(app.window.parameter_panel.advanced_button)
    spin_box = app.fields["sigma"].box
    spin_box.setFocus()
    spin_box.selectAll()
    app.qtbot.keyClicks(spin_box, "1,5")
    app.wait_until_idle()
    assert app.state.comparison.active_pane.run.result.params.sigma == 1.5
    assert app.window.parameter_panel.advanced_button.text() == "Advanced (1 changed)"
    assert app.panes[1].title_label.text() == "Gestalt, balanced: blur 1.5"


def test_shortcuts_work_while_number_field_has_focus(app):
    app.enter_text(app.fields["regions"].box, "12")
    app.press_shortcut("Ctrl+U")
    assert app.region_counts == compute_default_region_counts()


def test_inspector_shows_unclipped_columns_and_active_pane(app):
    for _ in range(6):
        app.press_shortcut("Ctrl+T")
    app.click_pixel(6, 300, 200)
    app.wait_until_idle()
    table = app.window.results_panel.inspector.table
    assert table.viewport().rect().contains(table.visualRect(table.model().index(0, 6)))
    assert table.viewport().width() % table.columnWidth(0) < 9


def test_pinned_run_is_restored_when_its_image_reopens(app):
    run = app.state.comparison.active_pane.run
    run.is_pinned = True
    for sample, is_listed in (("Coins", False), ("Coffee", True)):
        app.window.open_controller.open_sample(sample)
        app.wait_until_idle()
        assert (run in app.state.comparison.data.runs) == is_listed
    assert app.state.comparison.active_pane.run is run


def test_model_field_selects_file_and_pane_reports_invalid_model(app, tmp_path):
    (tmp_path / "r&d.npz").write_text("not a model")
    app.click_widget(app.window.parameter_panel.advanced_button)
    app.click_widget(app.fields["model"].box)
    app.select_file(tmp_path / "r&d.npz")
    assert "r&d.npz. The file is damaged" in app.panes[1].error_label.text()
    assert app.fields["model"].box.text() == "r&&d.npz"
    app.click_widget(app.fields["model"].reset_button)
    assert app.state.comparison.active_pane.is_current
