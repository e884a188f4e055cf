"""The list of the recipe's analysis steps."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QScrollArea, QToolButton, QVBoxLayout, QWidget

from segstudio.core.rasterize import rasterize_polygon
from segstudio.core.slide import Plane
from segstudio.core.text_format import format_number
from segstudio.gui.measurements.column_titles import format_column_title
from segstudio.gui.widgets.basic import ElidedLabel, create_icon_button, format_tooltip, set_help_text, set_role
from segstudio.services.runs.steps import RangeClassifier, RegionLimit, Step

_MAX_VISIBLE_ROWS = 3


def format_step_title(step: Step, image: Plane | None) -> str:
    """Return a short description of `step`, with the title of its column, or the area of its region on `image`."""
    if isinstance(step, RegionLimit):
        return f"Keep inside {_format_region_area(step, image) if image else 'the drawn region'}"
    range_text = replace(step, column=format_column_title(step.column)).format_range()
    return f"{step.class_name}: {range_text}" if isinstance(step, RangeClassifier) else f"Keep {range_text}"


def _format_region_area(step: RegionLimit, image: Plane) -> str:
    """Return the area of the pixels of `image` that are inside `step`, such as "a region of 0.14 mm²"."""
    pixel_count, size = int(rasterize_polygon(step.vertices, image.shape).area), image.pixel_size
    if not pixel_count:
        return "a region outside this image"
    if size is None:
        return f"a region of {pixel_count:,} px²"
    area, unit = pixel_count * size.x * size.y, size.unit
    if unit == "µm" and area >= 1e6:
        area, unit = area / 1e6, "mm"
    return f"a region of {format_number(area)} {unit}²"


class StepRow(QWidget):
    """One step's description, with buttons to apply it again, to change it and to remove it."""

    def __init__(self, number: int, step: Step, title: str) -> None:
        super().__init__()
        self.title_label = ElidedLabel()
        self.title_label.setText(f"{number}. {title}")
        self.title_label.setToolTip(format_tooltip(step.title))
        self.apply_button = set_help_text(
            QToolButton(),
            f"Apply step {number} again",
            "So many objects contradict this step, including any that you drew or corrected. Press to apply it.",
        )
        self.apply_button.setProperty("role", "small")
        self.change_button = set_help_text(QToolButton(), f"Change step {number}", "Change this step.")
        self.change_button.setCheckable(True)
        self.change_button.setText("Change")
        self.change_button.setProperty("role", "small")
        self.remove_button = create_icon_button("close", f"Remove step {number}", "Remove this step.")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.title_label, 1)
        layout.addWidget(self.apply_button)
        layout.addWidget(self.change_button)
        layout.addWidget(self.remove_button)


class StepList(QScrollArea):
    """A StepRow for each step. It is hidden while there are none."""

    apply_requested = Signal(object)
    change_toggled = Signal(object)
    remove_requested = Signal(object)
    """Each carries the step."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(content := QWidget())
        self._row_layout = QVBoxLayout(content)
        self._row_layout.setContentsMargins(0, 0, 0, 0)
        self._row_layout.setSpacing(0)
        self.rows: list[StepRow] = []
        self._steps: Sequence[Step] = ()
        self._image_geometry: Hashable = None
        self.hide()

    def show_steps(self, steps: Sequence[Step], edited_step: Step | None, image: Plane | None) -> None:
        """List `steps` as they apply to `image`, and mark `edited_step` as the one that is being changed."""
        image_geometry = image and (image.shape, image.pixel_size)
        if (steps, image_geometry) != (self._steps, self._image_geometry):
            self._steps, self._image_geometry = steps, image_geometry
            self._create_rows(image)
        for row, step in zip(self.rows, steps, strict=True):
            row.change_button.setChecked(step == edited_step)
            set_role(row.title_label, "title" * (step == edited_step))
            row.change_button.setText("Cancel" if step == edited_step else "Change")

    def show_conflict_counts(self, counts: Sequence[int]) -> None:
        """Offer to apply each listed step again if its entry of `counts`, the objects that contradict it, is not 0."""
        for row, step, count in zip(self.rows, self._steps, counts, strict=True):
            row.apply_button.setText(f"{'Reclassify' if isinstance(step, RangeClassifier) else 'Delete'} {count:,}")
            row.apply_button.setVisible(count > 0)

    def _create_rows(self, image: Plane | None) -> None:
        for row in self.rows:
            row.hide()
            row.deleteLater()
        self.rows = [
            StepRow(number, step, format_step_title(step, image)) for number, step in enumerate(self._steps, 1)
        ]
        for index, row in enumerate(self.rows):
            self._row_layout.addWidget(row)
            row.apply_button.clicked.connect(partial(self._emit_step, self.apply_requested.emit, index))
            row.change_button.clicked.connect(partial(self._emit_step, self.change_toggled.emit, index))
            row.remove_button.clicked.connect(partial(self._emit_step, self.remove_requested.emit, index))
        self.setFixedHeight(sum(row.sizeHint().height() for row in self.rows[:_MAX_VISIBLE_ROWS]))
        self.setVisible(bool(self.rows))

    def _emit_step(self, emit: Callable[[Step], None], index: int, _: bool = False) -> None:
        emit(self._steps[index])
