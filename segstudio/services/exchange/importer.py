"""Importing another program's annotations: a read-only preview, which is then applied in one transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import AnnotationError, SegStudioError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import ImageKey, normalize_class_name
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import (
    AmbiguousClassListError,
    AttributeChoices,
    ImportEntry,
    ProjectRecords,
    ReadOptions,
)
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, read_annotations
from segstudio.io.images.reader import ImageFile
from segstudio.io.images.slide_reader import read_plane_or_slide
from segstudio.services.exchange.entry_decoding import ImageMatch, ImportOptions, decode_entry
from segstudio.services.exchange.import_edits import import_classes, import_data_set_fields, import_image
from segstudio.services.exchange.stack_entries import split_stack_entries
from segstudio.services.exchange.suggestion_import import check_scores, describe_suggestion_import, import_suggestions
from segstudio.services.project.project import Project, Transaction
from segstudio.services.results.file_naming import list_entry_names, match_entries_to_images
from segstudio.services.suggestion.edits import MAX_PENDING_PER_IMAGE

MAX_OBJECTS = 2_000_000

_MAX_REPORTED_ERRORS = 10
_DROPPED_DETECTION_REASON = (
    f"Left out as already an object, already rejected, or beyond {MAX_PENDING_PER_IMAGE:,} on an image"
)
_NO_PROJECT_RECORDS = ProjectRecords()
_FREE_OUTLINE_PER_IMAGE = 100_000
"""Only the outline of an image's objects beyond this length is charged to the whole import's budget."""
_UPRIGHT_FRAME_WARNING = (
    "an image is stored with an EXIF rotation, and its annotation was taken as upright; "
    "if it is misplaced, import it in the stored frame (Rotation in the dialog, --stored-frame, stored_frame=True)"
)


class ImportReport(NamedTuple):
    """The result of an import. `str` gives a summary, followed by the notes.

    Attributes
    ----------
    format : str
        The name of the format that was read.
    images : int
        The number of images that were matched to annotations. Each plane of a stack counts as one.
    objects : int
        The number of objects that were added.
    notes : list of str
        Warnings about what was skipped or converted.
    suggestions : int or None
        The number of suggestions that were added, or None if the annotations were imported as objects.
    """

    format: str
    images: int
    objects: int
    notes: list[str]
    suggestions: int | None = None

    def __str__(self) -> str:
        count, noun = (self.objects, "object") if self.suggestions is None else (self.suggestions, "suggestion")
        return "\n".join(
            [f"Imported {format_count(count, noun)} on {format_count(self.images, 'image')}.", *self.notes]
        )


@dataclass(frozen=True)
class ImportPreview:
    """The decoded annotations of an import, matched to a project's images but not yet added to it."""

    format: str
    matches: list[ImageMatch]
    class_colours: Mapping[str, int | None]
    """The declared classes, each with its colour as 0xRRGGBB if it has one."""
    class_fields: Mapping[str, JsonObject]
    attribute_choices: Mapping[str, AttributeChoices]
    source_fields: JsonObject
    notes: Sequence[str]
    """The format's notes, then each distinct warning as a sentence, with its count if it occurred more than once."""
    model_name: str = ""
    """The file name of a model's detections, which are imported as suggestions. Empty for other annotations."""

    @property
    def item_noun(self) -> str:
        """What the matches' objects are imported as."""
        return "suggestion" if self.model_name else "object"

    @classmethod
    def from_path(
        cls,
        path: Path,
        image_directory: Path,
        image_names: Iterable[str],
        context: RunContext,
        options: ImportOptions,
        project_records: ProjectRecords = _NO_PROJECT_RECORDS,
    ) -> ImportPreview:
        """Read the annotations at `path`, and match them to `image_names`, which are relative to `image_directory`.

        An error in one image's entry is stored in its match; an error in the whole file raises AnnotationError.
        """
        try:
            read_options = ReadOptions(options.by_class, options.class_list_path, project_records)
            format, annotations = read_annotations(path, options.format, read_options)
        except AmbiguousClassListError as error:
            hint = "" if "--class-list" in str(error) else "\nPass --class-list FILE, or class_list= in Python."
            raise AmbiguousClassListError(f"{error}{hint}", error.candidate_paths) from None
        candidate_keys = match_entries_to_images(image_directory, image_names, annotations, options.matches)
        entries, candidate_keys = split_stack_entries(image_directory, annotations.entries, candidate_keys)
        matches = _create_matches(path, image_directory, entries, candidate_keys, options, context)
        if (object_count := sum(len(match.objects) for match in matches)) > MAX_OBJECTS:
            raise AnnotationError(
                f"{path} has {object_count:,} objects, and the limit is {MAX_OBJECTS:,} per import. Split it."
            )
        notes = list(annotations.notes)
        if annotations.holds_suggestions:
            matches = list(map(check_scores, matches))
            notes += describe_suggestion_import(matches, project_records.images)
        warnings = [warning for match in matches for warning in match.warnings]
        warnings += ["an entry was skipped as requested"] * (len(entries) - len(matches))
        if ANNOTATION_FORMATS[format].ignores_exif and not options.stored_frame:
            warnings += [_UPRIGHT_FRAME_WARNING for match in matches if match.has_ambiguous_frame]
        warning_notes = (
            f"{warning[0].upper()}{warning[1:]}{f' ({count:,} times)' * (count > 1)}."
            for warning, count in Counter(warnings).items()
        )
        with prefix_errors(path):
            return cls(
                format,
                matches,
                {normalize_class_name(name): colour for name, colour in annotations.class_colours.items()},
                {normalize_class_name(name): fields for name, fields in annotations.class_fields.items()},
                {normalize_class_name(name): choices for name, choices in annotations.attribute_choices.items()},
                annotations.source_fields,
                [*notes, *warning_notes],
                path.resolve().name if annotations.holds_suggestions else "",
            )

    def list_blocking_matches(self, skip_missing: bool) -> list[ImageMatch]:
        """Return the matches that block the import. `skip_missing` ignores missing images, unless no entry is valid."""
        failed_matches = [match for match in self.matches if match.error_message]
        if skip_missing and len(failed_matches) < len(self.matches):
            return [match for match in failed_matches if not match.is_missing]
        return failed_matches

    def apply_changes(
        self, transaction: Transaction, replace_objects: bool = False, skip_missing: bool = False
    ) -> ImportReport:
        """Add the matched objects in `transaction`, except those that exist with the same class and pixels.

        `replace_objects` removes the other objects of the matched images. Detections replace the images' pending
        suggestions instead, and change no object. Raise AnnotationError if
        `list_blocking_matches` returns any for `skip_missing`, or if an image has been resized.
        """
        if blocking_matches := self.list_blocking_matches(skip_missing):
            error_lines = map(format_match_error, blocking_matches[:_MAX_REPORTED_ERRORS])
            omitted_count = len(blocking_matches) - _MAX_REPORTED_ERRORS
            overflow_lines = [f"And {omitted_count:,} more."] * (omitted_count > 0)
            # The first note of a results list says how its ids were resolved, which explains a missing image.
            hint_lines = (
                self.notes[:1] if self.model_name and any(match.is_missing for match in blocking_matches) else ()
            )
            raise AnnotationError("\n".join(["Nothing was imported.", *error_lines, *overflow_lines, *hint_lines]))
        used_names = [class_mask.class_name for match in self.matches for class_mask in match.objects]
        colours = {name: self.class_colours.get(name) for name in (*self.class_colours, *used_names)}
        class_ids = import_classes(transaction, colours, self.class_fields, self.attribute_choices, self.format)
        import_data_set_fields(transaction, self.source_fields)
        added_counts = [
            import_suggestions(transaction, match.image_record, match.objects, class_ids, self.model_name)
            if self.model_name
            else import_image(
                transaction, match.image_record, match.objects, match.empty_objects, class_ids, replace_objects
            )
            for match in self.matches
            if match.image_record
        ]
        notes = list(self.notes)
        if duplicate_count := len(used_names) - sum(added_counts):
            reason = _DROPPED_DETECTION_REASON if self.model_name else "Already there, so not added again"
            notes.append(f"{reason}: {format_count(duplicate_count, self.item_noun)}.")
        if missing_names := [match.image_name for match in self.matches if match.is_missing]:
            notes.append(f"Skipped because the image is missing: {len(missing_names):,}, such as {missing_names[0]}.")
        if self.model_name:
            return ImportReport(self.format, len(added_counts), 0, notes, sum(added_counts))
        return ImportReport(self.format, len(added_counts), sum(added_counts), notes)


