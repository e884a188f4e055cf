"""The panel that explains the active pane's run."""

from collections.abc import Hashable
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QVBoxLayout, QWidget

from segstudio.core.errors import SegStudioError
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay
from segstudio.gui.widgets.basic import create_label


class ExplainPanel(QWidget):
    """Shows a tab for each explain page of the active run's method, and computes only the visible page."""

    page_shown = Signal()

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self._page_types: tuple[type[ExplainPage], ...] = ()
        self._pages: dict[type[ExplainPage], ExplainPage] = {}
        self._result_key: Hashable = None
        self._query: Hashable = None
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.setAccessibleName("Explanations")
        self.message_label = create_label(role="muted", wrap=True)
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.step_label = create_label("This explains the result before the pane's steps, with its labels.", "muted")
        self.step_label.setContentsMargins(10, 4, 10, 0)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.message_label)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.tabs)
        layout.addWidget(self.step_label)
        layout.addWidget(self._stack, 1)
        self.setMinimumHeight(200)
        self.tabs.currentChanged.connect(self._update_page)
        for signal in (state.comparison.changed, state.comparison.selection_changed, state.view_state.style_changed):
            signal.connect(self._update_page)
        state.view_state.hover_changed.connect(self._on_hover_changed)

    @property
    def current_page(self) -> ExplainPage | None:
        """The visible page, or None while a message is shown instead."""
        current_widget = self._stack.currentWidget()
        return current_widget if isinstance(current_widget, ExplainPage) else None

    def sizeHint(self) -> QSize:
        return QSize(700, 250)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_page()

    def hideEvent(self, event: QHideEvent) -> None:
        self._reset_with_message("")

    def changeEvent(self, event: QEvent) -> None:
        """Update the visible page when the theme changes, since its region colours depend on the theme."""
        if event.type() == QEvent.Type.StyleChange and self.isVisible():
            self._update_page()

    def _update_page(self) -> None:
        """Recompute the current tab's explanation if its inputs changed, and otherwise update its view."""
        run = self._state.comparison.active_pane.run
        self.step_label.setVisible(bool(run and run.recipe.steps))
        if run is None or not self.isVisible():
            self._reset_with_message("The active pane has no result to explain yet.")
            return
        from segstudio.gui.explain.page_types import list_page_types

        self._set_page_types(list_page_types(run.recipe.method))
        page = self._get_or_create_page(self._page_types[self.tabs.currentIndex()])
        result = (run.source_run or run).result
        if page.SELECTION_PROMPT and page.selected_point is None:
            self._reset_with_message(page.SELECTION_PROMPT)
            return
        result_key = page, result.image, result.method, result.method.reset_cut_params(result.params)
        if result_key != self._result_key:
            self._reset_with_message("Computing the explanation…")
        query = page.get_query()
        if (result_key, query) != (self._result_key, self._query):
            self._result_key, self._query = result_key, query
            job_function = partial(_compute_explanation, type(page), result, query)
            self._state.jobs.submit_job(self, "", job_function, partial(self._show_page, page), self._show_error)
        elif self.current_page and not self._state.jobs.find_job(self):
            page.update_view()

    def _set_page_types(self, page_types: tuple[type[ExplainPage], ...]) -> None:
        """Show a tab for each of `page_types`, keeping the current page selected if it is among them."""
        if page_types == self._page_types:
            return
        current_type = self._page_types[self.tabs.currentIndex()] if self._page_types else None
        self._page_types = page_types
        with QSignalBlocker(self.tabs):
            while self.tabs.count():
                self.tabs.removeTab(0)
            for page_type in page_types:
                self.tabs.setTabToolTip(self.tabs.addTab(page_type.TITLE), page_type.HELP_TEXT)
            self.tabs.setCurrentIndex(page_types.index(current_type) if current_type in page_types else 0)

    def _get_or_create_page(self, page_type: type[ExplainPage]) -> ExplainPage:
        if page_type not in self._pages:
            self._pages[page_type] = page = page_type(self._state)
            self._stack.addWidget(page)
            page.query_changed.connect(self._update_page)
        return self._pages[page_type]

    def _reset_with_message(self, message: str) -> None:
        """Cancel any job, invalidate the explanation and show `message`."""
        self._state.jobs.cancel_job(self)
        self._result_key = None
        self._show_message(message)

    def _show_message(self, message: str) -> None:
        if page := self.current_page:
            page.explanation = None
        self.message_label.setText(message)
        self._stack.setCurrentWidget(self.message_label)
        self._state.view_state.set_explain_overlay(ExplainOverlay())

    def _show_page(self, page: ExplainPage, explanation: Any) -> None:
        page.explanation = explanation
        self._stack.setCurrentWidget(page)
        page.show_explanation()
        page.update_view()
        page.update_hover()
        self.page_shown.emit()

    def _show_error(self, error: Exception) -> None:
        self._show_message(str(error))
        if not isinstance(error, SegStudioError):
            self._state.notifier.show_error(error)

    def _on_hover_changed(self) -> None:
        if page := self.current_page:
            page.update_hover()


def _compute_explanation(page_type: type[ExplainPage], result: Segmentation, query: Any, context: RunContext) -> Any:
    return page_type.compute_explanation(WorkingResult.from_result(result, context), query, context)
