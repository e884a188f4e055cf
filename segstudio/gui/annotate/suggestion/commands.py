"""The commands of the Suggest menu. They check their preconditions, and ask for the models that they need."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from segstudio.core.errors import ParameterError
from segstudio.core.records import FINISHED_STATUSES, ImageRecord, ImageStatus
from segstudio.core.text_format import format_count
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.suggestion import models
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.suggestion.model_provider import ModelProvider
from segstudio.gui.annotate.suggestion.run_controller import SuggestionRunController
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.annotate.suggestion.similar_search import SimilarSearch
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.downloads.model_download import request_models
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.dialogs import show_open_dialog
from segstudio.gui.widgets.key_hints import format_key_hint
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.project.project import Project, Transaction
from segstudio.services.suggestion import edits
from segstudio.services.suggestion.task import SuggestionModel

_NO_LABELS_MESSAGE = (
    "Suggest learns from your labels, and there are none yet.\n\n"
    "Click the objects of an image with Smart select ({annotate.tool.cutout}), and mark it as done "
    "({annotate.finish_image}). About five images give good suggestions.\n\n"
    "For many similar objects, click one and press {suggestion.find_similar}."
)


class SuggestionCommands(QObject):
    """Constructs the search, the model provider and the run controller, and starts their work."""

    def __init__(
        self,
        editor: Editor,
        suggestions: ShownSuggestions,
        navigator: ImageNavigator,
        state: AppState,
        camera: Camera,
        dialog_parent: QWidget,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._editor, self._suggestions, self._navigator, self._state = editor, suggestions, navigator, state
        self._project_controller, self._dialog_parent = editor.project_controller, dialog_parent
        self._camera = camera
        self.search = SimilarSearch(editor, suggestions, state, self)
        self.provider = ModelProvider(editor.project_controller, state, self)
        self.run_controller = SuggestionRunController(
            self.provider, suggestions, editor.project_controller, navigator, state, camera, self
        )

    def suggest_on_image(self) -> None:
        controller = self._project_controller
        if not self._get_usable_project():
            return
        if controller.image_key is None:
            self._state.notifier.show_status("Open one of the folder's images first.")
        elif controller.image_change_status != ImageChange.SAME:
            self._state.notifier.show_status("This image has changed. Settle that first, in the bar above.")
        elif controller.image_record and controller.image_record.status in FINISHED_STATUSES:
            hint = "This image is finished. {annotate.next_unfinished} goes to the next unfinished one."
            self._state.notifier.show_status(format_key_hint(hint))
        else:
            self._start_suggesting(self.run_controller.suggest_on_image)

    def suggest_for_all(self) -> None:
        self._start_suggesting(self.run_controller.suggest_for_all)

    def find_similar(self) -> None:
        """Suggest objects like the selected ones, or like the newest."""
        if (examples := self.search.choose_examples()) and (image := self._state.image_state.plane):

            def start_search() -> None:
                self.run_controller.release_displayed_image()
                if self.search.start_search(image, examples, self._camera.viewport.compute_image_box()):
                    self._editor.select_objects(())

            self._request_models(models.SUGGESTION_MODELS, "Find similar", start_search)

    def toggle_user_model(self) -> None:
        """Ask for an ONNX file and suggest with it on this image, or return to the learned model if one is in use."""
        if self.provider.user_model:
            self.run_controller.stop_run()
            self.provider.set_user_model(None)
            self._state.notifier.show_status("Suggest learns from your labels again.")
        elif project := self._get_usable_project():
            load_model = partial(self._load_user_model, project)
            title, name_filter = "Use my ONNX model", "ONNX models (*.onnx)"
            show_open_dialog(self._dialog_parent.window(), title, project.image_directory, name_filter, load_model)

    def accept_all(self) -> None:
        """Accept the shown suggestions."""
        self._project_controller.end_gesture()
        self._suggestions.accept_records(self._suggestions.records)

    def reject_all(self) -> None:
        """Reject the shown suggestions. A search ends, instead of replacing them with its next candidates."""
        self._project_controller.end_gesture()
        records = self._suggestions.records
        self.search.end_search()
        self._suggestions.reject_records(records)

    def accept_all_and_finish(self) -> bool:
        """Accept the shown suggestions and mark the image as done, in one undo entry. Return whether it is done."""
        records, image_record = self._suggestions.records, self._project_controller.image_record
        if self.run_controller.is_displayed_image_due:
            self._state.notifier.show_status("This image's suggestions are not ready yet.")
            return False
        if self._report_hidden_suggestions():
            return False
        if not (records and image_record):
            return self._editor.set_image_status(ImageStatus.DONE, ignores_suggestions=True)

        def apply_change(transaction: Transaction) -> bool:
            # Suggestions of a locked class stay pending, and so must not be hidden by finishing their image.
            object_ids = edits.accept_suggestions(transaction, records, self._editor.options.overlap_policy)
            is_done = bool(object_ids) and not transaction.skipped_objects
            if is_done:
                transaction.stage_change(image_record, image_record._replace(status=ImageStatus.DONE))
            return is_done

        return bool(self._project_controller.apply_edit("Accept all, and mark as done", apply_change))

    def finish_without_accepting(self) -> bool:
        """Mark the image as done and return whether it is, reporting the shown suggestions that this leaves out.

        An image that has shown suggestions and no objects stays unfinished, instead of being marked as empty.
        """
        if self._report_hidden_suggestions():
            return False
        count_text = format_count(shown_count := len(self._suggestions.records), "suggestion")
        if shown_count and not self._project_controller.annotation.objects:
            hint = f"Accept ({{suggestion.accept_and_finish}}) or reject the {count_text} first."
            self._state.notifier.show_status(format_key_hint(hint))
            return False
        if (is_done := self._editor.set_image_status(ImageStatus.DONE, ignores_suggestions=True)) and shown_count:
            hint = f"Done, without its {count_text}. {{edit.undo}} takes that back."
            self._state.notifier.show_status(format_key_hint(hint))
        return is_done

    def go_to_most_useful_image(self) -> None:
        """Open the other unfinished image, among those that match the filter, whose suggestions are least certain."""
        if (project := self._get_usable_project()) is None:
            return
        self._navigator.finish_search()

        paths = set(self._navigator.filtered_paths).difference(self._navigator.listing.missing_paths)
        image_records = [
            record
            for record in project.image_records.values()
            if project.pending_suggestion_counts[record.id]
            and record.status not in FINISHED_STATUSES
            and record.path in paths
            and record.image_key != self._project_controller.image_key
        ]
        if not image_records:
            hint = "No other unfinished image has suggestions. {suggestion.suggest_all} makes them."
            self._state.notifier.show_status(format_key_hint(hint))
            return
        reader = project.create_suggestion_reader()

        def count_expected_errors(record: ImageRecord) -> float:
            return sum(min(score, 1 - score) for *_, score in reader.read_pending_rows(record.id))

        self._state.jobs.submit_job(
            self,
            "",
            lambda _: max(image_records, key=count_expected_errors).image_key,
            self._navigator.go_to_image,
            self._state.notifier.show_error,
        )

    def _report_hidden_suggestions(self) -> bool:
        """Return whether hidden classes have suggestions on this image, which finishing would discard, and say so."""
        if count := self._suggestions.hidden_class_count:
            self._state.notifier.show_status(
                f"Hidden classes have {format_count(count, 'suggestion')} here. Show those classes first."
            )
        return count > 0

    def _get_usable_project(self) -> Project | None:
        """Return the open project, or say why there is none to use."""
        controller = self._project_controller
        if controller.project and not controller.error_message:
            return controller.project
        self._state.notifier.show_status(controller.error_message or "Open an image file or a folder first.")
        return None

    def _start_suggesting(self, start_run: Callable[[], None]) -> None:
        self._project_controller.end_gesture()
        if (project := self._get_usable_project()) is None:
            return
        user_model = self.provider.user_model
        class_ids = (item.id for item in project.classes.values() if not item.is_background)
        if not (user_model or any(map(project.class_counts.get, class_ids))):
            self._state.notifier.show_error(ParameterError(format_key_hint(_NO_LABELS_MESSAGE)))
            return

        def on_ready() -> None:
            self.search.end_search()
            start_run()

        self._request_models(
            user_model.published_models if user_model else models.SUGGESTION_MODELS, "Suggest", on_ready
        )

    def _request_models(self, specs: Sequence[ModelSpec], feature_name: str, on_ready: Callable[[], None]) -> None:
        """Call `on_ready` once `specs` are downloaded, unless another project has been opened by then."""
        project = self._project_controller.project

        def call_if_current() -> None:
            if project is self._project_controller.project:
                on_ready()

        request_models(specs, feature_name, self._state, self._dialog_parent.window(), call_if_current)

    def _load_user_model(self, project: Project, path: Path) -> None:
        def use_model(model: SuggestionModel) -> None:
            if project is self._project_controller.project:
                self.run_controller.stop_run()
                self.provider.set_user_model(model)
                self.suggest_on_image()

        self.provider.load_user_model(path, use_model)
