"""Each method's scores and time at its defaults on BSDS500 `val`, and watershed's on the nuclei."""

import time

import numpy as np

import segstudio
from benchmarks.data import DATA_DIRECTORY, list_bsds_images, read_bsds_references
from benchmarks.workloads import compile_kernels
from segstudio.engine.metrics.scores import average_dataset_score
from segstudio.engine.registry.methods import METHODS

_COVERING_TARGETS = {
    "gestalt": (0.615, 0.65),
    "felzenszwalb": (0.52, 0.54),
    "meanshift": (0.50, 0.56),
    "agglomerative": (0.50, 0.56),
    "ncut": (0.47, 0.55),
    "spectral": (0.47, 0.55),
}
_MAX_GESTALT_VI = 1.65
_NUCLEI_F1_TARGET = (0.72, 0.85)
_COLUMN_TITLES = {
    "rand_index": "Rand",
    "variation_of_information": "VI",
    "boundary_f": "edge F",
    "achievable_accuracy": "ASA",
    "regions": "regions",
}


def _evaluate_method(method, cases):
    """Return the scores of `method` on each (image, ground truth) in `cases`, and its median milliseconds."""
    scores, durations = [], []
    for image, truth in cases:
        start_time = time.perf_counter()
        result = segstudio.segment(image, method)
        durations.append(time.perf_counter() - start_time)
        scores.append(segstudio.score(result, truth))
    return scores, 1000 * np.median(durations)


def _format_target(value, target):
    """Format the (must, goal) pair `target`, flagging a `value` below the first. Return "" if `target` is None."""
    return f"must {target[0]}, goal {target[1]}{'  BELOW MUST' if value < target[0] else ''}" if target else ""


def run_benchmark():
    validation_cases = [(segstudio.open_image(path), read_bsds_references(path)) for path in list_bsds_images("val")]
    if not validation_cases:
        raise SystemExit(f"The quality benchmark needs the data in {DATA_DIRECTORY}; see docs/benchmarks.md.")
    compile_kernels()
    print(f"{'method':<15}{'covering':>9}{''.join(f'{title:>9}' for title in _COLUMN_TITLES.values())}{'ms':>7}")
    for method in METHODS:
        scores, milliseconds = _evaluate_method(method, validation_cases)
        covering = average_dataset_score(scores, "covering")
        means = "".join(f"{np.mean([getattr(score, name) for score in scores]):>9.3f}" for name in _COLUMN_TITLES)
        target_text = _format_target(covering, _COVERING_TARGETS.get(method))
        vi_target = f"; VI must be at most {_MAX_GESTALT_VI}" if method == "gestalt" else ""
        print(f"{method:<15}{covering:>9.3f}{means}{milliseconds:>7.0f}  {target_text}{vi_target}")

    label_paths = sorted((DATA_DIRECTORY / "micro").glob("*_labels.*"))
    nuclei = [
        (segstudio.open_image(path.with_stem(path.stem[:-7])), segstudio.open_image(path).pixels)
        for path in label_paths
    ]
    scores, milliseconds = _evaluate_method("watershed", nuclei)
    f1_scores = [score.object_f1 for score in scores]
    target_text = _format_target(np.mean(f1_scores), _NUCLEI_F1_TARGET)
    print(
        f"\nwatershed on nuclei: F1 {np.mean(f1_scores):.3f} (worst {min(f1_scores):.2f}), "
        f"{milliseconds:.0f} ms  {target_text}"
    )
