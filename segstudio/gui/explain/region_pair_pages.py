"""The pages that explain why two adjacent regions were not merged."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.palette import convert_to_rgba
from segstudio.core.text_format import format_number
from segstudio.engine.explain.felzenszwalb import MergeCriterion, explain_merge_criterion
from segstudio.engine.explain.gestalt import MergeExplanation, explain_merge_predictions
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.gestalt.pair_features import CUES
from segstudio.engine.nn.network import sigmoid
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.bars import StackedBar, StackedBarChart
from segstudio.gui.plots.legend import LegendEntry
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import format_tooltip
from segstudio.gui.widgets.tables import KeyedTable

_REGION_COLOUR, _NEIGHBOUR_COLOUR = 0x22D3EE, 0xFF8A1F
_OVERLAY_COLOURS = np.array(
    [convert_to_rgba(0, 110), convert_to_rgba(_REGION_COLOUR, 70), convert_to_rgba(_NEIGHBOUR_COLOUR, 130)]
)
_MERGE_COLOUR, _SPLIT_COLOUR = "#5fcf8f", "#ff8f87"
_MAX_NEIGHBOURS = 200


class _PairPage(ExplainPage):
    """A table of the selected region's neighbours, and a bar chart for the pair with the current neighbour."""

    SELECTION_PROMPT = (
        "Click a region to see why it was kept apart from its neighbours. Shift+click a neighbour to choose it."
    )

    def __init__(self, state: AppState, value_title: str, bars: StackedBarChart) -> None:
        super().__init__(state)
        self.table = KeyedTable("Neighbours", "Choose a neighbour, or Shift+click it in the pane.", is_sortable=False)
        self.table.setFixedWidth(self.fontMetrics().horizontalAdvance(f"Neighbour{value_title}") + 46)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.bars = bars
        self._headings = ("Neighbour", value_title)
        self._pairs: dict[int, Any] = {}
        self.plot_layout.addWidget(self.table)
        self.plot_layout.addWidget(bars, 1)
        self.table.row_selected.connect(self._show_neighbour)

    @property
    def selected_labels(self) -> list[int]:
        """The labels of the last two selected regions: the region to explain, then any selected neighbour."""
        return self.state.comparison.data.get_selected_labels(self.run)[-2:].tolist()

    def get_query(self) -> Hashable:
        return self.run, self.selected_labels[0]

    def show_neighbours(self, pairs: Sequence[Any], values: Sequence[Any]) -> None:
        """Fill the table with the `neighbour` label of each of `pairs`, and the matching item of `values`."""
        self._pairs = {pair.neighbour: pair for pair in pairs[:_MAX_NEIGHBOURS]}
        rows = {label: (f"Region {label}", value) for label, value in zip(self._pairs, values, strict=False)}
        self.table.set_rows(self._headings, rows)

    def update_view(self) -> None:
        neighbour_label = next(
            label for label in (self.selected_labels[-1], self.table.current_key, *self._pairs) if label in self._pairs
        )
        self.table.set_current_key(neighbour_label)
        self._show_neighbour(neighbour_label)

    def show_pair(self, pair: Any) -> None:
        """Update the bars, the description and the pane's overlay for `pair`."""
        raise NotImplementedError

    def _show_neighbour(self, label: int) -> None:
        if self.explanation is not None:
            self.show_pair(self._pairs[label])


def _create_pair_overlay(labels: Ints, region_label: int, neighbour_label: int) -> Any:
    """Return an RGBA overlay of `labels` that tints `region_label` and `neighbour_label`, and dims the rest."""
    return _OVERLAY_COLOURS.take((labels == region_label) + np.uint8(2) * (labels == neighbour_label), axis=0)


def _require_neighbours(explanation: Any, neighbours: Sequence[Any]) -> Any:
    """Return `explanation`, or raise SegStudioError if `neighbours` is empty."""
    if not neighbours:
        raise SegStudioError("This region has no neighbour at the method's working size. Click another.")
    return explanation


