"""Analysis steps, which remove or classify objects by their measurements."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.errors import ParameterError, ProjectError
from segstudio.core.pixel_size import get_unit_ratio
from segstudio.core.rasterize import rasterize_polygon
from segstudio.core.records import BACKGROUND_NAME, normalize_class_name

UNCLASSIFIED_NAME = "unclassified"
"""The class, in tables and exports, of a region that no step has classified."""
MAX_VERTEX_COUNT = 10_000

_MAX_COORDINATE = 2**31


class StepError(ParameterError):
    """A valid step cannot be applied to one image, which lacks its column or lies outside its region.

    The message is `summary`, followed by the image's `column_names` if they are given.
    """

    def __init__(self, summary: str, column_names: Sequence[str] = ()) -> None:
        super().__init__(summary, column_names)
        self.summary, self.column_names = summary, column_names

    def __str__(self) -> str:
        return f"{self.summary} Its columns are: {', '.join(self.column_names)}." if self.column_names else self.summary


@dataclass(frozen=True)
class _RangeStep:
    """The column and the inclusive bounds of a step. An infinite bound is stored as None."""

    column: str
    minimum: float | None = None
    maximum: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or not self.column.strip():
            raise ParameterError(f'column must be the name of a column, such as "area"; got {self.column!r}.')
        minimum = _parse_bound("minimum", self.minimum, -math.inf)
        maximum = _parse_bound("maximum", self.maximum, math.inf)
        if minimum is not None and maximum is not None and minimum > maximum:
            raise ParameterError(f"minimum must be at most maximum; got {minimum:g} and {maximum:g}.")
        for name, value in (("column", self.column.strip()), ("minimum", minimum), ("maximum", maximum)):
            object.__setattr__(self, name, value)

    def match_rows(self, table: Table) -> Bools:
        """Return whether each row of `table` has a value in the range."""
        return match_value_range(_get_numeric_column(table, self.column), self.minimum, self.maximum)

    def format_range(self) -> str:
        """Return the range as text, such as "50 ≤ area ≤ 400"."""
        if self.maximum is None:
            return f"any {self.column}" if self.minimum is None else f"{self.column} ≥ {self.minimum:g}"
        return ("" if self.minimum is None else f"{self.minimum:g} ≤ ") + f"{self.column} ≤ {self.maximum:g}"


@dataclass(frozen=True)
class RangeFilter(_RangeStep):
    """A step that keeps the objects whose value in a column is in a range, and removes the others.

    Parameters
    ----------
    column : str
        The name of a measurement, such as "area" or "area_um2".
    minimum, maximum : float, optional
        The inclusive bounds, in the unit of `column`. None is unbounded.

    Raises
    ------
    ParameterError
        If a bound is not a number, or `minimum` exceeds `maximum`.

    Examples
    --------
    >>> import segstudio
    >>> segstudio.RangeFilter("area", minimum=50).title
    'Keep area ≥ 50'
    """

    @property
    def title(self) -> str:
        """A one-line description of the step."""
        return f"Keep {self.format_range()}"


@dataclass(frozen=True)
class RangeClassifier(_RangeStep):
    """A step that gives each object a class, by whether its value in a column is in a range.

    It replaces the class from an earlier step. An object whose value is NaN keeps its class.

    Parameters
    ----------
    column : str
        The name of a measurement, such as "mean_green".
    minimum, maximum : float, optional
        The inclusive bounds, in the unit of `column`. None is unbounded.
    class_name : str, default "positive"
        The class of the objects in the range.
    other_class_name : str, default "negative"
        The class of the objects outside it. With an empty string, they keep their class.

    Raises
    ------
    ParameterError
        If a bound is not a number, `minimum` exceeds `maximum`, or the class names are invalid or equal.

    Examples
    --------
    >>> import segstudio
    >>> segstudio.RangeClassifier("mean_green", minimum=80).title
    'positive if mean_green ≥ 80, otherwise negative'
    """

    class_name: str = "positive"
    other_class_name: str = "negative"

    def __post_init__(self) -> None:
        super().__post_init__()
        class_name = parse_class_name("class_name", self.class_name)
        has_other_class = self.other_class_name not in ("", None)
        other_class_name = parse_class_name("other_class_name", self.other_class_name) if has_other_class else ""
        if class_name == other_class_name:
            raise ParameterError(f"class_name and other_class_name must differ; both are {class_name!r}.")
        object.__setattr__(self, "class_name", class_name)
        object.__setattr__(self, "other_class_name", other_class_name)

    @property
    def title(self) -> str:
        """A one-line description of the step."""
        other_text = f", otherwise {self.other_class_name}" if self.other_class_name else ""
        return f"{self.class_name} if {self.format_range()}{other_text}"


@dataclass(frozen=True)
class RegionLimit:
    """A step that keeps the objects whose centroid is inside a polygon, and removes the others.

    Parameters
    ----------
    vertices : sequence of (float, float)
        From 3 to 10,000 points (x, y) in pixels, where (0, 0) is the top left corner of the image. The even-odd rule
        applies. A centroid on a left or top edge is inside, so adjacent polygons never count an object twice.

    Raises
    ------
    ParameterError
        If `vertices` are not pairs of finite numbers, or lie on one line.

    Examples
    --------
    >>> import segstudio
    >>> segstudio.RegionLimit([(0, 0), (200, 0), (200, 100), (0, 100)]).title
    'Keep centroids inside a region of 4 vertices'
    """

    vertices: Sequence[tuple[float, float]]

    def __post_init__(self) -> None:
        try:
            points = np.array(self.vertices)
        except ValueError:  # The rows have different lengths.
            points = np.empty(0)
        has_pairs = points.dtype.kind in "iuf" and points.shape[1:] == (2,)
        if not (has_pairs and 3 <= len(points) <= MAX_VERTEX_COUNT and (np.abs(points) < _MAX_COORDINATE).all()):
            raise ParameterError(
                f"vertices must be from 3 to {MAX_VERTEX_COUNT:,} pairs of numbers [x, y]; "
                f"got {reprlib.repr(self.vertices)}."
            )
        points = points.astype(np.float64)
        if np.linalg.matrix_rank(points - points[0]) < 2:
            raise ParameterError(f"vertices must enclose an area; got {reprlib.repr(self.vertices)}, on one line.")
        object.__setattr__(self, "vertices", tuple(map(tuple, points.tolist())))

    @property
    def title(self) -> str:
        """A one-line description of the step."""
        return f"Keep centroids inside a region of {len(self.vertices):,} vertices"

    def match_rows(self, table: Table) -> Bools:
        """Return whether the centroid of each row of `table` is inside the polygon."""
        # A centroid is a mean of pixel indices, and the centre of pixel (x, y) is at (x + 0.5, y + 0.5).
        xs, ys = (_get_numeric_column(table, name) + 0.5 for name in ("centroid_x", "centroid_y"))
        row_order = np.argsort(ys)
        sorted_ys = ys[row_order]
        is_inside = np.zeros(len(xs), bool)
        for edge in zip(self.vertices, (*self.vertices[1:], self.vertices[0]), strict=True):
            (x0, y0), (x1, y1) = sorted(edge, key=lambda point: point[1])
            rows = row_order[np.searchsorted(sorted_ys, y0) : np.searchsorted(sorted_ys, y1)]
            is_inside[rows] ^= (xs[rows] - x0) * (y1 - y0) >= (ys[rows] - y0) * (x1 - x0)
        return is_inside


type Step = RangeFilter | RangeClassifier | RegionLimit


class StepResult(NamedTuple):
    """The outcome of steps for each row of a table."""

    is_kept: Bools
    """(N,): whether no step removes the row."""
    class_names: Array
    """(N,) str objects: the class that the steps give the row, or an empty string if they give none."""


def match_value_range(values: Array, minimum: float | None, maximum: float | None) -> Bools:
    """Return whether each of `values` is within the inclusive bounds. None is unbounded, and NaN is in no range."""
    return (values >= (-math.inf if minimum is None else minimum)) & (
        values <= (math.inf if maximum is None else maximum)
    )


def apply_steps(table: Table, steps: Iterable[Step]) -> StepResult:
    """Return which rows of `table` the `steps` keep, and each row's class. Raise StepError if a column is missing."""
    row_count = len(next(iter(table.values()), ()))
    is_kept, class_names = np.ones(row_count, bool), np.full(row_count, "", object)
    for step in steps:
        is_matched = step.match_rows(table)
        if isinstance(step, RangeClassifier):
            class_names[is_matched] = step.class_name
            if step.other_class_name:
                class_names[~is_matched & ~np.isnan(table[step.column])] = step.other_class_name
        else:
            is_kept &= is_matched
    return StepResult(is_kept, class_names)


