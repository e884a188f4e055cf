"""`segstudio compare`: draw several runs on one image as a figure, or rank them on a directory in a report."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segstudio.cli.comparison_report import run_report
from segstudio.cli.executor_arguments import add_executor_arguments, parse_job_count
from segstudio.cli.main import print_diagnostic
from segstudio.cli.method_arguments import (
    add_method_arguments,
    get_parameter_overrides,
    parse_method_names,
    parse_plane,
    parse_recipe,
)
from segstudio.cli.previous_result import keep_previous_result
from segstudio.cli.progress import show_progress
from segstudio.cli.tables import print_table
from segstudio.core.errors import ExportError, ParameterError
from segstudio.core.image import Image
from segstudio.core.parameters import Number
from segstudio.engine.metrics.scores import METRICS
from segstudio.engine.pipeline.region_count_search import is_count_matched, limit_inherited_count
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, VIEW_TITLES, OverlayStyle, ViewMode
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.atomic_write import check_writable
from segstudio.io.images.reader import read_image
from segstudio.io.images.registry import is_ordinary_directory
from segstudio.io.labels.writers import is_foreign_png
from segstudio.services.compare.agreement import compute_agreement_tables
from segstudio.services.compare.comparison import Comparison, Pane
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.figures.captions import build_captions
from segstudio.services.figures.figure import Figure, check_figure_name
from segstudio.services.figures.options import FigureOptions, choose_column_count
from segstudio.services.figures.panels import ImageContent, Panel
from segstudio.services.runs import presets
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run

_MAX_PANES = 36
_PANEL_SIZE, _MIN_PANEL_WIDTH, _PANEL_GAP = 720, 480, 20
"""In pixels, at `_DPI`."""
_DPI, _FONT_SIZE, _LINE_WIDTH = 200, 8, 0.65
_SHOWN_SCORES = ("covering", "variation_of_information", "splitting", "merging", "rand_index", "boundary_f")


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, write the figure or the report, print its tables, and return the exit code."""
    _add_arguments(parser, arguments)
    args = parser.parse_args(arguments)
    recipes, column_count = _create_recipes(args)
    if len(recipes) > _MAX_PANES:
        raise ParameterError(f"A figure holds at most {_MAX_PANES} panes; got {len(recipes)}. Pass fewer values.")
    target_count = (
        args.count if args.count in (None, "own") else int(Number(1, 10**6, is_integer=True).parse("count", args.count))
    )
    if args.out.suffix.lower() in (".html", ".htm"):
        return run_report(args, recipes, None if target_count == "own" else target_count)
    if is_ordinary_directory(args.image) or args.rank_by or args.scheduler:
        cause = "--rank-by" if args.rank_by else "--scheduler" if args.scheduler else "A directory"
        raise ParameterError(f"{cause} needs a report, so --out must end in .html; got {args.out.name}.")
    if args.view in TRUTH_VIEWS and not args.truth:
        raise ParameterError(f"--view {args.view} needs --truth.")
    job_count = parse_job_count(args)
    _check_output_path(args.out)
    image = read_image(args.image, parse_plane(args))
    comparison = Comparison(recipes)
    comparison.truth = truth = GroundTruth.from_file(args.truth, image) if args.truth else None
    for recipe in recipes:
        recipe.download_model()
    with show_progress("Comparing", is_logged=False) as context:
        context = replace(context, cache=WorkCache(2**29), thread_count=job_count)
        pyramid = DisplayPyramid(image, context)
        is_count_matched = bool(args.methods) and not args.sweep
        _compute_runs(
            comparison.panes,
            image,
            pyramid,
            None if target_count == "own" else target_count,
            is_count_matched and target_count is None,
            context,
        )
        runs = [pane.run for pane in comparison.panes if pane.run]
        for run in runs if truth else ():
            assert truth is not None
            truth.run_scores[run] = truth.score_run(run, truth.find_same_tree_scores(run), context)
        comparison.check_not_an_input(args.out, image)
        figure = _create_figure(comparison, pyramid, ViewMode(args.view), column_count)
        with keep_previous_result(args.out):
            figure.write(args.out, context.create_subcontext(0.9, 1))
    _print_tables(runs, truth)
    print(f"\nWrote {args.out}")
    return 0


