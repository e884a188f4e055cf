"""The bar below the panes that shows a slide's count, or its progress."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFrame, QHBoxLayout, QProgressBar, QPushButton

from segstudio.gui.widgets.basic import ElidedLabel, set_help_text

_PROGRESS_BAR_WIDTH = 160


class SlideCountBar(QFrame):
    """Hidden unless a count is running, or the open slide has one."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("planes")
        self.text_label = ElidedLabel("", Qt.TextElideMode.ElideRight)
        self.progress_bar = set_help_text(QProgressBar(maximum=100, textVisible=False), "Progress", "How much is done.")
        self.progress_bar.setFixedWidth(_PROGRESS_BAR_WIDTH)
        self.stop_button = set_help_text(QPushButton("Stop"), "Stop", "Cancel the count. No file is written.")
        self.outlines_checkbox = set_help_text(
            QCheckBox("Outlines"), "Outlines", "Show the counted objects instead of the result for the working region."
        )
        self.files_button = set_help_text(QPushButton("Files"), "Files", "Open the count's folder in the file manager.")
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 3, 10, 3)
        row.addWidget(self.text_label, 1)
        for widget in (self.progress_bar, self.stop_button, self.outlines_checkbox, self.files_button):
            row.addWidget(widget)
        self.hide()

    def show_text(self, text: str, is_running: bool) -> None:
        """Show `text` with the controls of a running or a finished count. An empty `text` hides the bar."""
        self.text_label.setText(text)
        for widget in (self.progress_bar, self.stop_button):
            widget.setVisible(is_running)
        for button in (self.outlines_checkbox, self.files_button):
            button.setVisible(not is_running)
        self.setVisible(bool(text))
