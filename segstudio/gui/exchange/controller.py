"""The controller that opens the export, import and batch dialogs."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QDialogButtonBox, QWidget

from segstudio.core.records import ImageStatus
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.basic import set_help_text
from segstudio.io.images.sample_images import is_sample_directory
from segstudio.services.project.objects_as_run import convert_objects_to_run
from segstudio.services.project.project import Project
from segstudio.services.runs.run import Run

if TYPE_CHECKING:
    from segstudio.gui.exchange.export_scopes import ProjectScope, RegionScope
    from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
    from segstudio.gui.exchange.result_export_dialog import ResultExportDialog


class ExchangeController(QObject):
    """Opens the export, import or batch dialog that suits the current workspace and selection."""

    measurements_requested = Signal()
    exported = Signal(str)
    """Carries a status message that names the file to which a run was exported."""

    def __init__(
        self,
        state: AppState,
        annotate_workspace: AnnotateWorkspace,
        settings: WindowSettings,
        get_default_directory: Callable[[], Path],
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._state, self._annotate_workspace, self._settings = state, annotate_workspace, settings
        self._project_controller, self._navigator = annotate_workspace.project_controller, annotate_workspace.navigator
        self._get_default_directory, self._dialog_parent = get_default_directory, parent
        self._projects_with_review: set[Path | None] = set()
        """The files of the projects for which the user has ticked "Also those in review"."""
        annotate_workspace.filmstrip.commands.export_requested.connect(self._show_project_export_dialog)

    def show_export_dialog(self) -> None:
        """Offer to export the project's objects, or in the Compare workspace the active pane's run."""
        if not self._state.view_state.is_comparing:
            self._show_project_export_dialog()
        elif run := self._state.comparison.active_pane.run:
            self.show_run_export_dialog(run)

    def show_run_export_dialog(self, run: Run, format_name: str = "") -> None:
        """Open the dialog that exports `run` to one file, in the format `format_name` or else the last one used."""
        from segstudio.gui.exchange.result_export_dialog import ResultExportDialog

        dialog = ResultExportDialog(
            self._state, run, self._settings, self._get_default_directory(), self._dialog_parent
        )
        if format_name:
            dialog.format_box.setCurrentIndex(dialog.format_box.findData(format_name))
        dialog.exported.connect(self.exported)
        if self._state.view_state.is_comparing:
            help_text = "Convert each region to an object, for COCO, YOLO, ImageJ and other tools."
            _add_switch_button(dialog, "As &objects…", help_text, partial(self._show_region_export_dialog, run))
        dialog.open()

    def show_import_dialog(self) -> None:
        """Open the import dialog, or report that no image directory is open."""
        from segstudio.gui.exchange.import_dialog import ImportDialog

        state, controller, workspace = self._state, self._project_controller, self._annotate_workspace
        controller.end_gesture()
        if not (controller.project and self._navigator.listing.paths):
            state.notifier.show_status("Open the folder of the images first.")
            return
        dialog = ImportDialog(
            controller, self._navigator, state.image_state, state.jobs, state.notifier, self._dialog_parent
        )
        dialog.imported.connect(partial(workspace.show_workspace, WorkspaceMode.ANNOTATE))
        dialog.truth_requested.connect(workspace.score_against_truth)
        dialog.open()

    def show_batch_dialog(self) -> None:
        from segstudio.gui.exchange.batch_dialog import BatchDialog

        state, scope, pixel_sizes = self._state, self._navigator.scope, self._project_controller.pixel_size_overrides
        directory = self._get_output_directory(scope.directory if scope else None)
        BatchDialog(
            directory, pixel_sizes, state.image_state, state.comparison, state.jobs, state.notifier, self._dialog_parent
        ).show()

    def _show_project_export_dialog(self, requested_paths: Sequence[str] = ()) -> None:
        """Open the object export dialog for `requested_paths`, or else the filtered images, or else the project."""
        state = self._state
        controller = self._project_controller
        controller.end_gesture()
        if (project := controller.project) is None:
            state.notifier.show_status("There are no objects to export yet.")
            return
        scopes = self._create_project_scopes(project, requested_paths)
        is_filtered = self._navigator.image_filter.is_active
        scope_index = len(scopes) - 1 if requested_paths else int(is_filtered)
        dialog = self._create_object_export_dialog(scopes, scope_index, project.image_directory)
        # A second export without them would remove the first one's files of those images.
        checkbox, review_paths = dialog.include_review_checkbox, self._projects_with_review
        checkbox.setChecked(
            self._navigator.image_filter.status == ImageStatus.REVIEW or project.file_path in review_paths
        )
        checkbox.clicked.connect(
            lambda is_checked: (review_paths.add if is_checked else review_paths.discard)(project.file_path)
        )
        controller.changed.connect(dialog.update_count)
        image, pyramid = state.image_state.image, state.image_state.pyramid
        if image and pyramid and controller.annotation.objects and not (requested_paths or state.image_state.slide):
            convert_objects = partial(
                convert_objects_to_run, project.get_foreground_annotation(controller.image_record), image, pyramid
            )
            export_as_run = partial(
                state.jobs.submit_job,
                JobKey.FLATTEN,
                "Drawing the objects",
                convert_objects,
                partial(self.show_run_export_dialog, format_name="overlay"),
                state.notifier.show_error,
            )
            _add_switch_button(dialog, "&Figure…", "Export this image's objects as a picture or labels.", export_as_run)
        help_text = "Show the table of the objects, which can be saved as CSV."
        _add_switch_button(dialog, "&Measurements…", help_text, self.measurements_requested.emit)
        dialog.open()

    def _create_project_scopes(self, project: Project, requested_paths: Sequence[str]) -> list[ProjectScope]:
        """Return the whole project, the filtered images if there is a filter, and the images that the user chose."""
        from segstudio.gui.exchange.export_scopes import ProjectScope, format_filter_suffix

        navigator, image_key = self._navigator, self._project_controller.image_key
        size_overrides = self._project_controller.pixel_size_overrides
        create_scope = partial(ProjectScope, project=project, size_overrides=size_overrides)
        scopes = [
            create_scope(
                "The whole project", "", paths=navigator.listing.paths, is_whole_project=True, is_data_set=True
            )
        ]
        if navigator.image_filter.is_active:
            navigator.finish_search()
            paths, criteria = navigator.filtered_paths, navigator.image_filter.list_criteria(project)
            title = f"The {format_count(len(paths), 'filtered image')}"
            description = f"Only {len(paths):,} of {len(navigator.listing.paths):,}. Filter: {', '.join(criteria)}"
            suffix = format_filter_suffix(criteria)
            scopes.append(create_scope(title, suffix, paths=paths, is_data_set=True, description=description))
        if len(requested_paths) > 1:
            scopes.append(
                create_scope(f"The {len(requested_paths):,} selected images", "-selected", paths=requested_paths)
            )
        elif requested_paths:
            path = requested_paths[0]
            scopes.append(create_scope(f"The image {path}", f"-{Path(path).stem}", paths=requested_paths))
        elif image_key:
            suffix = f"-{Path(image_key.path).stem}"
            scopes.append(create_scope("This image", suffix, paths=[image_key.path]))
            if object_ids := self._annotate_workspace.editor.selected_ids:
                title = f"The selection: {format_count(len(object_ids), 'object')}"
                scopes.append(create_scope(title, suffix, paths=[image_key.path], object_ids=object_ids))
        return scopes

    def _show_region_export_dialog(self, run: Run) -> None:
        from segstudio.gui.exchange.export_scopes import RegionScope

        result, suffix = run.result, f"-{Path(run.result.image.name).stem}"
        is_selected = self._state.comparison.data.compute_selection_flags(run)
        scopes = [RegionScope(f"All {format_count(result.count, 'region')}", suffix, result)]
        if selected_count := int(is_selected.sum()):
            scopes.append(
                RegionScope(f"The selection: {format_count(selected_count, 'region')}", suffix, result, is_selected)
            )
        image_directory = result.image.path.parent if result.image.path else None
        self._create_object_export_dialog(scopes, 0, image_directory).open()

    def _create_object_export_dialog(
        self, scopes: Sequence[ProjectScope | RegionScope], scope_index: int, image_directory: Path | None
    ) -> ObjectExportDialog:
        from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog

        state, directory = self._state, self._get_output_directory(image_directory)
        return ObjectExportDialog(
            scopes, scope_index, directory, state.jobs, state.notifier, self._settings, self._dialog_parent
        )

    def _get_output_directory(self, image_directory: Path | None) -> Path:
        """Return `image_directory`, or the default directory if it is None or holds the bundled samples."""
        if image_directory is None or is_sample_directory(image_directory):
            return self._get_default_directory()
        return image_directory


def _add_switch_button(
    dialog: ResultExportDialog | ObjectExportDialog, title: str, help_text: str, on_click: Callable[[], None]
) -> None:
    """Add a button that closes `dialog` and calls `on_click`, which opens the other kind of export."""
    button = dialog.button_box.addButton(title, QDialogButtonBox.ButtonRole.ResetRole)
    set_help_text(button, title.replace("&", ""), help_text)
    button.setAutoDefault(False)
    button.clicked.connect(dialog.reject)
    button.clicked.connect(lambda: on_click())
