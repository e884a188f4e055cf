"""The public functions that list and open the sample images."""

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.core.errors import create_unknown_name_error
from segstudio.core.image import Image
from segstudio.core.labels import VOID_LABEL
from segstudio.io.images.reader import read_image
from segstudio.io.images.sample_images import (
    GENERATED_SAMPLE_FILES,
    SAMPLE_FILES,
    get_sample_path,
    get_sample_truth_path,
)
from segstudio.io.labels.reader import read_ground_truth


def list_samples() -> list[str]:
    """Return the titles that `open_sample` accepts.

    Returns
    -------
    list of str
        The photographs, followed by the generated samples.

    Examples
    --------
    >>> import segstudio
    >>> "Gestalt: Closure" in segstudio.list_samples()
    True
    """
    return [*SAMPLE_FILES, *GENERATED_SAMPLE_FILES]


def open_sample(title: str) -> tuple[Image, list[Ints]]:
    """Read a sample image and its ground truth.

    Parameters
    ----------
    title : str
        One of `list_samples()`.

    Returns
    -------
    image : Image
        The sample's first frame.
    references : list of ndarray
        Its generated (H, W) label arrays, for `score`. A photograph has none. The background of a Gestalt
        factor's drawing is masked, so that only the grouping of its elements is scored.

    Raises
    ------
    ParameterError
        If `title` is unknown.

    Examples
    --------
    >>> import segstudio
    >>> image, references = segstudio.open_sample("Ambiguous scene")
    >>> image.shape, len(references)
    ((360, 480), 3)
    """
    if title not in list_samples():
        raise create_unknown_name_error("sample", str(title), list_samples())
    image = read_image(path := get_sample_path(title))
    truth_path = get_sample_truth_path(path)
    references = read_ground_truth(truth_path, image.shape) if truth_path else []
    return image, [np.ma.masked_equal(labels, VOID_LABEL) if VOID_LABEL in labels else labels for labels in references]
