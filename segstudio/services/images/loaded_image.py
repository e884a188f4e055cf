"""An image with the derived data that the window needs to display it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from segstudio.core.display_settings import DisplaySettings
from segstudio.core.errors import ProjectError, SegStudioError
from segstudio.core.image import Image
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.slide_reading import read_region_in_strips
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import FileHeader, read_image
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.images.projection import Projection
from segstudio.services.project.pinned_runs import has_whole_image_runs, restore_pinned_runs
from segstudio.services.project.project import Project
from segstudio.services.project.record_index import PreloadedObjects
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run

_CACHE_BYTES = 256 * 2**20


class LoadedImage(NamedTuple):
    """An image with its display pyramid and the runs that are already computed for it."""

    image: Image
    pyramid: DisplayPyramid
    runs: Sequence[Run] = ()
    pinned_run_error: ProjectError | None = None
    """The error that prevented the pinned runs from being restored."""
    slide: Slide | None = None
    """The slide of which `image` is a region: at first its overview."""
    header: FileHeader | None = None
    """Set by `add_header`, if the file has several planes."""
    projection: Projection | None = None
    """What `image` is, if it is not a plane of a file."""
    keeps_display: bool = False
    """Whether it continues the sequence of the displayed image, whose display settings therefore stay."""
    preloaded_objects: PreloadedObjects | None = None

    @classmethod
    def from_region(
        cls, slide: Slide, region: PlaneRegion | None, display: DisplaySettings | None, context: RunContext
    ) -> LoadedImage:
        """Read `region` of `slide`, or its overview for None, and build its pyramid with `display`."""
        image = slide.overview
        if region:
            image = read_region_in_strips(slide, region, context.check_cancelled).replace_metadata(slide_region=region)
        _ = image.content_hash, slide.content_hash  # Cache them now, so that the main thread does not compute them.
        return cls(image, DisplayPyramid(image, context, display), slide=slide)

    @classmethod
    def from_image(
        cls, image: Plane, project: Project | None, context: RunContext, display: DisplaySettings | None = None
    ) -> LoadedImage:
        """Build the display pyramid of `image`, and read its pinned runs and its objects from `project`, if any.

        A slide that has pinned runs of all its pixels is decoded whole, as it was when they were pinned. `display`
        is that of the previous plane of the same sequence, and is kept if it has as many channels.
        """
        display = display if display and len(display.channel_colours) == image.channel_count else None
        with suppress(ProjectError):  # Restoring the runs raises it again, below.
            if isinstance(image, Slide) and project and has_whole_image_runs(project, image):
                image = read_image(image.path, image.plane).replace_metadata(pixel_size=image.pixel_size)
        if isinstance(image, Slide):
            loaded_image = cls.from_region(image, None, display, context)
        else:
            loaded_image = cls(image, DisplayPyramid(image, context.create_subcontext(0.7, 1), display))
            _ = image.content_hash, image.has_next_frame  # Cache them now, off the main thread.
        loaded_image = loaded_image._replace(keeps_display=display is not None)
        if project and image.path and (image_key := project.find_image_key(image.path, image.plane)):
            with suppress(ProjectError):  # Showing the image reads the objects again, and reports the error.
                loaded_image = loaded_image._replace(preloaded_objects=project.preload_objects(image_key))
        try:
            runs = restore_pinned_runs(project, image, loaded_image.pyramid, context) if project else ()
        except ProjectError as error:
            return loaded_image._replace(pinned_run_error=error)
        return loaded_image._replace(runs=runs)

    def add_header(self, readers: SharedPlaneReaders) -> LoadedImage:
        """Return a copy with the `header` of its file, if that has several planes."""
        plane = self.slide or self.image
        return (
            self._replace(header=readers.read_header(plane.path, plane.plane))
            if plane.path and plane.planes > 1
            else self
        )

    def precompute_runs(self, recipes: Sequence[Recipe], context: RunContext) -> LoadedImage:
        """Return a copy that also has a run for each of `recipes`.

        A recipe that fails is omitted. It fails again when a pane runs it, where the error can be shown.
        """
        runs = list(self.runs)
        context = replace(context, cache=WorkCache(_CACHE_BYTES))
        for recipe in () if self.slide else recipes:
            with suppress(SegStudioError):
                if all(run.recipe != recipe for run in runs):
                    runs.append(Run.from_recipe(self.image, self.pyramid, recipe, None, context))
        return self._replace(runs=runs)
