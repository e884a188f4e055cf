"""The central widget, which shows the page of the current workspace."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QVBoxLayout, QWidget

from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.canvas.pane_grid import PaneGrid
from segstudio.gui.canvas.region_bar import RegionBar
from segstudio.gui.review.workspace import ReviewWorkspace
from segstudio.gui.shell.dock_layout import DockLayout
from segstudio.gui.shell.plane_bar import PlaneBar
from segstudio.gui.state.view_state import ViewState, WorkspaceMode


class WorkspaceStack(QWidget):
    """Shows the pane grid, the annotation canvas or `review_page`, with the matching docks and keyboard focus."""

    hint_changed = Signal(str)
    """Carries the current workspace's usage hint, or an empty string in the Compare workspace."""

    def __init__(
        self,
        pane_grid: PaneGrid,
        annotate_workspace: AnnotateWorkspace,
        review_page: ReviewWorkspace,
        region_bar: RegionBar,
        count_bar: QWidget,
        plane_bar: PlaneBar,
        dock_layout: DockLayout,
        view_state: ViewState,
    ) -> None:
        super().__init__()
        self._pane_grid, self._annotate_workspace, self._review_page = pane_grid, annotate_workspace, review_page
        self._dock_layout, self._view_state = dock_layout, view_state
        self._pages = QStackedWidget()
        for page in (pane_grid, annotate_workspace.canvas, review_page):  # In the order of WorkspaceMode.
            self._pages.addWidget(page)
        self._layout = layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(annotate_workspace.warning_bar)
        layout.addWidget(self._pages, 1)
        layout.addWidget(region_bar)
        layout.addWidget(count_bar)
        layout.addWidget(annotate_workspace.prediction_bar)
        layout.addWidget(annotate_workspace.suggestion_bar)
        layout.addWidget(plane_bar)  # Last, so that its sliders do not move when a frame shows another bar.
        annotate_workspace.mode_changed.connect(self._on_workspace_switched)
        annotate_workspace.navigator.listing_changed.connect(self._update_filmstrip)
        annotate_workspace.canvas.view.hint_changed.connect(self._on_tool_changed)
        annotate_workspace.editor.changed.connect(self._on_tool_changed)
        annotate_workspace.filmstrip.filter_bar.editing_finished.connect(self.focus_canvas)

    def add_top_bar(self, bar: QWidget) -> None:
        self._layout.insertWidget(0, bar)

    def focus_canvas(self) -> None:
        match self._view_state.mode:
            case WorkspaceMode.COMPARE:
                self._pane_grid.focus_active_pane()
            case WorkspaceMode.ANNOTATE:
                self._annotate_workspace.focus_canvas()
            case WorkspaceMode.REVIEW:
                self._review_page.setFocus()

    def _on_workspace_switched(self) -> None:
        self._on_tool_changed()
        self._dock_layout.show_workspace(self._view_state.mode)
        self._pages.setCurrentIndex(list(WorkspaceMode).index(self._view_state.mode))
        self._update_filmstrip()
        self.focus_canvas()

    def _update_filmstrip(self) -> None:
        """Show the filmstrip in Annotate, and in Compare if a directory is open."""
        scope, view_state = self._annotate_workspace.navigator.scope, self._view_state
        self._dock_layout.set_filmstrip_visible(
            scope is not None and (view_state.is_annotating or (scope.is_recursive and view_state.is_comparing))
        )

    def _on_tool_changed(self) -> None:
        tool_name = self._annotate_workspace.editor.tool_name
        self._dock_layout.set_tool_uses_regions(tool_name == "regions")
        hints = {
            WorkspaceMode.ANNOTATE: self._annotate_workspace.canvas.view.tool.hint,
            WorkspaceMode.REVIEW: self._review_page.hint,
        }
        self.hint_changed.emit(hints.get(self._view_state.mode, ""))
