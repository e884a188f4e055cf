"""Process times: the window's first paint against pyqtgraph's, and `segstudio run` against a scikit-image script."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.data import list_bsds_images
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path

_WARM_REPEAT_COUNT, _COLD_REPEAT_COUNT = 7, 3
# The two GUI scripts print a timestamp when they first paint, and exit.
_SEGSTUDIO_SCRIPT = """
import gc, os, sys, time
from segstudio.__main__ import run_program
sys.argv = ["segstudio", sys.argv[1]]
def exit_on_paint(frame, event, _):
    view = frame.f_locals.get("self") if event == "call" and frame.f_code.co_name == "_draw_frame" else None
    if view and view._state.image_state.pyramid and (view._pane.run or {milestone} == "image"):
        print(time.time(), flush=True)
        os._exit(0)
gc.disable()
import segstudio.gui, PySide6.QtWidgets as widgets  # The application's own import order.
run = widgets.QApplication.exec
widgets.QApplication.exec = lambda _: (sys.setprofile(exit_on_paint), run())
run_program()
"""
_PYQTGRAPH_SCRIPT = """
import os, sys, time
import numpy, pyqtgraph
from PIL import Image
app = pyqtgraph.mkQApp()
view = pyqtgraph.image(numpy.asarray(Image.open(sys.argv[1])).swapaxes(0, 1))
view.repaint(); app.processEvents()
print(time.time(), flush=True)
os._exit(0)
"""
_SKIMAGE_SCRIPT = """
import sys
from skimage import io, segmentation
labels = segmentation.felzenszwalb(io.imread(sys.argv[1]), 300, 0.8, 50)
io.imsave(sys.argv[2] + "/labels.png", labels.astype("uint16"), check_contrast=False)
"""


def _measure_process(command, is_cold=False):
    """Return the seconds until `command` exits, or until the timestamp that it prints.

    "OUT" in an argument is replaced by a temporary directory. With `is_cold`, the kernel cache is empty. Bytecode is
    cached, as pip does when it installs: without that, imports take three times as long.
    """
    with tempfile.TemporaryDirectory() as directory:
        environment = {"QT_QPA_PLATFORM": "offscreen", "SEGSTUDIO_SETTINGS": directory, "PYTHONDONTWRITEBYTECODE": ""}
        environment |= {"SEGSTUDIO_CACHE": directory} if is_cold else {}
        arguments = [str(argument).replace("OUT", directory) for argument in command]
        start_time = time.time()
        output = subprocess.run(
            arguments, env=os.environ | environment, check=True, capture_output=True, text=True
        ).stdout
        return (float(output) if output.replace(".", "").strip().isdigit() else time.time()) - start_time


def _compare_processes(command, peer_command, is_cold):
    """Return the median seconds of `command` and of `peer_command`, or None for no peer.

    The two alternate, so that a change of the machine's speed affects both.
    """
    rows = [
        (_measure_process(command, is_cold), peer_command and _measure_process(peer_command))
        for _ in range(_COLD_REPEAT_COUNT if is_cold else _WARM_REPEAT_COUNT)
    ]
    seconds, peer_seconds = zip(*rows, strict=True)
    return statistics.median(seconds), peer_command and statistics.median(peer_seconds)


def run_benchmark(peer_python):
    """Print each time with a cold kernel cache, as after `pip install`, and a warm one, as after the launcher."""
    image_path, python = next(iter(list_bsds_images("val")), get_sample_path(DEFAULT_SAMPLE)), sys.executable
    first_paint_arguments, first_result_arguments = (
        ("-c", _SEGSTUDIO_SCRIPT.format(milestone=repr(milestone)), image_path) for milestone in ("image", "result")
    )
    run_arguments = "-m", "segstudio", "run", image_path, "--out", "OUT"
    felzenszwalb_flags = "--method", "felzenszwalb", "--scale", "300", "--sigma", "0.8", "--min-size", "50"
    skimage_command = peer_python, "-c", _SKIMAGE_SCRIPT, image_path, "OUT"
    pyqtgraph_command = peer_python, "-c", _PYQTGRAPH_SCRIPT, image_path
    run_targets = "must 1, goal 2", "must 0.25, goal 1"
    for title, arguments, peer_command, targets in (
        ("window: first paint", first_paint_arguments, pyqtgraph_command, ("must 0.8, goal 1",) * 2),
        ("window: first result", first_result_arguments, None, ("", "")),
        ("run, felzenszwalb", (*run_arguments, *felzenszwalb_flags), skimage_command, run_targets),
        ("run, gestalt", run_arguments, skimage_command, run_targets),
        ("--help", ("-m", "segstudio", "--help"), None, ("", "")),
    ):
        for is_cold, target in zip((False, True), targets, strict=True):
            seconds, peer_seconds = _compare_processes((python, *arguments), peer_command, is_cold)
            comparison = peer_seconds and f", peer {peer_seconds:.2f} s: {peer_seconds / seconds:.2f}x ({target})"
            print(f"{title:<24}{'cold' if is_cold else 'warm'} cache {seconds:>5.2f} s{comparison or ''}", flush=True)
