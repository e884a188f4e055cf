"""The playground's plots as panels of a figure."""

from collections.abc import Sequence
from functools import partial

from segstudio.core.text_format import format_count
from segstudio.engine.playground.algorithms import ALGORITHMS
from segstudio.gui.figures.plot_capture import capture_chart
from segstudio.gui.figures.sources import ContentLoader, PanelSource, create_chart_loader
from segstudio.gui.playground.panel import AlgorithmPanel
from segstudio.gui.playground.point_plot import PointPlot
from segstudio.gui.plots.chart import Chart
from segstudio.services.figures.captions import COUNT_PARAMETERS, format_parameter_values
from segstudio.services.figures.options import FigureOptions
from segstudio.services.figures.panels import Caption, PlotText


def create_figure_sources(
    panels: Sequence[AlgorithmPanel], data_set_title: str, options: FigureOptions
) -> list[PanelSource]:
    """Return a source for the point plot of each of `panels`, and then one for each of their small plots."""
    point_sources, detail_sources = [], []
    for index, panel in enumerate(panels):
        name = panel.algorithm_box.currentData()
        algorithm, result, detail_plot = ALGORITHMS[name], panel.result, panel.detail_stack.currentWidget()
        heading = f"{algorithm.title} on {data_set_title}"
        if result is None:
            point_sources.append(PanelSource(f"points {index}", heading, Caption(), None))
            continue
        peers = [other for other in panels if other.result and other.algorithm_box.currentData() == name]
        title_values = {
            key: value for key, value in panel.values.items() if any(peer.values[key] != value for peer in peers)
        }
        heading = ": ".join(filter(None, (heading, format_parameter_values(algorithm.parameters, title_values))))
        cluster_count, score, plot = result.clustering.cluster_count, result.adjusted_rand_index, panel.point_plot
        other_values = {
            key: value
            for key, value in panel.values.items()
            if key not in title_values and not (key in COUNT_PARAMETERS and value == cluster_count)
        }
        lines = (
            heading,
            ", ".join(filter(None, (format_count(cluster_count, "cluster"), plot.state_text))),
            f"Adjusted Rand index {score:z.2f}" if options.has_scores and score is not None and plot.is_final else "",
            format_parameter_values(algorithm.parameters, other_values) if options.has_parameters else "",
        )
        text, capture = "\n".join(filter(None, lines)), partial(_capture_points, plot, options.is_dark)
        point_sources.append(PanelSource(f"points {index}", heading, Caption(text), capture, text))
        assert isinstance(detail_plot, Chart)
        text = f"{detail_plot.accessibleName()}\n{heading}"
        capture = partial(create_chart_loader, detail_plot, options.is_dark)
        detail_sources.append(PanelSource(f"plot {index}", text.replace("\n", ": "), Caption(text), capture, text))
    return point_sources + detail_sources


def _capture_points(plot: PointPlot, is_dark: bool) -> ContentLoader:
    """Copy `plot` with equal units on both axes, and without its label, which the caption replaces."""
    content, rect = capture_chart(plot, is_dark), plot.plot_rect
    shapes = [shape for shape in content.shapes if not isinstance(shape, PlotText)]
    content = content._replace(shapes=shapes, aspect_ratio=rect.width() / rect.height())
    return lambda _: content