class MergeRulePage(_PairPage):
    """Compares the minimum edge weight between two components with their Felzenszwalb merge thresholds."""

    TITLE = "Merge rule"
    HELP_TEXT = "The lightest edge between two neighbours, against the merge threshold of each."

    def __init__(self, state: AppState) -> None:
        help_text = "Two components merge only if the edge between them is lighter than Int(C) + k/|C| for both."
        super().__init__(state, "Edge", StackedBarChart("Merge rule", help_text))

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> MergeCriterion:
        criterion = explain_merge_criterion(working_result, query[1], context)
        return _require_neighbours(criterion, criterion.comparisons)

    def show_explanation(self) -> None:
        self.show_neighbours(
            self.explanation.comparisons, [format_number(pair.weight) for pair in self.explanation.comparisons]
        )

    def show_pair(self, pair: Any) -> None:
        region_stats, neighbour_stats = pair.components
        rows = [StackedBar("edge", [(pair.weight, "#b9c0cb", format_number(pair.weight))])] + [
            StackedBar(
                f"|C| = {stats.size:,}",
                [
                    (stats.internal_difference, internal_colour, f"Int {format_number(stats.internal_difference)}"),
                    (stats.threshold, threshold_colour, f"k/|C| {format_number(stats.threshold)}"),
                ],
            )
            for stats, internal_colour, threshold_colour in (
                (region_stats, "#22d3ee", "#b5f1fa"),
                (neighbour_stats, "#ff9d42", "#ffd9b3"),
            )
        ]
        merge_thresholds = [stats.internal_difference + stats.threshold for stats in pair.components]
        # Cap the axis: k/|C| is very large for a tiny component, and would make the other bars invisible.
        axis_cap = max(3 * pair.weight, *(1.2 * stats.internal_difference for stats in pair.components))
        axis_max = min(max(pair.weight, *merge_thresholds), axis_cap) or 1
        self.bars.legend = (
            LegendEntry("region", "#22d3ee", "square"),
            LegendEntry("neighbour", "#ff9d42", "square"),
            LegendEntry("k/|C| (pale)", "#b5f1fa", "square"),
            LegendEntry("lightest edge", theme.colours.text, "dashes"),
        )
        self.bars.show_rows(rows, Axis("edge weight", 0, 1.08 * axis_max), pair.weight)
        min_size_note = "\n\nThese are the components before small ones were absorbed." * (
            self.run.result.params.min_size > 1
        )
        stats, colour_name = (
            (region_stats, "blue") if merge_thresholds[0] <= merge_thresholds[1] else (neighbour_stats, "orange")
        )
        self.description_label.setText(
            f"The {colour_name} component accepts edges under Int + k/|C| = "
            f"{stats.internal_difference:.4g} + {self.explanation.scale:,.4g}/{stats.size:,} "
            f"= {min(merge_thresholds):.4g}. "
            f"The lightest edge between the two is {pair.weight:.4g}, so they stay apart.{min_size_note}"
        )
        self.state.view_state.set_explain_overlay(
            ExplainOverlay(
                _create_pair_overlay(self.explanation.components, region_stats.component, neighbour_stats.component),
                pair.endpoints + 0.5,
            )
        )


class CuesPage(_PairPage):
    """Shows the merge classifier's probability for two regions, and each cue's Shapley value."""

    TITLE = "Cues"
    HELP_TEXT = "The probability that two neighbours belong together, and the cues behind it."

    def __init__(self, state: AppState) -> None:
        super().__init__(
            state, "Together", StackedBarChart("Cues", "What each cue adds to the log-odds of belonging together.")
        )
        self.bars.setToolTip(format_tooltip("\n".join(f"{name}: {cue.description}" for name, cue in CUES.items())))

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> MergeExplanation:
        explanation = explain_merge_predictions(working_result, query[1], context)
        return _require_neighbours(explanation, explanation.pairs)

    def show_explanation(self) -> None:
        self.show_neighbours(
            self.explanation.pairs, [f"{pair.merge_probability:.0%}" for pair in self.explanation.pairs]
        )

    def show_pair(self, pair: Any) -> None:
        shapley_values = dict(zip(CUES, pair.shapley_values.tolist(), strict=True))
        label = self.selected_labels[0]
        axis_limit = 1.1 * max(np.abs(pair.shapley_values).max(), 1)
        rows = [
            StackedBar(name, [(value, _MERGE_COLOUR if value > 0 else _SPLIT_COLOUR, "")])
            for name, value in shapley_values.items()
        ]
        self.bars.show_rows(rows, Axis("apart  ←  log-odds  →  together", -axis_limit, axis_limit))
        self.description_label.setText(
            f"Regions {label} (blue) and {pair.neighbour} (orange) belong together with a probability of "
            f"{pair.merge_probability:.0%}. The tree joins them at height {pair.height:.2f}.\n\n"
            f"The bars show how each cue shifts that from the {sigmoid(self.explanation.baseline_logit):.0%} of a "
            "typical pair in this image."
        )
        self.state.view_state.set_explain_overlay(
            ExplainOverlay(_create_pair_overlay(self.explanation.labels, label, pair.neighbour), pair.position + 0.5)
        )
