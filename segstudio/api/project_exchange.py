"""The methods of the Python API that export and import annotations."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.engine.runtime.context import RunContext
from segstudio.services.exchange.entry_decoding import ImportOptions
from segstudio.services.exchange.export_content import ProjectSnapshot
from segstudio.services.exchange.export_options import parse_export_options
from segstudio.services.exchange.exporter import export_content
from segstudio.services.exchange.importer import ImportPreview, ImportReport, collect_project_records
from segstudio.services.exchange.receipt import ExportReceipt
from segstudio.services.measurement.object_table import ProjectObjects
from segstudio.services.measurement.table_export import TABLE_FORMAT, export_object_table


class ExchangeMethods(ProjectHandle):
    """The part of `OpenProject` that exports and imports annotations."""

    @synchronized
    def export(
        self,
        format: str,
        out: PathLike,
        *,
        images: Iterable[PathLike] | None = None,
        objects: Iterable[int] | None = None,
        **options: Any,
    ) -> ExportReceipt:
        """Write the annotations as a data set, and verify it by reading it back.

        Parameters
        ----------
        format : str
            The annotation format, such as "coco" or "yolo", or "csv" for the table of `measure_objects`.
        out : str or os.PathLike
            The output directory.
        images : iterable of str or os.PathLike, optional
            The images to export. By default, all that have objects or are finished, except those in review.
        objects : iterable of int, optional
            The ids of the objects to export. By default, all.
        **options
            `copy_images`, `only_finished`, `include_review`, `validation`, `seed`, `by_class`, `polygons`, `boxes`,
            `simplify`, `tile_size`, `tile_overlap` and `empty_tiles`, which docs/formats.md describes.

        Returns
        -------
        receipt
            The counts of `images` and `objects`, with `lowest_iou`, `notes`, `losses` and `dropped`.

        Raises
        ------
        ParameterError
            If `format` or an option is unknown or invalid.
        ProjectError
            If one of `images` is not in the project.
        ExportError
            If the data set cannot be written to `out`.

        Examples
        --------
        >>> project.export("coco", "dataset").lowest_iou
        1.0
        """
        export_options = parse_export_options(options)
        project = self._project
        context = RunContext()
        relative_paths = self._find_image_paths(images)
        object_ids = None if objects is None else set(objects)
        if format == TABLE_FORMAT:
            project_objects = ProjectObjects.from_project(project, paths=relative_paths)
            return export_object_table(project_objects, Path(out), export_options, context, object_ids)
        export_options = export_options.validate_for_format(format)
        content = ProjectSnapshot.from_project(project).collect_content(
            export_options.only_finished, relative_paths, object_ids, context, export_options.include_review
        )
        return export_content(content, format, Path(out), export_options, context)

    @synchronized
    def import_annotations(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        replace: bool = False,
        skip_missing: bool = False,
        by_class: bool = False,
        split_parts: bool = False,
        class_list: PathLike | None = None,
        matches: Mapping[str, str] | None = None,
        stored_frame: bool = False,
    ) -> ImportReport:
        """Import annotations as one change: either all are added or none.

        Parameters
        ----------
        path : str or os.PathLike
            An annotation file or a directory of them.
        format : str, optional
            The annotation format. By default, it is detected.
        replace : bool, default False
            Delete the existing objects of the images that are imported.
        skip_missing : bool, default False
            Skip the annotations of images that are not in the project, instead of raising.
        by_class : bool, default False
            For "png" and "tiff", read each pixel value as a class and not as an object.
        split_parts : bool, default False
            Create one object per connected component.
        class_list : str or os.PathLike, optional
            The file with the class names, if several files could hold them.
        matches : mapping of str to str, optional
            The project's image for an image name in the annotations, or for an annotation file. An empty value skips
            those annotations.
        stored_frame : bool, default False
            The coordinates ignore the images' EXIF orientation. A stated size that fits only one frame overrides this.

        Returns
        -------
        report
            The `format`, the counts of `images` and `objects`, and `notes`. A COCO results list with scores adds
            `suggestions` instead of objects, also with `replace`.

        Raises
        ------
        AnnotationError
            If the annotations cannot be read, or do not match the images.
        ProjectError
            If the project cannot be written.

        Examples
        --------
        >>> print(project.import_annotations("instances.json", skip_missing=True))
        """
        class_list_path = None if class_list is None else Path(class_list)
        options = ImportOptions(format, by_class, split_parts, class_list_path, matches, stored_frame)
        records = collect_project_records(self._project)
        preview = ImportPreview.from_path(
            Path(path), self._project.image_directory, self._list_images(), RunContext(), options, records
        )
        with self._open_transaction() as transaction:
            return preview.apply_changes(transaction, replace, skip_missing)
