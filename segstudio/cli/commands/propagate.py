"""`segstudio propagate`: follow the objects of one frame through a video, a stack or numbered files."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from segstudio.cli.main import print_diagnostic
from segstudio.cli.progress import show_progress
from segstudio.core.errors import ParameterError, ProjectError
from segstudio.core.parameters import PLANE_INDEX_KIND
from segstudio.core.text_format import format_count
from segstudio.services.project.project import Project, Transaction
from segstudio.services.propagation.blocking_run import FRAME_COUNT_KIND, open_sequence, prepare_propagation
from segstudio.services.propagation.interpolation_run import InterpolationRun
from segstudio.services.propagation.track_edits import accept_tracks
from segstudio.services.suggestion.blocking_run import SCORE_KIND


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, store the suggestions, print the totals, and return the exit code."""
    _add_arguments(parser)
    args = parser.parse_args(arguments)
    plane = int(PLANE_INDEX_KIND.parse("--plane", args.plane))
    frame_count = None if args.frames is None else int(FRAME_COUNT_KIND.parse("--frames", args.frames))
    min_score = None if args.accept_above is None else SCORE_KIND.parse("--accept-above", args.accept_above)
    if args.interpolate and (args.backwards or frame_count):
        raise ParameterError("--interpolate fills the gaps on both sides, so it takes no --frames or --backwards.")
    with closing(Project.from_path(args.project)) as project:
        path = project.image_directory / args.image
        if (image_key := project.find_image_key(path if path.exists() else args.image, plane)) is None:
            raise ProjectError(f"There is no image {args.image} in {project.image_directory}.")
        sequence, apply_edit = open_sequence(project, image_key, args.axis, args.backwards), partial(_commit, project)
        project.acquire_write_lock()  # A busy project is reported before a download.
        run = (
            InterpolationRun(project, sequence, apply_edit)
            if args.interpolate
            else prepare_propagation(project, sequence, apply_edit, frame_count)
        )
        try:
            with show_progress("Interpolating" if args.interpolate else "Following") as context:
                run.run_to_end(context)
        finally:
            print(run.report)
        if min_score is not None:
            image_records = [project.image_records[key] for key in sorted(run.report.image_keys)]
            with project.open_transaction("Accept tracks") as transaction:
                object_count, _ = accept_tracks(transaction, image_records, run.report.track_ids, min_score)
            project.raise_if_write_failed()
            print(f"Accepted {format_count(object_count, 'suggestion')} with a score of at least {min_score:g}.")
            if skipped_count := len(transaction.skipped_objects):
                print_diagnostic(f"Not accepted because their class is hidden or locked: {skipped_count:,}.")
    return 0


def _commit(project: Project, title: str | None, change: Callable[[Transaction], object]) -> None:
    with project.open_transaction(title) as transaction:
        change(transaction)
    project.raise_if_write_failed()


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "segstudio propagate PROJECT IMAGE [--plane N] [--frames N] [--backwards] [--axis NAME] [--interpolate] "
        "[--accept-above SCORE]"
    )
    parser.add_argument("project", type=Path, metavar="PROJECT", help="a project file, or the image directory")
    parser.add_argument("image", type=Path, metavar="IMAGE", help="the labelled file, relative to the image directory")
    parser.add_argument("--plane", default="0", metavar="N", help="the labelled plane, counted from 0 (default: 0)")
    parser.add_argument("--frames", metavar="N", help="how many frames to go through (default: all)")
    parser.add_argument("--backwards", action="store_true", help="go through the preceding frames")
    parser.add_argument("--axis", metavar="NAME", help="the axis to move along (default: Z if there is one, else T)")
    parser.add_argument(
        "--interpolate", action="store_true", help="use no model: interpolate to the nearest labelled frames"
    )
    parser.add_argument(
        "--accept-above", metavar="SCORE", help="then accept the suggestions with at least this score, from 0 to 1"
    )
