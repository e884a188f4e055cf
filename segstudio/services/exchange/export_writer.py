"""Writing the images of an export in an annotation format, and verifying the files by reading them back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from segstudio.core.errors import AnnotationError, ExportError, ImageError, SegStudioError
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import (
    AnnotationFormat,
    ClassMask,
    ExportImage,
    ReadOptions,
    WriteOptions,
    get_split_role,
)
from segstudio.io.filesystem.staged_output import StagedOutput
from segstudio.services.exchange.dropped_properties import DroppedProperty, find_dropped_properties
from segstudio.services.exchange.receipt import RASTERIZATION_KIND, Loss, find_losses


class WrittenFiles(NamedTuple):
    """The relative paths that an export wrote, and the differences found by reading them back."""

    image_files: list[str]
    index_files: list[str]
    losses: list[Loss]
    dropped: list[DroppedProperty]
    rerasterized_count: int


def write_and_verify_annotations(
    export_images: Sequence[ExportImage],
    format: AnnotationFormat,
    write_options: WriteOptions,
    staged_output: StagedOutput,
    context: RunContext,
) -> WrittenFiles:
    """Write `export_images` to `staged_output` in `format`, then read them back and compare each object.

    Raise ExportError if the files cannot be read back.
    """
    if format.specialize:
        format = format.specialize(export_images, write_options)

    def iterate_with_progress() -> Iterator[ExportImage]:
        for index, export_image in enumerate(export_images):
            context.create_subcontext(0.3, 0.5).report_progress(index / len(export_images))
            yield export_image

    try:
        with _translate_source_field_errors(export_images, write_options):
            files_per_image = context.create_subcontext(0, 0.3).map(
                lambda image: staged_output.write_files(format.encode_image(image, write_options)), export_images
            )
            index_files = staged_output.write_files(format.encode_index(iterate_with_progress(), write_options))
    finally:
        context.check_cancelled()  # A plug-in's guard reports a cancellation in the iterator as an ExportError.
    try:
        has_vertices = any(class_mask.geometry.rings for image in export_images for class_mask in image.objects)
        read_options = ReadOptions(needs_source_fields=False, needs_vertices=has_vertices)
        entries = format.read(staged_output.staging_directory, read_options).entries
        entries_by_file = {entry.source_path: entry for entry in entries}
        entries_by_name = {(name, entry.plane or 0): entry for entry in entries for name in entry.image_names}
        entries_by_name |= {(entry.image_names[0], entry.plane or 0): entry for entry in entries}
        entries_by_split = {
            (get_split_role(entry.split), name, entry.plane or 0): entry
            for entry in entries
            for name in entry.image_names
        }

        def verify_image(index: int) -> tuple[list[Loss], list[DroppedProperty]]:
            export_image = export_images[index]
            name_key = export_image.name, export_image.plane
            if files := files_per_image[index]:
                entry = entries_by_file.get(str(staged_output.staging_directory / files[0]))
            else:
                split_key = get_split_role(export_image.split), *name_key
                entry = entries_by_split.get(split_key) or entries_by_name.get(name_key)
            if entry is None or entry.shape not in (None, export_image.shape):
                raise AnnotationError(f"{export_image.title} matches no entry in the written files. Rename it.")
            decoded_objects = _remove_empty_objects(entry.read_objects(export_image.shape, []), export_image)
            losses = find_losses(export_image, decoded_objects, write_options, format.flattens_overlaps)
            dropped = find_dropped_properties(export_image, entry.attributes, decoded_objects, format, write_options)
            return list(losses), list(dropped)

        differences = context.create_subcontext(0.5, 1).map(verify_image, range(len(export_images)))
        all_losses = [loss for losses, _ in differences for loss in losses]
        return WrittenFiles(
            [name for names in files_per_image for name in names],
            index_files,
            [loss for loss in all_losses if loss.kind != RASTERIZATION_KIND],
            [dropped_property for _, dropped in differences for dropped_property in dropped],
            sum(loss.kind == RASTERIZATION_KIND for loss in all_losses),
        )
    except (AnnotationError, ImageError) as error:
        raise ExportError(f"The export could not be read back, so it was not kept. {error}") from None


@contextmanager
def _translate_source_field_errors(export_images: Sequence[ExportImage], options: WriteOptions) -> Iterator[None]:
    """Raise ExportError if a writer fails on imported fields, of which a project validates only the JSON syntax."""
    try:
        yield
    except SegStudioError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        objects = [class_mask for image in export_images for class_mask in image.objects]
        geometries = [class_mask.geometry for class_mask in objects]
        has_source_fields = any(options.class_fields.values()) or any(
            owner.source_fields for owners in ([options], export_images, objects, geometries) for owner in owners
        )
        if not has_source_fields:
            raise
        raise ExportError(
            f"The export failed with {error!r}. The imported fields in the project may be damaged: "
            "import the data set again."
        ) from error


def _remove_empty_objects(decoded_objects: list[ClassMask], export_image: ExportImage) -> list[ClassMask]:
    """Return `decoded_objects` without the `empty_objects` of `export_image`, numbered like its `objects`.

    A format may write a shape without pixels between two objects, which shifts the numbers of the later ones.
    """
    objects = [class_mask for class_mask in decoded_objects if class_mask.mask]
    if not export_image.empty_objects or len(objects) != len(export_image.objects):
        return objects
    objects.sort(key=lambda class_mask: class_mask.number)
    return [class_mask._replace(number=number) for number, class_mask in enumerate(objects, 1)]
