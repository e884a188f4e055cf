"""The rendered image of one pane, cached until its inputs change."""

import time
from collections.abc import Callable, Hashable
from operator import is_
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPoint
from PySide6.QtGui import QImage

from segstudio.core.arrays import Array
from segstudio.engine.rendering.compositor import Layer, LineStyle, composite_partition
from segstudio.engine.rendering.overlay import OverlayStyle, ViewMode
from segstudio.engine.rendering.region_viewport import composite_in_region
from segstudio.engine.rendering.render import RenderOptions, compute_background_padding, render_background
from segstudio.engine.rendering.scrolling import PixelIndex, rescale_pixels, scroll_pixels
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.count_overlay import CountOverlay
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.view_state import ViewState
from segstudio.services.compare.comparison import Pane

_MAX_ZOOM_FRAME_SECONDS = 0.012
"""The time that all panes together may take to render a step of a zoom gesture. Slower frames are scaled instead."""
_MAX_PREVIEW_SCALE = 3

type _Layers = dict[str, tuple[Array, object, Array]]
"""By name: the pixels below a layer, its key, and its result."""


def wrap_pixels(pixels: Array, pixel_ratio: float) -> QImage:
    """Return a QImage that shares the memory of the packed ARGB `pixels` (H, W), which must outlive it."""
    height, width = pixels.shape
    qimage = QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGB32)
    qimage.setDevicePixelRatio(pixel_ratio)
    return qimage


class _Pan(NamedTuple):
    """The previous frame, while a frame that differs from it only by its viewport is rendered."""

    previous_viewport: Viewport
    previous_layers: _Layers
    previous_pixels: Array
    pixels: Array
    """The result of the last layer whose content is unchanged, which was `previous_pixels` before the pan."""


