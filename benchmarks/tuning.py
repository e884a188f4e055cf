"""The covering on `val` of a recipe that was tuned on ten `train` photographs."""

import segstudio
from benchmarks.data import list_bsds_images, read_bsds_references
from benchmarks.workloads import compile_kernels
from segstudio.engine.metrics.scores import average_dataset_score
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.services.fitting.tuning import DEFAULT_TIME_LIMIT_SECONDS, ParameterSearch, TuningImage
from segstudio.services.runs.recipe import Recipe


def _load_cases(paths):
    return [TuningImage(segstudio.open_image(path), read_bsds_references(path)) for path in paths]


def run_benchmark():
    validation_cases = _load_cases(list_bsds_images("val"))

    def score_on_validation(recipe):
        results = ((segstudio.segment(image, **recipe.to_data()), references) for image, references in validation_cases)
        return average_dataset_score([segstudio.score(*pair) for pair in results], "covering")

    compile_kernels()
    print(f"{'covering':<15}{'train: default':>14}{'tuned':>7}{'val: default':>14}{'tuned':>7}  recipe")
    # The second search excludes gestalt, whose training set contains the ten photographs.
    for methods in (list(METHODS), [name for name in METHODS if name != "gestalt"]):
        search = ParameterSearch(
            _load_cases(list_bsds_images("train")[::20]), [Recipe(name) for name in methods], "covering"
        )
        search.run(DEFAULT_TIME_LIMIT_SECONDS, RunContext())
        best = search.rankings[0]
        default = max(search.rankings, key=lambda ranking: ranking.default_score)
        scores = f"{default.default_score:>14.3f}{best.score:>7.3f}"
        scores += (
            f"{score_on_validation(Recipe(default.recipe.method_name)):>14.3f}{score_on_validation(best.recipe):>7.3f}"
        )
        print(f"{f'{len(methods)} methods':<15}{scores}  {best.recipe.title}")
