"""`segstudio count`: count a slide or the unlabelled images of a project, or classify a project's objects again."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from segstudio.cli.executor_arguments import add_executor_arguments
from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE, print_diagnostic
from segstudio.cli.method_arguments import (
    add_method_arguments,
    add_steps_argument,
    get_parameter_overrides,
    parse_plane,
    parse_recipe,
)
from segstudio.cli.progress import show_progress
from segstudio.cli.slide_counting import add_box_argument, count_slide_task
from segstudio.core.errors import ParameterError, ProjectError
from segstudio.io.images.registry import is_image_directory, list_image_suffixes
from segstudio.services.analysis.counting_settings import choose_counting_settings
from segstudio.services.analysis.filtered_objects import COUNT_TITLE
from segstudio.services.analysis.project_classification import ProjectClassification
from segstudio.services.analysis.project_counting import ProjectCounting
from segstudio.services.batch.task import Task
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.project import Project, Transaction
from segstudio.services.runs.counting_defaults import DEFAULT_COUNTING_METHOD
from segstudio.services.runs.recipe import Recipe
from segstudio.services.slide.counting import SLIDE_FORMATS, get_default_output_directory

_SLIDE_FLAGS = ("out", "format", "box", "plane", "scheduler")


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, count or classify the project, print the totals, and return the exit code."""
    _add_arguments(parser, arguments)
    args = parser.parse_args(arguments)
    if args.reclassify and (args.method or args.class_name or get_parameter_overrides(args)):
        raise ParameterError("--reclassify runs no method, so it takes no --method, --class or parameter flag.")
    if _is_image(args.project):
        return _count_slide(args)
    if flags := [flag for flag in _SLIDE_FLAGS if getattr(args, flag) is not None]:
        raise ParameterError(
            f"--{flags[0]} applies only to a slide. A project keeps its objects: see segstudio export."
        )
    pixel_size_overrides = PixelSizeOverrides.from_text(args.pixel_size)
    report_listing_error = ListingErrorReporter()
    with closing(Project.from_path(args.project)) as project:

        @contextmanager
        def open_transaction() -> Iterator[Transaction]:
            with project.open_transaction("Classify again" if args.reclassify else COUNT_TITLE) as transaction:
                yield transaction
            project.raise_if_write_failed()

        recipe = parse_recipe(args, None if args.recipe or args.method else choose_counting_settings(project).recipe)
        if args.reclassify:
            classification = ProjectClassification(project, recipe.steps, pixel_size_overrides)
            with show_progress("Measuring", is_logged=False) as context:
                classification.compute_classes(context)
            with open_transaction() as transaction:
                report = classification.stage_classes(transaction)
        else:
            class_name = choose_counting_settings(project, recipe, args.class_name).class_name
            if not (paths := list(list_image_names(project.image_directory, on_error=report_listing_error))):
                raise ProjectError(f"There are no images in {project.image_directory}.")
            counting = ProjectCounting(project, recipe, paths, pixel_size_overrides, class_name, stores_pixel_size=True)
            recipe.download_model()
            with show_progress("Counting", is_logged=False) as context:
                report = counting.count_all_images(open_transaction, context)
    for message in report.error_messages:
        print_diagnostic(message)
    print(report)
    return EXIT_FAILURE if report.error_messages or report_listing_error.has_errors else 0


def _is_image(path: Path) -> bool:
    return is_image_directory(path) if path.is_dir() else path.name.lower().endswith(tuple(list_image_suffixes()))


def _count_slide(args: argparse.Namespace) -> int:
    path: Path = args.project
    if args.reclassify:
        raise ParameterError(f"--reclassify applies only to a project, and {path} is an image. Count it with --steps.")
    recipe = parse_recipe(args, None if args.recipe or args.method else Recipe(DEFAULT_COUNTING_METHOD))
    task = Task(path, path.name, path.stem, 0 if args.plane is None else parse_plane(args))
    count_slide_task(task, recipe, args.out or get_default_output_directory(path), args, args.class_name)
    return 0


def _add_arguments(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.usage = (
        "segstudio count PROJECT [--recipe FILE] [--method NAME] [--<parameter> VALUE]... [--steps JSON] "
        "[--class NAME] [--pixel-size LENGTH] [--reclassify]\n"
        "       segstudio count SLIDE [--out DIR] [--format F]... [--box BOX] [--plane N] [--jobs N] "
        "[--scheduler ADDRESS] ..."
    )
    parser.add_argument("project", type=Path, metavar="PROJECT", help="a project file, the image directory, or a slide")
    parser.add_argument(
        "--class", dest="class_name", metavar="NAME", help="the class of the objects that no step classifies"
    )
    parser.add_argument(
        "--pixel-size", metavar="LENGTH", help="the pixel size, such as 0.65um; overrides the files' metadata"
    )
    parser.add_argument(
        "--reclassify", action="store_true", help="apply the classify steps to every object, instead of counting"
    )
    parser.add_argument(
        "--out",
        "--output",
        type=Path,
        metavar="DIR",
        help="a slide's output directory (default: NAME_count, beside it)",
    )
    parser.add_argument(
        "--format", action="append", choices=list(SLIDE_FORMATS), help="a file to write for a slide (default: all)"
    )
    parser.add_argument("--plane", metavar="N", help="the plane of the slide, from 0")
    add_box_argument(parser)
    add_executor_arguments(parser)
    add_steps_argument(parser)
    add_method_arguments(parser, arguments)
