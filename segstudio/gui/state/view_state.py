"""The current workspace, and how results are drawn over the image."""

from dataclasses import replace
from enum import StrEnum
from typing import Any

from PySide6.QtCore import QObject, Signal

from segstudio.engine.rendering.image_adjustment import ImageAdjustment
from segstudio.engine.rendering.object_style import ObjectStyle
from segstudio.engine.rendering.overlay import OverlayStyle, ViewMode
from segstudio.gui.state.analysis_overlay import AnalysisOverlay
from segstudio.gui.state.count_overlay import CountOverlay
from segstudio.gui.state.explain_overlay import ExplainOverlay
from segstudio.gui.state.image_state import ImageState
from segstudio.services.runs.recipe import Recipe

_SHARED_STYLE_FIELDS = ("line_colour", "line_width", "fills_dense_regions")


class WorkspaceMode(StrEnum):
    """The window's workspaces: panes side by side, one canvas with annotation tools, and a grid of object crops."""

    COMPARE = "compare"
    ANNOTATE = "annotate"
    REVIEW = "review"


class ViewState(QObject):
    """Holds the workspace mode, the overlay style, the hovered pixel, and the Explain and analysis overlays."""

    mode_changed = Signal()
    style_changed = Signal()
    """`style` or `is_overlay_visible` changed."""
    object_style_changed = Signal()
    image_adjustment_changed = Signal()
    hover_changed = Signal()
    explain_overlay_changed = Signal()
    analysis_overlay_changed = Signal()
    count_overlay_changed = Signal()

    def __init__(self, image_state: ImageState, parent: QObject) -> None:
        super().__init__(parent)
        self._image_state = image_state
        self.mode = WorkspaceMode.COMPARE
        self.style = OverlayStyle()
        self.object_style = ObjectStyle()
        self.image_adjustment = ImageAdjustment()
        self.is_overlay_visible = True
        self.hover_point: tuple[int, int] | None = None
        """The pixel (x, y) of the plane under the crosshair."""
        self.explain_overlay = ExplainOverlay()
        self.analysis_overlay = AnalysisOverlay()
        self.count_overlay: CountOverlay | None = None
        image_state.image_replaced.connect(self._on_image_replaced)

    @property
    def is_comparing(self) -> bool:
        return self.mode == WorkspaceMode.COMPARE

    @property
    def is_annotating(self) -> bool:
        return self.mode == WorkspaceMode.ANNOTATE

    @property
    def image_hover_point(self) -> tuple[int, int] | None:
        """`hover_point` in the pixels of the working region, or None if it is outside."""
        return self._image_state.convert_point_to_image(self.hover_point)

    @property
    def overlay_opacity(self) -> float:
        """The value of the opacity slider, from 0 to 1: of the regions in Compare, and else of the objects' fills.

        It can change with `style_changed` and with `object_style_changed`.
        """
        if self.mode != WorkspaceMode.COMPARE:
            return self.object_style.opacity
        return self.style.line_opacity if self.style.view == ViewMode.OUTLINES else self.style.opacity

    def set_overlay_opacity(self, opacity: float) -> None:
        """Set `overlay_opacity` to `opacity`."""
        if self.mode != WorkspaceMode.COMPARE:
            self.update_object_style(opacity=opacity)
        else:
            self.update_style(**{"line_opacity" if self.style.view == ViewMode.OUTLINES else "opacity": opacity})

    def set_mode(self, mode: WorkspaceMode, style: OverlayStyle) -> None:
        """Switch to the workspace `mode`, and show its overlay in `style` with the current outline settings."""
        self.mode = mode
        self.style = replace(style, **{name: getattr(self.style, name) for name in _SHARED_STYLE_FIELDS})
        self.is_overlay_visible = True
        self.mode_changed.emit()
        self.style_changed.emit()

    def update_style(self, **changes: Any) -> None:
        """Replace the fields of `style` that `changes` names, and show the overlay if it was hidden."""
        self.style = replace(self.style, **changes)
        self.is_overlay_visible = True
        self.style_changed.emit()

    def update_object_style(self, **changes: Any) -> None:
        """Replace the fields of `object_style` that `changes` names, and show the overlay if it was hidden."""
        self.object_style = replace(self.object_style, **changes)
        self.object_style_changed.emit()
        if not self.is_overlay_visible:
            self.set_overlay_visible(True)

    def set_image_adjustment(self, adjustment: ImageAdjustment) -> None:
        self.image_adjustment = adjustment
        self.image_adjustment_changed.emit()

    def set_overlay_visible(self, is_visible: bool) -> None:
        self.is_overlay_visible = is_visible
        self.style_changed.emit()

    def set_hover_point(self, point: tuple[int, int] | None) -> None:
        if point != self.hover_point:
            self.hover_point = point
            self.hover_changed.emit()

    def set_image_hover_point(self, point: tuple[int, int] | None) -> None:
        """Set `hover_point` from `point` in the pixels of the working region."""
        self.set_hover_point(self._image_state.convert_point_to_plane(point))

    def set_explain_overlay(self, overlay: ExplainOverlay) -> None:
        if not (overlay.is_empty and self.explain_overlay.is_empty):
            self.explain_overlay = overlay
            self.explain_overlay_changed.emit()

    def set_analysis_overlay(self, overlay: AnalysisOverlay) -> None:
        self.analysis_overlay = overlay
        self.analysis_overlay_changed.emit()

    def find_count_overlay(self, recipe: Recipe) -> CountOverlay | None:
        """Return the slide's counted objects if a pane with `recipe` shows them instead of its run."""
        overlay = self.count_overlay
        return overlay if overlay and self.is_comparing and overlay.recipe == recipe else None

    def set_count_overlay(self, overlay: CountOverlay | None) -> None:
        self.count_overlay = overlay
        self.count_overlay_changed.emit()

    def _on_image_replaced(self) -> None:
        self.hover_point = None  # No signal: its receivers still hold data of the previous image.
