"""Reporting directories that a command cannot list."""

from segstudio.cli.main import print_diagnostic
from segstudio.io.filesystem.directories import UnreadableDirectoryError


class ListingErrorReporter:
    """An `on_error` handler that prints each distinct error once, however often its directory is listed."""

    def __init__(self) -> None:
        self._messages: set[str] = set()

    def __call__(self, error: UnreadableDirectoryError) -> None:
        if str(error) not in self._messages:
            self._messages.add(str(error))
            print_diagnostic(error)

    @property
    def has_errors(self) -> bool:
        """Whether any error has been reported."""
        return bool(self._messages)
