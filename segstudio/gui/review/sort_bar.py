"""The bar above Review's grid: what it shows, the image filter, the minimum score, the sort order and the crop size."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QSlider, QWidget

from segstudio.gui.measurements.column_titles import get_column_titles
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.review.listing_controller import ListingController
from segstudio.gui.review.object_cells import format_sort_title
from segstudio.gui.widgets.basic import ElidedLabel, NumberBox, create_label, set_help_text
from segstudio.services.project.image_filter import ImageFilter
from segstudio.services.review.listing import SortKey, SortSource, SuggestionGroup
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.object_index import SHAPE_COLUMNS
from segstudio.services.review.suggestion_listing import SUGGESTION_SORT_KEYS

DEFAULT_CROP_SIZE = 112

_CROP_SIZE_RANGE = 64, 320
_UNMEASURED_KEY = SortKey(SortSource.PIXELS)


def create_score_box(help_text: str) -> NumberBox:
    """Return a spin box for a minimum score, from 0 to 1."""
    box = set_help_text(NumberBox(), "Minimum score", help_text)
    box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
    box.setFixedWidth(box.fontMetrics().horizontalAdvance("0.00") + 28)
    box.setRange(0, 1)
    box.setDecimals(2)
    box.setSingleStep(0.05)
    return box


class SortBar(QWidget):
    """Edits the order of a ListingController's query, and shows the active image filter."""

    def __init__(
        self, controller: ListingController, navigator: ImageNavigator, project_controller: ProjectController
    ) -> None:
        super().__init__()
        self._controller, self._navigator, self._project_controller = controller, navigator, project_controller
        self._sort_keys: list[SortKey] = []
        self.title_label = ElidedLabel("title", Qt.TextElideMode.ElideRight)
        self.filter_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self.clear_filter_button = set_help_text(
            QPushButton("Clear filter"), "Clear filter", "Show the objects of all images, and clear the image filter."
        )
        self.clear_filter_button.setProperty("role", "small")
        self.score_label = create_label("Score from")
        self.score_box = create_score_box("Show only the suggestions with at least this score.")
        self.sort_box = set_help_text(QComboBox(maxVisibleItems=24), "Sort by", "Choose the order of the objects.")
        self.sort_box.setFixedWidth(190)
        self.order_button = set_help_text(QPushButton(), "Sort order", "Switch between ascending and descending.")
        self.order_button.setProperty("role", "compact")
        self.order_button.setFixedWidth(self.fontMetrics().horizontalAdvance("Descending") + 24)
        self.size_slider = set_help_text(QSlider(Qt.Orientation.Horizontal), "Crop size", "Set the size of the crops.")
        self.size_slider.setRange(*_CROP_SIZE_RANGE)
        self.size_slider.setValue(DEFAULT_CROP_SIZE)
        self.size_slider.setSingleStep(8)
        self.size_slider.setPageStep(32)
        self.size_slider.setFixedWidth(90)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(12, 6, 12, 6)
        layout.setSpacing(8)
        for widget in (self.title_label, self.filter_label, self.clear_filter_button):
            layout.addWidget(widget)
        layout.addStretch()
        controls = create_label("Sort by"), self.sort_box, self.order_button, create_label(" Size"), self.size_slider
        for control in (self.score_label, self.score_box, *controls):
            layout.addWidget(control)
        self.sort_box.activated.connect(lambda index: controller.update_query(sort_key=self._sort_keys[index]))
        self.score_box.valueChanged.connect(self._set_min_score)
        self.order_button.clicked.connect(
            lambda: controller.update_query(is_descending=not controller.query.is_descending)
        )
        self.clear_filter_button.clicked.connect(lambda: navigator.set_filter(ImageFilter()))

    def show_query(self, title: str) -> None:
        """Show `title`, the image filter, and the controller's sort order among the available sort keys."""
        navigator, query = self._navigator, self._controller.query
        self.title_label.setText(title)
        criteria = ", ".join(navigator.image_filter.list_criteria(self._project_controller.project))
        image_counts = f"{len(navigator.filtered_paths):,} of {len(navigator.listing.paths):,} images"
        self.filter_label.setText(f"in {image_counts}: {criteria}")
        for widget in (self.filter_label, self.clear_filter_button):
            widget.setVisible(navigator.image_filter.is_active)
        for control in (self.score_label, self.score_box):
            control.setVisible(isinstance(query.group, SuggestionGroup))
        if round(self.score_box.value(), 2) != query.min_score:  # Setting it would discard text that is being typed.
            self.score_box.setValue(query.min_score)
        self.order_button.setText("Descending" if query.is_descending else "Ascending")
        if (sort_keys := self._list_sort_keys()) != self._sort_keys:
            self._sort_keys = sort_keys
            self.sort_box.clear()
            self.sort_box.addItems(
                ["Intensity and more…" if key == _UNMEASURED_KEY else format_sort_title(key) for key in sort_keys]
            )
        self.sort_box.setCurrentIndex(sort_keys.index(query.sort_key))

    def step_crop_size(self, step_count: int) -> None:
        """Change the crop size by `step_count` page steps of the slider, within its range."""
        self.size_slider.setValue(self.size_slider.value() + step_count * self.size_slider.pageStep())

    def _set_min_score(self, value: float) -> None:
        if (min_score := round(value, 2)) != self._controller.query.min_score:
            self._controller.update_query(min_score=min_score)

    def _list_sort_keys(self) -> list[SortKey]:
        controller = self._controller
        if isinstance(controller.query.group, SuggestionGroup):
            return list(dict.fromkeys([*SUGGESTION_SORT_KEYS, controller.query.sort_key]))
        attribute_names = controller.listing.attribute_names if controller.listing else ()
        pixel_names = get_column_titles(controller.pixel_index.table, ("id", "image_id", *SHAPE_COLUMNS))
        sort_keys = [
            *([SortKey(SortSource.SEVERITY)] if isinstance(controller.query.group, Mistake) else []),
            SortKey(SortSource.IMAGE),
            SortKey(SortSource.CLASS),
            *(SortKey(SortSource.SHAPE, name) for name in SHAPE_COLUMNS),
            *(SortKey(SortSource.ATTRIBUTE, name) for name in attribute_names),
            *(SortKey(SortSource.PIXELS, name) for name in pixel_names or [_UNMEASURED_KEY.name]),
        ]
        return list(dict.fromkeys([*sort_keys, controller.query.sort_key]))
