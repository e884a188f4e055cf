"""Connecting the Measurements panel to its rows, the selection, the recipe's steps and counting."""

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from segstudio.core.arrays import Bools
from segstudio.core.errors import ParameterError
from segstudio.core.rasterize import PointF
from segstudio.core.records import ImageKey
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.canvas.pane_grid import PaneGrid
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.measurements.overlay_updater import OverlayUpdater
from segstudio.gui.measurements.panel import PROJECT_SCOPE, MeasurementsPanel
from segstudio.gui.measurements.project_count import ProjectCounter
from segstudio.gui.measurements.region_drawing import DRAWING_HINT, RegionDrawer
from segstudio.gui.measurements.selection import RowSelection
from segstudio.gui.measurements.source import RowSource
from segstudio.gui.measurements.step_controller import StepController
from segstudio.gui.measurements.table_commands import copy_rows, save_rows
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.runs.steps import RangeClassifier, RegionLimit, Step, has_physical_unit


class MeasurementsController(QObject):
    """Constructs the panel's controllers, and forwards between them and `panel`."""

    def __init__(
        self,
        panel: MeasurementsPanel,
        state: AppState,
        workspace: AnnotateWorkspace,
        pane_grid: PaneGrid,
        file_commands: FileCommands,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._panel, self._state, self._workspace, self._pane_grid = panel, state, workspace, pane_grid
        self.source = RowSource(state, workspace.project_controller, self)
        self.selection = RowSelection(self.source, state, workspace, pane_grid.camera, self)
        self.step_controller = StepController(self.source, state, workspace, parent)
        self.counter = ProjectCounter(state, workspace, parent)
        self.region_drawer = RegionDrawer(state, pane_grid.camera, self)
        OverlayUpdater(state, self.source, self.region_drawer, self)
        self._edited_step: Step | None = None
        panel.save_button.clicked.connect(lambda: self._save_rows(file_commands))
        self._connect_views()
        self._connect_commands()
        self._update_rows()

    @property
    def _canvas_view(self) -> QWidget:
        """The view of the active pane in the current workspace."""
        if self._state.view_state.is_annotating:
            return self._workspace.canvas.view
        comparison = self._state.comparison
        return self._pane_grid.pane_widgets[comparison.panes.index(comparison.active_pane)].view

    def _connect_views(self) -> None:
        panel, source, selection = self._panel, self.source, self.selection
        source.changed.connect(self._update_rows)
        selection.changed.connect(self._update_selection)
        for signal in (
            self._state.comparison.changed,
            self._workspace.project_controller.changed,
            self._workspace.navigator.listing_changed,
            self.counter.changed,
            self.region_drawer.changed,
        ):
            signal.connect(self._update_controls)
        panel.visibility_changed.connect(self._on_visibility_changed)
        panel.scope_selector.option_selected.connect(lambda scope: self._show_scope(scope == PROJECT_SCOPE))
        panel.table.rows_picked.connect(self._select_and_reveal)
        panel.summary_table.rows_picked.connect(self._open_summarized_image)
        panel.histogram_page.rows_picked.connect(selection.select_rows)
        panel.histogram_page.picking_finished.connect(selection.reveal_selection)
        panel.scatter_page.plot.rows_picked.connect(selection.select_rows)
        panel.scatter_page.plot.picking_finished.connect(selection.reveal_selection)

    def _connect_commands(self) -> None:
        panel, range_editor = self._panel, self._panel.histogram_page.range_editor
        for signal in (panel.copy_button.clicked, panel.table.copy_requested, panel.summary_table.copy_requested):
            signal.connect(self._copy_rows)
        range_editor.keep_button.clicked.connect(lambda: self._apply_range(is_classifier=False))
        range_editor.classify_button.clicked.connect(lambda: self._apply_range(is_classifier=True))
        panel.step_list.apply_requested.connect(lambda step: self.step_controller.edit_step(step, step))
        panel.step_list.change_toggled.connect(self._toggle_step_edit)
        panel.step_list.remove_requested.connect(lambda step: self.step_controller.edit_step(step, None))
        panel.region_button.clicked.connect(self._toggle_region_drawing)
        self.region_drawer.region_drawn.connect(self._apply_region)
        panel.convert_button.clicked.connect(self._convert_regions)
        panel.count_all_button.clicked.connect(self._toggle_count)
        panel.recount_button.clicked.connect(self.counter.request_recount)
        self.step_controller.steps_reapplied.connect(self.counter.offer_pixel_size_recount)
        self.step_controller.count_filter_widened.connect(self.counter.offer_widened_recount)
        self.counter.finished.connect(self._show_project_table)

    def _update_rows(self) -> None:
        self._update_controls()
        self._update_selection()

    def _update_selection(self) -> None:
        self._panel.show_selection(self.selection.compute_flags())

    def _update_controls(self) -> None:
        panel, source, steps = self._panel, self.source, self.step_controller.steps
        pane, controller = self._state.comparison.active_pane, self._workspace.project_controller
        if self._edited_step and self._edited_step not in steps:
            self._set_edited_step(None)
        panel.show_rows(source.rows, self._format_placeholder(), bool(source.error_message))
        classes = [] if source.shows_regions else source.project_classes
        panel.show_class_counts({item.name: item.shortcut_key for item in classes})
        panel.step_list.show_steps(steps, self._edited_step, self._state.image_state.plane)
        panel.step_list.show_conflict_counts(source.rows.count_step_conflicts(steps))
        panel.recount_button.setVisible(self.step_controller.requires_recount and not self.counter.is_counting)
        panel.show_scope(source.is_whole_project)
        panel.scope_selector.buttons[PROJECT_SCOPE].setEnabled(controller.project is not None)
        panel.region_button.setText("Cancel drawing" if self.region_drawer.is_drawing else "Limit to a region")
        panel.region_button.setEnabled(self._state.image_state.image is not None)
        panel.convert_button.setVisible(
            source.shows_regions or not (source.is_whole_project or controller.annotation.objects)
        )
        is_run_empty = pane.is_current and pane.run is not None and not pane.run.result.count
        panel.convert_button.setEnabled(self._workspace.region_converter.can_convert and not is_run_empty)
        panel.count_all_button.setText("Cancel counting" if self.counter.is_counting else "Count all images")
        panel.count_all_button.setVisible(self.counter.is_counting or self._state.image_state.slide is None)
        panel.count_all_button.setEnabled(
            self.counter.is_counting or (self.counter.can_count and not self.region_drawer.is_drawing)
        )

    def _format_placeholder(self) -> str:
        """Return the text that replaces an empty table."""
        source, pane = self.source, self._state.comparison.active_pane
        error_message = pane.error_message if source.shows_regions else self._workspace.project_controller.error_message
        if source.error_message or error_message:
            return source.error_message or error_message
        if source.is_whole_project:
            return "The project has no objects yet. Count all images finds them." if source.rows.table else "Measuring…"
        if self._state.image_state.image is None:
            return "Open an image to count and measure its objects."
        if self._state.view_state.find_count_overlay(pane.recipe):
            return "The pane shows the saved count, whose table is in its files. Untick Outlines to measure this area."
        if source.shows_regions and not self._state.comparison.is_segmenting:
            return "Zoom in on the slide, or draw a region, to segment and measure it."
        if source.shows_regions:
            return "There are no regions to measure." if source.rows.table else "Measuring…"
        return "This image has no objects yet. Draw some, or find them with Segment > Count."

    def _on_visibility_changed(self, is_visible: bool) -> None:
        if not is_visible:
            self.region_drawer.cancel_drawing()
            self._set_edited_step(None)
        self.source.set_active(is_visible)

    def _show_scope(self, is_whole_project: bool) -> None:
        """Change the scope. The objects of all images are shown in Annotate, which can select them."""
        if is_whole_project:
            self._workspace.show_workspace(WorkspaceMode.ANNOTATE)
        self.source.set_whole_project(is_whole_project)

    def _show_project_table(self) -> None:
        self._show_scope(is_whole_project=True)
        self._panel.show_scope(is_whole_project=True)
        self._panel.show_summary()

    def _select_and_reveal(self, is_selected: Bools) -> None:
        self.selection.select_rows(is_selected)
        self.selection.reveal_selection()

    def _open_summarized_image(self, is_selected: Bools) -> None:
        if (summary := self.source.rows.summary) and is_selected.sum() == 1:
            [path], [plane] = (summary.table[name][is_selected].tolist() for name in ("image", "plane"))
            self._workspace.navigator.go_to_image(ImageKey(path, plane))

    def _save_rows(self, file_commands: FileCommands) -> None:
        rows = self.source.rows
        if self._panel.is_summary_shown and rows.summary:
            save_rows(rows.summary, "counts.csv", file_commands)
        else:
            save_rows(rows, "measurements.csv" if self.source.is_whole_project else None, file_commands)

    def _copy_rows(self) -> None:
        rows, is_selected, panel = self.source.rows, self.selection.compute_flags(), self._panel
        if panel.is_summary_shown and rows.summary:
            copy_rows(rows.summary, panel.summary_table.row_model.order, self._state)
            return
        order = panel.table.row_model.order if panel.table.row_model.rows is rows else np.arange(rows.count)
        if rows.table:
            copy_rows(rows, order[is_selected[order]] if is_selected.any() else order, self._state)

    def _convert_regions(self) -> None:
        workspace = self._workspace
        workspace.region_converter.request_conversion(lambda: workspace.use_tool("select"), self._panel.window())

    def _toggle_count(self) -> None:
        if self.counter.is_counting:
            self.counter.cancel_count()
        else:
            self.counter.request_count()

    def _set_edited_step(self, step: Step | None) -> None:
        self._edited_step = step
        self._panel.histogram_page.range_editor.show_step_controls(step)
        self.source.omit_step(step)

    def _toggle_step_edit(self, step: Step) -> None:
        """Start changing `step`, by drawing a region or on the histogram, or cancel that."""
        panel = self._panel
        if isinstance(step, RegionLimit):
            self._toggle_region_drawing()
        elif step == self._edited_step:
            self._set_edited_step(None)
            panel.histogram_page.clear_range()
        elif self.source.rows.count and has_physical_unit(step) and step.column not in self.source.rows.table:
            self._state.notifier.show_status("This step needs the pixel size. Enter it in the Image tab.")
        else:
            panel.tabs.setCurrentIndex(1)
            panel.histogram_page.show_step(step)
            self._set_edited_step(step)
        self._update_controls()

    def _apply_range(self, is_classifier: bool) -> None:
        """Make the histogram's range a step. It replaces the edited step, or else one of the same column and class."""
        page = self._panel.histogram_page
        try:
            step = page.create_step(is_classifier)
        except ParameterError as error:
            self._state.notifier.show_error(error)
            return
        old_step = self._edited_step or next(
            (other for other in self.step_controller.steps if _supersedes(step, other)), None
        )
        self._canvas_view.setFocus()  # The disabled button would pass the focus to a field, which takes Undo.
        page.clear_range()
        self.selection.select_rows(np.zeros(self.source.rows.count, bool))
        self._set_edited_step(None)
        self.step_controller.edit_step(old_step, step)
        if is_classifier:
            self._state.view_state.update_object_style(is_coloured_by_object=False)
        self._update_controls()

    def _toggle_region_drawing(self) -> None:
        state = self._state
        if self.region_drawer.is_drawing:
            self.region_drawer.cancel_drawing()
        elif state.image_state.image:
            self._workspace.project_controller.end_gesture()
            self.region_drawer.start_drawing(self._canvas_view)
            state.notifier.show_status(DRAWING_HINT)

    def _apply_region(self, vertices: tuple[PointF, ...]) -> None:
        """Limit counting to the polygon `vertices`, instead of any earlier one."""
        try:
            step = RegionLimit(vertices)
        except ParameterError:
            self._state.notifier.show_status("That region encloses no area. Draw it again.")
            return
        self._state.notifier.show_status("")  # Removes the drawing hint.
        old_step = next((other for other in self.step_controller.steps if isinstance(other, RegionLimit)), None)
        self.step_controller.edit_step(old_step, step)


def _supersedes(step: Step, other_step: Step) -> bool:
    """Return whether both steps give the same class by the same column, so that `other_step` would be redundant."""
    return (
        isinstance(step, RangeClassifier)
        and isinstance(other_step, RangeClassifier)
        and (step.column, step.class_name) == (other_step.column, other_step.class_name)
    )
