"""The Convert to polygon command: a live preview of the selected objects as polygons, with a simplification slider."""

from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QSlider, QWidget

from segstudio.core.rasterize import PointF
from segstudio.core.records import ObjectRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.tools.base_tool import Tool, ToolContext
from segstudio.gui.annotate.tools.shape_painting import OutlineOverlay
from segstudio.gui.annotate.tools.tool_painting import MapToWidget
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.services.project.polygon_conversion import PolygonConversion, convert_to_polygons

_TITLE = "Convert to polygon"
_MAX_SLIDER_VALUE, _DEFAULT_SLIDER_VALUE = 50, 10
_BAR_MARGIN = 10
_MAX_SILENT_OBJECT_COUNT = 100  # A longer job shows its progress in the status bar.


class SimplificationBar(QFrame):
    """The slider and the buttons of a conversion, floating over `view`, which keeps its size."""

    def __init__(self, view: QWidget) -> None:
        super().__init__(view)
        self._view, self._is_at_top = view, False
        self.setObjectName("simplification")
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.slider = set_help_text(
            QSlider(Qt.Orientation.Horizontal),
            "Simplify",
            "How far the polygon may deviate from the outline, in the image's pixels. At 0 it is exact.",
        )
        self.slider.setMaximum(_MAX_SLIDER_VALUE)
        self.slider.setValue(_DEFAULT_SLIDER_VALUE)
        self.slider.setMinimumWidth(110)
        self.tolerance_label, self.result_label = create_label(), create_label(role="muted")
        self.result_label.setToolTip("IoU is the overlap with the present mask. For several objects, the lowest.")
        for label, text in ((self.tolerance_label, "0.00 px"), (self.result_label, "8,888 vertices · IoU ≥ 0.888")):
            label.setMinimumWidth(label.fontMetrics().horizontalAdvance(text) + 4)  # The slider must not shift.
        self.apply_button = set_help_text(QPushButton("Apply"), "Apply", "Replace the shapes with these (Enter)")
        self.cancel_button = set_help_text(QPushButton("Cancel"), "Cancel", "Keep the present shapes (Esc)")
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 5, 6, 5)
        for widget in (create_label("Simplify"), self.slider, self.tolerance_label, self.result_label):
            row.addWidget(widget)
        for button in (self.apply_button, self.cancel_button):
            button.setProperty("role", "small")
            button.setAutoDefault(True)  # Otherwise Enter on the focused Cancel button would apply.
            row.addWidget(button)
        self.slider.valueChanged.connect(self._update_tolerance_label)
        self._update_tolerance_label()
        self.hide()
        view.installEventFilter(self)

    @property
    def tolerance(self) -> float:
        """The simplification tolerance in pixels. It is quadratic in the slider's value, for fine steps near 0."""
        return self.slider.value() ** 2 / 100

    def show_bar(self, is_at_top: bool) -> None:
        """Show the bar at the top or the bottom of the view, and give the slider the keyboard focus."""
        self._is_at_top = is_at_top
        self._update_position()
        self.show()
        self.slider.setFocus()

    def hide_bar(self) -> None:
        """Hide the bar, and return the keyboard focus to the view if the bar has it."""
        if (focus_widget := self.window().focusWidget()) and self.isAncestorOf(focus_widget):
            self._view.setFocus()
        self.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_position()
        return False

    def _update_position(self) -> None:
        self.adjustSize()
        y = _BAR_MARGIN if self._is_at_top else self._view.height() - self.height() - _BAR_MARGIN
        self.move(max((self._view.width() - self.width()) // 2, 0), y)

    def _update_tolerance_label(self) -> None:
        self.tolerance_label.setText(f"{self.tolerance:.3g} px")


class PolygonConverter(QObject):
    """Computes the polygons for the slider's tolerance in a background job, and applies them as one undo entry."""

    changed = Signal()
    """The preview changed."""
    finished = Signal()
    """The conversion was applied or cancelled."""

    def __init__(self, context: ToolContext, jobs: JobRunner, view: QWidget) -> None:
        super().__init__(view)
        self._context, self._editor, self._jobs = context, context.editor, jobs
        self.bar = SimplificationBar(view)
        self.overlay: OutlineOverlay | None = None
        """The latest preview."""
        self._records: list[ObjectRecord] = []
        """The objects to convert. Empty while no conversion is open."""
        self._image_shape = 0, 0
        self._conversion: PolygonConversion | None = None
        """The result for the slider's present value, or None while it is being computed."""
        self._is_apply_pending = False
        self.bar.slider.valueChanged.connect(self._submit_job)
        self.bar.apply_button.clicked.connect(self.apply_conversion)
        self.bar.cancel_button.clicked.connect(self.close_conversion)
        for signal in (self._editor.changed, self._editor.project_controller.changed):
            signal.connect(self._close_if_outdated)

    @property
    def is_open(self) -> bool:
        return bool(self._records)

    def open_conversion(self, image_shape: tuple[int, int], view_centre_y: float) -> None:
        """Preview the selected objects, which are on an image of `image_shape`, as polygons.

        The bar is shown on the side of the image row `view_centre_y` that is away from the objects.
        """
        self._records, self._image_shape = self._editor.editable_selected_objects, image_shape
        if self._records:
            self.bar.result_label.setText("Tracing…")
            annotation = self._editor.editable_annotation
            mean_y = annotation.boxes[annotation.match_ids(self._editor.selected_ids), 1::2].mean()
            self.bar.show_bar(is_at_top=float(mean_y) > view_centre_y)
            self._submit_job()
        else:
            self._context.notifier.show_status("Select unlocked objects to convert to polygons.")

    def apply_conversion(self) -> None:
        """Replace the objects' shapes with the polygons, as soon as those for the slider's value are computed."""
        self._is_apply_pending = self.is_open
        if conversion := self._conversion:
            self.close_conversion()
            self._editor.replace_shapes(_TITLE, conversion.new_shapes)

    def close_conversion(self) -> None:
        """Discard the preview, if there is one."""
        if self.is_open:
            self._records, self._conversion, self.overlay, self._is_apply_pending = [], None, None, False
            self._jobs.cancel_job(self)
            self.bar.hide_bar()
            self.finished.emit()

    def _close_if_outdated(self) -> None:
        if self.is_open and self._editor.editable_selected_objects != self._records:
            self.close_conversion()

    def _submit_job(self) -> None:
        if self.is_open:
            self._conversion = None
            title = "Tracing polygons" if len(self._records) > _MAX_SILENT_OBJECT_COUNT else ""
            run_job = partial(_compute_preview, self._records, self.bar.tolerance, self._image_shape)
            self._jobs.submit_job(self, title, run_job, self._on_preview_computed, self._on_error)

    def _on_preview_computed(self, preview: tuple[PolygonConversion, OutlineOverlay]) -> None:
        conversion, self.overlay = preview
        self._conversion = conversion
        relation = "≥ " if len(self._records) > 1 else ""
        self.bar.result_label.setText(f"{conversion.vertex_count:,} vertices · IoU {relation}{conversion.min_iou:.3f}")
        self.changed.emit()
        if self._is_apply_pending:
            self.apply_conversion()

    def _on_error(self, error: Exception) -> None:
        self.close_conversion()
        self._context.notifier.show_error(error)


class ConversionTool(Tool):
    """Replaces the current tool while `converter` is open: it paints the preview, and receives Enter and Esc."""

    HINT = "The slider sets how closely the polygon follows the outline. Enter applies it, and Esc cancels."

    def __init__(self, context: ToolContext, image_shape: tuple[int, int], converter: PolygonConverter) -> None:
        super().__init__(context, image_shape)
        self._converter = converter
        self.cursor = Qt.CursorShape.ArrowCursor

    @property
    def has_gesture(self) -> bool:
        return True

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None: ...

    def handle_release(self) -> None: ...

    def finish_object(self) -> None:
        self._converter.apply_conversion()

    def commit_gesture(self) -> None:
        self.cancel_gesture()

    def cancel_gesture(self) -> None:
        self._converter.close_conversion()

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        if overlay := self._converter.overlay:
            overlay.paint(painter, map_to_widget, has_vertices=True)


def _compute_preview(
    records: list[ObjectRecord], tolerance: float, image_shape: tuple[int, int], context: RunContext
) -> tuple[PolygonConversion, OutlineOverlay]:
    conversion = convert_to_polygons(records, tolerance, image_shape, context)
    return conversion, OutlineOverlay.from_geometries(geometry for geometry, _ in conversion.new_shapes.values())
