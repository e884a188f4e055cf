"""Tests that a job which runs out of memory reports the error, releases its arrays and affects no other job."""

import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.tools import cutout_session, region_index_loader
from segstudio.gui.exchange import result_export_dialog
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.gui.state import image_state
from segstudio.services.batch import task_runner
from segstudio.services.images import loaded_image
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.monkey import image_directory

# Each allocation exceeds any address space, so the library raises its own out-of-memory error.
_FAILING_ALLOCATORS = {
    "numpy": lambda: np.empty(2**60, np.uint8),
    "opencv": lambda: cv2.resize(np.zeros((2, 2), np.uint8), (2**30, 2**30)),
}


class OutOfMemoryStub:
    """Replaces a step of a job, and calls `allocate` in the shared thread pool while it references an array."""

    def __init__(self, allocate):
        self._allocate = allocate
        self._array_refs = []

    def __call__(self, *arguments, **options):
        array = np.zeros(1000)
        self._array_refs.append(weakref.ref(array))
        RunContext(thread_count=2).map(lambda _: (array, self._allocate()), range(4))

    @property
    def has_released_arrays(self):
        """Whether reference counting alone freed the arrays, since the window defers garbage collection."""
        return bool(self._array_refs) and all(array_ref() is None for array_ref in self._array_refs)


@pytest.fixture(params=_FAILING_ALLOCATORS)
def out_of_memory_stub(request):
    return OutOfMemoryStub(_FAILING_ALLOCATORS[request.param])


@pytest.fixture
def app(launch, tmp_path, caplog):
    image_directory.create_test_files(tmp_path)
    app = launch(tmp_path / "images" / "colour.png")
    app.show_recipes(Recipe("watershed"))
    app.qtbot.waitUntil(lambda: not app.state.jobs.active_jobs, timeout=120_000)  # The warm-up runs every method.
    yield app
    assert not caplog.get_records("call"), "the out-of-memory error was logged as an unexpected error"


def dismiss_message_box(app):
    """Accept the visible message box, and return its text."""
    text = app.get_dialog().text()
    app.get_dialog().accept()
    app.activate_window()
    return text


def test_run_reports_memory_error_and_allows_retry(app, out_of_memory_stub, monkeypatch):
    cache = app.state.jobs.cache
    with monkeypatch.context() as patch:
        patch.setitem(ALL_METHODS.built_in, "kmeans", replace(ALL_METHODS["kmeans"], run=out_of_memory_stub))
        app.show_recipes(Recipe("slic"), Recipe("kmeans"))
    assert [pane.error_message for pane in app.state.comparison.panes] == [
        "",
        "kmeans ran out of memory. Set a lower resolution.",
    ]
    assert out_of_memory_stub.has_released_arrays
    assert app.state.jobs.cache is not cache
    app.click_widget(app.panes[1].retry_button)
    app.wait_until_idle()
    assert all(pane.is_current for pane in app.state.comparison.panes)


def test_open_reports_memory_error_and_keeps_current_image(app, out_of_memory_stub, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(loaded_image, "DisplayPyramid", out_of_memory_stub)
        app.window.open_controller.open_path(tmp_path / "images" / "tall.png")
        app.wait_until_idle()
    assert out_of_memory_stub.has_released_arrays
    assert dismiss_message_box(app).startswith("Opening tall.png: there is not enough memory.")
    assert app.state.image_state.image.name == "colour.png"
    assert app.state.comparison.active_pane.is_current
    app.window.open_controller.open_path(tmp_path / "images" / "tall.png")
    app.wait_until_idle()
    assert app.state.image_state.image.name == "tall.png"


def test_export_reports_memory_error_and_allows_retry(app, out_of_memory_stub, monkeypatch, tmp_path):
    app.press_shortcut("Ctrl+E")
    dialog = app.get_dialog(result_export_dialog.ResultExportDialog)
    with monkeypatch.context() as patch:
        patch.setattr(result_export_dialog, "export_result", out_of_memory_stub)
        app.enter_text(dialog.path_field, str(tmp_path / "mask.png"))
        app.wait_until_idle()
    assert dialog.error_label.text().startswith("Exporting: there is not enough memory.")
    assert out_of_memory_stub.has_released_arrays
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    assert (tmp_path / "mask.png").exists()


def test_cutout_reports_memory_error_and_allows_retry(app, out_of_memory_stub, monkeypatch):
    annotator = AnnotateDriver(app)
    annotator.press_shortcuts("C")
    with monkeypatch.context() as patch:
        patch.setattr(cutout_session, "apply_prompt_in_region", out_of_memory_stub)
        annotator.draw_stroke((3, 5), (32, 34))
        app.wait_until_idle()
    assert out_of_memory_stub.has_released_arrays
    assert dismiss_message_box(app).startswith("Smart select: there is not enough memory.")
    assert (annotator.masks, annotator.workspace.cutout_controller.prompts) == ([], [])
    annotator.draw_stroke((3, 5), (32, 34))
    app.wait_until_idle()
    assert [mask[19, 17] for mask in annotator.masks] == [True]


def test_regions_tool_reports_memory_error_and_allows_retry(app, out_of_memory_stub, monkeypatch):
    app.show_recipes(Recipe("slic"))
    annotator = AnnotateDriver(app)
    with monkeypatch.context() as patch:
        patch.setattr(region_index_loader, "RegionMaskIndex", out_of_memory_stub)
        annotator.press_shortcuts("S")
    assert out_of_memory_stub.has_released_arrays
    assert dismiss_message_box(app).startswith("There is not enough memory.")
    assert "click to try again" in annotator.workspace.options_bar.status_label.text()
    for _ in range(2):
        annotator.draw_stroke((17, 19))
        app.wait_until_idle()
    assert [mask[19, 17] for mask in annotator.masks] == [True]
    assert "try again" not in annotator.workspace.options_bar.status_label.text()


def test_display_settings_revert_after_memory_error(app, out_of_memory_stub, monkeypatch):
    original_display = app.state.image_state.display
    monkeypatch.setattr(image_state, "DisplayPyramid", out_of_memory_stub)
    app.state.image_state.set_display(original_display._replace(channel_visibility=(True, False, False)))
    app.wait_until_idle()
    assert dismiss_message_box(app).startswith("There is not enough memory.")
    assert app.state.image_state.display == app.state.image_state.pyramid.display == original_display


def test_batch_continues_after_memory_error_in_one_image(app, out_of_memory_stub, monkeypatch, tmp_path):
    stage_result = task_runner.stage_result
    monkeypatch.setattr(
        task_runner,
        "stage_result",
        lambda result, *arguments: (
            out_of_memory_stub() if result.image.name == "tall.png" else stage_result(result, *arguments)
        ),
    )
    app.press_shortcut("Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    app.enter_text(dialog.output_field, str(tmp_path / "out"))
    app.wait_until_idle()
    assert "tall.png: there is not enough memory." in dialog.details_box.toPlainText()
    assert len(list(tmp_path.glob("out/*.png"))) == 12  # Nine images, and the three planes of a stack.
