"""Arguments that may name a plug-in.

Reading entry points is slow, so a command line that uses only built-in names reads none.
"""

from collections.abc import Callable, Iterable, Sequence

from segstudio.core.errors import ParameterError, create_unknown_name_error
from segstudio.io.annotations.registry import ANNOTATION_FORMATS

type NameLister = Callable[[], Iterable[str]]


def is_help_requested(arguments: Sequence[str]) -> bool:
    """Return whether `arguments` ask for the command's help."""
    return "-h" in arguments or "--help" in arguments


def list_choices_for_help(
    arguments: Sequence[str], list_names: NameLister = ANNOTATION_FORMATS.keys
) -> list[str] | None:
    """Return the `choices` of a `--format` flag if help is requested. Otherwise `check_format_name` validates it."""
    return list(list_names()) if is_help_requested(arguments) else None


def check_format_name(name: str, list_names: NameLister = ANNOTATION_FORMATS.keys) -> str:
    """Return `name` if it is an annotation format. Otherwise raise a ParameterError that offers `list_names()`."""
    if name in ANNOTATION_FORMATS:
        return name
    failure = ANNOTATION_FORMATS.get_failure(name)
    raise ParameterError(failure) if failure else create_unknown_name_error("format", name, list_names())
