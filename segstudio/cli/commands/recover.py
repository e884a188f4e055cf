"""`segstudio recover`: salvage a damaged project, or restore its backup."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from segstudio.core.errors import ProjectError
from segstudio.services.project.project import resolve_project_path
from segstudio.services.project.recovery import recover_project


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, recover the project if it is damaged, print the report, and return the exit code."""
    parser.epilog = "The damaged file is kept beside the project. A project that is not damaged is not changed."
    parser.add_argument("project", type=Path, metavar="PROJECT", help="a project file, or its directory")
    parser.add_argument("--backup", action="store_true", help="restore the newest readable backup instead of salvaging")
    args = parser.parse_args(arguments)
    path = resolve_project_path(args.project)
    report = recover_project(path, "backup" if args.backup else "salvage")
    if report is None and not path.exists():
        raise ProjectError(f"{path} does not exist, and has no backup.")
    print(report or f"{path} is not damaged.")
    return 0
