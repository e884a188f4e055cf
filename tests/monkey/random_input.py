"""Random mouse and keyboard input for arbitrary widgets."""

from inspect import isfunction

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QMenu,
    QScrollBar,
    QTabBar,
    QWidget,
)
from shiboken6 import isValid

from segstudio.gui.annotate.views.attribute_dialog import DefinitionRow
from segstudio.gui.canvas.view import CanvasView
from segstudio.gui.exchange.task_dialog import PathField
from segstudio.gui.measurements.range_editor import RangeEditor
from tests.driver import LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER

RIGHT_BUTTON, MIDDLE_BUTTON = Qt.MouseButton.RightButton, Qt.MouseButton.MiddleButton

_CONTROL_TYPES = QAbstractButton, QAbstractSlider, QAbstractSpinBox, QComboBox, QLineEdit, QAbstractItemView, QTabBar
_NUMBER_INPUTS = "0", "1", "2", "3", "7", "0.5", "20", "150", "4000", "999999", "-1", ""
_TEXT_INPUTS = "cell", "background", "object", "2", "", " ", "a/b <i>&", "0.5 um"
_TABLE_KEYS = "Up", "Down", "Space", "F2", "Return", "Ctrl+A", "Ctrl+C"


def iterate_controls(parent):
    """Yield the visible, enabled controls under `parent`.

    `findChildren` is avoided because it keeps a Python wrapper of each child alive for as long as the window.
    """
    for child in parent.children():
        if isinstance(child, QWidget) and child.isVisible() and child.isEnabled() and not child.isWindow():
            if (isinstance(child, _CONTROL_TYPES) and not isinstance(child, QScrollBar)) or _has_mouse_handler(child):
                yield child
            if not isinstance(child, QAbstractSpinBox):
                yield from iterate_controls(child)


def _has_mouse_handler(widget):
    """Return whether `widget` overrides a mouse event handler in Python, as plots and canvases do."""
    return any(map(isfunction, (type(widget).mousePressEvent, type(widget).mouseMoveEvent)))


def iterate_enabled_actions(menu):
    """Yield the enabled actions of `menu` and of its submenus."""
    if isinstance(menu, QMenu):
        menu.aboutToShow.emit()
    submenus = {submenu.menuAction(): submenu for submenu in menu.window().findChildren(QMenu)}
    for action in menu.actions():
        if action.isEnabled() and not action.isSeparator():
            yield from iterate_enabled_actions(submenus[action]) if action in submenus else [action]


