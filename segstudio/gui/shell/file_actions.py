"""The actions of the File and Edit menus, except undo, redo, cut, copy and paste."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.gui.annotate.tools.background_removal import BackgroundRemover
from segstudio.gui.exchange.controller import ExchangeController
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.files.open_controller import OpenController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.io.images.sample_images import FACTOR_SAMPLE_TITLES, GENERATED_SAMPLE_FILES, SAMPLE_FILES


class FileActions(QObject):
    """Registers the `file.*` actions and some `edit.*` actions, and updates their enabled state."""

    quit_requested = Signal()

    def __init__(
        self,
        registry: ActionRegistry,
        state: AppState,
        open_controller: OpenController,
        file_commands: FileCommands,
        exchange_controller: ExchangeController,
        background_remover: BackgroundRemover,
        show_figure_dialog: Callable[[], None],
        parent: QObject,
    ) -> None:
        """Register the actions."""
        super().__init__(parent)
        self._registry, self._state = registry, state
        self._register_open_actions(open_controller)
        self._register_file_commands(file_commands, show_figure_dialog)
        self._register_exchange_actions(exchange_controller, background_remover)
        registry.register("file.quit", "&Quit", "Close SegStudio", self.quit_requested.emit, ["Ctrl+Q"])
        registry.register(
            "edit.deselect", "&Deselect", "Clear the selection", state.comparison.clear_selection, ["Ctrl+D"]
        )
        for signal in (state.comparison.changed, state.comparison.selection_changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _register_open_actions(self, open_controller: OpenController) -> None:
        register = self._registry.register
        register(
            "file.open", "&Open…", "Open an image or a project", open_controller.show_file_dialog, ["Ctrl+O"], "open"
        )
        register(
            "file.open_directory",
            "Open fol&der…",
            "Work through a folder of images",
            open_controller.show_directory_dialog,
            ["Ctrl+Shift+O"],
        )
        recent_menu = self._registry.register_menu("file.recent", "Open &recent")
        recent_menu.aboutToShow.connect(lambda: open_controller.populate_recent_menu(recent_menu))
        self._register_samples(open_controller.open_sample)

    def _register_samples(self, open_sample: Callable[[str], None]) -> None:
        registry, factor_titles = self._registry, FACTOR_SAMPLE_TITLES.values()
        for title in (*SAMPLE_FILES, *GENERATED_SAMPLE_FILES):
            name = title.removeprefix("Gestalt: ")
            kind = "sample" if title in SAMPLE_FILES else "generated sample"
            help_text = f"Open the {kind} {name}" + ", with its generated ground truth" * (title not in SAMPLE_FILES)
            registry.register(f"file.sample.{title}", name, help_text, partial(open_sample, title))
        registry.register_menu("file.factor_samples", "&Gestalt factors", ["file.sample.Gestalt: *"])
        generated_ids = [f"file.sample.{title}" for title in GENERATED_SAMPLE_FILES if title not in factor_titles]
        photograph_ids = [f"file.sample.{title}" for title in SAMPLE_FILES]
        registry.register_menu(
            "file.samples", "&Samples", [*photograph_ids, SEPARATOR, *generated_ids, "file.factor_samples"]
        )

    def _register_file_commands(self, commands: FileCommands, show_figure_dialog: Callable[[], None]) -> None:
        register, comparison = self._registry.register, self._state.comparison
        register(
            "file.load_truth",
            "Load ground &truth…",
            "Score the runs against a mask",
            commands.show_truth_dialog,
            ["Ctrl+G"],
        )
        register(
            "file.load_recipe", "&Load recipe…", "Run a saved recipe in the active pane", commands.show_recipe_dialog
        )
        register(
            "file.save_recipe",
            "Sa&ve recipe…",
            "Save the active pane's method, parameters and steps",
            lambda: commands.save_recipe(comparison.active_pane.recipe),
        )
        register(
            "file.figure",
            "&Figure…",
            "Export the panes, references and plots as a figure for a slide or a paper",
            show_figure_dialog,
            ["Ctrl+Shift+E"],
        )

    def _register_exchange_actions(self, exchange: ExchangeController, remover: BackgroundRemover) -> None:
        register = self._registry.register
        register(
            "file.import",
            "&Import annotations…",
            "Correct another tool's masks, or score against them",
            exchange.show_import_dialog,
            ["Ctrl+Shift+I"],
        )
        register(
            "file.export",
            "&Export…",
            "Save the active pane's regions, or your objects",
            exchange.show_export_dialog,
            ["Ctrl+E"],
            "export",
        )
        register(
            "file.remove_background",
            "Remove &background…",
            "Preview the selection without its background, then save or copy it",
            remover.preview_selection,
            ["Ctrl+B"],
        )
        register(
            "edit.copy_cutout",
            "Copy cu&t-out",
            "Copy the selection without its background",
            remover.copy_selection,
            ["Ctrl+Shift+C"],
        )

    def _update_actions(self) -> None:
        registry = self._registry
        comparison = self._state.comparison
        is_comparing = self._state.view_state.is_comparing
        has_run, has_selection = comparison.active_pane.run is not None, len(comparison.selection) > 0
        registry["file.load_truth"].setEnabled(self._state.image_state.image is not None)
        registry["file.export"].setEnabled(has_run or not is_comparing)
        registry["file.figure"].setEnabled(has_run and is_comparing)
        registry["edit.deselect"].setEnabled(has_selection)
