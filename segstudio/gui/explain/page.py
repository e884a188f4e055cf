"""The base class of the Explain panel's pages."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QScrollArea, QSlider, QVBoxLayout, QWidget

from segstudio.core.arrays import Bytes
from segstudio.core.palette import get_distinct_colours
from segstudio.engine.explain.working_result import Point, WorkingResult
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.services.runs.run import Run

_SIDEBAR_WIDTH_CHARS = 35
_LUMA_WEIGHTS = np.array([0.3, 0.59, 0.11])
_MIN_LUMA_ON_DARK, _MAX_LUMA_ON_LIGHT = 70, 210


def move_slider_to_end(slider: QSlider, maximum: int) -> None:
    """Set the maximum and the value of `slider` to `maximum`, without emitting signals."""
    with QSignalBlocker(slider):
        slider.setMaximum(maximum)
        slider.setValue(maximum)


class ExplainPage(QWidget):
    """A sidebar with a description and controls, and plots to its right.

    The panel runs `compute_explanation` on a worker thread, stores the result in `explanation`, and then calls
    `show_explanation`, `update_view` and `update_hover`.
    """

    TITLE = ""
    HELP_TEXT = ""
    SELECTION_PROMPT = ""
    """For a page that needs a selected pixel, the message that replaces it until there is one."""

    query_changed = Signal()

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.state = state
        self.explanation: Any = None
        self.description_label = create_label(role="muted", wrap=True)
        self.description_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        sidebar = QWidget()
        self.sidebar_layout = QVBoxLayout(sidebar)
        self.sidebar_layout.setContentsMargins(0, 0, 4, 0)
        self.sidebar_layout.addWidget(self.description_label, 1)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll_area.setFixedWidth(_SIDEBAR_WIDTH_CHARS * self.fontMetrics().averageCharWidth())
        scroll_area.setWidget(sidebar)
        self.plot_layout = QHBoxLayout(self)
        self.plot_layout.setContentsMargins(12, 8, 8, 6)
        self.plot_layout.setSpacing(10)
        self.plot_layout.addWidget(scroll_area)

    @property
    def run(self) -> Run:
        """The active pane's run, before any steps. The panel shows a page only while there is one."""
        run = self.state.comparison.active_pane.run
        assert run is not None
        return run.source_run or run

    @property
    def selected_point(self) -> Point | None:
        """The most recently selected pixel as (x, y), or None."""
        selection = self.state.comparison.selection
        return (int(selection[-1, 0]), int(selection[-1, 1])) if len(selection) else None

    @property
    def node_name(self) -> str:
        """The noun for a graph node of a method that starts from pixels or superpixels."""
        return "pixel" if self.run.result.params.is_pixel_based else "superpixel"

    def get_query(self) -> Hashable:
        """Return the inputs of the explanation other than the image, the method and its non-cut parameters."""
        return None

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> Any:
        """Return the explanation of `working_result` for `query`. This runs on a worker thread."""
        raise NotImplementedError

    def show_explanation(self) -> None:
        """Display a new `explanation`. The panel calls `update_view` next."""

    def update_view(self) -> None:
        """Update what depends on the cut, the selection or the theme."""

    def update_hover(self) -> None:
        """Update what depends on the hovered pixel."""

    def compute_region_colours(self, *, is_on_dark: bool = False) -> Bytes:
        """Return the pane's RGB colour for each label. Only those that the background would hide are adjusted.

        With `is_on_dark`, for marks over the image, they are the distinct colours in every view.
        """
        if self.state.view_state.style.view == ViewMode.MEAN and not is_on_dark:
            colours = self.run.overlay.mean_colours
        else:
            colours = get_distinct_colours(self.state.comparison.data.get_colour_indices(self.run))
        luma = (colours @ _LUMA_WEIGHTS)[:, None]
        if is_on_dark or theme.is_dark():
            return (colours + (_MIN_LUMA_ON_DARK - luma).clip(0)).clip(max=255).astype(np.uint8)
        return (colours * (_MAX_LUMA_ON_LIGHT / luma.clip(_MAX_LUMA_ON_LIGHT))).astype(np.uint8)

    def select_point(self, point: Any) -> None:
        """Replace the selection with the region at `point`, an (x, y) image pixel."""
        self.state.comparison.set_selection(np.array([point]))

    def request_cut(self, region_count: int) -> None:
        """Cut the run's merge tree at `region_count`, limited to the tree's range so that no new run starts."""
        run, pane = self.run, self.state.comparison.active_pane
        if run.result.tree and pane.is_current:
            self.state.comparison.set_recipe(run.create_cut_recipe(region_count).replace_steps(pane.recipe.steps))

    def add_control(self, control: QWidget) -> None:
        """Add `control` to the sidebar, above the description."""
        self.sidebar_layout.insertWidget(self.sidebar_layout.count() - 1, control)

    def add_slider(self, name: str, help_text: str) -> tuple[QSlider, QLabel]:
        """Add a slider to the sidebar, and return it and the caption label above it."""
        caption = create_label()
        slider = set_help_text(QSlider(Qt.Orientation.Horizontal), name, help_text)
        self.add_control(caption)
        self.add_control(slider)
        return slider, caption
