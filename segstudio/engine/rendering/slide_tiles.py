"""Rendering of a slide from a bounded cache of tiles, which other threads fill."""

import math
from collections import OrderedDict
from threading import Lock
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bytes
from segstudio.core.display_settings import DisplaySettings
from segstudio.core.errors import SegStudioError
from segstudio.core.image import Image
from segstudio.core.slide import PlaneRegion, Slide
from segstudio.engine.rendering.display_pyramid import (
    DisplayPyramid,
    choose_level,
    compute_display_colours,
    pack_argb,
    render_colours,
    resample_colours,
)
from segstudio.engine.rendering.image_adjustment import NO_ADJUSTMENT, ImageAdjustment
from segstudio.engine.rendering.slide_reading import read_region_in_strips
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import Cancelled, RunContext

TILE_SIZE = 512
MAX_CACHE_BYTES = 256 * 2**20


class TileKey(NamedTuple):
    """The tile in `column` and `row` of the slide reduced by `factor`."""

    factor: int
    column: int
    row: int


_OVERVIEW_KEY = TileKey(0, 0, 0)
"""Stands in the queue for colouring the overview again."""


class _Tile(NamedTuple):
    image: Image
    display: DisplaySettings
    colours: Bytes

    @property
    def byte_count(self) -> int:
        return self.image.pixels.nbytes + self.colours.nbytes


