"""The actions of the Segment menu."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from segstudio.engine.registry.methods import find_method
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.shell.dock_layout import DockLayout
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.services.compare.reference_recipes import create_reference_recipes
from segstudio.services.runs.presets import (
    COUNTING_METHODS,
    MAX_PANES,
    create_all_method_recipes,
    create_counting_recipes,
    create_level_recipes,
    create_seed_recipes,
)

if TYPE_CHECKING:
    from segstudio.gui.search.tuning_dialog import TuningDialog

_COMPARE_ONLY_IDS = (
    "segment.over_under",
    "segment.methods",
    "segment.default_methods",
    "segment.sweep",
    "segment.seeds",
    "segment.next_pane",
)


class SegmentActions(QObject):
    """Registers the `segment.*` actions, and updates their enabled state."""

    batch_requested = Signal()
    count_all_requested = Signal()
    next_pane_requested = Signal()
    references_shown = Signal()

    def __init__(
        self,
        registry: ActionRegistry,
        state: AppState,
        settings: WindowSettings,
        annotate_workspace: AnnotateWorkspace,
        dock_layout: DockLayout,
        file_commands: FileCommands,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._registry = registry
        self._state, self._settings = state, settings
        self._comparison = state.comparison
        self._annotate_workspace, self._dock_layout = annotate_workspace, dock_layout
        self._file_commands, self._dialog_parent = file_commands, parent
        self.tuning_dialog: TuningDialog | None = None
        """Created on first use and then reused, so that its ranking persists."""
        self._register_presets()
        self._register_counting_methods()
        self._register_pane_actions()
        self._comparison.changed.connect(self._update_actions)
        self._update_actions()

    def _show_sweep_dialog(self) -> None:
        from segstudio.gui.search.sweep_dialog import SweepDialog

        SweepDialog(self._state.image_state, self._state.comparison, self._dialog_parent).open()

    def show_tuning_dialog(self) -> None:
        from segstudio.gui.search.tuning_dialog import TuningDialog

        state = self._state
        self.tuning_dialog = self.tuning_dialog or TuningDialog(
            state.comparison, state.jobs, state.notifier, self._file_commands, self._dialog_parent
        )
        self.tuning_dialog.show_and_activate()

    def _register_presets(self) -> None:
        register, comparison = self._registry.register, self._comparison
        register(
            "segment.over_under",
            "&Over/Under",
            "Show the active pane's method at three levels of detail",
            partial(comparison.arrange_panes, create_level_recipes),
            ["Ctrl+U"],
            "levels",
        )
        register(
            "segment.methods",
            "&Methods",
            "Show the methods side by side, each with about the active pane's number of regions",
            self._show_matched_methods,
            ["Ctrl+M"],
            "methods",
        )
        register(
            "segment.default_methods",
            "Methods at their &defaults",
            "Show the methods side by side, each at its own preset",
            partial(comparison.arrange_panes, create_all_method_recipes),
        )
        register(
            "segment.sweep",
            "S&weep…",
            "Show several values of a parameter, or a grid of two",
            self._show_sweep_dialog,
            ["Ctrl+P"],
            "sweep",
        ).setIconText("Sweep")
        register("segment.seeds", "S&eeds", "Show how the result varies with the random seed", self._show_seed_preset)
        register(
            "segment.references",
            "&Ground truth side by side",
            "Show each reference of the ground truth in a pane, coloured by their agreement",
            self._show_references,
        )
        register(
            "segment.tune",
            "&Find the best settings…",
            "Search methods and parameters against ground truth",
            self.show_tuning_dialog,
            ["Ctrl+Shift+T"],
        )
        register(
            "segment.count",
            "Coun&t",
            "Count and measure nuclei. The arrow offers coins, grains and other objects",
            self._show_counting_preset,
            ["Ctrl+K"],
            "count",
        ).setIconText("Count")
        register(
            "segment.count_all",
            "Count all &images",
            "Run the active pane's recipe and its steps on every image that has no objects yet",
            self.count_all_requested.emit,
            ["Ctrl+Shift+K"],
        )
        register(
            "segment.batch",
            "Segment a fo&lder…",
            "Count, measure and export every image with the active pane's recipe",
            self.batch_requested.emit,
            ["Ctrl+Shift+B"],
        )

    def _register_counting_methods(self) -> None:
        registry = self._registry
        for name, subject in COUNTING_METHODS.items():
            registry.register(
                f"segment.counting_method.{name}",
                subject,
                find_method(name).summary,
                partial(self._select_counting_method, name),
            )
        registry.make_exclusive("segment.counting_method.*")
        registry[f"segment.counting_method.{self._settings.counting_method}"].setChecked(True)
        menu = registry.register_menu("segment.counting_methods", "W&hat to count", ["segment.counting_method.*"])
        menu.setToolTipsVisible(True)

    def _register_pane_actions(self) -> None:
        register, comparison = self._registry.register, self._comparison
        register(
            "segment.add_pane", "&Add pane", "Add a copy of the active pane", comparison.add_pane, ["Ctrl+T"], "add"
        )
        register(
            "segment.close_pane",
            "&Close pane",
            "Close the active pane",
            lambda: comparison.remove_pane(comparison.active_pane),
            ["Ctrl+W"],
        )
        register(
            "segment.next_pane",
            "&Next pane",
            "Make the next pane the active one",
            self.next_pane_requested.emit,
            ["F6"],
        )
        register("segment.retry", "&Run again", "Retry failed or cancelled runs", comparison.retry_runs, ["Ctrl+R"])
        register(
            "segment.stop", "&Stop", "Cancel the work in progress, or else deselect", self._cancel_or_deselect, ["Esc"]
        )

    def _show_matched_methods(self) -> None:
        """Show every method, each matched to the active pane's region count if its run is up to date."""
        pane = self._comparison.active_pane
        region_count = pane.run.result.count if pane.run and pane.is_current else None
        self._comparison.arrange_panes(create_all_method_recipes, target_count=region_count)
        if limit_texts := [
            f"{other.recipe.method.title} {other.target_count}"
            for other in self._comparison.panes
            if other.target_count and other.target_count != region_count
        ]:
            self._state.notifier.show_status(
                f"Matching {region_count:,} regions. Clusters stop at the Over level: {', '.join(limit_texts)}."
            )

    def _show_references(self) -> None:
        if truth := self._comparison.truth:
            self._comparison.arrange_panes(lambda _: create_reference_recipes(truth))
            self._state.view_state.update_style(
                view=ViewMode.CONSENSUS if len(truth.references) > 1 else ViewMode.OUTLINES
            )
            self.references_shown.emit()

    def _select_counting_method(self, method_name: str) -> None:
        self._settings.counting_method = method_name
        self._show_counting_preset()

    def _show_counting_preset(self) -> None:
        self._annotate_workspace.show_workspace(WorkspaceMode.COMPARE)
        self._comparison.arrange_panes(partial(create_counting_recipes, self._settings.counting_method))
        if self._state.view_state.style.view == ViewMode.CONSENSUS:  # One pane has nothing to agree with.
            self._state.view_state.update_style(view=ViewMode.OUTLINES)
        self._dock_layout.set_measurements_visible(True)

    def _show_seed_preset(self) -> None:
        if not (method := self._comparison.active_pane.recipe.method).is_random:
            self._state.notifier.show_status(f"{method.title} makes no random choices, so k-means is shown.")
        self._comparison.arrange_panes(create_seed_recipes)

    def _cancel_or_deselect(self) -> None:
        """Cancel the first of these that exists: a gesture, the visible jobs, the selection."""
        if any(job.title for job in self._state.jobs.active_jobs) and not self._annotate_workspace.has_gesture:
            self._comparison.cancel_jobs()
        elif self._state.view_state.is_annotating:
            self._annotate_workspace.cancel_or_deselect()
        else:
            self._comparison.clear_selection()

    def _update_actions(self) -> None:
        registry = self._registry
        panes = self._comparison.panes
        is_comparing = self._state.view_state.is_comparing
        registry.set_enabled(is_comparing, *_COMPARE_ONLY_IDS)
        registry["segment.count_all"].setEnabled(is_comparing or self._state.view_state.is_annotating)
        registry["segment.references"].setEnabled(is_comparing and self._comparison.truth is not None)
        registry["segment.add_pane"].setEnabled(is_comparing and len(panes) < MAX_PANES)
        registry["segment.close_pane"].setEnabled(is_comparing and len(panes) > 1)
        registry["segment.retry"].setEnabled(any(pane.error_message for pane in panes))
