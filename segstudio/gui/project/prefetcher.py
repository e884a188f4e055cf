"""Loading the next image, and computing its runs, before the user opens it."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject

from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.jobs import JobRunner
from segstudio.io.images.reader import read_file_stamp, read_header
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.runs.channel_choice import adapt_channel_choice
from segstudio.services.runs.recipe import Recipe

# Two larger images would not fit in memory together.
_MAX_PIXELS = 60_000_000


def is_small_enough_to_prefetch(path: Path) -> bool:
    """Return whether the image file `path` may be loaded while another image is displayed."""
    header = read_header(path)
    return header.width * header.height <= _MAX_PIXELS


class ImagePrefetcher(QObject):
    """Loads one image in a background job, and computes the visible panes' runs for it."""

    def __init__(self, comparison: ComparisonState, jobs: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self._comparison, self._jobs = comparison, jobs
        self._image_key: ImageKey | None = None
        self.loaded_image: LoadedImage | None = None
        """The prefetched image. None while it is loading, or if loading failed."""

    def prefetch_image(
        self, image_key: ImageKey, path: Path, load_image: Callable[[RunContext], LoadedImage], area: int | None = None
    ) -> None:
        """Start prefetching `image_key` from `path` with `load_image`, unless it is pending or already up to date.

        `area` is the image's expected pixel count, which saves reading its header.
        """
        recipes = [pane.recipe for pane in self._comparison.visible_panes]
        source_channel_names = self._comparison.source_channel_names

        def adapt_recipes(loaded_image: LoadedImage) -> list[Recipe]:
            return [adapt_channel_choice(recipe, source_channel_names, loaded_image.image) for recipe in recipes]

        if image_key == self._image_key and (
            self.loaded_image is None
            or all(
                any(run.recipe == recipe for run in self.loaded_image.runs)
                for recipe in adapt_recipes(self.loaded_image)
            )
        ):
            return

        def run_job(context: RunContext) -> LoadedImage:
            if not (area <= _MAX_PIXELS if area else is_small_enough_to_prefetch(path)):
                raise Cancelled
            loaded_image = load_image(context)
            return loaded_image.precompute_runs(adapt_recipes(loaded_image), context)

        def on_success(loaded_image: LoadedImage) -> None:
            self.loaded_image = loaded_image

        self._image_key = image_key
        self.loaded_image = None
        self._jobs.submit_job(self, "", run_job, on_success, lambda _: None)

    def get_prefetched_image(self, image_key: ImageKey, path: Path) -> LoadedImage | None:
        """Return the prefetched image if it is `image_key` and the file at `path` is unchanged, or else None."""
        loaded_image = self.loaded_image
        return (
            loaded_image
            if loaded_image and image_key == self._image_key and loaded_image.image.stamp == read_file_stamp(path)
            else None
        )

    def cancel_job(self) -> None:
        """Cancel the prefetch job, but keep an image that has already been loaded."""
        self._jobs.cancel_job(self)

    def clear_image(self) -> None:
        """Cancel the prefetch job, and release the prefetched image."""
        self.cancel_job()
        self._image_key = self.loaded_image = None
