"""`segstudio score`: score label files against their ground truth."""

import argparse
import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE, print_diagnostic
from segstudio.cli.plugin_arguments import check_format_name, list_choices_for_help
from segstudio.cli.progress import show_progress
from segstudio.cli.tables import print_table
from segstudio.core.errors import SegStudioError
from segstudio.core.labels import check_same_size
from segstudio.core.partition import Partition
from segstudio.core.text_format import format_count
from segstudio.engine.metrics.scores import METRICS, Scores
from segstudio.io.labels.reader import read_labels
from segstudio.services.compare.result_truths import Truth, TruthSet
from segstudio.services.datasets.discovery import list_label_files

_MAX_REPORTED_TRUTHS = 20
_SHOWN_SCORES = (
    "covering",
    "variation_of_information",
    "splitting",
    "merging",
    "rand_index",
    "boundary_f",
    "object_f1",
)


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, print the scores of each label file, and return the exit code."""
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULT", help="a label file, or a directory of label files"
    )
    parser.add_argument(
        "--truth",
        required=True,
        type=Path,
        metavar="PATH",
        help="the ground truth: a file, or a directory whose files are paired with the results by stem",
    )
    parser.add_argument(
        "--truth-format",
        "--format",
        type=check_format_name,
        choices=list_choices_for_help(arguments),
        help="the annotation format of --truth (default: detected)",
    )
    parser.add_argument("--json", action="store_true", help="print every score as JSON")
    args = parser.parse_intermixed_args(arguments)
    if not args.truth.exists():
        raise SegStudioError(f"--truth {args.truth} does not exist. Check the path.")
    truth_set = TruthSet(args.truth, args.truth_format)
    unmatched_names = dict.fromkeys(truth.name for truth in truth_set.truths)
    rows = []
    has_failures = False
    report_listing_error = ListingErrorReporter()
    for input_path in args.results:
        result_paths = list_label_files(input_path, report_listing_error) if input_path.is_dir() else [input_path]
        truth_by_result = truth_set.match_results(
            result_paths, input_path if input_path.is_dir() else input_path.parent
        )
        # A directory may hold both the results and their truth.
        for name in (*map(str, result_paths), *(truth.name for truth in truth_by_result.values())):
            unmatched_names.pop(name, None)
        if not result_paths and not report_listing_error.has_errors:
            print_diagnostic(f"There are no label files in {input_path}.")
            has_failures = True
        with show_progress("Scoring", is_logged=False) as context:
            for index, result_path in enumerate(result_paths):
                context.report_progress(index / len(result_paths))
                try:
                    rows.append(_score_result(result_path, truth_by_result.get(result_path), args.truth))
                except SegStudioError as error:
                    print_diagnostic(error)
                    has_failures = True
    _print_scores(rows, args.json)
    # The missing results may be in a directory that could not be listed.
    if unmatched_names and not report_listing_error.has_errors:
        omitted_count = len(unmatched_names) - _MAX_REPORTED_TRUTHS
        names = ", ".join(islice(unmatched_names, _MAX_REPORTED_TRUTHS)) + f" and {omitted_count:,} more" * (
            omitted_count > 0
        )
        print_diagnostic(
            f"Not scored, because there is no result for {format_count(len(unmatched_names), 'truth')}: {names}."
        )
    return EXIT_FAILURE if has_failures or report_listing_error.has_errors else 0


def _score_result(result_path: Path, truth: Truth | None, truth_path: Path) -> dict[str, Any]:
    """Return the output row for `result_path`, scored against `truth`.

    Raise SegStudioError if `truth` is None, which means that `truth_path` has no match for it.
    """
    labels, *extra_segmentations = read_labels(result_path)
    if extra_segmentations:
        raise SegStudioError(
            f"A result must hold one segmentation, but {result_path} holds {1 + len(extra_segmentations)}."
        )
    if truth is None:
        raise SegStudioError(f"{truth_path} has no ground truth with the same stem as {result_path}.")
    references = truth.read_references((len(labels), labels.shape[1]), result_path.name)
    for reference in references:
        check_same_size(reference.shape, str(truth.path), labels.shape, str(result_path))
    scores = Scores(Partition.from_labels(labels), references, None)
    values = {name: getattr(scores, name) for name in ("regions", *METRICS)}
    return {"result": str(result_path), "truth": str(truth.path), "references": len(references), **values}


def _print_scores(rows: list[dict[str, Any]], as_json: bool) -> None:
    """Print `rows` and their means, as JSON or as a table."""
    # A data set's covering weights each image by its number of references.
    weights = {"covering": [row["references"] for row in rows]}
    score_names = ("regions", *METRICS) if rows else ()
    means = {name: float(np.average([row[name] for row in rows], weights=weights.get(name))) for name in score_names}
    if as_json:
        print(json.dumps({"results": rows, "mean": means}, indent=1))
    elif rows:
        rows = [*rows, means | {"result": "Mean", "regions": round(means["regions"])}] if len(rows) > 1 else rows
        headers = ["Result", "Regions", *(METRICS[name].title for name in _SHOWN_SCORES)]
        print_table(headers, [[row[name] for name in ("result", "regions", *_SHOWN_SCORES)] for row in rows])
