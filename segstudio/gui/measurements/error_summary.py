"""A short description of the errors of many images."""

import re
from collections.abc import Sequence

from segstudio.core.text_format import format_count
from segstudio.services.analysis.counting_report import ImageFailure

_MAX_LISTED_ERRORS = 4


def summarize_image_errors(heading: str, failures: Sequence[ImageFailure]) -> str:
    """Return `heading` and the first few `failures`. A stack's planes share a line, which lists no columns."""
    lines = [re.sub(r", plane \d+:", ":", failure.summary, count=1) for failure in failures]
    lines = list(dict.fromkeys(lines))
    if len(lines) > _MAX_LISTED_ERRORS:
        lines[_MAX_LISTED_ERRORS:] = [f"And {format_count(len(lines) - _MAX_LISTED_ERRORS, 'other error')}."]
    return "\n\n".join([heading, *lines])
