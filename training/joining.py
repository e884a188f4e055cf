"""Fit and print the constants of `segstudio/engine/grouping/occlusion.py`: `python -m training.joining`.

It uses the even COCO images and the `train` nuclei, which `benchmarks/joining.py` does not score.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks import joining_cases
from segstudio.engine.grouping.occlusion import iterate_candidate_cues
from segstudio.engine.grouping.part_cues import PartCues
from segstudio.engine.runtime.context import RunContext


def measure_cases(cases):
    """Return for each subject of `cases` an array with a row for each candidate: its cues, and 1 if it is a part."""
    tables = []
    for case in cases:
        for subject, mask in enumerate(case.masks[: case.subject_count]):
            pairs = iterate_candidate_cues(case.image, mask, case.masks, RunContext())
            if rows := [(*cues, case.is_occluded and {subject, index} == {0, 1}) for index, cues in pairs]:
                tables.append(np.array(rows))
    return tables


def print_constants():
    """Print the fitted `_CUE_WEIGHTS` and `_MIN_SCORE` as Python assignments."""
    neighbours = measure_cases(joining_cases.iterate_neighbour_cases(0))
    weighted_tables = [
        (np.vstack(neighbours), 1),
        (np.vstack(measure_cases(joining_cases.iterate_split_cases(0))), 4),
        (np.vstack(measure_cases(joining_cases.iterate_pasted_cases(0, 5))), 1),
        (np.vstack(measure_cases(joining_cases.iterate_nuclei_cases("train", slice(None, None, 24)))), 1),
    ]
    rows = np.vstack([table for table, _ in weighted_tables])
    sample_weights = np.concatenate([np.full(len(table), weight) for table, weight in weighted_tables])
    scaler = StandardScaler().fit(rows[:, :-1])
    model = LogisticRegression().fit(scaler.transform(rows[:, :-1]), rows[:, -1], sample_weights)
    weights = (model.coef_[0] / scaler.scale_).round(2)
    # The threshold is just above the score of every pair of separate COCO objects.
    min_score = (np.vstack(neighbours)[:, :-1] @ weights).max() + 0.01
    print(f"_CUE_WEIGHTS = {PartCues(*weights.tolist())}\n_MIN_SCORE = {min_score:.2f}")


if __name__ == "__main__":
    print_constants()
