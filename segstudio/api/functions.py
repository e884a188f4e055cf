"""The public functions that segment, score and train."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from segstudio.api.images import ImageLike, PathLike, open_image
from segstudio.core.arrays import Array, Floats, Ints
from segstudio.core.labels import check_same_size, convert_to_labels, convert_to_reference
from segstudio.core.parameters import collect_parameters, parse_parameter_values
from segstudio.core.partition import Partition
from segstudio.engine.metrics.scores import Scores
from segstudio.engine.pipeline.method import SEED, FeatureParams
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.registry.methods import DEFAULT_METHOD
from segstudio.engine.runtime.context import RunContext
from segstudio.io.labels.reader import read_labels
from segstudio.services.compare.result_truths import TruthSet
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe
from segstudio.services.runs.recipe_runner import run_recipe

LabelsLike = Segmentation | Array | PathLike


def segment(image: ImageLike, method: str = DEFAULT_METHOD, **parameters: Any) -> Segmentation:
    """Divide an image into regions.

    Parameters
    ----------
    image : str, os.PathLike, Image or ndarray
        An image file, an open image, or an array of shape (H, W) or (H, W, C). See `open_image`.
    method : str, default "gestalt"
        The name of a built-in or plug-in method. The command ``segstudio methods`` lists them.
    **parameters
        The method's parameters, which ``segstudio methods NAME`` describes. ``level`` ("over", "balanced" or "under")
        is a preset for those that are not set. ``steps`` is a list of `RangeFilter`, `RangeClassifier` and
        `RegionLimit`, or of their dicts as in a recipe file, which remove regions or give them classes.

    Returns
    -------
    Segmentation
        The result. Its `labels` are (H, W) int32, from 1 to `count`, with 0 for invalid or background pixels.

    Raises
    ------
    ImageError
        If `image` cannot be read.
    ParameterError
        If the method or a parameter is unknown, a value is out of range, or the method's model cannot be loaded.
        Also if a step is invalid, or needs a column that the image lacks.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> pixels = np.zeros((40, 60), np.uint8)
    >>> pixels[:, 30:] = 255
    >>> result = segstudio.segment(pixels, "kmeans", clusters=2)
    >>> result.count, result.labels.shape
    (2, (40, 60))
    >>> result.stats()["area"].tolist()
    [1200, 1200]
    """
    recipe = Recipe.from_data({"method": method, **parameters})
    loaded_image = open_image(image)
    recipe.download_model()
    return run_recipe(loaded_image, recipe, RunContext())


def features(image: ImageLike, features: str = "lab", spatial_weight: float = 0, sigma: float = 0) -> Floats:
    """Compute the per-pixel features that a method compares, at full resolution.

    Parameters
    ----------
    image : str, os.PathLike, Image or ndarray
        An image file, an open image, or an array of shape (H, W) or (H, W, C). See `open_image`.
    features : str, default "lab"
        The feature space, or several joined by "+", such as "lab+texture". docs/methods.md lists them.
    spatial_weight : float, default 0
        The weight of pixel position, which is added as features if positive. At 1 it counts as much as lightness.
    sigma : float, default 0
        The standard deviation of the Gaussian smoothing, in pixels.

    Returns
    -------
    ndarray
        (H, W, F) float32, where F is the number of features.

    Raises
    ------
    ImageError
        If `image` cannot be read.
    ParameterError
        If a feature space is unknown, or `spatial_weight` or `sigma` is out of range.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> segstudio.features(np.zeros((40, 60, 3), np.uint8), "lab", spatial_weight=0.5).shape
    (40, 60, 5)
    """
    overrides = {"features": features, "spatial_weight": spatial_weight, "sigma": sigma}
    params = FeatureParams(**parse_parameter_values(collect_parameters(FeatureParams), overrides, "feature"))
    return np.ascontiguousarray(params.get_features(open_image(image), RunContext()).transpose(1, 2, 0))


def score(result: LabelsLike, truth: LabelsLike | Sequence[LabelsLike] | None = None) -> Scores:
    """Score a segmentation against one or more references.

    Parameters
    ----------
    result : Segmentation, ndarray, str or os.PathLike
        A result of `segment`, an (H, W) array of integer labels, or a label file.
    truth : Segmentation, ndarray, str, os.PathLike, or a list or tuple of them, optional
        The references, each of shape (H, W). An (N, H, W) array is N references. A path is a label file, or a data set
        in which `result` is looked up by its file name. Void pixels are excluded: 255 in a VOC mask, and the masked
        pixels of a masked array. Without any reference, only `regions` and `explained_variance` are available.

    Returns
    -------
    Scores
        Each score is the mean over the references, and is computed on first access.

    Raises
    ------
    ImageError
        If a label file cannot be read, or a reference differs in shape from `result`.
    SegStudioError
        If an array does not hold (H, W) integer labels.

    Examples
    --------
    >>> import numpy as np
    >>> import segstudio
    >>> truth = np.array([[1, 1, 2, 2]])
    >>> scores = segstudio.score(np.array([[1, 1, 1, 1]]), truth)
    >>> scores.covering, scores.merging
    (0.5, 1.0)
    """
    labels = result.partition.base if isinstance(result, Segmentation) else _load_result_labels(result)
    is_sequence = isinstance(truth, list | tuple) or (isinstance(truth, np.ndarray) and truth.shape[1:] == labels.shape)
    sources: Any = truth if is_sequence else [] if truth is None else [truth]
    references = [reference for source in sources for reference in _load_references(source, result, labels)]
    for reference in references:
        check_same_size(reference.shape, "The truth", labels.shape, "the result")
    if isinstance(result, Segmentation):
        return Scores(result.partition, references, result.image)
    return Scores(Partition.from_labels(labels), references, None)


def _load_result_labels(result: Array | PathLike) -> Ints:
    """Return the (H, W) labels in the array or file `result`."""
    return (
        read_labels(Path(result))[0] if isinstance(result, str | os.PathLike) else convert_to_labels(result, "result")
    )


def _load_references(truth: LabelsLike, result: LabelsLike, labels: Ints) -> list[Ints]:
    """Return the (H, W) references in `truth` for `result`, which has `labels`."""
    if not isinstance(truth, str | os.PathLike):
        return [truth.labels if isinstance(truth, Segmentation) else convert_to_reference(truth, "truth")]
    if isinstance(result, Segmentation):
        path, plane = result.image.path or Path("result"), result.image.plane
    else:
        path, plane = Path(result if isinstance(result, str | os.PathLike) else "result"), 0
    return (
        TruthSet(Path(truth)).find_single_truth(path, plane).read_references((len(labels), labels.shape[1]), path.name)
    )


def load_recipe(path: PathLike) -> dict[str, Any]:
    """Read a recipe file as keyword arguments for `segment`.

    Parameters
    ----------
    path : str or os.PathLike
        A TOML recipe, such as one that ``segstudio tune`` wrote.

    Returns
    -------
    dict
        The "method", its parameters and any "steps", for ``segment(image, **recipe)``.

    Raises
    ------
    ParameterError
        If the file cannot be read, or its method or a parameter is invalid.

    Examples
    --------
    >>> from pathlib import Path
    >>> import segstudio
    >>> _ = Path("recipe.toml").write_text('method = "slic"')
    >>> segstudio.load_recipe("recipe.toml")
    {'method': 'slic'}
    """
    return read_recipe(Path(path)).to_data()


def train(
    data: PathLike, out: PathLike, truth: PathLike | None = None, steps: int | None = None, seed: int = 0
) -> Path:
    """Train a model for the method "gestalt" on labelled images.

    Parameters
    ----------
    data : str or os.PathLike
        A project, or a directory of images with their label files.
    out : str or os.PathLike
        The model file to write, such as "model.npz".
    truth : str or os.PathLike, optional
        The directory of the label files. By default, they are searched for beside the images.
    steps : int, optional
        The number of training steps, from 1 to 1,000,000. By default, 10,000.
    seed : int, default 0
        The random seed. The same data and seed give the same model.

    Returns
    -------
    pathlib.Path
        `out`, to pass to `segment` as ``model``.

    Raises
    ------
    ParameterError
        If `steps` or `seed` is out of range.
    ExportError
        If `out` cannot be written, or is an existing file that is not a model.
    SegStudioError
        If `data` has no usable labelled images.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> import PIL.Image
    >>> import segstudio
    >>> pixels = np.zeros((40, 60), np.uint8)
    >>> pixels[:, 30:] = 255
    >>> Path("data").mkdir()
    >>> PIL.Image.fromarray(pixels).save("data/a.png")
    >>> PIL.Image.fromarray(pixels // 255).save("data/a_labels.png")
    >>> model = segstudio.train("data", "model.npz", steps=2)
    >>> segstudio.segment(pixels, model=model).labels.shape
    (40, 60)
    """
    from segstudio.engine.gestalt.training.train import DEFAULT_STEP_COUNT
    from segstudio.services.fitting.training import STEP_COUNT, select_training_samples, train_and_save_model

    steps = int(STEP_COUNT.parse("steps", DEFAULT_STEP_COUNT if steps is None else steps))
    seed = int(SEED.parse("seed", seed))
    samples, _ = select_training_samples(Path(data), None if truth is None else Path(truth))
    train_and_save_model(samples, Path(out), steps, seed, RunContext())
    return Path(out)
