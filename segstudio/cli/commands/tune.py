"""`segstudio tune`: find the method and parameters that best match ground truth."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from segstudio.cli.main import EXIT_INTERRUPTED, print_diagnostic
from segstudio.cli.method_arguments import parse_method_names
from segstudio.cli.previous_result import keep_previous_result
from segstudio.cli.progress import show_progress
from segstudio.cli.tables import print_table
from segstudio.engine.metrics.scores import METRICS
from segstudio.engine.pipeline.method import SEED
from segstudio.engine.registry.methods import METHODS
from segstudio.io.filesystem.atomic_write import check_writable
from segstudio.services.fitting.labelled_samples import find_labelled_samples
from segstudio.services.fitting.tuning import (
    DEFAULT_TIME_LIMIT_SECONDS,
    OBJECTIVES,
    TIME_LIMIT_SECONDS,
    ParameterSearch,
    load_tuning_images,
)
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import check_recipe_output_path, write_recipe


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, write the best recipe found, print the ranking, and return the exit code.

    If the search is interrupted after it has a result, the best recipe so far is still written.
    """
    _add_arguments(parser)
    args = parser.parse_args(arguments)
    seconds = TIME_LIMIT_SECONDS.parse("seconds", args.seconds)
    seed = int(SEED.parse("seed", args.seed))
    initial_recipes = [Recipe.from_defaults(name, args.model) for name in parse_method_names(args.methods)]
    check_recipe_output_path(args.out)
    check_writable(args.out.parent)
    samples, warnings = find_labelled_samples(args.images, args.truth)
    for warning in warnings:
        print_diagnostic(warning)
    for recipe in initial_recipes:
        recipe.download_model()
    with show_progress("Searching") as context:
        search = ParameterSearch(load_tuning_images(samples, context), initial_recipes, args.score, seed)
        exit_code = 0
        if len(search.tuning_images) < len(samples):
            print_diagnostic(f"Searching on a sample of {len(search.tuning_images)} of the {len(samples)} images.")
        try:
            search.run(seconds, context)
        except KeyboardInterrupt:
            if not search.rankings:
                raise
            exit_code = EXIT_INTERRUPTED
    if search.untried_methods:
        print_diagnostic(
            f"The time limit was reached before trying {', '.join(search.untried_methods)}. Increase --seconds."
        )
    with keep_previous_result(args.out):
        write_recipe(search.rankings[0].recipe, args.out, search.summary)
    rows = [
        (rank, entry.score, entry.default_score, round(entry.mean_region_count), entry.trial_count, entry.recipe.title)
        for rank, entry in enumerate(search.rankings, 1)
    ]
    print_table(["Rank", METRICS[args.score].title, "At defaults", "Regions", "Tried", "Recipe"], rows)
    print(f"\n{search.summary} Wrote {args.out}")
    return exit_code


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="an image, a directory or a project")
    parser.add_argument(
        "--truth", type=Path, metavar="PATH", help="the ground-truth file or directory (default: beside the images)"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="RECIPE.toml", help="the file for the best recipe")
    parser.add_argument(
        "--seconds",
        default=DEFAULT_TIME_LIMIT_SECONDS,
        metavar="N",
        help=f"the time limit of the search (default: {DEFAULT_TIME_LIMIT_SECONDS})",
    )
    parser.add_argument(
        "--methods",
        default=",".join(METHODS),
        metavar="A,B,C",
        help="the methods to try (default: all built-in methods)",
    )
    parser.add_argument(
        "--score", default=OBJECTIVES[0], choices=OBJECTIVES, help="the score to optimise (default: covering)"
    )
    parser.add_argument("--model", metavar="FILE", help="a trained model file for gestalt")
    parser.add_argument(
        "--seed", default=0, metavar="N", help="the random seed for the order in which recipes are tried (default: 0)"
    )