def check_regions_overlap(steps: Iterable[Step], shape: tuple[int, int]) -> None:
    """Raise StepError if a RegionLimit of `steps` contains no pixel of an image of `shape`."""
    for step in steps:
        if isinstance(step, RegionLimit) and not rasterize_polygon(step.vertices, shape):
            raise StepError(
                f"The region of a step lies outside this image of {shape[1]} × {shape[0]} pixels. Remove that step."
            )


def select_classifiers(steps: Iterable[Step]) -> tuple[RangeClassifier, ...]:
    """Return those of `steps` that give classes."""
    return tuple(step for step in steps if isinstance(step, RangeClassifier))


def list_class_names(steps: Iterable[Step]) -> list[str]:
    """Return the distinct classes that `steps` can give, in order."""
    names = (name for step in select_classifiers(steps) for name in (step.class_name, step.other_class_name))
    return list(dict.fromkeys(filter(None, names)))


def has_physical_unit(step: Step) -> bool:
    """Return whether the range of `step` is in a unit such as µm², so that its result depends on the pixel size."""
    return not isinstance(step, RegionLimit) and _is_length_unit(step.column.rpartition("_")[2])


def parse_class_name(parameter_name: str, value: str) -> str:
    """Return the class name `value`, normalised. Raise ParameterError, naming `parameter_name`, if it is invalid."""
    try:
        class_name = normalize_class_name(value)
    except ProjectError as error:
        raise ParameterError(f"{parameter_name} is invalid. {error}") from None
    if class_name.casefold() == BACKGROUND_NAME:
        raise ParameterError(f"{parameter_name} must not be {class_name!r}, the class that marks background pixels.")
    return class_name


