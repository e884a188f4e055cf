"""Constructing the main window's controllers and widgets in slices, and connecting them."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt

from segstudio.gui.lessons.settings import LessonSettings
from segstudio.gui.shell.menu_bar import populate_menu_bar
from segstudio.gui.shell.session import restore_workspace
from segstudio.gui.shell.window_frame import WindowFrame
from segstudio.gui.shell.window_title import format_window_title
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry

if TYPE_CHECKING:
    from segstudio.gui.lessons.player import LessonPlayer
    from segstudio.gui.shell.lesson_actions import PlayerConstruction


# Importing these in order splits the import of the Annotate workspace and of the measurements into short slices.
_SLICED_MODULES = (
    "project.image_navigator",
    "annotate.prediction.bar",
    "annotate.suggestion.bar",
    "annotate.tools.base_tool",
    "annotate.views.canvas",
    "annotate.views.filmstrip",
    "annotate.workspace",
    "plots.chart",
    "measurements.controller",
)


class AssembledWindow(WindowFrame):
    """Constructs and connects the application's components.

    No component imports this class: each receives its collaborators, and the window only as a Qt parent. The modules
    that the first picture does not need are imported by the construction slice that uses them.
    """

    def __init__(self, settings: WindowSettings | None = None, is_deferred: bool = False) -> None:
        """Construct the window. With `is_deferred`, construct only its frame, and leave the rest to `construct_slice`.

        Until the last slice has run, the caller must withhold user input.
        """
        super().__init__(settings or WindowSettings.load())
        self.is_constructed = False
        self._slices = self._create_components()
        self.state.image_state.image_changed.connect(self._update_title)
        self._update_title()
        if not is_deferred:
            self.complete_construction()

    def construct_slice(self) -> None:
        """Import and construct the next few components, unless `is_constructed`."""
        next(self._slices, None)

    def complete_construction(self) -> None:
        """Run all remaining slices."""
        for _ in self._slices:
            pass

    def _create_components(self) -> Iterator[None]:
        """Construct everything that the frame lacks, yielding after each slice."""
        for module_name in _SLICED_MODULES:
            import_module(f"segstudio.gui.{module_name}")
            yield
        self.action_registry = ActionRegistry(self)
        yield from self._create_panels()
        yield from self._create_actions()
        self._create_bars()
        yield
        from segstudio.gui.shell.key_bindings import KeyBindings
        from segstudio.gui.state.measurement_scheduler import MeasurementScheduler

        self._measurement_scheduler = MeasurementScheduler(self.state, self)
        self.key_bindings = KeyBindings(self.action_registry, self.settings, self)
        self._connect_signals()
        self.setAcceptDrops(True)
        self.dock_layout.set_measurements_visible(self.settings.is_measuring)
        restore_workspace(self.settings, self.workspace)
        self.is_constructed = True

    def _create_panels(self) -> Iterator[None]:
        """Create the panels, in the order in which Tab visits them."""
        from segstudio.gui.annotate.workspace import AnnotateWorkspace

        state, settings, dock_layout = self.state, self.settings, self.dock_layout
        self.workspace = AnnotateWorkspace(state, self.pane_grid.camera, settings, self.action_registry, self)
        navigator = self.workspace.navigator
        yield
        from segstudio.gui.files.open_controller import OpenController
        from segstudio.gui.parameters.image_panel import ImagePanel
        from segstudio.gui.parameters.panel import ParameterPanel

        self.open_controller = OpenController(
            state.image_state, state.comparison, state.notifier, navigator, settings, self
        )
        self.parameter_panel = ParameterPanel(state.image_state, state.comparison, state.view_state)
        yield
        self.image_panel = ImagePanel(state, self.workspace.project_controller)
        dock_layout.set_settings_panels(self.parameter_panel, self.image_panel)
        yield
        from segstudio.gui.results.panel import ResultsPanel

        self.results_panel = ResultsPanel(state)
        yield
        dock_layout.set_panel(dock_layout.results_dock, self.results_panel)
        yield
        from segstudio.gui.explain.panel import ExplainPanel
        from segstudio.gui.measurements.panel import MeasurementsPanel

        self.explain_panel = ExplainPanel(state)
        self.measurements_panel = MeasurementsPanel()
        dock_layout.set_panel(dock_layout.explain_dock, self.explain_panel)
        dock_layout.set_panel(dock_layout.annotation_dock, self.workspace.panel)
        dock_layout.set_panel(dock_layout.measurements_dock, self.measurements_panel)
        dock_layout.set_filmstrip(self.workspace.filmstrip)
        yield

    def _create_actions(self) -> Iterator[None]:
        from segstudio.gui.annotate.tools.background_removal import BackgroundRemover
        from segstudio.gui.exchange.controller import ExchangeController
        from segstudio.gui.files.file_commands import FileCommands
        from segstudio.gui.measurements.controller import MeasurementsController
        from segstudio.gui.shell.clipboard_actions import ClipboardActions
        from segstudio.gui.shell.figure_launcher import FigureLauncher
        from segstudio.gui.shell.file_actions import FileActions

        registry = self.action_registry
        state = self.state
        workspace = self.workspace
        dock_layout = self.dock_layout
        open_controller = self.open_controller
        self._file_commands = commands = FileCommands(state, lambda: open_controller.initial_directory, self)
        self.exchange_controller = exchange = ExchangeController(
            state, workspace, self.settings, lambda: open_controller.initial_directory, self
        )
        self.measurements_controller = MeasurementsController(
            self.measurements_panel, state, workspace, self.pane_grid, commands, self
        )
        self.figure_launcher = FigureLauncher(
            state, self.pane_grid.camera, self.explain_panel, commands, self.settings, self
        )
        remover = BackgroundRemover(workspace.editor, commands, state, self)
        file_actions = FileActions(
            registry, state, open_controller, commands, exchange, remover, self.figure_launcher.show_dialog, self
        )
        file_actions.quit_requested.connect(self.close)
        ClipboardActions(registry, state, workspace, open_controller, commands, self)
        yield
        from segstudio.gui.shell.display_actions import DisplayActions
        from segstudio.gui.shell.segment_actions import SegmentActions
        from segstudio.gui.shell.view_actions import ViewActions
        from segstudio.gui.slide.count_controller import SlideCountController

        view_actions = ViewActions(
            registry,
            state.comparison,
            state.view_state,
            self.pane_grid.camera,
            dock_layout,
            self.theme_controller,
            self,
        )
        view_actions.workspace_requested.connect(workspace.show_workspace)
        self.display_actions = DisplayActions(registry, state.view_state, self)
        self.segment_actions = SegmentActions(registry, state, self.settings, workspace, dock_layout, commands, self)
        self.segment_actions.batch_requested.connect(exchange.show_batch_dialog)
        self.segment_actions.count_all_requested.connect(self.measurements_controller.counter.request_count)
        self.measurements_controller.counter.batch_requested.connect(exchange.show_batch_dialog)
        self.segment_actions.next_pane_requested.connect(self.pane_grid.focus_next_pane)
        self.slide_counter = SlideCountController(registry, state, self)
        yield
        from segstudio.gui.annotate.actions import AnnotateActions
        from segstudio.gui.annotate.panel_actions import PanelActions
        from segstudio.gui.annotate.suggestion_actions import SuggestionActions

        AnnotateActions(registry, workspace, state.comparison, state.view_state, state.notifier, self)
        SuggestionActions(registry, workspace, state.view_state, self)
        self.panel_actions = PanelActions(registry, workspace, state.view_state, self)
        yield
        from segstudio.gui.propagation.actions import PropagationActions
        from segstudio.gui.sequence.actions import SequenceActions

        self.sequence_actions = SequenceActions(registry, workspace, state, self)
        self.propagation_actions = PropagationActions(
            registry, workspace, self.sequence_actions.controller, state, self
        )
        yield
        from segstudio.gui.playground.launcher import PlaygroundLauncher
        from segstudio.gui.review.workspace import ReviewWorkspace
        from segstudio.gui.shell.help_dialogs import register_help_actions
        from segstudio.gui.shell.lesson_actions import LessonActions

        self.review_workspace = ReviewWorkspace(workspace, state, registry)
        self.playground = PlaygroundLauncher(registry, state, commands, self.settings, self)
        self.lesson_actions = LessonActions(registry, self._create_lesson_window, self)
        register_help_actions(registry, state, lambda: self.key_bindings, self)
        yield

    def _create_bars(self) -> None:
        """Fill the bars and the central widget, in the order in which Tab visits them."""
        from segstudio.gui.canvas.region_bar import RegionBar
        from segstudio.gui.shell.plane_bar import PlaneBar
        from segstudio.gui.shell.workspace_stack import WorkspaceStack

        state = self.state
        populate_menu_bar(self.menuBar(), self.action_registry)
        self.toolbar.populate_controls(self.action_registry, self.workspace.options_bar)
        self.tool_rail.populate_buttons(self.action_registry)
        self.region_bar = RegionBar(state, self.pane_grid, self.slide_counter.count_button)
        self.plane_bar = PlaneBar(self.sequence_actions.controller, self.action_registry, state.view_state)
        self.plane_bar.add_widget(self.propagation_actions.button_row)
        self._workspace_stack = WorkspaceStack(
            self.pane_grid,
            self.workspace,
            self.review_workspace,
            self.region_bar,
            self.slide_counter.bar,
            self.plane_bar,
            self.dock_layout,
            state.view_state,
        )
        self._central_layout.addWidget(self._workspace_stack)
        self._workspace_stack.show()
        self._workspace_stack.focus_canvas()

    def _connect_signals(self) -> None:
        state = self.state
        status_bar = self.status_bar
        results_panel = self.results_panel
        commands = self._file_commands
        project_controller, navigator = self.workspace.project_controller, self.workspace.navigator
        self.segment_actions.references_shown.connect(
            lambda: results_panel.tabs.setCurrentWidget(results_panel.agreement_panel)
        )
        self.lesson_actions.lesson_window_closed.connect(self._reapply_preferences)
        self._measurement_scheduler.state_settled.connect(navigator.prefetch_next_image)
        self._measurement_scheduler.state_settled.connect(results_panel.agreement_panel.update_tables)
        navigator.listing_changed.connect(self._measurement_scheduler.schedule_update)
        project_controller.changed.connect(lambda: status_bar.show_save_status(project_controller.project))
        self._workspace_stack.hint_changed.connect(status_bar.show_hint)
        self.exchange_controller.exported.connect(status_bar.show_status)
        status_bar.cancel_button.clicked.connect(state.comparison.cancel_jobs)
        self.toolbar.workspace_requested.connect(self.workspace.show_workspace)
        self.plane_bar.index_requested.connect(self.sequence_actions.go_to_index)
        results_panel.run_list.export_requested.connect(self.exchange_controller.show_run_export_dialog)
        results_panel.run_list.save_recipe_requested.connect(commands.save_recipe)
        results_panel.inspector.copy_button.clicked.connect(commands.copy_region_statistics)
        results_panel.inspector.save_button.clicked.connect(commands.save_region_statistics)
        show_measurements = self.dock_layout.set_measurements_visible
        self.measurements_panel.close_button.clicked.connect(lambda: show_measurements(False))
        self.measurements_controller.counter.finished.connect(lambda: show_measurements(True))
        self.exchange_controller.measurements_requested.connect(lambda: show_measurements(True))
        scores_panel = results_panel.scores_panel
        scores_panel.save_button.clicked.connect(lambda: commands.save_scores(scores_panel.create_table()))
        scores_panel.truth_requested.connect(commands.show_truth_dialog)
        scores_panel.search_requested.connect(self.segment_actions.show_tuning_dialog)

    def _create_lesson_window(self) -> PlayerConstruction:
        """Construct a lesson window, yielding between the slices, and return its player."""
        settings = LessonSettings.from_user_settings(self.settings, self.theme_controller.scheme)
        window = type(self)(settings, is_deferred=True)
        yield from window._slices
        window.action_registry["file.quit"].triggered.connect(self.close, Qt.ConnectionType.QueuedConnection)
        yield
        window.lesson_actions.player = player = window._create_lesson_player()
        yield
        return player

    def _create_lesson_player(self) -> LessonPlayer:
        """Return a player of lessons in this window."""
        from segstudio.gui.lessons.player import LessonPlayer

        player = LessonPlayer(self.state, self.action_registry, self.explain_panel, self.results_panel, self)
        player.about_to_apply_step.connect(lambda: self.workspace.show_workspace(WorkspaceMode.COMPARE))
        player.playground_requested.connect(self.playground.open_playground)
        player.step_applied.connect(self.figure_launcher.get_or_create_dialog().reset_content)
        self._workspace_stack.add_top_bar(player.bar)
        return player

    def _reapply_preferences(self) -> None:
        """Apply this window's theme and key names again. Both are process-wide, so a lesson window can change them."""
        self.theme_controller.set_theme(self.theme_controller.scheme)
        self.key_bindings.publish_key_names()

    def _update_title(self) -> None:
        is_lesson = isinstance(self.settings, LessonSettings)
        title = format_window_title(self.state.image_state, lambda: self.workspace.navigator.target_key, is_lesson)
        self.setWindowTitle(title)
