"""The bar below the image, which is shown while the project has suggestions or a run."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QProgressBar, QPushButton, QSlider, QVBoxLayout

from segstudio.core.records import ImageKey
from segstudio.core.text_format import format_count
from segstudio.engine.masks.region_selection import describe_region
from segstudio.engine.suggestion.types import QualityEstimate
from segstudio.gui.annotate.suggestion.commands import SuggestionCommands
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import ElidedLabel, connect_action_button, create_label, format_tooltip, set_help_text

_SLIDER_STEP_COUNT = 100
_PROGRESS_INTERVAL_MS = 200
_BUTTON_TITLES = {
    "suggestion.stop": "Stop",
    "suggestion.reject_all": "Reject all",
    "suggestion.accept_all": "Accept all",
    "suggestion.accept_and_finish": "Accept, and next",
}


def describe_quality(quality: QualityEstimate) -> str:
    """Return the recall and the precision of `quality` in plain words."""
    if round(10 * quality.recall) == 0:
        return "finds almost none yet: label more images"
    return f"finds about {round(10 * quality.recall)} in 10; {round(10 * quality.precision)} in 10 are right"


class SuggestionBar(QFrame):
    """Shows the number of suggestions, their score threshold, the estimated quality and the progress of a run."""

    focus_requested = Signal()
    """The canvas should take the keyboard focus back from a control."""

    def __init__(
        self,
        suggestions: ShownSuggestions,
        commands: SuggestionCommands,
        project_controller: ProjectController,
        view_state: ViewState,
    ) -> None:
        super().__init__()
        self._suggestions, self._search, self._run_controller = suggestions, commands.search, commands.run_controller
        self._provider, self._view_state = commands.provider, view_state
        self._project_controller = project_controller
        self._retained_image_key: ImageKey | None = None
        self.setObjectName("suggestions")
        self.count_label = ElidedLabel(elide_mode=Qt.TextElideMode.ElideRight)
        self.detail_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self.progress_label = create_label(role="muted")
        self.progress_bar = set_help_text(
            QProgressBar(textVisible=False), "Suggest for all", "How many of the unfinished images are up to date."
        )
        self.score_label = create_label(role="muted")
        self.score_slider = set_help_text(
            QSlider(Qt.Orientation.Horizontal),
            "Minimum score",
            "Drag left for more suggestions, and right for fewer and surer ones.",
        )
        self.score_slider.setRange(1, _SLIDER_STEP_COUNT - 1)
        self.buttons = {action_id: QPushButton(title) for action_id, title in _BUTTON_TITLES.items()}
        self._build_layout()
        self._learning_timer = QTimer(self, interval=_PROGRESS_INTERVAL_MS)
        self._learning_timer.timeout.connect(self._update_progress)
        self.score_slider.valueChanged.connect(lambda value: suggestions.set_min_score(value / _SLIDER_STEP_COUNT))
        self.score_slider.sliderReleased.connect(self.focus_requested)
        for button in self.buttons.values():
            button.clicked.connect(self.focus_requested)
        for signal in (
            suggestions.changed,
            commands.search.changed,
            commands.run_controller.changed,
            project_controller.changed,
            view_state.mode_changed,
        ):
            signal.connect(self._update_controls)
        self._update_controls()

    def connect_buttons(self, registry: ActionRegistry) -> None:
        """Make each button trigger its action, once those are in `registry`."""
        for action_id, button in self.buttons.items():
            connect_action_button(button, registry[action_id])

    def add_button(self, button: QPushButton) -> None:
        """Add `button` at the right end of the bar. Its owner controls its visibility."""
        self._row.addWidget(button)

    def _build_layout(self) -> None:
        self._row = layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 3, 8, 3)
        stop_button, *decision_buttons = self.buttons.values()
        for upper, lower in (
            (self.count_label, self.detail_label),
            (self.progress_label, self.progress_bar),
            (self.score_label, self.score_slider),
        ):
            column = QVBoxLayout()
            column.setSpacing(0)
            upper.setFixedHeight(self.fontMetrics().lineSpacing() + 2)
            column.addWidget(upper)
            column.addWidget(lower, 1, Qt.AlignmentFlag.AlignVCenter)
            layout.addLayout(column, stretch=upper is self.count_label)
            if upper is self.progress_label:
                layout.addWidget(stop_button)
        self.progress_bar.setFixedWidth(110)
        self.score_slider.setFixedWidth(130)
        for button in decision_buttons:
            layout.addWidget(button)
        self.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 14)  # Keeps the canvas size constant.

    def _update_controls(self) -> None:
        suggestions, run_controller = self._suggestions, self._run_controller
        has_suggestions, progress = bool(suggestions.pending_records), run_controller.progress
        is_search, model = self._search.has_results, self._provider.model
        is_from_model = model is not None and all(item.model == model.name for item in suggestions.records[:1])
        quality = model.quality if model and is_from_model else None
        is_running = run_controller.is_active or progress is not None
        self._update_visibility(has_suggestions or is_search or is_running)
        hidden_count = len(suggestions.pending_records) - len(suggestions.records)
        count_text = format_count(len(suggestions.records), "suggestion")
        if is_search:
            count_text = self._search.describe_count()
        elif suggestions.hidden_class_count:
            count_text += f", and {suggestions.hidden_class_count:,} of hidden classes"
        elif not has_suggestions:
            count_text = "Suggesting…" if run_controller.is_displayed_image_due else "No suggestions here"
        elif hidden_count and not suggestions.records:
            count_text += f", and {hidden_count:,} with a lower score"
        self.count_label.setText(count_text)
        detail_text = "Click to accept, right-click to reject" if suggestions.records else "You can keep labelling"
        detail_help = detail_text
        if is_search:
            detail_text = detail_help = (
                "Reject a wrong one to improve the rest"
                if suggestions.records
                else "Label another example, and search again"
            )
        elif quality:
            detail_text = describe_quality(quality).capitalize()
            detail_help = (
                f"{detail_text}. Estimated at score 0.5, by leaving out each of "
                f"{format_count(quality.image_count, 'labelled image')} in turn."
            )
        if region := suggestions.searched_region:
            detail_text = f"Searched {describe_region(region)}"
            detail_help = f"{detail_text}, around the visible area. Earlier suggestions elsewhere remain."
        self.detail_label.setText(detail_text)
        self.detail_label.setToolTip(format_tooltip(detail_help))
        self.score_slider.setValue(round(suggestions.min_score * _SLIDER_STEP_COUNT))
        self.score_label.setText(f"Score from {suggestions.min_score:.2f}")
        stop_button, *decision_buttons = self.buttons.values()
        for widget in (self.score_label, self.score_slider, *decision_buttons):
            widget.setVisible(has_suggestions)
        # One visible area does not finish a slide.
        self.buttons["suggestion.accept_and_finish"].setVisible(has_suggestions and not suggestions.is_slide)
        stop_button.setVisible(is_running)
        self._update_progress()

    def _update_visibility(self, has_content: bool) -> None:
        """Show the bar if it `has_content` or any image has suggestions, and hide it only on another image.

        Each change of visibility rescales the image, which must not happen during a correction or between frames.
        """
        project, image_key = self._project_controller.project, self._project_controller.image_key
        is_annotating = self._view_state.is_annotating
        is_retained = image_key is not None and image_key == self._retained_image_key
        is_visible = is_annotating and bool(
            has_content or is_retained or (project and project.count_unaccepted_suggestions())
        )
        self._retained_image_key = image_key if is_visible else None
        self.setVisible(is_visible)

    def _update_progress(self) -> None:
        progress = self._run_controller.progress
        self.progress_label.setVisible(progress is not None or self._run_controller.is_active)
        self.progress_bar.setVisible(progress is not None)
        if progress and progress.is_learning:
            self.progress_label.setText("Learning…")
            self.progress_bar.setMaximum(100)
            self.progress_bar.setValue(round(100 * self._provider.learned_fraction))
            self._learning_timer.start()
            return
        self._learning_timer.stop()
        if progress:
            maximum = progress.total_count  # A maximum of 0 makes the bar indeterminate.
            text = f"{progress.done_count:,} of {maximum:,} images" if maximum else "This image…"
            self.progress_label.setText(text)
            self.progress_bar.setMaximum(maximum)
            self.progress_bar.setValue(progress.done_count)
        else:
            self.progress_label.setText("Keeps ahead of you" if self._provider.user_model else "Keeps learning")
