"""The components of the Annotate workspace, and switching between it and the Compare workspace."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.core.records import ImageKey
from segstudio.engine.masks.region_selection import convert_annotation_to_region
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, OverlayStyle, ViewMode
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.join_offer import JoinController
from segstudio.gui.annotate.mask_transforms import MaskTransformer
from segstudio.gui.annotate.prediction.bar import PredictionBar
from segstudio.gui.annotate.prediction.controller import PredictionController
from segstudio.gui.annotate.region_conversion import RegionConverter
from segstudio.gui.annotate.suggestion.bar import SuggestionBar
from segstudio.gui.annotate.suggestion.commands import SuggestionCommands
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.annotate.tools.base_tool import ToolContext
from segstudio.gui.annotate.tools.cutout_controller import CutoutController
from segstudio.gui.annotate.tools.hover_preview import HoverPreview
from segstudio.gui.annotate.tools.image_preparer import ImagePreparer
from segstudio.gui.annotate.tools.live_wire_loader import LiveWireLoader
from segstudio.gui.annotate.tools.mask_recomputation_controller import MaskRecomputationController
from segstudio.gui.annotate.tools.region_index_loader import RegionIndexLoader
from segstudio.gui.annotate.views.canvas import AnnotateCanvas
from segstudio.gui.annotate.views.filmstrip import Filmstrip
from segstudio.gui.annotate.views.join_bar import JoinBar
from segstudio.gui.annotate.views.options_bar import ToolOptionsBar
from segstudio.gui.annotate.views.side_panel import SidePanel
from segstudio.gui.annotate.views.tool_view import ToolView
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.project.warning_bar import WarningBar
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.project.saved_layout import SavedLayout


class AnnotateWorkspace(QObject):
    """Constructs and connects the annotation controllers and widgets, and offers the commands that span several."""

    mode_changed = Signal()
    """The workspace mode changed, and every state object has been updated."""

    def __init__(
        self, state: AppState, camera: Camera, settings: WindowSettings, registry: ActionRegistry, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._state, self._inactive_style = state, OverlayStyle()
        self.project_controller = ProjectController(state, settings, self)
        self.navigator = ImageNavigator(self.project_controller, state, settings, self)
        self.editor = Editor(self.project_controller, state, self)
        self.mask_transformer = MaskTransformer(self.editor, state)
        self.region_converter = RegionConverter(self.editor, state)
        self.cutout_controller = CutoutController(self.editor, state, self)
        self.image_preparer = ImagePreparer(self.editor, self.cutout_controller, self.navigator, state, self)
        self.hover_preview = HoverPreview(self.editor, self.cutout_controller, self.image_preparer, state, self)
        self.prediction_controller = PredictionController(self.editor, self.navigator, state, self)
        self.suggestions = ShownSuggestions(self.editor, state, self)
        live_wire_loader = LiveWireLoader(self.editor, state, self)
        tool_context = ToolContext(
            self.editor,
            self.mask_transformer,
            self.cutout_controller,
            self.hover_preview,
            state.notifier,
            state.view_state,
            state.image_state,
            live_wire_loader,
            RegionIndexLoader(state, self),
            self.suggestions,
        )
        self.canvas = AnnotateCanvas(ToolView(tool_context, self.prediction_controller, state, camera))
        self.join_controller = JoinController(self.editor, state, self)
        self.join_bar = JoinBar(self.join_controller, self.canvas.view, registry)
        self.options_bar = ToolOptionsBar(tool_context, state, settings)
        self.recomputation_controller = MaskRecomputationController(self.editor, state, self.canvas, self)
        self.prediction_bar = PredictionBar(
            self.prediction_controller, self.project_controller, state.view_state, registry
        )
        self.suggestion_commands = SuggestionCommands(
            self.editor, self.suggestions, self.navigator, state, camera, self.canvas, self
        )
        self.suggestion_bar = SuggestionBar(
            self.suggestions, self.suggestion_commands, self.project_controller, state.view_state
        )
        self._camera = camera
        self.panel = SidePanel(self.editor, state, camera, self.focus_canvas)
        self.class_list, self.object_list = self.panel.class_list, self.panel.object_list
        self.filmstrip = Filmstrip(self.navigator, self.editor, state, registry)
        self.warning_bar = WarningBar(
            self.project_controller, self.navigator, state.image_state, state.jobs, state.notifier
        )
        self._connect_signals()

    @property
    def has_gesture(self) -> bool:
        """Whether a stroke, box or polygon is being drawn."""
        return self.canvas.view.tool.has_gesture

    def show_workspace(self, mode: WorkspaceMode) -> None:
        """Switch the window to `mode`, with the overlay style that this mode last had."""
        view_state = self._state.view_state
        if mode != view_state.mode:
            self.project_controller.end_gesture()
            style = view_state.style
            if WorkspaceMode.COMPARE in (mode, view_state.mode):
                style, self._inactive_style = self._inactive_style, style
            is_usable = self._state.comparison.truth or style.view not in TRUTH_VIEWS
            view_state.set_mode(mode, style if is_usable else OverlayStyle())
            self.mode_changed.emit()

    def focus_canvas(self) -> None:
        self.canvas.view.setFocus()

    def use_tool(self, tool: str) -> None:
        """Switch to the Annotate workspace and to `tool`, a key of TOOLS."""
        self.show_workspace(WorkspaceMode.ANNOTATE)
        if tool != self.editor.tool_name:
            self.project_controller.end_gesture()
        self.editor.use_tool(tool)
        self.focus_canvas()

    def undo(self) -> None:
        """Undo the last step of the gesture in progress, or else the project's last edit."""
        if self.canvas.view.tool.undo_input():
            self.canvas.view.update()
        else:
            self.project_controller.undo()

    def cancel_or_deselect(self) -> None:
        """Cancel the gesture in progress, or else clear the object selection."""
        self.canvas.view.cancel_or_deselect()

    def cycle_proposal(self) -> None:
        """Switch the outline under the pointer, or else the object just clicked, to its next proposal."""
        if not (self.hover_preview.cycle_proposal() or self.cutout_controller.cycle_proposal()):
            self._state.notifier.show_status("Point at an object first, or start one with a single click.")

    def finish_image(self, accepts_suggestions: bool = False) -> None:
        """Mark the image as done and open the next unfinished one, once pending cut-outs have been applied.

        Navigating earlier would discard those cut-outs, and could mark the image as empty. The shown suggestions
        are accepted only with `accepts_suggestions`. Otherwise they keep an image without objects unfinished.
        """

        def mark_and_advance() -> None:
            if self._state.jobs.find_job(JobKey.OPEN):
                return
            if (
                self.suggestion_commands.accept_all_and_finish()
                if accepts_suggestions
                else self.suggestion_commands.finish_without_accepting()
            ):
                self.navigator.go_to_next_unfinished()

        self.canvas.view.finish_object()
        self.cutout_controller.call_when_idle(mark_and_advance)

    def select_adjacent_item(self, offset: int) -> None:
        """Select and reveal the next shown suggestion or object if `offset` is 1, or the previous if it is -1.

        Suggestions come first, and follow again after the last object.
        """
        suggestions = self.suggestions
        records = suggestions.records[::offset]
        if records and not suggestions.selected_ids and self.editor.selected_ids:
            records = records if self.object_list.is_last_object_selected(offset) else ()
        selected_indices = (index for index, record in enumerate(records) if record.id in suggestions.selected_ids)
        index = max(selected_indices, default=-1) + 1
        if not records or (index == len(records) and self.editor.visible_annotation.objects):
            suggestions.select_records(())
            self.object_list.select_adjacent_object(offset)
            return
        self.project_controller.end_gesture()
        self.editor.select_objects(())
        record = records[index % len(records)]
        suggestions.select_records([record.id])
        self._camera.reveal_box(*record.mask.box)

    def use_annotation_as_truth(self) -> None:
        """Score the runs against a snapshot of the image's objects, which later edits do not change."""
        if (project := self.project_controller.project) and (source := self.editor.region_image):
            annotation = project.get_foreground_annotation(self.project_controller.image_record)

            def create_truth(_: RunContext) -> GroundTruth:
                objects = (
                    annotation if source.is_whole_plane else convert_annotation_to_region(annotation, source.region)
                )
                return GroundTruth("Your annotation", [objects.rasterize_labels(source.image.shape)], source.image)

            self.score_against_truth(create_truth)

    def score_against_truth(self, create_truth: Callable[[RunContext], GroundTruth]) -> None:
        """Switch to Compare, and use the result of the background job `create_truth` as ground truth."""
        state = self._state
        self.show_workspace(WorkspaceMode.COMPARE)
        state.image_state.keep_region()
        state.jobs.submit_job(
            JobKey.TRUTH, "Drawing the objects", create_truth, state.comparison.set_truth, state.notifier.show_error
        )

    def _connect_signals(self) -> None:
        self.filmstrip.done_button.clicked.connect(lambda: self.finish_image())
        for bar in (self.prediction_bar, self.suggestion_bar, self.options_bar):
            bar.focus_requested.connect(self.focus_canvas)
        self.project_controller.history_image_changed.connect(self._show_changed_image)
        self.project_controller.history_changed.connect(self._leave_comparison)
        self.prediction_bar.annotate_requested.connect(partial(self.show_workspace, WorkspaceMode.ANNOTATE))
        # The navigator skips its prefetch while a visible job runs, as encoding and prompts are.
        for signal in (self.image_preparer.image_prepared, self.cutout_controller.prompt_applied):
            signal.connect(self.navigator.prefetch_next_image)
        self.suggestions.changed.connect(lambda: self.object_list.set_has_suggestions(bool(self.suggestions.records)))
        self.navigator.layout_loaded.connect(self._restore_layout)
        for signal in (self.editor.changed, self.prediction_controller.changed, self._state.view_state.style_changed):
            signal.connect(self._update_run_requirement)

    def _update_run_requirement(self) -> None:
        """Require the active pane's run while the Annotate canvas draws its regions."""
        view_state = self._state.view_state
        draws_regions = (
            self.editor.tool_name == "regions"
            or self.prediction_controller.is_enabled
            or view_state.style.view not in (ViewMode.OUTLINES, ViewMode.ORIGINAL)
        )
        self._state.comparison.set_run_required(self, view_state.is_annotating and draws_regions)

    def _show_changed_image(self, image_key: ImageKey) -> None:
        """Go to the image that an undo or a redo changed, except in Review, which shows all images."""
        if self._state.view_state.mode != WorkspaceMode.REVIEW:
            self.navigator.go_to_image(image_key)

    def _leave_comparison(self) -> None:
        """Switch from Compare, which shows no objects, to Annotate."""
        if self._state.view_state.is_comparing:
            self.show_workspace(WorkspaceMode.ANNOTATE)

    def _restore_layout(self, layout: SavedLayout) -> None:
        """Apply the panes and the workspace that were saved with a project."""
        comparison = self._state.comparison
        comparison.source_channel_names = layout.source_channel_names
        comparison.arrange_panes(lambda _: layout.recipes, layout.column_count)
        comparison.activate_pane(comparison.panes[layout.active_pane_index])
        self.show_workspace(WorkspaceMode.ANNOTATE if layout.is_annotating else WorkspaceMode.COMPARE)
