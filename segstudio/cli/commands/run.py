"""`segstudio run`: segment images and write their masks."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from segstudio.cli.executor_arguments import add_executor_arguments, parse_job_count
from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE, print_diagnostic
from segstudio.cli.method_arguments import add_method_arguments, add_steps_argument, parse_planes, parse_recipe
from segstudio.cli.plugin_arguments import check_format_name, list_choices_for_help
from segstudio.cli.progress import show_progress
from segstudio.cli.slide_counting import add_box_argument, count_slide_task, is_slide_task
from segstudio.core.errors import ParameterError, SegStudioError
from segstudio.core.sequence_plane import LinkAxis
from segstudio.engine.masks.linking import DEFAULT_MIN_OVERLAP, MIN_OVERLAP_KIND
from segstudio.engine.runtime.background_compilation import start_background_compilation
from segstudio.io.filesystem.directories import UnreadableDirectoryError
from segstudio.io.images.registry import is_ordinary_directory
from segstudio.services.batch.planning import create_tasks
from segstudio.services.batch.runner import (
    create_batch_config,
    list_batch_formats,
    run_batch,
)
from segstudio.services.batch.task import Task, TaskResult
from segstudio.services.datasets.discovery import list_image_names, list_skipped_images, split_batch_names
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.images.projection import Projection
from segstudio.services.results.result_export import RESULT_FORMATS
from segstudio.services.runs.executors import open_cluster_executor, open_local_executor


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, run the batch, print one line per image, and return the exit code."""
    _add_arguments(parser, arguments)
    args = parser.parse_intermixed_args(arguments)
    recipe = parse_recipe(args)
    job_count = parse_job_count(args)
    if not args.scheduler:
        start_background_compilation(recipe.method.name)
    if not args.out.exists() and args.out.suffix.lower() in {
        result_format.suffix for result_format in RESULT_FORMATS.values()
    }:
        raise ParameterError(
            f"--out must be a directory, but {args.out} looks like a file. Results are named after their images."
        )
    report_listing_error = ListingErrorReporter()
    directories = [path for path in args.inputs if is_ordinary_directory(path)]
    planes = None if args.plane is None else parse_planes(args.plane)
    projection = None if args.projection is None else Projection.parse(args.projection)
    tasks = create_tasks(args.inputs, planes, report_listing_error, projection=projection)
    slide_tasks = [task for task in tasks if len(task.projected_planes) <= 1 and is_slide_task(task, recipe, args)]
    tasks = [task for task in tasks if task not in slide_tasks]
    if args.box is not None and tasks:
        raise ParameterError(f"--box applies only to slides that are counted in tiles, and not to {tasks[0].name}.")
    has_table = bool(directories or tasks[1:])
    config = create_batch_config(recipe, args.format or ["png"], args.out, has_table, job_count, projection)
    config = config._replace(
        pixel_size_overrides=PixelSizeOverrides.from_text(args.pixel_size),
        link_axis=LinkAxis(args.link),
        min_overlap=MIN_OVERLAP_KIND.parse("--link-overlap", args.link_overlap),
    )
    empty_directories = [directory for directory in directories if _has_no_images(directory)]
    for directory in empty_directories:
        print_diagnostic(f"There are no images in {directory}.")
    if skipped_paths := [
        path for directory in directories for path in list_skipped_images(directory, report_listing_error)
    ]:
        print_diagnostic(
            f"Skipped as masks, overlays or unsupported formats: {len(skipped_paths)}, such as {skipped_paths[0]}."
        )
    video_paths = [path / name for path in directories for name in split_batch_names(path, report_listing_error)[1]]
    if video_paths := [path for path in video_paths if path not in args.inputs]:
        print_diagnostic(
            f"Skipped as videos among images: {len(video_paths)}, such as {video_paths[0]}. "
            "Pass a video's own path to segment its frames."
        )

    def format_output_paths(names: Sequence[str]) -> str:
        return f" -> {', '.join(str(args.out / name) for name in names)}" * bool(names)

    def print_task_result(task: Task, task_result: TaskResult) -> None:
        if task_result.error_message:
            print_diagnostic(task_result.error_message)
        else:
            status = ", up to date" * task_result.is_up_to_date
            print(f"{task.name}: {task_result.summary}{status}{format_output_paths(task_result.files)}")
        if task_result.loss_message:
            print_diagnostic(f"{task.name}: {task_result.loss_message}.")

    has_failed = bool(empty_directories) or report_listing_error.has_errors
    for task in slide_tasks:
        try:
            count_slide_task(task, recipe, args.out, args)
        except SegStudioError as error:
            if len(slide_tasks) == 1 and not tasks:
                raise
            print_diagnostic(error)
            has_failed = True
    if slide_tasks and not tasks:
        return EXIT_FAILURE if has_failed else 0
    if not args.scheduler:
        recipe.download_model()
    executor_manager = open_cluster_executor(args.scheduler) if args.scheduler else open_local_executor(job_count)
    with executor_manager as executor, show_progress("Segmenting", is_logged=False) as context:
        batch_report = run_batch(tasks, config, executor, context, print_task_result)
    if batch_report.aggregate_files:
        print(batch_report.summary.removesuffix(".") + format_output_paths(batch_report.aggregate_files))
    return EXIT_FAILURE if has_failed or batch_report.error_messages else 0


def _has_no_images(directory: Path) -> bool:
    try:
        return next(list_image_names(directory), None) is None
    except UnreadableDirectoryError:  # It is reported separately, and may contain images.
        return False


def _add_arguments(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.usage = (
        "segstudio run INPUT... --out DIR [--method NAME] [--<parameter> VALUE]... [--recipe FILE] [--format F]... "
        "[--steps JSON] [--plane LIST] [--projection METHOD] [--link AXIS] [--jobs N] [--scheduler ADDRESS]"
    )
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="an image, or a directory of images")
    parser.add_argument("--out", "--output", required=True, type=Path, metavar="DIR", help="the output directory")
    parser.add_argument(
        "--format",
        action="append",
        type=lambda name: name if name in RESULT_FORMATS else check_format_name(name, list_batch_formats),
        choices=list_choices_for_help(arguments, list_batch_formats),
        help="the output format (default: png, and for a slide csv, geojson and tiff); repeat for several",
    )
    parser.add_argument(
        "--pixel-size", metavar="LENGTH", help="the pixel size, such as 0.65um; overrides the files' metadata"
    )
    parser.add_argument(
        "--plane", metavar="LIST", help="the planes of each stack, from 0, such as 3 or 0,2,5-7 (default: all)"
    )
    parser.add_argument(
        "--projection",
        metavar="METHOD",
        help="segment the max or mean of each stack along Z, or along the axis named as in max:T",
    )
    parser.add_argument(
        "--link",
        choices=list(map(str, LinkAxis)),
        default=str(LinkAxis.AUTO),
        help="link numbered files, and stacks with one axis, through time or Z (default: the files' own axes)",
    )
    parser.add_argument(
        "--link-overlap",
        default=DEFAULT_MIN_OVERLAP,
        metavar="FRACTION",
        help=f"the fraction of the smaller region that linked regions share (default: {DEFAULT_MIN_OVERLAP})",
    )
    add_box_argument(parser)
    add_executor_arguments(parser)
    add_steps_argument(parser)
    add_method_arguments(parser, arguments)
