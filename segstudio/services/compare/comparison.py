"""The state of a comparison: runs on one image in side-by-side panes, with a shared selection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.image import Image
from segstudio.core.slide import PlaneRegion
from segstudio.engine.pipeline.region_count_search import limit_inherited_count
from segstudio.engine.rendering.colour_matching import match_colours, neutralize_background, subsample_labels
from segstudio.engine.rendering.comparison_views import BoundaryConsensus
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, OverlayStyle, ViewMode
from segstudio.engine.rendering.render import RenderOptions
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.results.result_export import check_not_input_file
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run

_MAX_RUNS = 40
_MAX_HISTORY_BYTES = 2**30


@dataclass(eq=False)
class Pane:
    """One view of a comparison: a recipe, and the run that is displayed for it."""

    recipe: Recipe
    run: Run | None = None
    """The displayed run. It stays until the run for a newer recipe finishes."""
    error_message: str = ""
    """The reason that the recipe's run failed, or an empty string."""
    target_count: int | None = None
    """The region count to match. It is cleared once the recipe's granularity has been matched to it."""
    id: int = field(default_factory=count(1).__next__, init=False)
    """Unlike its number, this stays the same when another pane is closed."""

    @property
    def is_current(self) -> bool:
        """Whether `run` is the result of the current recipe."""
        return self.run is not None and self.run.recipe == self.recipe and not self.target_count

    @property
    def title(self) -> str:
        return self.run.title if self.run and self.is_current else self.recipe.title


