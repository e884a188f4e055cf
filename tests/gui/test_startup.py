"""Tests of the window's start-up."""

import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux selects its display through the environment")
@pytest.mark.parametrize(
    ("variables", "expected_cause"),
    [({}, "DISPLAY is not set"), ({"DISPLAY": "/absent/socket"}, "DISPLAY=/absent/socket")],
)
def test_window_without_a_usable_display_exits_with_the_cause(variables, expected_cause):
    display_variables = {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "XDG_SESSION_TYPE"}
    environment = {name: value for name, value in os.environ.items() if name not in display_variables} | variables
    process = subprocess.run(
        [sys.executable, "-m", "segstudio"], env=environment, capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 1
    assert f"There is no display for the window ({expected_cause})" in process.stderr


def test_window_is_built_without_slow_libraries_or_dialogs(tmp_path):
    slow_modules = {
        *("filelock", "llvmlite", "matplotlib", "numba", "onnxruntime", "psutil", "pyqtgraph", "roifile", "scipy"),
        *("shapely", "tifffile", "yaml", "segstudio.gui.exchange.task_dialog", "segstudio.gui.explain.page_types"),
        "segstudio.gui.figures.dialog",
    }
    script = (
        "import os, sys, segstudio.gui.app as app; from segstudio.gui.shell.main_window import MainWindow;"
        "application = app.QApplication(); window = MainWindow();"
        f"print(*{slow_modules} & set(sys.modules), flush=True); os._exit(0)"
    )
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "SEGSTUDIO_SETTINGS": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split() == []


def test_preloading_modules_on_a_thread_creates_no_qt_object():
    script = """
import gc, os, threading
from PySide6.QtCore import QObject
from segstudio.gui import app

application = app.QApplication()
thread = threading.Thread(target=app.preload_modules)
thread.start()
thread.join()
objects = [item for item in gc.get_objects() if issubclass(type(item), QObject)]
print("pyqtgraph" in app.sys.modules, [item for item in objects if item.thread() is not application.thread()])
app.sys.stdout.flush()
os._exit(0)
"""
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("True []\n", "")


def test_first_picture_is_painted_before_the_other_components_are_imported():
    script = """
import os, sys
from segstudio.gui import app, launcher
from segstudio.gui.canvas.view import CanvasView
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path

def list_modules(*_):
    print(*sys.modules, flush=True)
    os._exit(0)

launcher._LOAD_TIMEOUT_SECONDS = None
CanvasView._draw_frame = list_modules
app.run_window(get_sample_path(DEFAULT_SAMPLE))
"""
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split()
    gui_packages = {name.split(".")[2] for name in module_names if name.startswith("segstudio.gui.")}
    assert "canvas" in gui_packages
    assert gui_packages.isdisjoint({"annotate", "exchange", "measurements", "parameters", "plots", "results", "review"})
