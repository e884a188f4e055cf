"""The bar above the panes that shows the current step of a lesson."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QVBoxLayout

from segstudio.gui.lessons.lesson import Lesson
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import ElidedLabel, connect_action_button, create_label, set_help_text


class LessonBar(QFrame):
    """Shows a step's position, title and text, with a button for each `help.step.*` action of `registry`."""

    def __init__(self, registry: ActionRegistry) -> None:
        super().__init__()
        self.setObjectName("lesson")
        self.back_button, self.next_button, self.close_button = map(QPushButton, ("Back", "Next", "Close"))
        for button, name in ((self.back_button, "back"), (self.next_button, "next"), (self.close_button, "close")):
            connect_action_button(button, registry[f"help.step.{name}"])
        self.playground_button = set_help_text(
            QPushButton("Try it on points…"), "Playground", "Open the playground with this step's algorithm."
        )
        self.playground_button.setProperty("role", "small")
        self.position_label = create_label(role="muted")
        self.title_label = ElidedLabel("title", Qt.TextElideMode.ElideRight)
        self.text_label = create_label(wrap=True)
        row = QHBoxLayout()
        row.setSpacing(8)
        # Back and Next are at the left, where they do not move when a step shows or hides the Results panel.
        for widget in (self.back_button, self.next_button, self.position_label):
            row.addWidget(widget)
        row.addWidget(self.title_label, 1)
        row.addWidget(self.playground_button)
        row.addWidget(self.close_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 5, 10, 6)
        layout.setSpacing(4)
        layout.addLayout(row)
        layout.addWidget(self.text_label)

    def show_step(self, lesson: Lesson, step_index: int) -> None:
        """Show the step of `lesson` at `step_index`."""
        step = lesson.steps[step_index]
        self.position_label.setText(f"{step_index + 1}/{len(lesson.steps)}")
        self.title_label.short_text = step.title
        self.title_label.setText(f"{lesson.title}: {step.title}")
        self.text_label.setText(step.text)
        self.playground_button.setVisible(step.playground is not None)
