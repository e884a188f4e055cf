"""Zooming with the mouse wheel and with a touchpad's pinch gesture."""

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QNativeGestureEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from segstudio.gui.canvas.camera import Camera

ZOOM_PER_NOTCH = 1.25


class ZoomableWidget(QWidget):
    """A widget that zooms `camera` about the pointer."""

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self._camera = camera

    def wheelEvent(self, event: QWheelEvent) -> None:
        factor = ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120)
        self._camera.zoom_by(factor, self._map_to_device_pixels(event.position()))

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self._camera.zoom_by(1 + event.value(), self._map_to_device_pixels(event.position()))
            return True
        return super().event(event)

    def _map_to_device_pixels(self, position: QPointF) -> tuple[float, float]:
        """Convert `position` from widget coordinates to device pixels."""
        return position.x() * self.devicePixelRatioF(), position.y() * self.devicePixelRatioF()
