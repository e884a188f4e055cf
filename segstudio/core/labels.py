"""Validation and conversion of label arrays and masks that come from callers, files and plug-ins."""

from collections.abc import Callable

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.core.errors import ImageError, ParameterError, SegStudioError
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.slide import Plane

VOID_LABEL = -1
"""Marks the pixels of a reference that scores exclude."""

_MAX_LOOKUP_LABEL = 2**24


def validate_label_array(array: object, description: str) -> Array:
    """Return `array` as (H, W) in its own dtype, or raise SegStudioError unless all its values are integers.

    `description` is the noun for `array` in error messages.
    """
    labels = np.asarray(array)
    labels = labels[..., 0] if labels.ndim == 3 and labels.shape[2] == 1 else labels
    if labels.ndim != 2 or labels.size == 0 or labels.dtype.kind not in "buif":
        raise SegStudioError(
            f"The {description} must be an (H, W) array of labels, not {labels.dtype} of shape {labels.shape}."
        )
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.rint(labels))).all():
        raise SegStudioError(
            f"The {description} contains {labels.dtype} values that are not whole numbers, as labels must be."
        )
    if labels.dtype.kind == "f" and max(-float(labels.min()), float(labels.max())) >= 2**63:
        raise SegStudioError(f"The {description} contains values that are too large to be labels: 2**63 or more.")
    return labels


def convert_to_labels(array: object, description: str) -> Ints:
    """Validate `array`, and return an int32 copy (H, W) in which 0 stays 0 and all other labels are positive.

    Labels are renumbered in ascending order if any is negative or exceeds the pixel count. `description` is the noun
    for `array` in error messages.
    """
    labels = validate_label_array(array, description)
    min_label = labels.min()
    max_label = int(labels.max())
    if min_label >= 0 and max_label <= labels.size:
        return labels.astype(np.int32, order="C")
    if min_label >= 0 and max_label <= _MAX_LOOKUP_LABEL:  # Such as packed RGB colours.
        labels = labels.astype(np.int32, order="C")
        lookup = np.zeros(max_label + 1, np.int32)
        lookup[labels], lookup[0] = 1, 0
        used_labels = np.flatnonzero(lookup)
        lookup[used_labels] = np.arange(1, len(used_labels) + 1)
        return lookup[labels]
    ranks = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    return np.where(labels == 0, 0, ranks + 1).astype(np.int32)


def convert_to_reference(array: object, description: str) -> Ints:
    """Convert `array` as `convert_to_labels` does. If it is a masked array, its masked pixels become VOID_LABEL."""
    if not np.ma.is_masked(array):
        return convert_to_labels(array, description)
    masked_array = np.ma.asarray(array)
    labels = convert_to_labels(masked_array.filled(0), description)
    labels[np.ma.getmaskarray(masked_array).reshape(labels.shape)] = VOID_LABEL
    return labels


def convert_to_mask(array: object, image: Plane, origin: object = None) -> Mask:
    """Return the nonzero pixels of `array`, which must have at most two values, as a Mask.

    It must have the shape of `image`, or else lie inside it with its top left at the (x, y) pixel `origin`.
    """
    pixels = np.asarray(array)
    if pixels.ndim != 2 or pixels.dtype.kind not in "buif":
        raise ParameterError(f"mask must be an (H, W) array of booleans, not {pixels.dtype} of shape {pixels.shape}.")
    corner, max_corner = (
        np.asarray((0, 0) if origin is None else origin, object),
        np.subtract(image.shape, pixels.shape)[::-1],
    )
    if origin is None:
        check_same_size(pixels.shape, "The mask", image.shape, image.name)
    elif corner.shape != (2,) or not all(
        isinstance(value, int | np.integer) and 0 <= value <= limit
        for value, limit in zip(corner, max_corner, strict=True)
    ):
        raise ParameterError(
            f"origin must be two integers (x, y) that put the {pixels.shape[1]} × {pixels.shape[0]} mask inside "
            f"{image.name}, which is {image.width} × {image.height}; got {origin!r}."
        )
    if pixels.dtype != bool and ((pixels != 0) & (pixels != pixels.max())).any():
        raise ParameterError("The mask has more than two values. Pass one object, as in labels == 3 or scores > 0.5.")
    return Mask.from_array(pixels.astype(bool, copy=False), *map(int, corner))


def split_labels_into_masks(
    labels: Array, max_label_count: int, check_size: Callable[[int, int], None] = lambda *_: None
) -> dict[int, Mask]:
    """Return the mask of each nonzero value in `labels` (H, W), in ascending order of label.

    `check_size(span_count, label_count)` is called before each large allocation, and may raise. Raise SegStudioError if
    there are more than `max_label_count` labels.
    """
    width = labels.shape[1]
    is_span_start = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=is_span_start[:, 1:])
    check_size(int(np.count_nonzero(is_span_start)), 0)
    start_indices = np.flatnonzero(is_span_start)
    values = labels.ravel()[start_indices]
    lengths = np.diff(start_indices, append=labels.size)
    order = np.flatnonzero(values)
    order = order[np.argsort(values[order], kind="stable")]
    values = values[order]
    (ys, xs) = np.divmod(start_indices[order], width)
    span_bounds = np.column_stack([ys * ROW_STRIDE + xs, ys * ROW_STRIDE + xs + lengths[order]]).ravel()
    first_spans = np.flatnonzero(np.diff(values, prepend=values.dtype.type(0)))
    if len(first_spans) > max_label_count:
        raise SegStudioError(f"The image has {len(first_spans):,} labels, and the limit is {max_label_count:,}.")
    check_size(0, len(first_spans))
    return dict(zip(values[first_spans].tolist(), map(Mask, np.split(span_bounds, 2 * first_spans)[1:]), strict=True))


def check_same_size(shape: tuple[int, ...], name: str, expected_shape: tuple[int, ...], expected_name: str) -> None:
    """Raise ImageError, which mentions `name` and `expected_name`, unless `shape` equals `expected_shape`."""
    if shape != expected_shape:
        raise ImageError(
            f"{name} is {shape[1]} × {shape[0]} pixels and {expected_name} is "
            f"{expected_shape[1]} × {expected_shape[0]}. They must be the same size."
        )