class SlideTiles:
    """Draws viewports of a slide from the tiles that are cached, and queues those that are not.

    `render_viewport` never decodes. Worker threads call `load_next_tile` while `has_pending_tiles`.
    """

    def __init__(self, slide: Slide, overview: DisplayPyramid) -> None:
        self.slide, self.overview, self.display = slide, overview, overview.display
        self.version = 0
        """Increases whenever a viewport may look different."""
        self.read_error: SegStudioError | None = None
        """The error of the first tile that could not be read. Such a tile is drawn from a coarser level."""
        self.cached_byte_count = 0
        self._lock = Lock()
        self._tiles: OrderedDict[TileKey, _Tile] = OrderedDict()
        """The least recently drawn first."""
        self._visible_keys: list[TileKey] = []
        self._nearby_keys: list[TileKey] = []
        self._pointer_keys: list[TileKey] = []
        self._queue: list[TileKey] = []
        self._loading_keys: set[TileKey] = set()
        self._failed_keys: set[TileKey] = set()
        self._frame: tuple[tuple[Viewport, ImageAdjustment, int], Array] | None = None

    @property
    def has_pending_tiles(self) -> bool:
        """Whether a tile is queued or being loaded."""
        with self._lock:
            return bool(self._queue or self._loading_keys)

    def set_display(self, display: DisplaySettings) -> None:
        """Queue the visible tiles to be coloured with `display`. Meanwhile they keep their present colours."""
        with self._lock:
            self.display = display
            self._update_queue()

    def render_viewport(self, viewport: Viewport, adjustment: ImageAdjustment = NO_ADJUSTMENT) -> Array:
        """Return `viewport`, which lies within the slide, as packed ARGB from the finest cached tiles."""
        frame_key = viewport, adjustment, self.version
        if self._frame is None or self._frame[0] != frame_key:
            self._frame = frame_key, adjustment.adjust_pixels(self._render_tiles(viewport))
        return self._frame[1]

    def find_pixel(self, x: int, y: int) -> tuple[Image, int, int] | None:
        """Return the full-resolution tile of the pixel (`x`, `y`) and its position there, or None and queue it."""
        key = TileKey(1, x // TILE_SIZE, y // TILE_SIZE)
        with self._lock:
            if tile := self._tiles.get(key):
                return tile.image, x % TILE_SIZE, y % TILE_SIZE
            self._pointer_keys = [key]
            self._update_queue()
        return None

    def cancel_loading(self) -> None:
        """Empty the queue."""
        with self._lock:
            self._queue, self._visible_keys, self._nearby_keys = [], [], []

    def load_next_tile(self) -> bool:
        """Read and colour the most urgent queued tile, and return whether there was one. Thread-safe."""
        with self._lock:
            if not self._queue:
                return False
            self._loading_keys.add(key := self._queue.pop(0))
            display, previous_tile = self.display, self._tiles.get(key)
        try:
            if key == _OVERVIEW_KEY:
                self.overview = DisplayPyramid(self.slide.overview, RunContext(), display)
            else:
                image = previous_tile.image if previous_tile else self._read_tile(key)
                self._store_tile(key, _Tile(image, display, compute_display_colours(image, RunContext(), display)))
        except Cancelled:
            pass
        except Exception as error:  # A worker has no caller to raise it to.
            self._failed_keys.add(key)
            self.read_error = self.read_error or SegStudioError(f"A part of {self.slide.name} cannot be shown. {error}")
        with self._lock:
            self._loading_keys.discard(key)
            self.version += key in self._pointer_keys or key not in self._nearby_keys
            self._pointer_keys = [other for other in self._pointer_keys if other != key]
            if display != self.display or (key in self._visible_keys and key not in self._tiles):
                self._update_queue()
        return True

    def _read_tile(self, key: TileKey) -> Image:
        """Decode the tile `key`. Raise Cancelled if that takes several strips, and it has left the view."""

        def check_cancelled() -> None:
            if key not in self._visible_keys:
                raise Cancelled

        return read_region_in_strips(self.slide, self._get_region(key), check_cancelled)

    def _store_tile(self, key: TileKey, tile: _Tile) -> None:
        with self._lock:
            previous_tile = self._tiles.pop(key, None)
            self._tiles[key] = tile
            self.cached_byte_count += tile.byte_count - (previous_tile.byte_count if previous_tile else 0)
            # Evicting a visible tile would queue it again, without end.
            for old_key in [other for other in self._tiles if other != key and other not in self._visible_keys]:
                if self.cached_byte_count <= MAX_CACHE_BYTES:
                    break
                self.cached_byte_count -= self._tiles.pop(old_key).byte_count

    def _update_queue(self) -> None:
        """Queue the missing and outdated tiles: the visible ones, the pointer's, and then the surrounding ones."""
        overview_keys = [_OVERVIEW_KEY] * (self.overview.display != self.display)
        keys = dict.fromkeys([*self._visible_keys, *self._pointer_keys, *overview_keys, *self._nearby_keys])
        self._queue = [
            key
            for key in keys
            if key not in self._loading_keys
            and key not in self._failed_keys
            and (key not in self._tiles or self._tiles[key].display != self.display)
        ]

    def _get_region(self, key: TileKey) -> PlaneRegion:
        size = TILE_SIZE * key.factor
        left, top = key.column * size, key.row * size
        return PlaneRegion(
            (left, top, min(left + size, self.slide.width), min(top + size, self.slide.height)), key.factor
        )

    def _list_keys(self, viewport: Viewport, factor: int, padding: float) -> list[TileKey]:
        """Return the tiles within `padding` screen pixels of `viewport`, those nearest to its centre first."""
        size = TILE_SIZE * factor
        left, top, right, bottom = viewport.compute_image_box(padding)
        columns = range(max(int(left // size), 0), math.ceil(min(right, self.slide.width) / size))
        rows = range(max(int(top // size), 0), math.ceil(min(bottom, self.slide.height) / size))
        x, y = (left + right) / 2 / size - 0.5, (top + bottom) / 2 / size - 0.5
        keys = (TileKey(factor, column, row) for row in rows for column in columns)
        return sorted(keys, key=lambda key: math.hypot(key.column - x, key.row - y))

    def _render_tiles(self, viewport: Viewport) -> Array:
        overview_factor = self.slide.overview_factor
        factor = min(2 ** choose_level(viewport.zoom), overview_factor)
        if factor == overview_factor and not self.slide.is_overview_sampled:
            with self._lock:
                self._visible_keys, self._nearby_keys = [], []
                self._update_queue()
            return self.overview.render_viewport(viewport.convert_to_level(0, 0, overview_factor))
        keys = self._list_keys(viewport, factor, factor * viewport.zoom)  # Interpolation reads one more pixel.
        nearby_keys = [key for key in self._list_keys(viewport, factor, TILE_SIZE / 2) if key not in keys]
        if len(keys + nearby_keys) * TILE_SIZE**2 * (self.slide.template.pixels.nbytes + 3) > MAX_CACHE_BYTES:
            nearby_keys = []  # They would evict each other.
        with self._lock:
            self._visible_keys, self._nearby_keys = keys, nearby_keys
            sources = [self._find_source(key) for key in keys]
            self._update_queue()
        x0, y0, x1, y1 = (value / factor for value in viewport.compute_image_box(factor * viewport.zoom))
        left, top = max(math.floor(x0), 0), max(math.floor(y0), 0)
        right, bottom = (
            math.ceil(min(stop, length / factor)) for stop, length in ((x1, self.slide.width), (y1, self.slide.height))
        )
        mosaic = np.empty((bottom - top, right - left, 3), np.uint8)
        for key, (source_key, colours) in zip(keys, sources, strict=True):
            x, y = max(key.column * TILE_SIZE, left), max(key.row * TILE_SIZE, top)
            part = mosaic[y - top : (key.row + 1) * TILE_SIZE - top, x - left : (key.column + 1) * TILE_SIZE - left]
            (height, width), scale = part.shape[:2], source_key.factor // factor
            source_x, source_y = x - source_key.column * TILE_SIZE * scale, y - source_key.row * TILE_SIZE * scale
            if scale == 1:
                part[:] = colours[source_y : source_y + height, source_x : source_x + width]
            else:
                part[:] = resample_colours(colours, Viewport(source_x / scale, source_y / scale, scale, width, height))
        level_viewport = viewport.convert_to_level(left * factor, top * factor, factor)
        return (
            render_colours(mosaic, level_viewport)
            if factor == 1
            else pack_argb(resample_colours(mosaic, level_viewport))
        )

    def _find_source(self, key: TileKey) -> tuple[TileKey, Bytes]:
        """Return the key and the colours of the finest cached tile that covers `key`, or else of the overview."""
        while key.factor <= self.slide.overview_factor:
            if tile := self._tiles.get(key):
                self._tiles.move_to_end(key)
                return key, tile.colours
            key = TileKey(2 * key.factor, key.column // 2, key.row // 2)
        return TileKey(self.slide.overview_factor, 0, 0), self.overview.colours
