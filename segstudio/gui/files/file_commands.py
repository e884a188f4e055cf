"""Commands that load ground truth and recipes, and save recipes, tables and region statistics."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from segstudio.core.arrays import Table
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.dialogs import show_open_dialog, show_save_dialog
from segstudio.io.annotations.registry import list_annotation_suffixes
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.labels.reader import list_label_suffixes
from segstudio.services.compare.region_report import format_region_report
from segstudio.services.measurement.table_export import write_spreadsheet_table
from segstudio.services.results.result_export import get_export_stem
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import write_recipe


class FileCommands(QObject):
    """Shows the file dialog of each command, and reads or writes the selected file in the background."""

    def __init__(self, state: AppState, get_directory: Callable[[], Path], parent: QWidget) -> None:
        """Create the commands. `get_directory` returns the directory in which their dialogs open."""
        super().__init__(parent)
        self._state, self.get_directory, self._dialog_parent = state, get_directory, parent

    def show_truth_dialog(self) -> None:
        """Ask for a label or annotation file, and load it as the open image's ground truth."""
        patterns = " ".join(
            f"*{cased_suffix}"
            for suffix in {*list_label_suffixes(), *list_annotation_suffixes()}
            for cased_suffix in (suffix, suffix.upper())
        )
        show_open_dialog(
            self._dialog_parent,
            "Load ground truth",
            self.get_directory(),
            f"Labels ({patterns})",
            self._state.comparison.load_truth,
        )

    def show_recipe_dialog(self) -> None:
        """Ask for a recipe file, and load it into the active pane."""
        show_open_dialog(
            self._dialog_parent,
            "Load a recipe",
            self.get_directory(),
            "Recipes (*.toml)",
            self._state.comparison.load_recipe,
        )

    def save_recipe(self, recipe: Recipe, comment: str = "", parent: QWidget | None = None) -> None:
        """Ask for a path, and save `recipe` there with `comment`. The dialog opens over `parent`, if given."""

        def on_accept(path: Path) -> None:
            self.submit_write_job(path, lambda _: write_recipe(recipe, path, comment))

        default_path = self.get_directory() / f"{recipe.method_name}.toml"
        show_save_dialog(parent or self._dialog_parent, "Save the recipe", default_path, {".toml": "Recipe"}, on_accept)

    def copy_region_statistics(self) -> None:
        """Copy the last selected region's statistics in every pane to the clipboard, separated by tabs."""

        def on_measured(text: str) -> None:
            QGuiApplication.clipboard().setText(text)
            self._state.notifier.show_status("Copied the region's statistics.")

        self._state.jobs.submit_job(
            self, "Measuring", self._create_region_reporter("\t"), on_measured, self._state.notifier.show_error
        )

    def save_region_statistics(self) -> None:
        """Ask for a path, and save the last selected region's statistics in every pane there, as CSV."""
        format_report = self._create_region_reporter(",")

        def write_report(path: Path, context: RunContext) -> None:
            text = format_report(context)
            with open_atomic(path) as file:
                file.write(text.encode("utf-8-sig", "replace"))

        def on_accept(path: Path) -> None:
            self.submit_write_job(path, partial(write_report, path))

        show_save_dialog(
            self._dialog_parent,
            "Save the region's statistics",
            self.get_default_path("_region.csv"),
            {".csv": "CSV"},
            on_accept,
        )

    def save_table(self, table: Table, dialog_title: str, default_path: Path) -> None:
        """Ask for a path, and save `table` there as CSV for a spreadsheet."""

        def write_csv(path: Path, _: RunContext) -> None:
            with open_atomic(path) as file:
                write_spreadsheet_table(file, table)

        def on_accept(path: Path) -> None:
            self.submit_write_job(path, partial(write_csv, path))

        show_save_dialog(self._dialog_parent, dialog_title, default_path, {".csv": "CSV"}, on_accept)

    def save_scores(self, table: Table) -> None:
        self.save_table(table, "Save the scores", self.get_default_path("_scores.csv"))

    def _create_region_reporter(self, delimiter: str) -> Callable[[RunContext], str]:
        """Return a job function that formats each pane's region at the last selected point, using `delimiter`."""
        runs = {pane_number: pane.run for pane_number, pane in enumerate(self._state.comparison.panes, 1) if pane.run}
        x, y = self._state.comparison.selection[-1].tolist()
        return partial(format_region_report, runs, x, y, delimiter)

    def get_default_path(self, name_suffix: str) -> Path:
        """Return the default output path: the open image's export stem followed by `name_suffix`."""
        image = self._state.image_state.image
        return self.get_directory() / f"{get_export_stem(image) if image else 'image'}{name_suffix}"

    def submit_write_job(
        self, path: Path, write_file: Callable[[RunContext], None], on_written: Callable[[], None] | None = None
    ) -> None:
        """Call `write_file`, which writes `path`, in a job that finishes even if the window closes.

        Show an error instead if `path` is one of the open input files. Call `on_written` after success.
        """
        state, image = self._state, self._state.image_state.image

        def check_and_write(context: RunContext) -> None:
            if image:
                state.comparison.data.check_not_an_input(path, image)
            write_file(context)

        def on_saved(_: None) -> None:
            state.notifier.show_status(f"Saved {path}")
            if on_written:
                on_written()

        state.jobs.submit_job(path, "Saving", check_and_write, on_saved, state.notifier.show_error, must_finish=True)
