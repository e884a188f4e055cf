"""Staging the files of one result of a batch, and building its journal entry."""

import base64
import io
from dataclasses import astuple
from typing import Any

from segstudio.core.text_format import format_count
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import WriteOptions
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.filesystem.staged_output import StagedOutput
from segstudio.io.labels import writers
from segstudio.services.batch.task import (
    BatchConfig,
    Task,
    list_written_formats,
)
from segstudio.services.exchange.export_content import MAX_REGIONS, convert_result_to_image, create_region_classes
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_writer import write_and_verify_annotations
from segstudio.services.exchange.receipt import ExportReceipt
from segstudio.services.exchange.source_image import SourceImage, add_stack_planes, link_source_image
from segstudio.services.results.result_export import RESULT_FORMATS, ExportSelection
from segstudio.services.runs.class_counts import (
    count_classes,
)
from segstudio.services.runs.steps import list_class_names


def create_region_write_options(format_name: str, config: BatchConfig) -> WriteOptions:
    """Return the default options of the annotation format `format_name`, for the regions of the batch `config`."""
    return Options().validate_for_format(format_name).create_write_options(create_region_classes(config.class_names))


def stage_result(
    result: Segmentation,
    task: Task,
    config: BatchConfig,
    earlier_formats: set[str],
    staged_output: StagedOutput,
    context: RunContext,
) -> dict[str, Any]:
    """Stage `result` in each of `config.formats`, and return its journal entry.

    The entry includes the statistics and masks from which the tables and index files are built.
    """
    image = result.image
    selection = ExportSelection(result, context)
    entry: dict[str, Any] = {"summary": _format_summary(result), "size": image.shape, "formats": {}, "losses": {}}
    if config.projection:
        entry["projection"] = str(config.projection)
    if result.chosen_values:
        entry["chosen_values"] = dict(result.chosen_values)
    if result.class_names is not None:
        class_counts = count_classes(result.class_names, list_class_names(config.recipe.steps))
        entry["class_counts"] = [[name, object_count] for name, object_count, _ in class_counts]
    export_image = None
    for format_name in config.formats:
        if format_name in RESULT_FORMATS:
            file_name = task.entry_name + RESULT_FORMATS[format_name].ending
            with staged_output.reserve_path(file_name).open("wb") as file:
                RESULT_FORMATS[format_name].write(file, selection)
            entry["formats"][format_name] = [file_name]
            continue
        export_image = export_image or link_source_image(
            add_stack_planes(
                [convert_result_to_image(result, task.name, task.stem)], SourceImage.from_image(result.image)
            )[0],
            task.path,
            config.output_directory,
        )
        write_result = write_and_verify_annotations(
            [export_image],
            ANNOTATION_FORMATS[format_name],
            create_region_write_options(format_name, config),
            staged_output,
            context,
        )
        staged_output.discard_files(write_result.index_files)
        entry["formats"][format_name] = write_result.image_files
        if write_result.losses:
            receipt = ExportReceipt(format_name, config.output_directory, losses=write_result.losses)
            entry["losses"][format_name] = f"in {format_name}, {receipt.loss_summary}"
    if other_formats := earlier_formats.difference(config.formats):
        entry["earlier_formats"] = sorted(other_formats)
    # A later batch rebuilds the index of an earlier format from these masks.
    annotation_formats = filter(None, map(ANNOTATION_FORMATS.get, list_written_formats(entry) - RESULT_FORMATS.keys()))
    needs_masks = any(annotation_format.index_needs_objects for annotation_format in annotation_formats)
    if config.is_task_linked(task):
        entry["axes"] = [*task.axes, image.pixel_size and astuple(image.pixel_size)]
        needs_masks |= result.count <= MAX_REGIONS
    if needs_masks:
        export_image = export_image or convert_result_to_image(result, task.name, task.stem)
        entry["masks"] = [
            base64.b64encode(class_mask.mask.compressed_spans).decode() for class_mask in export_image.objects
        ]
        if result.class_names is not None:
            entry["mask_classes"] = [class_mask.class_name for class_mask in export_image.objects]
    if config.has_table or config.projection:  # A later batch could not compute the table from a plane.
        writers.write_table(buffer := io.BytesIO(), selection.table)
        entry["table"] = buffer.getvalue().decode()
    return entry


def _format_summary(result: Segmentation) -> str:
    """Return the region count of `result` as text, with its plane and working size where they apply."""
    image, (height, width) = result.image, result.working_shape
    plane_text = f" in plane {image.plane} of 0 to {image.planes - 1}" * (image.planes > 1)
    return (
        format_count(result.count, "region")
        + plane_text
        + f", worked at {width} x {height}" * ((height, width) != image.shape)
    )
