"""The tool that builds objects from a run's regions."""

import math
from collections.abc import Iterator

from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.rasterize import PointF
from segstudio.engine.masks.region_mapping import convert_mask_to_plane, convert_pixel_to_region
from segstudio.gui.annotate.tools.base_tool import ToolContext
from segstudio.gui.annotate.tools.brush_tools import StrokeTool


class RegionsTool(StrokeTool):
    """Adds the active run's regions to an object, or removes them with the right button."""

    TITLE, SHORTCUT_KEY = "Regions", "S"
    HINT = (
        "Click or drag across regions; the right button takes them out. Shift+wheel grows or shrinks. Enter finishes."
    )
    OPTION_NAMES = ("overlap_policy", "is_object_per_stroke", "uses_entire_clusters")
    IS_EXACT = False

    def __init__(self, context: ToolContext, shape: tuple[int, int]) -> None:
        super().__init__(context, shape)
        self._regions = context.region_index_loader
        self._level_offset = 0
        self._hovered_pixel: tuple[int, int] | None = None
        self._cached_region: tuple[object, Mask] = None, EMPTY_MASK

    def handle_hover(self, point: PointF | None) -> None:
        """Preview the region at `point`. The merge tree level resets when the pointer leaves the previewed region."""
        self._hovered_pixel = pixel = point and self.get_pixel_at(point)
        if pixel is None or not self._cached_region[1].contains_pixel(*pixel):
            self._level_offset = 0
        self.editor.show_draft(self._get_region_mask(pixel) if pixel else EMPTY_MASK)

    def handle_scroll(self, step_count: int) -> None:
        """Move the previewed region `step_count` levels up the merge tree, or down if it is negative."""
        run = self._regions.active_run
        if run and run.result.tree is None:
            self._context.notifier.show_status(
                f"{run.recipe.method.title} has no merge tree to grow along. Gestalt has."
            )
        elif self._hovered_pixel and not self.stroke_points:
            previous_mask = self._cached_region[1]
            self._level_offset = self._level_offset + step_count
            if self._get_region_mask(self._hovered_pixel) == previous_mask:
                self._level_offset -= step_count
            self.editor.show_draft(self._cached_region[1])

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        if self._regions.index is None:
            self._regions.report_missing_index()
        super().handle_press(point, is_removing, is_adding)

    def handle_release(self) -> None:
        if self._regions.index and not self.editor.draft and any(map(self.get_pixel_at, self.stroke_points)):
            self._context.notifier.show_status(
                "This run has no region there. Try Smart select, the brush or another method."
            )
        super().handle_release()

    def _extend_mask(self, mask: Mask, start: PointF, end: PointF) -> Mask:
        for pixel in self._sample_line_pixels(start, end):
            if not mask.contains_pixel(*pixel):
                mask |= self._get_region_mask(pixel)
        return mask

    def _get_region_mask(self, pixel: tuple[int, int]) -> Mask:
        """Return the mask of the region at `pixel`, at the current merge tree level."""
        region_index = self._regions.index
        run = self._regions.active_run
        uses_entire_clusters = self.editor.options.uses_entire_clusters
        region = self._context.image_state.region
        if not (region_index and run and region and (region_pixel := convert_pixel_to_region(pixel, region))):
            return EMPTY_MASK
        key = run, uses_entire_clusters, self._level_offset
        if key != self._cached_region[0] or not self._cached_region[1].contains_pixel(*pixel):
            partition = run.result.partition
            mask = region_index.find_region_mask(partition, *region_pixel, uses_entire_clusters, self._level_offset)
            self._cached_region = key, convert_mask_to_plane(mask, region)
        return self._cached_region[1]

    def _sample_line_pixels(self, start: PointF, end: PointF) -> Iterator[tuple[int, int]]:
        step_count = math.ceil(math.dist(start, end) / max(self.hit_radius / 6, 1))
        for fraction in (step / max(step_count, 1) for step in range(step_count + 1)):
            if pixel := self.get_pixel_at(
                (start[0] + fraction * (end[0] - start[0]), start[1] + fraction * (end[1] - start[1]))
            ):
                yield pixel
