"""The Results panel."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget

from segstudio.gui.results.agreement import AgreementPanel
from segstudio.gui.results.inspector import RegionInspector
from segstudio.gui.results.run_list import RunList
from segstudio.gui.results.scores import ScoresPanel
from segstudio.gui.state.app_state import AppState

_SCORES_HEIGHT = 521


class ResultsPanel(QSplitter):
    """The run list, above tabs for the selected region, scores and agreement."""

    def __init__(self, state: AppState) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False)
        self.run_list = RunList(state.comparison, state.notifier)
        self.inspector = RegionInspector(state)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        self.tabs.tabBar().setAccessibleName("Details")
        self.tabs.tabBar().setObjectName("details")
        self.scores_panel = ScoresPanel(state.image_state, state.comparison)
        self.agreement_panel = AgreementPanel(state.comparison, state.jobs, state.notifier)
        for panel, title, help_text in (
            (self.inspector, "Region", "The region that you clicked."),
            (self.scores_panel, "Scores", "Every run against the ground truth."),
            (self.agreement_panel, "Agreement", "How well the panes agree with each other."),
        ):
            self.tabs.setTabToolTip(self.tabs.addTab(panel, title), help_text)
        state.comparison.truth_changed.connect(lambda: self._show_scores() if state.comparison.truth else None)
        self.addWidget(self.run_list)
        self.addWidget(self.tabs)
        self.setStretchFactor(1, 1)
        self.setSizes([150, 500])
        self.setMinimumWidth(260)
        # Less than the pages' minimum size hints, so that the filmstrip fits on a short screen.
        self.tabs.setMinimumHeight(300)

    def _show_scores(self) -> None:
        """Show the Scores tab. It lists every run, so on a short screen it takes the space of the run list."""
        self.tabs.setCurrentWidget(self.scores_panel)
        if (missing_height := _SCORES_HEIGHT - self.sizes()[1]) > 0:
            self.setSizes([max(self.sizes()[0] - missing_height, 1), _SCORES_HEIGHT])
