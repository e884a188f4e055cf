"""The widgets of the Measurements panel."""

import html
from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QPushButton, QStackedWidget, QTabBar, QVBoxLayout, QWidget

from segstudio.core.arrays import Bools
from segstudio.core.text_format import format_count
from segstudio.gui.measurements.plot_pages import HistogramPage, ScatterPage
from segstudio.gui.measurements.rows import CLASS_COLUMN, NO_ROWS, ObjectRows
from segstudio.gui.measurements.step_list import StepList
from segstudio.gui.measurements.table import ObjectTable
from segstudio.gui.widgets.basic import (
    ElidedLabel,
    SegmentedControl,
    create_icon_button,
    create_label,
    set_help_text,
    set_role,
)

IMAGE_SCOPE, PROJECT_SCOPE = "image", "project"

_SUMMARY_TAB_INDEX = 3
_MAX_LISTED_CLASSES = 6
_MAX_NAME_WIDTH = 150
_MIN_WIDTH = 340


class MeasurementsPanel(QWidget):
    """The class counts above a table and two plots, with the recipe's steps and the counting commands below."""

    visibility_changed = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self._rows, self._is_selected = NO_ROWS, np.zeros(0, bool)
        self.heading = ElidedLabel("title")
        self.scope_selector = SegmentedControl(
            {IMAGE_SCOPE: "Measure the open image.", PROJECT_SCOPE: "Measure the objects of the whole project."},
            {IMAGE_SCOPE: "This image", PROJECT_SCOPE: "All images"},
        )
        self.close_button = create_icon_button("close", "Close Measurements", "Close this panel ({view.measurements}).")
        self.class_label = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.solid_label = create_label(role="muted", wrap=True)
        self.solid_label.hide()
        self.copy_button = create_icon_button("copy", "Copy rows", "Copy the selected rows, or all, for a spreadsheet.")
        self.save_button = create_icon_button("export", "Save CSV", "Save the whole table as CSV.")
        self.table = ObjectTable("Measurements", "Click a row to find its object, or a heading to sort.")
        self.summary_table = ObjectTable(
            "Counts per image", "Areas and intensities are means over the objects. Click a row to open its image."
        )
        self.histogram_page, self.scatter_page = HistogramPage(), ScatterPage()
        self.placeholder_label = create_label(role="muted", wrap=True)
        self.placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.tabs, self._pages = QTabBar(drawBase=False, expanding=False), QStackedWidget()
        self.tabs.setObjectName("details")
        set_help_text(self.tabs, "Views of the measurements", "Show the measurements as a table or as a plot.")
        for title, page in (("Table", self.table), ("Histogram", self.histogram_page), ("Scatter", self.scatter_page)):
            self.tabs.addTab(title)
            self._pages.addWidget(page)
        self.tabs.setTabVisible(self.tabs.addTab("Per image"), False)
        self._pages.addWidget(self.summary_table)
        self._pages.addWidget(self.placeholder_label)
        self.step_list = StepList()
        self.recount_button = set_help_text(
            QPushButton("Counts may be too low: count again…"),
            "Count again",
            "A filter or region is now wider than in the last count, which did not store the objects that it removed.",
        )
        self.recount_button.setProperty("role", "problem")
        self.region_button = set_help_text(
            QPushButton("Limit to a region"),
            "Limit to a region",
            "Draw a region on the image, and count only the objects whose centres are inside it.",
        )
        self.convert_button = set_help_text(
            QPushButton("Convert regions to objects"),
            "Convert regions to objects",
            "Store the regions in the project with their classes, so that you can correct them.",
        )
        self.count_all_button = set_help_text(
            QPushButton("Count all images"),
            "Count all images",
            "Run the recipe and its steps on every image that has no objects yet.",
        )
        self._build_layout()
        self._pages.setCurrentWidget(self.placeholder_label)
        self.tabs.currentChanged.connect(self._update_page)

    def show_rows(self, rows: ObjectRows, placeholder: str, is_error: bool = False) -> None:
        """Show `rows`, or the text `placeholder` if there are none."""
        self.placeholder_label.setText(placeholder)
        set_role(self.placeholder_label, "problem" if is_error else "muted")
        if rows is not self._rows:
            self._rows, self._is_selected = rows, np.zeros(rows.count, bool)
            self._update_page()
            self.solid_label.setText(_format_solid_count(rows))
            self.solid_label.setVisible(bool(self.solid_label.text()))
        self.heading.setText(
            format_count(rows.count, "region" if rows.run else "object") if rows.table else "Measurements"
        )
        for button in (self.copy_button, self.save_button):
            button.setEnabled(bool(rows.table))

    def show_class_counts(self, keys: Mapping[str, str]) -> None:
        """Show the count of each class in the rows, and the key that `keys` has for its name."""
        self.class_label.setText(self._format_class_counts(keys))
        self.class_label.setVisible(bool(self.class_label.text()))

    @property
    def is_summary_shown(self) -> bool:
        return self.tabs.currentIndex() == _SUMMARY_TAB_INDEX

    def show_scope(self, is_whole_project: bool) -> None:
        """Mark the scope. Only the whole project has the Per image tab."""
        self.scope_selector.set_current_option(PROJECT_SCOPE if is_whole_project else IMAGE_SCOPE)
        if self.is_summary_shown and not is_whole_project:
            self.tabs.setCurrentIndex(0)
        self.tabs.setTabVisible(_SUMMARY_TAB_INDEX, is_whole_project)

    def show_summary(self) -> None:
        self.tabs.setCurrentIndex(_SUMMARY_TAB_INDEX)

    def show_selection(self, is_selected: Bools) -> None:
        self._is_selected = is_selected
        if not self.is_summary_shown:
            self._current_page.show_selection(is_selected)

    def showEvent(self, event: QShowEvent) -> None:
        self.visibility_changed.emit(True)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.visibility_changed.emit(False)

    @property
    def _current_page(self) -> ObjectTable | HistogramPage | ScatterPage:
        return (self.table, self.histogram_page, self.scatter_page, self.summary_table)[self.tabs.currentIndex()]

    def _update_page(self) -> None:
        """Give the rows to the current page, and release those of the hidden pages, which then cost nothing."""
        for page in (self.table, self.histogram_page, self.scatter_page):
            if page is self._current_page or not self._rows.table:
                page.show_rows(self._rows)
        self.summary_table.show_rows(summary := (self.is_summary_shown and self._rows.summary) or NO_ROWS)
        self.show_selection(self._is_selected)
        row_count = summary.count if self.is_summary_shown else self._rows.count
        self._pages.setCurrentWidget(self._current_page if row_count else self.placeholder_label)

    def _format_class_counts(self, keys: Mapping[str, str]) -> str:
        """Return rich text with each class's swatch, count and percentage. Only the names come from the user."""
        rows = self._rows
        if not rows.count or CLASS_COLUMN not in rows.table:
            return ""
        counts = np.bincount(rows.class_indices, minlength=len(rows.classes)).tolist()
        entries = []
        for (name, colour), count in zip(rows.classes[:_MAX_LISTED_CLASSES], counts, strict=False):
            short_name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _MAX_NAME_WIDTH)
            key_text = f", key {keys[name]}" if keys.get(name) else ""
            text = html.escape(f" {count:,} {short_name} ({count / rows.count:.1%}{key_text}) ").replace(" ", "&nbsp;")
            entries.append(f'<span style="color: #{colour:06x}">■</span>{text}')
        if other_count := sum(counts[_MAX_LISTED_CLASSES:]):
            entries.append(f"{other_count:,}&nbsp;others&nbsp;({other_count / rows.count:.1%})")
        return " ".join(entries)

    def _build_layout(self) -> None:
        self.setMinimumWidth(_MIN_WIDTH)
        self._pages.setMinimumHeight(200)
        self.scope_selector.setFixedWidth(self.scope_selector.sizeHint().width() + 8)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 6, 8, 6)
        layout.setSpacing(4)
        layout.addLayout(_create_row_layout(self.heading, self.scope_selector, self.close_button))
        layout.addWidget(self.class_label)
        layout.addWidget(self.solid_label)
        layout.addLayout(_create_row_layout(self.tabs, self.copy_button, self.save_button))
        layout.addWidget(self._pages, 1)
        layout.addWidget(rule := QFrame())
        rule.setObjectName("rule")
        rule.setFixedHeight(1)
        layout.addWidget(self.step_list)
        layout.addWidget(self.recount_button)
        layout.addWidget(self.convert_button)
        layout.addLayout(button_row := QHBoxLayout())
        button_row.addWidget(self.region_button)
        button_row.addWidget(self.count_all_button)


def _format_solid_count(rows: ObjectRows) -> str:
    """Return how many solids the objects of a project's Z stacks form, or an empty string if it has no such objects."""
    if rows.solid_indices is None or "Z" not in rows.table or not np.any(rows.table["Z"] > 0):
        return ""
    indices = rows.solid_indices[~np.isnan(rows.table["Z"])]
    if unlinked_count := int(np.count_nonzero(indices < 0)):
        count_text = format_count(unlinked_count, "object")
        return f"Each Z slice is counted separately, in {count_text}. Annotate > Link into tracks joins them."
    return f"{format_count(len(indices), 'object')} on Z slices form {format_count(len(np.unique(indices)), 'solid')}."


def _create_row_layout(stretched_widget: QWidget, *widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    row.addWidget(stretched_widget, 1)
    for widget in widgets:
        row.addWidget(widget)
    return row
