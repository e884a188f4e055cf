"""The methods of the Python API that read, add and remove a project's objects."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from segstudio.api.annotated_object import AnnotatedObject
from segstudio.api.object_arguments import parse_attributes, parse_box, parse_polygon
from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.core.arrays import Array
from segstudio.core.errors import ProjectError
from segstudio.core.geometry import Geometry
from segstudio.core.labels import convert_to_mask
from segstudio.core.records import ObjectRecord
from segstudio.core.slide import Plane
from segstudio.services.project import class_edits, image_edits, object_edits, shape_edits


class ObjectMethods(ProjectHandle):
    """The members of `OpenProject` that concern objects."""

    @synchronized
    def objects(self, image: PathLike, plane: int = 0) -> list[AnnotatedObject]:
        """Return the objects of an image.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the plane in a stack.

        Returns
        -------
        list of AnnotatedObject
            The objects in id order.

        Raises
        ------
        ProjectError
            If `image` is not in the project, or a stored mask is damaged.

        Examples
        --------
        >>> masks = [record.mask for record in project.objects("a.jpg")]
        """
        project = self._project
        image_key = self._find_image_key(image, plane)
        if (image_record := project.image_records.get(image_key)) is None:
            return []
        return [
            AnnotatedObject.from_record(record, project.classes[record.class_id].name, image_record.shape)
            for record in project.get_annotation(image_record).objects
        ]

    @synchronized
    def add_object(
        self,
        image: PathLike,
        mask: Array,
        class_name: str,
        plane: int = 0,
        *,
        attributes: Mapping[str, Any] | None = None,
        origin: tuple[int, int] | None = None,
    ) -> int:
        """Add an object to an image. It may overlap other objects.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        mask : numpy.ndarray
            An array of the image's shape (H, W) with at most two distinct values. With `origin`, of any shape.
        class_name : str
            The name of the object's class, which is created if it does not exist.
        plane : int, default 0
            The index of the plane in a stack.
        attributes : mapping, optional
            The object's attributes by name, such as ``{"occluded": True}``.
        origin : tuple of int, optional
            The image's (x, y) pixel at the top left of `mask`, which then covers only a part, as a slide needs.

        Returns
        -------
        int
            The id of the new object.

        Raises
        ------
        ImageError
            If `image` cannot be read, or its shape differs from that of `mask`.
        ParameterError
            If `mask` is not a two-dimensional numeric array or has more than two values, if `origin` does not put
            it inside the image, or if `attributes` is invalid.
        ProjectError
            If `mask` is empty, `class_name` is invalid, or the project cannot be written.

        Examples
        --------
        >>> result = segstudio.segment("photos/a.jpg")
        >>> object_id = project.add_object("a.jpg", result.labels == 1, "cat")
        """
        loaded_image = self._read_image(image, plane)
        if not (object_mask := convert_to_mask(mask, loaded_image, origin)):
            raise ProjectError("mask has no true pixel, so there is no object to add.")
        attribute_values = parse_attributes(attributes)
        with self._open_transaction() as transaction:
            class_id = class_edits.get_or_add_class(transaction, class_name).id
            image_id = image_edits.get_or_add_image_record(transaction, loaded_image).id
            record = ObjectRecord(
                self._project.allocate_id(), image_id, class_id, object_mask, attributes=attribute_values
            )
            transaction.stage_change(None, record)
        return record.id

    @synchronized
    def add_polygon(
        self,
        image: PathLike,
        vertices: ArrayLike,
        class_name: str,
        plane: int = 0,
        *,
        attributes: Mapping[str, Any] | None = None,
    ) -> int:
        """Add a polygon to an image. It keeps its vertices, and covers the pixels whose centres are inside it.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        vertices : array_like
            (N, 2): at least three points as (x, y), which may lie outside the image. The image's top-left corner is
            (0, 0), so the centre of its first pixel is (0.5, 0.5).
        class_name : str
            The name of the object's class, which is created if it does not exist.
        plane : int, default 0
            The index of the plane in a stack.
        attributes : mapping, optional
            The object's attributes by name, such as ``{"occluded": True}``.

        Returns
        -------
        int
            The id of the new object.

        Raises
        ------
        ImageError
            If `image` cannot be read.
        ParameterError
            If `vertices` or `attributes` is invalid.
        ProjectError
            If the polygon covers no pixel, `class_name` is invalid, or the project cannot be written.

        Examples
        --------
        >>> object_id = project.add_polygon("a.jpg", [[2.5, 3.25], [20, 4], [12.75, 21.5]], "sail")
        """
        return self._add_shape(self._read_image(image, plane), parse_polygon(vertices), class_name, attributes)

    @synchronized
    def add_box(
        self,
        image: PathLike,
        box: ArrayLike,
        class_name: str,
        plane: int = 0,
        *,
        attributes: Mapping[str, Any] | None = None,
    ) -> int:
        """Add a box to an image. It keeps its coordinates, and covers the pixels whose centres are inside it.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        box : array_like
            (x0, y0, x1, y1) in pixels, where x1 and y1 are exclusive.
        class_name : str
            The name of the object's class, which is created if it does not exist.
        plane : int, default 0
            The index of the plane in a stack.
        attributes : mapping, optional
            The object's attributes by name, such as ``{"occluded": True}``.

        Returns
        -------
        int
            The id of the new object.

        Raises
        ------
        ImageError
            If `image` cannot be read.
        ParameterError
            If `box` or `attributes` is invalid.
        ProjectError
            If the box covers no pixel, `class_name` is invalid, or the project cannot be written.

        Examples
        --------
        >>> object_id = project.add_box("a.jpg", (1, 12, 9, 20), "hull", attributes={"occluded": True})
        """
        return self._add_shape(self._read_image(image, plane), parse_box(box), class_name, attributes)

    @synchronized
    def remove_object(self, image: PathLike, object_id: int, plane: int = 0) -> None:
        """Delete an object from an image.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        object_id : int
            The id that `add_object` or `objects` returned.
        plane : int, default 0
            The index of the plane in a stack.

        Raises
        ------
        ProjectError
            If the image has no object `object_id`, the object is hidden or locked, or the project cannot be written.

        Examples
        --------
        >>> project.remove_object("a.jpg", project.objects("a.jpg")[0].id)
        """
        with self._open_transaction() as transaction:
            object_edits.delete_objects(transaction, self._resolve_image_key(image, plane), [object_id])
            if transaction.skipped_objects:
                raise ProjectError(f"Cannot remove object_id={object_id!r}: it or its class is hidden or locked.")
            if not transaction.changes:
                raise ProjectError(f"{image} has no object with object_id={object_id!r} on plane {plane}.")

    def _add_shape(
        self, image: Plane, geometry: Geometry, class_name: str, attributes: Mapping[str, Any] | None
    ) -> int:
        """Add the polygon or box `geometry`. Raise ProjectError if it has no pixel in `image`."""
        attribute_values = parse_attributes(attributes)
        with self._open_transaction() as transaction:
            class_id = class_edits.get_or_add_class(transaction, class_name).id
            return shape_edits.add_shape(transaction, image, geometry, class_id, attribute_values)
