"""Importing a model's scored detections as suggestions."""

from collections.abc import Iterable, Mapping, Sequence

from segstudio.core.errors import AnnotationError, ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import FINISHED_STATUSES, ImageRecord, SuggestionRecord, format_image_error
from segstudio.core.text_format import format_count
from segstudio.io.annotations.base import ClassMask
from segstudio.services.exchange.entry_decoding import ImageMatch
from segstudio.services.project.project import Transaction
from segstudio.services.suggestion.edits import replace_suggestions


def check_scores(match: ImageMatch) -> ImageMatch:
    """Return `match`, or a failed match if one of its objects has no "score" attribute from 0 to 1."""
    for class_mask in match.objects:
        score = class_mask.attributes.get("score")
        if score is None or not 0 <= score <= 1:
            return ImageMatch(
                match.image_name,
                error_message=f"{match.image_name}, detection {class_mask.number}: score must be a number from 0 to 1; "
                f"got {'no number' if score is None else score}.",
            )
    return match


def describe_suggestion_import(matches: Sequence[ImageMatch], image_records: Iterable[ImageRecord]) -> list[str]:
    """Return the preview's notes on importing `matches` as suggestions into a project with `image_records`."""
    notes = ["Detections with scores become suggestions, which replace these images' pending ones. No object changes."]
    finished_keys = {record.image_key for record in image_records if record.status in FINISHED_STATUSES}
    if count := sum(match.image_record.image_key in finished_keys for match in matches if match.image_record):
        notes.append(f"Already finished: {format_count(count, 'image')}. Only unfinished images show suggestions.")
    return notes


def import_suggestions(
    transaction: Transaction,
    image_record: ImageRecord,
    class_masks: Sequence[ClassMask],
    class_ids: Mapping[str, int],
    model_name: str,
) -> int:
    """Stage `class_masks` with `replace_suggestions`, and return how many were stored.

    Raise AnnotationError if the image has changed since it was annotated.
    """
    records = []
    for class_mask in class_masks:
        attributes = class_mask.attributes.to_dict()
        score = float(attributes.pop("score"))
        records.append(
            SuggestionRecord(
                0,
                0,
                class_ids[class_mask.class_name],
                class_mask.mask,
                score,
                geometry=class_mask.geometry,
                attributes=JsonObject.from_mapping(attributes),
                track_id=class_mask.track_id,
                source_fields=class_mask.source_fields,
            )
        )
    try:
        return len(replace_suggestions(transaction, image_record, records, model_name))
    except ProjectError as error:
        raise AnnotationError(f"Nothing was imported. {format_image_error(image_record.image_key, error)}") from None
