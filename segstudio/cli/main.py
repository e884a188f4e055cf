"""Dispatching to a command. Only the selected command's module is imported, which keeps `--help` fast."""

import argparse
import glob
import io
import os
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from types import ModuleType

from segstudio import __version__
from segstudio.core.errors import ParameterError, SegStudioError

COMMANDS = {
    "run": "segment images and write their masks",
    "count": "count and classify the objects of a project's images",
    "suggest": "suggest objects on a project's unfinished images",
    "propagate": "follow labelled objects through a video or a stack",
    "compare": "draw methods or parameter values side by side",
    "score": "score masks against ground truth",
    "tune": "find the settings that best match ground truth",
    "train": "train the default method on your own labelled images",
    "export": "export a project's objects in an annotation format",
    "import": "import annotation files into a project",
    "recover": "salvage a damaged project, or restore its backup",
    "methods": "list the methods, their parameters and defaults",
    "models": "list, download or remove the published models",
}

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130


def import_command_module(name: str) -> ModuleType:
    """Import and return the module of the command `name`, which defines `main(parser, arguments)`."""
    return import_module(f"segstudio.cli.commands.{name}{'_' * iskeyword(name)}")


def run_command(name: str, arguments: Sequence[str]) -> int:
    """Run the command `name` with `arguments`, and return its exit code. A SegStudioError is printed, not raised."""
    from segstudio.core.process_setup import configure_process  # It imports numpy, which `--help` does not need.

    configure_process()
    parser = argparse.ArgumentParser(
        f"segstudio {name}", description=f"{COMMANDS[name].capitalize()}.", allow_abbrev=False
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a file name's characters.
    try:
        return int(
            import_command_module(name).main(
                parser, [expanded for argument in arguments for expanded in _expand_wildcards(argument)]
            )
        )
    except SegStudioError as error:
        print_diagnostic(error)
        return EXIT_USAGE if isinstance(error, ParameterError) else EXIT_FAILURE
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Redirect stdout, or Python's flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _expand_wildcards(argument: str) -> list[str]:
    """Return the paths that match `argument` on Windows, or `[argument]` elsewhere or if none matches.

    Windows shells do not expand * and ?. A square bracket is a literal character there, so it is escaped.
    """
    if sys.platform == "win32" and {"*", "?"} & set(argument):
        return sorted(glob.glob(argument.replace("[", "[[]"))) or [argument]  # noqa: PTH207
    return [argument]


def print_diagnostic(message: object) -> None:
    """Print an error or warning `message` to standard error, prefixed with the program's name."""
    print(f"segstudio: {message}", file=sys.stderr)


def parse_window_arguments(arguments: Sequence[str]) -> Path | None:
    """Return the path in `arguments` to open in the GUI, if any. Exit after `--help` or a usage error."""
    command_list = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "segstudio",
        usage="segstudio [IMAGE | FOLDER | PROJECT]\n       segstudio COMMAND [ARGUMENT ...]",
        description="Open the SegStudio window, or run a command without a window.",
        epilog=f"commands (each has its own --help):\n{command_list}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("image", nargs="?", type=Path, metavar="PATH", help="the image, directory or project to open")
    parser.add_argument("--version", action="version", version=f"segstudio {__version__}")
    args, unknown_arguments = parser.parse_known_args(arguments)
    if args.image and not args.image.suffix and not args.image.exists():
        hint = "".join(f" Did you mean '{name}'?" for name in get_close_matches(str(args.image), COMMANDS, n=1))
        parser.error(f"'{args.image}' is neither a command nor a file.{hint}")
    if unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    return args.image
