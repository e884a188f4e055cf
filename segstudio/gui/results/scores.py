"""Every run's scores against the ground truth."""

import os
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QSplitter, QStackedWidget, QVBoxLayout, QWidget

from segstudio.core.arrays import Table
from segstudio.core.text_format import format_count
from segstudio.engine.metrics.scores import METRICS
from segstudio.gui.plots.tradeoff import TradeoffPlot, TradeoffPoint
from segstudio.gui.results.score_table import ScoreTable
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.widgets.basic import ElidedLabel, create_icon_button, create_label, escape_menu_text, set_help_text
from segstudio.io.labels.reader import list_label_suffixes
from segstudio.services.compare.reference_recipes import ReferenceRecipe
from segstudio.services.runs.run import Run

_BUTTON_TEXT_WIDTH = 200


def _find_sibling_truth(image_path: Path) -> Path | None:
    """Return a label file that is named after `image_path` and in the same directory, or None."""
    endings = [
        ".mat",
        *(
            stem_suffix + suffix
            for stem_suffix in ("_labels", "_label", "_masks", "_mask")
            for suffix in list_label_suffixes()
        ),
    ]
    # Unlike Path.is_file, this does not raise on a name that has become too long.
    return next(filter(os.path.isfile, (image_path.with_name(image_path.stem + ending) for ending in endings)), None)


