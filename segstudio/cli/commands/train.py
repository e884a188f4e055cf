"""`segstudio train`: fit a Gestalt model to labelled images."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from segstudio.cli.main import print_diagnostic
from segstudio.cli.progress import show_progress
from segstudio.core.text_format import format_count
from segstudio.engine.gestalt.training.train import DEFAULT_STEP_COUNT
from segstudio.engine.pipeline.method import SEED
from segstudio.services.fitting.training import STEP_COUNT, select_training_samples, train_and_save_model


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, train and write the model, and return the exit code."""
    parser.add_argument("data", type=Path, metavar="DATA", help="a project, or a directory of images with their labels")
    parser.add_argument("--out", required=True, type=Path, metavar="MODEL", help="the model to write, such as my.npz")
    parser.add_argument(
        "--truth", type=Path, metavar="DIR", help="the directory of label files (default: beside the images)"
    )
    parser.add_argument(
        "--steps",
        default=DEFAULT_STEP_COUNT,
        metavar="N",
        help=f"the number of training steps (default: {DEFAULT_STEP_COUNT})",
    )
    parser.add_argument(
        "--seed", default=0, metavar="N", help="the random seed; the same seed gives the same model (default: 0)"
    )
    args = parser.parse_args(arguments)
    step_count, seed = int(STEP_COUNT.parse("steps", args.steps)), int(SEED.parse("seed", args.seed))
    samples, warnings = select_training_samples(args.data, args.truth)
    for warning in warnings:
        print_diagnostic(warning)
    with show_progress(f"Training on {format_count(len(samples), 'image')}") as context:
        train_and_save_model(samples, args.out, step_count, seed, context)
    print(f"Wrote {args.out}. Use it with: segstudio run IMAGE --out masks --model {shlex.quote(str(args.out))}")
    return 0
