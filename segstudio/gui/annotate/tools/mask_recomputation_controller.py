"""The Boxes to masks and Refine commands, which recompute objects' masks in a background job."""

from functools import partial

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QCheckBox, QMessageBox, QWidget

from segstudio.core.errors import ProjectError
from segstudio.core.records import ObjectRecord
from segstudio.core.text_format import format_count
from segstudio.engine.cutout.backends import CUTOUT_BACKENDS, create_backend
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.downloads.model_download import request_model
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import Job
from segstudio.services.project.mask_recomputation import (
    MaskOperation,
    MaskRecomputation,
    ObjectsByImage,
    RecomputationReport,
)
from segstudio.services.project.project import Project

_RECOMMENDED_BACKEND = "sam"
_MAX_ERRORS_SHOWN = 5
_JOB_TITLES = {MaskOperation.CONVERT_BOXES: "Converting boxes to masks", MaskOperation.REFINE: "Refining"}


class MaskRecomputationController(QObject):
    """Runs each MaskRecomputation as a job, and commits its masks as one undo entry however that job ends."""

    def __init__(self, editor: Editor, state: AppState, dialog_parent: QWidget, parent: QObject) -> None:
        super().__init__(parent)
        self._editor, self._state, self._dialog_parent = editor, state, dialog_parent
        self._project_controller = editor.project_controller
        self._jobs: dict[MaskRecomputation, Job] = {}
        state.jobs.changed.connect(self._commit_cancelled_jobs)
        self._project_controller.about_to_close.connect(self._cancel_jobs)

    def refine_selection(self) -> None:
        """Refine the selected polygons and masks."""
        if not self._start_for_selection(MaskOperation.REFINE):
            self._state.notifier.show_status(
                "Select unlocked polygons or masks to refine. For boxes, use Boxes to masks."
            )

    def convert_boxes(self) -> None:
        """Convert the selected boxes. If none is selected, ask whether to convert this image's or the project's."""
        operation, project = MaskOperation.CONVERT_BOXES, self._project_controller.project
        if any(recomputation.operation is operation for recomputation in self._jobs):
            self._state.notifier.show_status("Boxes are already being converted.")
        elif project and not self._start_for_selection(operation):
            self._state.jobs.submit_job(
                self,
                "Counting the boxes",
                operation.create_collector(project, project.image_records.values()),
                partial(self._show_scope_dialog, project),
                self._state.notifier.show_error,
            )

    def _start_for_selection(self, operation: MaskOperation) -> bool:
        """Start `operation` on the selected objects that it applies to, and return whether there are any."""
        self._project_controller.end_gesture()
        project, image_record = self._project_controller.project, self._project_controller.image_record
        if not (project and image_record and self._state.view_state.is_annotating):
            return False
        if records := list(filter(operation.create_filter(project), self._editor.selected_objects)):
            recomputation = MaskRecomputation(project, operation, {image_record: records})
            self._request_backend(recomputation, self._editor.options.cutout_backend)
        return bool(records)

    def _show_scope_dialog(self, project: Project, boxes_by_image: ObjectsByImage) -> None:
        """Ask which of `boxes_by_image` to convert, and offer the recommended backend if another is current."""
        if not boxes_by_image:
            self._state.notifier.show_status(
                "The project has no boxes to convert. File > Import annotations reads them."
            )
            return
        operation, backend_name = MaskOperation.CONVERT_BOXES, self._editor.options.cutout_backend
        image_record = self._project_controller.image_record
        image_boxes: list[ObjectRecord] = boxes_by_image.get(image_record, []) if image_record else []
        project_run = MaskRecomputation(project, operation, boxes_by_image, marks_for_review=True)
        dialog = QMessageBox(
            QMessageBox.Icon.Question,
            operation.value,
            f"Convert which boxes to masks?\n\nThis image has {_format_box_count(len(image_boxes))}, and the project "
            f"{project_run.object_count:,} on {format_count(len(boxes_by_image), 'image')}. "
            "Converting the whole project marks those images for review.",
            parent=self._dialog_parent.window(),
        )
        dialog.setTextFormat(Qt.TextFormat.PlainText)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        check_box = None
        if backend_name != _RECOMMENDED_BACKEND:
            title, current_title = (CUTOUT_BACKENDS[name].title for name in (_RECOMMENDED_BACKEND, backend_name))
            check_box = QCheckBox(f"&Use {title}, which is more accurate than {current_title}", dialog)
            check_box.setChecked(True)
            dialog.setCheckBox(check_box)

        def add_scope_button(text: str, recomputation: MaskRecomputation) -> None:
            button = dialog.addButton(f"{text} ({recomputation.object_count:,})", QMessageBox.ButtonRole.AcceptRole)
            button.clicked.connect(
                lambda: self._request_backend(
                    recomputation, _RECOMMENDED_BACKEND if check_box and check_box.isChecked() else backend_name
                )
            )

        if image_record and image_boxes:
            add_scope_button("&This image", MaskRecomputation(project, operation, {image_record: image_boxes}))
        add_scope_button("Whole &project", project_run)
        dialog.addButton(QMessageBox.StandardButton.Cancel)
        dialog.open()

    def _request_backend(self, recomputation: MaskRecomputation, backend_name: str) -> None:
        """Submit `recomputation` once the model of `backend_name` is on disk."""
        request_model(
            CUTOUT_BACKENDS[backend_name].model,
            self._state,
            self._dialog_parent.window(),
            partial(self._submit_job, recomputation, backend_name),
            lambda: self._state.notifier.show_status(
                f"Nothing was changed, because {CUTOUT_BACKENDS[backend_name].title}'s model is not downloaded."
            ),
        )

    def _submit_job(self, recomputation: MaskRecomputation, backend_name: str) -> None:
        state = self._state
        if recomputation.project is not self._project_controller.project:
            return
        if backend_name != self._editor.options.cutout_backend:
            self._editor.set_option("cutout_backend", backend_name)

        def on_error(error: Exception) -> None:
            self._commit_masks(recomputation, is_complete=False)
            state.notifier.show_error(error)

        state.jobs.submit_job(
            recomputation,
            _JOB_TITLES[recomputation.operation],
            partial(recomputation.compute_masks, create_backend(backend_name), state.image_state.plane),
            lambda _: self._commit_masks(recomputation, is_complete=True),
            on_error,
            survives_image_change=True,
        )
        if job := state.jobs.find_job(recomputation):
            self._jobs[recomputation] = job

    def _cancel_jobs(self) -> None:
        for key in (self, *self._jobs):
            self._state.jobs.cancel_job(key)

    def _commit_cancelled_jobs(self) -> None:
        """Commit the finished masks of each cancelled job, since such a job calls neither of its callbacks."""
        while recomputation := next((key for key, job in self._jobs.items() if job.cancel_event.is_set()), None):
            self._commit_masks(recomputation, is_complete=False)

    def _commit_masks(self, recomputation: MaskRecomputation, is_complete: bool) -> None:
        """Store the masks that `recomputation` has computed, and report the outcome and the skipped images."""
        del self._jobs[recomputation]
        notifier, title = self._state.notifier, recomputation.operation.value
        if not recomputation.results:
            notifier.show_status(f"{title}: nothing was changed.")
        elif report := self._project_controller.apply_edit(title, recomputation.apply_changes):
            notifier.show_status(_format_report(recomputation, report, is_complete))
        if messages := recomputation.error_messages:
            lines = [f"{title} skipped {format_count(len(messages), 'image')}:", *messages[:_MAX_ERRORS_SHOWN]]
            notifier.show_error(ProjectError("\n\n".join(lines + ["…"] * (len(messages) > _MAX_ERRORS_SHOWN))))


def _format_box_count(count: int) -> str:
    return f"{count:,} {'box' if count == 1 else 'boxes'}"


def _format_report(recomputation: MaskRecomputation, report: RecomputationReport, is_complete: bool) -> str:
    """Return the status message for `report`."""
    is_conversion = recomputation.operation is MaskOperation.CONVERT_BOXES
    total_count = recomputation.object_count
    total = _format_box_count(total_count) if is_conversion else format_count(total_count, "object")
    changed = total if report.changed_count == total_count else f"{report.changed_count:,} of {total}"
    sentences = [
        "" if is_complete else "Stopped early.",
        f"{'Converted' if is_conversion else 'Refined'} {changed}.",
        f"Found no {'' if is_conversion else 'better '}outline for {report.unchanged_count:,}."
        * bool(report.unchanged_count),
        f"Skipped {report.stale_count:,} that changed meanwhile." * bool(report.stale_count),
        f"Marked {format_count(report.review_count, 'image')} for review." * bool(report.review_count),
    ]
    return " ".join(filter(None, sentences))
