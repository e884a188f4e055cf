"""The dialog that exports objects as a dataset."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialogButtonBox, QWidget

from segstudio.core.text_format import format_count
from segstudio.gui.exchange.export_scopes import ProjectScope, RegionScope
from segstudio.gui.exchange.task_dialog import PathField, TaskDialog
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.basic import ElidedLabel, NumberBox, create_label, create_row, set_help_text
from segstudio.gui.widgets.disclosure import DisclosureButton
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.services.exchange.export_options import MAX_TILE_SIZE, MIN_TILE_SIZE, POLYGON_FORMATS, Options
from segstudio.services.exchange.export_splits import DEFAULT_VALIDATION_FRACTION
from segstudio.services.exchange.export_tiles import DEFAULT_TILE_SIZE
from segstudio.services.exchange.receipt import ExportReceipt, format_suggestion_note
from segstudio.services.measurement.table_export import TABLE_FORMAT

_TABLE_SUMMARY = "A row for each object: its image, class, size, shape and intensities."
_SPLIT_TITLES = ("Automatic", "Set aside for validation", "No split")
_AUTOMATIC_SPLIT, _CUSTOM_SPLIT, _NO_SPLIT = range(len(_SPLIT_TITLES))


class ObjectExportDialog(TaskDialog):
    """Exports objects in an annotation format, and shows the verification result."""

    def __init__(
        self,
        scopes: Sequence[ProjectScope | RegionScope],
        scope_index: int,
        directory: Path,
        jobs: JobRunner,
        notifier: Notifier,
        settings: WindowSettings,
        parent: QWidget,
    ) -> None:
        """Offer `scopes`, with `scope_index` selected, and suggest an output directory inside `directory`."""
        super().__init__("Export objects", "Export", jobs, notifier, parent)
        self._scopes, self._base_directory, self._settings = scopes, directory, settings
        self._unreadable_paths: set[str] = set()
        self._readability_job_key = self, "readability"
        self._description_label = ElidedLabel("muted")
        self.count_label = ElidedLabel("title", Qt.TextElideMode.ElideRight)
        self.suggestion_label = create_label(role="problem")
        self.review_label = create_label(role="problem")
        self.advanced_button = DisclosureButton("Advanced", "Show or hide simplification, tiles and the split.")
        self.scope_box = set_help_text(
            QComboBox(), "What to export", "Images without objects count only once they are finished."
        )
        self.scope_box.addItems([scope.title for scope in scopes])
        self.scope_box.setCurrentIndex(scope_index)
        self.scope_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.format_box = set_help_text(QComboBox(), "Format", "Choose the one that the next tool reads.")
        for name, annotation_format in ANNOTATION_FORMATS.items():
            self.format_box.addItem(annotation_format.title, name)
        if isinstance(scopes[0], ProjectScope):
            self.format_box.addItem("Measurements (CSV)", TABLE_FORMAT)
        self.format_box.setCurrentIndex(max(self.format_box.findData(settings.object_format), 0))
        self._summary_label = create_label(role="muted")
        # Fit the longest summary on one line, so that selecting a format does not resize the form.
        self._summary_label.setMinimumWidth(
            max(
                self.fontMetrics().horizontalAdvance(annotation_format.summary)
                for annotation_format in ANNOTATION_FORMATS.values()
            )
        )
        self.by_class_checkbox = _create_checkbox("A value for each &class", "Otherwise each object has its own value.")
        self.polygons_checkbox = _create_checkbox("As &polygons", "For a tool that cannot read masks.")
        self.simplify_checkbox = _create_checkbox(
            "Si&mplify by", "Outlines have fewer vertices, but are no longer exact."
        )
        self.tolerance_box = _create_number_box(
            "Tolerance", "How far an outline may deviate from the mask.", 0.1, 100, 1, " px"
        )
        self.boxes_checkbox = _create_checkbox("Only &boxes", "Bounding boxes without outlines, to train a detector.")
        self.copy_images_checkbox = _create_checkbox(
            "Include the &images", "The copies are upright, readable by the next tool, and without location metadata."
        )
        self.copy_images_checkbox.setChecked(True)
        self.include_review_checkbox = _create_checkbox(
            "Also those in &review", "Images in review have predictions that nobody has confirmed."
        )
        self.only_finished_checkbox = _create_checkbox(
            "Only &finished images", "Only images that are marked as done or empty."
        )
        self.tiles_checkbox = _create_checkbox(
            "Cut into &tiles of",
            f"Objects are clipped to each tile. A slide is cut into tiles of {DEFAULT_TILE_SIZE} px without this too.",
        )
        self.tile_size_box = _create_number_box(
            "Tile size",
            "The side of a tile. Smaller images stay whole.",
            MIN_TILE_SIZE,
            MAX_TILE_SIZE,
            DEFAULT_TILE_SIZE,
            " px",
        )
        self.tile_overlap_box = _create_number_box(
            "Tile overlap", "What adjacent tiles share, up to half a tile.", 0, MAX_TILE_SIZE // 2, 0, " px"
        )
        self.tile_overlap_box.setPrefix("overlap ")
        self.empty_tiles_checkbox = _create_checkbox(
            "Also empt&y ones", "Write the tiles without objects too, except those of a slide."
        )
        self.split_box = set_help_text(
            QComboBox(),
            "Split",
            "Automatic keeps imported splits. Without any, it sets aside "
            f"{DEFAULT_VALIDATION_FRACTION:.0%} for validation if the format needs that.",
        )
        self.split_box.addItems(_SPLIT_TITLES)
        self.validation_percent_box = _create_number_box(
            "Validation share", "The percentage of images in the validation set.", 1, 99, 20, " %"
        )
        self.seed_box = _create_number_box("Seed", "The same seed gives the same split.", 0, 2**32 - 1, 0, "")
        self.seed_box.setPrefix("seed ")
        self.output_field = PathField(
            "Folder", "Files that an earlier export did not write are never replaced.", directory
        )
        self._output_directory = directory
        self.show_directory_button = self.button_box.addButton(
            "&Show the folder", QDialogButtonBox.ButtonRole.ResetRole
        )
        set_help_text(self.show_directory_button, "Show the folder", "Open what was written in the file manager.")
        self.show_directory_button.setAutoDefault(False)
        self.show_directory_button.hide()
        self.show_directory_button.clicked.connect(
            lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._output_directory))
        )
        self._build_layout()
        self._suggested_path = ""
        self._apply_format_defaults()
        self.format_box.currentIndexChanged.connect(self._apply_format_defaults)
        for signal in (
            self.scope_box.currentIndexChanged,
            self.advanced_button.clicked,
            self.polygons_checkbox.toggled,
            self.simplify_checkbox.toggled,
            self.boxes_checkbox.toggled,
            self.only_finished_checkbox.toggled,
            self.include_review_checkbox.toggled,
            self.copy_images_checkbox.toggled,
            self.tiles_checkbox.toggled,
            self.split_box.currentIndexChanged,
        ):
            signal.connect(self._update_controls)
        for box in (self.scope_box, self.format_box):
            box.currentIndexChanged.connect(self._clear_receipt)
        # The directory decides whether images are copied, and so whether unreadable ones are left out.
        self.output_field.textChanged.connect(lambda: self.update_count() if self._unreadable_paths else None)
        self.scope_box.currentIndexChanged.connect(self._find_unreadable_images)
        self.finished.connect(lambda: jobs.cancel_job(self._readability_job_key))
        self._find_unreadable_images()
        self.format_box.setFocus()

    def run_action(self) -> None:
        """Start the export job."""
        job = self._scope.create_job(self.format_box.currentData(), self.output_field.path, self._read_options())
        self.start_job(job, self._show_receipt)

    def update_count(self) -> None:
        """Show how many objects and images the present options export, and which images they leave out."""
        review_object_count, can_export = 0, True
        if isinstance(scope := self._scope, ProjectScope):
            directory = self.output_field.path if self.output_field.text().strip() else self._base_directory
            format_name, options = self.format_box.currentData(), self._read_options()
            count = scope.count_content(format_name, directory, options, self._unreadable_paths)
            omissions = ", ".join(f"{file_count:,} {reason}" for reason, file_count in count.omitted_files.items())
            self.count_label.setText(
                f"{format_count(count.object_count, 'object')} on {format_count(count.image_count, 'image')}"
                + ", before tiling" * bool(options.tile_size)
                + f". Left out: {omissions}" * bool(omissions)
            )
            self.count_label.setToolTip(self.count_label.text())
            review_object_count = count.review_object_count
            can_export = count.image_count > 0 or review_object_count == 0
        self.review_label.setText(
            f"Without {format_count(review_object_count, 'object')} on images in review. "
            "Tick “Also those in review” to export them."
        )
        self.form.setRowVisible(self.review_label, review_object_count > 0)
        self.set_confirm_enabled(can_export)

    @property
    def _scope(self) -> ProjectScope | RegionScope:
        return self._scopes[self.scope_box.currentIndex()]

    def _find_unreadable_images(self) -> None:
        """Correct the count in a background job, since an export with copies leaves out unreadable images."""

        def store_paths(paths: set[str]) -> None:
            self._unreadable_paths = paths
            self.update_count()

        if isinstance(scope := self._scope, ProjectScope):
            key, job = self._readability_job_key, scope.create_readability_job()
            self._jobs.submit_job(key, "", job, store_paths, self._notifier.show_error, survives_image_change=True)

    def _read_options(self) -> Options:
        """Return the options of the controls. Those whose controls are hidden count as off."""

        def is_option_enabled(checkbox: QCheckBox) -> bool:
            return checkbox.isChecked() and checkbox.isVisibleTo(self)

        validation_fractions = {_CUSTOM_SPLIT: self.validation_percent_box.value() / 100, _NO_SPLIT: 0.0}
        split_index = self.split_box.currentIndex() if self.split_box.isVisibleTo(self) else _AUTOMATIC_SPLIT
        has_tiles = is_option_enabled(self.tiles_checkbox)
        return Options(
            by_class=is_option_enabled(self.by_class_checkbox),
            polygons=is_option_enabled(self.polygons_checkbox),
            simplify=is_option_enabled(self.simplify_checkbox) * self.tolerance_box.value(),
            copy_images=None if self.copy_images_checkbox.isChecked() else False,
            validation=validation_fractions.get(split_index),
            seed=int(self.seed_box.value()),
            only_finished=is_option_enabled(self.only_finished_checkbox),
            boxes=is_option_enabled(self.boxes_checkbox),
            include_review=is_option_enabled(self.include_review_checkbox),
            tile_size=int(self.tile_size_box.value()) if has_tiles else None,
            tile_overlap=int(self.tile_overlap_box.value()) * has_tiles,
            empty_tiles=is_option_enabled(self.empty_tiles_checkbox),
        )

    def _show_receipt(self, receipt: ExportReceipt) -> None:
        self._output_directory = receipt.output_directory
        self.show_directory_button.show()
        sorted_losses = sorted(receipt.losses, key=lambda loss: loss.iou)
        self._settings.object_format = receipt.format
        self.show_message(
            f"{receipt.summary}\n{receipt.verification_summary}", "\n".join([*receipt.notes, *map(str, sorted_losses)])
        )
        self._notifier.show_status(receipt.summary)

    def _clear_receipt(self) -> None:
        self.show_directory_button.hide()
        self.show_message("")

    def _build_layout(self) -> None:
        self._outline_row = create_row(self.boxes_checkbox, self.polygons_checkbox, has_stretch=True)
        self._simplify_row = create_row(self.simplify_checkbox, self.tolerance_box, has_stretch=True)
        self._split_row = create_row(self.split_box, self.validation_percent_box, self.seed_box, has_stretch=True)
        self.form.addRow("&What", self.scope_box)
        self.form.addRow("", self._description_label)
        self.form.addRow("F&ormat", self.format_box)
        self.form.addRow("", self._summary_label)
        self.form.addRow("Labels", self.by_class_checkbox)
        self.form.addRow("Outlines", self._outline_row)
        self._image_row = create_row(
            self.copy_images_checkbox, self.only_finished_checkbox, self.include_review_checkbox, has_stretch=True
        )
        self.form.addRow("Images", self._image_row)
        self._tile_row = create_row(
            self.tiles_checkbox, self.tile_size_box, self.tile_overlap_box, self.empty_tiles_checkbox, has_stretch=True
        )
        self.form.addRow("", self.advanced_button)
        self.form.addRow("Vertices", self._simplify_row)
        self.form.addRow("Tiles", self._tile_row)
        self.form.addRow("Split", self._split_row)
        self.form.addRow("Folder", create_row(self.output_field, self.output_field.create_browse_button()))
        self.form.addRow("Writes", self.count_label)
        self.form.addRow("", self.review_label)
        self.form.addRow("", self.suggestion_label)

    def _apply_format_defaults(self) -> None:
        self.polygons_checkbox.setChecked(self.format_box.currentData() in POLYGON_FORMATS)
        self._update_controls()

    def _update_controls(self) -> None:
        """Show the options of the selected format and scope, and update the output path unless the user edited it."""
        format_name = self.format_box.currentData()
        scope = self._scope
        is_data_set = isinstance(scope, ProjectScope) and scope.is_data_set
        self._description_label.setText(scope.description if isinstance(scope, ProjectScope) else "")
        self.form.setRowVisible(self._description_label, bool(self._description_label.text()))
        self.form.setRowVisible(self.count_label, isinstance(scope, ProjectScope))
        suggestion_count = scope.count_unaccepted_suggestions() if isinstance(scope, ProjectScope) else 0
        self.suggestion_label.setText(f"{format_suggestion_note(suggestion_count)} See Review.")
        self.form.setRowVisible(self.suggestion_label, suggestion_count > 0)
        is_table = format_name == TABLE_FORMAT
        supported_options = () if is_table else ANNOTATION_FORMATS[format_name].supported_options
        self._summary_label.setText(_TABLE_SUMMARY if is_table else ANNOTATION_FORMATS[format_name].summary)
        self.form.setRowVisible(self._image_row, is_data_set or not is_table)
        self.copy_images_checkbox.setVisible(not is_table)
        self.form.setRowVisible(self.by_class_checkbox, "by_class" in supported_options)
        self.form.setRowVisible(self._outline_row, not {"polygons", "boxes"}.isdisjoint(supported_options))
        supports_tiles = not is_table and not ANNOTATION_FORMATS[format_name].groups_sequences
        self.tile_size_box.setEnabled(self.tiles_checkbox.isChecked())
        for tile_control in (self.tile_overlap_box, self.empty_tiles_checkbox):
            tile_control.setVisible(self.tiles_checkbox.isChecked())
        supports_boxes = "boxes" in supported_options
        supports_polygons = "polygons" in supported_options
        has_only_boxes = supports_boxes and self.boxes_checkbox.isChecked()
        self.boxes_checkbox.setVisible(supports_boxes)
        self.polygons_checkbox.setVisible(supports_polygons and not has_only_boxes)
        has_outlines = not has_only_boxes and (not supports_polygons or self.polygons_checkbox.isChecked())
        self._update_advanced_rows(
            can_simplify=has_outlines and "simplify" in supported_options,
            can_tile=supports_tiles and self.copy_images_checkbox.isChecked(),
            can_split=is_data_set and not is_table,
        )
        self.tolerance_box.setEnabled(self.simplify_checkbox.isChecked())
        self.only_finished_checkbox.setVisible(is_data_set)
        has_images_in_review = isinstance(scope, ProjectScope) and scope.has_images_in_review()
        self.include_review_checkbox.setVisible(is_data_set and not is_table and has_images_in_review)
        self.include_review_checkbox.setEnabled(not self.only_finished_checkbox.isChecked())
        for number_box in (self.validation_percent_box, self.seed_box):
            number_box.setVisible(self.split_box.currentIndex() == _CUSTOM_SPLIT)
        if self.output_field.text() == self._suggested_path:
            self._suggested_path = str(self._base_directory / f"export-{format_name}{scope.directory_suffix}")
            self.output_field.setText(self._suggested_path)
        self.update_count()
        self.grow_to_fit()

    def _update_advanced_rows(self, *, can_simplify: bool, can_tile: bool, can_split: bool) -> None:
        """Show the applicable rows if `advanced_button` is checked, which it is while one has a changed value."""
        rows = (
            (self._simplify_row, can_simplify, self.simplify_checkbox.isChecked()),
            (self._tile_row, can_tile, self.tiles_checkbox.isChecked()),
            (self._split_row, can_split, self.split_box.currentIndex() != _AUTOMATIC_SPLIT),
        )
        self.advanced_button.set_has_changed_values(any(applies and is_changed for _, applies, is_changed in rows))
        self.form.setRowVisible(self.advanced_button, can_simplify or can_tile or can_split)
        for row, applies, _ in rows:
            self.form.setRowVisible(row, applies and self.advanced_button.isChecked())


def _create_checkbox(title: str, help_text: str) -> QCheckBox:
    return set_help_text(QCheckBox(title), title.replace("&", ""), help_text)


def _create_number_box(name: str, help_text: str, minimum: float, maximum: float, value: float, unit: str) -> NumberBox:
    box = NumberBox(decimals=int(0 < minimum < 1), minimum=minimum, maximum=maximum, value=value, suffix=unit)
    box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
    return set_help_text(box, name, help_text)
