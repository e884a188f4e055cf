"""The grid of panes, arranged to show the image as large as possible."""

import math
from itertools import pairwise

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from segstudio.gui.canvas.camera import Camera
from segstudio.gui.canvas.pane import BORDER_WIDTH, CAPTION_HEIGHT, PaneWidget
from segstudio.gui.canvas.region_follower import RegionFollower
from segstudio.gui.state.app_state import AppState

_GAP = 6


def compute_best_column_count(pane_count: int, grid_size: QSize, image_size: QSize) -> int:
    """Return the column count at which `pane_count` panes in `grid_size` show `image_size` at the largest zoom."""

    def compute_zoom(column_count: int) -> float:
        view_size = _compute_view_size(_compute_cell_size(pane_count, column_count, grid_size))
        return min(view_size.width() / image_size.width(), view_size.height() / image_size.height())

    return max(range(1, pane_count + 1), key=compute_zoom)


def _compute_cell_size(pane_count: int, column_count: int, grid_size: QSize) -> QSize:
    row_count = math.ceil(pane_count / column_count)
    return QSize((grid_size.width() - _GAP) // column_count - _GAP, (grid_size.height() - _GAP) // row_count - _GAP)


def _compute_view_size(cell_size: QSize) -> QSize:
    return cell_size - QSize(2 * BORDER_WIDTH, 2 * BORDER_WIDTH + CAPTION_HEIGHT)


class PaneGrid(QWidget):
    """Holds a PaneWidget for each pane of the comparison, and the camera that they share."""

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.camera = Camera(self)
        self.region_follower = RegionFollower(state, self.camera, self)
        self.pane_widgets: list[PaneWidget] = []
        self.setMinimumSize(360, 220)
        self.setObjectName("grid")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        state.comparison.panes_changed.connect(self._update_pane_widgets)
        state.image_state.image_changed.connect(self._on_image_changed)
        self._update_pane_widgets()

    @property
    def column_count(self) -> int:
        """The number of columns: the comparison's fixed count, or else the one that shows the image largest."""
        image = self._state.image_state.plane
        image_size = QSize(image.width, image.height) if image else QSize(3, 2)
        return self._state.comparison.data.column_count or compute_best_column_count(
            len(self.pane_widgets), self.size(), image_size
        )

    def focus_active_pane(self) -> None:
        """Give the keyboard focus to the active pane, if the Compare workspace is shown."""
        if not self._state.view_state.is_comparing:
            return
        self.pane_widgets[self._state.comparison.panes.index(self._state.comparison.active_pane)].view.setFocus()

    def focus_next_pane(self) -> None:
        """Activate and focus the pane after the active one."""
        self._state.comparison.activate_pane(self._state.comparison.next_pane)
        self.focus_active_pane()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_widgets()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DevicePixelRatioChange:
            self._arrange_widgets()
        return super().event(event)

    def _update_pane_widgets(self) -> None:
        """Create widgets for new panes, delete those of removed panes, and lay out the grid again."""
        unused_widgets = {widget.pane: widget for widget in self.pane_widgets}
        self.pane_widgets = [
            unused_widgets.pop(pane) if pane in unused_widgets else PaneWidget(self._state, pane, self.camera, self)
            for pane in self._state.comparison.panes
        ]
        self._arrange_widgets()
        for widget in self.pane_widgets:
            widget.update_contents()
            widget.setVisible(widget in self._visible_widgets)
        for previous_widget, next_widget in pairwise(self.pane_widgets):
            self.setTabOrder(previous_widget.view, next_widget.view)
        self.focus_active_pane()
        for widget in unused_widgets.values():
            widget.hide()
            widget.deleteLater()

    def _on_image_changed(self) -> None:
        if image := self._state.image_state.plane:
            self.camera.set_image_size(image.width, image.height)
            self._arrange_widgets()

    @property
    def _visible_widgets(self) -> list[PaneWidget]:
        """All pane widgets, or only the active pane's during a wipe."""
        return [
            widget
            for widget in self.pane_widgets
            if not self._state.comparison.wipe_pane or widget.pane is self._state.comparison.active_pane
        ]

    def _arrange_widgets(self) -> None:
        """Give the visible widgets equal cells, and pass their view size to the camera."""
        pane_count = len(self._visible_widgets)
        column_count = min(self.column_count, pane_count)
        cell_size = _compute_cell_size(pane_count, column_count, self.size())
        for index, widget in enumerate(self._visible_widgets):
            row, column = divmod(index, column_count)
            # A last row that is not full is centred.
            offset = max(column_count * (row + 1) - pane_count, 0) * (cell_size.width() + _GAP) // 2
            left, top = _GAP + offset + column * (cell_size.width() + _GAP), _GAP + row * (cell_size.height() + _GAP)
            widget.setGeometry(left, top, cell_size.width(), cell_size.height())
        view_size = _compute_view_size(cell_size) * self.devicePixelRatioF()
        if self._state.view_state.is_comparing:
            self.camera.set_view_size(view_size.width(), view_size.height())
