"""Exceptions for invalid input and failed file access. Each message names the cause and the remedy."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

_OPENCV_MEMORY_MESSAGES = "Insufficient memory", "bad_alloc", "bad allocation"


class SegStudioError(Exception):
    """Base class of errors that are caused by the caller's input, and not by a bug in SegStudio.

    See Also
    --------
    ImageError, ParameterError, ProjectError, AnnotationError, ExportError

    Examples
    --------
    >>> try:
    ...     segstudio.open_image("missing.png")
    ... except segstudio.SegStudioError as error:
    ...     message = str(error)
    """


class ImageError(SegStudioError):
    """An image or label file cannot be read, or its pixels cannot be used.

    See Also
    --------
    segstudio.open_image : Raises it for a missing, corrupt, unsupported or oversized file.
    """


class ParameterError(SegStudioError):
    """A method or parameter name is unknown, or a value is invalid.

    See Also
    --------
    segstudio.segment : Raises it for an invalid method or parameter.
    """


class ModelError(ParameterError):
    """A trained model cannot be loaded."""


class ExportError(SegStudioError):
    """A result or annotation cannot be written to the requested path or in the requested format.

    See Also
    --------
    segstudio.export : Writes a result as one file.
    segstudio.export_objects : Writes regions in an annotation format.
    """


class AnnotationError(SegStudioError):
    """An annotation file is malformed, or does not match the project's images.

    See Also
    --------
    segstudio.open_project : Returns a project, whose `import_annotations` raises this error.
    """


class ProjectError(SegStudioError):
    """A project cannot be opened, or a change to it is invalid or cannot be saved.

    See Also
    --------
    segstudio.open_project : Opens a project, and can recover a damaged one.
    """


class ProjectBusy(ProjectError):
    """Another window or process holds the project's write lock."""


class ProjectDamaged(ProjectError):
    """The project file `path` fails validation. The message is `summary`, followed by how to recover the file."""

    def __init__(self, path: Path, summary: str) -> None:
        super().__init__(path, summary)
        self.path, self.summary = path, summary

    def __str__(self) -> str:
        argument = f'"{self.path}"' if sys.platform == "win32" else shlex.quote(str(self.path))
        return (
            f"{self.summary} It is left as it is. To salvage what is readable, run `segstudio recover {argument}` or "
            f"call segstudio.open_project({str(self.path)!r}, recover='salvage'). To restore the newest automatic "
            "backup instead, add --backup or pass recover='backup'. Both keep the damaged file."
        )


class WriteError(ProjectError):
    """Writing the project file failed. A retry may succeed."""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a MemoryError or an OpenCV allocation failure.

    OpenCV errors are matched by their message. They all have one type, and their code is a class attribute, which other
    threads overwrite.
    """
    is_opencv = type(error).__module__ == "cv2"
    return isinstance(error, MemoryError) or (
        is_opencv and any(message in str(error) for message in _OPENCV_MEMORY_MESSAGES)
    )


def create_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> ParameterError:
    """Return the error for a `name` that is not in `valid_names`, suggesting the closest match.

    `category` is the noun for `name` in the message, such as "method".
    """
    names = list(valid_names)
    matches = get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean '{matches[0]}'?" if matches else ""
    return ParameterError(f"Unknown {category} {name!r}.{hint} Choose from: {', '.join(names)}.")
