"""The example plug-in in the window, and the window after it is uninstalled."""

import numpy as np

import segstudio
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.gui.exchange.import_dialog import ImportDialog
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.services.runs.recipe import Recipe
from tests.plugins.test_missing_method import compute_run, pin_run


def test_window_runs_explains_and_exports_with_the_plugins(example, launch, image_path):
    app = launch(image_path)
    app.show_recipes(Recipe("slic"))
    app.select_item(app.window.parameter_panel.method_box, "Intensity bands")
    app.enter_text(app.fields["band_count"].box, "6")
    app.wait_until_idle()
    assert app.region_counts == [6]
    assert app.open_explain_page("Feature space").explanation is not None

    app.press_shortcut("Ctrl+E")
    app.click_widget(app.find_dialog_button(ResultExportDialog, "objects"))
    dialog = app.get_dialog(ObjectExportDialog)
    app.select_item(dialog.format_box, "NumPy masks")
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    masks = np.load(dialog.output_field.path / "a.npz")["masks"]
    assert np.array_equal(masks.argmax(axis=0) + 1, segstudio.segment(image_path, "bands", band_count=6).labels)
    dialog.close()

    app.window.action_registry["file.import"].trigger()
    assert app.get_dialog(ImportDialog).format_box.findData("npz") > 0
    app.get_dialog(ImportDialog).close()
    app.window.action_registry["segment.batch"].trigger()
    assert app.get_dialog(BatchDialog).format_checkboxes["npz"].text() == "NumPy masks"


def test_window_shows_a_pinned_run_and_drops_the_pane_of_a_missing_method(uninstall_example, launch, image_path):
    original = pin_run(image_path, compute_run(image_path, Recipe("bands", {"band_count": 5})))
    app = launch(image_path)
    app.show_recipes(Recipe("bands"), Recipe("slic"))
    app.window.close()
    uninstall_example()

    app = launch(image_path)
    comparison = app.state.comparison
    assert [pane.recipe for pane in comparison.panes] == [Recipe("slic")]
    [pinned] = [run for run in comparison.data.runs if run.is_pinned]
    app.show_recipes(pinned.recipe)
    assert np.array_equal(comparison.active_pane.run.result.labels, original.result.labels)
    assert (app.window.parameter_panel.method_box.currentIndex(), app.fields) == (-1, {})
    assert app.open_explain_page("Feature space").explanation is not None
    app.show_recipes(pinned.recipe.replace_level("over"))
    assert "'bands' is not installed" in comparison.active_pane.error_message
