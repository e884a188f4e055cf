"""`segstudio import`: add another program's annotations to a project."""

import argparse
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from segstudio.cli.listing_errors import ListingErrorReporter
from segstudio.cli.main import EXIT_FAILURE
from segstudio.cli.plugin_arguments import check_format_name, list_choices_for_help
from segstudio.cli.progress import show_progress
from segstudio.core.text_format import format_count
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.exchange.entry_decoding import ImportOptions
from segstudio.services.exchange.importer import ImportPreview, collect_project_records, format_match_error
from segstudio.services.project.project import Project


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, import or preview the annotations, and return the exit code."""
    parser.add_argument("project", type=Path, metavar="PROJECT", help="a project file, or the image directory")
    parser.add_argument("annotations", type=Path, metavar="ANNOTATIONS", help="an annotation file or directory")
    parser.add_argument(
        "--format",
        type=check_format_name,
        choices=list_choices_for_help(arguments),
        help="the annotation format (default: detected from the files)",
    )
    parser.add_argument("--preview", action="store_true", help="list the matching images without importing")
    parser.add_argument("--replace", action="store_true", help="delete the existing objects of the matching images")
    parser.add_argument(
        "--skip-missing", action="store_true", help="skip annotations whose image is not in the directory"
    )
    parser.add_argument(
        "--by-class", action="store_true", help="for png and tiff: pixel values identify classes instead of objects"
    )
    parser.add_argument(
        "--split-parts", action="store_true", help="import each connected component as a separate object"
    )
    parser.add_argument("--class-list", type=Path, metavar="FILE", help="the file with the class names")
    parser.add_argument(
        "--match",
        type=_check_match,
        action="append",
        default=[],
        metavar="NAME=IMAGE",
        help="use IMAGE for the annotations of NAME, or skip them if IMAGE is empty (repeatable)",
    )
    parser.add_argument(
        "--stored-frame", action="store_true", help="the coordinates ignore the images' EXIF orientation"
    )
    args = parser.parse_args(arguments)
    report_listing_error = ListingErrorReporter()
    with closing(Project.from_path(args.project)) as project:
        with show_progress("Reading", is_logged=False) as context:
            names = list(list_image_names(project.image_directory, on_error=report_listing_error))
            matches = _parse_matches(args.match, set(names))
            options = ImportOptions(
                args.format, args.by_class, args.split_parts, args.class_list, matches, args.stored_frame
            )
            records = collect_project_records(project)
            preview = ImportPreview.from_path(
                args.annotations, project.image_directory, names, context, options, records
            )
        if args.preview:
            lines = (
                format_match_error(match)
                or f"{match.image_name}: {format_count(len(match.objects), preview.item_noun)}"
                for match in preview.matches
            )
            print(*lines, *preview.notes, sep="\n")
            is_blocked = bool(preview.list_blocking_matches(args.skip_missing))
            return EXIT_FAILURE if is_blocked or report_listing_error.has_errors else 0
        with project.open_transaction("Import annotations") as transaction:
            import_summary = preview.apply_changes(transaction, args.replace, args.skip_missing)
        project.raise_if_write_failed()
    print(import_summary)
    return EXIT_FAILURE if report_listing_error.has_errors else 0


def _check_match(text: str) -> str:
    """Return the `--match` value `text`. Raise ArgumentTypeError unless it contains an equals sign."""
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"expected NAME=IMAGE; got {text!r}")
    return text


def _parse_matches(texts: Sequence[str], image_names: set[str]) -> dict[str, str]:
    """Split each of `texts` at the first equals sign that one of `image_names` follows, or else at the last."""
    matches = {}
    for text in texts:
        indices = [index for index, character in enumerate(text) if character == "="]
        separator_index = next((index for index in indices if text[index + 1 :] in image_names), indices[-1])
        matches[text[:separator_index]] = text[separator_index + 1 :]
    return matches
