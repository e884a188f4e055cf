"""The work that a report does for one image, on a thread or on a cluster's worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from segstudio.core.errors import SegStudioError, is_out_of_memory
from segstudio.engine.metrics.scores import Scores, get_image_weight
from segstudio.engine.pipeline.region_count_search import limit_inherited_count
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.overlay import OverlayStyle, ViewMode
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_header, read_image
from segstudio.io.labels.reader import read_ground_truth
from segstudio.services.batch.memory_budget import MEMORY_BUDGET, estimate_memory_bytes
from segstudio.services.compare.comparison import Comparison
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.figures.figure import Figure
from segstudio.services.figures.options import FigureOptions
from segstudio.services.figures.panels import Caption, ImageContent, Panel
from segstudio.services.figures.references import create_reference_content
from segstudio.services.fitting.labelled_samples import LabelledSample
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run

_JPEG_OPTIONS = FigureOptions(width=720, height=0, dpi=144, font_size=10, line_width=1.1)


class ReportConfig(NamedTuple):
    """The settings that apply to every image of a report."""

    recipes: list[Recipe]
    score_name: str
    """An attribute of Scores."""
    view: ViewMode = ViewMode.OUTLINES
    plane: int = 0
    target_count: int | None = None
    matches_first_count: bool = False
    """Whether the first recipe's region count on each image is the target of the others."""


class ReportImage(NamedTuple):
    """An image file, its name in the report, and its ground truth if the report has any."""

    path: Path
    name: str
    sample: LabelledSample | None = None


class ImageScores(NamedTuple):
    """The score, the seconds and the region count of each recipe on one image."""

    scores: list[float]
    seconds: list[float]
    region_counts: list[int]
    weight: int
    """The image's weight in the mean score."""


def score_image(
    report_image: ReportImage, config: ReportConfig, context: RunContext | None = None, _readers: object = None
) -> ImageScores:
    """Run and score each recipe on `report_image`. Raise SegStudioError if it is unreadable or a method fails."""
    # One thread and no cache, so that the methods' times are comparable.
    context = replace(context or RunContext(), thread_count=1, cache=None)
    with _open_image(report_image, config, context) as (truth, pyramid):
        image_scores = ImageScores([], [], [], get_image_weight(config.score_name, len(truth.references)))
        for run in _iterate_runs(truth, pyramid, config.recipes, config, context):
            scores = Scores(run.result.partition, truth.references, truth.image)
            image_scores.scores.append(float(getattr(scores, config.score_name)))
            image_scores.seconds.append(run.result.seconds)
            image_scores.region_counts.append(run.result.count)
    return image_scores


def draw_result_jpeg(
    task: tuple[ReportImage, int], config: ReportConfig, context: RunContext | None = None, _readers: object = None
) -> bytes:
    """Return a JPEG of a result beside the first reference or the original. `task` has the recipe's index."""
    report_image, index = task
    context = context or RunContext()
    is_consensus = config.view == ViewMode.CONSENSUS
    indices = (
        range(len(config.recipes)) if is_consensus else sorted({0 if config.matches_first_count else index, index})
    )
    with _open_image(report_image, config, context) as (truth, pyramid):
        comparison = Comparison([config.recipes[other_index] for other_index in indices])
        runs = _iterate_runs(truth, pyramid, [pane.recipe for pane in comparison.panes], config, context)
        for pane, pane_run in zip(comparison.panes, runs, strict=True):
            pane.run = pane_run
        run = comparison.panes[indices.index(index)].run
        assert run is not None
        other_panel = Panel(ImageContent(pyramid), Caption("Original"))
        if reference_count := len(truth.references):
            comparison.truth = truth
            truth.run_scores[run] = truth.score_run(run, None, context)
            other_panel = Panel(
                create_reference_content(ImageContent(pyramid), truth, 0, context),
                Caption("Reference" + f" 1 of {reference_count}" * (reference_count > 1)),
            )
        render_options = comparison.build_render_options(run, OverlayStyle(config.view))
        panels = [Panel(ImageContent(pyramid, run.overlay, render_options), Caption(run.count_text)), other_panel]
        # A fixed height keeps a very tall or very wide image within the limits of a figure.
        height = min(max(_JPEG_OPTIONS.width / 2 / ImageContent(pyramid).aspect_ratio, 100), 400) + 80
        options = structs.replace(_JPEG_OPTIONS, height=height, column_count=2)
        return Figure(panels, options).encode("jpeg", context)


@contextmanager
def _open_image(
    report_image: ReportImage, config: ReportConfig, context: RunContext
) -> Iterator[tuple[GroundTruth, DisplayPyramid]]:
    """Reserve memory for `report_image`, and yield its ground truth, which may have no references, and its pyramid."""
    path, name, sample = report_image
    try:
        with MEMORY_BUDGET.open_reservation(context) as acquire_memory:
            header = read_header(path, config.plane)
            acquire_memory(max(estimate_memory_bytes(header, recipe) for recipe in config.recipes))
            if sample and not isinstance(sample.truth, Path):
                image, references = sample.read_image_and_references()
            else:
                image = read_image(path, config.plane)
                truth_path = sample and sample.truth
                references = (
                    read_ground_truth(truth_path, image.shape, config.plane) if isinstance(truth_path, Path) else []
                )
            yield GroundTruth(name, references, image), DisplayPyramid(image, context)
    except Exception as error:
        if is_out_of_memory(error):
            raise SegStudioError("There is not enough memory. Close other programs.") from None
        raise


def _iterate_runs(
    truth: GroundTruth, pyramid: DisplayPyramid, recipes: list[Recipe], config: ReportConfig, context: RunContext
) -> Iterator[Run]:
    target_count = config.target_count
    for recipe in recipes:
        count = config.target_count or (target_count and limit_inherited_count(recipe.method, target_count))
        yield (run := Run.from_recipe(truth.image, pyramid, recipe, count, context))
        target_count = target_count or (run.result.count if config.matches_first_count else None)
