"""Rendering a pane with the objects, the prediction, the suggestions and the draft mask on top."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from segstudio.core.arrays import Array, Bools
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import MaskRecord, ObjectClass, SuggestionRecord
from segstudio.engine.prediction.hatching import render_hatching
from segstudio.engine.rendering.compositor import OPAQUE, Layer, LineStyle, composite_masks
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.object_layer import WHITE, ObjectLayer
from segstudio.engine.rendering.object_style import get_object_colour, get_object_colours
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.engine.rendering.render import RenderOptions
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.prediction.controller import PredictionController
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.annotate.tools.pointer_tools import TOOLS
from segstudio.gui.annotate.views.object_names import (
    MAX_NAME_COUNT,
    draw_object_names,
    draw_suggestion_name,
    draw_track_numbers,
)
from segstudio.gui.canvas.frame_cache import FrameCache, wrap_pixels
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.view_state import ViewState
from segstudio.services.compare.comparison import Pane
from segstudio.services.project.object_edits import OverlapPolicy

_DRAFT_FILL_ALPHA = 0x58000000
_HIGHLIGHT_FILL_ALPHA = 0x48000000
_TRACK_FILL_ALPHA = 0x28000000
_DASH_LENGTH_PER_WIDTH, _MIN_DASH_LENGTH = 3.0, 5.5
_DASH_EXTRA_WIDTH = 0.5


class ObjectFrame(FrameCache):
    """A cached frame with layers for the pane's regions, the prediction, the objects, the suggestions and the draft."""

    def __init__(
        self,
        editor: Editor,
        prediction_controller: PredictionController,
        suggestions: ShownSuggestions,
        image_state: ImageState,
        comparison: ComparisonState,
        view_state: ViewState,
        pane: Pane,
    ) -> None:
        super().__init__(image_state, comparison, view_state, pane)
        self._editor, self._prediction_controller = editor, prediction_controller
        self._suggestions = suggestions

    def clear_layers(self) -> None:
        super().clear_layers()
        self._objects = ObjectLayer()
        self._appearance: tuple[object, Array, Bools] | None = None
        """The inputs and the results of `_get_appearance`."""
        self._suggestion_stack: tuple[Sequence[SuggestionRecord], MaskStack] | None = None
        self.name_badges: list[tuple[str, QRectF]] = []
        """The text and rectangle of each object name in the latest frame."""

    def render_foreground(
        self, background: Array, options: RenderOptions, viewport: Viewport, pixel_ratio: float
    ) -> Array:
        """Return the ARGB pixels of `viewport`: `background` under the regions, prediction, objects and draft."""
        editor, view_state, pixels = self._editor, self._view_state, background
        project, prediction = editor.project_controller.project, self._prediction_controller.prediction
        classes = dict(project.classes) if project else {}
        line = LineStyle(view_state.style.line_width, pixel_ratio)
        # With any other tool, region outlines would be confused with objects and with the preview of Smart select.
        if editor.tool_name == "regions" or prediction or view_state.style.view != ViewMode.OUTLINES:
            pixels = self.composite_regions(pixels, options, viewport, pixel_ratio)
        self._objects.set_annotation(annotation := editor.visible_annotation)
        if view_state.is_overlay_visible:
            if prediction:
                colours = {class_id: object_class.colour for class_id, object_class in classes.items()}
                pixels = self.get_layer(
                    "prediction",
                    pixels,
                    (prediction, annotation, colours),
                    lambda below: self.composite_in_region(
                        below,
                        viewport,
                        lambda part, area: render_hatching(part, area, prediction, colours, self._select_masks(), line),
                    ),
                )
            eraser = editor.draft if editor.is_draft_erasing else EMPTY_MASK
            pixels = self.get_layer(
                "objects",
                pixels,
                (annotation, editor.selected_ids, classes, view_state.object_style, eraser),
                lambda below: self._composite_objects(below, viewport, classes, line, eraser),
            )
            pixels = self._add_suggestion_layers(pixels, viewport, classes, line)
            hovered_id, named_suggestion = self._find_hovered_id(), self._find_named_suggestion(classes)
            name_inputs = editor.tool_name, hovered_id, named_suggestion
            pixels = self.get_layer(
                "names",
                pixels,
                (annotation, editor.selected_ids, classes, view_state.object_style, name_inputs),
                lambda below: self._composite_names(
                    below, viewport, classes, pixel_ratio, hovered_id, named_suggestion
                ),
            )
        if editor.draft and not editor.is_draft_erasing:
            colour = self._get_draft_colour(classes)
            pixels = self.get_layer(
                "draft",
                pixels,
                (editor.draft, colour, editor.options.overlap_policy),
                lambda below: self._composite_draft(below, viewport, colour, line),
            )
        return pixels

    def _select_masks(self) -> MaskStack:
        return self._objects.select_masks(np.ones(len(self._objects.ids), bool))

    def _match_editable_objects(self) -> Bools:
        editable = self._editor.editable_annotation
        if len(editable.objects) == len(self._objects.ids):
            return np.ones(len(self._objects.ids), bool)
        return np.isin(self._objects.ids, editable.ids)

    def _composite_objects(
        self, background: Array, viewport: Viewport, classes: dict[int, ObjectClass], line: LineStyle, eraser: Mask
    ) -> Array:
        """Return `background` with the objects, as they will be after erasing the mask `eraser`."""
        objects, style = self._objects, self._view_state.object_style
        colours, is_selected = self._get_appearance(classes)
        erasure = None
        if eraser:
            is_target = is_selected | ~is_selected.any()
            erasure = eraser, is_target & self._match_editable_objects() & objects.match_box(eraser.box)
        arguments = background, viewport, colours, is_selected, style.opacity, line, erasure
        if self._image_state.slide:
            return objects.composite_visible_objects(*arguments)
        return objects.composite_objects(*arguments, self.get_pixels_before_pan(background))

    def _get_appearance(self, classes: dict[int, ObjectClass]) -> tuple[Array, Bools]:
        """Return the colour of each object and whether it is selected. They are cached, as a pan changes neither."""
        objects, style, selected_ids = self._objects, self._view_state.object_style, self._editor.selected_ids
        key = objects.annotation, style, selected_ids, classes
        if self._appearance is None or self._appearance[0] != key:
            colours = get_object_colours(style, objects.annotation.colour_keys, objects.class_ids, classes)
            self._appearance = key, colours, objects.annotation.match_ids(selected_ids)
        return self._appearance[1:]

    def _add_suggestion_layers(
        self, pixels: Array, viewport: Viewport, classes: dict[int, ObjectClass], line: LineStyle
    ) -> Array:
        """Return `pixels` with the dashed suggestions, of which the selected and hovered ones are white and filled."""
        suggestions = self._suggestions
        if not (records := suggestions.records):
            return pixels
        if self._suggestion_stack is None or self._suggestion_stack[0] is not records:
            masks = [record.mask for record in records]
            self._suggestion_stack = records, MaskStack(masks, np.arange(1, len(records) + 1))
        stack, hovered_id = self._suggestion_stack[1], suggestions.hovered_record and suggestions.hovered_record.id
        line = line._replace(
            width=line.width + _DASH_EXTRA_WIDTH, dash_length=max(_DASH_LENGTH_PER_WIDTH * line.width, _MIN_DASH_LENGTH)
        )
        colours = np.array([0, *(self._get_suggestion_colour(record, classes) for record in records)], np.uint32)

        def composite_layer(below: Array, highlighted_ids: frozenset[int | None] | None) -> Array:
            if highlighted_ids is None:
                # Halfway to white, because short dashes in a saturated colour vanish in a photograph's texture.
                outlines = colours >> 1 | 0x808080 | OPAQUE
                is_tracked = np.array([False, *(record.track_id is not None for record in records)])
                masks, layer = stack, Layer((colours | _TRACK_FILL_ALPHA) * is_tracked, outlines, line)
            else:
                masks = stack.select_masks(np.flatnonzero([record.id in highlighted_ids for record in records]))
                layer = Layer(colours | _HIGHLIGHT_FILL_ALPHA, np.full_like(colours, WHITE | OPAQUE), line)
            layer.fills[0] = layer.outlines[0] = 0
            return composite_masks(below, viewport, masks, layer, RunContext())

        inputs = records, classes, self._view_state.object_style
        pixels = self.get_layer("suggestions", pixels, inputs, lambda below: composite_layer(below, None))
        ids = suggestions.selected_ids | {hovered_id}
        return self.get_layer("highlighted suggestions", pixels, ids, lambda below: composite_layer(below, ids))

    def _get_suggestion_colour(self, record: SuggestionRecord, classes: dict[int, ObjectClass]) -> int:
        """Return the 0xRRGGBB colour that the objects of the track of `record` have, or else that of its class."""
        if record.class_id not in classes:  # While a large edit runs, a class may be deleted before its suggestions.
            return WHITE
        if record.track_id is None:
            return classes[record.class_id].colour
        return get_object_colour(self._view_state.object_style, record.track_id, record.class_id, classes)

    def _find_named_suggestion(self, classes: dict[int, ObjectClass]) -> SuggestionRecord | None:
        """Return the suggestion whose class and score are shown: the hovered one, or the only selected one."""
        if "brush_width" in TOOLS[self._editor.tool_name].OPTION_NAMES:
            return None
        records = self._suggestions.target_records
        record = self._suggestions.hovered_record or (records[0] if len(records) == 1 else None)
        return record if record and record.class_id in classes else None

    def _find_hovered_id(self) -> int | None:
        """Return the id of the topmost visible object under the pointer of the Select tool, or None."""
        point = self._view_state.hover_point
        if self._editor.tool_name != "select" or point is None or self._suggestions.hovered_record:
            return None
        return next((record.id for record in self._editor.visible_annotation.find_objects_at(*point)), None)

    def _composite_names(
        self,
        background: Array,
        viewport: Viewport,
        classes: dict[int, ObjectClass],
        ratio: float,
        hovered_id: int | None,
        suggestion: SuggestionRecord | None,
    ) -> Array:
        """Return `background` with the names of `suggestion`, of hovered and selected objects, and perhaps of all."""
        objects, style = self._objects, self._view_state.object_style
        colours, is_selected = self._get_appearance(classes)
        priorities = np.full(len(objects.ids), 0 if style.shows_names else -1, np.int8)
        # Under a brush, a badge would cover the pixels being edited. Naming a part of a large selection would mislead.
        may_cover = style.shows_names or "brush_width" not in TOOLS[self._editor.tool_name].OPTION_NAMES
        if may_cover and len(self._editor.selected_ids) <= MAX_NAME_COUNT:
            priorities[is_selected] = 1
        if hovered_id is not None:
            priorities[objects.ids == hovered_id] = 2
        self.name_badges = []
        tracked_indices = np.flatnonzero(objects.annotation.track_flags & (priorities < 0))[:MAX_NAME_COUNT]
        tracked_suggestions = [item for item in self._suggestions.records if item.track_id is not None][:MAX_NAME_COUNT]
        if not (suggestion or len(tracked_indices) or tracked_suggestions or (priorities >= 0).any()):
            return background
        logical_viewport = viewport._replace(
            zoom=viewport.zoom / ratio, width=int(viewport.width / ratio), height=int(viewport.height / ratio)
        )
        qimage = wrap_pixels(pixels := background.copy(), ratio)
        with QPainter(qimage) as painter:
            self.name_badges = draw_object_names(painter, objects, colours, priorities, classes, logical_viewport)
        if suggestion:
            with QPainter(qimage) as painter:
                object_class = classes[suggestion.class_id]
                self.name_badges += draw_suggestion_name(painter, suggestion, object_class, logical_viewport)
        tracks: list[tuple[MaskRecord, int]] = [
            *((objects.annotation.objects[index], int(colours[index])) for index in tracked_indices),
            *((record, self._get_suggestion_colour(record, classes)) for record in tracked_suggestions),
        ]
        if tracks:
            with QPainter(qimage) as painter:
                self.name_badges += draw_track_numbers(painter, tracks, self.name_badges, logical_viewport)
        return pixels

    def _get_draft_colour(self, classes: dict[int, ObjectClass]) -> int:
        """Return the 0xRRGGBB colour of the object that the draft extends, or else of the current class."""
        editor = self._editor
        if target := editor.target_object:
            return get_object_colour(self._view_state.object_style, target.colour_key, target.class_id, classes)
        return editor.current_class.colour if editor.current_class else WHITE

    def _composite_draft(self, background: Array, viewport: Viewport, colour: int, line: LineStyle) -> Array:
        """Return `background` with the draft, less the objects that it may not cover, so that it matches the edit."""
        draft, policy = self._editor.draft, self._editor.options.overlap_policy
        is_obstacle = self._objects.match_box(draft.box) & (policy != OverlapPolicy.OVERLAP)
        if policy != OverlapPolicy.AVOID:
            is_obstacle &= ~self._match_editable_objects()
        clip = (self._objects.select_masks(is_obstacle), np.array([False, True])) if is_obstacle.any() else None
        fills, outlines = (np.array([0, colour | alpha], np.uint32) for alpha in (_DRAFT_FILL_ALPHA, OPAQUE))
        masks, layer = MaskStack([draft], np.ones(1)), Layer(fills, outlines, line, draft.box)
        return composite_masks(background, viewport, masks, layer, RunContext(), clip)
