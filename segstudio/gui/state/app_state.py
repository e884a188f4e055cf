"""The holder of the window's state objects."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject

from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.view_state import ViewState
from segstudio.services.runs.recipe import Recipe


@dataclass(frozen=True)
class AppState:
    """The state objects of one window, for the classes that use most of them.

    Other classes receive only the objects that they need. Each object alone emits its signals: callers read its
    attributes, connect to its signals and change it through its methods.
    """

    image_state: ImageState
    comparison: ComparisonState
    view_state: ViewState
    jobs: JobRunner
    notifier: Notifier

    @classmethod
    def from_recipes(cls, recipes: Sequence[Recipe], parent: QObject) -> AppState:
        """Create the state objects as children of `parent`, with no image and a pane for each of `recipes`."""
        jobs = JobRunner(parent)
        notifier = Notifier(parent)
        image_state = ImageState(jobs, notifier, parent)
        view_state = ViewState(image_state, parent)
        comparison = ComparisonState(recipes, image_state, view_state, jobs, notifier, parent)
        return cls(image_state, comparison, view_state, jobs, notifier)
