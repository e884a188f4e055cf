"""Adding, changing or removing one analysis step of a recipe."""

from collections.abc import Sequence
from typing import NamedTuple

from segstudio.engine.measure.track_table import is_track_column
from segstudio.services.analysis.filtered_objects import ADD_TITLE, CHANGE_TITLE, REMOVE_TITLE
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.runs.steps import RangeClassifier, RangeFilter, RegionLimit, Step


class StepEdit(NamedTuple):
    """The replacement of `old_step` with `new_step` in a recipe. None as either one adds or removes a step."""

    old_step: Step | None
    new_step: Step | None
    previous_steps: tuple[Step, ...]
    counted_steps: tuple[Step, ...] = ()
    """The steps of the recipe that the project stores. Its objects follow them, even if `previous_steps` lacks them."""
    previous_pixel_sizes: PixelSizeOverrides | None = None
    """The sizes with which the objects were classified, if the step is applied again because those have changed."""

    @property
    def title(self) -> str:
        """The title of its undo entry."""
        return REMOVE_TITLE if self.new_step is None else CHANGE_TITLE if self.old_step else ADD_TITLE

    @property
    def can_restore_objects(self) -> bool:
        """Whether `old_step` is one that deletes objects."""
        return isinstance(self.old_step, RangeFilter | RegionLimit)

    @property
    def replaces_corrections(self) -> bool:
        """Whether it adds or removes a classifier, or applies one again at the same pixel size."""
        if isinstance(self.old_step, RangeClassifier) and isinstance(self.new_step, RangeClassifier):
            return self.old_step == self.new_step and self.previous_pixel_sizes is None
        return isinstance(self.new_step or self.old_step, RangeClassifier)

    @property
    def track_column(self) -> str | None:
        """The column of `new_step` if it measures tracks. A recipe runs on one plane, so it cannot have that step."""
        step = self.new_step
        return step.column if isinstance(step, RangeFilter | RangeClassifier) and is_track_column(step.column) else None

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps of the edited recipe."""
        return self.apply_to_steps(self.previous_steps)

    @property
    def previous_object_steps(self) -> tuple[Step, ...]:
        """The steps that apply to the project's objects before the edit."""
        return merge_steps(self.counted_steps, self.previous_steps)

    @property
    def object_steps(self) -> tuple[Step, ...]:
        """The steps that apply to the project's objects after the edit."""
        return self.apply_to_steps(self.previous_object_steps)

    def apply_to_steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """Return the distinct `steps` after the edit. If they lack `old_step`, `new_step` is appended."""
        if self.track_column:
            return steps
        edited_steps = [self.new_step if step == self.old_step else step for step in steps]
        return tuple(dict.fromkeys(filter(None, [*edited_steps, self.new_step])))


def merge_steps(counted_steps: Sequence[Step], recipe_steps: Sequence[Step]) -> tuple[Step, ...]:
    """Return `recipe_steps`, preceded by those of `counted_steps` that it lacks."""
    return *(step for step in counted_steps if step not in recipe_steps), *recipe_steps