def _parse_bound(name: str, value: object, unbounded_value: float) -> float | None:
    """Return the bound `value` as a finite float, or None if it is None or `unbounded_value`."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if value is None or (isinstance(value, Real) and value == unbounded_value):
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not -1e300 < value < 1e300:  # type: ignore[operator]
        raise ParameterError(f"{name} must be a number without a unit, such as 50 or 0.5; got {reprlib.repr(value)}.")
    return float(value)


def _get_numeric_column(table: Table, name: str) -> Array:
    """Return the column `name` of `table` as float64. Raise StepError if it is missing or not numeric."""
    numeric_names = [other_name for other_name, column in table.items() if column.dtype.kind in "biuf"]
    if name in numeric_names:
        return table[name].astype(np.float64, copy=False)
    if name in table:
        raise StepError(f"A step needs a numeric column, but {name!r} is not one.")
    quantity, _, unit = name.rpartition("_")
    message = f"A step needs the column {name!r}, which this image lacks."
    if _is_length_unit(unit):
        physical_names = [other_name for other_name in numeric_names if _is_length_unit(other_name.rpartition("_")[2])]
        if not physical_names:
            remedy = "pass --pixel-size, or enter it in Compare's Image tab and tick Also for the folder"
            raise StepError(f"{message} A column in physical units needs a pixel size: {remedy}.")
        for other_name in physical_names:
            if other_name.rpartition("_")[0] == quantity:
                raise StepError(f"{message} Its pixel size has another unit, which gives {other_name!r}.")
    names_by_key = {other_name.casefold(): other_name for other_name in numeric_names}
    close_keys = get_close_matches(name.casefold(), names_by_key, n=1, cutoff=0.9)
    hint = "".join(f" Did you mean {names_by_key[key]!r}?" for key in close_keys)
    raise StepError(message + hint, numeric_names)


def _is_length_unit(suffix: str) -> bool:
    """Return whether the column suffix `suffix`, such as "um" or "mm2", is a unit of length or area."""
    return get_unit_ratio(suffix.removesuffix("2"), "m") is not None
