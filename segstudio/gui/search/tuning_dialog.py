"""The dialog that searches for the best method and parameters against ground truth."""

from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from segstudio.core.errors import SegStudioError
from segstudio.engine.metrics.scores import METRICS
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import NumberBox, create_label, set_help_text, set_role
from segstudio.gui.widgets.dialogs import show_directory_dialog
from segstudio.gui.widgets.tables import KeyedTable
from segstudio.services.fitting.labelled_samples import find_labelled_samples
from segstudio.services.fitting.tuning import (
    DEFAULT_TIME_LIMIT_SECONDS,
    OBJECTIVES,
    TIME_LIMIT_SECONDS,
    MethodRanking,
    ParameterSearch,
    TuningImage,
    load_tuning_images,
)
from segstudio.services.runs.recipe import Recipe

_POLL_INTERVAL_MS = 200
_READY_MESSAGE = "Press Search, and the ranking fills in as it goes."
_NO_TRUTH_MESSAGE = "To search on the open image alone, first give it ground truth: File > Load ground truth."


class TuningDialog(QDialog):
    """Runs a parameter search. It is modeless, so that any ranked recipe can be viewed in the main window."""

    def __init__(
        self,
        comparison: ComparisonState,
        jobs: JobRunner,
        notifier: Notifier,
        file_commands: FileCommands,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._comparison, self._jobs, self._notifier = comparison, jobs, notifier
        self._file_commands = file_commands
        self.search: ParameterSearch | None = None
        self._rankings: list[MethodRanking] = []
        self.setWindowTitle("Find the best settings")
        self.resize(760, 520)
        self.scope_box = set_help_text(QComboBox(), "Search on", "The best settings for one image may not suit others.")
        self.scope_box.addItems(["This image, with its ground truth", "A folder of images"])
        self.images_field = set_help_text(QLineEdit(), "Images", "The folder of images.")
        self.truth_field = set_help_text(
            QLineEdit(placeholderText="Your annotation, or labels beside the images"),
            "Truth",
            "The folder of ground truth labels.",
        )
        self.objective_box = set_help_text(
            QComboBox(), "Score", "What to optimise. Object F1 suits cells and other separate objects."
        )
        for name in OBJECTIVES:
            self.objective_box.addItem(METRICS[name].title, name)
        self.time_limit_box = set_help_text(
            NumberBox(decimals=0, minimum=1, maximum=TIME_LIMIT_SECONDS.high), "Time", "How long to search."
        )
        self.time_limit_box.setSuffix(" s")
        self.time_limit_box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
        self.time_limit_box.setValue(DEFAULT_TIME_LIMIT_SECONDS)
        self.start_button = set_help_text(
            QPushButton("Search", default=True), "Search", "Start, or stop and keep the ranking so far."
        )
        self.progress_bar = set_help_text(
            QProgressBar(maximum=100, textVisible=False), "Progress", "How much of the time is used."
        )
        self.message_label = create_label(role="muted", wrap=True)
        self.table = KeyedTable("Ranking", "Each method's best recipe. Double-click one to show it.", is_sortable=False)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.show_recipe_button = set_help_text(
            QPushButton("Show in the active &pane"), "Show in pane", "Run the chosen recipe on this image."
        )
        self.save_button = set_help_text(
            QPushButton("Save &recipe…"), "Save recipe", "Write the chosen recipe as a TOML file."
        )
        self._build_layout()
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._update_controls)
        self.scope_box.currentIndexChanged.connect(self._update_controls)
        self.start_button.clicked.connect(self._toggle_search)
        self.table.activated.connect(self.show_recipe_button.click)
        self.show_recipe_button.clicked.connect(lambda: comparison.set_recipe(self._selected_ranking.recipe))
        self.save_button.clicked.connect(self._save_recipe)
        self.finished.connect(lambda: jobs.cancel_job(self))

    def show_and_activate(self) -> None:
        """Show and activate the dialog, resetting the scope unless it already has a ranking."""
        if not self._rankings:
            self.scope_box.setCurrentIndex(0 if self._comparison.truth else 1)
            self.images_field.setText(self.images_field.text() or str(self._file_commands.get_directory()))
            self._show_message(_READY_MESSAGE if self._comparison.truth else _NO_TRUTH_MESSAGE, "muted")
        self._update_controls()
        self.show()
        self.activateWindow()

    @property
    def _selected_ranking(self) -> MethodRanking:
        """The ranking of the selected row, or the best one if no row is selected."""
        return next(
            (ranking for ranking in self._rankings if ranking.recipe.method_name == self.table.current_key),
            self._rankings[0],
        )

    def _build_layout(self) -> None:
        self._form = form = QFormLayout()
        form.setHorizontalSpacing(14)
        form.addRow("Search &on", self.scope_box)
        for title, field in (("Images", self.images_field), ("Truth", self.truth_field)):
            browse_button = set_help_text(
                QPushButton("Browse…", autoDefault=False), f"Browse for {title.lower()}", "Choose the folder."
            )
            browse_button.clicked.connect(
                lambda _=False, field=field: show_directory_dialog(
                    self, field.accessibleName(), field.text(), lambda path: field.setText(str(path))
                )
            )
            form.addRow(title, _create_row_layout(field, browse_button))
        form.addRow(
            "Score",
            _create_row_layout(self.objective_box, create_label("for at most"), self.time_limit_box, self.start_button),
        )
        close_button = set_help_text(QPushButton("Close"), "Close", "Stop any search, and close.")
        close_button.clicked.connect(self.reject)
        for button in (self.show_recipe_button, self.save_button, close_button):
            button.setAutoDefault(False)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 18, 20, 16)
        layout.setSpacing(10)
        layout.addWidget(
            create_label(
                "Tries every method, varies the parameters of the best, and ranks them against the truth.",
                "muted",
                wrap=True,
            )
        )
        layout.addLayout(form)
        layout.addWidget(self.progress_bar)
        layout.addWidget(self.table, 1)
        layout.addWidget(self.message_label)
        layout.addLayout(_create_row_layout(QWidget(), self.show_recipe_button, self.save_button, close_button))

    def _toggle_search(self) -> None:
        truth = self._comparison.truth
        if self._jobs.find_job(self):
            self._jobs.cancel_job(self)
        elif self.scope_box.currentIndex() == 0 and truth is None:
            self._show_error(
                SegStudioError("This image has no ground truth. Load it from the File menu, or choose a folder.")
            )
        elif self.scope_box.currentIndex() == 1 and not self.images_field.text().strip():
            self._show_error(SegStudioError("Choose the folder of images."))
        else:
            self._start_search(
                [TuningImage(truth.image, truth.references)] if truth and self.scope_box.currentIndex() == 0 else None
            )
        self._update_controls()

    def _start_search(self, tuning_images: list[TuningImage] | None) -> None:
        """Start a search on `tuning_images`, or on the directories in the form if `tuning_images` is None."""
        image_directory, truth_directory = (
            Path(text).expanduser() if (text := field.text().strip()) else None
            for field in (self.images_field, self.truth_field)
        )
        active_recipe = self._comparison.active_pane.recipe
        time_limit_seconds = self.time_limit_box.value()
        model = active_recipe.overrides.get("model") if active_recipe.method_name in METHODS else None
        plugin_names = (
            [active_recipe.method_name] if active_recipe.method.is_plugin and not active_recipe.placeholder else []
        )
        start_recipes = [Recipe.from_defaults(name, model) for name in (*METHODS, *plugin_names)]
        self.search = search = ParameterSearch([], start_recipes, self.objective_box.currentData())

        def run_search(context: RunContext) -> None:
            search.tuning_images = tuning_images or load_tuning_images(
                find_labelled_samples(image_directory or Path(), truth_directory)[0], context
            )
            search.run(time_limit_seconds, context)

        self._show_message("", "muted")
        self._jobs.submit_job(self, "Searching", run_search, lambda _: self._update_controls(), self._show_error)
        self._poll_timer.start()

    def _update_controls(self) -> None:
        job = self._jobs.find_job(self)
        for row in (1, 2):
            self._form.setRowVisible(row, self.scope_box.currentIndex() == 1)
        self.start_button.setText("Stop" if job else "Search")
        self.progress_bar.setValue(round(100 * job.progress) if job else 0)
        if not job:
            self._poll_timer.stop()
        if self.search and self.search.rankings != self._rankings:
            self._show_ranking(self.search)
        for button in (self.show_recipe_button, self.save_button):
            button.setEnabled(bool(self._rankings))

    def _show_ranking(self, search: ParameterSearch) -> None:
        """Fill the table from `search`. If the best method was selected, select the new best method."""
        best_method = self._rankings[0].recipe.method_name if self._rankings else None
        selected_method, self._rankings = self.table.current_key, search.rankings
        rows = {
            ranking.recipe.method_name: (
                ranking.score,
                ranking.default_score,
                round(ranking.mean_region_count),
                ranking.trial_count,
                ranking.recipe.title,
            )
            for ranking in self._rankings
        }
        self.table.set_rows((METRICS[search.objective].title, "At defaults", "Regions", "Tried", "Recipe"), rows)
        self.table.setColumnWidth(4, 60)  # The last column stretches to fill the remaining width.
        self.table.set_current_key(
            selected_method if selected_method in rows and selected_method != best_method else next(iter(rows), None)
        )
        untried_text = f" Not yet tried: {', '.join(search.untried_methods)}." if search.untried_methods else ""
        self._show_message(search.summary + untried_text if rows else "", "muted")

    def _save_recipe(self) -> None:
        is_best = self.search and self._selected_ranking is self._rankings[0]
        self._file_commands.save_recipe(
            self._selected_ranking.recipe, self.search.summary if self.search and is_best else "", self
        )

    def _show_error(self, error: Exception) -> None:
        self._update_controls()
        self._show_message(str(error), "problem")
        if not isinstance(error, SegStudioError):
            self._notifier.show_error(error)

    def _show_message(self, text: str, role: str) -> None:
        self.message_label.setText(text)
        set_role(self.message_label, role)


def _create_row_layout(stretched_widget: QWidget, *widgets: QWidget) -> QHBoxLayout:
    """Return a horizontal layout of the widgets, in which only `stretched_widget` expands."""
    row = QHBoxLayout()
    row.setSpacing(8)
    row.addWidget(stretched_widget, 1)
    for widget in widgets:
        row.addWidget(widget)
    return row
