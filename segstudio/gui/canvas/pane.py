"""The widget of one pane: a caption above a canvas view."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QComboBox, QFrame, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from segstudio.gui.canvas.camera import Camera
from segstudio.gui.canvas.view import CanvasView
from segstudio.gui.downloads.model_download import find_missing_model, request_model
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import ElidedLabel, create_icon_button, create_label, format_tooltip, set_help_text
from segstudio.services.compare.comparison import Pane
from segstudio.services.runs.run import Run

BORDER_WIDTH = 2
CAPTION_HEIGHT = 28
# The pane widths below which the caption omits the full count text and the close button.
_MIN_WIDTH_FOR_COUNT_TEXT, _MIN_WIDTH_FOR_CLOSE_BUTTON = 300, 180
# Widths within the caption: the pane number with margins and spacing, the close button, and a short region count.
_RESERVED_WIDTH, _CLOSE_BUTTON_WIDTH, _MIN_COUNT_WIDTH = 48, 30, 24


class PaneWidget(QWidget):
    """Shows a pane's number, title and region count above its canvas, and any error over the canvas."""

    def __init__(self, state: AppState, pane: Pane, camera: Camera, parent: QWidget) -> None:
        super().__init__(parent)
        self._state, self.pane = state, pane
        self._content_key: object = None
        self._is_active = False
        self.view = CanvasView(state, pane, camera)
        self._number_label = create_label(role="number")
        self.title_label = ElidedLabel("title", Qt.TextElideMode.ElideRight)
        self.detail_label = create_label(role="muted")
        self.close_button = create_icon_button("close", "Close pane", "Close this pane ({segment.close_pane}).")
        self.close_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.wipe_selector: QComboBox | None = None
        self.error_label = create_label(wrap=True)
        self.retry_button = set_help_text(
            QPushButton("Run again"), "Run again", "Start this run again ({segment.retry})."
        )
        self.download_button = set_help_text(
            QPushButton("Download…"), "Download", "Fetch the model that this method needs."
        )
        self._error_frame = QFrame(self.view)
        self._build_layout()
        self.close_button.clicked.connect(lambda: state.comparison.remove_pane(pane))
        self.retry_button.clicked.connect(lambda: state.comparison.set_recipe(pane.recipe, pane))
        self.download_button.clicked.connect(
            lambda: request_model(pane.recipe.method.model, state, self.window(), state.comparison.retry_runs)
        )
        for signal in (state.comparison.changed, state.view_state.count_overlay_changed):
            signal.connect(self.update_contents)

    def update_contents(self) -> None:
        """Update the caption and the error message from the pane, unless nothing that they show has changed."""
        pane, panes = self.pane, self._state.comparison.panes
        if pane not in panes:
            return
        state = self._state
        run = pane.run if pane.is_current else None
        short_title = "" if run and run.name else state.comparison.data.format_short_title(pane)
        layout_key = (
            panes.index(pane),
            len(panes),
            pane is state.comparison.active_pane,
            state.comparison.wipe_pane,
            self.size(),
        )
        count_overlay = state.view_state.find_count_overlay(pane.recipe)
        content_key = (
            count_overlay,
            run,
            pane.run,
            pane.title,
            short_title,
            pane.error_message,
            pane.target_count,
            state.image_state.image,
            state.comparison.is_segmenting,
            layout_key,
        )
        if content_key == self._content_key:
            return
        self._content_key = content_key
        title = pane.title
        self._number_label.setText(str(panes.index(pane) + 1))
        self._update_title(title, short_title)
        self.title_label.setToolTip(format_tooltip(title))
        self.view.setAccessibleName(f"Pane {self._number_label.text()}: {title}")
        if count_overlay:
            self.detail_label.setText("the saved count")
        elif run:
            self._update_region_count(run)
        elif pane.error_message:
            self.detail_label.setText("out of date" if pane.run else "")
        else:
            self.detail_label.setText(self._activity_text if state.comparison.is_segmenting else "")
        self.detail_label.setVisible(bool(self.detail_label.text()))
        self._update_wipe_selector()
        self.close_button.setVisible(
            len(panes) > 1 and not self._state.comparison.wipe_pane and self.width() >= _MIN_WIDTH_FOR_CLOSE_BUTTON
        )
        self._caption_layout.setContentsMargins(6, 0, 7 if self.close_button.isHidden() else 3, 0)
        self.error_label.setText(pane.error_message)
        needs_download = find_missing_model(pane) is not None
        self.download_button.setVisible(needs_download)
        self.retry_button.setVisible(not needs_download)
        self._error_frame.setVisible(bool(pane.error_message))
        self._centre_error_frame()
        if self._is_active != (pane is state.comparison.active_pane):
            self._is_active = pane is state.comparison.active_pane
            self.update()
        self.view.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        is_active = self.pane is self._state.comparison.active_pane
        colours = theme.colours
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(colours.accent if is_active else colours.canvas), BORDER_WIDTH))
            painter.setBrush(QColor(colours.accent_soft if is_active else colours.canvas))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), 4, 4)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._state.comparison.activate_pane(self.pane)
        self.view.setFocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.update_contents()

    @property
    def _activity_text(self) -> str:
        """The caption text while the pane's run is pending, or only an ellipsis if that text does not fit."""
        text = "matching…" if self.pane.target_count else "updating…" if self.pane.run else "working…"
        free_width = self._compute_free_width(self.title_label.short_text)
        return text if self.fontMetrics().horizontalAdvance(text) <= free_width else "…"

    def _compute_free_width(self, title: str) -> int:
        """Return the caption width in pixels that remains beside the pane number, the close button and `title`."""
        self.title_label.ensurePolished()  # The style sheet's bold font applies only after polishing.
        reserved_width = _RESERVED_WIDTH + _CLOSE_BUTTON_WIDTH * (self.width() >= _MIN_WIDTH_FOR_CLOSE_BUTTON)
        return self.width() - reserved_width - self.title_label.fontMetrics().horizontalAdvance(title)

    def _update_title(self, title: str, short_title: str) -> None:
        """Show `title`, with `short_title` as the fallback in a narrow pane.

        `short_title` distinguishes this pane from the others, so it is never elided: if it does not fit in the caption,
        it is painted on the canvas.
        """
        recipe = self.pane.recipe
        is_too_narrow = self._compute_free_width(short_title) < _MIN_COUNT_WIDTH
        self.view.overflow_caption = (
            short_title if is_too_narrow and short_title not in (recipe.method.title, recipe.preset_title) else ""
        )
        # Measure the longest level name, so that the titles of all three levels are shortened at the same width.
        has_space_for_level = self._compute_free_width(f"{recipe.method.title}, balanced") >= _MIN_COUNT_WIDTH
        if short_title == recipe.preset_title and recipe.level and not has_space_for_level:
            short_title = recipe.level.capitalize()
        self.title_label.short_text = recipe.method.title if self.view.overflow_caption else short_title
        self.title_label.setText(title)

    def _update_region_count(self, run: Run) -> None:
        """Show the longest form of the region count and chosen values of `run` that fits beside the short title."""
        count_text = f"{run.result.count:,}"
        free_width = self._compute_free_width(self.title_label.short_text)
        parts = list(filter(None, (run.count_text, run.size_filter_text, *run.chosen_value_texts)))
        full_texts = [" · ".join(parts[:part_count]) for part_count in range(len(parts), 0, -1)]
        texts = full_texts * (self.width() >= _MIN_WIDTH_FOR_COUNT_TEXT) + (
            [f"{count_text} in {run.component_count:,} pcs"] if run.component_count else []
        )
        fitting_texts = (
            text for text in (*texts, count_text) if self.fontMetrics().horizontalAdvance(text) <= free_width
        )
        self.detail_label.setText(next(fitting_texts, ""))
        self.detail_label.setToolTip(format_tooltip("\n".join(parts)))

    def _update_wipe_selector(self) -> None:
        """Update the combo box that selects the wipe pane.

        It is created on first use, because creating one for each of nine panes would delay a layout change.
        """
        state = self._state
        if self.wipe_selector is None:
            if state.comparison.wipe_pane is None:
                return
            self.wipe_selector = set_help_text(
                QComboBox(), "Wipe against", "The pane that shows to the right of the divider."
            )
            self.wipe_selector.setProperty("role", "small")
            self.wipe_selector.setMinimumContentsLength(14)
            self.wipe_selector.activated.connect(self._on_wipe_pane_selected)
            self._caption_layout.addWidget(self.wipe_selector)
        self.wipe_selector.setVisible(state.comparison.wipe_pane is not None)
        self.wipe_selector.clear()
        self.wipe_selector.addItems(
            [
                f"against pane {pane_number}"
                for pane_number, pane in enumerate(state.comparison.panes, 1)
                if pane is not self.pane
            ]
        )
        self.wipe_selector.setCurrentIndex(
            self._other_panes.index(state.comparison.wipe_pane)
            if state.comparison.wipe_pane in self._other_panes
            else 0
        )

    @property
    def _other_panes(self) -> list[Pane]:
        return [pane for pane in self._state.comparison.panes if pane is not self.pane]

    def _on_wipe_pane_selected(self, index: int) -> None:
        self._state.comparison.set_wipe_pane(self._other_panes[index])

    def _build_layout(self) -> None:
        caption = QWidget(self)
        caption.setFixedHeight(CAPTION_HEIGHT)
        self._caption_layout = row = QHBoxLayout(caption)
        row.setSpacing(7)
        row.addWidget(self._number_label, 0, Qt.AlignmentFlag.AlignVCenter)
        row.addWidget(self.title_label, 1)
        row.addWidget(self.detail_label)
        row.addWidget(self.close_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(BORDER_WIDTH, BORDER_WIDTH, BORDER_WIDTH, BORDER_WIDTH)
        layout.setSpacing(0)
        layout.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
        layout.addWidget(caption)
        layout.addWidget(self.view, 1)
        self._error_frame.setObjectName("notice")
        self._error_frame.setCursor(Qt.CursorShape.ArrowCursor)
        self.error_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        error_layout = QVBoxLayout(self._error_frame)
        error_layout.addWidget(self.error_label)
        for button in (self.retry_button, self.download_button):
            error_layout.addWidget(button, 0, Qt.AlignmentFlag.AlignHCenter)

    def _centre_error_frame(self) -> None:
        if self.pane.error_message:
            width = min(self.fontMetrics().horizontalAdvance(self.pane.error_message) + 80, 380, self.view.width() - 16)
            self._error_frame.resize(width, self._error_frame.heightForWidth(width))
            self._error_frame.move(self.view.rect().center() - self._error_frame.rect().center())
