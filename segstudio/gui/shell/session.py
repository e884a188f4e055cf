"""Functions that restore the view at launch, and save the project and the view on close."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from segstudio.engine.rendering.overlay import TRUTH_VIEWS, VIEW_TITLES, OverlayStyle, ViewMode
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.dialogs import show_confirmation_dialog

if TYPE_CHECKING:
    from segstudio.gui.annotate.workspace import AnnotateWorkspace
    from segstudio.gui.project.controller import ProjectController


def restore_view(settings: WindowSettings, comparison: ComparisonState, view_state: ViewState) -> None:
    """Apply the styles and the active pane in `settings`. No ground truth is loaded yet, so its views reset."""
    is_restorable = settings.view_mode in VIEW_TITLES and settings.view_mode not in TRUTH_VIEWS
    view_mode = ViewMode(settings.view_mode) if is_restorable else OverlayStyle.view
    view_state.update_style(
        view=view_mode,
        opacity=settings.opacity,
        line_colour=settings.line_colour,
        line_width=settings.line_width,
        fills_dense_regions=settings.fills_dense_regions,
    )
    view_state.update_object_style(
        is_coloured_by_object=settings.is_coloured_by_object,
        shows_names=settings.shows_object_names,
        opacity=settings.object_opacity,
    )
    comparison.source_channel_names = settings.source_channel_names
    comparison.activate_pane(comparison.panes[settings.active_pane_index % len(comparison.panes)])


def restore_workspace(settings: WindowSettings, workspace: AnnotateWorkspace) -> None:
    """Apply the tool and the workspace in `settings`, unless they are unknown."""
    from segstudio.gui.annotate.tools.pointer_tools import TOOLS

    if settings.tool_name in TOOLS:
        workspace.editor.use_tool(settings.tool_name)
    if settings.workspace in WorkspaceMode:
        workspace.show_workspace(WorkspaceMode(settings.workspace))


def store_view(settings: WindowSettings, comparison: ComparisonState, view_state: ViewState) -> None:
    """Write the styles and the panes into `settings`."""
    settings.view_mode, settings.opacity = str(view_state.style.view), float(view_state.style.opacity)
    settings.line_colour, settings.line_width = view_state.style.line_colour, view_state.style.line_width
    settings.fills_dense_regions = view_state.style.fills_dense_regions
    settings.is_coloured_by_object = view_state.object_style.is_coloured_by_object
    settings.shows_object_names = view_state.object_style.shows_names
    settings.object_opacity = float(view_state.object_style.opacity)
    settings.pane_recipe_data = [pane.recipe.to_data() for pane in comparison.panes]
    settings.source_channel_names = comparison.source_channel_names
    settings.active_pane_index = comparison.panes.index(comparison.active_pane)


def close_project(controller: ProjectController, on_discarded: Callable[[], object], dialog_parent: QWidget) -> bool:
    """Save and close the project of `controller`, or return False if the user must first see why that failed.

    If edits cannot be saved, a dialog offers to discard them, and `on_discarded` is called if the user agrees.
    """

    def discard_edits() -> None:
        controller.discard_changes()
        on_discarded()

    controller.end_gesture()
    report_count = len(controller.project.reports) if controller.project else 0
    controller.save_project()
    project = controller.project
    if project and any(report.conflict_path for report in project.reports[report_count:]):
        return False  # Keep the window open, so that the user sees the new warning about the conflicting file.
    if project and project.has_unsaved_work:
        question = "Some edits could not be saved. Close and lose them? To keep them, cancel and choose Save elsewhere."
        show_confirmation_dialog(dialog_parent, question, "Close and lose them", discard_edits)
        return False
    controller.close_project()
    return True
