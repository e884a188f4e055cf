"""The dialog of Help > Models, which lists, downloads and removes the published models."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QProgressBar, QPushButton, QVBoxLayout, QWidget

from segstudio.engine.pretrained.download import remove_model
from segstudio.engine.pretrained.model_spec import ModelSpec, ModelState
from segstudio.engine.pretrained.transfer import get_hub_host
from segstudio.engine.registry.models import PUBLISHED_MODELS
from segstudio.gui.downloads.model_download import start_download, start_verification
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import ElidedLabel, create_label, create_row, set_help_text
from segstudio.gui.widgets.dialogs import show_confirmation_dialog

_PROGRESS_INTERVAL_MS = 100


class ModelRow(QWidget):
    """The size, licence, state and location of one model, with its buttons."""

    def __init__(self, model: ModelSpec, state: AppState) -> None:
        super().__init__()
        self._model, self._state = model, state
        self.state_label = create_label()
        self.progress_bar = set_help_text(QProgressBar(maximum=100, textVisible=False), "Progress", "How much is done.")
        self.download_button = set_help_text(QPushButton("Download"), "Download", f"Download {model.repository}.")
        self.cancel_button = set_help_text(QPushButton("Cancel"), "Cancel", "Stop. The download can be resumed.")
        self.remove_button = set_help_text(QPushButton("Remove…"), "Remove", "Delete the model's files.")
        buttons = self.download_button, self.cancel_button, self.remove_button
        for button in buttons:
            button.setAutoDefault(False)
        location_label = ElidedLabel("muted")
        location_label.setText(str(model.cache_directory))
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 8, 0, 8)
        grid.setColumnStretch(0, 1)
        grid.addWidget(create_label(model.name, "title"), 0, 0)
        grid.addWidget(create_row(*buttons), 0, 1)
        grid.addWidget(create_label(f"{model.repository}, {model.size_text}, {model.licence}"), 1, 0, 1, 2)
        grid.addWidget(location_label, 2, 0, 1, 2)
        grid.addWidget(create_row(self.state_label, self.progress_bar), 3, 0, 1, 2)

        self._progress_timer = QTimer(self, interval=_PROGRESS_INTERVAL_MS)
        self._progress_timer.timeout.connect(self._update_contents)
        self.download_button.clicked.connect(lambda: start_download(model, state))
        self.cancel_button.clicked.connect(lambda: state.jobs.cancel_job(model))
        self.remove_button.clicked.connect(self._confirm_removal)
        state.jobs.changed.connect(self._update_contents)
        if model.get_state() == ModelState.UNVERIFIED and not state.jobs.find_job(model):
            start_verification(model, state)
        self._update_contents()

    def _update_contents(self) -> None:
        job, model_state = self._state.jobs.find_job(self._model), self._model.get_state()
        self.state_label.setText(f"{job.title}… {job.progress:.0%}" if job else model_state.capitalize())
        self.progress_bar.setVisible(job is not None)
        self.cancel_button.setVisible(job is not None)
        self.download_button.setVisible(job is None and model_state != ModelState.DOWNLOADED)
        self.download_button.setText("Resume" if model_state == ModelState.PARTIAL else "Download")
        self.remove_button.setVisible(job is None and model_state != ModelState.MISSING)
        if job:
            self.progress_bar.setValue(round(100 * job.progress))
            self._progress_timer.start()
        else:
            self._progress_timer.stop()

    def _confirm_removal(self) -> None:
        model, state = self._model, self._state
        question = (
            f"Remove {model.repository} from this computer?\n\n"
            f"{model.name}, and any other program that uses this model, will need to download it again."
        )

        def start_removal() -> None:
            state.jobs.submit_job(
                model,
                "Removing the model",
                lambda _: remove_model(model),
                lambda _: None,
                state.notifier.show_error,
                must_finish=True,
            )

        show_confirmation_dialog(self.window(), question, "Remove", start_removal)


class ModelsDialog(QDialog):
    """Shows a row for each published model. A download continues after the dialog is closed."""

    def __init__(self, state: AppState, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Models")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(540)
        self.rows = {name: ModelRow(model, state) for name, model in PUBLISHED_MODELS.items()}
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 16, 20, 16)
        introduction = f"Models are downloaded once, from {get_hub_host()}. Your images never leave this computer."
        for widget in (create_label(introduction, "muted", wrap=True), *self.rows.values()):
            layout.addWidget(widget)
        layout.addStretch()
        layout.addWidget(buttons)