def collect_project_records(project: Project) -> ProjectRecords:
    """Return a snapshot of the classes and images of `project`, which a worker thread can read."""
    return ProjectRecords(project.ordered_classes, list(project.image_records.values()))


def format_match_error(match: ImageMatch) -> str:
    """Return the `error_message` of `match`, with the option that resolves it if the match is ambiguous."""
    if not match.candidate_keys:
        return match.error_message
    is_choice = len(match.candidate_keys) > 1
    image_name = match.candidate_keys[0].path if is_choice else ""
    return (
        f"{match.error_message} {'Choose one' if is_choice else 'Skip this entry'} with "
        f'--match "{match.entry_name}={image_name}", or matches={ {match.entry_name: image_name}!r} in Python.'
    )


def _create_matches(
    path: Path,
    image_directory: Path,
    entries: Sequence[ImportEntry],
    candidate_keys: Sequence[Sequence[ImageKey]],
    options: ImportOptions,
    context: RunContext,
) -> list[ImageMatch]:
    """Return a match for each of `entries` that `options` does not skip. Each image file is opened once."""
    entry_counts = Counter(keys[0] for keys in candidate_keys if len(keys) == 1)
    skipped_names = {name for name, image_name in (options.matches or {}).items() if not image_name}
    matches: dict[int, ImageMatch] = {}
    indices_by_path: dict[str, list[int]] = defaultdict(list)
    for index, (entry, entry_name, image_keys) in enumerate(
        zip(entries, list_entry_names(entries), candidate_keys, strict=True)
    ):
        if len(image_keys) == 1 and entry_counts[image_keys[0]] == 1:
            indices_by_path[image_keys[0].path].append(index)
        elif image_keys or skipped_names.isdisjoint((entry.image_names[0], entry.source_path)):
            matches[index] = _create_failed_match(entry, entry_name, image_keys, image_directory)
    silent_context = replace(context, on_progress=None)
    budget = DecodeBudget({Path(entry.source_path) for entry in entries})

    def decode_file_entries(image_path: str) -> None:
        with ExitStack() as stack:
            get_image_file = cache(lambda: stack.enter_context(closing(ImageFile(image_directory / image_path))))
            for index in indices_by_path[image_path]:
                context.check_cancelled()
                image_key = candidate_keys[index][0]
                try:
                    image = read_plane_or_slide(get_image_file(), image_key.plane)
                    matches[index] = decode_entry(entries[index], image_key, image, options, silent_context)
                except SegStudioError as error:
                    matches[index] = ImageMatch(image_path, error_message=str(error))
                with prefix_errors(path):
                    outline_length = sum(len(class_mask.mask.span_bounds) for class_mask in matches[index].objects)
                    budget.charge_cost(max(outline_length - _FREE_OUTLINE_PER_IMAGE, 0))

    context.map(decode_file_entries, list(indices_by_path))
    return [matches[index] for index in sorted(matches)]


def _create_failed_match(
    entry: ImportEntry, entry_name: str, image_keys: Sequence[ImageKey], image_directory: Path
) -> ImageMatch:
    """Return the error of an entry with no image, with several `image_keys`, or with one that another entry has too."""
    name = entry.image_names[0]
    if not image_keys:
        cause = f"there is no image {name} in {image_directory}"
    elif len(image_keys) == 1:
        cause = f"{image_keys[0].path} is described twice"
    else:
        other_count = len(image_keys) - 2
        cause = f"{name} could be {image_keys[0].path} or {image_keys[1].path}"
        cause += f", or {other_count:,} more" * (other_count > 0)
    return ImageMatch(
        name,
        error_message=f"{entry.source_path}: {cause}.",
        is_missing=not image_keys,
        entry_name=entry_name,
        candidate_keys=image_keys,
    )
