"""Counting slides, for the commands `run` and `count`."""

import argparse
import re
from pathlib import Path

from segstudio.cli.executor_arguments import parse_job_count
from segstudio.cli.progress import show_progress
from segstudio.core import image, slide
from segstudio.core.errors import ParameterError
from segstudio.core.mask import Box
from segstudio.io.images.reader import read_file_header
from segstudio.services.batch.task import Task
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.runs.recipe import Recipe
from segstudio.services.slide.counting import SLIDE_FORMATS, CountOptions, count_slide_objects


def add_box_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--box` to `parser`."""
    parser.add_argument(
        "--box",
        metavar="LEFT,TOP,RIGHT,BOTTOM",
        help="count only the objects whose centroid is in this part of a slide",
    )


def is_slide_task(task: Task, recipe: Recipe, args: argparse.Namespace) -> bool:
    """Return whether `task` is a slide to count in tiles. One that fits in memory is otherwise an ordinary image."""
    if task.header is None or (area := task.header.width * task.header.height) <= slide.SLIDE_MIN_PIXELS:
        return False
    can_count = bool(recipe.method.create_tile_segmenter) and set(args.format or ()) <= SLIDE_FORMATS.keys()
    return (can_count or area > image.MAX_PIXELS) and read_file_header(task.path, task.plane).is_tiled


def count_slide_task(
    task: Task, recipe: Recipe, output_directory: Path, args: argparse.Namespace, class_name: str | None = None
) -> None:
    """Count the plane of `task` with the options in `args`, and print the result and the estimated parameters."""
    options = CountOptions(
        output_directory,
        parse_job_count(args),
        args.format or tuple(SLIDE_FORMATS),
        None if args.box is None else _parse_box(args.box),
        args.scheduler,
        class_name,
        task.stem,
    )
    plane = PixelSizeOverrides.from_text(args.pixel_size).open_plane(task.path, task.plane)
    with show_progress(f"Counting {task.name}") as context:
        summary = count_slide_objects(plane, recipe, options, context)
    plane_text = f", plane {task.plane}" * (plane.planes > 1)
    print(f"{task.name}{plane_text}: {summary} -> {', '.join(str(output_directory / name) for name in summary.files)}")
    if summary.chosen_values:
        print(f"  Estimated: {', '.join(f'{name} {value}' for name, value in summary.chosen_values.items())}")


def _parse_box(text: str) -> Box:
    if not re.fullmatch(r"\s*\d{1,10}\s*(,\s*\d{1,10}\s*){3}", text):
        raise ParameterError(f"--box must be four whole numbers, such as 0,0,5000,4000; got {text}.")
    left, top, right, bottom = map(int, text.split(","))
    return left, top, right, bottom
