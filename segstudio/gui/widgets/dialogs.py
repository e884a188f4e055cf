"""File and confirmation dialogs that return at once and report the user's answer through a callback."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget


def show_open_dialog(
    parent: QWidget, title: str, initial_path: Path | str, name_filter: str, on_accept: Callable[[Path], object]
) -> QFileDialog:
    """Open and return a dialog for an existing file, and call `on_accept` with the selected path.

    `name_filter` is a Qt filter such as "Recipes (*.toml)". A filter for all files is added after it.
    """
    dialog = _create_file_dialog(parent, title, initial_path, f"{name_filter};;All files (*)", on_accept)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    dialog.open()
    return dialog


def show_directory_dialog(
    parent: QWidget, title: str, initial_path: Path | str, on_accept: Callable[[Path], object]
) -> None:
    """Open a dialog for a directory, and call `on_accept` with the selected path."""
    dialog = _create_file_dialog(parent, title, initial_path, "", on_accept)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def show_save_dialog(
    parent: QWidget, title: str, initial_path: Path, format_titles: dict[str, str], on_accept: Callable[[Path], object]
) -> None:
    """Open a save dialog, and call `on_accept` with the selected path.

    `format_titles` maps each suffix to its format's title. The dialog asks before accepting an existing file.
    """
    suffixes_by_filter = {f"{format_title} (*{suffix})": suffix for suffix, format_title in format_titles.items()}
    dialog = _create_file_dialog(parent, title, initial_path, ";;".join(suffixes_by_filter), on_accept)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(initial_path.suffix)
    dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(suffixes_by_filter[name_filter]))
    dialog.open()


def show_confirmation_dialog(
    parent: QWidget, question: str, accept_text: str, on_accept: Callable[[], object]
) -> QMessageBox:
    """Open and return a message box that asks `question`, with Cancel as its default button.

    Call `on_accept` if the user clicks the other button, whose text is `accept_text`.
    """
    return show_choice_dialog(parent, question, {accept_text: on_accept})


def show_choice_dialog(parent: QWidget, question: str, callbacks: Mapping[str, Callable[[], object]]) -> QMessageBox:
    """Open and return a message box that asks `question`, with Cancel as its default button.

    It has a button for each key of `callbacks`, which calls that key's value.
    """
    message_box = QMessageBox(QMessageBox.Icon.Question, "SegStudio", question, parent=parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    for text, callback in callbacks.items():
        button = message_box.addButton(text, QMessageBox.ButtonRole.AcceptRole)
        button.clicked.connect(lambda _=False, callback=callback: callback())
    message_box.setDefaultButton(message_box.addButton(QMessageBox.StandardButton.Cancel))
    message_box.open()
    return message_box


def _create_file_dialog(
    parent: QWidget, title: str, initial_path: Path | str, name_filter: str, on_accept: Callable[[Path], object]
) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(initial_path), name_filter)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda file_name: on_accept(Path(file_name)))
    return dialog
