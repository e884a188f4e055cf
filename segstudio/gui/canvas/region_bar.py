"""The bar below the panes that chooses which part of a slide is segmented."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QMenu, QPushButton

from segstudio.core.slide import PlaneRegion
from segstudio.gui.canvas.pane_grid import PaneGrid
from segstudio.gui.canvas.region_box_drawer import RegionBoxDrawer
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import ElidedLabel, SegmentedControl, create_label, set_help_text

_HELP_TEXTS = {
    "visible": "Segment what the panes show, whenever the view comes to rest.",
    "drawn": "Drag a box on the slide. Its results stay while you pan and zoom. Click again to draw another.",
}
_TITLES = {"visible": "Visible area", "drawn": "Draw region"}


class RegionBar(QFrame):
    """Switches between the visible area and a drawn region, and describes the working region. Only a slide has it."""

    def __init__(self, state: AppState, pane_grid: PaneGrid, count_button: QPushButton) -> None:
        super().__init__()
        self._state, self._camera = state, pane_grid.camera
        self.setObjectName("planes")
        self._drawer = RegionBoxDrawer(state, pane_grid, self)
        self.source_control = SegmentedControl(_HELP_TEXTS, _TITLES)
        self.source_control.option_selected.connect(self._on_source_selected)
        self.region_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self.pinned_button = set_help_text(
            QPushButton("Pinned"), "Pinned regions", "Return to a region that has pinned runs."
        )
        self.pinned_menu = QMenu(self)
        self.pinned_menu.aboutToShow.connect(self._populate_pinned_menu)
        self.pinned_button.setMenu(self.pinned_menu)
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 3, 10, 3)
        row.addWidget(create_label("Segment", "muted"))
        row.addWidget(self.source_control)
        row.addWidget(self.region_label, 1)
        row.addWidget(self.pinned_button)
        row.addWidget(count_button)
        for signal in (
            state.image_state.image_changed,
            state.image_state.region_changed,
            state.image_state.drawn_region_changed,
            state.view_state.mode_changed,
            state.comparison.run_changed,
            self._drawer.changed,
        ):
            signal.connect(self._update_controls)
        self.hide()

    def _on_source_selected(self, option: str) -> None:
        if option == "drawn":
            self._drawer.start_drawing()
        else:
            self._drawer.stop_drawing()
            self._state.image_state.set_drawn_region(None)

    def _update_controls(self) -> None:
        image_state, is_drawing = self._state.image_state, self._drawer.is_drawing
        self.setVisible(image_state.slide is not None and self._state.view_state.is_comparing)
        if not (image_state.slide and image_state.region and image_state.image):
            return
        self.source_control.set_current_option("drawn" if is_drawing or image_state.drawn_region else "visible")
        self.pinned_button.setVisible(bool(self._state.comparison.data.list_protected_regions()))
        if is_drawing:
            text = "Drag a box on the slide. Enter takes the visible area, and Esc cancels."
        elif image_state.is_awaiting_region:
            text = "Zoom in or draw a region to see results."
        else:
            pixel_size = image_state.image.pixel_size
            text = _describe_region(image_state.region) + (f", {pixel_size} a pixel" if pixel_size else "")
        self.region_label.setText(text)

    def _populate_pinned_menu(self) -> None:
        self.pinned_menu.clear()
        for region in self._state.comparison.data.list_protected_regions():
            title = f"x {region.box[0]}, y {region.box[1]}: {_describe_region(region)}"
            self.pinned_menu.addAction(title, partial(self._show_region, region))

    def _show_region(self, region: PlaneRegion) -> None:
        self._drawer.stop_drawing()
        self._camera.fit_box(*region.box)
        self._state.image_state.set_drawn_region(region)


def _describe_region(region: PlaneRegion) -> str:
    (left, top, right, bottom), factor = region
    return f"{right - left} × {bottom - top} at {'full' if factor == 1 else f'1/{factor}'} resolution"
