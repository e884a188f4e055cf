"""An image's ground truth, and the scores of the runs against it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Doubles, Ints
from segstudio.core.image import Image
from segstudio.core.labels import VOID_LABEL
from segstudio.core.merge_tree import compute_log_spaced_counts
from segstudio.core.partition import Partition
from segstudio.engine.metrics.scores import METRICS, Scores
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.rendering.comparison_views import BoundaryConsensus
from segstudio.engine.runtime.context import RunContext
from segstudio.io.labels.reader import read_ground_truth
from segstudio.services.runs.run import Run

_MAX_CURVE_REGIONS = 2000


class RunScores(NamedTuple):
    """The scores of one run against the ground truth, with each metric's value by name in `values`."""

    scores: Scores
    values: dict[str, float]
    curve: Doubles
    """(N, 3): the region count, splitting and merging scores of cuts of the run's tree. Empty without a tree."""


class GroundTruth:
    """The reference label arrays of an image, and a cache of each run's scores against them."""

    def __init__(self, name: str, references: list[Ints], image: Image, path: Path | None = None) -> None:
        self.name, self.references, self.image, self.path = name, references, image, path
        # Void is drawn as a label that no contingency table has, so the error view does not mark it.
        drawn_references = (np.where(labels == VOID_LABEL, labels.max(initial=0) + 1, labels) for labels in references)
        self.consensus = BoundaryConsensus(list(map(Partition.from_labels, drawn_references)))
        self.run_scores: dict[Run, RunScores] = {}
        self._recut_tables: tuple[Run, list[ContingencyTable]] | None = None

    @classmethod
    def from_file(cls, path: Path, image: Image) -> GroundTruth:
        """Read the ground truth of `image` from the label or annotation file `path`."""
        # The annotation formats would delay the first picture.
        from segstudio.services.exchange.ground_truth import is_object_annotation_path, read_reference_labels

        if is_object_annotation_path(path):
            return cls(path.name, [read_reference_labels(image, path)], image, path)
        return cls(path.name, read_ground_truth(path, image.shape, image.plane), image, path)

    def find_same_tree_scores(self, run: Run) -> RunScores | None:
        """Return the cached scores of another cut of the tree of `run`, or None."""
        tree = run.result.tree
        return next(
            (run_scores for other, run_scores in self.run_scores.items() if tree and other.result.tree is tree), None
        )

    def score_run(self, run: Run, same_tree_scores: RunScores | None, context: RunContext) -> RunScores:
        """Score `run`, reusing `same_tree_scores` if set. It modifies no state, so any thread may call it."""
        result = run.result
        scores = (
            same_tree_scores.scores.score_cut(result.count)
            if same_tree_scores
            else Scores(result.partition, self.references, self.image)
        )
        values = {}
        for name in METRICS:
            context.check_cancelled()
            values[name] = getattr(scores, name)
        counts = (
            compute_log_spaced_counts(min(result.tree.leaf_count, _MAX_CURVE_REGIONS))
            if result.tree and not same_tree_scores
            else []
        )
        cuts = reversed(scores.score_cuts(counts).values()) if counts else ()
        curve = np.array([(cut.regions, cut.splitting, cut.merging) for cut in cuts]).reshape(-1, 3)
        return RunScores(scores, values, same_tree_scores.curve if same_tree_scores else curve)

    def get_contingency_tables(self, run: Run) -> Sequence[ContingencyTable]:
        """Return the contingency tables of `run` with each reference, or none if that needs a pass over the pixels."""
        if run in self.run_scores:
            return self.run_scores[run].scores.contingency_tables
        if (self._recut_tables is None or self._recut_tables[0] is not run) and (
            same_tree_scores := self.find_same_tree_scores(run)
        ):
            self._recut_tables = run, same_tree_scores.scores.score_cut(run.result.count).contingency_tables
        return self._recut_tables[1] if self._recut_tables and self._recut_tables[0] is run else ()

    def retain_scores(self, runs: Collection[Run]) -> None:
        """Discard the cached scores of all runs except `runs`."""
        self.run_scores = {run: run_scores for run, run_scores in self.run_scores.items() if run in runs}
