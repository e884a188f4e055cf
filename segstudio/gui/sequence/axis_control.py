"""The controls of one axis: a slider with marks for the labelled planes, or a list of named series."""

from collections.abc import Iterable

from PySide6.QtCore import QRect, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QSlider, QStyle, QStyleOptionSlider, QWidget

from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import NumberBox, create_label, set_help_text, set_role
from segstudio.services.images.plane_axes import NO_MARKS, AxisMarks, PlaneAxis

_MARK_HEIGHT, _MIN_MARK_WIDTH = 4, 3
_SUGGESTION_MARK_COLOUR = "#e08a00"
_MIN_SLIDER_WIDTH, _MAX_SERIES_BOX_WIDTH = 48, 130
_SLIDER_HELP = (
    "{sequence.previous_plane} and {sequence.next_plane} step along the axis last used. "
    "Marks above the slider are planes with objects, and orange marks below it are planes with suggestions."
)


class MarkedSlider(QSlider):
    """A horizontal slider with marks above its groove for objects, and below it for suggestions."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setMinimumWidth(_MIN_SLIDER_WIDTH)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # After a drag, the canvas still has its keys.
        self.marks = NO_MARKS
        self._mark_rects: tuple[tuple[int, int], list[QRect], list[QRect]] | None = None
        """The (width, maximum) for which the rectangles of both kinds of marks were computed, and those."""

    def set_marks(self, marks: AxisMarks) -> None:
        if marks is not self.marks:
            self.marks, self._mark_rects = marks, None
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Move the handle to a click beside it, where a drag continues. Near a mark, move it to the marked plane."""
        x, handle_rect = event.position().x(), self._get_handle_rect()
        if event.button() == Qt.MouseButton.LeftButton and not handle_rect.left() <= x <= handle_rect.right():
            scale = (self.width() - handle_rect.width()) / max(self.maximum(), 1)
            index = (x - handle_rect.width() / 2) / scale
            marked_indices = (*self.marks.object_indices, *self.marks.suggestion_indices)
            nearest = min(marked_indices, key=lambda marked: abs(marked - index), default=None)
            is_near_mark = nearest is not None and abs(nearest - index) * scale <= _MIN_MARK_WIDTH
            self.setValue(nearest if nearest is not None and is_near_mark else round(index))
            if not self._get_handle_rect().contains(event.position().toPoint()):
                return  # QSlider would add a page step.
        super().mousePressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        layout_key = self.width(), self.maximum()
        if self._mark_rects is None or self._mark_rects[0] != layout_key:
            centre = self.height() // 2
            self._mark_rects = (
                layout_key,
                self._compute_mark_rects(self.marks.object_indices, centre - 4 - _MARK_HEIGHT),
                self._compute_mark_rects(self.marks.suggestion_indices, centre + 4),
            )
        with QPainter(self) as painter:
            for rects, colour in zip(self._mark_rects[1:], (theme.colours.text, _SUGGESTION_MARK_COLOUR), strict=True):
                for rect in rects:
                    painter.fillRect(rect, QColor(colour))
        super().paintEvent(event)

    def _get_handle_rect(self) -> QRect:
        self.initStyleOption(option := QStyleOptionSlider())
        control = QStyle.ComplexControl.CC_Slider
        return self.style().subControlRect(control, option, QStyle.SubControl.SC_SliderHandle, self)

    def _compute_mark_rects(self, indices: Iterable[int], top: int) -> list[QRect]:
        """Return a rectangle for each pixel column that has one of `indices`, under the handle's centre there."""
        handle_width = self._get_handle_rect().width()
        scale = (self.width() - handle_width) / max(self.maximum(), 1)
        columns = {round((handle_width - _MIN_MARK_WIDTH) / 2 + index * scale) for index in indices}
        return [QRect(column, top, _MIN_MARK_WIDTH, _MARK_HEIGHT) for column in columns]


class AxisControl(QWidget):
    """Shows the position on one axis, counted from 1, with its time or depth."""

    index_requested = Signal(int)
    """Carries the index along the axis, counted from 0."""

    def __init__(self) -> None:
        super().__init__()
        self.axis_name = ""
        self._index_titles: tuple[str, ...] = ()
        self.title_label, self.offset_label = create_label(role="muted"), create_label(role="muted")
        self.slider, self.series_box = MarkedSlider(), QComboBox()
        self.number_box = NumberBox(decimals=0, minimum=1)
        self.number_box.setKeyboardTracking(False)
        self.number_box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
        self.series_box.setProperty("role", "small")
        self.series_box.setMaximumWidth(_MAX_SERIES_BOX_WIDTH)
        self.series_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for widget in (self.title_label, self.series_box, self.number_box, self.slider, self.offset_label):
            row.addWidget(widget, int(widget is self.slider))
        self.slider.valueChanged.connect(self.index_requested)
        self.slider.sliderPressed.connect(lambda: self.index_requested.emit(self.slider.value()))
        self.series_box.activated.connect(self.index_requested)
        self.number_box.valueChanged.connect(lambda number: self.index_requested.emit(int(number) - 1))

    def show_axis(self, axis: PlaneAxis, marks: AxisMarks, is_active: bool, is_projected: bool) -> None:
        """Show `axis`. `is_active` highlights its title, and `is_projected` hides its position."""
        if axis.name != self.axis_name:
            self.axis_name = axis.name
            self.title_label.setText(axis.title)
            set_help_text(self.slider, axis.title, _SLIDER_HELP)
            set_help_text(self.number_box, f"{axis.title} number", "The position on this axis, counted from 1.")
            set_help_text(self.series_box, axis.title, "The series of this file.")
        set_role(self.title_label, "title" if is_active else "muted")
        if axis.index_titles != self._index_titles:
            self._index_titles = axis.index_titles
            self.series_box.clear()
            self.series_box.addItems(axis.index_titles)
            self.series_box.view().setMinimumWidth(self.series_box.sizeHint().width())
        self.series_box.setCurrentIndex(axis.index)
        self.series_box.setVisible(bool(axis.index_titles))
        for widget in (self.number_box, self.slider):
            widget.setVisible(not axis.index_titles)
        self.setVisible(not is_projected)
        with QSignalBlocker(self.number_box), QSignalBlocker(self.slider):
            if self.slider.maximum() != axis.size - 1 or not self.number_box.suffix():
                self.number_box.setMaximum(axis.size)
                self.number_box.setSuffix(f"/{axis.size}")
                self.slider.setMaximum(axis.size - 1)
                self.slider.setPageStep(max(axis.size // 10, 1))
            if self.number_box.value() != axis.index + 1:  # Setting it would discard a number that is being typed.
                self.number_box.setValue(axis.index + 1)
            if not self.slider.isSliderDown():
                self.slider.setValue(axis.index)
        self.slider.set_marks(marks)
        self.offset_label.setVisible(axis.step is not None)
        self.offset_label.setText(axis.format_offset(axis.index))
        # The last offset is the longest. A label of varying width would move the slider under the pointer.
        self.offset_label.setFixedWidth(self.fontMetrics().horizontalAdvance(axis.format_offset(axis.size - 1)) + 6)
