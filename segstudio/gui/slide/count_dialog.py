"""The dialog that starts the count of a whole slide."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from segstudio.core.slide import Slide
from segstudio.engine.runtime.thread_pool import get_core_count
from segstudio.gui.exchange.task_dialog import PathField, TaskDialog
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import create_label, create_row, set_help_text
from segstudio.services.runs.presets import COUNTING_METHODS
from segstudio.services.runs.recipe import Recipe
from segstudio.services.slide.counting import CountOptions, get_default_output_directory

_FORMAT_TITLES = {"csv": "Statistics (CSV)", "geojson": "Outlines for QuPath (GeoJSON)", "tiff": "Label image (TIFF)"}


class SlideCountDialog(TaskDialog):
    """Collects the recipe, the area and the output of a count of `slide`, which runs after the dialog has closed."""

    count_requested = Signal(object, object)
    """Carries the Recipe and the CountOptions."""

    def __init__(self, slide: Slide, state: AppState, parent: QWidget) -> None:
        super().__init__("Count whole slide", "Count", state.jobs, state.notifier, parent)
        pane_recipe, region = state.comparison.active_pane.recipe, state.image_state.drawn_region
        self._recipes = [pane_recipe] if pane_recipe.method.create_tile_segmenter else []
        self._recipes += [Recipe(name) for name in COUNTING_METHODS if name != pane_recipe.method_name]
        self._box = region.box if region else None
        self.recipe_box = set_help_text(
            QComboBox(), "Method", "The active pane's recipe if it can count a slide, or a method at its defaults."
        )
        self.recipe_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.recipe_box.addItems([recipe.title for recipe in self._recipes])
        self.output_field = PathField(
            "Results",
            "An earlier count of this slide is replaced.",
            slide.path.parent,
            str(get_default_output_directory(slide.path)),
        )
        self.format_checkboxes = {
            name: set_help_text(QCheckBox(title), title, "Write this file.") for name, title in _FORMAT_TITLES.items()
        }
        for checkbox in self.format_checkboxes.values():
            checkbox.setChecked(True)
        self.form.addRow("Method", self.recipe_box)
        self.region_checkbox = set_help_text(
            QCheckBox("Only the drawn region", self), "Area", "Count the objects whose centre is in the drawn region."
        )
        if region:
            self.form.addRow("Area", self.region_checkbox)
        else:
            self.region_checkbox.hide()
        self.form.addRow("Results", create_row(self.output_field, self.output_field.create_browse_button()))
        self.form.addRow("Write", create_row(*self.format_checkboxes.values()))
        self.form.addRow("", create_label("The count runs in the background, and skips empty glass.", "muted"))

    def run_action(self) -> None:
        """Request the count, and close."""
        options = CountOptions(
            self.output_field.path,
            get_core_count(),
            [name for name, checkbox in self.format_checkboxes.items() if checkbox.isChecked()],
            self._box if self.region_checkbox.isChecked() else None,
        )
        self.count_requested.emit(self._recipes[self.recipe_box.currentIndex()], options)
        self.accept()
