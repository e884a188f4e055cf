"""The actions of Help > Lessons, and the second window in which lessons play."""

from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from segstudio.gui.lessons.catalog import GESTALT_LESSONS, INTRODUCTORY_LESSONS, METHOD_LESSONS
from segstudio.gui.lessons.lesson import Lesson
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry

if TYPE_CHECKING:
    from segstudio.gui.lessons.player import LessonPlayer

type PlayerConstruction = Generator[None, None, LessonPlayer]
"""Yields between the slices of a construction, and returns the player."""


class LessonActions(QObject):
    """Registers the `help.lesson.*` and `help.step.*` actions of `window`.

    Lessons play in a second main window, so that they cannot change the user's image, project, runs or layout.
    `create_player` constructs such a window and its player. In that window, it sets `player` too.
    """

    lesson_window_closed = Signal()

    def __init__(
        self, registry: ActionRegistry, create_player: Callable[[], PlayerConstruction], window: QWidget
    ) -> None:
        super().__init__(window)
        self._create_player, self._window = create_player, window
        self.player: LessonPlayer | None = None
        """Created by the first lesson, and None again once its window has closed."""
        self._pending_lesson: tuple[Lesson, PlayerConstruction] | None = None
        self._slice_timer = QTimer(self, interval=0)
        self._slice_timer.timeout.connect(self._construct_slice)
        introductory_ids, gestalt_ids, method_ids = (
            [self._register_lesson(registry, lesson) for lesson in lessons]
            for lessons in (INTRODUCTORY_LESSONS, GESTALT_LESSONS, METHOD_LESSONS)
        )
        register = registry.register
        register(
            "help.step.next",
            "&Next step",
            "Show the lesson's next step",
            partial(self._show_adjacent_step, 1),
            ["Ctrl+PgDown"],
        )
        register(
            "help.step.back",
            "&Previous step",
            "Show the lesson's previous step",
            partial(self._show_adjacent_step, -1),
            ["Ctrl+PgUp"],
        )
        register("help.step.close", "&Close lesson", "Return to your own work", window.close, ["Ctrl+Shift+W"])
        registry.set_enabled(False, "help.step.*")
        registry.register_menu("help.gestalt_lessons", "&Gestalt factors", gestalt_ids)
        items = [*introductory_ids, "help.gestalt_lessons", SEPARATOR, *method_ids, SEPARATOR, "help.step.*"]
        registry.register_menu("help.lessons", "&Lessons", items)

    @property
    def is_idle(self) -> bool:
        return self._pending_lesson is None

    def start_lesson(self, lesson: Lesson) -> None:
        """Show the first step of `lesson` in the lesson window. A new one is constructed in slices, between events."""
        if (player := self.player) is None:
            construction = self._pending_lesson[1] if self._pending_lesson else self._construct_player(lesson)
            self._pending_lesson = lesson, construction
            self._slice_timer.start()
            return
        lesson_window = player.bar.window()
        lesson_window.setWindowState(lesson_window.windowState() & ~Qt.WindowState.WindowMinimized)
        lesson_window.show()
        lesson_window.raise_()
        lesson_window.activateWindow()
        player.show_step(lesson, 0)

    def close_lesson_window(self) -> bool:
        """Close the lesson window that `window` opened, if any. Return False if it refuses, as for unsaved edits."""
        while self._pending_lesson:
            self._construct_slice()
        return self.player is None or self.player.bar.window() is self._window or self.player.bar.window().close()

    def _construct_player(self, lesson: Lesson) -> PlayerConstruction:
        """Construct the player, and in a slice of their own the panes of the first step of `lesson`."""
        player = yield from self._create_player()
        player.prepare_panes(lesson.steps[0])
        yield
        return player

    def _construct_slice(self) -> None:
        """Run the next slice of the pending construction, and after the last one start its lesson."""
        assert self._pending_lesson is not None
        lesson, construction = self._pending_lesson
        self._pending_lesson = None  # An exception ends the construction.
        self._slice_timer.stop()
        try:
            next(construction)
        except StopIteration as result:
            self.player = player = result.value
            lesson_window = player.bar.window()
            lesson_window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            lesson_window.destroyed.connect(self._on_lesson_window_destroyed)
            lesson_window.restoreGeometry(self._window.saveGeometry())
            self.start_lesson(lesson)
        else:
            self._pending_lesson = lesson, construction
            self._slice_timer.start()

    def _register_lesson(self, registry: ActionRegistry, lesson: Lesson) -> str:
        action_id = f"help.lesson.{lesson.name}"
        registry.register(action_id, lesson.title, "Open this lesson", partial(self.start_lesson, lesson))
        return action_id

    def _show_adjacent_step(self, offset: int) -> None:
        if self.player:
            self.player.show_adjacent_step(offset)

    def _on_lesson_window_destroyed(self) -> None:
        self.player = None
        self.lesson_window_closed.emit()
