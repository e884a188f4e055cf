"""Running the count of a whole slide in the background, and showing or reopening its result."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QPushButton, QWidget

from segstudio.core.errors import ParameterError
from segstudio.core.slide import Slide
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.slide.count_bar import SlideCountBar
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.count_overlay import CountOverlay
from segstudio.gui.state.run_scheduler import describe_step_error
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import format_tooltip, set_help_text
from segstudio.gui.widgets.dialogs import show_confirmation_dialog, show_open_dialog
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RegionLimit, StepError
from segstudio.services.slide.counting import CountOptions, count_slide_objects, get_default_output_directory
from segstudio.services.slide.result_writer import get_class_colours
from segstudio.services.slide.slide_count import (
    SUMMARY_ENDING,
    SlideCount,
    compute_density,
    find_slide_count,
    read_counted_objects,
)

_COUNT_JOB_KEY, _LOAD_JOB_KEY = "count slide", "load slide count"
_POLL_INTERVAL_MS = 200
_COUNT_HELP = "Count and measure the nuclei or other objects of the whole slide, in the background"


class _LoadedCount(NamedTuple):
    slide: Slide
    directory: Path
    summary: SlideCount
    overlay: CountOverlay


class SlideCountController(QObject):
    """Registers the actions that count a slide and reopen a count, and owns `bar` and `count_button`."""

    def __init__(self, registry: ActionRegistry, state: AppState, parent: QWidget) -> None:
        super().__init__(parent)
        self._state, self._dialog_parent = state, parent
        self._loaded_count: _LoadedCount | None = None
        self._counted_name = ""
        self._count_action = registry.register(
            "slide.count", "Count &whole slide…", _COUNT_HELP, self._show_count_dialog
        )
        self._open_action = registry.register(
            "slide.open_count", "Open slide co&unt…", "Show an earlier count of this slide", self._show_open_dialog
        )
        self.count_button = set_help_text(QPushButton("Count whole slide…"), "Count whole slide", f"{_COUNT_HELP}.")
        self.count_button.clicked.connect(self._show_count_dialog)
        self.bar = SlideCountBar()
        self.bar.stop_button.clicked.connect(lambda: state.jobs.cancel_job(_COUNT_JOB_KEY))
        self.bar.outlines_checkbox.clicked.connect(self._set_outlines_visible)
        self.bar.files_button.clicked.connect(self._open_directory)
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._show_progress)
        state.image_state.image_changed.connect(self._on_image_changed)
        for signal in (state.jobs.changed, state.view_state.mode_changed, state.comparison.changed):
            signal.connect(self._update_controls)
        self._update_controls()

    def start_count(self, slide: Slide, recipe: Recipe, options: CountOptions) -> None:
        """Count `slide` in the background. The job has no title, so that Esc does not discard minutes of work."""

        def show_result(summary: SlideCount) -> None:
            self._state.notifier.show_status(f"{slide.name}: {summary}. The files are in {options.output_directory}.")
            if _is_same_plane(self._state.image_state.slide, slide):
                self.open_count(options.output_directory, summary)

        self._counted_name = slide.name
        work = partial(count_slide_objects, slide, recipe, options)
        self._state.jobs.submit_job(
            _COUNT_JOB_KEY, "", work, show_result, self._show_count_error, survives_image_change=True
        )
        self._show_progress()

    def open_count(self, path: Path, summary: SlideCount | None = None) -> None:
        """Load and show the count `summary` in the directory `path`, or else the one that `find_slide_count` finds."""
        state = self._state
        if slide := state.image_state.slide:
            work = partial(_load_count, slide, path, summary, state.comparison.active_pane.recipe)
            state.jobs.submit_job(_LOAD_JOB_KEY, "Loading the count", work, self._show_count, state.notifier.show_error)

    def confirm_closing(self, close_window: Callable[[], object]) -> bool:
        """Return whether no count is running. Otherwise ask, and if confirmed stop it and call `close_window`."""

        def stop_and_close() -> None:
            self._state.jobs.cancel_job(_COUNT_JOB_KEY)
            close_window()

        if is_running := self._state.jobs.find_job(_COUNT_JOB_KEY) is not None:
            question = f"{self._counted_name} is still being counted. A stopped count writes no files."
            show_confirmation_dialog(self._dialog_parent, question, "Stop and quit", stop_and_close)
        return not is_running

    def _show_count_error(self, error: Exception) -> None:
        self._state.notifier.show_error(
            StepError(describe_step_error(error)) if isinstance(error, StepError) else error
        )

    def _show_count_dialog(self) -> None:
        from segstudio.gui.slide.count_dialog import SlideCountDialog

        if slide := self._state.image_state.slide:
            dialog = SlideCountDialog(slide, self._state, self._dialog_parent)
            dialog.count_requested.connect(partial(self.start_count, slide))
            dialog.open()

    def _show_open_dialog(self) -> None:
        if slide := self._state.image_state.slide:
            directory = get_default_output_directory(slide.path)
            initial_directory = directory if directory.is_dir() else slide.path.parent
            title, name_filter = "Open a count of this slide", f"Counts (*{SUMMARY_ENDING})"
            show_open_dialog(self._dialog_parent, title, initial_directory, name_filter, self.open_count)

    def _show_count(self, loaded_count: _LoadedCount) -> None:
        self._loaded_count = loaded_count
        values = [f"{name}: {value}" for name, value in loaded_count.summary.chosen_values.items()]
        self.bar.setToolTip(format_tooltip("\n".join(["Estimated for the whole slide", *values])) if values else "")
        self._set_outlines_visible(True)

    def _set_outlines_visible(self, is_visible: bool) -> None:
        """Show or hide the counted objects. If no pane has their recipe, the active pane receives it."""
        comparison = self._state.comparison
        overlay = self._loaded_count.overlay if self._loaded_count and is_visible else None
        self._state.view_state.set_count_overlay(overlay)
        if overlay and not self._is_overlay_shown():
            comparison.set_recipe(overlay.recipe)
        self._update_controls()

    def _is_overlay_shown(self) -> bool:
        overlay = self._state.view_state.count_overlay
        return overlay is not None and any(pane.recipe == overlay.recipe for pane in self._state.comparison.panes)

    def _on_image_changed(self) -> None:
        if self._loaded_count and not _is_same_plane(self._state.image_state.slide, self._loaded_count.slide):
            self._loaded_count = None
            self._state.view_state.set_count_overlay(None)
        self._update_controls()

    def _open_directory(self) -> None:
        if self._loaded_count:
            QDesktopServices.openUrl(QUrl.fromLocalFile(self._loaded_count.directory))

    def _update_controls(self) -> None:
        state = self._state
        has_slide, is_running = state.image_state.slide is not None, state.jobs.find_job(_COUNT_JOB_KEY) is not None
        for action in (self._count_action, self._open_action):
            action.setVisible(has_slide)
        self._open_action.setEnabled(has_slide and state.view_state.is_comparing)
        for control in (self._count_action, self.count_button):
            control.setEnabled(has_slide and state.view_state.is_comparing and not is_running)
        if is_running != self._poll_timer.isActive():
            (self._poll_timer.start if is_running else self._poll_timer.stop)()
        count = self._loaded_count if state.view_state.is_comparing else None
        self.bar.outlines_checkbox.setChecked(self._is_overlay_shown())
        text = f"Counting {self._counted_name}…" if is_running else _describe_count(count, state.image_state.slide)
        self.bar.show_text(text, is_running)

    def _show_progress(self) -> None:
        if job := self._state.jobs.find_job(_COUNT_JOB_KEY):
            self.bar.progress_bar.setValue(round(100 * job.progress))


def _describe_count(count: _LoadedCount | None, slide: Slide | None) -> str:
    """Return the text of the bar for `count`, with its area and density at the current pixel size of `slide`."""
    if count is None or slide is None:
        return ""
    summary, steps = count.summary, count.overlay.recipe.steps
    has_region_step = any(isinstance(step, RegionLimit) for step in steps)
    is_whole_slide = summary.box == (0, 0, *summary.shape[::-1]) and not has_region_step
    title = "Whole slide" if is_whole_slide else "Region"
    area, density = compute_density(summary.count, summary.tissue_area, slide.pixel_size)
    if area is None or math.isclose(area, summary.tissue_area_mm2 or 0):
        return f"{title}: {summary}"
    summary = replace(summary, tissue_area_mm2=area, density_per_mm2=density)
    return f"{title}: {summary}. Count again to give its files and steps this pixel size."


def _is_same_plane(first: Slide | None, second: Slide) -> bool:
    return first is not None and (first.path, first.plane, first.stamp) == (second.path, second.plane, second.stamp)


def _load_count(
    slide: Slide, path: Path, summary: SlideCount | None, pane_recipe: Recipe, context: RunContext
) -> _LoadedCount:
    summary, directory = summary or find_slide_count(path, slide), path if path.is_dir() else path.parent
    masks, class_indices = read_counted_objects(directory, summary, context)
    try:
        recipe = Recipe.from_data(summary.recipe)
    except ParameterError:  # Its model may have been moved, which does not affect the stored objects.
        recipe = pane_recipe
    colours = np.array(list(get_class_colours(list(summary.class_counts)).values()), np.uint32)[class_indices]
    return _LoadedCount(slide, directory, summary, CountOverlay.from_masks(recipe, masks, colours))
