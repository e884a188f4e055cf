"""Recomputing existing objects' masks with a cut-out backend: converting boxes to masks, and refining outlines."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from segstudio.core.annotation import Annotation
from segstudio.core.errors import ImageError
from segstudio.core.geometry import GeometryKind
from segstudio.core.mask import Mask
from segstudio.core.records import ImageRecord, ImageStatus, ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.cutout.prompts import CutoutBackend
from segstudio.engine.cutout.refinement import convert_box_to_mask, refine_mask
from segstudio.engine.cutout.region_prompts import recompute_mask
from segstudio.engine.masks.specks import remove_new_specks
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.project.image_edits import ImageChange, format_resized_message, get_image_change_status
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.protection import is_protected

_CACHE_BYTES = 128 * 2**20

ObjectsByImage = dict[ImageRecord, list[ObjectRecord]]


class MaskOperation(Enum):
    """How masks are recomputed. The value is the title of the undo entry."""

    CONVERT_BOXES = "Boxes to masks"
    REFINE = "Refine"

    def create_filter(self, project: Project) -> Callable[[ObjectRecord], bool]:
        """Return a thread-safe predicate for the objects of `project` that this operation applies to.

        It rejects hidden and locked objects, and those of the background class.
        """
        classes = {class_id: item for class_id, item in project.classes.items() if not item.is_background}
        return lambda record: (
            (record.geometry.kind == GeometryKind.BOX) == (self is MaskOperation.CONVERT_BOXES)
            and record.class_id in classes
            and not is_protected(record, classes)
            and bool(record.mask)
        )

    def create_collector(
        self, project: Project, image_records: Iterable[ImageRecord]
    ) -> Callable[[RunContext], ObjectsByImage]:
        """Return a thread-safe function that lists the objects in `image_records` that this operation applies to."""
        read_objects, is_applicable = project.create_object_reader(), self.create_filter(project)
        sorted_records = sorted(image_records, key=lambda image_record: image_record.image_key)

        def collect_objects(context: RunContext) -> ObjectsByImage:
            objects_by_image = {}
            for index, image_record in enumerate(sorted_records):
                context.report_progress(index / len(sorted_records))
                if records := list(filter(is_applicable, read_objects(image_record))):
                    objects_by_image[image_record] = records
            return objects_by_image

        return collect_objects


class RecomputationReport(NamedTuple):
    """What became of the objects of a MaskRecomputation."""

    changed_count: int
    unchanged_count: int
    """The objects whose recomputed mask equals their old one."""
    stale_count: int
    """The objects that were reshaped, locked or deleted during the computation, and are left alone."""
    review_count: int
    """The images that were marked for review."""


@dataclass(eq=False)
class MaskRecomputation:
    """One run of `operation`. Call `compute_masks` on any thread, and `apply_changes` in a transaction.

    `apply_changes` may be called before `compute_masks` has finished. It then stages the masks computed so far.
    """

    project: Project
    operation: MaskOperation
    objects_by_image: ObjectsByImage
    marks_for_review: bool = False
    """Whether each changed image gets the status "review", because nobody has seen its new masks."""
    error_messages: list[str] = field(default_factory=list)
    """One for each image that was skipped."""
    results: list[tuple[ImageRecord, ObjectRecord, Mask]] = field(default_factory=list)

    @property
    def object_count(self) -> int:
        return sum(map(len, self.objects_by_image.values()))

    def compute_masks(self, backend: CutoutBackend, displayed_image: Plane | None, context: RunContext) -> None:
        """Append to `results` and `error_messages`, with one image in memory at a time.

        `displayed_image` is not read again, and only its features use the cache of `context`.
        """
        compute_mask = refine_mask if self.operation is MaskOperation.REFINE else convert_box_to_mask
        displayed_key = (
            self.project.find_image_key(displayed_image.path, displayed_image.plane)
            if displayed_image and displayed_image.path
            else None
        )

        def process_image(image_record: ImageRecord, records: Sequence[ObjectRecord], context: RunContext) -> None:
            if displayed_image and image_record.image_key == displayed_key:
                image = displayed_image
            else:
                image = readers.open_plane(self.project.image_directory / image_record.path, image_record.plane)
                context = replace(context, cache=WorkCache(_CACHE_BYTES))
            _check_image_unchanged(image_record, image)
            for index, record in enumerate(records):
                context.report_progress(index / len(records))
                mask = recompute_mask(
                    image,
                    record.mask,
                    lambda pixels, old_mask: compute_mask(
                        pixels, backend, old_mask, replace(context, on_progress=None)
                    ),
                )
                self.results.append((image_record, record, mask.precompute_properties()))

        start, object_count = 0, self.object_count
        with closing(SharedPlaneReaders()) as readers:
            for image_record, records in self.objects_by_image.items():
                image_context = context.create_subcontext(start / object_count, (start + len(records)) / object_count)
                image_context.report_progress(0)
                try:
                    process_image(image_record, records, image_context)
                except ImageError as error:
                    self.error_messages.append(str(error))
                start += len(records)

    def apply_changes(self, transaction: Transaction) -> RecomputationReport:
        """Stage the new masks in `transaction`. Each object keeps its other fields, as they are now."""
        project, results = transaction.project, list(self.results)
        is_applicable = self.operation.create_filter(project)
        results_by_image: dict[ImageRecord, dict[int, tuple[ObjectRecord, Mask]]] = {}
        for image_record, record, mask in results:
            results_by_image.setdefault(image_record, {})[record.id] = record, mask
        changed_count = current_count = review_count = 0
        for old_image_record, image_results in results_by_image.items():
            current_image_record = project.image_records_by_id.get(old_image_record.id)
            if current_image_record is None or current_image_record.pixel_hash != old_image_record.pixel_hash:
                continue
            annotation = project.get_annotation(current_image_record)
            new_masks = {}
            for record in filter(
                is_applicable, transaction.context.iterate_items(annotation.select_objects(image_results))
            ):
                old_record, mask = image_results[record.id]
                if (record.mask, record.geometry) == (old_record.mask, old_record.geometry):
                    new_masks[record] = mask
            if self.operation is MaskOperation.REFINE:
                new_masks = _avoid_neighbours(annotation, new_masks)
            changed_masks = {
                record: mask
                for record, mask in transaction.context.iterate_items(new_masks.items())
                if mask and mask != record.mask
            }
            for record, mask in changed_masks.items():
                transaction.stage_change(record, record.replace_mask(mask))
            if changed_masks and self.marks_for_review:
                transaction.stage_change(current_image_record, current_image_record._replace(status=ImageStatus.REVIEW))
                review_count += 1
            changed_count += len(changed_masks)
            current_count += len(new_masks)
        return RecomputationReport(
            changed_count, current_count - changed_count, len(results) - current_count, review_count
        )


def _check_image_unchanged(image_record: ImageRecord, image: Plane) -> None:
    """Raise ImageError if `image` is not the one that `image_record` describes."""
    match get_image_change_status(image_record, image):
        case ImageChange.RESIZED:
            raise ImageError(format_resized_message(image_record, image))
        case ImageChange.CHANGED:
            raise ImageError(
                f"{image_record.path} has changed since it was annotated. Open it, and confirm that its objects fit."
            )


def _avoid_neighbours(annotation: Annotation, new_masks: dict[ObjectRecord, Mask]) -> dict[ObjectRecord, Mask]:
    """Return `new_masks` without the pixels that they would gain from another object of `annotation`.

    Boxes do not count, nor does an object that overlaps half of the smaller of the two, as a cell does its nucleus.
    """
    resolved = {record: mask & record.mask for record, mask in new_masks.items()}
    # The boxes of the new masks are searched too, so that two objects cannot both gain one background pixel.
    extents = Annotation(
        tuple(
            record._replace(mask=record.mask | new_masks[record]) if record in new_masks else record
            for record in annotation.objects
        )
    )
    records_by_id = {record.id: record for record in annotation.objects}
    for record, mask in new_masks.items():
        occupied = Mask.from_union(
            resolved.get(other, other.mask)
            for other in (records_by_id[extent.id] for extent in extents.find_objects_in_box(mask.box))
            if other.geometry.kind != GeometryKind.BOX
            and 2 * other.mask.compute_intersection_area(record.mask) < min(other.mask.area, record.mask.area)
        )
        blocked = (mask - record.mask) & occupied
        resolved[record] = remove_new_specks(mask, mask - blocked, blocked=blocked) if blocked else mask
    return resolved
