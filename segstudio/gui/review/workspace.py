"""The Review workspace's actions, and the container that builds its widgets when it is first shown."""

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.key_hints import format_key_hint
from segstudio.gui.widgets.modifier_names import CTRL

if TYPE_CHECKING:
    from segstudio.gui.review.page import ReviewPage

_HINT = (
    f"Click, drag or {CTRL}A selects. {{review.open}} opens in Annotate, a digit or {{review.set_class}} "
    "sets the class, {review.delete} removes."
)


class ReviewWorkspace(QWidget):
    """Registers the `review.*` actions. Nothing else of Review is imported or constructed until it is shown."""

    def __init__(self, annotate_workspace: AnnotateWorkspace, state: AppState, registry: ActionRegistry) -> None:
        super().__init__()
        self._page_arguments = annotate_workspace, state, registry
        self._annotate_workspace = annotate_workspace
        self.setAccessibleName("Review")
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._register_actions(registry)
        registry["filter.edit"].triggered.connect(self._show_filter)
        registry["view.zoom_in"].triggered.connect(lambda: self._step_crop_size(1))
        registry["view.zoom_out"].triggered.connect(lambda: self._step_crop_size(-1))

    @property
    def hint(self) -> str:
        """The usage hint for the status bar, with the current keys."""
        return format_key_hint(_HINT)

    @cached_property
    def page(self) -> ReviewPage:
        from segstudio.gui.review.page import ReviewPage

        page = ReviewPage(*self._page_arguments)
        self._layout.addWidget(page)
        self.setFocusProxy(page.grid)
        return page

    def showEvent(self, event: QShowEvent) -> None:
        self.page.show()

    def _step_crop_size(self, step_count: int) -> None:
        if self.isVisible():
            self.page.sort_bar.step_crop_size(step_count)

    def _show_filter(self) -> None:
        """Switch to Annotate if Review is shown, because the image filter's controls are in the filmstrip."""
        if self.isVisible():
            self._annotate_workspace.show_workspace(WorkspaceMode.ANNOTATE)
            self._annotate_workspace.filmstrip.filter_bar.focus_name_field()

    def _register_suggestion_actions(self, registry: ActionRegistry) -> None:
        registry.register(
            "review.accept",
            "&Accept suggestions",
            "Turn the suggestions selected in Review into objects",
            lambda: self.page.suggestion_commands.accept_selection(),
            ["Y"],
        ).setIconText("Accept")
        registry.register(
            "review.reject",
            "&Reject suggestions",
            "Reject the suggestions selected in Review",
            lambda: self.page.suggestion_commands.reject_selection(),
            ["Shift+Y", "Del", "Backspace"],
        ).setIconText("Reject")
        registry.register(
            "review.accept_page",
            "Accept the &page",
            "Accept the suggestions whose crops are entirely visible in Review",
            lambda: self.page.suggestion_commands.accept_page(),
            ["Shift+R"],
        ).setIconText("Accept page")
        registry.register(
            "review.accept_above",
            "Accept a&bove a score…",
            "Accept the suggestions listed in Review that have at least a given score",
            lambda: self.page.suggestion_commands.show_score_dialog(),
        ).setIconText("Accept above…")
        for action in registry.get_actions("review.accept*", "review.reject"):
            action.setAutoRepeat(False)

    def _register_actions(self, registry: ActionRegistry) -> None:
        self._register_suggestion_actions(registry)
        registry.register(
            "review.open",
            "&Open in Annotate",
            "Show the selected object or suggestion on its image, to correct it",
            lambda: self.page.commands.open_selection(),
            ["Return", "Enter"],
        ).setIconText("Open")
        registry.register(
            "review.set_class",
            "Set &class…",
            "Give the objects or suggestions selected in Review another class",
            lambda: self.page.choose_class(),
            ["F2"],
        ).setIconText("Class…")
        registry.register(
            "review.remove_specks",
            "Remove &specks",
            "Remove the stray pixels of the objects selected in Review, and fill their pinholes",
            lambda: self.page.commands.remove_specks(),
        )
        registry.register(
            "review.dismiss",
            "&Not a mistake",
            "Remove the selected objects from this list of likely mistakes, until their shape or class changes",
            lambda: self.page.commands.dismiss_selection(),
            ["Shift+X"],
        ).setAutoRepeat(False)
        registry.register(
            "review.restore_dismissed",
            "Restore dis&missed",
            "List the objects that were dismissed from this list of likely mistakes again",
            lambda: self.page.commands.restore_dismissed_objects(),
        )
        registry.register(
            "review.delete",
            "&Delete",
            "Delete the objects selected in Review",
            lambda: self.page.commands.delete_selection(),
            ["Del", "Backspace"],
        ).setAutoRepeat(False)
        registry.register_menu("edit.review", "Re&view selection", ["review.*"])
        registry.set_enabled(False, "review.*")
