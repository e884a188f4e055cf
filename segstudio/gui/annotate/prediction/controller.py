"""The class prediction for the displayed image: updating it when the labels change, and accepting it."""

from collections.abc import Hashable
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.core.errors import ProjectError, SegStudioError
from segstudio.core.image import Image
from segstudio.core.records import BACKGROUND_NAME, FINISHED_STATUSES, ImageStatus
from segstudio.core.text_format import format_count
from segstudio.engine.masks.region_selection import describe_region
from segstudio.engine.prediction.predict import ClassPrediction
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.services.prediction.apply_predictions import BatchPrediction, PredictionChanges
from segstudio.services.prediction.training_data import TrainingImage, TrainingSet, TrainingSetBuilder
from segstudio.services.project import class_edits
from segstudio.services.project.image_edits import ImageChange

_MAX_ERRORS_SHOWN = 5


class PredictionController(QObject):
    """Retrains the class prediction when labels change, and accepts it for one image or a directory."""

    changed = Signal()

    def __init__(self, editor: Editor, navigator: ImageNavigator, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._editor = editor
        self._navigator = navigator
        self._project_controller = editor.project_controller
        self._state = state
        self.is_enabled = False
        self.prediction: ClassPrediction | None = None
        """The prediction for the displayed image. The previous one is kept while the classifier is retrained."""
        self.status_text = ""
        """What the prediction was trained on, or why there is no prediction."""
        self._builder: TrainingSetBuilder | None = None
        self._image: Image | None = None
        self._requested_inputs: Hashable = None
        self._completed_inputs: Hashable = None
        for signal in (
            self._project_controller.changed,
            state.comparison.panes_changed,
            state.image_state.region_changed,
        ):
            signal.connect(self._update_prediction)

    @property
    def builder(self) -> TrainingSetBuilder | None:
        """The open project's TrainingSetBuilder. It is replaced when another project is opened."""
        project = self._project_controller.project
        if project is not (self._builder and self._builder.project):
            self._state.jobs.cancel_job(JobKey.PREDICT_DIRECTORY)
            self._builder = TrainingSetBuilder(project) if project else None
        return self._builder

    def set_enabled(self, is_enabled: bool) -> None:
        """Turn prediction on or off."""
        self.is_enabled = is_enabled
        self._update_prediction()

    def select_background_class(self) -> None:
        """Make the background class current, adding it to the project if it does not exist."""
        self._project_controller.end_gesture()
        class_id = min(self.builder.background_class_ids, default=None) if self.builder else None
        class_id = class_id or self._project_controller.apply_edit(
            "Add a class", lambda transaction: class_edits.add_class(transaction, BACKGROUND_NAME).id
        )
        if class_id:
            self._editor.select_objects(())
            self._editor.select_class(class_id)

    def accept_prediction(self) -> None:
        """Create objects from the prediction, recomputing it first if it is out of date."""
        self._project_controller.end_gesture()
        state = self._state
        builder = self.builder
        image, plane = self._state.image_state.image, self._state.image_state.plane
        annotation = self._project_controller.annotation
        if not (self.prediction and builder and image and plane):
            return
        current_prediction = self.prediction if self._completed_inputs == self._requested_inputs else None
        training_images = builder.select_training_images(self._project_controller.image_record)

        def run_job(context: RunContext) -> PredictionChanges:
            return PredictionChanges.from_prediction(
                current_prediction or builder.predict_image(training_images, image, context)[0],
                annotation,
                builder,
                context,
            )

        def on_success(changes: PredictionChanges) -> None:
            if not changes.predicted_objects:
                state.notifier.show_status("The filling adds nothing to these objects.")
            elif object_count := self._project_controller.apply_edit(
                "Accept the areas", lambda transaction: changes.apply_changes(transaction, plane, builder)
            ):
                self._editor.select_objects(())
                state.notifier.show_status(f"Accepted {format_count(object_count, 'object')}.")

        state.jobs.submit_job(
            JobKey.ACCEPT_PREDICTION, "Making objects", run_job, on_success, state.notifier.show_error
        )

    def apply_to_directory(self) -> None:
        """Predict the listed images that have not been started, and store the suggestions as one undo entry."""
        self._project_controller.end_gesture()
        state, listing = self._state, self._navigator.listing
        if (builder := self.builder) is None:
            return
        missing_paths = set(listing.missing_paths)
        batch = BatchPrediction.from_paths(
            builder,
            [path for path in listing.paths if path not in missing_paths],
            self._project_controller.image_record,
        )

        def on_success(completed_batch: BatchPrediction) -> None:
            if builder is self.builder and (
                report := self._project_controller.apply_edit(
                    "Suggest areas in the folder", completed_batch.apply_changes, is_large=True
                )
            ):
                state.notifier.show_status(report)
                if error_messages := completed_batch.error_messages:
                    lines = [
                        f"Passed over {format_count(len(error_messages), 'image')}:",
                        *error_messages[:_MAX_ERRORS_SHOWN],
                    ]
                    state.notifier.show_error(
                        ProjectError("\n\n".join(lines) + "\n\n…" * (len(error_messages) > _MAX_ERRORS_SHOWN))
                    )

        run_job = partial(batch.compute_predictions, state.image_state.image)
        state.jobs.submit_job(
            JobKey.PREDICT_DIRECTORY,
            "Filling the folder's images",
            run_job,
            on_success,
            state.notifier.show_error,
            survives_image_change=True,
        )

    def _update_prediction(self) -> None:
        """Start, keep or cancel the prediction, according to the current image, labels and workspace mode."""
        state, builder, image = self._state, self.builder, self._state.image_state.image
        if image is not self._image:
            self._image = image
            self._set_prediction(None, "Learning…")
        if not (self.is_enabled and state.view_state.is_annotating):
            self._stop_prediction("Learning…")
        elif not (builder and image and self._project_controller.image_key) or self._project_controller.error_message:
            self._stop_prediction("Open an image file or a folder to fill areas from its labels.")
        elif self._project_controller.image_change_status != ImageChange.SAME:
            self._stop_prediction("This image has changed. Settle that first, in the bar above.")
        elif (
            self._project_controller.image_record and self._project_controller.image_record.status in FINISHED_STATUSES
        ):
            self._stop_prediction("This image is finished, and teaches the others.")
        else:
            try:
                self._submit_prediction(
                    builder, builder.select_training_images(self._project_controller.image_record), image
                )
            except ProjectError as error:
                self._stop_prediction(str(error))

    def _submit_prediction(
        self, builder: TrainingSetBuilder, training_images: tuple[TrainingImage, ...], image: Image
    ) -> None:
        """Submit a job that trains on `training_images` and predicts `image`, unless it is pending or complete."""
        jobs = self._state.jobs
        inputs = (image, self._project_controller.image_record, training_images)
        if inputs == self._requested_inputs and (inputs == self._completed_inputs or jobs.find_job(self)):
            return
        self._requested_inputs = inputs
        self._completed_inputs = None

        def on_success(result: tuple[ClassPrediction, TrainingSet]) -> None:
            prediction, training_set = result
            region = prediction.slide_region
            status_text = f"Learned from {format_count(len(training_set.samples), 'area' if region else 'image')}"
            status_text += (
                f", but not {format_count(len(training_set.unusable_paths), 'changed or missing one')}"
                * bool(training_set.unusable_paths)
            )
            status_text += f". Dots mark doubt: {prediction.uncertain_fraction:.0%}."
            if region:
                status_text += f" Fills {describe_region(region)}."
            if (record := self._project_controller.image_record) and record.status == ImageStatus.REVIEW:
                status_text += " Edits here teach once it is done."
            self._completed_inputs = inputs
            self._set_prediction(prediction, status_text)

        def on_error(error: Exception) -> None:
            self._completed_inputs = inputs
            self._set_prediction(
                None, str(error) if isinstance(error, SegStudioError) else "The areas could not be filled."
            )
            if not isinstance(error, SegStudioError):
                self._state.notifier.show_error(error)

        jobs.submit_job(self, "", partial(builder.predict_image, training_images, image), on_success, on_error)
        self._set_prediction(self.prediction, self.status_text if self.prediction else "Learning…")

    def _stop_prediction(self, status_text: str) -> None:
        self._state.jobs.cancel_job(self)
        self._requested_inputs = self._completed_inputs = None
        self._set_prediction(None, status_text)

    def _set_prediction(self, prediction: ClassPrediction | None, status_text: str) -> None:
        self.prediction, self.status_text = prediction, status_text
        self.changed.emit()
