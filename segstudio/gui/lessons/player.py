"""Applies the steps of lessons to a window."""

from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QTabBar

from segstudio.engine.rendering.overlay import OverlayStyle, ViewMode
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.panel import ExplainPanel
from segstudio.gui.lessons.bar import LessonBar
from segstudio.gui.lessons.lesson import Lesson, LessonStep
from segstudio.gui.results.panel import ResultsPanel
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.io.images.reader import read_image
from segstudio.io.images.sample_images import get_sample_path, get_sample_truth_path
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.compare.reference_recipes import create_reference_recipes
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.runs.recipe import Recipe


class LoadedSample(NamedTuple):
    """A sample's title and plane index, with its image and ground truth."""

    title: str
    plane: int
    loaded_image: LoadedImage
    truth: GroundTruth | None


def load_sample(title: str, plane: int, context: RunContext) -> LoadedSample:
    """Read `plane` of the sample `title` outside any project, so that no saved layout is applied or replaced."""
    path = get_sample_path(title)
    image, truth_path = read_image(path, plane), get_sample_truth_path(path)
    truth = GroundTruth.from_file(truth_path, image) if truth_path and not plane else None
    return LoadedSample(title, plane, LoadedImage.from_image(image, None, context), truth)


class LessonPlayer(QObject):
    """Shows a step in `bar`, and sets the sample, panes, view and panels that the step declares."""

    about_to_apply_step = Signal()
    """The window must show the Compare workspace."""
    step_applied = Signal(str, list)
    """Carries the arguments of `FigureDialog.reset_content`."""
    playground_requested = Signal(str, str)
    """Carries the data set and the algorithm."""

    def __init__(
        self,
        state: AppState,
        registry: ActionRegistry,
        explain_panel: ExplainPanel,
        results_panel: ResultsPanel,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._state, self._registry = state, registry
        self._explain_panel, self._results_panel = explain_panel, results_panel
        self._lesson: Lesson | None = None
        self._step_index = 0
        self._sample: LoadedSample | None = None
        self._pending_page_title = ""
        self.bar = LessonBar(registry)
        self.bar.playground_button.clicked.connect(self._request_playground)
        registry["help.step.close"].setEnabled(True)
        state.comparison.changed.connect(self._select_pending_page)

    def show_step(self, lesson: Lesson, step_index: int) -> None:
        """Show the step of `lesson` at `step_index`. A sample that is not open is read in the background."""
        self._lesson, self._step_index = lesson, step_index
        step, state = lesson.steps[step_index], self._state
        self.bar.show_step(lesson, step_index)
        self._registry["help.step.back"].setEnabled(step_index > 0)
        self._registry["help.step.next"].setEnabled(step_index + 1 < len(lesson.steps))
        if self._sample and (self._sample.title, self._sample.plane) == (step.sample, step.plane):
            state.jobs.cancel_job(JobKey.OPEN)
            self._apply_step(step, self._sample)
        else:
            work, on_done = partial(load_sample, step.sample, step.plane), partial(self._apply_step, step)
            state.jobs.submit_job(JobKey.OPEN, f"Opening {step.sample}", work, on_done, state.notifier.show_error)

    def prepare_panes(self, step: LessonStep) -> None:
        """Create the panes and parameter fields of `step` before any sample is open, unless they need its truth."""
        if step.panes != "references":
            self._state.comparison.arrange_panes(lambda _: create_step_recipes(step, None))

    def show_adjacent_step(self, offset: int) -> None:
        """Show the step that is `offset` steps from the current one, if there is one."""
        if self._lesson and 0 <= self._step_index + offset < len(self._lesson.steps):
            self.show_step(self._lesson, self._step_index + offset)

    def _apply_step(self, step: LessonStep, sample: LoadedSample) -> None:
        state, comparison, focus_widget = self._state, self._state.comparison, QApplication.focusWidget()
        self._sample, self._pending_page_title = sample, ""
        self.about_to_apply_step.emit()
        # The panes are replaced before runs start, so that the previous step's recipes do not run on this sample.
        state.image_state.set_transient(True)
        if state.image_state.image is not sample.loaded_image.image:
            state.image_state.show_image(sample.loaded_image)
        if comparison.truth is not sample.truth:
            comparison.set_truth(sample.truth)
        comparison.arrange_panes(lambda _: create_step_recipes(step, sample.truth))
        comparison.activate_pane(comparison.panes[step.active_index])
        comparison.set_selection(np.array(step.selected_point or (), np.intp).reshape(-1, 2))
        # Replacing the dense outlines of only some panes by fills would make the panes hard to compare.
        style = OverlayStyle(step.view, step.opacity, fills_dense_regions=step.view != ViewMode.OUTLINES)
        state.view_state.update_style(**asdict(style))
        self._show_panels(step)
        self._registry["view.fit"].trigger()
        state.image_state.set_transient(False)
        assert self._lesson is not None
        self.step_applied.emit(self._lesson.title, ["pane *", *(step.figure_plots if step.explain_page else ())])
        if focus_widget and self.bar.isAncestorOf(focus_widget):
            focus_widget.setFocus()

    def _show_panels(self, step: LessonStep) -> None:
        for action_id, is_visible in (
            ("view.measurements", False),
            ("view.results", bool(step.results_tab)),
            ("view.explain", bool(step.explain_page)),
        ):
            if self._registry[action_id].isChecked() != is_visible:
                self._registry[action_id].trigger()
        _select_tab(self._results_panel.tabs.tabBar(), step.results_tab)
        self._pending_page_title = step.explain_page
        self._select_pending_page()

    def _select_pending_page(self) -> None:
        """Select the step's Explain page once. Its tab exists only when the active pane has a run."""
        if self._pending_page_title and self._state.comparison.active_pane.is_current:
            title, self._pending_page_title = self._pending_page_title, ""
            _select_tab(self._explain_panel.tabs, title)

    def _request_playground(self) -> None:
        if self._lesson and (preset := self._lesson.steps[self._step_index].playground):
            self.playground_requested.emit(*preset)


def create_step_recipes(step: LessonStep, truth: GroundTruth | None) -> list[Recipe]:
    """Return the recipe of each pane of `step`, whose sample has the ground truth `truth`."""
    if step.panes == "references":
        assert truth is not None
        return create_reference_recipes(truth)
    return [Recipe.from_data(data) for data in step.panes]


def _select_tab(tab_bar: QTabBar, title: str) -> None:
    """Select the tab of `tab_bar` whose text is `title`, if there is one."""
    for index in range(tab_bar.count()):
        if tab_bar.tabText(index) == title:
            tab_bar.setCurrentIndex(index)
