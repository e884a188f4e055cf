"""The light and dark themes, and icons tinted to match."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from string import Template

from PySide6.QtCore import QByteArray, QObject, QPoint, QRect, QSize, Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QIconEngine, QPainter, QPalette, QPixmap, QPixmapCache
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QAbstractItemDelegate, QApplication, QComboBox

from segstudio import paths

SCHEME_TITLES = {"system": "Follow the &system", "light": "&Light", "dark": "&Dark"}


@dataclass(frozen=True)
class ThemeColours:
    """A theme's colours as "#rrggbb" strings. The field names are the placeholders in theme.qss."""

    window: str
    field: str
    canvas: str
    border: str
    hover: str
    text: str
    muted: str
    disabled: str
    accent: str
    accent_soft: str
    on_accent: str
    danger: str
    warning: str


_LIGHT_COLOURS = ThemeColours(
    window="#f6f7f9", field="#ffffff", canvas="#e2e5ea", border="#d3d7de", hover="#e8ebf0", text="#1c2128",
    muted="#5d6673", disabled="#a3aab5", accent="#1f6fd6", accent_soft="#d9e8fc", on_accent="#ffffff", danger="#b3261e",
    warning="#fff1cc",
)  # fmt: skip
_DARK_COLOURS = ThemeColours(
    window="#22252a", field="#2c3037", canvas="#15171a", border="#3b4049", hover="#343941", text="#e6e9ed",
    muted="#9ba4b1", disabled="#626a76", accent="#5aa2ff", accent_soft="#27405f", on_accent="#0c1a2c", danger="#ff9088",
    warning="#4a3c14",
)  # fmt: skip

colours = _LIGHT_COLOURS
"""The applied theme's colours. Read it as `theme.colours`, since a theme change rebinds it."""


class ThemeController(QObject):
    """Applies the selected theme, and applies it again when the system's colour scheme changes."""

    def __init__(self, scheme: str, parent: QObject) -> None:
        super().__init__(parent)
        self.set_theme(scheme)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._on_system_scheme_changed)

    def set_theme(self, scheme: str) -> None:
        """Apply `scheme`, a key of SCHEME_TITLES, to the whole application."""
        self.scheme = scheme
        _apply_theme(scheme)

    def _on_system_scheme_changed(self) -> None:
        _apply_theme(self.scheme)


def _apply_theme(scheme: str) -> None:
    """Set `colours` and the application's palette and style sheet for `scheme`, unless they are already set."""
    global colours
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    target_colours = _DARK_COLOURS if scheme == "dark" or (scheme == "system" and is_system_dark) else _LIGHT_COLOURS
    if target_colours is colours and app.styleSheet():
        return
    colours = target_colours
    if not app.styleSheet():
        app.setStyle("Fusion")
    app.setStyleSheet("")  # Replacing one style sheet directly with another takes three times as long.
    app.setPalette(_create_palette())
    template = Template(paths.get_resource_path("theme.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(template.substitute(asdict(colours), icons=paths.get_resource_path("icons").as_posix()))
    for widget in app.allWidgets():  # A combo box creates a delegate for each style, and keeps the earlier ones.
        if isinstance(widget, QComboBox):
            for delegate in widget.view().findChildren(QAbstractItemDelegate):
                if delegate is not widget.itemDelegate():
                    delegate.setParent(None)  # Otherwise the view keeps its Python wrapper.
                    delegate.deleteLater()


@contextmanager
def override_colours(use_dark: bool) -> Iterator[None]:
    """Bind `colours` to the dark or the light theme's within the block, without restyling any widget."""
    global colours
    applied_colours, colours = colours, _DARK_COLOURS if use_dark else _LIGHT_COLOURS
    try:
        yield
    finally:
        colours = applied_colours


def is_dark() -> bool:
    """Return whether the dark theme is applied."""
    return colours is _DARK_COLOURS


def _create_palette() -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colours.field), QColor(colours.window))
    text_roles = (role.WindowText, role.Text, role.ButtonText)
    for colour, roles in (
        (colours.text, (*text_roles, role.ToolTipText)),
        (colours.field, (role.Base, role.ToolTipBase)),
        (colours.window, (role.AlternateBase,)),
        (colours.accent, (role.Highlight, role.Link, role.Accent)),
        (colours.on_accent, (role.HighlightedText,)),
        (colours.muted, (role.PlaceholderText,)),
    ):
        for colour_role in roles:
            palette.setColor(colour_role, QColor(colour))
    for colour_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, colour_role, QColor(colours.disabled))
    return palette


class _TintedIconEngine(QIconEngine):
    """Renders an SVG icon at any requested size, in the current theme's colour."""

    def __init__(self, svg_text: str) -> None:
        super().__init__()
        self._svg_text = svg_text

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        painter.drawPixmap(rect, self.pixmap(rect.size() * painter.device().devicePixelRatioF(), mode, state))

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        key = f"{hash(self._svg_text)} {size.toTuple()} {_get_icon_colour(mode, state)}"
        pixmap = QPixmap()
        if not QPixmapCache.find(key, pixmap):
            pixmap = QPixmap(size.expandedTo(QSize(1, 1)))  # Qt requests an empty size when it measures a menu.
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                svg_text = self._svg_text.replace("currentColor", _get_icon_colour(mode, state))
                QSvgRenderer(QByteArray(svg_text.encode())).render(painter, QRect(QPoint(), size))
            QPixmapCache.insert(key, pixmap)
        return pixmap

    def clone(self) -> QIconEngine:
        return _TintedIconEngine(self._svg_text)


def _get_icon_colour(mode: QIcon.Mode, state: QIcon.State) -> str:
    return (
        colours.disabled if mode == QIcon.Mode.Disabled else colours.accent if state == QIcon.State.On else colours.text
    )


@cache
def _read_icon_svg(name: str) -> str:
    return paths.get_resource_path(f"icons/{name}.svg").read_text(encoding="utf-8")


def create_icon(name: str) -> QIcon:
    """Return the icon of the resource `icons/<name>.svg`, tinted to match the theme."""
    return QIcon(_TintedIconEngine(_read_icon_svg(name)))
