"""Training a Gestalt model on labelled images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.core.errors import ExportError, ModelError, SegStudioError
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.parameters import Number, StampedPath
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.gestalt.training.augmentation import TrainingExample
from segstudio.engine.gestalt.training.train import train_model
from segstudio.engine.gestalt.weights_file import load_model, serialise_model
from segstudio.engine.methods.gestalt import METHOD
from segstudio.engine.pipeline.working_size import compute_working_shape
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.atomic_write import check_writable, open_atomic
from segstudio.services.fitting.labelled_samples import LabelledSample, find_labelled_samples

MAX_TRAINING_IMAGES = 1000
STEP_COUNT = Number(1, 10**6, is_integer=True)

_VOID_BAND_RADIUS = 4


def select_training_samples(source: Path, truth: Path | None) -> tuple[list[LabelledSample], list[str]]:
    """Return the samples in `source` to train on, and a warning for each reason that images are skipped.

    If some are in a directory named "train", only those are used. At most MAX_TRAINING_IMAGES are returned.
    """
    samples, warnings = find_labelled_samples(source, truth)
    contained_samples = (sample for sample in samples if sample.path.is_relative_to(source))
    train_split = [
        sample for sample in contained_samples if "train" in map(str.lower, sample.path.relative_to(source).parts)
    ]
    if 0 < len(train_split) < len(samples):
        warnings.append(f"Left out for being outside the folder named train: {len(samples) - len(train_split)}.")
        samples = train_split
    if len(samples) > MAX_TRAINING_IMAGES:
        warnings.append(
            f"Training uses at most {MAX_TRAINING_IMAGES:,} images, so it takes an even sample of {len(samples):,}."
        )
        samples = [samples[index * len(samples) // MAX_TRAINING_IMAGES] for index in range(MAX_TRAINING_IMAGES)]
    return samples, warnings


def train_and_save_model(
    samples: Sequence[LabelledSample], output_path: Path, step_count: int, seed: int, context: RunContext
) -> None:
    """Train a Gestalt model on `samples` for `step_count` steps, and write it to `output_path`."""
    _check_output_path(output_path)
    examples = context.create_subcontext(0, 0.01).map(read_example, samples)
    if all(example.segments.max() == 0 for example in examples):
        raise SegStudioError("Each label image holds a single value, so there is no boundary to learn from.")
    weights = train_model(examples, step_count, seed, context.create_subcontext(0.01, 1))
    with open_atomic(output_path) as file:
        file.write(serialise_model(weights))
    context.report_progress(1)


def read_example(sample: LabelledSample) -> TrainingExample:
    """Read `sample` as a TrainingExample, reduced to the size at which the method would run on that image."""
    (image, references) = sample.read_image_and_references()
    context = RunContext(thread_count=1)
    if image.valid is not None and not image.valid.any():
        raise SegStudioError(f"{sample.path} has no valid pixels to learn from.")
    shape = compute_working_shape(image, METHOD, METHOD.resolve_params({}, image.area))
    if shape != image.shape:
        centres = (
            ((np.arange(new_side) + 0.5) * old_side / new_side).astype(int)
            for old_side, new_side in zip(image.shape, shape, strict=True)
        )
        nearest_indices = np.ix_(*centres)
        image = downscale_image(image, shape, context)
        references = [reference[nearest_indices] for reference in references]
    return TrainingExample.from_image(image, [_close_void_bands(reference) for reference in references], context)


def _close_void_bands(reference: Ints) -> Ints:
    """Give the void pixels of `reference` within _VOID_BAND_RADIUS of a label that label.

    VOC draws a void band along every outline, which would otherwise hide each boundary from training.
    """
    if reference.min() >= 0:
        return reference
    with IMPORT_LOCK:
        from skimage.segmentation import expand_labels

    return np.asarray(expand_labels(reference + 1, _VOID_BAND_RADIUS) - 1, np.int32)


def _check_output_path(output_path: Path) -> None:
    """Raise ExportError if `output_path` is unwritable or holds a file that is not a model, before training starts."""
    check_writable(output_path.parent)
    if output_path.exists():
        try:
            load_model.__wrapped__(StampedPath(output_path))
        except ModelError:
            raise ExportError(
                f"{output_path} exists and is not a model, so it is not replaced. Choose another name."
            ) from None
