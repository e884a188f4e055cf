"""The open image and its display settings."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.core.display_settings import DisplaySettings
from segstudio.core.image import Image
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.engine.features.channel_selection import list_selectable_channels
from segstudio.engine.masks.region_mapping import convert_pixel_to_plane, convert_pixel_to_region
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.slide_tiles import SlideTiles
from segstudio.gui.state.jobs import JobKey, JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.tile_loader import TileLoader
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.images.projection import Projection


class ImageState(QObject):
    """Holds the open image, its display settings, and the pyramid that is rendered from both.

    `plane` is what is open, and has the coordinates of the canvas and of the project. `image` holds the pixels that
    methods and tools compute on: all of an ordinary image, or the working region of a slide.

    `show_image` emits `image_replaced`, `image_changed` and `image_ready`, in that order.
    """

    image_replaced = Signal(object)
    """For other state objects, which must drop the previous image's data before any widget reads them.

    Carries the runs that were loaded with the image.
    """
    image_changed = Signal()
    """For widgets and controllers."""
    image_ready = Signal()
    """Every receiver of `image_changed` has run, so work on the new image may start."""
    display_changed = Signal()
    pyramid_changed = Signal()
    """The pyramid of the same image was rendered with other display settings."""
    region_replaced = Signal()
    """As `image_replaced`, for another working region of the same slide."""
    region_changed = Signal()
    """`region`, `image` and `pyramid` changed, and `plane` did not."""
    region_ready = Signal()
    """Every receiver of `region_changed` has run."""
    drawn_region_changed = Signal()

    def __init__(self, jobs: JobRunner, notifier: Notifier, parent: QObject) -> None:
        super().__init__(parent)
        self._jobs, self._notifier = jobs, notifier
        self.plane: Plane | None = None
        self.image: Image | None = None
        self.region: PlaneRegion | None = None
        """Where `image` lies in `plane`."""
        self.drawn_region: PlaneRegion | None = None
        """The region of a slide that Compare works on, or None for the visible area."""
        self._requested_region: PlaneRegion | None = None
        self.tile_loader = TileLoader(notifier, self)
        self.projection: Projection | None = None
        """What `plane` is, if it is a projection. It then has no path."""
        self.is_transient = False
        """Whether planes are passing, in playback or a drag. `image_ready` then waits for the last of them."""
        self._is_ready_due = False
        self._previewed_image: LoadedImage | None = None
        self.channel_names: tuple[str, ...] = ()
        """The names of the image's channels, followed by those of its stains."""
        self.pyramid: DisplayPyramid | None = None
        self.display = DisplaySettings((), ())
        """The requested settings. `pyramid.display` differs until the pyramid has been rendered again."""

    @property
    def slide(self) -> Slide | None:
        """`plane` if it is a slide, and otherwise None."""
        return self.plane if isinstance(self.plane, Slide) else None

    @property
    def is_awaiting_region(self) -> bool:
        """Whether the working region is only a slide's overview, which is not segmented."""
        slide = self.slide
        return slide is not None and self.image is slide.overview

    def request_region(self, region: PlaneRegion) -> None:
        """Read `region` of the open slide in the background, and make it the working region."""
        slide, is_drawn = self.slide, region == self.drawn_region
        if slide is None or (region == self.region and not (is_drawn and self.is_awaiting_region)):
            self._jobs.cancel_job(JobKey.REGION)
        elif region != self._requested_region or not self._jobs.find_job(JobKey.REGION):
            self._requested_region = region
            is_overview = region == slide.overview_region and not is_drawn
            work = partial(LoadedImage.from_region, slide, None if is_overview else region, self.display)
            self._jobs.submit_job(
                JobKey.REGION, "", work, partial(self._show_region, region), self._notifier.show_error
            )

    def set_drawn_region(self, region: PlaneRegion | None) -> None:
        self.drawn_region = region
        self.drawn_region_changed.emit()

    def keep_region(self) -> None:
        """Make the working region of a slide the drawn one, so that data which belongs to it survives a pan."""
        if self.slide and not self.is_awaiting_region and self.region != self.drawn_region:
            self.set_drawn_region(self.region)

    def convert_point_to_image(self, point: tuple[int, int] | None) -> tuple[int, int] | None:
        """Return the pixel (x, y) of `image` that covers the pixel `point` of `plane`, or None if there is none."""
        return convert_pixel_to_region(point, self.region) if point and self.region else None

    def convert_point_to_plane(self, point: tuple[int, int] | None) -> tuple[int, int] | None:
        """Return the pixel (x, y) of `plane` at the centre of the pixel `point` of `image`, or None for None."""
        return convert_pixel_to_plane(point, self.region) if point and self.region else None

    def load_image(self, title: str, read_image: Callable[[], Image]) -> None:
        """Call `read_image` in the background, and show its image outside any project. `title` names the job."""
        self._jobs.submit_job(
            JobKey.OPEN,
            f"Opening {title}",
            lambda context: LoadedImage.from_image(read_image(), None, context),
            self.show_image,
            self._notifier.show_error,
        )

    def preview_image(self, loaded_image: LoadedImage) -> None:
        """Show `loaded_image` in a window that is still under construction, without `image_ready`.

        A later `show_image(loaded_image)` notifies the components that were created since, and keeps jobs and runs.
        """
        self._replace_image(loaded_image)
        self._previewed_image = loaded_image
        self.image_changed.emit()

    def show_image(self, loaded_image: LoadedImage | None) -> None:
        """Replace the open image with `loaded_image` (None closes it), and cancel the jobs of the previous image."""
        if loaded_image is None or loaded_image is not self._previewed_image:
            self._replace_image(loaded_image)
        self._previewed_image = None
        self.image_changed.emit()
        self._is_ready_due = True
        self.set_transient(self.is_transient)
        self._update_pyramid()

    def _replace_image(self, loaded_image: LoadedImage | None) -> None:
        for job in self._jobs.active_jobs:
            if not job.survives_image_change:
                self._jobs.cancel_job(job.key)
        self._jobs.clear_cache()
        previous_image = self.image
        image, pyramid = (loaded_image.image, loaded_image.pyramid) if loaded_image else (None, None)
        keeps_display = loaded_image and loaded_image.keeps_display
        if image and not (keeps_display and previous_image and image.channel_names == previous_image.channel_names):
            self.display = (
                self.display.adapt_to_image(image, previous_image)
                if previous_image
                else DisplaySettings.from_image(image)
            )
        slide = loaded_image.slide if loaded_image else None
        previous_slide = self.slide
        if not (slide and previous_slide and (slide.path, slide.shape) == (previous_slide.path, previous_slide.shape)):
            self.drawn_region = None
        self.plane, self.image, self.pyramid = slide or image, image, pyramid
        self.region = slide.overview_region if slide else PlaneRegion((0, 0, *image.shape[::-1])) if image else None
        self.tile_loader.set_tiles(SlideTiles(slide, pyramid) if slide and pyramid else None)
        self.projection = loaded_image.projection if loaded_image else None
        self.channel_names = list_selectable_channels(image) if image else ()
        self.image_replaced.emit(loaded_image.runs if loaded_image else ())
        if loaded_image and loaded_image.pinned_run_error:
            self._notifier.show_error(loaded_image.pinned_run_error)

    def set_transient(self, is_transient: bool) -> None:
        """Set `is_transient`. With False, emit `image_ready` if the displayed image has not had it."""
        self.is_transient = is_transient
        if self._is_ready_due and not is_transient:
            self._is_ready_due = False
            self.image_ready.emit()

    def set_display(self, display: DisplaySettings) -> None:
        """Request `display`, and render the pyramid with it in the background."""
        if self.image and display != self.display:
            self.display = display
            self.display_changed.emit()
            self._update_pyramid()

    def _show_region(self, region: PlaneRegion, loaded_image: LoadedImage) -> None:
        self._jobs.cancel_job(JobKey.REDRAW)
        self.region, self.image, self.pyramid = region, loaded_image.image, loaded_image.pyramid
        self.region_replaced.emit()
        self.region_changed.emit()
        self.region_ready.emit()
        self._update_pyramid()

    def _update_pyramid(self) -> None:
        """Render an outdated pyramid. A render in progress finishes first, so that a drag shows intermediate frames."""
        if (tiles := self.tile_loader.tiles) and tiles.display != self.display:
            tiles.set_display(self.display)
            self.tile_loader.start_loading()
        if (
            self.image
            and self.pyramid
            and self.pyramid.display != self.display
            and not self._jobs.find_job(JobKey.REDRAW)
        ):
            work = partial(DisplayPyramid, self.image, display=self.display)
            self._jobs.submit_job(JobKey.REDRAW, "", work, self._on_pyramid_rendered, self._on_pyramid_failed)

    def _on_pyramid_rendered(self, pyramid: DisplayPyramid) -> None:
        self.pyramid = pyramid
        self.pyramid_changed.emit()
        self._update_pyramid()

    def _on_pyramid_failed(self, error: Exception) -> None:
        self.set_display(self.pyramid.display if self.pyramid else self.display)
        self._notifier.show_error(error)