def _add_arguments(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.usage = "segstudio compare IMAGE --out FIGURE.png [--methods A,B,C] [--sweep PARAMETER=V1,V2,V3]...\n"
    parser.usage += (
        "       segstudio compare DIRECTORY --out REPORT.html [--methods A,B,C] [--rank-by SCORE] [--jobs N]"
    )
    parser.epilog = "Without --methods or --sweep, one method is shown at the levels over, balanced and under."
    parser.add_argument("image", type=Path, metavar="IMAGE", help="the image to segment, or a directory for a report")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="a .png, .svg or .pdf figure, or an .html report"
    )
    parser.add_argument("--methods", metavar="A,B,C", help="the methods to show side by side")
    parser.add_argument(
        "--count",
        metavar="N",
        help="the region count to match (default: the first method's), or 'own' to let each method keep its count",
    )
    parser.add_argument(
        "--sweep",
        action="append",
        metavar="PARAMETER=V1,V2",
        help="the values of a parameter to compare; repeat for a grid",
    )
    parser.add_argument("--truth", type=Path, metavar="PATH", help="the ground truth to score the runs against")
    parser.add_argument(
        "--rank-by", choices=list(METRICS), metavar="SCORE", help="the score that ranks a report (default: covering)"
    )
    parser.add_argument(
        "--view",
        default="outlines",
        choices=list(map(str, VIEW_TITLES)),
        help="how regions are drawn (default: outlines)",
    )
    parser.add_argument("--plane", default=0, metavar="N", help="the index of the plane in a stack (default: 0)")
    add_executor_arguments(parser)
    add_method_arguments(parser, arguments)


def _create_recipes(args: argparse.Namespace) -> tuple[list[Recipe], int | None]:
    """Return the recipes to compare, and the column count if they form a grid or else None.

    With --methods, this also sets `args.count` from --regions, unless --count or --sweep is present.
    """
    sweep_values = {}
    for text in args.sweep or ():
        name, separator, values = text.partition("=")
        if not separator or name.strip().replace("-", "_") in sweep_values:
            raise ParameterError(
                f"--sweep must name each parameter once, with its values, as in scale=100,300; got {text}."
            )
        sweep_values[name.strip().replace("-", "_")] = presets.split_values(name, values)
    if args.methods is None:
        base_recipes = [parse_recipe(args)]
    elif args.method or args.recipe:
        raise ParameterError("--methods cannot be combined with --method or --recipe.")
    else:
        # A parameter goes to the methods that have it. If none has it, all get it, so that validation reports it.
        names = parse_method_names(args.methods)
        overrides = get_parameter_overrides(args)
        methods_by_parameter = {
            key: [name for name in names if key in ALL_METHODS[name].parameters] or names for key in overrides
        }
        base_recipes = [
            Recipe(name, {key: overrides[key] for key in overrides if name in methods_by_parameter[key]})
            for name in names
        ]
        if "regions" in overrides and args.count is None and not sweep_values:
            args.count = overrides["regions"]
    if not sweep_values:
        if args.recipe or (args.methods is None and base_recipes[0].level is None):
            return [base_recipes[0], Recipe(base_recipes[0].method_name)], None
        return base_recipes if args.methods else presets.create_level_recipes(base_recipes[0]), None
    for base_recipe in base_recipes if "seed" in sweep_values else ():
        if not base_recipe.method.is_random:
            print_diagnostic(
                f"{base_recipe.method_name} is deterministic, so every seed gives the same result. Try --method kmeans."
            )
    recipes = [
        recipe for base_recipe in base_recipes for recipe in presets.create_sweep_recipes(base_recipe, sweep_values)
    ]
    return recipes, len(next(iter(sweep_values.values()))) if len(sweep_values) > 1 or len(base_recipes) > 1 else None


