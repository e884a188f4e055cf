"""The dialog that previews another program's annotations, and imports them."""

import os
import textwrap
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialogButtonBox, QWidget

from segstudio.core.annotation import rasterize_masks
from segstudio.core.text_format import format_count
from segstudio.engine.masks.region_mapping import convert_mask_to_region
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.exchange.match_table import MAX_ROWS, MatchTable
from segstudio.gui.exchange.task_dialog import PathField, TaskDialog
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_row, set_help_text
from segstudio.gui.widgets.dialogs import show_open_dialog
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.io.annotations.base import AmbiguousClassListError, ProjectRecords
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, find_annotation_file, list_annotation_suffixes
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.exchange.entry_decoding import ImageMatch, ImportOptions
from segstudio.services.exchange.importer import ImportPreview, collect_project_records

_MAX_CLASS_SUMMARY_LENGTH = 200


class ImportDialog(TaskDialog):
    """Previews an annotation file, then imports it into the project or offers it as ground truth."""

    imported = Signal()
    truth_requested = Signal(object)
    """Carries a job function that builds the GroundTruth of the open image."""

    def __init__(
        self,
        project_controller: ProjectController,
        navigator: ImageNavigator,
        image_state: ImageState,
        jobs: JobRunner,
        notifier: Notifier,
        parent: QWidget,
    ) -> None:
        super().__init__("Import annotations", "Import", jobs, notifier, parent)
        self._image_state = image_state
        self._project_controller = project_controller
        self._navigator = navigator
        self._project = project_controller.project
        self.preview: ImportPreview | None = None
        self._preview_key: object = None
        self._source_key: object = None
        self.source_field = PathField("Annotations", "A file, or a folder of them.", navigator.directory)
        self.source_field.setPlaceholderText("COCO, YOLO, VOC, LabelMe, GeoJSON, ROIs or masks")
        self.format_box = set_help_text(QComboBox(), "Format", "Needed only if a folder contains several formats.")
        self.format_box.addItem("Detect automatically", None)
        for name, annotation_format in ANNOTATION_FORMATS.items():
            self.format_box.addItem(annotation_format.title, name)
        self.by_class_checkbox = set_help_text(
            QCheckBox("A mask's values are &classes"), "By class", "Otherwise each value is one object."
        )
        self.split_parts_checkbox = set_help_text(
            QCheckBox("&Split objects into parts"), "Split", "Make an object of each separate part."
        )
        self.class_list_box = set_help_text(
            QComboBox(placeholderText="Choose the file with the class names"),
            "Class list",
            "Several files could hold the class names.",
        )
        self.class_list_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.stored_frame_checkbox = set_help_text(
            QCheckBox("The annotations ignore the images' &EXIF rotation"),
            "Stored frame",
            "Select this if the other program showed the photographs as they are stored, and not upright.",
        )
        self.replace_checkbox = set_help_text(
            QCheckBox("&Replace the objects that these images have"),
            "Replace",
            "Otherwise the imported ones are added.",
        )
        self.skip_missing_checkbox = set_help_text(
            QCheckBox("Skip &missing images"),
            "Skip missing",
            "Skip the annotations of images that are not in the folder.",
        )
        self.table = MatchTable()
        self.use_as_truth_button = self.button_box.addButton(
            "Use as ground &truth", QDialogButtonBox.ButtonRole.ActionRole
        )
        set_help_text(
            self.use_as_truth_button,
            "Use as ground truth",
            "Score the runs against it, and leave the project as it is.",
        )
        self.use_as_truth_button.setAutoDefault(False)
        self._build_layout()
        for signal in (
            self.source_field.editingFinished,
            self.format_box.activated,
            self.by_class_checkbox.toggled,
            self.split_parts_checkbox.toggled,
            self.stored_frame_checkbox.toggled,
            self.class_list_box.activated,
            self.table.image_selected,
        ):
            signal.connect(self._load_preview)
        self.skip_missing_checkbox.toggled.connect(self._update_controls)
        self.use_as_truth_button.clicked.connect(self._use_as_truth)
        self._project_controller.changed.connect(self._on_project_changed)
        self._update_controls()
        self.show_message(
            "Choose a file or a folder, or type its path and press Enter. You will see a preview first.", role="muted"
        )
        self.source_field.setFocus()
        if annotation_path := find_annotation_file(navigator.directory):
            self.source_field.setText(str(annotation_path))
            self.source_field.selectAll()
            self._load_preview()

    def run_action(self) -> None:
        """Import the previewed objects into the project as one undoable edit."""
        if self.preview:
            apply_import = partial(
                self.preview.apply_changes,
                replace_objects=self.replace_checkbox.isChecked(),
                skip_missing=self.skip_missing_checkbox.isChecked(),
            )
            if report := self._project_controller.apply_edit("Import annotations", apply_import, is_large=True):
                self.imported.emit()
                self._notifier.show_status(
                    f"{' '.join(str(report).splitlines())} {get_key_name('edit.undo')} undoes it."
                )
                self.accept()

    @property
    def _current_match(self) -> ImageMatch | None:
        """The preview's match for the open image, if any."""
        matches = self.preview.matches if self.preview else []
        return next(
            (
                match
                for match in matches
                if match.image_record and match.image_record.image_key == self._project_controller.image_key
            ),
            None,
        )

    def _build_layout(self) -> None:
        choose_file = partial(
            show_open_dialog,
            name_filter=f"Annotations ({' '.join(f'*{suffix}' for suffix in list_annotation_suffixes())})",
        )
        self.form.addRow(
            "From",
            create_row(
                self.source_field,
                self.source_field.create_browse_button("File…", choose_file),
                self.source_field.create_browse_button("Folder…"),
            ),
        )
        self.form.addRow("F&ormat", self.format_box)
        self.form.addRow("C&lass list", self.class_list_box)
        self.form.addRow("Reading", create_row(self.by_class_checkbox, self.split_parts_checkbox, has_stretch=True))
        self.form.addRow("Rotation", self.stored_frame_checkbox)
        self.form.addRow("Adding", create_row(self.replace_checkbox, self.skip_missing_checkbox, has_stretch=True))
        self.main_layout.insertWidget(1, self.table, 200)

    def _on_project_changed(self) -> None:
        """Close the dialog if another project has finished loading, since a preview is valid for one project only."""
        if self._project_controller.project is not self._project:
            self.reject()

    def _load_preview(self) -> None:
        """Start a job that builds the preview, unless one exists for the same path and options."""
        if not self.source_field.text().strip():
            return
        path = self.source_field.path
        if self._source_key != (source_key := (path, self.format_box.currentData())):
            self._source_key = source_key
            self.class_list_box.clear()
            self.table.clear_choices()
        class_list_path = self.class_list_box.currentData()
        options = ImportOptions(
            self.format_box.currentData(),
            self.by_class_checkbox.isChecked(),
            self.split_parts_checkbox.isChecked(),
            Path(class_list_path) if class_list_path else None,
            dict(self.table.selected_images),
            self.stored_frame_checkbox.isChecked(),
        )
        if self._preview_key == (path, options) and self.preview:
            return
        self._preview_key = (path, options)
        self.preview = None
        image_directory, listing = self._navigator.directory, self._navigator.listing
        image_paths = [image_path for image_path in listing.paths if image_path not in listing.missing_paths]
        project_records = collect_project_records(self._project) if self._project else ProjectRecords()

        def build_preview(context: RunContext) -> ImportPreview | AmbiguousClassListError:
            try:
                return ImportPreview.from_path(path, image_directory, image_paths, context, options, project_records)
            except AmbiguousClassListError as error:
                return error

        self._update_controls()
        self.start_job(build_preview, self._set_preview)

    def _set_preview(self, preview: ImportPreview | AmbiguousClassListError) -> None:
        if isinstance(preview, AmbiguousClassListError):
            self._offer_class_lists(preview)
            return
        self.preview = preview
        self._update_controls()
        self.confirm_button.setFocus()

    def _offer_class_lists(self, error: AmbiguousClassListError) -> None:
        """Fill the class list box with the `candidate_paths` of `error`, and leave it without a selection."""
        self.class_list_box.clear()
        directory = os.path.commonpath([path.absolute().parent for path in error.candidate_paths] or [Path.cwd()])
        for path in error.candidate_paths:
            self.class_list_box.addItem(os.path.relpath(path, directory), str(path))
        self._update_controls()
        cause = str(error).partition("\n")[0]  # The second line names the command-line option.
        self.show_message("Choose the class list: several files could hold the class names.", cause, "problem")
        self.class_list_box.setFocus()

    def _update_controls(self) -> None:
        """Update the table, the controls and the summary from `preview`."""
        preview = self.preview
        matches = preview.matches if preview else []
        self.table.setVisible(preview is not None)
        self.table.set_matches(matches, preview.item_noun if preview else "object")
        self.replace_checkbox.setEnabled(not (preview and preview.model_name))
        blocking_matches = preview.list_blocking_matches(self.skip_missing_checkbox.isChecked()) if preview else []
        error_messages = [match.error_message for match in blocking_matches]
        self.set_confirm_enabled(preview is not None and not error_messages)
        self.use_as_truth_button.setEnabled(self._current_match is not None)
        self.skip_missing_checkbox.setVisible(any(match.is_missing for match in matches))
        self.form.setRowVisible(self.class_list_box, self.class_list_box.count() > 0)
        has_ambiguous_frame = any(match.has_ambiguous_frame for match in matches)
        self.form.setRowVisible(
            self.stored_frame_checkbox, has_ambiguous_frame or self.stored_frame_checkbox.isChecked()
        )
        supported_options = ANNOTATION_FORMATS[preview.format].supported_options if preview else ()
        self.by_class_checkbox.setVisible("by_class" in supported_options)
        if preview:
            objects = [imported_object for match in matches for imported_object in match.objects]
            summary = (
                f"{ANNOTATION_FORMATS[preview.format].title}: {format_count(len(objects), preview.item_noun)} on "
                f"{sum(not match.error_message for match in matches):,} of {format_count(len(matches), 'image')}."
            )
            error_count = len(error_messages)
            error_summary = f" Nothing can be imported yet, because of {format_count(error_count, 'problem')}."
            notes = list(preview.notes)
            if self.class_list_box.count() and objects:  # The names show whether the selected class list is correct.
                class_names = list(dict.fromkeys(imported_object.class_name for imported_object in objects))
                notes.insert(0, f"Classes: {textwrap.shorten(', '.join(class_names), _MAX_CLASS_SUMMARY_LENGTH)}")
            details = "\n".join([*error_messages[:MAX_ROWS], *notes])
            self.show_message(summary + error_summary * bool(error_messages), details, "problem" * bool(error_messages))

    def _use_as_truth(self) -> None:
        path = self.source_field.path
        if (
            (image := self._image_state.image)
            and (region := self._image_state.region)
            and (match := self._current_match)
        ):
            masks = [imported_object.mask for imported_object in match.objects]
            z_orders = [imported_object.z_order for imported_object in match.objects]

            def build_ground_truth(_: RunContext) -> GroundTruth:
                region_masks = [convert_mask_to_region(mask, region) for mask in masks]
                labels = rasterize_masks(region_masks, range(1, len(masks) + 1), image.shape, z_orders)
                return GroundTruth(path.name, [labels], image, path)

            self.truth_requested.emit(build_ground_truth)
            self.accept()
