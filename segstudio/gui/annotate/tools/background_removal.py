"""Saving or copying the selected part of the image with a transparent background."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QWidget

from segstudio.core.arrays import Bytes
from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.core.slide import PlaneRegion, Slide
from segstudio.engine.cutout.matting.removal import remove_image_background, trim_transparent_border
from segstudio.engine.masks.boxes import get_box_area, pad_box
from segstudio.engine.masks.region_mapping import convert_mask_to_plane, convert_mask_to_region
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.tools.background_dialog import BackgroundDialog
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import convert_to_qimage

_MAX_SLIDE_CROP_AREA, _SLIDE_CROP_MARGIN = 40_000_000, 128


class BackgroundRemover(QObject):
    """Exports the selected objects or regions as an RGBA image, to a PNG file or the clipboard."""

    def __init__(self, editor: Editor, file_commands: FileCommands, state: AppState, parent: QWidget) -> None:
        super().__init__(parent)
        self._editor, self._state, self._file_commands, self._dialog_parent = editor, state, file_commands, parent

    def preview_selection(self) -> None:
        """Open the dialog that previews the selection, and saves or copies it."""

        def open_dialog(image: Image, create_mask: Callable[[], Mask]) -> None:
            dialog = BackgroundDialog(image, create_mask, self._file_commands, self._state, self._dialog_parent)
            dialog.copy_requested.connect(self._copy_pixels)
            dialog.open()

        self._load_selection(open_dialog)

    def copy_selection(self) -> None:
        """Copy the selection to the clipboard, cropped to its non-transparent pixels."""
        self._load_selection(
            lambda image, create_mask: self._submit_copy_job(
                lambda context: remove_image_background(image, create_mask(), context)
            )
        )

    def _load_selection(self, on_loaded: Callable[[Image, Callable[[], Mask]], None]) -> None:
        """Pass the image and the selection's mask factory to `on_loaded`. A slide is first cropped, in a job."""
        state, plane = self._state, self._state.image_state.plane
        if not (plane and (create_mask := self._create_mask_factory())):
            return
        if not isinstance(plane, Slide):
            on_loaded(plane, create_mask)
            return
        state.jobs.submit_job(
            self,
            "Reading the selection",
            lambda _: _crop_slide(plane, create_mask()),
            lambda crop: on_loaded(crop[0], lambda: crop[1]),
            state.notifier.show_error,
        )

    def _copy_pixels(self, rgba: Bytes) -> None:
        self._submit_copy_job(lambda _: rgba)

    def _submit_copy_job(self, compute_rgba: Callable[[RunContext], Bytes]) -> None:
        """Call `compute_rgba` on a worker thread, and copy its trimmed result to the clipboard."""
        state = self._state

        def set_clipboard_image(qimage: QImage) -> None:
            QGuiApplication.clipboard().setImage(qimage)
            state.notifier.show_status("Copied the selection without its background.")

        state.jobs.submit_job(
            self,
            "Removing the background",
            lambda context: convert_to_qimage(trim_transparent_border(compute_rgba(context))),
            set_clipboard_image,
            state.notifier.show_error,
            survives_image_change=True,
        )

    def _create_mask_factory(self) -> Callable[[], Mask] | None:
        """Return a function that builds the current selection's mask on a worker thread.

        In the Annotate workspace, an empty selection means all objects. If there is nothing to export, show a status
        message and return None.
        """
        state, run = self._state, self._state.comparison.active_pane.run
        if state.view_state.is_annotating and (
            records := self._editor.selected_objects or self._editor.project_controller.annotation.objects
        ):
            return lambda: Mask.from_union(record.mask for record in records)
        if (
            not state.view_state.is_annotating
            and run
            and (region := state.image_state.region)
            and np.any(is_selected := state.comparison.data.compute_selection_flags(run))
        ):
            partition = run.result.partition
            return lambda: convert_mask_to_plane(
                Mask.from_array(is_selected[partition.label_lookup][partition.base]), region
            )
        state.notifier.show_status("Select what to keep first: click its regions, or press C and draw a box round it.")
        return None


def _crop_slide(slide: Slide, mask: Mask) -> tuple[Image, Mask]:
    """Return the full-resolution pixels of `slide` around `mask`, and `mask` in them. Raise ImageError if too large."""
    left, top, right, bottom = mask.box
    if get_box_area(mask.box) > _MAX_SLIDE_CROP_AREA:
        raise ImageError(
            f"The selection spans {right - left:,} × {bottom - top:,} pixels, and a cut-out from a slide can have "
            f"{_MAX_SLIDE_CROP_AREA // 10**6} megapixels. Select less."
        )
    region = PlaneRegion(pad_box(mask.box, _SLIDE_CROP_MARGIN, slide.shape), 1)
    return slide.read_region(region), convert_mask_to_region(mask, region)
