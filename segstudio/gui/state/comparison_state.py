"""The panes, their runs, the region selection and the ground truth."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from segstudio.core.arrays import Array, Table
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, Overlay, OverlayStyle
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.jobs import JobKey, JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.view_state import ViewState
from segstudio.io.images.sample_images import get_sample_truth_path
from segstudio.services.compare.comparison import Comparison, Pane
from segstudio.services.compare.ground_truth import GroundTruth, RunScores
from segstudio.services.compare.reference_recipes import ReferenceRecipe
from segstudio.services.runs.channel_choice import adapt_channel_choice
from segstudio.services.runs.presets import MAX_PANES
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe
from segstudio.services.runs.run import Run

_RECIPE_DEBOUNCE_MS = 180
# Lets new panes be painted before their runs occupy the CPU cores.
_LAYOUT_DELAY_MS = 30


class ComparisonState(QObject):
    """Wraps a Comparison, and emits a signal for each change to it. The schedulers compute its runs and scores."""

    panes_changed = Signal()
    """Panes were added or removed, the wipe started or ended, or the workspace mode changed."""
    changed = Signal()
    """A pane's recipe, run or error changed, or another pane became active."""
    selection_changed = Signal()
    truth_changed = Signal()
    measurements_changed = Signal()
    """A run's statistics or scores were computed."""
    run_changed = Signal(object)
    """Carries a run that was pinned, unpinned or renamed."""
    run_overlay_changed = Signal()
    """A run's mean colours were recomputed for new display settings."""
    runs_requested = Signal(int)
    """Outdated panes need runs. Carries the delay in milliseconds, where 0 means synchronously."""
    runs_cancelled = Signal()

    def __init__(
        self,
        recipes: Sequence[Recipe],
        image_state: ImageState,
        view_state: ViewState,
        jobs: JobRunner,
        notifier: Notifier,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._image_state, self._view_state, self._jobs, self._notifier = image_state, view_state, jobs, notifier
        self.data = Comparison(recipes)
        """For queries only: changes go through this class."""
        self.source_channel_names: tuple[str, ...] = ()
        """The channels among which the recipes' `channels` were chosen: the last image's, or restored ones."""
        self._wipe_pane: Pane | None = None
        self._run_requesters: set[object] = set()
        image_state.image_replaced.connect(self._on_image_replaced)
        image_state.image_ready.connect(self._on_image_ready)
        image_state.region_replaced.connect(self._on_region_replaced)
        image_state.region_ready.connect(self._on_image_ready)
        view_state.mode_changed.connect(self._on_mode_changed)

    @property
    def panes(self) -> list[Pane]:
        return self.data.panes

    @property
    def active_pane(self) -> Pane:
        return self.data.active_pane

    @property
    def next_pane(self) -> Pane:
        """The pane after the active one, wrapping around."""
        return self.panes[(self.panes.index(self.active_pane) + 1) % len(self.panes)]

    @property
    def visible_panes(self) -> list[Pane]:
        """The panes that need a run, the active one first. Outside Compare, only the active pane may: on request."""
        if not self._view_state.is_comparing:
            return [self.active_pane] if self._run_requesters else []
        return [self.active_pane, *(pane for pane in self.panes if pane is not self.active_pane)]

    @property
    def is_segmenting(self) -> bool:
        """Whether there are pixels to segment: an image, or a region of a slide."""
        return self._image_state.image is not None and not self._image_state.is_awaiting_region

    @property
    def wipe_pane(self) -> Pane | None:
        """The pane shown to the right of the wipe divider, over the active pane, or None if there is no wipe."""
        return self._wipe_pane if self._wipe_pane in self.panes and self._wipe_pane is not self.active_pane else None

    @property
    def selection(self) -> Array:
        """(N, 2) selected image points (x, y), the newest last."""
        return self.data.selection

    @property
    def truth(self) -> GroundTruth | None:
        return self.data.truth

    def set_run_required(self, requester: object, is_required: bool) -> None:
        """Set whether `requester` needs the active pane's run outside Compare, where it is otherwise not computed."""
        if is_required != (requester in self._run_requesters):
            self._run_requesters ^= {requester}
            self.runs_requested.emit(0)

    def activate_pane(self, pane: Pane) -> None:
        """Make `pane` the active one. If it is the wipe pane, the two sides of the wipe swap."""
        if pane is not self.active_pane and pane in self.panes:
            is_wiping = self.wipe_pane is not None
            self._wipe_pane = self.active_pane if pane is self.wipe_pane else self.wipe_pane
            self.data.active_pane = pane
            if is_wiping:
                self.panes_changed.emit()
            self.changed.emit()

    def activate_pane_showing(self, run: Run) -> bool:
        """Activate a pane that shows `run`, and return whether there is one."""
        panes = self.data.find_panes_with_run(run)
        if panes and self.active_pane not in panes:
            self.activate_pane(panes[0])
        return bool(panes)

    def set_wipe_pane(self, pane: Pane | None) -> None:
        """Start a wipe between the active pane and `pane`, or end the wipe if `pane` is None."""
        self._wipe_pane = pane
        self.panes_changed.emit()
        self.changed.emit()

    def arrange_panes(
        self,
        preset: Callable[[Recipe], Sequence[Recipe]],
        column_count: int | None = None,
        target_count: int | None = None,
    ) -> None:
        """Replace the panes with one for each recipe that `preset` derives from the active recipe.

        `column_count` fixes the grid's columns, and `target_count` is a region count for the new panes to match.
        """
        for pane in self.panes:
            self._jobs.cancel_job(pane)
        self.data.arrange_panes(preset(self.active_pane.recipe), column_count, target_count)
        for pane in self.panes:
            self.data.reuse_run(pane)
        self.panes_changed.emit()
        self.changed.emit()
        self.runs_requested.emit(_LAYOUT_DELAY_MS)

    def add_pane(self) -> None:
        """Add a copy of the active pane, unless there are MAX_PANES already."""
        if len(self.panes) < MAX_PANES:
            self._wipe_pane = None
            self.data.add_pane()
            self.runs_requested.emit(0)
            self.panes_changed.emit()

    def remove_pane(self, pane: Pane) -> None:
        """Remove `pane`, unless it is the only one."""
        if len(self.panes) > 1:
            self._jobs.cancel_job(pane)
            self.data.remove_pane(pane)
            self.set_wipe_pane(None)

    def set_recipe(self, recipe: Recipe, pane: Pane | None = None) -> None:
        """Assign `recipe` to `pane` or the active pane, and request a debounced run unless one can be reused."""
        pane = pane or self.active_pane
        if recipe == pane.recipe and not pane.error_message:
            return
        self._jobs.cancel_job(pane)
        pane.target_count = pane.target_count if recipe == pane.recipe else None
        pane.recipe, pane.error_message = recipe, ""
        if not self.data.reuse_run(pane):
            self.runs_requested.emit(_RECIPE_DEBOUNCE_MS)
        self.changed.emit()

    def load_recipe(self, path: Path) -> None:
        """Read the recipe file at `path` in the background, and assign it to the active pane."""
        self._jobs.submit_job(
            JobKey.RECIPE, "", lambda _: read_recipe(path), self.set_recipe, self._notifier.show_error
        )

    def set_channels(self, channels: str | None) -> None:
        """Make every pane segment `channels`, such as "DAPI+GFP", or all channels if it is None."""
        for pane in self.panes:
            self.set_recipe(pane.recipe.replace_value("channels", channels), pane)

    def update_outdated_panes(self, start_run: Callable[[Pane], None]) -> None:
        """For each idle, outdated visible pane, reuse an earlier run of its recipe, or else call `start_run`."""
        for pane in self.visible_panes if self.is_segmenting else ():
            if not (pane.is_current or pane.error_message or self._jobs.find_job(pane) or self.data.reuse_run(pane)):
                start_run(pane)
        self.changed.emit()

    def retry_runs(self) -> None:
        """Request a run for every pane whose run failed or was cancelled."""
        for pane in self.panes:
            pane.error_message = ""
        self.runs_requested.emit(0)

    def cancel_jobs(self) -> None:
        """Cancel every job that the status bar shows, and mark the outdated panes as cancelled."""
        self.runs_cancelled.emit()
        for job in self._jobs.active_jobs:
            if job.title:
                self._jobs.cancel_job(job.key)
        for pane in self.visible_panes:
            if self.is_segmenting and not pane.is_current:
                pane.error_message = pane.error_message or "Cancelled."
        self.changed.emit()

    def set_run_result(self, pane: Pane, run: Run) -> None:
        self.data.display_run(pane, run)
        self.changed.emit()

    def set_run_error(self, pane: Pane, error_message: str) -> None:
        pane.error_message = error_message
        self.changed.emit()

    def set_run_overlay(self, run: Run, overlay: Overlay) -> None:
        run.overlay = overlay
        self.run_overlay_changed.emit()

    def set_statistics(self, run: Run, statistics: Table) -> None:
        run.stats, run.stats_error = statistics, ""
        self.measurements_changed.emit()

    def set_statistics_error(self, run: Run, error: Exception) -> None:
        run.stats_error = str(error) or type(error).__name__
        self.measurements_changed.emit()

    def set_scores(self, truth: GroundTruth, run: Run, scores: RunScores) -> None:
        truth.run_scores[run] = scores
        self.measurements_changed.emit()

    def rename_run(self, run: Run, name: str) -> None:
        """Set the name of `run`, or clear it if `name` is the title of its recipe."""
        run.name = "" if name.strip() == run.recipe.title else name.strip()
        self.run_changed.emit(run)
        self.changed.emit()

    def toggle_pin(self, run: Run) -> None:
        run.is_pinned = not run.is_pinned
        self.run_changed.emit(run)

    def select_region_at(self, pane: Pane, x: int, y: int, is_additive: bool) -> None:
        """Select the region of `pane` at pixel (`x`, `y`). With `is_additive`, toggle it within the selection."""
        if pane.run:
            self.data.select_region(pane.run, x, y, is_additive)
            if not pane.run.result.partition.get_label_at(x, y):
                self._notifier.show_status("That is background, which belongs to no region.")
            self.selection_changed.emit()

    def set_selection(self, points: Array) -> None:
        """Replace the selection with `points`, an (N, 2) array of image coordinates (x, y)."""
        self.data.selection = points
        self.selection_changed.emit()

    def convert_points_to_image(self, points: Array) -> Array:
        """Return the plane's (N, 2) `points`, such as those of a region table, in the pixels of the working region."""
        region = self._image_state.region
        return (points - region.box[:2]) // region.factor if region else points

    def clear_selection(self) -> None:
        self.set_selection(self.selection[:0])

    def load_truth(self, path: Path, replaces_truth: bool = True) -> None:
        """Read the ground truth from `path` in the background. An earlier one stays unless `replaces_truth`."""
        if image := self._image_state.image:
            title = f"Opening {path.name}"
            on_error = self._notifier.show_error

            def on_done(truth: GroundTruth) -> None:
                if replaces_truth or self.truth is None:
                    self.set_truth(truth)
                    if (
                        image.path
                        and (other_path := image.path.with_stem(path.stem)) not in (image.path, path)
                        and other_path.is_file()
                    ):
                        self._notifier.show_status(
                            f"This ground truth is named like {other_path.name}, not {image.name}."
                        )

            self._jobs.submit_job(JobKey.TRUTH, title, lambda _: GroundTruth.from_file(path, image), on_done, on_error)

    def set_truth(self, truth: GroundTruth | None) -> None:
        """Score the runs against `truth`. With None, also leave any view that needs ground truth."""
        self._jobs.cancel_job(self.truth)
        if truth is None or truth is not self.truth:
            self._replace_reference_panes()
        self.data.truth = truth
        if truth:
            self._image_state.keep_region()
        if truth is None and self._view_state.style.view in TRUTH_VIEWS:
            self._view_state.update_style(view=OverlayStyle.view)
        self.truth_changed.emit()
        self.changed.emit()

    def _replace_reference_panes(self) -> None:
        """Give each pane that shows a reference of the previous ground truth the default recipe."""
        for pane in self.panes:
            if isinstance(pane.recipe, ReferenceRecipe):
                pane.recipe, pane.error_message = Recipe(), ""
                self._jobs.cancel_job(pane)
                self.runs_requested.emit(_LAYOUT_DELAY_MS)

    def _on_image_replaced(self, runs: Sequence[Run]) -> None:
        """Switch the comparison to the new image and its `runs`. Reset the recipes' channels if the image's differ."""
        if image := self._image_state.image:
            for pane in self.panes:
                pane.recipe = adapt_channel_choice(pane.recipe, self.source_channel_names, image)
            self.source_channel_names = self._image_state.channel_names
        self.data.set_image(self._image_state.image, runs)
        self.set_truth(self.truth)

    def _on_region_replaced(self) -> None:
        """Cancel the work on the previous region of the slide, and switch the comparison to the new one."""
        for key in (*self.panes, *self.data.runs, JobKey.TRUTH):
            self._jobs.cancel_job(key)
        if image := self._image_state.image:
            self.data.set_region(image)
        self.set_truth(self.truth)

    def _on_image_ready(self) -> None:
        image = self._image_state.image
        if image and image.path and not (image.plane or self.truth) and (path := get_sample_truth_path(image.path)):
            self.load_truth(path, replaces_truth=False)
        self.selection_changed.emit()
        self.runs_requested.emit(0)

    def _on_mode_changed(self) -> None:
        self._wipe_pane = None
        self.panes_changed.emit()
        self.runs_requested.emit(0)
