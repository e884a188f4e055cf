"""The camera that all panes share."""

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.engine.rendering.viewport import Viewport

_MAX_ZOOM = 64.0
_FIT_FRACTION = 0.98
_ZOOM_GESTURE_TIMEOUT_MS = 120
_PAN_MARGIN = 24
"""The device pixels that a pan renders ahead. A thinner strip takes nearly as long, because of its fixed cost."""
_ZOOM_AHEAD_FACTOR = 1.5


class Camera(QObject):
    """Holds the pan and zoom of the views, and maps between image and screen coordinates.

    Screen coordinates are in device pixels from a view's top left corner.
    """

    changed = Signal()
    zoom_ended = Signal()
    """`is_zooming` has timed out."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.x = self.y = 0.0
        """The image point at the centre of each view."""
        self.zoom = 1.0
        """Device pixels per image pixel."""
        self.pan_viewport: Viewport | None = None
        """After `pan_by`, an area that contains `viewport` and extends ahead of it, so that it seldom changes."""
        self.zoom_out_viewport: Viewport | None = None
        """During a gesture that zooms out, a view that it will reach later, which contains `viewport`."""
        self._image_size = (1, 1)
        self._view_size = (1, 1)
        self._is_fitted = True
        self._zoom_timer = QTimer(self, singleShot=True, interval=_ZOOM_GESTURE_TIMEOUT_MS)
        self._zoom_timer.timeout.connect(self.zoom_ended)

    @property
    def is_zooming(self) -> bool:
        """Whether the last move was a recent zoom about the pointer, so that another is likely."""
        return self._zoom_timer.isActive()

    @property
    def viewport(self) -> Viewport:
        """The image area that each view shows."""
        width, height = self._view_size
        # Round to device pixels, so that the image is sharp at 100% zoom and does not flicker while panning.
        left, top = round(self.x * self.zoom - width / 2), round(self.y * self.zoom - height / 2)
        return Viewport(left / self.zoom, top / self.zoom, self.zoom, width, height)

    def set_image_size(self, width: int, height: int) -> None:
        """Set the image size in pixels, and fit the image to the view if the size changed."""
        if (width, height) != self._image_size:
            self._image_size = width, height
            self.fit_image()

    def set_view_size(self, width: int, height: int) -> None:
        """Set the view size in device pixels. Refit the image unless it was panned or zoomed since the last fit."""
        self._view_size, self.pan_viewport = (max(width, 1), max(height, 1)), None
        if self._is_fitted:
            self.fit_image()
        self.changed.emit()

    def map_to_image(self, x: float, y: float) -> tuple[float, float]:
        """Return the image coordinates of the screen position (`x`, `y`)."""
        viewport = self.viewport
        return viewport.x + x / self.zoom, viewport.y + y / self.zoom

    def map_to_screen(self, x: float, y: float) -> tuple[float, float]:
        """Return the screen position of the image point (`x`, `y`)."""
        viewport = self.viewport
        return (x - viewport.x) * self.zoom, (y - viewport.y) * self.zoom

    def fit_image(self) -> None:
        """Centre the image, and zoom so that all of it is visible."""
        self._move_to(
            self._image_size[0] / 2, self._image_size[1] / 2, self._compute_fit_zoom(*self._image_size), is_fitted=True
        )

    def fit_box(self, x0: float, y0: float, x1: float, y1: float) -> None:
        """Centre the image box (`x0`, `y0`, `x1`, `y1`), and zoom so that it fills the view.

        A box that is larger than the image fits the image instead.
        """
        if (zoom := self._compute_fit_zoom(x1 - x0, y1 - y0)) > self._compute_fit_zoom(*self._image_size):
            self._move_to((x0 + x1) / 2, (y0 + y1) / 2, zoom)
        else:
            self.fit_image()

    def zoom_to_actual_size(self) -> None:
        """Zoom to one device pixel per image pixel."""
        self._move_to(self.x, self.y, 1.0)

    def centre_on(self, x: float, y: float) -> None:
        """Centre the view on the image point (`x`, `y`) at the present zoom."""
        self._move_to(x, y, self.zoom)

    def pan_by(self, dx: float, dy: float) -> None:
        """Move the image right by `dx` and down by `dy` device pixels."""
        previous_viewport = self.pan_viewport or self.viewport
        self._move_to(self.x - dx / self.zoom, self.y - dy / self.zoom, self.zoom)
        self.pan_viewport = previous_viewport.move_to_cover(self.viewport, _PAN_MARGIN)

    def zoom_by(self, factor: float, anchor: tuple[float, float] | None = None) -> None:
        """Multiply the zoom by `factor`, within its limits.

        The image point at the screen position `anchor`, by default the centre of the view, stays fixed.
        """
        zoom = min(max(self.zoom * factor, min(self._compute_fit_zoom(*self._image_size) / 2, 1)), _MAX_ZOOM)
        x, y = self.map_to_image(*anchor) if anchor else (self.x, self.y)
        continues_zooming_out = self.is_zooming and zoom < self.zoom
        self._move_to(x + (self.x - x) * self.zoom / zoom, y + (self.y - y) * self.zoom / zoom, zoom)
        if anchor:
            self._zoom_timer.start()
            if continues_zooming_out:
                self.zoom_out_viewport = self.viewport.zoom_about(anchor, 1 / _ZOOM_AHEAD_FACTOR)

    def reveal_box(self, x0: float, y0: float, x1: float, y1: float, min_screen_size: float = 0) -> None:
        """Centre the view on the image box (`x0`, `y0`, `x1`, `y1`) if the box is partly out of view or too small.

        It is too small if its longer side spans fewer than `min_screen_size` device pixels.
        """
        (left, top), (right, bottom) = self.map_to_screen(x0, y0), self.map_to_screen(x1, y1)
        is_visible = left >= 0 and top >= 0 and right <= self._view_size[0] and bottom <= self._view_size[1]
        zoom = max(self.zoom, min_screen_size / max(x1 - x0, y1 - y0))
        if not is_visible or zoom > self.zoom:
            self._move_to((x0 + x1) / 2, (y0 + y1) / 2, min(zoom, self._compute_fit_zoom(x1 - x0, y1 - y0)))

    def _compute_fit_zoom(self, width: float, height: float) -> float:
        """Return the zoom at which `width` by `height` image pixels fit in the view, with a margin."""
        return min(_FIT_FRACTION * self._view_size[0] / width, _FIT_FRACTION * self._view_size[1] / height, _MAX_ZOOM)

    def _move_to(self, x: float, y: float, zoom: float, is_fitted: bool = False) -> None:
        """Centre the view on the image point (`x`, `y`), clamped to the image, at `zoom`."""
        self.x, self.y = min(max(x, 0), self._image_size[0]), min(max(y, 0), self._image_size[1])
        self.zoom, self._is_fitted = zoom, is_fitted
        self.pan_viewport = self.zoom_out_viewport = None
        self._zoom_timer.stop()
        self.changed.emit()
