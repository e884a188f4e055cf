"""How well runs on one image agree with each other."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Doubles
from segstudio.engine.metrics.scores import Scores
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.run import Run

AGREEMENT_METRICS = ("adjusted_rand_index", "variation_of_information", "covering")


def compute_agreement_tables(runs: Sequence[Run], context: RunContext) -> dict[str, Doubles]:
    """Return an (N, N) table for each of AGREEMENT_METRICS, which scores the row's run against the column's."""
    tables = {name: np.empty((len(runs), len(runs))) for name in AGREEMENT_METRICS}
    for column, reference_run in enumerate(runs):
        reference = reference_run.result.partition.get_labels_in(slice(None))
        for row, run in enumerate(runs):
            context.report_progress((column + row / len(runs)) / len(runs))
            scores = Scores(run.result.partition, [reference], run.result.image)
            for name, table in tables.items():
                table[row, column] = getattr(scores, name)
    return tables
