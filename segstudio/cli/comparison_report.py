"""The part of `segstudio compare` that ranks methods on a directory, in an HTML report."""

import argparse

from segstudio.cli.executor_arguments import parse_job_count
from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE, print_diagnostic
from segstudio.cli.method_arguments import parse_plane
from segstudio.cli.previous_result import keep_previous_result
from segstudio.cli.progress import show_progress
from segstudio.cli.tables import print_table
from segstudio.core.errors import ParameterError
from segstudio.core.text_format import format_count
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, ViewMode
from segstudio.io.filesystem.atomic_write import check_writable
from segstudio.services.figures.report import UNSUPERVISED_SCORE, Report, build_report, find_report_input
from segstudio.services.figures.report_html import write_report
from segstudio.services.figures.report_tasks import ReportConfig
from segstudio.services.runs.executors import open_cluster_executor, open_local_executor
from segstudio.services.runs.recipe import Recipe


def run_report(args: argparse.Namespace, recipes: list[Recipe], target_count: int | None) -> int:
    """Write the report of `recipes` that `args` describes, print its ranking, and return the exit code."""
    job_count, plane = parse_job_count(args), parse_plane(args)
    report_listing_error = ListingErrorReporter()
    report_input = find_report_input(args.image, args.truth, report_listing_error)
    if not report_input.has_truth and (args.rank_by or args.view in TRUTH_VIEWS):
        flag = f"--rank-by {args.rank_by}" if args.rank_by else f"--view {args.view}"
        raise ParameterError(f"{flag} needs --truth, or ground truth beside the images.")
    check_writable(args.out.parent)
    for warning in report_input.warnings:
        print_diagnostic(warning)
    config = ReportConfig(
        recipes,
        (args.rank_by or "covering") if report_input.has_truth else UNSUPERVISED_SCORE,
        ViewMode(args.view),
        plane,
        target_count,
        # Explained variance grows with the region count, so it compares methods only at equal counts.
        matches_first_count=bool(args.methods and not (args.sweep or args.count or report_input.has_truth)),
    )
    for recipe in () if args.scheduler else recipes:
        recipe.download_model()
    executor_manager = open_cluster_executor(args.scheduler) if args.scheduler else open_local_executor(job_count)
    with executor_manager as executor, show_progress("Comparing", is_logged=False) as context:
        report = build_report(report_input, config, executor, context, print_diagnostic)
    with keep_previous_result(args.out):
        write_report(report, args.out)
    _print_ranking(report)
    print(f"\nWrote {args.out} for {format_count(report.image_count, 'image')}")
    return EXIT_FAILURE if report.failures or report_listing_error.has_errors else 0


def _print_ranking(report: Report) -> None:
    has_intervals = report.image_count > 1
    rows = [
        [
            rank,
            method.title,
            *method.ranking.score[: 3 if has_intervals else 1],
            round(method.median_region_count),
            round(1000 * method.median_seconds),
        ]
        for rank, method in enumerate(report.methods, 1)
    ]
    print_table(["Rank", "Run", report.metric.title, *["Low", "High"] * has_intervals, "Regions", "ms"], rows)
