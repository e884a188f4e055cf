"""The longest stall of the GUI thread during edits of 50,000 objects on one image, and of 100,000 in a project."""

import gc
import json
import os
import shutil
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image
from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest

from benchmarks.window import WindowHarness
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.garbage_collector import GarbageCollector
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.io.images.reader import read_image
from segstudio.services.exchange.entry_decoding import ImportOptions
from segstudio.services.exchange.importer import ImportPreview, collect_project_records
from segstudio.services.project import class_edits
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.mask_recomputation import MaskOperation, MaskRecomputation
from segstudio.services.project.project import Project
from segstudio.services.runs.recipe import Recipe

_COLUMN_COUNT, _ROW_COUNT, _CELL_SIZE = 250, 200, 6
_OTHER_IMAGE_COUNT, _OBJECTS_PER_OTHER_IMAGE = 500, 100
_CORNERS = [(x * _CELL_SIZE, y * _CELL_SIZE) for y in range(_ROW_COUNT) for x in range(_COLUMN_COUNT)]


def _create_project(directory):
    """Create a project of two classes, whose first image has 50,000 objects, and whose others have 50,000 in all."""
    Image.new("L", (_COLUMN_COUNT * _CELL_SIZE, _ROW_COUNT * _CELL_SIZE)).save(directory / "0.png")
    shapes = [
        (create_box_mask((x, y, x + 5, y + 5)), Geometry(GeometryKind.BOX, (((x, y), (x + 5, y + 5)),)))
        for x, y in _CORNERS
    ]
    with closing(Project.from_path(directory)) as project, project.open_transaction("Create") as transaction:
        class_id = class_edits.get_or_add_classes(transaction, dict.fromkeys(["cell", "debris"]))["cell"]
        first_record = get_or_add_image_record(transaction, read_image(directory / "0.png"))
        image_shapes = [(first_record.id, shapes)]
        for index in range(1, _OTHER_IMAGE_COUNT + 1):
            shutil.copy2(directory / "0.png", directory / f"{index}.png")
            transaction.stage_change(
                None, record := first_record._replace(id=project.allocate_id(), path=f"{index}.png")
            )
            image_shapes.append((record.id, shapes[:_OBJECTS_PER_OTHER_IMAGE]))
        for image_id, shapes_of_image in image_shapes:
            for shape in shapes_of_image:
                transaction.stage_change(None, ObjectRecord(project.allocate_id(), image_id, class_id, *shape))


def _create_import_preview(directory, project):
    """Return the preview of a COCO file with 50,000 boxes on the first image."""
    image = {"id": 1, "file_name": "0.png", "width": _COLUMN_COUNT * _CELL_SIZE, "height": _ROW_COUNT * _CELL_SIZE}
    annotations = [
        {"id": index, "image_id": 1, "category_id": 1, "bbox": [x, y, 4, 4]} for index, (x, y) in enumerate(_CORNERS, 1)
    ]
    content = {"images": [image], "annotations": annotations, "categories": [{"id": 1, "name": "cell"}]}
    (path := directory.parent / "coco.json").write_text(json.dumps(content))
    return ImportPreview.from_path(
        path, directory, ["0.png"], RunContext(), ImportOptions(), collect_project_records(project)
    )


def _create_recomputation(controller):
    """Return a finished Boxes to masks run for every object of the current image."""
    results = [
        (controller.image_record, record, create_box_mask((x, y, x + 4, y + 4)).precompute_properties())
        for record, (x, y) in zip(controller.annotation.objects, _CORNERS, strict=True)
    ]
    return MaskRecomputation(controller.project, MaskOperation.CONVERT_BOXES, {}, results=results)


def measure_stall(harness, name, action):
    """Print the GUI thread's longest CPU time between two timer events during `action`, and the process's CPU time."""
    times, start_time = [time.thread_time()], time.process_time()
    timer = QTimer(interval=1)
    timer.timeout.connect(lambda: times.append(time.thread_time()))
    timer.start()
    action()
    harness.wait_until_idle()
    harness.app.processEvents()
    timer.stop()
    times.append(time.thread_time())
    stall_ms = 1000 * max(later - earlier for earlier, later in pairwise(times))
    print(f"{name:<40}{stall_ms:>10.0f}{time.process_time() - start_time:>10.1f}", flush=True)


def measure_cancel(harness, name, action):
    """Print the time from Esc, pressed as soon as the edit of `action` offers Cancel, until it has stopped.

    Return whether it was cancelled.
    """
    press_times, window = [], harness.window

    def press_escape():
        job = harness.state.jobs.find_job(JobKey.EDIT)
        if job and job.title and job.is_cancellable and not press_times:
            press_times.append(time.perf_counter())
            QTest.keyClick(window.windowHandle(), Qt.Key.Key_Escape)
        elif press_times and not job and len(press_times) == 1:
            press_times.append(time.perf_counter())

    timer = QTimer(interval=1)
    timer.timeout.connect(press_escape)
    timer.start()
    action()
    harness.wait_until_idle()
    timer.stop()
    press_escape()
    print(f"{name:<40}{f'{1000 * np.ptp(press_times):.0f}' if press_times else 'ended':>10}", flush=True)
    return bool(press_times)


def run_benchmark(names=()):
    """Measure the edits `names`, or all of them."""
    with tempfile.TemporaryDirectory() as parent_directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=parent_directory)
        (directory := Path(parent_directory) / "images").mkdir()
        _create_project(directory)
        harness = WindowHarness()
        GarbageCollector(harness.app)
        harness.window.resize(1280, 720)
        harness.state.comparison.arrange_panes(lambda _: [Recipe("slic", {"regions": 15_000})])
        print(f"{'':<40}{'stall ms':>10}{'CPU s':>10}")
        measure_stall(harness, "open the image", lambda: harness.window.open_controller.open_path(directory))
        workspace, actions = harness.window.workspace, harness.window.action_registry
        measure_stall(harness, "show its objects", lambda: workspace.show_workspace(WorkspaceMode.ANNOTATE))
        controller = workspace.project_controller
        class_id, other_class_id = controller.project.classes
        preview = _create_import_preview(directory, controller.project)
        recomputation = _create_recomputation(controller)
        edits = {
            "delete": actions["objects.delete"].trigger,
            "reclass": lambda: workspace.editor.set_selection_class(other_class_id),
            **{name: actions[f"objects.{name}"].trigger for name in ("merge", "grow", "split", "fill_holes")},
            "convert regions": lambda: workspace.region_converter.convert_regions(only_selected=False),
            "import": lambda: controller.apply_edit("Import", partial(preview.apply_changes, replace_objects=True)),
            "commit boxes to masks": lambda: controller.apply_edit("Boxes to masks", recomputation.apply_changes),
            "delete a class": lambda: controller.apply_edit(
                "Delete a class", lambda transaction: class_edits.delete_class(transaction, class_id)
            ),
        }
        for name in names or edits:
            gc.collect()
            measure_stall(harness, "select all", actions["annotate.select_all"].trigger)
            revision = controller.project.revision
            if not measure_cancel(harness, f"{name}: cancel", edits[name]) and controller.project.revision != revision:
                controller.undo()
                actions["annotate.select_all"].trigger()
                harness.wait_until_idle()
            revision = controller.project.revision
            measure_stall(harness, name, edits[name])
            if controller.project.revision != revision:
                for step_name, replay in (("undo", controller.undo), ("redo", controller.redo)):
                    measure_stall(harness, f"{name}: {step_name}", replay)
                controller.undo()
                harness.wait_until_idle()
        harness.window.close()
