"""One algorithm of the playground: its form, its plots and the job that runs it."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QStackedWidget, QVBoxLayout, QWidget

from segstudio.core.palette import get_distinct_colours
from segstudio.core.parameters import Choice, Number, Parameter
from segstudio.core.text_format import format_count
from segstudio.engine.playground.algorithms import ALGORITHMS, PlaygroundResult, resolve_values, run_algorithm
from segstudio.engine.playground.point_sets import PointSet, create_point_set
from segstudio.gui.parameters.fields import NumberField, ParameterField, create_parameter_field
from segstudio.gui.playground.detail_plots import ClusterSizePlot, EmbeddingPlot, InertiaPlot
from segstudio.gui.playground.point_plot import PointPlot
from segstudio.gui.plots.dendrogram import DendrogramPlot, create_height_axis
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.widgets.basic import ElidedLabel, set_help_text
from segstudio.services.figures.captions import COUNT_PARAMETERS

_FORM_WIDTH = 230
_ITERATION = Parameter(
    "iteration",
    0,
    Number(0, 1000, is_integer=True),
    "Iteration",
    "The step of Lloyd's algorithm to show. At 0, the centres are those that k-means++ chose.",
)


class AlgorithmPanel(QWidget):
    """The points in the colours of one algorithm, above its parameters and a plot of its intermediate result."""

    changed = Signal()
    """The plots show another result or iteration."""

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__()
        self.default_cluster_count = 3
        self.result: PlaygroundResult | None = None
        self.values: Mapping[str, Any] = {}
        """The parameter values of `result`."""
        self.fields: dict[str, ParameterField] = {}
        self._jobs = jobs
        self._point_set = create_point_set("empty")
        self._overrides: dict[str, Any] = {}
        self.algorithm_box = set_help_text(QComboBox(), "Algorithm", "The method whose code clusters the points.")
        for name, algorithm in ALGORITHMS.items():
            self.algorithm_box.addItem(algorithm.title, name)
        self.algorithm_box.activated.connect(lambda: self.set_algorithm(self.algorithm_box.currentData(), {}))
        self.summary_label = ElidedLabel()
        self.point_plot = PointPlot()
        self.iteration_field = NumberField(_ITERATION, Number(0, 1000, is_integer=True))
        self.iteration_field.value_edited.connect(lambda _, iteration: self._show_iteration(iteration))
        self.inertia_plot, self.embedding_plot, self.size_plot = InertiaPlot(), EmbeddingPlot(), ClusterSizePlot()
        self.dendrogram_plot = DendrogramPlot("Drag the dashed line to cut.")
        self.dendrogram_plot.cut_requested.connect(self._cut_tree)
        self.detail_stack = QStackedWidget()
        for plot in (self.size_plot, self.inertia_plot, self.embedding_plot, self.dendrogram_plot):
            self.detail_stack.addWidget(plot)

        header, footer = QHBoxLayout(), QHBoxLayout()
        header.addWidget(self.algorithm_box)
        header.addWidget(self.summary_label, 1)
        self._form_layout = QVBoxLayout(form := QWidget())
        self._form_layout.setContentsMargins(0, 0, 0, 0)
        self._form_layout.setSpacing(2)
        self._form_layout.addWidget(self.iteration_field)
        self._form_layout.addStretch()
        # A fixed size keeps the two point plots equal, whichever forms they have.
        form.setFixedSize(_FORM_WIDTH, 4 * self.iteration_field.sizeHint().height() + 8)
        footer.setSpacing(12)
        footer.addWidget(form)
        footer.addWidget(self.detail_stack, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(header)
        layout.addWidget(self.point_plot, 2)
        layout.addLayout(footer, 1)

    def set_algorithm(self, name: str, overrides: Mapping[str, Any]) -> None:
        """Show the form of the algorithm `name`, and run it with `overrides`."""
        self.algorithm_box.setCurrentIndex(self.algorithm_box.findData(name))
        self._overrides = dict(overrides)
        for field in self.fields.values():
            field.hide()
            field.deleteLater()
        self.fields = {key: create_parameter_field(parameter) for key, parameter in ALGORITHMS[name].parameters.items()}
        for index, field in enumerate(self.fields.values()):
            field.value_edited.connect(self._set_value)
            self._form_layout.insertWidget(index, field)
        self._update_tab_order()
        self.iteration_field.setVisible(name == "kmeans")
        self.result = None
        self.point_plot.show_result(None, "")
        self.summary_label.setText("Computing…")
        self._submit_job()

    def set_points(self, point_set: PointSet) -> None:
        """Show `point_set` at once, and cluster it in the background."""
        self._point_set = point_set
        self.point_plot.show_points(point_set)
        self._submit_job()

    def _update_tab_order(self) -> None:
        """Move the new fields, which Qt appends to the window's focus chain, to just after the point plot."""
        options = Qt.FindChildOption.FindDirectChildrenOnly
        editors = [child for field in self.fields.values() for child in field.findChildren(QWidget, options=options)]
        editors = [editor for editor in editors if editor.focusPolicy() & Qt.FocusPolicy.TabFocus]
        for first, second in pairwise([self.point_plot, *editors]):
            QWidget.setTabOrder(first, second)

    def _set_value(self, name: str, value: Any) -> None:
        """Override the parameter `name` with `value`, or restore its default if `value` is None."""
        self._overrides[name] = value
        self._submit_job()

    def _cut_tree(self, cluster_count: int) -> None:
        if (field := self.fields.get("regions")) and isinstance(kind := field.parameter.kind, Number):
            self._set_value("regions", kind.round_to_valid(cluster_count))

    def _submit_job(self) -> None:
        """Show the current values in the form, and replace any running job with one for them."""
        name = self.algorithm_box.currentData()
        overrides = {key: value for key, value in self._overrides.items() if value is not None}
        counts = {key: self.default_cluster_count for key in COUNT_PARAMETERS if key in self.fields}
        values = resolve_values(name, counts | overrides)
        for key, field in self.fields.items():
            field.show_value(values[key], key in overrides)
        self._jobs.submit_job(
            self,
            "",
            partial(run_algorithm, name, self._point_set, values),
            partial(self._show_result, name, values),
            self._show_error,
            survives_image_change=True,
        )

    def _show_error(self, error: Exception) -> None:
        self.result = None
        self.point_plot.show_result(None, "")
        self.summary_label.setText(f"Clustering failed: {error}")

    def _show_result(self, name: str, values: Mapping[str, Any], result: PlaygroundResult) -> None:
        previous_dendrogram = self.result and self.result.clustering.dendrogram
        self.result, self.values, clustering = result, values, result.clustering
        self.summary_label.setText(_format_summary(result))
        self.point_plot.show_result(result, _format_caption(name, values))
        self.iteration_field.setEnabled(len(clustering.iterations) > 1)
        if clustering.iterations:
            self.inertia_plot.show_inertias([iteration.inertia for iteration in clustering.iterations])
            self.detail_stack.setCurrentWidget(self.inertia_plot)
            self._show_iteration(None)
        elif dendrogram := clustering.dendrogram:
            leaf_labels = clustering.labels[np.argsort(dendrogram.leaf_lookup[1:])]
            # Showing a tree resets the zoom, which a moved cut must keep.
            if not (
                previous_dendrogram
                and all(
                    np.array_equal(getattr(previous_dendrogram, name), getattr(dendrogram, name))
                    for name in ("children", "heights")
                )
            ):
                self.dendrogram_plot.show_tree(dendrogram, create_height_axis(dendrogram.tree.heights, False))
            self.dendrogram_plot.show_cut(clustering.cluster_count, get_distinct_colours(leaf_labels - 1))
            self.detail_stack.setCurrentWidget(self.dendrogram_plot)
        elif clustering.embedding is not None:
            self.embedding_plot.show_embedding(clustering.embedding, clustering.labels)
            self.detail_stack.setCurrentWidget(self.embedding_plot)
        else:
            self.size_plot.show_labels(clustering.labels)
            self.detail_stack.setCurrentWidget(self.size_plot)
        self.changed.emit()

    def _show_iteration(self, iteration: float | None) -> None:
        """Show the k-means `iteration`, or the last one if it is None or beyond the last."""
        if self.result and (iterations := self.result.clustering.iterations):
            last_index = len(iterations) - 1
            index = last_index if iteration is None else min(int(iteration), last_index)
            self.iteration_field.set_slider_maximum(last_index)
            self.iteration_field.show_value(index, index != last_index)
            self.point_plot.show_iteration(index)
            self.inertia_plot.show_iteration(index)
            self.changed.emit()


def _format_caption(name: str, values: Mapping[str, Any]) -> str:
    """Return the title of the algorithm `name` with its selected options, such as "Spectral (Laplacian: symmetric)"."""
    algorithm = ALGORITHMS[name]
    options = [
        f" ({parameter.label}: {values[key].replace('_', ' ')})"
        for key, parameter in algorithm.parameters.items()
        if isinstance(parameter.kind, Choice)
    ]
    return algorithm.title + "".join(options)


def _format_summary(result: PlaygroundResult) -> str:
    point_count = len(result.point_set.points)
    if not point_count:
        return "No points. Click in the plot to add some."
    text = f"{format_count(point_count, 'point')} in {format_count(result.clustering.cluster_count, 'cluster')}"
    score = result.adjusted_rand_index
    return text if score is None else f"{text} · adjusted Rand index {score:z.2f}"
