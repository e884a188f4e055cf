"""The methods of an open project that measure its objects."""

from collections.abc import Iterable
from functools import cached_property

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.core.arrays import Table
from segstudio.engine.measure.region_table import DEFAULT_RING_WIDTH
from segstudio.engine.runtime.context import RunContext
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.object_table import ProjectObjects, measure_project_objects
from segstudio.services.measurement.statistics_cache import MeasurementCache


class MeasurementMethods(ProjectHandle):
    """The part of `OpenProject` that measures objects."""

    @cached_property
    def _measurement_cache(self) -> MeasurementCache:
        return MeasurementCache()

    @synchronized
    def measure_objects(
        self,
        images: Iterable[PathLike] | None = None,
        *,
        ring_width: float = DEFAULT_RING_WIDTH,
        pixel_size: str | None = None,
    ) -> Table:
        """Measure every object, whatever the status of its image. A repeated call measures only what has changed.

        Parameters
        ----------
        images : iterable of str or os.PathLike, optional
            The images whose objects are measured. By default, all.
        ring_width : float, default 5
            The width in pixels of the ring around each object, from 1 to 100.
        pixel_size : str, optional
            The pixel size of every image, such as "0.65 um". By default, the one that the project
            stores, or else each file's own.

        Returns
        -------
        dict of str to ndarray
            A row for each object, as `pandas.DataFrame` accepts it: "image", "plane", "id", "class", "status", the
            statistics and the attributes, which docs/measuring.md describes.

        Raises
        ------
        ImageError
            If an image with objects cannot be read.
        ParameterError
            If `ring_width` or `pixel_size` is invalid.
        ProjectError
            If one of `images` is not in the project, or an image has been resized since it was annotated.

        Examples
        --------
        >>> table = project.measure_objects()
        >>> cat_areas = table["area"][table["class"] == "cat"]
        """
        overrides = PixelSizeOverrides.from_text(pixel_size)
        project_objects = ProjectObjects.from_project(self._project, overrides, self._find_image_paths(images))
        return measure_project_objects(project_objects, RunContext(), self._measurement_cache, ring_width)
