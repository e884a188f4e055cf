"""The actions of the Display menu: object colours and names, outlines, and image adjustment."""

from functools import partial

from PySide6.QtCore import QObject, QPoint
from PySide6.QtWidgets import QMainWindow

from segstudio.core.palette import convert_to_rgba
from segstudio.gui.canvas.adjustment_popup import AdjustmentPopup
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.gui.widgets.basic import create_swatch_icon

_OUTLINE_COLOURS = {
    "yellow": 0xFFE14D,
    "white": 0xFFFFFF,
    "green": 0x5CF26B,
    "magenta": 0xFF5CE1,
    "red": 0xFF4040,
    "black": 0x000000,
}
_OUTLINE_WIDTHS = {"thin": 1.0, "medium": 1.5, "thick": 2.5}
_COLOURING_IDS = {None: "view.colour_by_class_count", True: "view.colour_by_object", False: "view.colour_by_class"}
"""The action id for each value of `ObjectStyle.is_coloured_by_object`."""
_POPUP_OFFSET = QPoint(-6, 4)


class DisplayActions(QObject):
    """Registers the menu `view.display` and its actions, and updates their checked states."""

    def __init__(self, registry: ActionRegistry, view_state: ViewState, window: QMainWindow) -> None:
        super().__init__(window)
        self._registry, self._view_state, self._window = registry, view_state, window
        self.adjustment_popup = AdjustmentPopup(view_state, window)
        self._register_object_actions()
        self._register_outline_actions()
        registry.register(
            "view.adjust_image",
            "&Brightness and contrast…",
            "Adjust the brightness, contrast and gamma of the display",
            self._show_adjustment_popup,
            ["Ctrl+Shift+L"],
        ).setCheckable(True)
        registry.register_menu("view.display", "&Display", [
            "view.colour_by_*", "view.object_names", SEPARATOR,
            "view.outline_colours", "view.outline_widths", "view.fill_dense_regions", SEPARATOR,
            "view.adjust_image",
        ])  # fmt: skip
        for signal in (view_state.style_changed, view_state.object_style_changed, view_state.image_adjustment_changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _register_object_actions(self) -> None:
        registry, view_state = self._registry, self._view_state
        for is_coloured_by_object, title, help_text in (
            (None, "&Automatic colours", "Colour by class if there are several classes, and otherwise by object"),
            (True, "Colour by &object", "Give each object a colour of its own"),
            (False, "Colour by &class", "Give each object the colour of its class"),
        ):
            set_colouring = partial(view_state.update_object_style, is_coloured_by_object=is_coloured_by_object)
            registry.register(_COLOURING_IDS[is_coloured_by_object], title, help_text, set_colouring)
        registry.make_exclusive("view.colour_by_*")
        registry.register(
            "view.object_names",
            "Object &names",
            "Show each object's class and number on the image",
            lambda: view_state.update_object_style(shows_names=not view_state.object_style.shows_names),
        ).setCheckable(True)

    def _register_outline_actions(self) -> None:
        registry, update_style = self._registry, self._view_state.update_style
        for name, colour in _OUTLINE_COLOURS.items():
            registry.register(
                f"view.outline_colour.{name}",
                name.capitalize(),
                f"Draw the outlines of regions in {name}",
                partial(update_style, line_colour=colour),
            ).setIcon(create_swatch_icon(convert_to_rgba(colour, 255)))
        for name, width in _OUTLINE_WIDTHS.items():
            set_width = partial(update_style, line_width=width)
            registry.register(f"view.outline_width.{name}", name.capitalize(), f"Draw {name} outlines", set_width)
        for name, title in (("colour", "&Region outline colour"), ("width", "Outline &width")):
            registry.make_exclusive(f"view.outline_{name}.*")
            registry.register_menu(f"view.outline_{name}s", title, [f"view.outline_{name}.*"])
        registry.register(
            "view.fill_dense_regions",
            "&Fill dense regions",
            "Show filled regions where their outlines would hide the image",
            lambda: update_style(fills_dense_regions=not self._view_state.style.fills_dense_regions),
        ).setCheckable(True)

    def _show_adjustment_popup(self) -> None:
        self._update_actions()  # Triggering the action toggled it, but it is checked only while an adjustment applies.
        window = self._window
        # At the window's right edge, below the toolbar, it covers a panel instead of the image.
        top_right = QPoint(window.width(), (window.centralWidget() or window).y())
        self.adjustment_popup.show_at(window.mapToGlobal(top_right) + _POPUP_OFFSET)

    def _update_actions(self) -> None:
        registry, view_state = self._registry, self._view_state
        object_style = view_state.object_style
        registry[_COLOURING_IDS[object_style.is_coloured_by_object]].setChecked(True)
        registry["view.object_names"].setChecked(object_style.shows_names)
        registry["view.fill_dense_regions"].setChecked(view_state.style.fills_dense_regions)
        registry["view.adjust_image"].setChecked(not view_state.image_adjustment.is_neutral)
        for name, colour in _OUTLINE_COLOURS.items():
            registry[f"view.outline_colour.{name}"].setChecked(colour == view_state.style.line_colour)
        for name, width in _OUTLINE_WIDTHS.items():
            registry[f"view.outline_width.{name}"].setChecked(width == view_state.style.line_width)
