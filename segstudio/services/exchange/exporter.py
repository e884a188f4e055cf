"""Exporting objects as a data set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from segstudio.core.errors import ExportError, ImageError
from segstudio.core.records import ImageKey
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import AnnotationFormat, ExportImage
from segstudio.io.annotations.registry import find_annotation_format
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.paths import OUTPUT_MARKER
from segstudio.services.exchange.dropped_properties import describe_dropped_properties, find_foreign_fields
from segstudio.services.exchange.export_content import ExportContent
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_record import commit_export, format_record_key
from segstudio.services.exchange.export_sequences import arrange_sequences, find_frame_groups
from segstudio.services.exchange.export_splits import apply_splits, assign_splits, format_split_sizes
from segstudio.services.exchange.export_tiles import copy_tiles
from segstudio.services.exchange.export_tiling import TilingPlan, plan_tiling
from segstudio.services.exchange.export_writer import write_and_verify_annotations
from segstudio.services.exchange.image_copies import ImageCopier
from segstudio.services.exchange.receipt import ExportReceipt, ImageNotes
from segstudio.services.exchange.source_image import SourceImage, add_stack_planes, link_source_image


def export_content(
    content: ExportContent, format: str, output_directory: Path, options: Options, context: RunContext
) -> ExportReceipt:
    """Export `content` in `format` to `output_directory`, and return the receipt.

    The directory changes only after all files have been written and read back. Raise ParameterError for invalid
    `options`, and ExportError if the export fails.
    """
    options = options.validate_for_format(format)
    annotation_format = find_annotation_format(format)
    _check_request(content, output_directory, options)
    if is_copy_default := options.copy_images is None:
        content, options = _resolve_copy_default(content, annotation_format, output_directory, options)
    max_track_id = max((item.track_id or 0 for image in content.images for item in image.objects), default=0)
    write_options = options.create_write_options(content.class_colours)._replace(
        class_fields=content.class_fields,
        source_fields=content.source_fields,
        max_track_id=max_track_id,
        attribute_choices=content.attribute_choices,
    )
    # Without copies, no image would be in the directories of a generated split.
    needs_split = annotation_format.needs_validation_split and bool(options.copy_images)
    needs_split &= not (annotation_format.keeps_imported_splits and format in content.source_fields)
    frame_groups = find_frame_groups(content.images, annotation_format.groups_sequences)
    splits, split_notes = assign_splits(content.images, content.pixel_hashes, options, needs_split, frame_groups)
    originals = apply_splits(content.images, splits, annotation_format)
    if annotation_format.groups_sequences:
        originals = arrange_sequences(originals, content.sources)
    tiling = plan_tiling(originals, content.sources, annotation_format, options, is_copy_default, context)
    with open_staged_output(output_directory) as staged_output:
        copier = ImageCopier(format, annotation_format, staged_output) if options.copy_images else None
        image_notes = ImageNotes()
        export_images = _prepare_images(
            originals,
            content,
            tiling,
            copier,
            annotation_format,
            output_directory,
            image_notes,
            context.create_subcontext(0, 0.5),
        )
        written = write_and_verify_annotations(
            export_images, annotation_format, write_options, staged_output, context.create_subcontext(0.5, 0.95)
        )
        context.check_cancelled()
        stems = [image.stem for image in content.images]
        with staged_output.lock_destination():
            record_key = format_record_key(format, content.origin)
            is_split = any(image.split != splits.get(image.name, "") for image in content.images)
            commit_export(staged_output, record_key, content.is_complete, stems, options, written.index_files, is_split)
    notes = content.notes + tiling.notes + image_notes.format_lines()
    if annotation_format.partial_export_note and content.has_omitted_images and not options.copy_images:
        notes.append(annotation_format.partial_export_note)
    notes += filter(None, [*split_notes, format_split_sizes(export_images)])
    if stale_count := staged_output.stale_file_count:
        notes.append(f"Removed {format_count(stale_count, 'file')} of the earlier export that this one does not have.")
    dropped = describe_dropped_properties([*written.dropped, *find_foreign_fields(originals, write_options, format)])
    notes += [f"Not stored: {description}." for description in dropped]
    object_count = sum(len(export_image.objects) for export_image in export_images)
    return ExportReceipt(
        format,
        output_directory,
        len(export_images),
        object_count,
        written.losses,
        notes,
        dropped,
        options.boxes,
        written.rerasterized_count,
    )


def _prepare_images(
    originals: Sequence[ExportImage],
    content: ExportContent,
    tiling: TilingPlan,
    copier: ImageCopier | None,
    format: AnnotationFormat,
    output_directory: Path,
    notes: ImageNotes,
    context: RunContext,
) -> list[ExportImage]:
    """Return `originals` or their tiles, each referring to its image file. Without `copier`, that is the original."""

    def prepare_file(planes: list[ExportImage]) -> list[tuple[ExportImage, str]]:
        source = content.sources[planes[0].name]
        planes = add_stack_planes(planes, source)
        if copier and ImageKey(planes[0].name, planes[0].plane) not in tiling.uncopied_slides:
            return copier.copy_planes(planes, source, replace(context, thread_count=1))
        return _link_planes(planes, source, format, output_directory)

    whole_images = [image for image in originals if ImageKey(image.name, image.plane) not in tiling.tiles]
    groups = groupby(
        whole_images, lambda image: (image.name, ImageKey(image.name, image.plane) in tiling.uncopied_slides)
    )
    files = [list(planes) for _, planes in groups]
    whole_fraction = len(whole_images) / len(originals)
    results = context.create_subcontext(0, whole_fraction).map(prepare_file, files)
    prepared = [(planes[0].name, pairs) for planes, pairs in zip(files, results, strict=True)]
    tiled_files = [(name, list(keys)) for name, keys in groupby(tiling.tiles, lambda image_key: image_key.path)]
    for index, (name, image_keys) in enumerate(tiled_files):
        fractions = (whole_fraction + (1 - whole_fraction) * step / len(tiled_files) for step in (index, index + 1))
        if copier and (tiles := [tile for image_key in image_keys for tile in tiling.tiles[image_key]]):
            prepared.append(
                (name, copy_tiles(tiles, content.sources[name], copier, context.create_subcontext(*fractions)))
            )
    for name, pairs in prepared:
        for _, note in pairs:
            notes.add_note(note, name)
    return [export_image for _, pairs in prepared for export_image, _ in pairs]


def _check_request(content: ExportContent, output_directory: Path, options: Options) -> None:
    """Raise ExportError if `content` is empty, or if `options` request copies in the project's own directory."""
    if not content.images:
        if options.only_finished:
            reason = "is finished. Mark some as done, or leave that option off"
        elif content.review_count:
            reason = "has reviewed objects. Mark the images in review as done, or set include_review"
        elif content.suggestion_count:
            reason = "has objects yet, only suggestions. Accept them first"
        else:
            reason = "has objects yet"
        raise ExportError(f"There is nothing to export: no image here {reason}.")
    if options.copy_images and output_directory.resolve() == content.origin.resolve():
        raise ExportError(
            f"Copies in {output_directory} would be listed as additional project images. Choose another folder."
        )


