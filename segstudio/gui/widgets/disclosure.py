"""The button that shows or hides seldom used controls."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QToolButton

from segstudio.gui.widgets.basic import set_help_text
from segstudio.gui.widgets.theme import create_icon


class DisclosureButton(QToolButton):
    """A checkable button with an arrow. Its owner shows the controls while it is checked."""

    def __init__(self, title: str, help_text: str) -> None:
        super().__init__()
        set_help_text(self, title, help_text)
        self.setText(title)
        self.setCheckable(True)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setIconSize(QSize(14, 14))
        self.setProperty("role", "disclosure")
        self.toggled.connect(self._update_icon)
        self._update_icon()

    def set_has_changed_values(self, has_changed_values: bool) -> None:
        """Keep the button checked while `has_changed_values`, so that no value but a default is ever hidden."""
        self.setEnabled(not has_changed_values)
        self.setChecked(self.isChecked() or has_changed_values)

    def _update_icon(self) -> None:
        self.setIcon(create_icon("expanded" if self.isChecked() else "collapsed"))
