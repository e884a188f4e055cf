"""A report as one HTML file, with no script and no external resource."""

import base64
from collections.abc import Iterator
from html import escape
from pathlib import Path

from segstudio.core.text_format import format_count, format_duration
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.services.figures.ranking import CONFIDENCE_PERCENT, Estimate
from segstudio.services.figures.report import UNSUPERVISED_SCORE, MethodSummary, Report
from segstudio.version import __version__

_MAX_LISTED_FAILURE_COUNT = 200
_BAR_WIDTH, _BAR_MARGIN = 160, 6
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #14181d; background: #fff; max-width: 76rem; margin: 2rem auto;
  padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .7rem; border-bottom: 1px solid #d3d7de; text-align: right; white-space: nowrap }
th:nth-child(2), td:nth-child(2) { text-align: left; white-space: normal }
small, footer { color: #525b67 }
a { color: #1a5fb8 }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)); gap: .8rem }
figure { margin: 0; border: 1px solid #d3d7de; border-radius: 6px; overflow: hidden }
figcaption { padding: .4rem .7rem; background: #f3f5f8 }
footer { margin-top: 1.5rem }
figcaption, li { overflow-wrap: anywhere }
img { display: block; width: 100% }
</style>"""


def write_report(report: Report, path: Path) -> None:
    """Write `report` to `path` atomically. Raise ExportError on failure."""
    with open_atomic(path) as file:
        for part in _iterate_parts(report):
            file.write(f"{part}\n".encode(errors="replace"))


def _iterate_parts(report: Report) -> Iterator[str]:
    title = escape(f"Segmentation methods on {report.name}")
    yield f"{_HEAD}<title>{title}</title></head><body><h1>{title}</h1>"
    yield from (f"<p>{escape(paragraph)}</p>" for paragraph in _list_introduction(report))
    yield from _iterate_table(report)
    for rank, method in enumerate(report.methods, 1):
        yield f'<h2 id="method-{rank}">{rank}. {escape(method.title)}: worst images</h2><section>'
        for name, score, best_score, jpeg in method.worst_images:
            best_text = "the best of all methods" if score == best_score else f"best of any method: {best_score:.3f}"
            yield (
                f"<figure><figcaption><b>{escape(name)}</b><br>{report.metric.title} {score:.3f} "
                f'<small>({best_text})</small></figcaption><img alt="The result on {escape(name)}" '
                f'src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"></figure>'
            )
        yield "</section>"
    if report.failures:
        yield f'<h2 id="failures">{format_count(len(report.failures), "image")} could not be read or segmented</h2><ul>'
        for name, message in report.failures[:_MAX_LISTED_FAILURE_COUNT]:
            yield f"<li><b>{escape(name)}</b>: {escape(message)}</li>"
        omitted_count = len(report.failures) - _MAX_LISTED_FAILURE_COUNT
        yield f"<li>and {omitted_count:,} more, which the command printed</li>" * (omitted_count > 0) + "</ul>"
    yield f"<footer>Written by SegStudio {escape(__version__)}.</footer></body></html>"


def _list_introduction(report: Report) -> list[str]:
    """Return the paragraphs that say what was measured."""
    config, metric = report.config, report.metric
    count_text = "Each method keeps its own region count."
    if config.target_count or config.matches_first_count:
        target = (
            f"{config.target_count:,} regions" if config.target_count else f"the count of {config.recipes[0].title}"
        )
        count_text = f"On each image, every method is set as near as it can get to {target}."
        count_text += (
            "" if config.target_count else " A clustering method uses at most the clusters of its “over” level."
        )
    paragraphs = [
        f"{format_count(report.image_count, 'image')}, ranked by {metric.title}. {metric.description} "
        f"{'Higher' if metric.higher_is_better else 'Lower'} is better. {count_text}"
    ]
    if config.score_name == UNSUPERVISED_SCORE:
        paragraphs.append(
            "There is no ground truth, so this ranking does not measure accuracy. Explained variance favours regions "
            "of uniform colour, and grows with the region count. Judge the pictures too."
        )
    if report.failures:
        paragraphs.append(f"Left out for every method: {format_count(len(report.failures), 'image')}, listed below.")
    return paragraphs + report.warnings


def _iterate_table(report: Report) -> Iterator[str]:
    has_intervals = report.image_count > 1
    headers = ["Rank", "Method", report.metric.title, "", "Difference from the best", "Regions", "Time", "Total time"]
    yield f"<table><tr>{''.join(f'<th>{header}</th>' for header in headers)}</tr>"
    low = min(method.ranking.score.low for method in report.methods)
    high = max(method.ranking.score.high for method in report.methods)
    for rank, method in enumerate(report.methods, 1):
        cells = [
            str(rank),
            f'<a href="#method-{rank}">{escape(method.title)}</a>',
            _format_estimate(method.ranking.score, ".3f", has_intervals),
            _draw_interval(method.ranking.score, low, high),
            _format_difference(method, has_intervals) if rank > 1 else "",
            f"{method.median_region_count:,.0f}",
            format_duration(method.median_seconds),
            format_duration(method.total_seconds),
        ]
        yield f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
    interval_text = (
        f"Brackets and bars are {CONFIDENCE_PERCENT}% confidence intervals (Student's t) over the images. Differences "
        "are paired by image and corrected for the number of pairs of methods (Bonferroni). “not significant” marks "
        "one whose interval includes 0."
        if has_intervals
        else "One image gives no confidence interval."
    )
    yield (
        f"</table><p><small>{interval_text} Regions and Time are medians over the images. "
        "Times are for one thread, without reading, scoring or the search for a region count.</small></p>"
    )


def _format_estimate(estimate: Estimate, number_format: str, has_interval: bool) -> str:
    mean, low, high = (format(value, number_format).replace("-", "\N{MINUS SIGN}") for value in estimate)
    return mean + f" <small>[{low}, {high}]</small>" * has_interval


def _format_difference(method: MethodSummary, has_interval: bool) -> str:
    difference = method.ranking.difference
    is_tied = has_interval and difference.low <= 0 <= difference.high
    return _format_estimate(difference, "+.3f", has_interval) + "<br><small>not significant</small>" * is_tied


def _draw_interval(estimate: Estimate, low: float, high: float) -> str:
    """Return an inline SVG of `estimate` on an axis from `low` to `high`."""
    scale = (_BAR_WIDTH - 2 * _BAR_MARGIN) / (high - low or 1)
    mean, start, stop = (f"{_BAR_MARGIN + (value - low) * scale:.1f}" for value in estimate)
    return (
        f'<svg width="{_BAR_WIDTH}" height="12" aria-hidden="true"><path d="M{start} 6H{stop}" stroke="#1f6fd6" '
        f'stroke-width="2"/><circle cx="{mean}" cy="6" r="4" fill="#1f6fd6"/></svg>'
    )
