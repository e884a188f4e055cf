"""Train the GrabCut backend's patch network, and write resources/cutout.npz.

Usage: python packaging/fit_cutout.py BSDS500/images/train
"""

import sys
from pathlib import Path

import numpy as np

from segstudio import paths
from segstudio.cli.progress import show_progress
from segstudio.engine.cutout.grabcut.backend import PATCH_NETWORK_FILE
from segstudio.engine.cutout.training.augmentation import generate_training_crops
from segstudio.engine.cutout.training.train import train_patch_network
from segstudio.services.fitting.training import read_example, select_training_samples

CROP_COUNT, STEP_COUNT, SEED = 4000, 6000, 0

with show_progress("Fitting") as context:
    examples = context.create_subcontext(0, 0.01).map(read_example, select_training_samples(Path(sys.argv[1]), None)[0])
    crops = generate_training_crops(examples, CROP_COUNT, SEED, context.create_subcontext(0.01, 0.4))
    np.savez(
        paths.get_resource_path(PATCH_NETWORK_FILE),
        **train_patch_network(crops, STEP_COUNT, SEED, context.create_subcontext(0.4, 1)),
    )
