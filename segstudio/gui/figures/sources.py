"""Listing what the window can put in a figure: the original, the panes, the references and the open plots."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import SignalInstance
from PySide6.QtWidgets import QDockWidget, QWidget

from segstudio.engine.rendering.overlay import OverlayStyle, ViewMode
from segstudio.engine.rendering.render import RenderOptions
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.figures.plot_capture import capture_chart, capture_thumbnail
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.thumbnail_row import ThumbnailRow
from segstudio.gui.state.app_state import AppState
from segstudio.services.compare.comparison import Pane
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.compare.reference_recipes import ReferenceRecipe
from segstudio.services.figures.captions import build_captions
from segstudio.services.figures.options import FigureOptions
from segstudio.services.figures.panels import Caption, ImageContent, PanelContent
from segstudio.services.figures.references import create_reference_content
from segstudio.services.runs.run import Run

_REFERENCE_VIEWS = (ViewMode.OUTLINES, ViewMode.MEAN, ViewMode.COLOURS)

type ContentLoader = Callable[[RunContext], PanelContent]
"""A function for a worker thread."""
type Capture = Callable[[], ContentLoader]


class PanelSource(NamedTuple):
    """Something that the user can include in a figure."""

    key: str
    """Identifies the source while its content changes, as "reference 2" does. That of a pane starts with "pane "."""
    title: str
    caption: Caption
    capture: Capture | None
    """Copies the present state, on the main thread. It is None while a pane has no result."""
    subject: Hashable = None
    """What the caption describes. An edited caption applies only to the subject for which it was typed."""
    pane_number: int | None = None
    shows_pane_numbers: bool = False
    """Whether it refers to panes by number, so that their captions need one."""


class SourceProvider(NamedTuple):
    """The content of the Figure dialog of one window."""

    list_sources: Callable[[FigureOptions], list[PanelSource]]
    """Returns the sources in their default order, with default captions as the options specify."""
    change_signals: Sequence[SignalInstance]
    get_default_path: Callable[[], Path]
    """Returns the proposed output path, without a number and a suffix."""


def create_window_provider(
    state: AppState, camera: Camera, window: QWidget, explain_panel: QWidget, get_default_path: Callable[[], Path]
) -> SourceProvider:
    """Return the provider of the main `window`."""
    comparison, view_state = state.comparison, state.view_state
    signals = (
        *(camera.changed, comparison.changed, comparison.selection_changed, comparison.measurements_changed),
        *(comparison.truth_changed, comparison.run_changed, comparison.run_overlay_changed),
        *(view_state.style_changed, view_state.image_adjustment_changed, view_state.explain_overlay_changed),
    )
    return SourceProvider(partial(_list_sources, state, camera, window, explain_panel), signals, get_default_path)


def _list_sources(
    state: AppState, camera: Camera, window: QWidget, explain_panel: QWidget, options: FigureOptions
) -> list[PanelSource]:
    image, pyramid = state.image_state.image, state.image_state.pyramid
    if image is None or pyramid is None:
        return list(_iterate_plots(window, explain_panel, options, ""))
    original = ImageContent(
        pyramid,
        box=_compute_visible_box(state, camera) if options.is_zoomed else None,
        pixel_size=image.pixel_size,
        adjustment=state.view_state.image_adjustment,
    )
    pane_sources, comparison = list(_iterate_panes(state, original, options)), state.comparison
    pane_title = pane_sources[comparison.panes.index(comparison.active_pane)].caption.text.partition("\n")[0]
    sources = [
        PanelSource("original", "Original", Caption("Original"), partial(_wrap_content, original)),
        *pane_sources,
        *_iterate_references(state, original),
        *_iterate_plots(window, explain_panel, options, pane_title),
    ]
    return [source._replace(subject=(image.path, image.name, image.plane, source.subject)) for source in sources]


def list_pane_keys(state: AppState) -> list[str]:
    """Return the key of each pane's source."""
    return [f"pane {pane.id}" for pane in state.comparison.panes]


def _wrap_content(content: PanelContent) -> ContentLoader:
    return lambda _: content


def _compute_visible_box(state: AppState, camera: Camera) -> tuple[float, float, float, float] | None:
    """Return the part of the working region that the panes show, in its pixels, or None if they show none of it."""
    if (region := state.image_state.region) is None:
        return None
    corners = (np.reshape(camera.viewport.compute_image_box(), (2, 2)) - region.box[:2]) / region.factor
    left, top, right, bottom = corners.clip(0, region.shape[::-1]).ravel().tolist()
    return (left, top, right, bottom) if left < right and top < bottom else None


