"""The main workflow: open an image, compare three levels, inspect a region and export the labels."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from PySide6.QtWidgets import QDialogButtonBox, QFileDialog, QLineEdit

import segstudio
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.io.images.sample_images import get_sample_path


def test_window_opens_compares_inspects_and_exports(app, tmp_path):
    # Open a copy, since QFileDialog may reject a path through a hidden directory such as .venv.
    path = Path(shutil.copy(get_sample_path("Astronaut"), tmp_path))
    app.press_shortcut("Ctrl+O")
    dialog = app.get_dialog(QFileDialog)
    app.qtbot.waitUntil(dialog.isActiveWindow)
    # Insert the path at once: after rapid key events, QFileDialog leaves a parent directory selected.
    dialog.findChild(QLineEdit, "fileNameEdit").insert(str(path))
    button = dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Open)
    app.qtbot.waitUntil(lambda: button.isEnabled() and dialog.selectedFiles() == [path.as_posix()])
    with app.qtbot.waitSignal(dialog.fileSelected):
        app.click_widget(button)
    app.wait_until_idle()
    app.activate_window()
    assert app.window.windowTitle() == "astronaut.png – SegStudio"

    # The three panes match the Python API.
    expected = [segstudio.segment(path, level=level) for level in ("over", "balanced", "under")]
    assert [pane.detail_label.text() for pane in app.panes] == [f"{result.count} regions" for result in expected]

    # The inspector measures the clicked region in every pane.
    app.click_pixel(1, 150, 350)
    app.wait_until_idle()
    x, y = app.state.comparison.selection[0]
    assert abs(x - 150) + abs(y - 350) <= 4
    masks = [result.labels == result.labels[y, x] for result in expected]
    inspector = app.window.results_panel.inspector
    assert [inspector.model.index(1, pane).data() for pane in range(3)] == [f"{mask.sum():,}" for mask in masks]
    assert inspector.detail_box.histogram_plot.histograms.counts.sum(axis=1).tolist() == [masks[1].sum()] * 3

    # The export holds the labels of the active pane.
    app.press_shortcut("Ctrl+E")
    app.enter_text(app.get_dialog(ResultExportDialog).path_field, str(tmp_path / "mask.png"))
    app.wait_until_idle()
    assert np.array_equal(Image.open(tmp_path / "mask.png"), expected[1].labels)
    assert "mask.png" in app.window.status_bar.message_label.text()
