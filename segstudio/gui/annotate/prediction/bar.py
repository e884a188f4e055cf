"""The prediction actions, and the bar below the image that offers them while prediction is on."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from segstudio.gui.annotate.prediction.controller import PredictionController
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import connect_action_button, create_label


class PredictionBar(QFrame):
    """Registers the `prediction.*` actions, and shows the prediction's status with a button for each."""

    annotate_requested = Signal()
    """The Annotate workspace should be shown."""
    focus_requested = Signal()
    """The canvas should take the keyboard focus back from a button."""

    def __init__(
        self,
        prediction_controller: PredictionController,
        project_controller: ProjectController,
        view_state: ViewState,
        registry: ActionRegistry,
    ) -> None:
        super().__init__()
        self._prediction_controller, self._project_controller = prediction_controller, project_controller
        self._view_state, self._registry = view_state, registry
        self._register_actions()
        self.setObjectName("prediction")
        self.status_label = create_label(wrap=True)
        self._row_layout = QHBoxLayout(self)
        self.status_label.setMinimumHeight(2 * self.fontMetrics().lineSpacing())  # Keeps the canvas size constant.
        self._row_layout.setContentsMargins(10, 3, 8, 3)
        self._row_layout.addWidget(self.status_label, 1)
        self.background_button = self._add_button("Background", registry["prediction.label_background"])
        self.accept_button = self._add_button("Accept", registry["prediction.accept"])
        self.apply_button = self._add_button("Apply to folder", registry["prediction.apply_to_directory"])
        prediction_controller.changed.connect(self._on_prediction_changed)
        self._on_prediction_changed()

    def _register_actions(self) -> None:
        register, controller = self._registry.register, self._prediction_controller
        register(
            "prediction.toggle",
            "&Fill areas from strokes",
            "Classify the rest of the image from a few strokes, for areas such as road, tissue or sky",
            self._toggle_prediction,
            ["Shift+B"],
        ).setCheckable(True)
        register(
            "prediction.label_background",
            "Label &background",
            "Choose the class for what is no object. It is never suggested",
            controller.select_background_class,
            ["0"],
        )
        register(
            "prediction.accept",
            "&Accept the areas",
            "Make objects of what is hatched",
            controller.accept_prediction,
            ["Shift+R"],
        )
        register(
            "prediction.apply_to_directory",
            "Apply to the &folder",
            "Suggest areas on the unfinished images that you have not begun",
            controller.apply_to_directory,
            ["Ctrl+Shift+R"],
        )
        area_action_ids = ["prediction.label_background", "prediction.accept", "prediction.apply_to_directory"]
        self._registry.register_menu("annotate.prediction", "Fi&lled areas", area_action_ids)

    def _add_button(self, title: str, action: QAction) -> QPushButton:
        button = QPushButton(title)
        button.clicked.connect(self.focus_requested)
        connect_action_button(button, action)
        self._row_layout.addWidget(button)
        return button

    def _toggle_prediction(self) -> None:
        """Toggle prediction. From the Compare workspace, always turn it on."""
        is_showing = self._prediction_controller.is_enabled and self._view_state.is_annotating
        self.annotate_requested.emit()
        self._prediction_controller.set_enabled(not is_showing)

    def _on_prediction_changed(self) -> None:
        registry = self._registry
        controller = self._prediction_controller
        is_annotating = self._view_state.is_annotating
        is_editable = (
            is_annotating
            and self._project_controller.image_key is not None
            and not self._project_controller.error_message
        )
        registry["prediction.toggle"].setChecked(controller.is_enabled)
        registry["prediction.label_background"].setEnabled(is_editable)
        registry["prediction.accept"].setEnabled(controller.prediction is not None)
        registry["prediction.apply_to_directory"].setEnabled(is_editable and controller.is_enabled)
        self.status_label.setText(controller.status_text)
        self.setVisible(controller.is_enabled and is_annotating)
