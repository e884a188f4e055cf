"""The threads that load the tiles of the open slide."""

import os
from concurrent.futures import Future, ThreadPoolExecutor

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.core.process_setup import raise_thread_niceness
from segstudio.engine.rendering.slide_tiles import SlideTiles
from segstudio.gui.state.notifier import Notifier

_POLL_INTERVAL_MS = 16
_THREAD_COUNT = min(os.process_cpu_count() or 1, 4)


class TileLoader(QObject):
    """Loads the queued tiles of `tiles` on threads of its own, so that they never wait for a run."""

    tiles_loaded = Signal()
    """Emitted at most once per frame, however many tiles arrive."""

    def __init__(self, notifier: Notifier, parent: QObject) -> None:
        super().__init__(parent)
        self._notifier = notifier
        self.tiles: SlideTiles | None = None
        self._version = 0
        self._has_reported_error = False
        self._executor = ThreadPoolExecutor(_THREAD_COUNT, "tiles", raise_thread_niceness)
        self._futures: list[Future[None]] = []
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._poll_tiles)

    @property
    def is_idle(self) -> bool:
        return not self._timer.isActive()

    def set_tiles(self, tiles: SlideTiles | None) -> None:
        """Stop loading the previous slide, and load `tiles` from now on."""
        if self.tiles:
            self.tiles.cancel_loading()
        self.tiles, self._version, self._has_reported_error = tiles, 0, False

    def start_loading(self) -> None:
        """Load the tiles that have been queued, if any."""
        if (tiles := self.tiles) and tiles.has_pending_tiles:
            self._futures = [future for future in self._futures if not future.done()]
            self._futures += [
                self._executor.submit(_load_tiles, tiles) for _ in range(len(self._futures), _THREAD_COUNT)
            ]
            if not self._timer.isActive():
                self._timer.start()

    def shut_down(self) -> None:
        """Wait for the threads to exit."""
        self.set_tiles(None)
        self._executor.shutdown()

    def _poll_tiles(self) -> None:
        tiles = self.tiles
        if tiles and tiles.has_pending_tiles:
            self.start_loading()
        else:
            self._timer.stop()
        if tiles and tiles.version != self._version:
            self._version = tiles.version
            self.tiles_loaded.emit()
        if tiles and tiles.read_error and not self._has_reported_error:
            self._has_reported_error = True
            self._notifier.show_error(tiles.read_error)


def _load_tiles(tiles: SlideTiles) -> None:
    while tiles.load_next_tile():
        pass
