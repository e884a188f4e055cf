"""`segstudio suggest`: suggest objects on the unfinished images of a project."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from segstudio.cli.executor_arguments import add_executor_arguments, parse_job_count
from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE, print_diagnostic
from segstudio.cli.progress import show_progress
from segstudio.core.errors import ProjectError
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.project.project import Project, Transaction
from segstudio.services.runs.executors import open_cluster_executor
from segstudio.services.suggestion.blocking_run import (
    SCORE_KIND,
    accept_above_score,
    open_suggestion_executor,
    prepare_model,
)
from segstudio.services.suggestion.model_loading import format_quality
from segstudio.services.suggestion.runner import SuggestionRun


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, store the suggestions, print the quality estimate and the totals, and return the exit code."""
    _add_arguments(parser)
    args = parser.parse_args(arguments)
    job_count = parse_job_count(args)
    min_score = None if args.accept_above is None else SCORE_KIND.parse("--accept-above", args.accept_above)
    report_listing_error = ListingErrorReporter()
    with closing(Project.from_path(args.project)) as project:

        @contextmanager
        def open_transaction() -> Iterator[Transaction]:
            with project.open_transaction(None) as transaction:
                yield transaction
            project.raise_if_write_failed()

        @contextmanager
        def open_learning_context() -> Iterator[RunContext]:
            with show_progress("Learning", is_logged=False) as context:
                yield replace(context, thread_count=job_count)

        if not (paths := list(list_image_names(project.image_directory, on_error=report_listing_error))):
            raise ProjectError(f"There are no images in {project.image_directory}.")
        project.acquire_write_lock()  # A busy project and an unreachable cluster are reported before the learning.
        with (
            open_cluster_executor(args.scheduler) if args.scheduler else open_suggestion_executor(job_count) as executor
        ):
            model = prepare_model(project, args.model, open_learning_context)
            for message in model.warnings:
                print_diagnostic(message)
            if args.model is None:
                print(format_quality(model.quality), flush=True)
            run = SuggestionRun(project, model._replace(thread_count=None if args.scheduler else job_count), paths)
            try:
                with show_progress("Suggesting") as context:
                    run.suggest_all_images(executor, open_transaction, context)
            finally:
                for message in run.report.error_messages:
                    print_diagnostic(message)
                print(run.report)
        if min_score is not None:
            accepted_count, skipped_count = accept_above_score(project, sorted(run.current_keys), min_score)
            print(f"Accepted {format_count(accepted_count, 'suggestion')} with a score of at least {min_score:g}.")
            if skipped_count:
                print_diagnostic(f"Not accepted because their class is hidden or locked: {skipped_count:,}.")
    return EXIT_FAILURE if run.report.error_messages or report_listing_error.has_errors else 0


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "segstudio suggest PROJECT [--model FILE.onnx] [--accept-above SCORE] [--jobs N] [--scheduler ADDRESS]"
    )
    parser.add_argument("project", type=Path, metavar="PROJECT", help="a project file, or the image directory")
    parser.add_argument(
        "--model", type=Path, metavar="FILE.onnx", help="your own model (default: learn from the labelled images)"
    )
    parser.add_argument(
        "--accept-above", metavar="SCORE", help="then accept the suggestions with at least this score, from 0 to 1"
    )
    add_executor_arguments(parser)