def _iterate_panes(state: AppState, original: ImageContent, options: FigureOptions) -> Iterator[PanelSource]:
    panes, truth = state.comparison.panes, state.comparison.truth
    runs = list(dict.fromkeys(pane.run for pane in panes if pane.run and pane.is_current))
    # A reference would be scored against itself, and no reference is better than another.
    scored_runs = [run for run in runs if not isinstance(run.recipe, ReferenceRecipe)]
    has_scores = truth and options.has_scores and all(run in truth.run_scores for run in scored_runs)
    scores = {run: truth.run_scores[run].scores for run in scored_runs} if truth and has_scores else {}
    captions = dict(zip(runs, build_captions(runs, scores, options.has_parameters), strict=True))
    for number, (key, pane) in enumerate(zip(list_pane_keys(state), panes, strict=True), 1):
        title = f"Pane {number}: {pane.title}"
        if pane.run and pane.is_current:
            capture = partial(_capture_pane, state, pane, pane.run, original)
            caption, is_active = captions[pane.run], pane is state.comparison.active_pane
            if step_title := state.view_state.explain_overlay.step_title if is_active else "":
                caption = Caption(f"{caption.text.partition('\n')[0]}\n{step_title}")
            yield PanelSource(key, title, caption, capture, pane.recipe.title, number)
        else:
            yield PanelSource(key, title, Caption(), None)


def _capture_pane(state: AppState, pane: Pane, run: Run, original: ImageContent) -> ContentLoader:
    view_state, comparison = state.view_state, state.comparison.data
    style = view_state.style if view_state.is_overlay_visible else OverlayStyle(ViewMode.ORIGINAL)
    render_options = comparison.build_render_options(run, style)
    if style.view == ViewMode.OUTLINES:  # Dense outlines are replaced by these colours.
        render_options = render_options._replace(colour_indices=comparison.get_colour_indices(run))
    analysis, explanation = view_state.analysis_overlay, view_state.explain_overlay
    has_marks = style.view == ViewMode.OUTLINES and analysis.partition is run.result.partition
    content = original._replace(
        overlay=run.overlay,
        render_options=render_options,
        selected_labels=comparison.get_selected_labels(run),
        marks=analysis.colours if has_marks else None,
    )
    if pane is comparison.active_pane:
        content = original if explanation.step_title else content  # The final result's outlines would show through.
        content = content._replace(rgba=explanation.rgba, trajectory=explanation.path)
    return _wrap_content(content)


def _iterate_references(state: AppState, original: ImageContent) -> Iterator[PanelSource]:
    if (truth := state.comparison.truth) is None:
        return
    style = state.view_state.style
    style = style if style.view in _REFERENCE_VIEWS else replace(style, view=ViewMode.OUTLINES)
    content = original._replace(render_options=RenderOptions(style))
    for index in range(len(truth.consensus.partitions)):
        title = f"Reference {index + 1}" if len(truth.references) > 1 else "Reference"
        capture = partial(_capture_reference, content, truth, index)
        yield PanelSource(f"reference {index + 1}", title, Caption(title), capture, truth.name)


def _capture_reference(content: ImageContent, truth: GroundTruth, index: int) -> ContentLoader:
    return partial(create_reference_content, content, truth, index)


def _iterate_plots(
    window: QWidget, explain_panel: QWidget, options: FigureOptions, pane_title: str
) -> Iterator[PanelSource]:
    """Yield each visible chart that has data, and then each thumbnail of the visible rows.

    The caption of a plot in `explain_panel` ends with `pane_title`, the heading of the pane that it explains.
    """

    def is_listed(widget: QWidget) -> bool:
        return widget.isVisible() and (widget.window() is window or isinstance(widget.window(), QDockWidget))

    def create_source(key: str, title: str, heading: str, widget: QWidget, capture: Capture) -> PanelSource:
        text = f"{heading}\n{pane_title}" if explain_panel.isAncestorOf(widget) else heading
        return PanelSource(key, title, Caption(text), capture, text)

    name_counts: Counter[str] = Counter()
    for chart in filter(is_listed, window.findChildren(Chart)):
        if chart.canvas:
            name_counts[name := chart.accessibleName()] += 1
            capture = partial(create_chart_loader, chart, options.is_dark)
            source = create_source(f"plot {name} {name_counts[name]}", f"Plot: {name}", name, chart, capture)
            yield source._replace(shows_pane_numbers=chart.shows_pane_numbers)
    for row in filter(is_listed, window.findChildren(ThumbnailRow)):
        for index, text in enumerate(row.captions[: len(row.thumbnails)]):
            name, capture = row.accessibleName(), partial(_capture_thumbnail, row, index)
            title = f"{name}: {text.partition(': ')[0]}"  # The value at the pointer follows the colon.
            yield create_source(f"thumbnail {name} {index}", title, title, row, capture)


def create_chart_loader(chart: Chart, is_dark: bool) -> ContentLoader:
    """Copy the present state of `chart`, and return a loader of that copy."""
    return _wrap_content(capture_chart(chart, is_dark))


def _capture_thumbnail(row: ThumbnailRow, index: int) -> ContentLoader:
    return _wrap_content(capture_thumbnail(row, index))
