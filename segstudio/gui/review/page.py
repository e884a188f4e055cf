"""The widgets of the Review workspace, and their connections."""

from functools import partial

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QSplitter, QToolButton, QVBoxLayout, QWidget

from segstudio.core.text_format import format_count
from segstudio.gui.annotate.views.class_chooser import ClassChooser
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.review.commands import ReviewCommands
from segstudio.gui.review.crop_grid import CropGrid
from segstudio.gui.review.crop_loader import CropLoader
from segstudio.gui.review.group_list import GroupList
from segstudio.gui.review.listing_controller import ListingController
from segstudio.gui.review.object_cells import MISTAKE_HELP, MISTAKE_TITLES, create_object_cell, create_suggestion_cell
from segstudio.gui.review.sort_bar import DEFAULT_CROP_SIZE, SortBar
from segstudio.gui.review.suggestion_commands import SuggestionCommands
from segstudio.gui.review.suggestion_controller import SuggestionController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import ElidedLabel
from segstudio.gui.widgets.key_hints import format_key_hint
from segstudio.services.project.class_edits import SHORTCUT_KEYS
from segstudio.services.review.listing import ObjectListing, SuggestionGroup
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.suggestion_listing import Listing, SuggestionListing

_GROUP_LIST_WIDTH = 250
_OBJECT_IDS = "review.remove_specks", "review.delete"
_BULK_ACCEPT_IDS = "review.accept_above", "review.accept_page"
_DECISION_IDS = "review.reject", "review.accept"
_BUTTON_IDS = (
    "review.restore_dismissed",
    "review.dismiss",
    "review.remove_specks",
    "review.open",
    "review.set_class",
    "review.delete",
    *_BULK_ACCEPT_IDS,
    *_DECISION_IDS,
)
_SUGGESTION_HINT = "{review.accept} accepts, {review.reject} rejects."


