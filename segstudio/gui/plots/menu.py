"""The context menu and keyboard commands that every plot shares."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from PySide6.QtCore import QEvent, QKeyCombination, QObject, QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QWidget

from segstudio.core.errors import ExportError
from segstudio.gui.plots import export
from segstudio.gui.plots.navigation import PlotNavigator
from segstudio.gui.widgets.dialogs import show_save_dialog
from segstudio.gui.widgets.error_dialog import show_error
from segstudio.gui.widgets.modifier_names import CTRL

NAVIGATION_HELP = f"{CTRL}scroll to zoom; right-click to copy or export."

_ZOOM_STEP = 1.5
_PAN_STEP = 0.2


class PlotMenu(QObject):
    """An event filter that gives `widget` its context menu, and shortcuts that apply while it has the focus.

    `paint` draws the plot for Copy and Export. `get_data_rows` is None for a plot that shows only images.
    """

    _last_directory: ClassVar[Path | None] = None

    def __init__(
        self,
        widget: QWidget,
        navigator: PlotNavigator,
        paint: export.PaintFunction,
        get_data_rows: Callable[[], export.DataRows] | None = None,
    ) -> None:
        super().__init__(widget)
        self._widget, self._navigator, self._paint, self._get_data_rows = widget, navigator, paint, get_data_rows
        zoom_in = partial(navigator.zoom_by, _ZOOM_STEP)
        self._commands: dict[str, Callable[[], None]] = {
            "+": zoom_in,
            "Shift++": zoom_in,
            "=": zoom_in,
            "-": partial(navigator.zoom_by, 1 / _ZOOM_STEP),
            "Home": navigator.reset_zoom,
            "Shift+Left": partial(navigator.pan_by, -_PAN_STEP, 0),
            "Shift+Right": partial(navigator.pan_by, _PAN_STEP, 0),
            "Shift+Up": partial(navigator.pan_by, 0, -_PAN_STEP),
            "Shift+Down": partial(navigator.pan_by, 0, _PAN_STEP),
            "Ctrl+C": self._copy_image,
            "Shift+F10": self._show_menu,
            "Menu": self._show_menu,
        }
        widget.installEventFilter(self)
        if isinstance(widget, QAbstractScrollArea):
            widget.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QContextMenuEvent) and self._widget.isEnabled():
            self._show_menu(event.globalPos())
        elif isinstance(event, QKeyEvent) and (command := self._commands.get(_format_shortcut(event))):
            if event.type() == QEvent.Type.KeyPress:
                command()
        else:
            return False
        event.accept()  # For a ShortcutOverride event, this takes precedence over the window's shortcuts.
        return True

    def _show_menu(self, global_position: QPoint | None = None) -> None:
        menu = QMenu(self._widget)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._add_command(menu, "Zoom &in", "+")
        self._add_command(menu, "Zoom &out", "-", self._navigator.is_zoomed)
        self._add_command(menu, "&Reset zoom", "Home", self._navigator.is_zoomed)
        menu.addSeparator()
        self._add_command(menu, "&Copy image", "Ctrl+C")
        menu.addAction("&Export image…").triggered.connect(self._ask_image_path)
        if self._get_data_rows:
            action = menu.addAction("Export &data…")
            action.setEnabled(len(self._get_data_rows()) > 1)
            action.triggered.connect(self._ask_data_path)
        menu.popup(global_position or self._widget.mapToGlobal(self._widget.rect().center()))

    def _add_command(self, menu: QMenu, text: str, shortcut: str, is_enabled: bool = True) -> None:
        shortcut_text = QKeySequence(shortcut).toString(QKeySequence.SequenceFormat.NativeText)
        action = menu.addAction(f"{text}\t{shortcut_text}")
        action.setEnabled(is_enabled)
        action.triggered.connect(lambda: self._commands[shortcut]())

    def _copy_image(self) -> None:
        QGuiApplication.clipboard().setImage(export.render_image(self._widget, self._paint))

    def _ask_image_path(self) -> None:
        write = partial(export.write_image, widget=self._widget, paint=self._paint)
        self._ask_path("Export the plot as an image", export.IMAGE_FORMATS, write)

    def _ask_data_path(self) -> None:
        if self._get_data_rows:
            write = partial(export.write_data, rows=self._get_data_rows())
            self._ask_path("Export the plot's data", export.DATA_FORMATS, write)

    def _ask_path(self, title: str, formats: dict[str, str], write: Callable[[Path], None]) -> None:
        """Ask for a file in one of `formats`, pass it to `write`, and show an ExportError in a dialog."""
        window = self._widget.window()

        def on_accept(path: Path) -> None:
            try:
                write(path)
            except ExportError as error:
                show_error(window, error)
            else:
                PlotMenu._last_directory = path.parent

        stem = re.sub(r"\W+", "_", self._widget.accessibleName().lower())
        default_path = (self._last_directory or Path.home()) / f"{stem}{next(iter(formats))}"
        show_save_dialog(window, title, default_path, formats, on_accept)


def _format_shortcut(event: QKeyEvent) -> str:
    """Return the portable text of the keys in `event`, such as "Ctrl+C", ignoring whether they are on the keypad."""
    modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
    return QKeySequence(QKeyCombination(modifiers, event.keyCombination().key())).toString()
