"""SegStudio's workloads for the speed rows.

Each `prepare_*` function does the untimed setup and returns the callable to time.
"""

import itertools
import os
import tempfile
from pathlib import Path

import segstudio
from benchmarks.references import create_disc_labels, create_reference_labels
from segstudio.core.labels import split_labels_into_masks
from segstudio.core.partition import Partition
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.registry import warmup
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.engine.runtime.context import RunContext
from segstudio.services.measurement.object_table import ImageObjects, measure_image_objects

_VIEW_SIZE = (1600, 1000)


def compile_kernels():
    warmup.warm_up_kernels(RunContext())


def prepare_segmentation(image, method, **parameters):
    return lambda: segstudio.segment(image, method, **parameters).labels


def prepare_statistics(image, labels):
    def compute_statistics():
        partition = Partition(labels, int(labels.max()))
        return Segmentation(segstudio.open_image(image), partition, METHODS["slic"], None, labels.shape, 0).stats()

    return compute_statistics


def prepare_measuring(image):
    masks = split_labels_into_masks(create_disc_labels(image.shape[:2]), 10**6)
    objects = [ObjectRecord(label, 0, 0, mask) for label, mask in masks.items()]
    image_objects = ImageObjects(ImageKey("image"), None, objects, {0: "nucleus"})
    return lambda: measure_image_objects(
        segstudio.Image(image, separate_channels=True, path=Path("image")), image_objects, RunContext()
    )


def prepare_scoring(image, labels):
    reference = create_reference_labels(labels)

    def compute_scores():
        scores = segstudio.score(labels, reference)
        return scores.variation_of_information, scores.rand_index, scores.adjusted_rand_index, scores.covering

    return compute_scores


def prepare_recut(image, labels):
    """Prepare one step of the main window's region slider: a new cut, the panel refresh and the repaint."""
    os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=tempfile.mkdtemp())
    from PySide6.QtCore import QSize
    from PySide6.QtWidgets import QApplication

    from segstudio.core.process_setup import configure_process
    from segstudio.gui.shell.main_window import MainWindow
    from segstudio.services.runs.recipe import Recipe

    app = QApplication.instance() or QApplication([])
    configure_process(has_window=True)
    window = MainWindow()
    state = window.state
    state.comparison.arrange_panes(lambda _: [Recipe()])
    state.view_state.update_style(view=ViewMode.COLOURS)
    state.image_state.load_image("", lambda: segstudio.open_image(image))
    window.show()
    while not window.is_idle or state.jobs.active_jobs:
        app.processEvents()
    window.resize(window.size() + QSize(*_VIEW_SIZE) - window.pane_grid.pane_widgets[0].view.size())
    window.pane_grid.camera.fit_image()
    window.shut_down()
    region_counts = itertools.cycle(range(20, 400))

    def set_next_region_count():
        window.parameter_panel.fields["regions"].box.setValue(next(region_counts))
        app.processEvents()

    return set_next_region_count
