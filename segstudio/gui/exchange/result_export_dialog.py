"""The dialog that exports a run's result to one file."""

from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QRadioButton,
    QVBoxLayout,
    QWidget,
)

from segstudio.core.errors import SegStudioError
from segstudio.core.text_format import format_count
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.gui.widgets.dialogs import show_confirmation_dialog
from segstudio.services.results.result_export import RESULT_FORMATS, export_result, get_export_stem, infer_result_format
from segstudio.services.runs.run import Run


class ResultExportDialog(QDialog):
    """Exports one run. It stays open until the file is written, so that a failed export can be retried."""

    exported = Signal(str)
    """Carries a status message that names the written file."""

    def __init__(
        self, state: AppState, run: Run, settings: WindowSettings, default_directory: Path, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._state, self._run, self._settings = state, run, settings
        self._default_directory = (
            Path(settings.export_directory)
            if settings.export_directory and Path(settings.export_directory).is_dir()
            else default_directory
        )
        self._selected_labels = np.flatnonzero(state.comparison.data.compute_selection_flags(run))
        # Captured now, because another image may finish loading while the dialog is open.
        self._render_options = state.comparison.data.build_render_options(run, state.view_state.style)
        self._display_settings = state.image_state.pyramid.display if state.image_state.pyramid else None
        self.setWindowTitle("Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(540)

        self.all_regions_button = QRadioButton(f"&All {format_count(run.result.count, 'region')}")
        self.all_regions_button.setChecked(True)
        set_help_text(self.all_regions_button, "All regions", "Export the whole result.")
        selected_count = len(self._selected_labels)
        self.selection_button = QRadioButton(
            f"Only the &selection ({format_count(selected_count, 'region') if selected_count else 'none'})"
        )
        self.selection_button.setEnabled(selected_count > 0)
        set_help_text(
            self.selection_button, "Selected regions", "Selected regions keep their labels, and the rest becomes 0."
        )
        self.format_box = set_help_text(QComboBox(), "Format", "What kind of file to write.")
        for name, result_format in RESULT_FORMATS.items():
            self.format_box.addItem(result_format.title, name)
        self.format_box.setCurrentIndex(max(self.format_box.findData(settings.export_format), 0))
        self._ending = RESULT_FORMATS[self.format_box.currentData()].ending
        self._description_label = create_label(
            RESULT_FORMATS[self.format_box.currentData()].description, "muted", wrap=True
        )
        self.path_field = set_help_text(QLineEdit(), "File", "Where to write it.")
        self.path_field.setText(str(self._default_directory / f"{get_export_stem(run.result.image)}{self._ending}"))
        self.error_label = create_label(role="problem", wrap=True)
        self.button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.confirm_button = self.button_box.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole)
        self.confirm_button.setDefault(True)
        self._build_layout()
        self.format_box.currentIndexChanged.connect(self._on_format_changed)
        self.path_field.editingFinished.connect(self._match_format_to_path)
        self.button_box.accepted.connect(self._validate_and_export)
        self.button_box.rejected.connect(self.reject)
        self.path_field.setFocus()
        self.path_field.selectAll()

    def reject(self) -> None:
        """Cancel any export job and close the dialog."""
        self._state.jobs.cancel_job(self)
        super().reject()

    def _build_layout(self) -> None:
        browse_button = set_help_text(QPushButton("&Browse…"), "Browse", "Choose the folder and the name.")
        browse_button.setAutoDefault(False)
        browse_button.clicked.connect(self._show_file_dialog)
        path_layout = QHBoxLayout()
        path_layout.setSpacing(8)
        path_layout.addWidget(self.path_field, 1)
        path_layout.addWidget(browse_button)
        form = QFormLayout()
        form.setHorizontalSpacing(14)
        form.addRow("Regions", self.all_regions_button)
        form.addRow("", self.selection_button)
        form.addRow("&Format", self.format_box)
        form.addRow("", self._description_label)
        form.addRow("File", path_layout)
        image = self._run.result.image
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 18, 20, 16)
        layout.setSpacing(10)
        layout.addWidget(create_label(self._run.title, "title", wrap=True))
        if not all(pane.is_current for pane in self._state.comparison.data.find_panes_with_run(self._run)):
            stale_warning = (
                "This is the earlier run that the pane still shows. Its newer parameters have no result yet."
            )
            layout.addWidget(create_label(stale_warning, "problem", wrap=True))
        layout.addWidget(
            create_label(f"Masks and pictures have the image's full size, {image.width} × {image.height}.", "muted")
        )
        layout.addLayout(form)
        layout.addWidget(self.error_label)
        layout.addStretch()
        layout.addWidget(self.button_box)

    def _on_format_changed(self) -> None:
        """Update the file name's ending and the description for the selected format."""
        result_format = RESULT_FORMATS[self.format_box.currentData()]
        path_text = self.path_field.text()
        if path_text.endswith(self._ending):
            self.path_field.setText(path_text.removesuffix(self._ending) + result_format.ending)
        elif (suffix := Path(path_text).suffix) and not suffix.lower().startswith(result_format.suffix):
            self.path_field.setText(path_text.removesuffix(suffix) + result_format.suffix)
        self._ending = result_format.ending
        self._description_label.setText(result_format.description)

    def _match_format_to_path(self) -> None:
        """Select the format that the typed extension implies, so that a file's content always matches its name.

        If the extension is unknown and the path is not a directory, append the selected format's suffix.
        """
        path_text = self.path_field.text().strip()
        suffix = RESULT_FORMATS[self.format_box.currentData()].suffix
        if path_text and not Path(path_text).suffix.lower().startswith(suffix):
            try:
                self.format_box.setCurrentIndex(self.format_box.findData(infer_result_format(Path(path_text))))
            except SegStudioError:
                if not self._get_output_path().is_dir():
                    self.path_field.setText(path_text + suffix)

    def _show_file_dialog(self) -> None:
        result_format = RESULT_FORMATS[self.format_box.currentData()]
        dialog = QFileDialog(
            self, "Export to", str(self._get_output_path()), f"{result_format.title} (*{result_format.suffix})"
        )
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.fileSelected.connect(self.path_field.setText)
        dialog.open()

    def _get_output_path(self) -> Path:
        """Return the typed path, with `~/` expanded and a relative path joined to the default directory."""
        path_text = self.path_field.text().strip()
        return self._default_directory / (Path.home() / path_text[2:] if path_text.startswith("~/") else path_text)

    def _validate_and_export(self) -> None:
        """Validate the output path and start the export, after confirmation if the file exists."""
        try:
            self._match_format_to_path()
            output_path = self._get_output_path()
            if output_path.is_dir():
                output_path /= get_export_stem(self._run.result.image) + self._ending
            self._state.comparison.data.check_not_an_input(output_path, self._run.result.image)
            has_existing_file = output_path.exists()
        except (SegStudioError, OSError) as error:
            self.error_label.setText(str(error))
            return
        if not has_existing_file:
            self._start_export(output_path)
            return
        show_confirmation_dialog(
            self,
            f"{output_path.name} already exists. Replace it?",
            "&Replace",
            partial(self._start_export, output_path),
        )

    def _start_export(self, output_path: Path) -> None:
        self.error_label.clear()
        self.confirm_button.setEnabled(False)
        selected_labels = self._selected_labels if self.selection_button.isChecked() else None
        run_export = partial(
            export_result,
            self._run.result,
            output_path,
            self.format_box.currentData(),
            regions=selected_labels,
            render_options=self._render_options,
            display=self._display_settings,
        )
        self._state.jobs.submit_job(
            self,
            "Exporting",
            run_export,
            lambda _: self._on_export_finished(output_path),
            self._on_export_failed,
            must_finish=True,
        )

    def _on_export_finished(self, output_path: Path) -> None:
        self._settings.export_format, self._settings.export_directory = (
            self.format_box.currentData(),
            str(output_path.parent),
        )
        self.exported.emit(f"Exported {output_path}")
        self.accept()

    def _on_export_failed(self, error: Exception) -> None:
        self.confirm_button.setEnabled(True)
        if isinstance(error, SegStudioError):
            self.error_label.setText(str(error))
        else:
            self._state.notifier.show_error(error)
