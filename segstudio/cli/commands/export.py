"""`segstudio export`: write a project's objects as a data set, or as a table of measurements."""

import argparse
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields
from pathlib import Path

from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE
from segstudio.cli.plugin_arguments import check_format_name, list_choices_for_help
from segstudio.cli.progress import show_progress
from segstudio.core.errors import ParameterError
from segstudio.engine.measure.region_table import DEFAULT_RING_WIDTH
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.services.exchange.export_content import ProjectSnapshot
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_tiles import DEFAULT_TILE_SIZE
from segstudio.services.exchange.exporter import export_content
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.object_table import ProjectObjects
from segstudio.services.measurement.table_export import TABLE_FORMAT, export_object_table
from segstudio.services.project.project import Project


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, export the project, print the receipt, and return the exit code."""
    parser.add_argument("project", type=Path, metavar="PROJECT", help="a project file, or its directory")
    parser.add_argument(
        "--format",
        required=True,
        type=lambda name: name if name == TABLE_FORMAT else check_format_name(name, _list_formats),
        choices=list_choices_for_help(arguments, _list_formats),
        help="the annotation format to write, or csv for a table of the objects' measurements",
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="the output directory, or for csv a .csv file"
    )
    parser.add_argument(
        "--copy-images",
        action=argparse.BooleanOptionalAction,
        help="write the images too, upright and without metadata (default: on, except among the originals)",
    )
    parser.add_argument("--only-finished", action="store_true", help="export only images marked done or empty")
    parser.add_argument("--include-review", action="store_true", help="also export images that are in review")
    parser.add_argument(
        "--validation",
        metavar="FRACTION",
        help="the fraction of images for validation, or 0 for no split (default: imported splits, or 0.2 for yolo)",
    )
    parser.add_argument("--seed", default=0, metavar="N", help="the random seed of the split (default: 0)")
    parser.add_argument(
        "--by-class", action="store_true", help="for png and tiff: pixel values identify classes instead of objects"
    )
    parser.add_argument(
        "--polygons",
        action=argparse.BooleanOptionalAction,
        help="write polygons instead of masks (default: on for coco, off for labelme)",
    )
    parser.add_argument("--boxes", action="store_true", help="for coco and yolo: write only bounding boxes")
    parser.add_argument(
        "--simplify", default=0, metavar="PIXELS", help="the tolerance for simplifying polygons (default: 0, exact)"
    )
    parser.add_argument(
        "--tile-size",
        metavar="PIXELS",
        help=f"cut larger images into tiles, or with 0 nothing (default: only slides, at {DEFAULT_TILE_SIZE})",
    )
    parser.add_argument("--tile-overlap", default=0, metavar="PIXELS", help="what adjacent tiles share (default: 0)")
    parser.add_argument(
        "--empty-tiles", action="store_true", help="also write tiles without objects, except of a slide"
    )
    parser.add_argument(
        "--ring-width",
        metavar="PIXELS",
        help=f"for csv: the width of each object's ring (default: {DEFAULT_RING_WIDTH:g})",
    )
    parser.add_argument(
        "--pixel-size", metavar="LENGTH", help="for csv: the pixel size, such as 0.65um; overrides the files' metadata"
    )
    args = parser.parse_args(arguments)
    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    if args.format == TABLE_FORMAT:
        return _export_table(args, options)
    if args.ring_width is not None or args.pixel_size is not None:
        raise ParameterError(f"--ring-width and --pixel-size apply only to --format csv; got --format {args.format}.")
    options = options.validate_for_format(args.format)
    with closing(Project.from_path(args.project)) as project, show_progress("Exporting", is_logged=False) as context:
        content = ProjectSnapshot.from_project(project).collect_content(
            options.only_finished, None, None, context.create_subcontext(0, 0.2), options.include_review
        )
        report_listing_error = ListingErrorReporter()
        for error in content.listing_errors:
            report_listing_error(error)
        receipt = export_content(content, args.format, args.out, options, context.create_subcontext(0.2, 1))
    print(receipt)
    if content.review_count:
        print("To export the images in review too, pass --include-review.")
    return EXIT_FAILURE if report_listing_error.has_errors else 0


def _list_formats() -> list[str]:
    return [*ANNOTATION_FORMATS, TABLE_FORMAT]


def _export_table(args: argparse.Namespace, options: Options) -> int:
    """Write the table of the project's objects, print the receipt, and return the exit code."""
    overrides = PixelSizeOverrides.from_text(args.pixel_size)
    ring_width = DEFAULT_RING_WIDTH if args.ring_width is None else args.ring_width
    with closing(Project.from_path(args.project)) as project, show_progress("Measuring", is_logged=False) as context:
        project_objects = ProjectObjects.from_project(project, overrides)
        receipt = export_object_table(project_objects, args.out, options, context, ring_width=ring_width)
    print(receipt)
    return 0