class ScoresPanel(QStackedWidget):
    """Shows the runs' scores as a table and a trade-off plot, or a prompt to load ground truth."""

    truth_requested = Signal()
    search_requested = Signal()

    def __init__(self, image_state: ImageState, comparison: ComparisonState) -> None:
        super().__init__()
        self._image_state, self._comparison = image_state, comparison
        self._content_key: object = None
        self._sibling_truth_path: Path | None = None
        self.heading = ElidedLabel("title")
        self.plot = TradeoffPlot()
        self.table = ScoreTable()
        self.addWidget(self._create_prompt_page())
        self.addWidget(self._create_scores_page())
        self.table.row_selected.connect(lambda run: comparison.activate_pane_showing(run))
        self.table.activated.connect(lambda: comparison.set_recipe(self.table.current_key.recipe))
        self.plot.run_clicked.connect(self._show_run)
        for signal in (comparison.changed, comparison.measurements_changed):
            signal.connect(self._update_scores)
        image_state.image_changed.connect(self._offer_sibling_truth)

    def showEvent(self, event: QShowEvent) -> None:
        self._offer_sibling_truth()
        self._update_scores()

    def create_table(self) -> Table:
        """Return the listed runs in their displayed order, with their region counts and every score."""
        runs, truth = self.table.row_keys, self._comparison.truth
        assert truth is not None
        return {
            "run": np.array([run.title for run in runs], object),
            "truth": np.full(len(runs), truth.name, object),
            "regions": np.array([run.result.count for run in runs]),
            **{name: np.array([truth.run_scores[run].values[name] for run in runs]) for name in METRICS},
        }

    def _offer_sibling_truth(self) -> None:
        """Offer to load a label file next to the image. It is not loaded unasked, as it may be an exported result."""
        image = self._image_state.image
        self._sibling_truth_path = (
            _find_sibling_truth(image.path) if image and image.path and self.isVisible() else None
        )
        self.load_sibling_button.setVisible(self._sibling_truth_path is not None)
        if self._sibling_truth_path:
            name = self.fontMetrics().elidedText(
                self._sibling_truth_path.name, Qt.TextElideMode.ElideMiddle, _BUTTON_TEXT_WIDTH
            )
            self.load_sibling_button.setText(escape_menu_text(f"Load {name}"))

    def _create_prompt_page(self) -> QWidget:
        prompt_label = create_label(
            "Load this image's ground truth to score and rank the runs: a label image, a colour-coded mask or a "
            "BSDS .mat file.",
            "muted",
            wrap=True,
        )
        prompt_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.load_button = set_help_text(
            QPushButton("Load ground truth…"), "Load ground truth", "Choose the file ({file.load_truth})."
        )
        self.load_button.clicked.connect(self.truth_requested)
        self.load_sibling_button = set_help_text(
            QPushButton(), "Load the file beside the image", "It is named after this image."
        )
        self.load_sibling_button.hide()
        self.load_sibling_button.clicked.connect(
            lambda: self._comparison.load_truth(self._sibling_truth_path) if self._sibling_truth_path else None
        )
        layout = QVBoxLayout(page := QWidget())
        layout.setContentsMargins(24, 12, 24, 12)
        layout.addStretch()
        layout.addWidget(prompt_label)
        layout.addWidget(self.load_sibling_button, 0, Qt.AlignmentFlag.AlignHCenter)
        layout.addWidget(self.load_button, 0, Qt.AlignmentFlag.AlignHCenter)
        layout.addStretch()
        return page

    def _create_scores_page(self) -> QWidget:
        self.search_button = set_help_text(
            QPushButton("Find best…"), "Find the best settings", "Search methods and parameters against the truth."
        )
        self.search_button.setProperty("role", "small")
        self.search_button.clicked.connect(self.search_requested)
        self.save_button = create_icon_button("export", "Save scores", "Save every score of these runs as CSV.")
        remove_button = create_icon_button("close", "Remove the ground truth", "Stop scoring against this file.")
        remove_button.clicked.connect(lambda: self._comparison.set_truth(None))
        header_layout = QHBoxLayout()
        header_layout.setContentsMargins(12, 8, 6, 0)
        header_layout.setSpacing(2)
        header_layout.addWidget(self.heading, 1)
        header_layout.addWidget(remove_button)
        header_layout.addWidget(self.save_button)
        header_layout.addWidget(self.search_button)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        table_layout = QVBoxLayout(table_container := QWidget())
        table_layout.setContentsMargins(0, 0, 0, 0)
        table_layout.setSpacing(0)
        table_layout.addWidget(self.table)
        table_layout.addWidget(self.table.column_scroll_bar)
        splitter.addWidget(table_container)
        plot_layout = QVBoxLayout(plot_container := QWidget())
        plot_layout.setContentsMargins(6, 6, 4, 4)
        plot_layout.addWidget(self.plot)
        splitter.addWidget(plot_container)
        splitter.setSizes([200, 220])
        layout = QVBoxLayout(page := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(header_layout)
        layout.addWidget(splitter, 1)
        return page

    def _update_scores(self) -> None:
        comparison, truth = self._comparison.data, self._comparison.truth
        if truth and self.currentIndex() == 0 and (self.load_button.hasFocus() or self.load_sibling_button.hasFocus()):
            self.setCurrentIndex(1)
            self.table.setFocus()  # Qt would move the focus to the button that removes the ground truth.
        self.setCurrentIndex(1 if truth else 0)
        self.load_button.setEnabled(self._image_state.image is not None)
        runs = [run for run in comparison.runs if truth and run in truth.run_scores and self.isVisible()]
        points = [
            TradeoffPoint(
                run, truth.run_scores[run], comparison.format_pane_numbers(run), run is self._comparison.active_pane.run
            )
            for run in runs
            if truth and not isinstance(run.recipe, ReferenceRecipe)  # It would be scored against itself.
        ]
        if truth:
            reference_text = (
                f" ({format_count(len(truth.references), 'reference')})" if len(truth.references) > 1 else ""
            )
            self.heading.short_text = truth.name
            self.heading.setText(truth.name + reference_text)
        if (
            content_key := (truth, [(point.run, point.pane_numbers, point.run.title) for point in points])
        ) != self._content_key:
            self._content_key = content_key
            self.table.show_points(points)
        # Keep the scroll position, so that the best runs stay visible even if the active run is far below them.
        scroll_position = self.table.verticalScrollBar().value()
        self.table.set_current_key(self._comparison.active_pane.run)
        self.table.verticalScrollBar().setValue(scroll_position)
        self.plot.show_entries(points)

    def _show_run(self, run: Run, region_count: int | None) -> None:
        """Show `run` in a pane, with its merge tree cut at `region_count` if that is given."""
        if region_count:
            # Prefer a pane that already shows this merge tree, starting with the active pane.
            panes = [
                pane
                for pane in (self._comparison.active_pane, *self._comparison.panes)
                if pane.run and pane.run.result.tree is run.result.tree
            ]
            self._comparison.activate_pane(panes[0] if panes else self._comparison.active_pane)
            self._comparison.set_recipe(run.create_cut_recipe(region_count))
        elif not self._comparison.activate_pane_showing(run):
            self._comparison.set_recipe(run.recipe)
