"""The methods of the Python API that recompute objects' masks with a cut-out method."""

from collections.abc import Iterable
from pathlib import Path

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.core.errors import ProjectError
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.mask_recomputation import MaskOperation, MaskRecomputation
from segstudio.services.project.project import warn_caller


class MaskMethods(ProjectHandle):
    """The members of `OpenProject` that convert boxes to masks and refine outlines."""

    @synchronized
    def convert_boxes_to_masks(
        self,
        images: PathLike | Iterable[PathLike] | None = None,
        method: str = "sam",
        *,
        objects: Iterable[int] | None = None,
        model: PathLike | None = None,
    ) -> int:
        """Replace each box with the mask of the object in it, as one change, and mark the changed images "review".

        An object keeps its id, class, attributes and track. A box in which no outline is found stays a box. If the
        call is interrupted or fails, the masks that were computed until then are stored.

        Parameters
        ----------
        images : path or iterable of paths, optional
            The images, each with all of its planes. By default, all.
        method : {"sam", "grabcut"}, default "sam"
            The cut-out method. "sam" downloads its model on first use unless `model` is set.
        objects : iterable of int, optional
            The ids of the boxes to convert. By default, all in `images`.
        model : path, optional
            A local directory with the method's model.

        Returns
        -------
        int
            The number of boxes that became masks.

        Raises
        ------
        SegStudioError
            If `method` is unknown, one of `images` is not in the project, one of `objects` is not a box in `images`,
            the model is unavailable, or the project cannot be written.

        Warns
        -----
        UserWarning
            For each image that is skipped because it is unreadable or has changed since it was annotated.

        Examples
        --------
        >>> box_id = project.add_box("a.jpg", (1, 2, 19, 20), "hull")
        >>> converted_count = project.convert_boxes_to_masks("a.jpg", method="grabcut")
        """
        return self._recompute_masks(MaskOperation.CONVERT_BOXES, images, method, objects, model)

    @synchronized
    def refine_objects(
        self,
        images: PathLike | Iterable[PathLike] | None = None,
        method: str = "sam",
        *,
        objects: Iterable[int] | None = None,
        model: PathLike | None = None,
    ) -> int:
        """Move the outlines of polygons and masks to the nearby edges of their objects, as one change.

        A changed polygon becomes a mask. Boxes and image statuses are unchanged. If the call is interrupted or fails,
        the masks that were computed until then are stored.

        Parameters
        ----------
        images : path or iterable of paths, optional
            The images, each with all of its planes. By default, all.
        method : {"sam", "grabcut"}, default "sam"
            The cut-out method. "sam" downloads its model on first use unless `model` is set.
        objects : iterable of int, optional
            The ids of the polygons and masks to refine. By default, all in `images`.
        model : path, optional
            A local directory with the method's model.

        Returns
        -------
        int
            The number of objects that changed.

        Raises
        ------
        SegStudioError
            If `method` is unknown, one of `images` is not in the project, one of `objects` is not a polygon or mask
            in `images`, the model is unavailable, or the project cannot be written.

        Warns
        -----
        UserWarning
            For each image that is skipped because it is unreadable or has changed since it was annotated.

        Examples
        --------
        >>> object_id = project.add_polygon("a.jpg", [[2, 3], [20, 4], [12, 21]], "sail")
        >>> refined_count = project.refine_objects("a.jpg", method="grabcut", objects=[object_id])
        """
        return self._recompute_masks(MaskOperation.REFINE, images, method, objects, model)

    def _recompute_masks(
        self,
        operation: MaskOperation,
        images: PathLike | Iterable[PathLike] | None,
        method: str,
        objects: Iterable[int] | None,
        model: PathLike | None,
    ) -> int:
        """Run `operation`, and return the number of objects that it changed."""
        project, is_conversion = self._project, operation is MaskOperation.CONVERT_BOXES
        model_location = None if model is None else str(Path(model).expanduser())
        backend = create_backend(str(method).strip().lower(), model_location)
        paths = self._find_image_paths(images)
        image_records = (item for item in project.image_records.values() if paths is None or item.path in paths)
        objects_by_image = operation.create_collector(project, image_records)(RunContext())
        if objects is not None:
            ids = set(objects)
            if unknown_ids := ids - {record.id for records in objects_by_image.values() for record in records}:
                raise ProjectError(
                    f"objects must be the ids of unlocked {'boxes' if is_conversion else 'polygons or masks'} in the "
                    f"selected images; got {min(unknown_ids, key=str)!r}."
                )
            objects_by_image = {
                image_record: selected_records
                for image_record, records in objects_by_image.items()
                if (selected_records := [record for record in records if record.id in ids])
            }
        if not objects_by_image:
            return 0
        with self._open_transaction():
            pass  # Takes the write lock, so that a refusal comes before the computation.
        if backend.model:
            download_model_if_needed(backend.model, model_location)
        recomputation = MaskRecomputation(project, operation, objects_by_image, marks_for_review=is_conversion)
        try:
            recomputation.compute_masks(backend, None, RunContext())
        finally:
            with self._open_transaction() as transaction:
                report = recomputation.apply_changes(transaction)
        for message in recomputation.error_messages:
            warn_caller(f"Skipped an image: {message}")
        return report.changed_count
