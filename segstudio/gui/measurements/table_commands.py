"""Copying the panel's rows to the clipboard, and saving them as CSV."""

import io

from PySide6.QtGui import QGuiApplication

from segstudio.core.arrays import Array
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.measurements.rows import ObjectRows
from segstudio.gui.state.app_state import AppState
from segstudio.io.labels.writers import write_table
from segstudio.services.results.result_export import RESULT_FORMATS


def copy_rows(rows: ObjectRows, indices: Array, state: AppState) -> None:
    """Copy the displayed columns of the rows `indices` in the background, separated by tabs and with a header."""

    def format_rows(_: RunContext) -> str:
        write_table(buffer := io.BytesIO(), {name: rows.table[name][indices] for name in rows.titles}, "\t")
        return buffer.getvalue().decode()

    def on_formatted(text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        state.notifier.show_status(f"Copied {format_count(len(indices), 'row')}.")

    state.jobs.submit_job(copy_rows, "Copying", format_rows, on_formatted, state.notifier.show_error)


def save_rows(rows: ObjectRows, file_name: str | None, commands: FileCommands) -> None:
    """Ask for a path, and save every column of `rows` there, as CSV. None as `file_name` suggests the image's."""
    default_path = commands.get_default_path(RESULT_FORMATS["csv"].ending)
    commands.save_table(rows.table, "Save the measurements", default_path.with_name(file_name or default_path.name))
