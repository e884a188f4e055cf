"""The order of start-up: the first picture, and then the rest of the window."""

import time
from concurrent.futures import wait

from PySide6.QtCore import QEventLoop
from PySide6.QtWidgets import QApplication

from segstudio.gui.project.path_loading import InitialLoad
from segstudio.gui.shell.main_window import MainWindow
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.images.loaded_image import LoadedImage

_LOAD_TIMEOUT_SECONDS = 0.15
"""Construction would compete with the load for the GIL, so it waits this long for the image."""
_EXPOSE_TIMEOUT_SECONDS = 0.25
_EXPOSE_POLL_SECONDS = 0.002


def launch_window(window: MainWindow, initial_load: InitialLoad) -> None:
    """Complete the construction of `window`, open the result of `initial_load` in it, and show it.

    If the frame can display the image in its final layout, the window is shown first. It then repaints between the
    slices, while Qt queues user input until this function has returned.
    """
    has_previewed = False
    if can_preview := window.settings.workspace == WorkspaceMode.COMPARE:
        wait([initial_load.future], _LOAD_TIMEOUT_SECONDS)
    while not window.is_constructed:
        if can_preview and not has_previewed and (loaded_image := _find_previewable_image(initial_load)):
            has_previewed = True
            _show_preview(window, loaded_image)
        window.construct_slice()
        if has_previewed and not window.is_constructed:
            _process_events_except_input()
    if has_previewed and window.isHidden():
        return  # It was closed meanwhile.
    window.open_controller.open_initial_path(initial_load)
    window.show()


def _find_previewable_image(initial_load: InitialLoad) -> LoadedImage | None:
    """Return the loaded image, unless it is not ready, or needs the filmstrip or a bar, which would move the panes."""
    result = initial_load.get_result()
    if result is None or result.error or result.scope.is_recursive:
        return None
    loaded_image = result.loaded_image
    return loaded_image if loaded_image and not (loaded_image.slide or loaded_image.header) else None


def _show_preview(window: MainWindow, loaded_image: LoadedImage) -> None:
    """Show `window` with `loaded_image`, wait until it is painted, and start the panes' runs."""
    window.state.image_state.preview_image(loaded_image)
    window.show()
    deadline = time.monotonic() + _EXPOSE_TIMEOUT_SECONDS
    _process_events_except_input()
    while not window.windowHandle().isExposed() and time.monotonic() < deadline:
        time.sleep(_EXPOSE_POLL_SECONDS)
        _process_events_except_input()
    window.state.comparison.retry_runs()


def _process_events_except_input() -> None:
    QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
