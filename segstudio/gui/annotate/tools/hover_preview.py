"""The outline of the object that a click of Smart select would create under the pointer."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QPainterPath

from segstudio.core.annotation import Annotation
from segstudio.core.mask import Mask
from segstudio.engine.cutout.apply_prompt import enforce_prompts
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.cutout.prompts import CutoutState, Point, StrokePrompt
from segstudio.engine.masks.region_mapping import convert_mask_to_plane, convert_pixel_to_region
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.tools.cutout_controller import ClickAction, CutoutController
from segstudio.gui.annotate.tools.image_preparer import ImagePreparer
from segstudio.gui.annotate.tools.prompt_overlay import trace_outline
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.object_edits import OverlapPolicy


class Preview(NamedTuple):
    """The mask that a click would give, which is the proposal `proposal_index` of `proposal_count`."""

    mask: Mask
    outline: QPainterPath
    """In image coordinates."""
    proposal_index: int
    proposal_count: int


class _Inputs(NamedTuple):
    """Everything that a preview depends on, except the click."""

    source: RegionImage
    backend_name: str
    avoided_objects: Annotation | None


class HoverPreview(QObject):
    """Computes the preview for the latest pointer position, in one background job at a time."""

    changed = Signal()
    """`preview` or `pixel` changed."""

    def __init__(
        self, editor: Editor, controller: CutoutController, preparer: ImagePreparer, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._editor, self._controller, self._preparer, self._state = editor, controller, preparer, state
        self.pixel: Point | None = None
        self.preview: Preview | None = None
        """The latest result. It may be that of an earlier position, but its mask always contains `pixel`."""
        self._proposal_index: int | None = None
        self._inputs: _Inputs | None = None
        self._submitted_click: StrokePrompt | None = None
        for signal in (
            editor.changed,
            editor.project_controller.changed,
            controller.prompts_changed,
            preparer.image_prepared,
            state.comparison.changed,
            state.image_state.image_changed,
            state.image_state.region_changed,
        ):
            signal.connect(self._update_preview)

    def set_pixel(self, pixel: Point | None) -> None:
        """Preview a click at `pixel`, or nothing if it is None."""
        if pixel != self.pixel:
            self.pixel = pixel
            self._update_preview()

    def get_proposal_index(self, pixel: Point | None) -> int | None:
        """Return the proposal that the user chose for a click at `pixel`, or None for the default."""
        return self._proposal_index if pixel and self.preview and self.preview.mask.contains_pixel(*pixel) else None

    def cycle_proposal(self) -> bool:
        """Preview the next proposal until the pointer leaves its outline, and return whether a preview is shown."""
        if (preview := self.preview) is None:
            return False
        index = preview.proposal_index if self._proposal_index is None else self._proposal_index
        self._proposal_index = (min(index, preview.proposal_count - 1) + 1) % preview.proposal_count
        if preview.proposal_count == 1:
            self._state.notifier.show_status("There is only one proposal here.")
        self._update_preview()
        return True

    def _get_inputs(self) -> _Inputs | None:
        """Return the current inputs, or None if a click at `pixel` would not start an object, or must wait."""
        editor, source, pixel = self._editor, self._editor.region_image, self.pixel
        if not (source and pixel and editor.is_smart_select_active and self._preparer.is_prepared):
            return None
        region_pixel, valid = convert_pixel_to_region(pixel, source.region), source.image.valid
        annotation = editor.project_controller.annotation
        if (
            region_pixel is None
            or (valid is not None and not valid[region_pixel[::-1]])
            or annotation.find_objects_at(*pixel)
            or self._controller.is_busy
            or self._controller.get_click_action(pixel) is not ClickAction.START
        ):
            return None
        is_avoiding = editor.options.overlap_policy == OverlapPolicy.AVOID and annotation.objects
        return _Inputs(source, editor.options.cutout_backend, annotation if is_avoiding else None)

    def _update_preview(self) -> None:
        """Drop a preview that no longer applies, and start a job for the latest position unless one is running."""
        jobs, inputs, pixel = self._state.jobs, self._get_inputs(), self.pixel
        if inputs != self._inputs:
            self._inputs, self._submitted_click, self.preview, self._proposal_index = inputs, None, None, None
            jobs.cancel_job(self)
        if inputs and pixel:
            if self.preview and not self.preview.mask.contains_pixel(*pixel):
                self.preview = self._proposal_index = None
            click = StrokePrompt.from_point(pixel, self._proposal_index)
            if click != self._submitted_click and not jobs.find_job(self):
                self._submitted_click = click
                # A click reports the error. A dialog for a pointer move would reappear with every move.
                run_job = partial(_compute_preview, inputs, click)
                jobs.submit_job(self, "", run_job, self._show_preview, lambda _: self._show_preview(None))
        self.changed.emit()

    def _show_preview(self, preview: Preview | None) -> None:
        self.preview = preview
        self._update_preview()


def _compute_preview(inputs: _Inputs, click: StrokePrompt, context: RunContext) -> Preview:
    _, region, image = inputs.source
    pixel = convert_pixel_to_region(click.points[0], region)
    assert pixel is not None
    proposals = create_backend(inputs.backend_name).propose_masks(image, pixel, context)
    context.check_cancelled()
    index = proposals.resolve_index(click.proposal_index)
    mask = enforce_prompts(image, CutoutState(strokes=(StrokePrompt.from_point(pixel),)), proposals.masks[index])
    mask = convert_mask_to_plane(mask, region)
    if inputs.avoided_objects:
        mask -= Mask.from_union(record.mask for record in inputs.avoided_objects.find_objects_in_box(mask.box))
    return Preview(mask, trace_outline(mask), index, len(proposals.masks))