def _resolve_copy_default(
    content: ExportContent, format: AnnotationFormat, output_directory: Path, options: Options
) -> tuple[ExportContent, Options]:
    """Return `content` and `options` for an export whose `copy_images` is unset.

    Images are copied unless the copies would be listed among the originals, or no file is readable. An unreadable
    image is left out of an export with copies, since a consumer would fail on it.
    """
    if would_list_copies(content.image_directory, format, output_directory):
        note = "The images were not copied, since the copies would be listed among the originals."
        return replace(content, notes=[*content.notes, note]), replace(options, copy_images=False)
    readable_images = [image for image in content.images if image.name not in content.unreadable_names]
    if readable_images and content.unreadable_names:
        note = "Images that cannot be read were left out. Export without copying the images to keep their objects."
        content = replace(content, images=readable_images, notes=[*content.notes, note])
    return content, replace(options, copy_images=bool(readable_images))


def would_list_copies(image_directory: Path | None, format: AnnotationFormat, output_directory: Path) -> bool:
    """Return whether a listing of `image_directory` would include copies in `output_directory`.

    A listing skips a directory with OUTPUT_MARKER, which an export adds to a new or empty directory.
    """
    if image_directory is None:
        return False
    image_directory = image_directory.resolve()
    output_directory = output_directory.resolve()
    if image_directory.is_relative_to(output_directory):
        copy_directories = (output_directory / format.get_image_directory(split) for split in ("", "train", "val"))
        return any(directory.is_relative_to(image_directory) for directory in copy_directories)
    if not output_directory.is_relative_to(image_directory):
        return False
    is_marked = any(
        (directory / OUTPUT_MARKER).exists()
        for directory in (output_directory, *output_directory.parents)
        if directory.parent.is_relative_to(image_directory)
    )
    return not is_marked and any(output_directory.glob("[!.]*"))


def _link_planes(
    planes: Sequence[ExportImage], source: SourceImage, format: AnnotationFormat, output_directory: Path
) -> list[tuple[ExportImage, str]]:
    """Return each of the `planes` of one file, updated to refer to the original, with a warning or ""."""
    has_exif_rotation = False
    with suppress(ImageError):  # `ExportContent.notes` already reports an unreadable image.
        has_exif_rotation = format.ignores_exif and source.has_exif_rotation
        if format.stores_pixel_size:
            images = source.open_planes([plane.plane for plane in planes])
            planes = [plane._replace(pixel_size=image.pixel_size) for plane, image in zip(planes, images, strict=True)]
    return [
        (link_source_image(plane, source.path, output_directory), _get_copy_warning(plane, format, has_exif_rotation))
        for plane in planes
    ]


def _get_copy_warning(export_image: ExportImage, format: AnnotationFormat, has_exif_rotation: bool) -> str:
    """Return why consumers of `format` need a copy of the image, or "" if they can use the original."""
    if format.matches_by_stem and not f"/{export_image.name.rpartition('.')[0]}".endswith(f"/{export_image.stem}"):
        return "Its annotation file has another name, so a consumer pairs them only if the images are copied"
    if export_image.plane:
        return "A later plane of a stack, which most consumers find only if the images are copied"
    if has_exif_rotation:
        return "Stored with an EXIF rotation. The masks are upright, so copy the images if a consumer ignores EXIF"
    return ""
