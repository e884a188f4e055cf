"""Keeping one display range while the user moves through a stack."""

from collections.abc import Iterator

from PySide6.QtCore import QObject

from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.plane_layout import SERIES_AXIS
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.sequence.controller import SequenceController
from segstudio.gui.state.app_state import AppState
from segstudio.services.images.plane_axes import FILE_AXIS
from segstudio.services.images.shared_range import measure_shared_range, select_sample_indices


class DisplayRangeController(QObject):
    """Sets a display range that covers a sample of each opened stack or series, unless the user has set one."""

    def __init__(
        self, sequence: SequenceController, navigator: ImageNavigator, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._sequence, self._navigator, self._state = sequence, navigator, state
        self._stack_id: object = None
        self._shared_range: IntensityRange | None = None
        navigator.target_changed.connect(self._measure_new_stack)
        sequence.changed.connect(self._measure_new_stack)

    def _measure_new_stack(self) -> None:
        sequence, navigator, image_state = self._sequence, self._navigator, self._state.image_state
        image, axes = image_state.image, [axis for axis in sequence.axes if axis.name != SERIES_AXIS]
        if image is None or image_state.slide or not axes:
            self._state.jobs.cancel_job(self)
            if image and self._stack_id:  # Another series of the same file would inherit the range.
                self._set_range(None)
            self._stack_id = None
            return
        series_index = navigator.header.layout.locate_plane(image.plane)[0] if navigator.header else 0
        source = navigator.directory / axes[0].get_key(0).path, None if axes[0].name == FILE_AXIS else image.stamp
        if (stack_id := (source, series_index, sequence.projection)) == self._stack_id:
            return
        self._stack_id = stack_id
        directory, readers = navigator.directory, navigator.readers
        # Seeking through a colour video would only confirm that its range is the full scale.
        is_full_scale = image.is_rgb and image.pixels.itemsize == 1 and image.intensity_range == ((0,) * 3, (255,) * 3)
        keys = [
            axis.get_key(index)
            for axis in ([] if sequence.projection or is_full_scale else axes)
            for index in select_sample_indices(axis.size, image.area * len(axes))
        ]

        def measure_range(context: RunContext) -> IntensityRange | None:
            def read_samples() -> Iterator[Image]:
                for key in keys:
                    context.check_cancelled()
                    yield readers.read_image(directory / key.path, key.plane)

            return measure_shared_range(image, read_samples())

        # An unreadable plane is reported when the user opens it.
        self._state.jobs.submit_job(
            self, "", measure_range, self._set_range, lambda _: self._set_range(None), survives_image_change=True
        )

    def _set_range(self, shared_range: IntensityRange | None) -> None:
        image_state = self._state.image_state
        fits_image = shared_range is None or len(shared_range.black) == len(image_state.display.channel_colours)
        if fits_image and image_state.display.intensity_range in (None, self._shared_range):
            self._shared_range = shared_range
            image_state.set_display(image_state.display._replace(intensity_range=shared_range))
