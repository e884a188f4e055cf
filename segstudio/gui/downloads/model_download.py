"""The consent dialog and the background job for a model download. The window downloads nothing without consent."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QMessageBox, QWidget

from segstudio.core.text_format import format_count
from segstudio.engine.pretrained.download import DownloadError, download_model
from segstudio.engine.pretrained.model_spec import ModelSpec, ModelState
from segstudio.engine.pretrained.transfer import get_hub_host
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobQueue
from segstudio.gui.widgets.dialogs import show_confirmation_dialog
from segstudio.services.compare.comparison import Pane

Callback = Callable[[], object]


def request_model(
    model: ModelSpec | None,
    state: AppState,
    parent: QWidget,
    on_ready: Callback,
    on_unavailable: Callback = lambda: None,
) -> None:
    """Call `on_ready` once `model` is on disk and verified, or at once if it is None. If needed, ask to download it.

    Call `on_unavailable` instead if the download is declined, is cancelled or fails. A failure is shown to the user.
    """
    if model is None or (model_state := model.get_state()) == ModelState.DOWNLOADED:
        on_ready()
        return

    def report_result() -> None:
        (on_ready if model.get_state() == ModelState.DOWNLOADED else on_unavailable)()

    def download_and_report() -> None:
        start_download(model, state)
        _watch_job(model, state, report_result)

    def ask_for_consent() -> None:
        dialog = show_confirmation_dialog(parent, _format_question(model), "Download", download_and_report)
        dialog.finished.connect(lambda _: _is_accepted(dialog) or on_unavailable())

    if state.jobs.find_job(model):
        _watch_job(model, state, report_result)
    elif model_state == ModelState.UNVERIFIED:
        start_verification(model, state)
        _watch_job(
            model,
            state,
            lambda: report_result() if model.is_downloaded() else ask_for_consent(),
        )
    else:
        ask_for_consent()


def request_models(
    models: Sequence[ModelSpec], feature_name: str, state: AppState, parent: QWidget, on_ready: Callback
) -> None:
    """Call `on_ready` once all `models` are on disk and verified. Ask one question for all that need a download.

    `feature_name` tells the user what needs them. `on_ready` is not called if a download is declined or fails.
    """

    def request_remaining(remaining_models: Sequence[ModelSpec]) -> None:
        if remaining_models:
            request_model(remaining_models[0], state, parent, lambda: request_remaining(remaining_models[1:]))
        else:
            on_ready()

    def download_in_turn(remaining_models: Sequence[ModelSpec]) -> None:
        if not remaining_models:
            request_remaining(models)
            return
        start_download(model := remaining_models[0], state)
        _watch_job(model, state, lambda: download_in_turn(remaining_models[1:]) if model.is_downloaded() else None)

    missing_models = [model for model in models if not (model.is_downloaded() or state.jobs.find_job(model))]
    if missing_models:
        lines = (f"{model.name} ({model.repository}): {model.size_text}, {model.licence}" for model in missing_models)
        question = (
            f"{feature_name} needs {format_count(len(missing_models), 'model')}. Download from {get_hub_host()}?\n\n"
            + "\n".join(lines)
            + "\n\nThis is needed only once. Your images never leave this computer."
        )
        show_confirmation_dialog(parent, question, "Download", lambda: download_in_turn(missing_models))
    else:
        request_remaining(models)


def find_missing_model(pane: Pane) -> ModelSpec | None:
    """Return the model of `pane`'s method if its run failed because that model is missing or damaged, or else None."""
    model = pane.recipe.method.model
    return model if model and pane.error_message in (model.not_downloaded_message, model.damaged_message) else None


def start_verification(model: ModelSpec, state: AppState) -> None:
    """Hash the cached files of `model` in a job whose key is `model`."""
    state.jobs.submit_job(
        model,
        "Verifying the model",
        model.find_verified_directory,
        lambda _: None,
        state.notifier.show_error,
        survives_image_change=True,
    )


def start_download(model: ModelSpec, state: AppState) -> None:
    """Download `model` in a job whose key is `model`, and then rerun the panes that failed for lack of it."""

    def rerun_waiting_panes(_: None) -> None:
        state.notifier.show_status(f"{model.name} is ready.")
        for pane in state.comparison.panes:
            if find_missing_model(pane) == model:
                state.comparison.set_recipe(pane.recipe, pane)

    def show_failure(error: Exception) -> None:
        if isinstance(error, DownloadError):
            error = DownloadError(f"{error}\n\nThe built-in methods need no download, and continue to work.")
        state.notifier.show_error(error)

    if not state.jobs.find_job(model):
        state.jobs.submit_job(
            model,
            "Downloading the model",
            partial(download_model, model),
            rerun_waiting_panes,
            show_failure,
            survives_image_change=True,
            job_queue=JobQueue.DOWNLOAD,
        )


def _format_question(model: ModelSpec) -> str:
    question = {
        ModelState.DAMAGED: "{name}'s model, {repository}, is damaged. Download it again?",
        ModelState.PARTIAL: "Resume the download of {name}'s model, {repository}?",
    }.get(model.get_state(), "Download {name}'s model, {repository}?")
    return (
        f"{question.format(name=model.name, repository=model.repository)}\n\n"
        f"{model.benefit} It is {model.size_text}, from {get_hub_host()}, and is needed only once. "
        f"Its licence is {model.licence}. Your images never leave this computer."
    )


def _is_accepted(dialog: QMessageBox) -> bool:
    return dialog.buttonRole(dialog.clickedButton()) == QMessageBox.ButtonRole.AcceptRole


def _watch_job(model: ModelSpec, state: AppState, on_ended: Callback) -> None:
    """Call `on_ended` when the job of `model` succeeds, fails or is cancelled.

    This watches the job list, because a cancelled job calls neither of its own callbacks.
    """

    def on_jobs_changed() -> None:
        if not state.jobs.find_job(model):
            state.jobs.changed.disconnect(on_jobs_changed)
            on_ended()

    state.jobs.changed.connect(on_jobs_changed)
