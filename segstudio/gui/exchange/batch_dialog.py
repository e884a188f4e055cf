"""The dialog that applies the active pane's recipe to a directory of images."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialogButtonBox, QGridLayout, QLineEdit, QSpinBox, QWidget

from segstudio.core.errors import SegStudioError
from segstudio.core.image_source import MAX_PLANE_COUNT
from segstudio.core.pixel_size import PixelSize
from segstudio.core.sequence_plane import LinkAxis
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import get_core_count
from segstudio.gui.exchange.task_dialog import PathField, TaskDialog
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_label, create_row, escape_menu_text, set_help_text
from segstudio.io.filesystem.directories import UnreadableDirectoryError
from segstudio.services.batch.catalog import STATISTICS_FILE_NAME, SUMMARY_FILE_NAME, TRACKS_FILE_NAME
from segstudio.services.batch.planning import create_tasks
from segstudio.services.batch.runner import (
    BatchReport,
    create_batch_config,
    list_batch_formats,
    run_batch,
)
from segstudio.services.batch.task import Task, TaskResult
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.runs.executors import open_local_executor

_FORMAT_COLUMN_COUNT = 3
_ALL_PLANES = 0
_LINK_TITLES = {
    LinkAxis.AUTO: "Link by each file's own axes",
    LinkAxis.TIME: "Link through time, also numbered files",
    LinkAxis.DEPTH: "Link through Z, also numbered files",
}


class BatchDialog(TaskDialog):
    """A modeless dialog that runs a batch. A stopped batch resumes when it is started again.

    If the window shows a projection, the batch segments that projection of each stack.
    """

    def __init__(
        self,
        directory: Path,
        overrides: PixelSizeOverrides,
        image_state: ImageState,
        comparison: ComparisonState,
        jobs: JobRunner,
        notifier: Notifier,
        parent: QWidget,
    ) -> None:
        super().__init__("Segment a folder", "Start", jobs, notifier, parent)
        self._recipe, self._projection = comparison.active_pane.recipe, image_state.projection
        self._pixel_size_overrides = overrides
        self._output_directory = directory
        self.input_field = PathField("Images", "The folder of images, with its subfolders.", directory, str(directory))
        self.output_field = PathField(
            "Results", "Images that are up to date here are skipped.", directory, str(directory / "results")
        )
        size_texts = (
            overrides.get_size_texts(image_state.image.path)
            if image_state.image and image_state.image.path
            else ("", "")
        )
        self.pixel_size_field = set_help_text(
            QLineEdit(
                size_texts[1] or size_texts[0], placeholderText="Such as 0.65 um, for areas and lengths in that unit"
            ),
            "Pixel size",
            "For the images that state none. Without it, those are measured in pixels only.",
        )
        self.plane_box = set_help_text(
            QSpinBox(minimum=_ALL_PLANES, maximum=MAX_PLANE_COUNT),
            "Plane",
            "All planes of every stack, or one page, slice or frame, counted from 1.",
        )
        self.plane_box.setSpecialValueText("All")
        self.plane_box.setValue(_ALL_PLANES)
        self.link_box = set_help_text(
            QComboBox(), "Tracks", f"Regions that overlap on adjacent planes form the tracks in {TRACKS_FILE_NAME}."
        )
        self.link_box.addItems(list(_LINK_TITLES.values()))
        self.show_results_button = set_help_text(
            self.button_box.addButton("Show the &results", QDialogButtonBox.ButtonRole.ResetRole),
            "Show the results",
            "Open their folder in the file manager.",
        )
        self.show_results_button.setAutoDefault(False)
        self.show_results_button.hide()
        self.show_results_button.clicked.connect(
            lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._output_directory))
        )
        self.format_checkboxes = {
            name: set_help_text(QCheckBox(escape_menu_text(title)), title, "Write this for every image.")
            for name, title in list_batch_formats().items()
        }
        self.format_checkboxes["png"].setChecked(True)
        grid = QGridLayout()
        grid.setVerticalSpacing(7)
        for index, checkbox in enumerate(self.format_checkboxes.values()):
            grid.addWidget(checkbox, *divmod(index, _FORMAT_COLUMN_COUNT))
        self.form.addRow("Recipe", create_label(self._recipe.title, "title", wrap=True))
        if self._recipe.steps:
            self.form.addRow("Steps", create_label("\n".join(step.title for step in self._recipe.steps), wrap=True))
        if self._projection:
            self.form.addRow("Of each stack", create_label(self._projection.title, wrap=True))
        self.form.addRow("Images", create_row(self.input_field, self.input_field.create_browse_button()))
        self.form.addRow("Results", create_row(self.output_field, self.output_field.create_browse_button()))
        self.form.addRow("Plane", create_row(self.plane_box, self.link_box, has_stretch=True))
        self.form.addRow("Pixel size", self.pixel_size_field)
        self.form.addRow("For each", grid)
        self.form.addRow(
            "For all",
            create_label(
                f"{SUMMARY_FILE_NAME} counts each image's regions, and {STATISTICS_FILE_NAME} measures every one."
            ),
        )
        self.input_field.setFocus()

    def run_action(self) -> None:
        """Validate the form and start the batch job."""
        input_directory = self.input_field.path
        output_directory = self.output_field.path
        recipe, projection = self._recipe, self._projection
        overrides = self._pixel_size_overrides
        formats = [name for name, checkbox in self.format_checkboxes.items() if checkbox.isChecked()]
        planes = None if self.plane_box.value() == _ALL_PLANES else [self.plane_box.value() - 1]
        link_axis = list(_LINK_TITLES)[self.link_box.currentIndex()]
        if size_text := self.pixel_size_field.text().strip():
            PixelSize.parse(size_text)
        summary_lines: list[str] = []

        def record_result(task: Task, task_result: TaskResult) -> None:
            if not task_result.error_message:
                summary_lines.append(f"{task.name}: {task_result.summary}")

        def run_job(context: RunContext) -> BatchReport:
            listing_errors: list[UnreadableDirectoryError] = []
            if not (
                tasks := create_tasks([input_directory], planes, listing_errors.append, context, projection)
                if input_directory.is_dir()
                else []
            ):
                if listing_errors:
                    raise listing_errors[0]
                raise SegStudioError(f"There are no images in {input_directory}. Check its name.")
            with open_local_executor(get_core_count()) as executor:
                config = create_batch_config(recipe, formats, output_directory, True, executor.worker_count, projection)
                config = config._replace(link_axis=link_axis)
                report = run_batch(
                    tasks,
                    config._replace(pixel_size_overrides=_add_pixel_size(overrides, size_text, input_directory, tasks)),
                    executor,
                    context,
                    record_result,
                )
            report.error_messages[:0] = map(str, listing_errors)
            return report

        def show_report(report: BatchReport) -> None:
            summary = f"{report.summary} The results are in {output_directory}."
            self._output_directory = output_directory
            self.show_results_button.setVisible(bool(report.aggregate_files))
            self.show_message(
                summary,
                "\n".join([*report.error_messages, *report.loss_messages, *summary_lines]),
                "problem" * bool(report.error_messages),
            )
            self._notifier.show_status(summary)

        self.start_job(run_job, show_report)


def _add_pixel_size(
    overrides: PixelSizeOverrides, size_text: str, directory: Path, tasks: Sequence[Task]
) -> PixelSizeOverrides:
    """Return `overrides` with `size_text` set for `directory`, and for each task's directory that has no size."""
    return PixelSizeOverrides(
        {**{str(task.path.parent): size_text for task in tasks}, **overrides.by_path, str(directory): size_text}
    )