class Comparison:
    """The panes, run history, ground truth and selection for the open image."""

    def __init__(self, recipes: Sequence[Recipe]) -> None:
        self.panes = [Pane(recipe) for recipe in recipes]
        self.active_pane = self.panes[(len(self.panes) - 1) // 2]
        self.runs: list[Run] = []
        self.selection: Array = np.empty((0, 2), np.intp)
        """Points (x, y), the latest last. Each selects the region under it in every pane, whatever the cut."""
        self.column_count: int | None = None
        """The column count while the panes show a sweep of two parameters, and otherwise None."""
        self.truth: GroundTruth | None = None
        self._image_version: tuple[object, ...] | None = None
        self._other_image_runs: list[Run] = []
        self._colour_cache: dict[Run, tuple[Ints, Ints]] = {}
        self._consensus = BoundaryConsensus([])

    @property
    def displayed_runs(self) -> list[Run]:
        """The distinct runs that the panes display."""
        return list(dict.fromkeys(pane.run for pane in self.panes if pane.run))

    def set_image(self, image: Image | None, precomputed_runs: Sequence[Run] = ()) -> None:
        """Switch to `image`, clear the panes' runs, and add `precomputed_runs` to the history.

        Pinned and renamed runs that no project stores are retained until their image is opened again. Reloading an
        unchanged file, as for a new pixel size, retains the history, the ground truth and the selection, but not
        the runs with steps, whose limits may be in physical units.
        """
        previous_version = self._image_version
        self._image_version = (*_get_image_identity(image), image.stamp, image.frame_pair_identity) if image else None
        is_same_file = previous_version == self._image_version
        retained_runs = [run for run in self._other_image_runs if run.pin_id is None] + [
            run
            for run in self.runs
            if ((is_same_file and not run.recipe.steps) or run.is_protected) and run.pin_id is None
        ]
        self.runs, self._other_image_runs = [], []
        for run in retained_runs:
            if image and _is_run_of_image(run, image):
                for stale_run in filter(None, (run, run.source_run)):
                    stale_run.result, stale_run.stats = replace(stale_run.result, image=image), None
                self.runs.append(run)
            else:
                self._other_image_runs.append(run)
        for run in precomputed_runs:
            if image and run.result.image.slide_region != image.slide_region:
                self._other_image_runs.append(run)
            elif run.is_pinned or all(run.recipe != other.recipe for other in self.runs):
                self.runs.append(run)
        self._colour_cache, self._consensus = {}, BoundaryConsensus([])
        if not is_same_file:
            self.truth, self.selection = None, self.selection[:0]
        for pane in self.panes:
            pane.run, pane.error_message = None, ""

    def set_region(self, image: Image) -> None:
        """Switch to `image`, another region of the same slide. Pinned and renamed runs return with their region."""
        retained_runs = self._other_image_runs + [run for run in self.runs if run.is_protected]
        identity = _get_image_identity(image)
        self.runs, self._other_image_runs = [], []
        self.set_image(image, ())
        self.runs = [run for run in retained_runs if _get_image_identity(run.result.image) == identity]
        self._other_image_runs = [run for run in retained_runs if run not in self.runs]

    def list_protected_regions(self) -> list[PlaneRegion]:
        """Return the regions of the open slide that have pinned or renamed runs."""
        images = (run.result.image for run in (*self._other_image_runs, *self.runs) if run.is_protected)
        file_key = self._image_version and self._image_version[:2]
        return sorted(
            {
                PlaneRegion(*image.slide_region)
                for image in images
                if image.slide_region and (image.path, image.plane) == file_key
            }
        )

    def arrange_panes(
        self, recipes: Sequence[Recipe], column_count: int | None = None, target_count: int | None = None
    ) -> None:
        """Create a pane for each of `recipes`. Inactive ones are matched to `target_count` regions, if it is set."""
        active_recipe = self.active_pane.recipe
        self.column_count = column_count
        self.panes = [
            Pane(recipe, target_count=limit_inherited_count(recipe.method, target_count))
            if target_count and recipe != active_recipe
            else Pane(recipe)
            for recipe in recipes
        ]
        self.active_pane = next((pane for pane in self.panes if pane.recipe == active_recipe), self.panes[0])

    def add_pane(self) -> Pane:
        """Insert a copy of the active pane after it, activate the copy, and return it."""
        pane = Pane(self.active_pane.recipe, self.active_pane.run, target_count=self.active_pane.target_count)
        self.panes.insert(self.panes.index(self.active_pane) + 1, pane)
        self.active_pane = pane
        self.column_count = None
        return pane

    def remove_pane(self, pane: Pane) -> None:
        """Remove `pane`. If it is active, activate its neighbour."""
        index = self.panes.index(pane)
        self.panes.remove(pane)
        self.column_count = None
        if pane is self.active_pane:
            self.active_pane = self.panes[min(index, len(self.panes) - 1)]

    def reuse_run(self, pane: Pane) -> bool:
        """Display in `pane` an earlier run of its recipe, or a recut of one, and return whether there was one."""
        if pane.target_count:
            return False
        if matching_run := next((run for run in self.runs if run.recipe == pane.recipe), None):
            pane.run = matching_run
            return True
        for run in filter(None, [pane.run, *self.runs]):
            if recut_run := run.recut_for_recipe(pane.recipe):
                # Intermediate recuts are dropped, so that a slider drag adds one run to the history.
                is_intermediate = (
                    run is pane.run
                    and run.is_recut
                    and run.recipe.overrides.keys() & {"regions", "threshold"}
                    and not run.is_protected
                )
                self.display_run(pane, recut_run)
                if is_intermediate and run in self.runs and not self.find_panes_with_run(run):
                    self.runs.remove(run)
                return True
        return False

    def find_source_run(self, recipe: Recipe) -> Run | None:
        """Return a run that the steps of `recipe` can be applied to, without running its method again."""
        source_recipe = recipe.replace_steps(())
        runs = [run.source_run or run for run in self.runs]
        matching_run = next((run for run in runs if run.recipe == source_recipe), None)
        return matching_run or next(filter(None, (run.recut_for_recipe(source_recipe) for run in runs)), None)

    def display_run(self, pane: Pane, run: Run) -> None:
        """Display `run` in `pane` and add it to the history. An earlier run of its recipe takes precedence."""
        if pane.target_count:
            pane.recipe = run.recipe
            pane.target_count = None
        pane.run = next((earlier for earlier in self.runs if earlier.recipe == run.recipe), run)
        if pane.run is run:
            self.runs.insert(self._find_history_index(pane), run)
            self._trim_history()

    def find_panes_with_run(self, run: Run) -> list[Pane]:
        """Return the panes that display `run`."""
        return [pane for pane in self.panes if pane.run is run]

    def format_short_title(self, pane: Pane) -> str:
        """Return a title for `pane`: its method if the panes' methods differ, or else the differing parameters."""
        recipes = [other.recipe for other in self.panes]
        if any(recipe.method_name != pane.recipe.method_name for recipe in recipes):
            return pane.recipe.method.title
        overrides = pane.recipe.overrides
        differing_names = [
            name for name in overrides if any(recipe.overrides.get(name) != overrides[name] for recipe in recipes)
        ]
        return pane.recipe.format_overrides(differing_names) or pane.recipe.preset_title

    def format_pane_numbers(self, run: Run) -> str:
        """Return the numbers, from 1, of the panes that display `run`, as in "1 3", or "1+" for more than two."""
        numbers = [str(number) for number, pane in enumerate(self.panes, 1) if pane.run is run]
        return " ".join(numbers) if len(numbers) < 3 else f"{numbers[0]}+"

    def get_colour_indices(self, run: Run) -> Ints:
        """Return the palette index of each label of `run`.

        A newly displayed run is matched to the runs already displayed, so the regions that overlap most have the same
        colour, and a recut recolours only the regions that it splits or merges. A dominant region is dark grey.
        """
        displayed_runs = self.displayed_runs
        for new_run in [other for other in dict.fromkeys([*displayed_runs, run]) if other not in self._colour_cache]:
            colour_indices = match_colours(
                new_run.result.partition, [sample for _, sample in self._colour_cache.values()]
            )
            sample = colour_indices[subsample_labels(new_run.result.partition)]
            self._colour_cache[new_run] = neutralize_background(colour_indices, sample), sample
        self._colour_cache = {
            other: entry for other, entry in self._colour_cache.items() if other is run or other in displayed_runs
        }
        return self._colour_cache[run][0]

    def build_render_options(self, run: Run, style: OverlayStyle) -> RenderOptions:
        """Return the RenderOptions for drawing `run` in `style`, with the data that its view mode needs."""
        if style.view == ViewMode.COLOURS:
            return RenderOptions(style, colour_indices=self.get_colour_indices(run))
        if style.view == ViewMode.CONSENSUS:
            partitions = [other.result.partition for other in dict.fromkeys([*self.displayed_runs, run])]
            if partitions != self._consensus.partitions:
                self._consensus = BoundaryConsensus(partitions, self._consensus)
            return RenderOptions(style, consensus=self._consensus)
        if style.view in TRUTH_VIEWS and self.truth:
            return RenderOptions(
                style,
                consensus=self.truth.consensus,
                overlaps=self.truth.get_contingency_tables(run) if style.view == ViewMode.ERRORS else (),
            )
        return RenderOptions(style)

    def check_not_an_input(self, path: Path, image: Image) -> None:
        """Raise ExportError if writing `path` would replace the file of `image` or of the ground truth."""
        for input_path in (image.path, self.truth.path if self.truth else None):
            check_not_input_file(path, input_path)

    def get_selected_labels(self, run: Run) -> Array:
        """Return the label of `run` at each selected point."""
        return run.result.partition.get_labels_at(self.selection)

    def compute_selection_flags(self, run: Run) -> Bools:
        """Return a boolean array, indexed by label, of the selected regions of `run`."""
        is_selected = np.zeros(run.result.count + 1, bool)
        is_selected[self.get_selected_labels(run)] = True
        is_selected[0] = False
        return is_selected

    def select_region(self, run: Run, x: int, y: int, add: bool) -> None:
        """Select the region of `run` at (`x`, `y`). With `add`, toggle it and keep the rest of the selection."""
        label = run.result.partition.get_label_at(x, y)
        is_in_region = self.get_selected_labels(run) == label
        remaining_points = self.selection[~is_in_region] if add else self.selection[:0]
        self.selection = (
            remaining_points if not label or (add and is_in_region.any()) else np.vstack([remaining_points, (x, y)])
        )

    def _find_history_index(self, pane: Pane) -> int:
        """Return the index in `runs` for the run of `pane`, so that concurrent runs are listed in pane order."""
        later_runs = [other.run for other in self.panes[self.panes.index(pane) + 1 :]]
        index = len(self.runs)
        while index and self.runs[index - 1] in later_runs:
            index -= 1
        return index

    def _trim_history(self) -> None:
        """Remove the oldest runs that are not pinned, named or displayed, while the history exceeds its limits."""
        evictable_runs = [run for run in self.runs if not run.is_protected and not self.find_panes_with_run(run)]
        while len(evictable_runs) > 1 and (
            len(self.runs) > _MAX_RUNS or _count_label_bytes(evictable_runs) > _MAX_HISTORY_BYTES
        ):
            self.runs.remove(evictable_runs.pop(0))


def _get_image_identity(image: Image) -> tuple[object, ...]:
    return image.path, image.plane, image.content_hash, image.slide_region


def _is_run_of_image(run: Run, image: Image) -> bool:
    """Return whether `run` was computed from the pixels of `image`, and from its next frame if it uses one."""
    run_image = run.result.image
    return _get_image_identity(run_image) == _get_image_identity(image) and (
        not run.result.params.uses_next_frame or run_image.frame_pair_identity == image.frame_pair_identity
    )


def _count_label_bytes(runs: Sequence[Run]) -> int:
    """Return the memory that the labels of `runs` occupy. Cuts of one tree share an array, which counts once."""
    bases = (run.result.partition.base for run in runs)
    return sum({base.ctypes.data: base.nbytes for base in bases}.values())
