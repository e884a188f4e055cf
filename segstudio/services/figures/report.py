"""Ranking recipes on a directory of images, and collecting each one's worst images."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.errors import ModelError, SegStudioError
from segstudio.core.text_format import format_count
from segstudio.engine.metrics.scores import METRICS, Metric
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.directories import ListingErrorHandler
from segstudio.io.images.registry import is_ordinary_directory
from segstudio.services.datasets.discovery import MissingTruthError, split_batch_names
from segstudio.services.figures.ranking import RankedMethod, rank_methods
from segstudio.services.figures.report_tasks import (
    ImageScores,
    ReportConfig,
    ReportImage,
    draw_result_jpeg,
    score_image,
)
from segstudio.services.fitting.labelled_samples import find_labelled_samples
from segstudio.services.runs.executors import BatchExecutor

UNSUPERVISED_SCORE = "explained_variance"

_UNSUPERVISED_METRIC = Metric(
    "Explained variance", "The fraction of the colour variance that the regions' means explain."
)
_WORST_IMAGE_COUNT = 3


class WorstImage(NamedTuple):
    """An image on which a method scores badly, with the best score of any method on it."""

    name: str
    score: float
    best_score: float
    jpeg: bytes


class MethodSummary(NamedTuple):
    """The results of one recipe over all images."""

    title: str
    ranking: RankedMethod
    median_seconds: float
    total_seconds: float
    median_region_count: float
    worst_images: list[WorstImage]


class Report(NamedTuple):
    """The `methods`, best first, and the name and error message of each image in `failures`, which count for none."""

    name: str
    config: ReportConfig
    image_count: int
    methods: list[MethodSummary]
    failures: list[tuple[str, str]]
    warnings: list[str]

    @property
    def metric(self) -> Metric:
        return METRICS.get(self.config.score_name, _UNSUPERVISED_METRIC)


class ReportInput(NamedTuple):
    """The `images` in `source`, the path of their ground truth if it was named, and warnings about skipped images."""

    source: Path
    truth_path: Path | None
    images: list[ReportImage]
    warnings: list[str]

    @property
    def has_truth(self) -> bool:
        return self.images[0].sample is not None

    def remove_directories(self, message: str) -> str:
        """Return `message` with its paths relative to the input directories, so that it reveals no absolute path."""
        paths = [form for path in filter(None, (self.source, self.truth_path)) for form in _list_path_forms(path)]
        directories = {*paths[: 2 * is_ordinary_directory(self.source)], *(p for path in paths for p in path.parents)}
        prefixes = sorted(
            (f"{directory}{os.sep}" for directory in directories if directory.name), key=len, reverse=True
        )
        return re.sub("|".join(map(re.escape, prefixes)), "", message)


def find_report_input(source: Path, truth_path: Path | None, on_error: ListingErrorHandler) -> ReportInput:
    """List the images in `source` that have ground truth, or all of them if none has and `truth_path` is None."""
    source, truth_path = _list_path_forms(source)[0], truth_path and _list_path_forms(truth_path)[0]
    is_directory = is_ordinary_directory(source)
    directory = source if is_directory else source.parent
    try:
        samples, warnings = find_labelled_samples(source, truth_path)
    except MissingTruthError:
        if truth_path:
            raise
        names = split_batch_names(source, on_error)[0] if is_directory else [source.name]
        return ReportInput(source, None, [ReportImage(directory / name, name) for name in sorted(names)], [])
    images = [
        ReportImage(sample.path, Path(os.path.relpath(sample.path, directory)).as_posix(), sample) for sample in samples
    ]
    return ReportInput(source, truth_path, images, warnings)


def build_report(
    report_input: ReportInput,
    config: ReportConfig,
    executor: BatchExecutor,
    context: RunContext,
    on_failure: Callable[[str], None],
) -> Report:
    """Score every recipe on every image, and draw the worst results. Raise SegStudioError if no image is scored.

    Only numbers are kept for each image, and the worst images are segmented again. `on_failure` gets each error.
    """
    images: list[ReportImage] = []
    rows: list[ImageScores] = []
    failures = []
    results = executor.run_tasks(score_image, report_input.images, config, context)
    for index, (image, future) in enumerate(results, 1):
        try:
            rows.append(future.result())
            images.append(image)
        except ModelError:
            raise
        except SegStudioError as error:
            on_failure(str(error) if image.path.name in str(error) else f"{image.path}: {error}")
            failures.append((image.name, report_input.remove_directories(str(error))))
        context.report_progress(0.9 * index / len(report_input.images))
    if not rows:
        raise SegStudioError(f"No report was written: all {format_count(len(failures), 'image')} failed.")
    warnings = list(map(report_input.remove_directories, report_input.warnings))
    report = Report(report_input.source.name, config, len(rows), [], failures, warnings)
    return report._replace(methods=_summarize_methods(report, images, rows, executor, context))


def _summarize_methods(
    report: Report,
    images: Sequence[ReportImage],
    rows: Sequence[ImageScores],
    executor: BatchExecutor,
    context: RunContext,
) -> list[MethodSummary]:
    config, sign = report.config, 1 if report.metric.higher_is_better else -1
    scores, seconds, region_counts, weights = (np.array(column, float) for column in zip(*rows, strict=True))
    worst_rows = np.argsort(sign * scores, axis=0, kind="stable")[:_WORST_IMAGE_COUNT].T.tolist()
    tasks = [(images[row], column) for column, column_rows in enumerate(worst_rows) for row in column_rows]
    jpegs = (future.result() for _, future in executor.run_tasks(draw_result_jpeg, tasks, config, context))
    worst_images = [
        [
            WorstImage(images[row].name, scores[row, column], sign * (sign * scores[row]).max(), next(jpegs))
            for row in column_rows
        ]
        for column, column_rows in enumerate(worst_rows)
    ]
    return [
        MethodSummary(
            _format_method_title(config, ranking.column),
            ranking,
            float(np.median(seconds[:, ranking.column])),
            float(seconds[:, ranking.column].sum()),
            float(np.median(region_counts[:, ranking.column])),
            worst_images[ranking.column],
        )
        for ranking in rank_methods(scores, weights, report.metric.higher_is_better)
    ]


def _format_method_title(config: ReportConfig, index: int) -> str:
    """Return the title of the recipe at `index`, without its level if a matched region count overrides that."""
    recipe = config.recipes[index]
    is_matched = config.target_count or (config.matches_first_count and index > 0)
    return ": ".join(filter(None, (recipe.method.title, recipe.summary))) if is_matched else recipe.title


def _list_path_forms(path: Path) -> tuple[Path, Path]:
    """Return the absolute `path` with its symbolic links, and with those resolved."""
    return Path(os.path.abspath(path)), path.resolve()  # noqa: PTH100
