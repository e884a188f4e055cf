"""Small widgets and widget factories. All of them show user-supplied strings as plain text, never as markup."""

import html
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QAction, QColor, QIcon, QImage, QKeyEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import (
    QApplication,
    QButtonGroup,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from segstudio.core.arrays import Bytes
from segstudio.gui.widgets.key_hints import format_key_hint, has_key_placeholder
from segstudio.gui.widgets.theme import create_icon

_HELP_TEMPLATE_PROPERTY = "help_template"
_WINDOW_SHORTCUT_KEYS = (Qt.Key.Key_D, Qt.Key.Key_E, Qt.Key.Key_K, Qt.Key.Key_U, Qt.Key.Key_W)


def format_tooltip(text: str) -> str:
    """Return `text` as escaped rich text, since Qt otherwise guesses whether a tooltip is markup."""
    return f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>"


def escape_menu_text(text: str) -> str:
    """Return `text` with its ampersands escaped, so that a menu does not treat them as mnemonics."""
    return text.replace("&", "&&")


def set_help_text[Widget: QWidget](widget: Widget, accessible_name: str, help_text: str) -> Widget:
    """Set the `accessible_name` of `widget`, set `help_text` as its description and tooltip, and return it.

    An action id in braces, such as "{edit.undo}", stands for that action's current key.
    """
    if (has_placeholder := has_key_placeholder(help_text)) or widget.property(_HELP_TEMPLATE_PROPERTY):
        widget.setProperty(_HELP_TEMPLATE_PROPERTY, help_text if has_placeholder else "")
        help_text = format_key_hint(help_text)
    widget.setAccessibleName(accessible_name)
    widget.setAccessibleDescription(help_text)
    widget.setToolTip(format_tooltip(help_text))
    return widget


def update_help_texts() -> None:
    """Update each help text of the application that names the key of an action."""
    for widget in QApplication.allWidgets():  # findChildren would keep a Python wrapper of each widget alive.
        if template := widget.property(_HELP_TEMPLATE_PROPERTY):
            set_help_text(widget, widget.accessibleName(), template)


def create_label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Return a plain-text label of `text`. `role` selects a rule in the style sheet."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    return widget


def create_row(*widgets: QWidget, has_stretch: bool = False) -> QWidget:
    """Return a container that lays out `widgets` horizontally. `has_stretch` adds expanding space after them."""
    layout = QHBoxLayout(container := QWidget())
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(8)
    for widget in widgets:
        layout.addWidget(widget)
    if has_stretch:
        layout.addStretch()
    return container


def create_icon_button(icon_name: str, title: str, help_text: str) -> QToolButton:
    """Return a small tool button with the icon `icon_name`, the accessible name `title` and the tooltip `help_text`."""
    button = set_help_text(QToolButton(), title, help_text)
    button.setIcon(create_icon(icon_name))
    button.setIconSize(QSize(14, 14))
    button.setProperty("role", "small")
    return button


def connect_action_button(button: QPushButton, action: QAction) -> None:
    """Make `button` a small button that triggers `action`, with that action's tooltip and enabled state."""
    set_help_text(button, action.iconText(), action.toolTip())
    button.setProperty("role", "small")
    button.setEnabled(action.isEnabled())
    button.clicked.connect(action.trigger)
    action.enabledChanged.connect(button.setEnabled)


def set_role(widget: QWidget, role: str) -> None:
    """Set the style sheet `role` of `widget`, and reapply its style if that changes it."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def convert_to_qimage(pixels: Bytes) -> QImage:
    """Return a premultiplied ARGB copy of `pixels`, an (H, W, 4) RGBA array."""
    height, width, _ = pixels.shape
    qimage_view = QImage(np.ascontiguousarray(pixels).data, width, height, 4 * width, QImage.Format.Format_RGBA8888)
    return qimage_view.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)


def create_swatch_icon(colour: Bytes) -> QIcon:
    """Return a bordered square icon of the RGB `colour`, which is not tinted when its row is selected."""
    pixmap = QPixmap(32, 32)
    pixmap.fill(QColor("grey"))
    with QPainter(pixmap) as painter:
        painter.fillRect(2, 2, 28, 28, QColor(*colour.tolist()))
    swatch_icon = QIcon(pixmap)
    swatch_icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return swatch_icon


class ElidedLabel(QLabel):
    """A single-line label that can shrink to any width, and elides text that does not fit."""

    def __init__(self, role: str = "", elide_mode: Qt.TextElideMode = Qt.TextElideMode.ElideMiddle) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self._elide_mode = elide_mode
        self.setProperty("role", role)
        self.short_text = ""
        """Shown instead of the label's text when that does not fit."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        contents_rect = self.contentsRect()
        has_space = self.fontMetrics().horizontalAdvance(self.text()) <= contents_rect.width()
        text = self.text() if has_space else self.short_text or self.text()
        text = self.fontMetrics().elidedText(text, self._elide_mode, contents_rect.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(contents_rect, int(self.alignment()), text)


class NumberBox(QDoubleSpinBox):
    """A spin box that omits trailing zeros and group separators, and does not consume the window's shortcuts."""

    def textFromValue(self, value: float) -> str:
        text = self.locale().toString(value, "f", self.decimals()).replace(self.locale().groupSeparator(), "")
        return text.rstrip("0").rstrip(self.locale().decimalPoint()) if self.decimals() else text

    def validate(self, text: str, position: int) -> Any:
        """Replace a comma or point in `text` with the locale's decimal separator, and then validate it.

        Qt would ignore one of the two characters, and parse 1,5 as 15.
        """
        if self.decimals():
            text = re.sub("[.,]", self.locale().decimalPoint(), text)
        return super().validate(text, position)

    def event(self, event: QEvent) -> bool:
        return not _is_window_shortcut(event) and super().event(event)


class TextBox(QLineEdit):
    """A line edit that does not consume the window's shortcuts."""

    def event(self, event: QEvent) -> bool:
        return not _is_window_shortcut(event) and super().event(event)


def _is_window_shortcut(event: QEvent) -> bool:
    """Return whether `event` would let a text field override a window shortcut such as Ctrl+E, as on Linux."""
    return (
        event.type() == QEvent.Type.ShortcutOverride
        and isinstance(event, QKeyEvent)
        and event.key() in _WINDOW_SHORTCUT_KEYS
        and bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
    )


class SegmentedControl(QWidget):
    """A row of buttons, one per option, of which at most one is checked."""

    option_selected = Signal(str)
    """Carries the option whose button the user clicked."""

    def __init__(self, help_texts: Mapping[str, str], titles: Mapping[str, str] | None = None) -> None:
        """Create a button for each option in `help_texts`. Without `titles`, its text is the capitalised option."""
        super().__init__()
        self.buttons: dict[str, QPushButton] = {}
        self._button_group = QButtonGroup(self)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        for index, (option, help_text) in enumerate(help_texts.items()):
            button = set_help_text(
                QPushButton(title := titles[option] if titles else option[0].upper() + option[1:]), title, help_text
            )
            button.setCheckable(True)
            button.setProperty(
                "segment", "first" if index == 0 else "last" if index == len(help_texts) - 1 else "middle"
            )
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            self._button_group.addButton(button, index)
            self.buttons[option] = button
            layout.addWidget(button)
        self._button_group.idClicked.connect(lambda index: self.option_selected.emit(list(help_texts)[index]))

    def set_current_option(self, option: str | None) -> None:
        """Check the button of `option`, or no button if it is None, without emitting `option_selected`."""
        self._button_group.setExclusive(False)
        for name, button in self.buttons.items():
            button.setChecked(name == option)
        self._button_group.setExclusive(True)
