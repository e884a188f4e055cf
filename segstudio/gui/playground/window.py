"""The playground's window, which owns the points and their undo history."""

from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from segstudio.core.errors import SegStudioError, create_unknown_name_error
from segstudio.engine.playground.point_sets import DATA_SETS, PointSet, create_point_set
from segstudio.gui.figures.sources import PanelSource
from segstudio.gui.playground.figure_sources import create_figure_sources
from segstudio.gui.playground.panel import AlgorithmPanel
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.widgets.basic import ElidedLabel, create_label, format_tooltip, set_help_text
from segstudio.services.figures.options import FigureOptions

_DEFAULT_SIZE = QSize(1120, 800)
_MAX_UNDO_STEPS = 200
_HINT = "Click or drag to add points. Right-click a point to remove it, or elsewhere to copy or export."
# By preset: the algorithm and the overrides of the left panel, then those of the right panel.
_PRESETS: dict[str, tuple[tuple[str, dict[str, str]], ...]] = {
    "kmeans": (("kmeans", {}), ("spectral", {})),
    "meanshift": (("meanshift", {}), ("kmeans", {})),
    "agglomerative": (("agglomerative", {"linkage": "single"}), ("agglomerative", {"linkage": "complete"})),
    "felzenszwalb": (("felzenszwalb", {}), ("agglomerative", {"linkage": "single"})),
    "spectral": (("spectral", {}), ("kmeans", {})),
    "ncut": (("ncut", {}), ("ncut", {"criterion": "mincut"})),
    "mincut": (("ncut", {"criterion": "mincut"}), ("ncut", {})),
}


class PlaygroundWindow(QWidget):
    """A choice of data sets above two panels, each of which clusters the same points."""

    def __init__(self, jobs: JobRunner, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("Playground")
        self.point_set = create_point_set("empty")
        self._data_set_name = "empty"
        self._seed = 0
        self._history: deque[tuple[str, PointSet]] = deque(maxlen=_MAX_UNDO_STEPS)
        self.data_set_box = set_help_text(QComboBox(), "Points", "The data set that both algorithms cluster.")
        for index, (name, data_set) in enumerate(DATA_SETS.items()):
            self.data_set_box.addItem(data_set.title, name)
            self.data_set_box.setItemData(index, format_tooltip(data_set.description), Qt.ItemDataRole.ToolTipRole)
        self.data_set_box.activated.connect(lambda: self._load_data_set(self.data_set_box.currentData()))
        self.sample_button = _create_button("New sample", "Generate the data set with other noise.", self._resample)
        self.undo_button = _create_button("Undo", "Undo the last change to the points.", self._undo_edit)
        self.clear_button = _create_button("Clear", "Remove all points.", lambda: self._load_data_set("empty"))
        self.figure_button = set_help_text(
            QPushButton("Figure…"), "Figure", "Export the plots as a figure for a slide or a paper."
        )
        self.message_label = ElidedLabel()
        self.panels = AlgorithmPanel(jobs), AlgorithmPanel(jobs)
        QShortcut(QKeySequence.StandardKey.Undo, self, self._undo_edit)
        QShortcut(QKeySequence.StandardKey.Close, self, self.close)

        bar, columns = QHBoxLayout(), QHBoxLayout()
        for widget in (
            create_label("Points"),
            self.data_set_box,
            self.sample_button,
            self.undo_button,
            self.clear_button,
            self.figure_button,
        ):
            bar.addWidget(widget)
        bar.addSpacing(8)
        bar.addWidget(self.message_label, 1)
        columns.setSpacing(24)
        for panel in self.panels:
            columns.addWidget(panel, 1)
            panel.point_plot.point_added.connect(self._add_point)
            panel.point_plot.point_removed.connect(self._remove_point)
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        layout.addLayout(bar)
        layout.addLayout(columns, 1)
        self.resize(self.screen().availableSize().shrunkBy(layout.contentsMargins() * 3).boundedTo(_DEFAULT_SIZE))
        self.show_preset("blobs", "kmeans")
        self._history.clear()
        self.undo_button.setEnabled(False)

    def show_preset(self, data_set: str, algorithm: str) -> None:
        """Show `algorithm`, a key of `_PRESETS`, beside a contrasting one. Undo restores the previous points."""
        if algorithm not in _PRESETS:
            raise create_unknown_name_error("playground algorithm", algorithm, _PRESETS)
        self._seed = 0
        self._load_data_set(data_set)
        for panel, (name, overrides) in zip(self.panels, _PRESETS[algorithm], strict=True):
            panel.set_algorithm(name, overrides)

    def list_figure_sources(self, options: FigureOptions) -> list[PanelSource]:
        """Return the plots for the Figure dialog, with default captions as `options` specifies."""
        data_set_title = DATA_SETS[self._data_set_name].title if self.point_set.groups.any() else "drawn points"
        return create_figure_sources(self.panels, data_set_title, options)

    def _load_data_set(self, name: str) -> None:
        point_set = create_point_set(name, self._seed)
        self._record_undo_step()
        self._show_points(name, point_set)

    def _resample(self) -> None:
        self._seed += 1
        self._load_data_set(self._data_set_name)

    def _add_point(self, x: float, y: float, is_stroke_start: bool) -> None:
        try:
            point_set = self.point_set.add_point(x, y)
        except SegStudioError as error:
            self.message_label.setText(str(error))
            return
        if is_stroke_start:
            self._record_undo_step()
        self._show_points(self._data_set_name, point_set)

    def _remove_point(self, index: int) -> None:
        self._record_undo_step()
        self._show_points(self._data_set_name, self.point_set.remove_point(index))

    def _record_undo_step(self) -> None:
        self._history.append((self._data_set_name, self.point_set))

    def _undo_edit(self) -> None:
        if self._history:
            self._show_points(*self._history.pop())

    def _show_points(self, data_set_name: str, point_set: PointSet) -> None:
        """Show `point_set`. Another data set also sets the default cluster count to its number of groups."""
        if data_set_name != self._data_set_name and point_set.groups.any():
            for panel in self.panels:
                panel.default_cluster_count = int(point_set.groups.max())
        self._data_set_name, self.point_set = data_set_name, point_set
        self.data_set_box.setCurrentIndex(self.data_set_box.findData(data_set_name))
        self.sample_button.setEnabled(data_set_name != "empty")
        self.undo_button.setEnabled(bool(self._history))
        self.clear_button.setEnabled(len(point_set.points) > 0)
        self.message_label.setText(_HINT)
        for panel in self.panels:
            panel.set_points(point_set)


def _create_button(title: str, help_text: str, on_click: Callable[[], None]) -> QPushButton:
    button = set_help_text(QPushButton(title), title, help_text)
    button.clicked.connect(lambda: on_click())
    return button
