"""The choices of what the object export dialog writes: images of a project, or regions of a run."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from segstudio.core.arrays import Bools
from segstudio.core.records import ImageRecord, ImageStatus
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.registry import find_annotation_format
from segstudio.services.exchange.export_content import (
    ExportContent,
    ProjectSnapshot,
    collect_result_content,
    is_exported_class,
)
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_selection import ExportCount, PlaneRule, count_export
from segstudio.services.exchange.exporter import export_content, would_list_copies
from segstudio.services.exchange.receipt import ExportReceipt
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.object_table import ProjectObjects
from segstudio.services.measurement.table_export import TABLE_FORMAT, export_object_table
from segstudio.services.project.project import Project

type ExportJob = Callable[[RunContext], ExportReceipt]

_MAX_SUFFIX_LENGTH = 40


@dataclass
class ProjectScope:
    """Some or all of a project's images. It reads the project when it is used, so it includes the latest edits."""

    title: str
    directory_suffix: str
    """Appended to the name of the suggested output directory."""
    project: Project
    size_overrides: PixelSizeOverrides
    paths: Collection[str]
    """The relative paths of the scope's files. The whole project also has those that are not listed."""
    object_ids: Collection[int] | None = None
    is_whole_project: bool = False
    is_data_set: bool = False
    """Whether the options for unfinished images and for splits apply. Otherwise the user named each image."""
    description: str = ""

    def create_job(self, format_name: str, output_directory: Path, options: Options) -> ExportJob:
        """Capture the project, and return a function that exports the scope on a worker thread."""
        paths = None if self.is_whole_project else set(self.paths)
        if format_name == TABLE_FORMAT:
            objects = ProjectObjects.from_project(self.project, self.size_overrides, paths)
            return partial(export_object_table, objects, output_directory, options, object_ids=self.object_ids)
        collect_content = partial(
            self._capture_project().collect_content,
            options.only_finished,
            paths,
            self.object_ids,
            include_review=options.include_review,
            is_filtered=self.is_data_set,
        )
        return partial(_collect_and_export, collect_content, format_name, output_directory, options)

    def create_readability_job(self) -> Callable[[RunContext], set[str]]:
        """Return a function that finds the scope's annotated files that are unreadable, on a worker thread."""
        records = list(filter(self.project.is_started, self._list_records()))
        return partial(self._capture_project().find_unreadable_paths, records)

    def count_content(
        self, format_name: str, output_directory: Path, options: Options, unreadable_paths: Collection[str]
    ) -> ExportCount:
        """Return what `create_job` would write, given the result of `create_readability_job`."""
        project, is_table = self.project, format_name == TABLE_FORMAT
        omitted_class_ids = [
            record.id
            for record in project.classes.values()
            if (record.is_background if is_table else not is_exported_class(record))
        ]

        def count_objects(record: ImageRecord) -> int:
            if self.object_ids is not None:
                objects = project.get_annotation(record).select_objects(self.object_ids)
                return sum(item.class_id not in omitted_class_ids for item in objects)
            object_count = project.image_object_counts[record.id]
            for class_id in omitted_class_ids:
                object_count -= project.object_counts[record.id, class_id]
            return object_count

        include_review = options.include_review or is_table or not self.is_data_set
        rule = PlaneRule(options.only_finished, include_review, self.object_ids is None and not is_table)
        skips_unreadable = (
            unreadable_paths
            and not is_table
            and options.copy_images is None
            and not would_list_copies(project.image_directory, find_annotation_format(format_name), output_directory)
        )
        object_counts = ((record, count_objects(record)) for record in self._list_records())
        return count_export(object_counts, self.paths, rule, unreadable_paths if skips_unreadable else ())

    def count_unaccepted_suggestions(self) -> int:
        """Return the number of suggestions that the filmstrip counts on the scope's images, or 0 for a selection."""
        records = self._list_records() if self.object_ids is None else []
        counts = self.project.count_unaccepted_suggestions()
        return sum(counts[record.id] for record in records)

    def has_images_in_review(self) -> bool:
        return any(record.status == ImageStatus.REVIEW for record in self._list_records())

    def _list_records(self) -> list[ImageRecord]:
        paths = set(self.paths)
        records = self.project.image_records.values()
        return [record for record in records if self.is_whole_project or record.path in paths]

    def _capture_project(self) -> ProjectSnapshot:
        return ProjectSnapshot.from_project(self.project, self.size_overrides)


@dataclass
class RegionScope:
    """Some or all regions of a run."""

    title: str
    directory_suffix: str
    result: Segmentation
    selected_labels: Bools | None = None

    def create_job(self, format_name: str, output_directory: Path, options: Options) -> ExportJob:
        """Return a function that exports the regions on a worker thread."""

        def collect_content(_: RunContext) -> ExportContent:
            return collect_result_content(self.result, self.selected_labels)

        return partial(_collect_and_export, collect_content, format_name, output_directory, options)


def format_filter_suffix(criteria: Collection[str]) -> str:
    """Return a directory name suffix for the filter `criteria`, so that each filter has its own suggested directory."""
    words = re.findall(r"\w+", " ".join(["filtered", *criteria]).casefold())
    return f"-{'-'.join(words)}"[:_MAX_SUFFIX_LENGTH].rstrip("-")


def _collect_and_export(
    collect_content: Callable[[RunContext], ExportContent],
    format_name: str,
    output_directory: Path,
    options: Options,
    context: RunContext,
) -> ExportReceipt:
    content = collect_content(context.create_subcontext(0, 0.2))
    return export_content(content, format_name, output_directory, options, context.create_subcontext(0.2, 1))
