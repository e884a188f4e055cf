"""The column of tool buttons at the left edge of the Annotate workspace."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QToolBar

from segstudio.gui.widgets.action_registry import ActionRegistry

_FONT_SCALE = 0.82
_BUTTON_PADDING = QSize(12, 10)


class ToolRail(QToolBar):
    """Shows each tool's icon above its name."""

    def __init__(self) -> None:
        super().__init__("Tools", movable=False, iconSize=QSize(18, 18))
        self.setObjectName("tools")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.toggleViewAction().setVisible(False)

    def populate_buttons(self, registry: ActionRegistry) -> None:
        """Add a button for each tool action of `registry`."""
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * _FONT_SCALE)
        actions, metrics = registry.get_actions("annotate.tool.*"), QFontMetrics(font)
        width = max(metrics.horizontalAdvance(action.iconText()) for action in actions)
        for action in actions:
            self.addAction(action)
            button = self.widgetForAction(action)
            button.setAccessibleName(action.iconText())
            button.setFont(font)
            button.setFixedSize(QSize(width, self.iconSize().height() + metrics.height()) + _BUTTON_PADDING)
