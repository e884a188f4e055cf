"""Preparing the displayed image for Smart select, and then the images that follow it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import ref

from PySide6.QtCore import QObject, Signal

from segstudio.core.image import Image
from segstudio.engine.cutout.backends import CUTOUT_BACKENDS, create_backend
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.tools.cutout_controller import CutoutController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.project.prefetcher import is_small_enough_to_prefetch
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.io.images.reader import read_image

_PREFETCH_COUNT = 3


class ImagePreparer(QObject):
    """Calls the backend's `prepare` for the displayed image, and then for the next images, one at a time."""

    image_prepared = Signal()
    """The backend finished preparing the displayed image."""

    def __init__(
        self, editor: Editor, controller: CutoutController, navigator: ImageNavigator, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._editor, self._controller, self._navigator, self._state = editor, controller, navigator, state
        self._started_backend: str | None = None
        """The backend that was last asked to prepare the displayed image."""
        self._prepared_key: tuple[ref[Image], str] | None = None
        self._prefetching_plane: tuple[Path, int] | None = None
        self._prefetched_planes: set[tuple[Path, int]] = set()
        """The upcoming images that were prepared, or that failed."""
        state.image_state.image_changed.connect(self._on_image_changed)
        state.image_state.region_changed.connect(self._on_image_changed)
        state.image_state.region_ready.connect(self._prepare_image)
        controller.prompt_applied.connect(self._retry_preparation)
        for signal in (editor.changed, state.comparison.changed, state.image_state.image_ready):
            signal.connect(self._prepare_image)
        for signal in (editor.changed, state.comparison.changed, controller.prompts_changed, navigator.listing_changed):
            signal.connect(self._update_prefetch)

    @property
    def is_prepared(self) -> bool:
        """Whether the current backend has prepared the displayed image."""
        image = self._state.image_state.image
        return image is not None and self._prepared_key == (ref(image), self._editor.options.cutout_backend)

    def _on_image_changed(self) -> None:
        self._started_backend = self._prepared_key = None

    def _prepare_image(self) -> None:
        """Start preparing the displayed image, once for each image and backend."""
        image, backend_name = self._state.image_state.image, self._editor.options.cutout_backend
        if not (image and self._editor.is_smart_select_active) or self._started_backend == backend_name:
            return
        if self._state.image_state.is_transient:
            return
        self._started_backend, self._prepared_key = backend_name, None
        backend = create_backend(backend_name)

        def on_success(_: None) -> None:
            self._prepared_key = ref(image), backend_name
            self.image_prepared.emit()
            self._update_prefetch()

        title = "Encoding the image" if backend.prefetches else ""
        self._state.jobs.submit_job(
            JobKey.PREPARE_CUTOUT, title, partial(backend.prepare, image), on_success, self._state.notifier.show_error
        )

    def _retry_preparation(self) -> None:
        """Prepare the displayed image again if that failed or was cancelled, now that a prompt on it has succeeded."""
        if not (self.is_prepared or self._state.jobs.find_job(JobKey.PREPARE_CUTOUT)):
            self._started_backend = None
            self._prepare_image()

    def _update_prefetch(self) -> None:
        """Start preparing the first upcoming image that needs it, or cancel that while the displayed one has work."""
        jobs, image, backend_name = self._state.jobs, self._state.image_state.image, self._editor.options.cutout_backend
        is_enabled = self._editor.is_smart_select_active and CUTOUT_BACKENDS[backend_name].prefetches
        planes = self._navigator.list_upcoming_planes(_PREFETCH_COUNT) if is_enabled else []
        may_run = is_enabled and self.is_prepared and not self._controller.is_busy
        if jobs.find_job(JobKey.PREFETCH_CUTOUT):
            # If the user has reached the image that is being prepared, its prompts wait for that very job.
            is_displayed = is_enabled and image is not None and (image.path, image.plane) == self._prefetching_plane
            if is_displayed or (may_run and self._prefetching_plane in planes):
                return
            jobs.cancel_job(JobKey.PREFETCH_CUTOUT)
        if not may_run:
            return
        self._prefetched_planes.intersection_update(planes)
        if plane := next((plane for plane in planes if plane not in self._prefetched_planes), None):

            def on_end(_: object) -> None:
                self._prefetched_planes.add(plane)
                self._update_prefetch()

            self._prefetching_plane = plane
            # An error is reported when the user opens the image.
            run_job = partial(_prepare_file, backend_name, *plane)
            jobs.submit_job(JobKey.PREFETCH_CUTOUT, "", run_job, on_end, on_end, survives_image_change=True)


def _prepare_file(backend_name: str, path: Path, plane: int, context: RunContext) -> None:
    """Prepare `plane` of `path`. The window's cache is bypassed, so that it retains no pixels."""
    if is_small_enough_to_prefetch(path):
        backend = create_backend(backend_name)
        # Another thread count would load a second copy of a model.
        context = replace(context, cache=None, thread_count=context.thread_count if backend.model else 1)
        backend.prepare(read_image(path, plane), context)