def _check_output_path(path: Path) -> None:
    """Raise unless `path` is a writable figure path that holds no PNG from another program."""
    try:
        check_figure_name(path)
    except ExportError as error:
        raise ParameterError(str(error)) from None
    check_writable(path.parent)
    if is_foreign_png(path):
        raise ExportError(f"{path} was not written by SegStudio, so it is not replaced. Choose another name.")


def _compute_runs(
    panes: Sequence[Pane],
    image: Image,
    pyramid: DisplayPyramid,
    target_count: int | None,
    matches_first_count: bool,
    context: RunContext,
) -> None:
    """Compute the run of each of `panes`, with about `target_count` regions if that is set.

    If `matches_first_count` is true, the first run's region count becomes the target of the others, within the
    limit of each clustering method.
    """
    for index, pane in enumerate(panes):
        pane_context = context.create_subcontext(0.9 * index / len(panes), 0.9 * (index + 1) / len(panes))
        pane_count = target_count
        if matches_first_count and target_count:
            pane_count = limit_inherited_count(pane.recipe.method, target_count)
        pane.run = run = Run.from_recipe(image, pyramid, pane.recipe, pane_count, pane_context)
        if pane_count != target_count:
            print_diagnostic(
                f"{run.recipe.method_name} is limited to the {pane_count:,} clusters of its level over; "
                f"pass --count {target_count} for more."
            )
        elif target_count and not is_count_matched(run.result.count, target_count):
            print_diagnostic(
                f"{run.recipe.method_name} could not match {target_count:,} regions; "
                f"its closest count is {run.result.count:,}."
            )
        target_count = run.result.count if matches_first_count and not target_count else target_count


def _create_figure(comparison: Comparison, pyramid: DisplayPyramid, view: ViewMode, column_count: int | None) -> Figure:
    """Return the figure of the panes of `comparison`, with panels of about `_PANEL_SIZE` along their longer side."""
    runs, truth = [pane.run for pane in comparison.panes if pane.run], comparison.truth
    image = runs[0].result.image
    captions = build_captions(runs, {run: truth.run_scores[run].scores for run in runs} if truth else None)
    original = ImageContent(pyramid, pixel_size=image.pixel_size)
    panels = [
        Panel(
            original._replace(
                overlay=run.overlay, render_options=comparison.build_render_options(run, OverlayStyle(view))
            ),
            caption,
        )
        for run, caption in zip(runs, captions, strict=True)
    ]
    column_count = column_count or choose_column_count(len(runs))
    cell_width = max(_PANEL_SIZE * image.width / max(image.shape), _MIN_PANEL_WIDTH)
    width = column_count * (cell_width + _PANEL_GAP) + _PANEL_GAP
    options = FigureOptions(width, 0, "px", _DPI, _FONT_SIZE, _LINE_WIDTH, column_count)
    footer = f"{image.name}, against {truth.name}{'; best scores in bold' * (len(runs) > 1)}" if truth else image.name
    return Figure(panels, options, footer=footer)


def _print_tables(runs: Sequence[Run], truth: GroundTruth | None) -> None:
    """Print the region count, time and scores of each of `runs`, and then their pairwise agreement."""
    score_names = _SHOWN_SCORES if truth else ()
    agreement_matrix = compute_agreement_tables(runs, RunContext())["adjusted_rand_index"]
    rows = [
        [number, run.recipe.title, run.result.count, round(1000 * run.result.seconds)]
        + [truth.run_scores[run].values[name] for name in score_names if truth]
        for number, run in enumerate(runs, 1)
    ]
    print_table(["Pane", "Run", "Regions", "ms", *(METRICS[name].title for name in score_names)], rows)
    print("\nAgreement (adjusted Rand index)")
    pane_numbers = range(1, len(runs) + 1)
    print_table(
        ["Pane", *map(str, pane_numbers)],
        [[number, *row] for number, row in zip(pane_numbers, agreement_matrix.tolist(), strict=True)],
    )
