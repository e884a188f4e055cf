"""Model downloads in the window, from a local server."""

from dataclasses import replace

import pytest
from PIL import Image
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMessageBox

import segstudio
from segstudio.engine.pretrained.model_spec import ModelState
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.gui.downloads.model_download import request_model, request_models
from segstudio.gui.downloads.models_dialog import ModelsDialog
from tests.driver import TIMEOUT_MS
from tests.hub_server import WEIGHTS_NAME, describe_files
from tests.sample_images import create_disc_image

PIXELS, TRUTH = create_disc_image(240, 360)


@pytest.fixture
def app(hub, launch, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "discs.png")
    return launch(tmp_path / "discs.png", cutout_backend=None)


def request_sam(app):
    """Request the model, and return the list to which the callbacks append."""
    calls = []
    request_model(SAM_MODEL, app.state, app.window, lambda: calls.append("ready"), lambda: calls.append("unavailable"))
    return calls


def click_answer(app, text):
    app.click_widget(next(button for button in app.get_dialog().buttons() if text in button.text()))


def test_request_models_asks_once_for_all_and_downloads_only_with_consent(hub, app):
    models, calls = (SAM_MODEL, replace(SAM_MODEL, name="Second", revision="f" * 40)), []
    for answer in ("Cancel", "Download"):
        request_models(models, "Suggest", app.state, app.window, lambda: calls.append("ready"))
        assert all(text in app.get_dialog().text() for text in ("2 models", SAM_MODEL.name, "Second"))
        assert (calls, hub.weights_offsets) == ([], [])
        click_answer(app, answer)
        app.wait_until_idle()
    assert calls == ["ready"]
    assert all(model.is_downloaded() for model in models)


def test_pane_asks_consent_before_download_and_then_runs(model_directory, hub, app, monkeypatch):
    hub.contents = {name: (model_directory / name).read_bytes() for name in hub.contents}
    monkeypatch.setitem(vars(SAM_MODEL), "files", describe_files(hub.contents))
    app.select_item(app.window.parameter_panel.method_box, "Segment Anything")
    app.enter_text(app.fields["regions"].box, "7")
    app.wait_until_idle()
    pane = app.panes[app.state.comparison.panes.index(app.state.comparison.active_pane)]
    assert pane.error_label.text() == SAM_MODEL.not_downloaded_message
    app.click_widget(pane.download_button)
    assert "156 MB" in app.get_dialog().text()
    assert "Apache 2.0" in app.get_dialog().text()
    click_answer(app, "Download")
    assert app.window.status_bar.activity_label.text() == "Downloading the model…"
    calls = request_sam(app)
    app.wait_until_idle()
    assert (calls, request_sam(app), hub.weights_offsets) == (["ready"], ["ready"], [0])
    assert not pane.error_label.isVisible()
    assert segstudio.score(app.state.comparison.active_pane.run.result, TRUTH + 1).covering > 0.9
    app.activate_window()
    assert app.open_explain_page("Dendrogram")


def test_request_model_is_unavailable_if_declined_offline_or_cancelled(hub, app, qtbot):
    calls = request_sam(app)
    click_answer(app, "Cancel")
    assert (calls, hub.requests) == (["unavailable"], [])

    hub.max_response_bytes, calls = 0, request_sam(app)
    click_answer(app, "Download")
    app.wait_until_idle()
    assert calls == ["unavailable"]
    assert "offline" in app.get_dialog().text()
    assert "built-in methods" in app.get_dialog().text()
    app.get_dialog().accept()

    hub.max_response_bytes, hub.stall_offset, calls = None, 500_000, request_sam(app)
    click_answer(app, "Download")
    qtbot.waitUntil(lambda: app.window.status_bar.progress_bar.value() == 50, timeout=TIMEOUT_MS)
    app.click_widget(app.window.status_bar.cancel_button)
    assert calls == ["unavailable"]


def test_request_model_verifies_in_background_and_replaces_damaged_file(hub, app):
    SAM_MODEL.pinned_directory.mkdir(parents=True)
    for name, content in (hub.contents | {WEIGHTS_NAME: bytes(1_000_000)}).items():
        (SAM_MODEL.pinned_directory / name).write_bytes(content)
    calls = request_sam(app)
    assert app.window.status_bar.activity_label.text() == "Verifying the model…"
    app.wait_until_idle()
    assert (calls, "is damaged" in app.get_dialog().text()) == ([], True)
    click_answer(app, "Download")
    app.wait_until_idle()
    assert (calls, hub.requests) == (["ready"], [(WEIGHTS_NAME, 0)])


def test_models_dialog_downloads_cancels_resumes_and_removes(hub, app, qtbot):
    hub.stall_offset = 500_000
    next(action for action in app.window.findChildren(QAction) if action.text() == "&Models…").trigger()
    row = app.get_dialog(ModelsDialog).rows["sam"]
    assert row.state_label.text() == "Not downloaded"
    app.click_widget(row.download_button)
    qtbot.waitUntil(lambda: row.progress_bar.value() == 50, timeout=TIMEOUT_MS)
    app.click_widget(row.cancel_button)
    assert (row.state_label.text(), row.download_button.text()) == ("Partly downloaded", "Resume")
    hub.stall_offset = None
    app.click_widget(row.download_button)
    app.wait_until_idle()
    assert (row.state_label.text(), hub.weights_offsets[1] > 490_000) == ("Downloaded", True)
    backend_box = app.window.workspace.options_bar.cutout_backend_box
    assert backend_box.currentData() == "sam"
    app.click_widget(row.remove_button)
    app.click_widget(next(button for button in app.get_dialog(QMessageBox).buttons() if button.text() == "Remove"))
    app.wait_until_idle()
    assert (row.state_label.text(), SAM_MODEL.get_state()) == ("Not downloaded", ModelState.MISSING)
    assert backend_box.currentData() == "grabcut"
    app.get_dialog(ModelsDialog).reject()
