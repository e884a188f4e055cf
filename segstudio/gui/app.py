"""The entry point of the desktop application, and its process-wide setup."""

import gc
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from importlib import import_module
from logging.handlers import RotatingFileHandler
from pathlib import Path

from PySide6.QtCore import QMessageLogContext, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from segstudio import paths
from segstudio.core.process_setup import configure_process
from segstudio.gui.project.path_loading import InitialLoad
from segstudio.gui.state.garbage_collector import GarbageCollector
from segstudio.gui.state.settings import WindowSettings

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
_COMPILATION_DELAY_SECONDS = 0.3
_PRELOAD_DELAY_MS = 300
_PRELOADED_MODULES = (
    "filelock",
    "numpy.ma",  # np.unique imports it on first use.
    "shapely",
    "tifffile",
    "urllib.request",  # Path.as_uri imports it on first use.
    "segstudio.gui.plots.canvas",
    "segstudio.gui.explain.page_types",
    "segstudio.gui.review.page",
    "segstudio.gui.exchange.batch_dialog",
    "segstudio.gui.exchange.import_dialog",
    "segstudio.gui.exchange.object_export_dialog",
    "segstudio.gui.figures.dialog",
    "segstudio.gui.playground.window",
    "segstudio.gui.search.tuning_dialog",
)
"""Each takes over 20 ms to import, and is first needed on the GUI thread. None may create a QObject at import."""


def run_window(image_path: Path | None) -> int:
    """Show the main window, run the Qt event loop, and return its exit status.

    The window opens `image_path`, or the previous session's image if that is None.
    """
    gc.disable()  # Until GarbageCollector takes over.
    configure_process(has_window=True)
    _configure_file_logging()
    settings = WindowSettings.load()
    initial_load = InitialLoad(settings, image_path)
    # Imported here, so that the image is decoded meanwhile.
    from segstudio.gui.launcher import launch_window
    from segstudio.gui.shell.main_window import MainWindow
    from segstudio.gui.widgets.error_dialog import show_error

    app = _create_application()
    app.setApplicationName("SegStudio")
    app.setDesktopFileName("segstudio")  # A Linux desktop finds the icon and the menu entry by this name.
    window = MainWindow(settings, is_deferred=True)

    def complete_start_up(initial_load: InitialLoad) -> None:
        # Not after the construction, which takes seconds while a run compiles its kernels in this process.
        threading.Timer(_COMPILATION_DELAY_SECONDS, _start_compiling_kernels).start()
        try:
            launch_window(window, initial_load)
        except BaseException:
            app.exit(1)
            raise
        GarbageCollector(app)
        sys.excepthook = lambda _, error, __: show_error(window, error)
        QTimer.singleShot(_PRELOAD_DELAY_MS, threading.Thread(target=preload_modules, name="segstudio-preload").start)

    QTimer.singleShot(0, partial(complete_start_up, initial_load))
    del initial_load  # It would keep the first image in memory until the process exits.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: QTimer.singleShot(0, app.closeAllWindows))
    app.aboutToQuit.connect(window.shut_down)
    return app.exec()


def _start_compiling_kernels() -> None:
    from segstudio.engine.registry.methods import DEFAULT_METHOD
    from segstudio.engine.runtime.background_compilation import start_background_compilation

    start_background_compilation(DEFAULT_METHOD)


def preload_modules() -> None:
    """Import what start-up omits, so that the GUI thread need not."""
    from segstudio.io.annotations.registry import list_annotation_suffixes

    for module_name in _PRELOADED_MODULES:
        import_module(module_name)
    list_annotation_suffixes()


def _create_application() -> QApplication:
    """Create the QApplication, or exit with status 1 and the cause where Qt would abort for lack of a display."""
    warnings: list[str] = []

    def on_message(severity: QtMsgType, _context: QMessageLogContext, message: str) -> None:
        if severity != QtMsgType.QtFatalMsg:
            warnings.append(message.strip())
            return
        variables = [f"{name}={os.environ[name]}" for name in _DISPLAY_VARIABLES if os.environ.get(name)]
        print(
            f"segstudio: There is no display for the window ({', '.join(variables) or 'DISPLAY is not set'}). "
            f"`segstudio run` works without one.\nQt reported: {(warnings or [message])[0]}",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)  # Qt aborts when this handler returns.

    previous_handler = qInstallMessageHandler(on_message)
    app = QApplication(sys.argv[:1])
    qInstallMessageHandler(previous_handler)
    for warning in warnings:
        print(warning, file=sys.stderr)
    return app


def _configure_file_logging() -> None:
    """Send the "segstudio" logger's records to a rotating log file."""
    with suppress(OSError):  # Without a writable directory, errors go to standard error.
        paths.get_log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(paths.get_log_path(), maxBytes=1_000_000, backupCount=1, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logging.getLogger("segstudio").addHandler(handler)
