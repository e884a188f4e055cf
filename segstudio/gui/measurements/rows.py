"""The rows that the Measurements panel shows: a run's regions, or a project's objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.records import ObjectClass
from segstudio.engine.measure.track_table import is_track_column
from segstudio.gui.measurements.column_titles import IDENTIFYING_COLUMNS, get_column_titles
from segstudio.services.analysis.step_conflicts import count_conflicts
from segstudio.services.project.class_edits import create_class_record
from segstudio.services.runs.run import Run
from segstudio.services.runs.steps import UNCLASSIFIED_NAME, Step, list_class_names, match_value_range

CLASS_COLUMN = "class"

_UNCLASSIFIED_COLOUR = 0x8B93A0


@dataclass(frozen=True, eq=False)
class ObjectRows:
    """A table of measurements, with what its views need."""

    table: Table = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    """The title of each displayed column, in display order."""
    classes: Sequence[tuple[str, int]] = ()
    """The name and the 0xRRGGBB colour of each class."""
    class_indices: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    """The index into `classes` of each row."""
    run: Run | None = None
    """The run whose regions these are, or None if they are objects."""
    summary: ObjectRows | None = None
    """A row for each image plane, if these are the objects of a whole project."""
    solid_indices: Array | None = None
    """The solid of each row, or -1 for none, if these are the objects of a whole project."""
    _conflict_counts: dict[tuple[Step, ...], list[int]] = field(default_factory=dict, init=False)

    @classmethod
    def from_table(
        cls,
        table: Table,
        colours: dict[str, int],
        listed_names: Sequence[str],
        hidden_columns: tuple[str, ...] = (),
        run: Run | None = None,
    ) -> ObjectRows:
        """Return the rows of `table`. `colours` is by class name, and `listed_names` are classes even without rows."""
        row_count = len(next(iter(table.values())))
        names = table[CLASS_COLUMN].tolist() if CLASS_COLUMN in table else [UNCLASSIFIED_NAME] * row_count
        used_names = {*listed_names, *names}
        colours = colours | {UNCLASSIFIED_NAME: colours.get(UNCLASSIFIED_NAME, _UNCLASSIFIED_COLOUR)}
        classes = [(name, colour) for name, colour in colours.items() if name in used_names]
        indices = {name: index for index, (name, _) in enumerate(classes)}
        class_indices = np.fromiter(map(indices.__getitem__, names), np.intp, row_count)
        return cls(table, get_column_titles(table, hidden_columns), classes, class_indices, run)

    @classmethod
    def from_run(cls, run: Run, table: Table, project_classes: Sequence[ObjectClass]) -> ObjectRows:
        """Return the rows of `table`, which measures regions of `run`."""
        names = list_class_names(run.recipe.steps)
        return cls.from_table(table, choose_class_colours(project_classes, names), names, run=run)

    @property
    def count(self) -> int:
        return len(self.class_indices)

    @property
    def plotted_columns(self) -> list[str]:
        """The displayed columns that are measurements."""
        return [name for name in self.titles if self.is_numeric(name) and name not in IDENTIFYING_COLUMNS]

    def is_numeric(self, column: str) -> bool:
        return self.table[column].dtype.kind in "iuf"

    def get_values(self, column: str) -> Array:
        """Return the numeric `column` as float64, or NaN for each row if there is no such column."""
        return (
            self.table[column].astype(np.float64, copy=False) if column in self.table else np.full(self.count, np.nan)
        )

    def select_counted_rows(self, column: str, is_included: Bools | None = None) -> Bools:
        """Return which of the included rows, by default all, count in the statistics of `column`.

        Every row of a solid repeats the value of a track column, so only its first included row counts.
        """
        is_included = np.ones(self.count, bool) if is_included is None else is_included
        if self.solid_indices is None or not is_track_column(column):
            return is_included
        rows = np.flatnonzero(is_included & (self.solid_indices >= 0))
        is_counted = np.zeros(self.count, bool)
        is_counted[rows[np.unique(self.solid_indices[rows], return_index=True)[1]]] = True
        return is_counted

    def count_step_conflicts(self, steps: tuple[Step, ...]) -> list[int]:
        """Return `count_conflicts` for these objects, which is cached. A run's regions follow its steps."""
        if steps not in self._conflict_counts:
            self._conflict_counts[steps] = count_conflicts({} if self.run else self.table, steps)
        return self._conflict_counts[steps]

    def match_range(self, column: str, minimum: float | None, maximum: float | None) -> Bools:
        """Return whether each row's value in `column` is within the inclusive limits. None is unbounded."""
        return match_value_range(self.get_values(column), minimum, maximum)


NO_ROWS = ObjectRows()


def choose_class_colours(project_classes: Sequence[ObjectClass], new_names: Sequence[str]) -> dict[str, int]:
    """Return the colour of each of `project_classes` by name, and those that the classes `new_names` would get."""
    classes = {object_class.name: object_class for object_class in project_classes}
    for name in new_names:
        classes[name] = classes.get(name) or create_class_record(classes.values(), 0, name)
    return {name: object_class.colour for name, object_class in classes.items()}
