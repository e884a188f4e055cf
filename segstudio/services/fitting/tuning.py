"""Searching methods and their parameters for the best score against ground truth."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.image import Image
from segstudio.core.merge_tree import compute_log_spaced_counts
from segstudio.core.parameters import Number
from segstudio.core.text_format import format_count
from segstudio.engine.metrics.scores import METRICS, Scores, average_dataset_score
from segstudio.engine.pipeline.parameter_mutation import mutate_parameters
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.services.fitting.labelled_samples import LabelledSample
from segstudio.services.runs.recipe import Recipe

OBJECTIVES = ("covering", "variation_of_information", "adjusted_rand_index", "object_f1")
TIME_LIMIT_SECONDS = Number(0.1, 86_400)
DEFAULT_TIME_LIMIT_SECONDS = 30

_MAX_IMAGES = 30
_MAX_PIXELS = 100_000_000
_CACHE_BYTES = 512 * 2**20
_THRESHOLDS = np.arange(5, 100, 5) / 100
_MAX_CUT_REGIONS = 2000
# A method whose score trails the best by this fraction of the best score gets 1/e of the best method's time.
_SCORE_GAP_SCALE = 0.15
# A recipe replaces the earlier, simpler one only if it improves the score by more than this.
_MIN_IMPROVEMENT = 1e-4
_MAX_CONSECUTIVE_DUPLICATES = 200


class TuningImage(NamedTuple):
    """An image with its reference label arrays."""

    image: Image
    references: Sequence[Ints]


@dataclass(frozen=True)
class MethodRanking:
    """The best recipe found so far for one method, with its score and the score of the starting recipe."""

    recipe: Recipe
    score: float
    default_score: float
    mean_region_count: float
    """The mean region count over the images."""
    trial_count: int
    """The number of recipes evaluated, counting each cut of a tree."""


@dataclass
class _MethodState:
    """The search state of one method: its best result, the time spent, and the runs already evaluated."""

    best_ranking: MethodRanking
    seconds: float
    evaluated_keys: set[Any] = field(default_factory=set)


class _Deadline(threading.Event):
    """An event that reads as set once `seconds` have elapsed or `cancel` is set."""

    def __init__(self, seconds: float, cancel: threading.Event) -> None:
        super().__init__()
        self.end_time = time.monotonic() + seconds
        self._cancel = cancel

    def is_set(self) -> bool:
        return time.monotonic() > self.end_time or self._cancel.is_set()


def load_tuning_images(samples: Sequence[LabelledSample], context: RunContext) -> list[TuningImage]:
    """Read a fixed random subset of `samples`, limited in count and pixels because every recipe runs on all of it."""
    tuning_images: list[TuningImage] = []
    for index in np.random.default_rng(0).permutation(len(samples))[:_MAX_IMAGES]:
        context.check_cancelled()
        tuning_images.append(TuningImage(*samples[index].read_image_and_references()))
        if sum(tuning_image.image.area for tuning_image in tuning_images) > _MAX_PIXELS:
            break
    return tuning_images


class ParameterSearch:
    """A random local search for the recipe with the best `objective` on `tuning_images`.

    Each starting recipe is scored first. Then each method's best recipe is mutated repeatedly, and methods with better
    scores get more time.
    """

    def __init__(
        self, tuning_images: Sequence[TuningImage], start_recipes: Sequence[Recipe], objective: str, seed: int = 0
    ) -> None:
        self.tuning_images, self.objective = tuning_images, objective
        # Watershed usually has the best object_f1, so it runs first in tuning_image the time limit is short.
        self.start_recipes = sorted(
            start_recipes, key=lambda start: (objective, start.method_name) != ("object_f1", "watershed")
        )
        self._sign = 1 if METRICS[objective].higher_is_better else -1
        self._rng = np.random.default_rng(seed)
        self._method_states: list[_MethodState] = []

    @property
    def rankings(self) -> list[MethodRanking]:
        """Each method's result, best first. Any thread may read it while the search runs."""
        return sorted(
            (state.best_ranking for state in list(self._method_states)), key=lambda ranking: -self._sign * ranking.score
        )

    @property
    def untried_methods(self) -> list[str]:
        """The names of the methods that have not been evaluated."""
        return [start.method_name for start in self.start_recipes[len(self._method_states) :]]

    @property
    def summary(self) -> str:
        """A sentence that compares the best score with the best default score."""
        best = self.rankings[0]
        image_count_text = format_count(len(self.tuning_images), "image")
        title = METRICS[self.objective].title
        default_score = self._sign * max(self._sign * ranking.default_score for ranking in self.rankings)
        baseline_name = "the best default" + " so far" * bool(self.untried_methods)
        return f"{title} {best.score:.3f} on {image_count_text}, against {default_score:.3f} for {baseline_name}."

    def run(self, seconds: float, context: RunContext) -> None:
        """Search for up to `seconds`. The first recipe is scored without a time limit, so there is always a result."""
        deadline = _Deadline(seconds, context.cancel_event)
        untimed_context = RunContext(
            context.cancel_event, cache=WorkCache(_CACHE_BYTES), thread_count=context.thread_count
        )
        timed_context = replace(untimed_context, cancel_event=deadline)
        duplicate_count = 0

        def report_progress() -> None:
            context.report_progress(min(1 - (deadline.end_time - time.monotonic()) / seconds, 1))

        try:
            for start in self.start_recipes:
                self._evaluate_start_recipe(
                    start, timed_context if self._method_states else untimed_context, report_progress
                )
            while duplicate_count < _MAX_CONSECUTIVE_DUPLICATES:
                timed_context.check_cancelled()
                is_new = self._evaluate_mutation(self._choose_next_method(), timed_context, report_progress)
                duplicate_count = 0 if is_new else duplicate_count + 1
        except Cancelled:
            context.check_cancelled()

    def _evaluate_start_recipe(self, start: Recipe, context: RunContext, report_progress: Callable[[], None]) -> None:
        """Score the recipe `start` and the other cuts of its tree, and add a state for its method."""
        start_ranking, *cut_rankings = self._evaluate_recipe(start, context, report_progress)
        self._method_states.append(state := _MethodState(start_ranking, 0.0, {self._get_run_key(start)}))
        self._update_best(state, cut_rankings)

    def _evaluate_mutation(self, state: _MethodState, context: RunContext, report_progress: Callable[[], None]) -> bool:
        """Evaluate a mutation of the best recipe in `state`, unless it is a duplicate. Return whether it was new."""
        start_time = time.monotonic()
        best = state.best_ranking.recipe
        recipe = Recipe(
            best.method_name, mutate_parameters(best.method, best.overrides, self.tuning_images[0].image, self._rng)
        )
        is_new = self._get_run_key(recipe) not in state.evaluated_keys
        state.evaluated_keys.add(self._get_run_key(recipe))
        with suppress(SegStudioError):  # For example, a recipe that does not fit in memory.
            self._update_best(state, self._evaluate_recipe(recipe, context, report_progress) if is_new else [])
        state.seconds += max(time.monotonic() - start_time, 0.02)
        return is_new

    def _choose_next_method(self) -> _MethodState:
        """Return the method that has had the least time, weighted by how far its score trails the best."""
        best_score = self.rankings[0].score
        scale = _SCORE_GAP_SCALE * max(abs(best_score), 0.3)
        return min(
            self._method_states,
            key=lambda state: math.log(state.seconds + 0.1) + abs(best_score - state.best_ranking.score) / scale,
        )

    def _update_best(self, state: _MethodState, rankings: Sequence[MethodRanking]) -> None:
        best = state.best_ranking
        for ranking in rankings:
            best = ranking if self._sign * (ranking.score - best.score) > _MIN_IMPROVEMENT else best
        trial_count = state.best_ranking.trial_count + len(rankings)
        state.best_ranking = replace(best, default_score=state.best_ranking.default_score, trial_count=trial_count)

    def _get_run_key(self, recipe: Recipe) -> Any:
        """Return a hashable key that is equal for recipes that differ only in the cut of the tree."""
        return recipe.method.reset_cut_params(recipe.resolve_params(self.tuning_images[0].image))

    def _evaluate_recipe(
        self, recipe: Recipe, context: RunContext, report_progress: Callable[[], None]
    ) -> list[MethodRanking]:
        """Score `recipe` and then the other cuts of its tree, all from one run on each image."""
        cuts = [recipe, *_list_alternative_cuts(recipe, self.tuning_images[0].image)]

        def score_image(tuning_image: TuningImage) -> list[Scores]:
            result = run_method(tuning_image.image, recipe.method, recipe.overrides, context)
            uncut_scores = Scores(result.partition, tuning_image.references, tuning_image.image)
            counts = [_count_cut_regions(result, cut) for cut in cuts]
            scores_by_count = uncut_scores.score_cuts(counts) if result.tree else dict.fromkeys(counts, uncut_scores)
            for scores in scores_by_count.values():
                getattr(scores, self.objective)
                context.check_cancelled()
            report_progress()
            return [scores_by_count[count] for count in counts]

        rankings = []
        for cut, scores in zip(cuts, zip(*context.map(score_image, self.tuning_images), strict=True), strict=True):
            value = average_dataset_score(scores, self.objective)
            mean_region_count = np.mean([case_scores.regions for case_scores in scores])
            rankings.append(MethodRanking(cut, value, value, float(mean_region_count), 1))
        return rankings


def _list_alternative_cuts(recipe: Recipe, image: Image) -> list[Recipe]:
    """Return the recipes that differ from `recipe` only in the cut of its merge tree, if it has one."""
    method = recipe.method
    if method.get_max_regions is None:
        return []
    balanced_recipe = recipe.replace_level("balanced")
    max_region_count = min(
        method.get_max_regions(balanced_recipe.replace_value("regions", 1).resolve_params(image), image.area),
        _MAX_CUT_REGIONS,
    )
    thresholds = _THRESHOLDS.tolist() if method.choose_region_count else []
    cuts = [balanced_recipe, *(balanced_recipe.replace_value("threshold", threshold) for threshold in thresholds)]
    cuts += [balanced_recipe.replace_value("regions", count) for count in compute_log_spaced_counts(max_region_count)]
    return [
        cut
        for cut in cuts
        if method.reset_cut_params(cut.resolve_params(image)) == method.reset_cut_params(recipe.resolve_params(image))
    ]


def _count_cut_regions(result: Segmentation, cut: Recipe) -> int:
    return result.replace_params(cut.resolve_params(result.image)).count