class ReviewPage(QSplitter):
    """The list of groups beside the grid, with the sort controls above it and the commands below it."""

    def __init__(self, workspace: AnnotateWorkspace, state: AppState, registry: ActionRegistry) -> None:
        super().__init__(childrenCollapsible=False)
        self._registry, self._project_controller = registry, workspace.project_controller
        self._listing: Listing | None = None
        self.controller = controller = ListingController(workspace.project_controller, workspace.navigator, state, self)
        self.loader = CropLoader(state.jobs, self)
        self.group_list = GroupList()
        self.sort_bar = SortBar(controller, workspace.navigator, workspace.project_controller)
        self.grid = grid = CropGrid(self.loader, DEFAULT_CROP_SIZE)
        self.status_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self.buttons = {action_id: QToolButton() for action_id in _BUTTON_IDS}
        self.class_chooser = ClassChooser(self)
        self.suggestion_controller = suggestions = SuggestionController(controller, grid, workspace, state)
        self.suggestion_commands = SuggestionCommands(grid, suggestions, workspace.editor, state.notifier)
        self.commands = ReviewCommands(grid, lambda: self._listing, self.suggestion_commands, workspace, state)
        self._build_layout()
        self._add_grid_actions()
        controller.changed.connect(self._show_listing)
        suggestions.changed.connect(self._show_listing)
        controller.project_replaced.connect(self.loader.clear_crops)
        self.group_list.group_selected.connect(controller.select_group)
        self.sort_bar.size_slider.valueChanged.connect(grid.set_crop_size)
        for signal in (self.group_list.clicked, self.sort_bar.sort_box.activated, self.sort_bar.order_button.clicked):
            signal.connect(self._focus_grid)
        self.sort_bar.size_slider.sliderReleased.connect(self._focus_grid)
        self.sort_bar.score_box.lineEdit().returnPressed.connect(self._focus_grid)
        self.class_chooser.class_chosen.connect(self.commands.set_selection_class)
        grid.selection_changed.connect(self._update_commands)
        grid.activated.connect(self.commands.open_selection)
        grid.customContextMenuRequested.connect(self._show_context_menu)
        self._show_listing()

    def choose_class(self) -> None:
        """Open the popup that gives the selected objects another class."""
        if project := self._project_controller.project:
            self.class_chooser.show_classes(
                project.ordered_classes, self.buttons["review.set_class"].mapToGlobal(QPoint())
            )

    def showEvent(self, event: QShowEvent) -> None:
        self.controller.set_active(True)
        self.suggestion_controller.set_active(True)
        self._update_commands()

    def hideEvent(self, event: QHideEvent) -> None:
        self.controller.set_active(False)
        self.suggestion_controller.set_active(False)
        self.loader.release_images()
        self.class_chooser.close()
        self._registry.set_enabled(False, "review.*")

    def _build_layout(self) -> None:
        command_row = QHBoxLayout()
        command_row.setContentsMargins(12, 4, 12, 4)
        command_row.addWidget(self.status_label, 1)
        for action_id, button in self.buttons.items():
            button.setDefaultAction(self._registry[action_id])
            button.setAccessibleName(self._registry[action_id].iconText())
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            command_row.addWidget(button)
        column = QVBoxLayout(main_section := QWidget())
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.sort_bar)
        column.addWidget(self.grid, 1)
        column.addLayout(command_row)
        self.addWidget(self.group_list)
        self.addWidget(main_section)
        self.group_list.setMinimumWidth(180)
        self.setStretchFactor(1, 1)
        self.setSizes([_GROUP_LIST_WIDTH, 4 * _GROUP_LIST_WIDTH])
        self.setHandleWidth(1)
        self.grid.setAccessibleName("Objects")
        self.grid.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    def _add_grid_actions(self) -> None:
        for key in SHORTCUT_KEYS:  # On the grid and in no menu, so that the digit keys work only while it is visible.
            action = QAction(self.grid)
            action.setShortcut(key)
            action.triggered.connect(lambda _=False, key=key: self.commands.set_class_by_key(key))
            self.grid.addAction(action)

    def _focus_grid(self) -> None:
        self.grid.setFocus()

    def _show_listing(self) -> None:
        controller, previous_listing = self.controller, self._listing
        suggestion_listing = self.suggestion_controller.listing
        listing = suggestion_listing if isinstance(controller.query.group, SuggestionGroup) else controller.listing
        if listing and isinstance(listing, SuggestionListing) != isinstance(listing.query.group, SuggestionGroup):
            listing = None  # It answers an earlier query, and its replacement is being computed.
        self._listing = listing
        self.grid.placeholder_text = self._get_placeholder_text()
        self.group_list.show_listing(controller.listing, suggestion_listing, controller.query.group)
        self.sort_bar.show_query(self._format_title())
        if listing is None:
            self.grid.set_cells(np.empty(0, np.int64), None)
            return
        if listing is previous_listing:
            self._update_commands()
            return
        if previous_listing and previous_listing.query.group != listing.query.group:
            self.grid.clear_selection()
        snapshot = listing.snapshot
        if isinstance(listing, SuggestionListing):
            self.loader.set_source(snapshot.image_directory, snapshot.suggestion_reader.read_suggestions)
            self.grid.set_cells(listing.ids, partial(create_suggestion_cell, listing))
        else:
            self.loader.set_source(snapshot.image_directory, snapshot.read_objects)
            self.grid.set_cells(listing.ids, partial(create_object_cell, listing))
        if previous_listing is None or previous_listing.query[:4] != listing.query[:4]:
            self.grid.scroll_to_start()

    def _format_title(self) -> str:
        if (listing := self._listing) is None:
            return ""
        if isinstance(group := listing.query.group, Mistake):
            return f"{MISTAKE_TITLES[group]} ({len(listing.rows):,})"
        if isinstance(group, SuggestionGroup):
            object_class = listing.snapshot.classes.get(group.class_id or 0)
            return (
                f"{f'Suggestions: {object_class.name}' if object_class else 'All suggestions'} ({len(listing.rows):,})"
            )
        return f"{listing.snapshot.classes[group].name if group else 'All objects'} ({len(listing.rows):,})"

    def _get_placeholder_text(self) -> str:
        listing, controller = self._listing, self.controller
        if error_message := controller.error_message or self._project_controller.error_message:
            return error_message
        if self._project_controller.project is None:
            return "Open a folder with annotated images to review their objects."
        scope_text = " in the filtered images" if listing and listing.query.is_filtered else ""
        if isinstance(listing, SuggestionListing):
            if listing.low_score_count:
                lower_text = f"Lower the minimum score to see {listing.low_score_count:,} more."
                return (
                    f"No suggestions{scope_text} with a score of at least {listing.query.min_score:.2f}. {lower_text}"
                )
            return f"No pending suggestions{scope_text}. Check each image for missed objects, and mark it as done."
        if isinstance(controller.query.group, SuggestionGroup):
            return self.suggestion_controller.error_message or "Reading the suggestions…"
        if listing is None or controller.index.pending_image_count:
            return "Reading the objects…"
        if not len(listing.table["id"]):
            return "This project has no objects yet. Draw some in Annotate, or import them with File > Import."
        if self._get_dismissed_count():
            return f"None left{scope_text}."
        return f"None found{scope_text}." if isinstance(listing.query.group, Mistake) else f"No objects{scope_text}."

    def _get_dismissed_count(self) -> int:
        """Return the number of objects that were dismissed from the shown list."""
        listing = self._listing
        if isinstance(listing, ObjectListing) and isinstance(listing.query.group, Mistake):
            return listing.dismissed_counts.get(listing.query.group, 0)
        return 0

    def _update_commands(self) -> None:
        selected_count = int(np.count_nonzero(self.grid.is_selected))
        group = self._listing.query.group if self._listing else None
        shows_suggestions, has_selection = isinstance(group, SuggestionGroup), selected_count > 0 and self.isVisible()
        set_enabled = self._registry.set_enabled
        set_enabled(has_selection, "review.open", "review.set_class")
        set_enabled(has_selection and not shows_suggestions, *_OBJECT_IDS)
        set_enabled(has_selection and shows_suggestions, *_DECISION_IDS)
        set_enabled(shows_suggestions and len(self.grid.ids) > 0 and self.isVisible(), *_BULK_ACCEPT_IDS)
        for action_id in (*_BULK_ACCEPT_IDS, *_DECISION_IDS):
            self.buttons[action_id].setVisible(shows_suggestions)
        self.buttons["review.delete"].setVisible(not shows_suggestions)
        self.buttons["review.remove_specks"].setVisible(group == Mistake.SPECK)
        dismissed_count = self._get_dismissed_count()
        set_enabled(has_selection and isinstance(group, Mistake), "review.dismiss")
        set_enabled(dismissed_count > 0 and self.isVisible(), "review.restore_dismissed")
        self.buttons["review.dismiss"].setVisible(isinstance(group, Mistake))
        self.buttons["review.restore_dismissed"].setVisible(dismissed_count > 0)
        pending_count = self.controller.index.pending_image_count
        texts = (
            f"{selected_count:,} selected." if selected_count else "",
            f"Reading {format_count(pending_count, 'more image')}…" if pending_count else "",
            f"{dismissed_count:,} dismissed." if dismissed_count else "",
            MISTAKE_HELP[group] if isinstance(group, Mistake) else "",
            format_key_hint(_SUGGESTION_HINT) if shows_suggestions else "",
            self.controller.error_message,
        )
        self.status_label.setText("  ".join(filter(None, texts)))

    def _show_context_menu(self, position: QPoint) -> None:
        if self.grid.is_selected.any():
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addActions([action for action in self._registry.get_actions("review.*") if action.isEnabled()])
            menu.popup(self.grid.viewport().mapToGlobal(position))
