"""The totals of counting or classifying the objects of a project."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from segstudio.core.errors import SegStudioError
from segstudio.core.records import ImageKey, format_image_error
from segstudio.core.text_format import format_count
from segstudio.services.runs.class_counts import compute_class_percentages, format_class_counts
from segstudio.services.runs.steps import StepError


class ImageFailure(NamedTuple):
    """Why an image could not be processed. It holds text, because an exception's traceback would retain the pixels."""

    message: str
    summary: str
    """`message` without a list of columns."""

    @classmethod
    def from_message(cls, message: str) -> ImageFailure:
        return cls(message, message)

    @classmethod
    def from_error(cls, image_key: ImageKey, error: SegStudioError) -> ImageFailure:
        short_error = StepError(error.summary) if isinstance(error, StepError) else error
        return cls(format_image_error(image_key, error), format_image_error(image_key, short_error))


@dataclass
class CountingReport:
    """The totals of counting or classifying a project's objects. Each plane of a stack is one image.

    Attributes
    ----------
    class_counts : dict of str to int
        The number of objects on the processed images, by class name.
    failures : list of ImageFailure
        An entry for each image that could not be processed, and is unchanged.
    verb : str
        The first word of the report's text.
    image_count : int
        The number of images that were processed.
    skipped_count : int
        The number of images that were not counted, because they have objects or are finished.
    """

    class_counts: Counter[str]
    failures: list[ImageFailure] = field(default_factory=list)
    verb: str = "Counted"
    image_count: int = 0
    skipped_count: int = 0

    @property
    def object_count(self) -> int:
        """The number of objects on the processed images."""
        return self.class_counts.total()

    @property
    def error_messages(self) -> list[str]:
        """A message for each image that could not be processed."""
        return [failure.message for failure in self.failures]

    def __str__(self) -> str:
        text = f"{self.verb} {format_count(self.object_count, 'object')} on {format_count(self.image_count, 'image')}"
        if len(self.class_counts) > 1 and self.object_count:
            text += f": {format_class_counts(compute_class_percentages(self.class_counts))}"
        text += "."
        if self.skipped_count:
            text += f" Skipped {format_count(self.skipped_count, 'image')} with objects or a finished status."
        return text + f" {format_count(len(self.failures), 'image')} failed." * bool(self.failures)
