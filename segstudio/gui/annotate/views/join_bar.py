"""The bar over the image that offers to join two parts of an object."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from segstudio.gui.annotate.join_offer import JoinController
from segstudio.gui.annotate.views.tool_view import ToolView
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import connect_action_button, create_label, set_help_text
from segstudio.gui.widgets.key_hints import get_key_name

_POSITION = QPoint(8, 8)


class JoinBar(QFrame):
    """Registers `annotate.join_parts`, and shows an offer over `view`, so that the image does not move."""

    def __init__(self, controller: JoinController, view: ToolView, registry: ActionRegistry) -> None:
        super().__init__(view.parentWidget())
        self._controller, self._view = controller, view
        self._action = registry.register(
            "annotate.join_parts",
            "&Join parts",
            "Make one object of the two outlined parts that something in front of them separates",
            controller.accept_offer,
            ["Shift+J"],
        )
        self.setObjectName("notice")
        self.join_button, self.dismiss_button = QPushButton(), QPushButton("Dismiss")
        connect_action_button(self.join_button, self._action)
        set_help_text(self.dismiss_button, "Dismiss", "Keep these objects separate").setProperty("role", "small")
        self.dismiss_button.clicked.connect(controller.dismiss_offer)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 4, 6, 4)
        layout.addWidget(create_label("The outlined parts may be one object."))
        for button in (self.join_button, self.dismiss_button):
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            layout.addWidget(button)
        self.move(_POSITION)
        controller.changed.connect(self._update_offer)
        self._action.setEnabled(False)
        self.hide()

    def _update_offer(self) -> None:
        offer = self._controller.offer
        self._action.setEnabled(offer is not None)
        self._view.set_highlight(offer.overlay if offer else None)
        self.join_button.setText(f"Join ({get_key_name('annotate.join_parts')})")
        self.adjustSize()
        self.setVisible(offer is not None)
