"""The `segstudio` entry point, which opens the GUI or runs a command."""

import gc
import signal
import sys
from collections.abc import Sequence

from segstudio.cli.main import COMMANDS, EXIT_INTERRUPTED, import_command_module, parse_window_arguments, run_command


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` name, or else open the GUI, and return the exit code.

    `arguments` defaults to `sys.argv[1:]`.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in COMMANDS:
        return run_command(arguments[0], arguments[1:])
    path = parse_window_arguments(arguments)

    from segstudio.gui.app import run_window

    return run_window(path)


def _run_terminable_command() -> int:
    """Run the command with SIGTERM handled like Ctrl+C, so that it removes its temporary files before it exits."""
    is_terminated = False

    def handle_sigterm(*_: object) -> None:
        nonlocal is_terminated
        if not is_terminated:  # A repeated signal would interrupt the cleanup.
            is_terminated = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, handle_sigterm)
    exit_code = main()
    return 128 + signal.SIGTERM if is_terminated and exit_code == EXIT_INTERRUPTED else exit_code


def run_program() -> int:
    """Run `main` as the process's entry point, and return the exit code.

    Garbage collection is disabled during imports, and objects are frozen before exit, because scanning the modules
    would take a tenth of a short run.
    """
    gc.disable()
    if sys.argv[1:2] == ["run"]:
        from segstudio.engine.runtime.compile_workers import start_idle_worker

        start_idle_worker()
    if is_command := bool(sys.argv[1:2]) and sys.argv[1] in COMMANDS:
        import_command_module(sys.argv[1])
        gc.freeze()
        gc.enable()
    try:
        return _run_terminable_command() if is_command else main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    sys.exit(run_program())
