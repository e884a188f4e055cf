"""Ablation of the Gestalt cues: merge classifiers are fitted on `train` with some cues masked, and scored on `val`."""

import tempfile
from pathlib import Path

import segstudio
from benchmarks.data import DATA_DIRECTORY, list_bsds_images, read_bsds_references
from segstudio.engine.gestalt.pair_features import CUES
from segstudio.engine.gestalt.training.merge_classifier import fit_merge_classifier
from segstudio.engine.gestalt.training.train import (
    DEFAULT_STEP_COUNT,
    build_pair_dataset,
    compute_classifier_step_count,
    fit_fold_networks,
)
from segstudio.engine.gestalt.weights_file import load_model, serialise_model
from segstudio.engine.metrics.scores import average_dataset_score
from segstudio.engine.runtime.context import RunContext
from segstudio.services.fitting.training import read_example, select_training_samples

_STEP_COUNT = DEFAULT_STEP_COUNT // 2


def run_benchmark():
    context, builtin_model = RunContext(), load_model(None)
    samples, _ = select_training_samples(DATA_DIRECTORY / "bsds500" / "images" / "train", None)
    examples = list(map(read_example, samples))
    pair_dataset = build_pair_dataset(
        examples, builtin_model, fit_fold_networks(examples, _STEP_COUNT, 0, context), _STEP_COUNT, 0, context
    )
    validation_cases = [(segstudio.open_image(path), read_bsds_references(path)) for path in list_bsds_images("val")]

    def evaluate_cues(cues):
        with tempfile.TemporaryDirectory() as directory:
            model_path = Path(directory) / "model.npz"
            model_path.write_bytes(
                serialise_model(
                    builtin_model
                    | fit_merge_classifier(pair_dataset, compute_classifier_step_count(_STEP_COUNT), 0, context, cues)
                )
            )
            scores = [
                segstudio.score(segstudio.segment(image, model=model_path), references)
                for image, references in validation_cases
            ]
        covering, vi = (average_dataset_score(scores, name) for name in ("covering", "variation_of_information"))
        return f"{covering:>10.3f}{vi:>6.2f}"

    print(f"{'covering and VI':<16}{'with boundary':>16}{'all but this':>16}")
    for cue in CUES:
        print(f"{cue:<16}{evaluate_cues({'boundary', cue})}{evaluate_cues(set(CUES) - {cue})}", flush=True)
    print(f"{'all':<16}{evaluate_cues(CUES)}")