class RandomInputDriver:
    """Operates any widget with random mouse and key events."""

    def __init__(self, app, random, root_directory):
        self._app, self._random, self._root_directory = app, random, root_directory

    def choose_position(self, widget):
        """Return a random position in `widget`. On a canvas, prefer positions on the image."""
        random, image = self._random, self._app.state.image_state.image
        if isinstance(widget, CanvasView) and image and random.random() < 0.9:
            point = widget.map_pixel_to_widget(random.randrange(image.width), random.randrange(image.height)).toPoint()
            if widget.rect().contains(point):
                return point
        return QPoint(random.randint(1, max(widget.width(), 1)), random.randint(1, max(widget.height(), 1)))

    def perform_gesture(self, widget, before_release=lambda: None):
        """Send `widget` a random click, double click or drag, which may leave its bounds.

        Call `before_release` while the button is held, except in a double click.
        """
        random = self._random
        position = self.choose_position(widget)
        button = random.choices([LEFT_BUTTON, RIGHT_BUTTON, MIDDLE_BUTTON], [16, 3, 1])[0]
        modifier = SHIFT_MODIFIER if random.random() < 0.15 else NO_MODIFIER
        self._app.move_mouse(widget, position)
        if random.random() < 0.08:
            QTest.mouseClick(widget, LEFT_BUTTON, modifier, position)
            if isValid(widget):
                QTest.mouseDClick(widget, LEFT_BUTTON, modifier, position)
            return
        QTest.mousePress(widget, button, modifier, position)
        for _ in range(random.choice([0, 0, 1, 2, 4])):
            if isValid(widget):
                position = self.choose_position(widget) * random.choice([1, 1, 1, 1, 1, 1, 1, 1, -1, 3])
                self._app.move_mouse(widget, position, button)
        before_release()
        if isValid(widget):
            QTest.mouseRelease(widget, button, modifier, position)

    def operate_widget(self, widget):
        """Send `widget` random input that suits its type."""
        random, app = self._random, self._app
        if widget.focusPolicy() & Qt.FocusPolicy.ClickFocus:
            widget.setFocus()
        if isinstance(widget, QAbstractButton):
            QTest.mouseClick(
                widget, LEFT_BUTTON, NO_MODIFIER, QPoint(min(8, widget.width() // 2), widget.height() // 2)
            )
        elif isinstance(widget, QComboBox):
            self._select_random_item(widget)
        elif isinstance(widget, QAbstractSpinBox):
            self._type_text(widget, random.choice(_NUMBER_INPUTS))
        elif isinstance(widget, QLineEdit):
            is_cell_editor = isinstance(widget.parentWidget().parentWidget(), QAbstractItemView)
            if isinstance(widget.parentWidget(), RangeEditor | DefinitionRow) or widget.property("role") == "small":
                self._type_text(widget, random.choice(_NUMBER_INPUTS + _TEXT_INPUTS))
            else:
                self._type_text(
                    widget, random.choice(_TEXT_INPUTS) if is_cell_editor else str(self.choose_path(widget))
                )
        elif isinstance(widget, QAbstractSlider):
            self._drag_slider(widget)
        elif isinstance(widget, QHeaderView):
            self.perform_gesture(widget.viewport())
        elif isinstance(widget, QAbstractItemView):
            self._operate_table(widget)
        elif isinstance(widget, QTabBar):
            QTest.mouseClick(
                widget, LEFT_BUTTON, NO_MODIFIER, widget.tabRect(random.randrange(max(widget.count(), 1))).center()
            )
        elif random.random() < 0.15:
            app.scroll_wheel(
                widget,
                self.choose_position(widget),
                random.randint(-4, 4),
                random.choice([NO_MODIFIER, SHIFT_MODIFIER]),
            )
        else:
            self.perform_gesture(widget)

    def choose_path(self, field):
        """Return a random path for the line edit `field`, always under the root directory."""
        root_directory = self._root_directory
        name = field.accessibleName()
        if name in ("Images", "Truth"):
            return root_directory / self._random.choice(["images", "other", "inputs", "nowhere"])
        if name == "Annotations":
            return self._random.choice(
                [root_directory / "inputs" / "colour.png"] * 8 + sorted(root_directory.glob("out/folder*"))
            )
        return (
            root_directory
            / "out"
            / f"{'folder' if isinstance(field, PathField) else 'file'}{self._random.randrange(6)}"
        )

    def _type_text(self, widget, text):
        widget.selectAll()
        QTest.keyClick(widget, Qt.Key.Key_Backspace)
        if isinstance(widget, QLineEdit):
            widget.insert(text)
        else:
            QTest.keyClicks(widget, text)
        QTest.keyClick(widget, self._random.choice([Qt.Key.Key_Return, Qt.Key.Key_Return, Qt.Key.Key_Tab]))

    def _select_random_item(self, combo_box):
        if menu := combo_box.findChild(QMenu):
            self._random.choice(menu.actions()).trigger()
        elif rows := [row for row in range(combo_box.count()) if combo_box.model().item(row).isEnabled()]:
            combo_box.setCurrentIndex(row := self._random.choice(rows))
            combo_box.activated.emit(row)

    def _drag_slider(self, slider):
        fraction = (slider.value() - slider.minimum()) / max(slider.maximum() - slider.minimum(), 1)
        point = QPoint(round(6 + fraction * (slider.width() - 12)), slider.height() // 2)
        QTest.mousePress(slider, LEFT_BUTTON, NO_MODIFIER, point)
        for _ in range(self._random.randint(1, 4)):
            self._app.move_mouse(slider, point := QPoint(self.choose_position(slider).x(), point.y()), LEFT_BUTTON)
        QTest.mouseRelease(slider, LEFT_BUTTON, NO_MODIFIER, point)

    def _operate_table(self, table):
        random = self._random
        model = table.model()
        viewport = table.viewport()
        if random.random() < 0.25:
            self._app.press_shortcut(random.choice(_TABLE_KEYS))
        elif random.random() < 0.2:
            table.customContextMenuRequested.emit(self.choose_position(viewport))
        elif model.rowCount() and random.random() < 0.7:
            point = QPoint(self.choose_position(viewport).x(), table.visualRect(model.index(0, 0)).center().y())
            point += QPoint(0, random.randrange(min(model.rowCount(), 4)) * table.sizeHintForRow(0))
            QTest.mouseClick(viewport, LEFT_BUTTON, NO_MODIFIER, point)
            if random.random() < 0.3:
                QTest.mouseDClick(viewport, LEFT_BUTTON, NO_MODIFIER, point)
        else:
            self.perform_gesture(viewport)