class FrameCache:
    """Renders a pane in cached layers: the background, the regions, the marked regions and the hovered region."""

    def __init__(self, image_state: ImageState, comparison: ComparisonState, view_state: ViewState, pane: Pane) -> None:
        self._image_state, self._comparison, self._view_state = image_state, comparison, view_state
        self.pane = pane
        self.clear_layers()

    def clear_layers(self) -> None:
        """Drop the cached layers. A hidden view would otherwise retain the previous image until its next repaint."""
        self._background_key: Hashable = None
        self._background: Array = np.empty((0, 0), np.uint32)
        self._options = RenderOptions()
        self._viewport = Viewport(0, 0, 1, 0, 0)
        self._layers: _Layers = {}
        self._pan: _Pan | None = None
        self._pixels = self._background
        """The latest frame, which shows `_viewport`."""
        self._preview_pixels = self._background
        """The memory of the latest zoom preview's QImage."""
        self._full_render_seconds = 0.0

    @property
    def has_outdated_scores(self) -> bool:
        """Whether the Errors view was rendered with outdated contingency tables, and so needs a repaint."""
        truth, run = self._comparison.truth, self.pane.run
        if truth is None or run is None or self._options.style.view != ViewMode.ERRORS:
            return False
        return truth.get_contingency_tables(run) is not self._options.overlaps

    @property
    def count_overlay(self) -> CountOverlay | None:
        """The slide's counted objects, if this pane draws them instead of its run."""
        return self._view_state.find_count_overlay(self.pane.recipe)

    def render_frame(self, viewport: Viewport, pixel_ratio: float) -> tuple[QImage, QPoint] | None:
        """Return the rendered part of `viewport` that the image covers, and its offset in device pixels.

        Return None if no image is open or none of it is in view. `pixel_ratio` is the device pixel ratio. The QImage
        is valid until the next call.
        """
        run, view_state, pyramid = self.pane.run, self._view_state, self._image_state.pyramid
        plane, region, tiles = self._image_state.plane, self._image_state.region, self._image_state.tile_loader.tiles
        clipped = plane and viewport.clip_to_image(plane.shape)
        if not clipped or pyramid is None or region is None:
            return None
        viewport, left, top = clipped
        start_time, previous_zoom = time.perf_counter(), self._viewport.zoom
        style = view_state.style if view_state.is_overlay_visible else OverlayStyle(ViewMode.ORIGINAL)
        options = RenderOptions(style)
        if run:
            style = run.overlay.adapt_style(style, viewport.zoom * region.factor / pixel_ratio)
            options = self._comparison.data.build_render_options(run, style)
        adjustment = view_state.image_adjustment
        has_same_options = all(map(is_, options[1:], self._options[1:], strict=False))
        background_key = pyramid, run, run and run.overlay, style, adjustment, pixel_ratio, tiles and tiles.version
        previous = self._background if has_same_options and background_key == self._background_key else None

        def render_area(area: Viewport, _: object = None) -> Array:
            pixels = (tiles or pyramid).render_viewport(area, adjustment)
            if run is None or options.consensus is None:
                return pixels
            return self.composite_in_region(
                pixels,
                area,
                lambda _, part: render_background(pyramid, run.overlay, options, part, pixel_ratio, adjustment),
            )

        if previous is None or viewport != self._viewport:
            if previous is None or tiles:  # The tiles to load are those of the last viewport that was rendered.
                self._background = render_area(viewport)
            else:
                padding = compute_background_padding(options, pixel_ratio)
                self._background = scroll_pixels(previous, self._viewport, viewport, render_area, padding)
            self._image_state.tile_loader.start_loading()
            self._pan = None if previous is None else _Pan(self._viewport, self._layers, previous, self._background)
            self._layers, self._viewport = {}, viewport
            self._background_key, self._options = background_key, options
        self._pixels = self.render_foreground(self._background, options, viewport, pixel_ratio)
        self._pan = None
        if previous is None or viewport.zoom != previous_zoom:
            self._full_render_seconds = time.perf_counter() - start_time
        return wrap_pixels(self._pixels, pixel_ratio), QPoint(left, top)

    def render_zoom_preview(
        self, viewport: Viewport, wider_viewport: Viewport | None, pixel_ratio: float
    ) -> tuple[QImage, QPoint] | None:
        """Like `render_frame`, but by scaling the latest frame, or else a new one of `wider_viewport`.

        Return None if rendering is fast enough, or if that frame has the same zoom, is too coarse or lacks a part.
        """
        plane, scale = self._image_state.plane, viewport.zoom / self._viewport.zoom
        pane_count = len(self._comparison.panes) if self._view_state.is_comparing else 1
        is_slow = self._full_render_seconds * pane_count > _MAX_ZOOM_FRAME_SECONDS
        if not (plane and is_slow and scale != 1 and scale <= _MAX_PREVIEW_SCALE):
            return None
        if (clipped := viewport.clip_to_image(plane.shape)) is None:
            return None
        viewport, left, top = clipped
        pixels = rescale_pixels(self._pixels, self._viewport, viewport)
        if pixels is None and wider_viewport and self.render_frame(wider_viewport, pixel_ratio):
            pixels = rescale_pixels(self._pixels, self._viewport, viewport)
        if pixels is None:
            return None
        self._preview_pixels = pixels
        return wrap_pixels(pixels, pixel_ratio), QPoint(left, top)

    def composite_in_region(
        self, below: Array, viewport: Viewport, composite: Callable[[Array, Viewport], Array]
    ) -> Array:
        """Return `below` after `composite`, which draws in the pixels of the working region, as a run's labels are."""
        if self._image_state.slide and (region := self._image_state.region):
            return composite_in_region(below, viewport, region, composite)
        return composite(below, viewport)

    def get_layer(self, name: str, below: Array, key: object, render: Callable[[Array], Array]) -> Array:
        """Return `render(below)`, which is cached under `name` until `below`, `key` or the background changes."""
        entry = self._layers.get(name)
        if entry is None or entry[0] is not below or entry[1] != key:
            self._layers[name] = entry = below, key, render(below)
        return entry[2]

    def get_pixels_before_pan(self, pixels: Array) -> Array | None:
        """Return the array of the previous frame from which `pixels` differs only by a pan, or None."""
        return self._pan.previous_pixels if self._pan and self._pan.pixels is pixels else None

    def render_foreground(
        self, background: Array, options: RenderOptions, viewport: Viewport, pixel_ratio: float
    ) -> Array:
        """Return the packed ARGB `background` with the pane's regions, selection and hovered region drawn over it."""
        if counted := self.count_overlay:
            background = self._composite_count(counted, background, options.style, viewport, pixel_ratio)
        if (run := self.pane.run) is None:
            return background
        overlay, style, hover_point = run.overlay, options.style, self._view_state.image_hover_point
        hovered_label = run.result.partition.get_label_at(*hover_point) if hover_point else 0
        selected_labels = self._comparison.data.get_selected_labels(run)
        pixels = background if counted else self.composite_regions(background, options, viewport, pixel_ratio)
        if len(selected_labels):
            pixels = self._get_region_layer(
                "selection",
                pixels,
                selected_labels.tobytes(),
                viewport,
                lambda: overlay.create_selection_layer(style, pixel_ratio, selected_labels),
            )
        if hovered_label and hovered_label not in selected_labels:
            pixels = self._get_region_layer(
                "hover",
                pixels,
                hovered_label,
                viewport,
                lambda: overlay.create_hover_layer(style, pixel_ratio, hovered_label),
            )
        return pixels

    def composite_regions(
        self, background: Array, options: RenderOptions, viewport: Viewport, pixel_ratio: float
    ) -> Array:
        """Return `background` with the regions of the pane's run and their analysis colours, if there is a run."""
        if (run := self.pane.run) is None:
            return background
        view_state, analysis = self._view_state, self._view_state.analysis_overlay
        is_outlined = view_state.is_overlay_visible and view_state.style.view == ViewMode.OUTLINES
        marks = analysis.colours if is_outlined and analysis.partition is run.result.partition else None
        return self._get_region_layer(
            "regions",
            background,
            analysis,
            viewport,
            lambda: run.overlay.create_layer(options.style, pixel_ratio, options.colour_indices, marks),
        )

    def _composite_count(
        self, counted: CountOverlay, below: Array, style: OverlayStyle, viewport: Viewport, pixel_ratio: float
    ) -> Array:
        if style.view == ViewMode.ORIGINAL:
            return below
        opacity = 0 if self._view_state.style.view == ViewMode.OUTLINES else style.opacity
        line = LineStyle(style.line_width, pixel_ratio)
        return self.get_layer(
            "count", below, counted, lambda _: counted.composite_objects(below, viewport, opacity, line)
        )

    def _get_region_layer(
        self, name: str, below: Array, key: object, viewport: Viewport, create_layer: Callable[[], Layer]
    ) -> Array:
        """Return `get_layer` for the layer from `create_layer`, whose labels are those of the pane's run."""
        if (run := self.pane.run) is None:
            return below
        partition = run.result.partition

        def render_layer(below: Array) -> Array:
            layer, pan = create_layer(), self._pan

            def render_area(area: Viewport, index: PixelIndex | None = None) -> Array:
                return self.composite_in_region(
                    below[index] if index else below,
                    area,
                    lambda pixels, part: composite_partition(pixels, part, partition, layer, RunContext()),
                )

            entry = pan.previous_layers.get(name) if pan else None
            if not (pan and entry and entry[0] is self.get_pixels_before_pan(below) and entry[1] == key):
                return render_area(viewport)
            was_empty = entry[2] is entry[0]
            pixels = (
                render_area(viewport)
                if was_empty
                else scroll_pixels(entry[2], pan.previous_viewport, viewport, render_area)
            )
            self._pan = pan._replace(previous_pixels=entry[2], pixels=pixels)
            return pixels

        return self.get_layer(name, below, key, render_layer)
