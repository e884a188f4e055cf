"""Interactive segmentation of one object from Python."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segstudio.api.images import ImageLike, PathLike, open_image
from segstudio.core.arrays import Array, Bools, Bytes
from segstudio.core.errors import ParameterError
from segstudio.core.labels import convert_to_mask
from segstudio.core.mask import EMPTY_MASK
from segstudio.core.parameters import Number
from segstudio.engine.cutout.apply_prompt import apply_prompt, create_box_prompt, create_stroke_prompt
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.cutout.matting.removal import remove_image_background
from segstudio.engine.cutout.prompts import CutoutState, Prompt
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.services.results.result_export import write_cutout

_CACHE_BYTES = 64 * 2**20
_COORDINATE, _STROKE_WIDTH = Number(-1e9, 1e9), Number(1, 1e5)


class Cutout:
    """Segment one object of an image from prompts: a box, clicks and strokes, in any order.

    Each prompt refines the current mask and returns the new one. Coordinates are (x, y) pixels from the top left.

    Parameters
    ----------
    image : path, array or Image
        Anything that `open_image` accepts.
    method : {"grabcut", "sam"}, default "grabcut"
        The backend. "sam" downloads its model on first use unless `model` is set.
    mask : (H, W) array, optional
        An existing object to correct, which then changes only around each click or stroke.
    model : path, optional
        A local directory with the backend's model. Only "sam" takes one.

    Attributes
    ----------
    image : Image
        The opened image.

    Raises
    ------
    SegStudioError
        If `image` cannot be read, `method` is unknown or takes no `model`, `mask` is not a binary array of the image's
        size, the extra is not installed, or the download fails.

    Examples
    --------
    >>> import numpy as np, segstudio
    >>> pixels = np.zeros((60, 80), np.uint8)
    >>> pixels[20:40, 30:50] = 200
    >>> cutout = segstudio.Cutout(pixels)
    >>> int(cutout.box(25, 15, 55, 45).sum())
    400
    >>> bool(cutout.click(31, 21, include=False)[21, 31])
    False
    >>> int(cutout.undo().sum())
    400
    """

    def __init__(
        self, image: ImageLike, method: str = "grabcut", *, mask: Array | None = None, model: PathLike | None = None
    ) -> None:
        model_location = None if model is None else str(Path(model).expanduser())
        self._backend = create_backend(str(method).strip().lower(), model_location)
        self._context = RunContext(cache=WorkCache(_CACHE_BYTES))
        self.image = open_image(image)
        self.reset(mask)
        if self._backend.model:
            download_model_if_needed(self._backend.model, model_location)

    @property
    def mask(self) -> Bools:
        """The current mask, as a new (H, W) bool array."""
        return self._history[-1].mask.to_array(get_full_box(self.image.shape))

    def prepare(self) -> None:
        """Precompute the backend's features of the whole image, so that the first prompt is faster.

        Raises
        ------
        SegStudioError
            If the model's files are missing or damaged.
        """
        self._backend.prepare(self.image, self._context)

    def box(self, x0: float, y0: float, x1: float, y1: float) -> Bools:
        """Segment the object that lies within a box, which replaces any earlier box.

        Parameters
        ----------
        x0, y0, x1, y1 : float
            Two opposite corners, in either order. The right and bottom edges are exclusive, and the box may extend
            beyond the image.

        Returns
        -------
        (H, W) bool array
            The new mask.

        Raises
        ------
        SegStudioError
            If a coordinate is not a finite number, or the box contains no valid pixel.
        """
        coordinates = {"x0": x0, "y0": y0, "x1": x1, "y1": y1}
        corners = [_COORDINATE.parse(name, value) for name, value in coordinates.items()]
        return self._push_prompt(create_box_prompt(self.image, corners))

    def click(self, x: float, y: float, include: bool = True) -> Bools:
        """Mark one pixel as inside or outside the object.

        Parameters
        ----------
        x, y : float
            The pixel's column and row.
        include : bool, default True
            Whether the pixel is part of the object.

        Returns
        -------
        (H, W) bool array
            The new mask.

        Raises
        ------
        SegStudioError
            If the point is outside the image, or `include` is true and the pixel is transparent or has no data.
        """
        return self.stroke([(x, y)], include)

    def stroke(self, points: Sequence[Sequence[float]] | Array, include: bool = True, width: float = 1) -> Bools:
        """Mark all pixels of a polyline as inside or outside the object.

        Parameters
        ----------
        points : (N, 2) array-like
            One or more vertices, each (x, y).
        include : bool, default True
            Whether the pixels are part of the object.
        width : float, default 1
            The line's width in pixels, at least 1.

        Returns
        -------
        (H, W) bool array
            The new mask.

        Raises
        ------
        SegStudioError
            If `points` or `width` is invalid, the line is entirely outside the image, or `include` is true and it
            covers no valid pixel.
        """
        array = np.asarray(points, object)
        if array.ndim != 2 or array.shape[1] != 2 or not len(array):
            raise ParameterError(f"points must be a list of one or more points, each (x, y); got shape {array.shape}.")
        vertices = [(_COORDINATE.parse("x", x), _COORDINATE.parse("y", y)) for x, y in array]
        return self._push_prompt(
            create_stroke_prompt(self.image, vertices, _STROKE_WIDTH.parse("width", width), bool(include))
        )

    def undo(self) -> Bools:
        """Remove the latest prompt, if there is one.

        Returns
        -------
        (H, W) bool array
            The mask as it was before that prompt.
        """
        del self._history[max(len(self._history) - 1, 1) :]
        return self.mask

    def reset(self, mask: Array | None = None) -> None:
        """Discard all prompts and start another object. The image's cached features are reused.

        Parameters
        ----------
        mask : (H, W) array, optional
            An existing object to correct. By default the mask starts empty.

        Raises
        ------
        SegStudioError
            If `mask` is not a binary array of the image's size.
        """
        self._history = [CutoutState(EMPTY_MASK if mask is None else convert_to_mask(mask, self.image))]

    def rgba(self) -> Bytes:
        """Return the object with a soft edge, on a transparent background.

        Returns
        -------
        (H, W, 4) uint8 array
            sRGB with straight, not premultiplied, alpha. Transparent pixels are black.
        """
        return remove_image_background(self.image, self._history[-1].mask, self._context)

    def save(self, path: PathLike) -> Path:
        """Write the result of `rgba` as a PNG file.

        Parameters
        ----------
        path : path
            The file to write. Its name must end in ".png".

        Returns
        -------
        pathlib.Path
            `path`.

        Raises
        ------
        SegStudioError
            If the mask is empty, or `path` is not a PNG name, is the image's own file, or cannot be written.
        """
        write_cutout(self.image, self._history[-1].mask, Path(path), self._context)
        return Path(path)

    def _push_prompt(self, prompt: Prompt) -> Bools:
        """Apply `prompt`, append the new state to the undo history, and return its mask."""
        self._history.append(apply_prompt(self.image, self._backend, self._history[-1], prompt, self._context))
        return self.mask
