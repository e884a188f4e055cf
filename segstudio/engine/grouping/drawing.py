"""Segmentation of a flat drawing into its areas of constant colour, with anti-aliased edges, thin lines and noise."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from segstudio.core.arrays import Array, Bools, Doubles, Floats, Ints
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.graph.region_graph import compute_region_means, find_adjacent_labels
from segstudio.engine.runtime.context import RunContext

_BASE_TOLERANCE = 4.0
"""The colour difference, of 255, within which pixels of a drawing without noise are equal."""
_MAX_UNFILTERED_NOISE, _DENOISING_SIGMA, _DENOISED_NOISE_RATIO = 0.8, 0.8, 0.36
_MIN_FLAT_FRACTION, _MAX_SHADED_FRACTION, _MAX_TEXTURED_FRACTION = 0.2, 0.12, 0.015
_MAX_RINGING_TOLERANCE = 24.0
_MIN_BORDER_FRACTION = 0.35
_FRAGMENT_AREA = 12
_SEARCH_RADIUS = 4
_OFFSETS = np.array(
    [(radius * dy, radius * dx) for radius in (1, 2, 3, 4) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
)
_PIXELS_PER_CHUNK = 20_000


def segment_drawing(planes: Floats, valid: Bools, context: RunContext) -> tuple[Ints, int] | None:
    """Return the labels (H, W) of a drawing and its background's label, or None if `planes` is not a flat drawing.

    `planes` (3, H, W) has values from 0 to 255. Labels are consecutive, and 0 outside `valid`. All areas of the
    background's colour share its label, which is 0 if no colour covers enough of the border.
    """
    colours, noise = np.ascontiguousarray(planes.transpose(1, 2, 0)), _estimate_noise(planes, valid)
    if noise > _MAX_UNFILTERED_NOISE:
        colours, noise = apply_gaussian_blur(colours, _DENOISING_SIGMA), _DENOISED_NOISE_RATIO * noise
    ranges = _compute_local_range(colours, 1)
    ringing = _estimate_ringing(ranges, valid)
    tolerance = max(_BASE_TOLERANCE + 4 * noise, min(_BASE_TOLERANCE + 1.2 * ringing, _MAX_RINGING_TOLERANCE))
    is_flat = (ranges < tolerance) & valid
    if np.count_nonzero(is_flat) < _MIN_FLAT_FRACTION * np.count_nonzero(valid):
        return None
    depths = cv2.distanceTransform((~is_flat).view(np.uint8), cv2.DIST_C, 3)
    if np.mean(depths[valid] > _SEARCH_RADIUS + 1) > _MAX_TEXTURED_FRACTION:
        return None
    labels, core_count = ndimage.label(is_flat, output=np.int32)
    _, core_colours = compute_region_means(labels, core_count, planes)
    if _is_shaded(labels, core_colours, planes, valid, noise):
        return None

    contrasts = _assign_edge_pixels(labels, colours, valid & ~is_flat, tolerance, context)
    # The faint flanks of a thin line belong to the area around it.
    peak_contrasts = cv2.dilate(contrasts, np.ones((3, 3), np.uint8))
    is_line = (contrasts > 0) & (contrasts >= 0.4 * peak_contrasts) | (labels == 0) & valid
    line_labels, line_count = ndimage.label(is_line, np.ones((3, 3)), output=np.int32)
    is_ridge = is_line & (contrasts >= 0.8 * cv2.dilate(contrasts, np.ones((5, 5), np.uint8)))
    is_significant = np.bincount(line_labels[is_ridge & (contrasts > 2 * tolerance)], minlength=line_count + 1) > 0
    is_significant[line_labels[labels == 0]] = True
    is_line &= is_significant[line_labels]
    labels[is_line] = line_labels[is_line] + core_count
    ridge_areas, line_colours = compute_region_means(line_labels * is_ridge, line_count, planes)
    line_colours = np.where(
        ridge_areas[:, None] > 0, line_colours, compute_region_means(line_labels, line_count, planes)[1]
    )
    return _merge_fragments(labels, np.vstack([core_colours, line_colours[1:]]), is_flat, tolerance, context)


def _estimate_noise(planes: Floats, valid: Bools) -> float:
    """Return the standard deviation of white noise in the noisiest of `planes`, from differences along rows."""
    step = len(valid) // 100 + 1
    differences = np.abs(np.diff(planes[:, ::step], axis=2))[:, valid[::step, 1:] & valid[::step, :-1]]
    return float(np.quantile(differences, 0.6, axis=1).max() / 1.19) if differences.size else 0.0


def _is_shaded(labels: Ints, core_colours: Doubles, planes: Floats, valid: Bools, noise: float) -> bool:
    """Return whether the flat areas `labels` vary more than `noise` explains, as a whole or apart from the largest."""
    is_interior = cv2.erode((labels > 0).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    interior_labels = labels[is_interior][::5]
    local_means = np.column_stack([cv2.blur(plane, (5, 5))[is_interior][::5] for plane in planes])
    is_shaded = np.abs(local_means - core_colours[interior_labels]).max(axis=1) > _BASE_TOLERANCE + noise
    if not len(is_shaded):
        return True
    is_other = interior_labels != np.bincount(interior_labels).argmax()
    max_other_count = _MAX_SHADED_FRACTION * is_other.sum() + 2e-4 * np.count_nonzero(valid)
    return bool(is_shaded.mean() > _MAX_SHADED_FRACTION or is_shaded[is_other].sum() > max_other_count)


def _estimate_ringing(ranges: Floats, valid: Bools) -> float:
    """Return the local range of colour a few pixels from strong edges, which compression artifacts raise."""
    distances = cv2.distanceTransform((ranges < 0.25 * ranges.max()).view(np.uint8), cv2.DIST_C, 3)
    values = ranges[(distances >= 2) & (distances <= 3) & valid]
    return float(np.quantile(values, 0.85)) if len(values) else 0.0


def _compute_local_range(colours: Floats, radius: int) -> Floats:
    """Return the largest range of any channel of `colours` (H, W, 3) within `radius` of each pixel."""
    ranges = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((2 * radius + 1,) * 2, np.uint8))
    return np.asarray(np.maximum(np.maximum(ranges[..., 0], ranges[..., 1]), ranges[..., 2]), np.float32)


def _assign_edge_pixels(labels: Ints, colours: Floats, is_edge: Bools, tolerance: float, context: RunContext) -> Floats:
    """Set `labels` at each pixel of `is_edge` to that of the nearby flat pixel with the most similar colour.

    Return (H, W) the distance to that colour where the pixel is no mixture of two nearby flat colours, and 0 elsewhere.
    """
    padded_labels = np.pad(labels, _SEARCH_RADIUS)
    padded_colours = np.pad(colours, [(_SEARCH_RADIUS,) * 2] * 2 + [(0, 0)]).reshape(-1, 3)
    stride = padded_labels.shape[1]
    # The ringing of JPEG and of resampling grows with the contrast of the edge.
    tolerances = 1.5 * tolerance + 0.15 * _compute_local_range(colours, 2 * _SEARCH_RADIUS)
    contrasts = np.zeros(labels.shape, np.float32)
    all_ys, all_xs = np.nonzero(is_edge)

    def assign_chunk(start: int) -> None:
        ys, xs = all_ys[start : start + _PIXELS_PER_CHUNK], all_xs[start : start + _PIXELS_PER_CHUNK]
        indices = ((ys + _SEARCH_RADIUS) * stride + xs + _SEARCH_RADIUS)[:, None] + _OFFSETS @ (stride, 1)
        nearby_labels = padded_labels.ravel()[indices]
        differences = padded_colours.take(indices, axis=0) - colours[ys, xs, None]
        distances = np.sqrt(np.einsum("pnc,pnc->pn", differences, differences))
        distances[nearby_labels == 0] = 1e4
        # Of equal colours, the nearest pixel wins.
        best = np.arange(len(ys)), (distances + 0.2 * tolerance * np.abs(_OFFSETS).max(axis=1)).argmin(axis=1)
        axes = differences - differences[best][:, None]
        projections = np.einsum("pnc,pc->pn", axes, -differences[best]).clip(0)
        explained = projections**2 / np.maximum(np.einsum("pnc,pnc->pn", axes, axes), projections + 1e-3)
        squared_residuals = distances[best] ** 2 - (explained * (nearby_labels > 0)).max(axis=1)
        labels[ys, xs] = nearby_labels[best]
        is_unexplained = (squared_residuals > tolerances[ys, xs] ** 2) & (nearby_labels[best] > 0)
        contrasts[ys, xs] = distances[best] * is_unexplained

    context.map(assign_chunk, range(0, len(all_ys), _PIXELS_PER_CHUNK))
    return contrasts


def _merge_fragments(
    labels: Ints, colours: Doubles, is_flat: Bools, tolerance: float, context: RunContext
) -> tuple[Ints, int]:
    """Merge the adjacent `labels` whose `colours` (labels, 3) are of one object, and all of the background's colour."""
    count = len(colours)
    areas = np.bincount(labels.ravel(), minlength=count)
    is_slender = np.bincount(labels[is_flat], minlength=count) < 0.25 * areas
    is_background = _find_background_labels(labels, colours, 1.5 * tolerance)
    background_label = int((areas * is_background).argmax())
    is_background |= (areas == 0) & is_background.any()
    is_background[0] = False

    pairs = np.vstack([find_adjacent_labels(labels, context), _find_diagonal_pairs(labels)])
    pairs = pairs[(areas[pairs] > 0).all(axis=1) & (pairs > 0).all(axis=1)]
    smaller, larger = np.where(areas[pairs[:, :1]] <= areas[pairs[:, 1:]], pairs, pairs[:, ::-1]).T
    distances = np.abs(colours[smaller] - colours[larger]).max(axis=1)
    contrasts = np.abs(colours[larger] - colours[background_label]).max(axis=1) * is_background.any()
    # A slender part reaches only a fraction of its true contrast.
    limits = np.maximum(tolerance, contrasts * is_slender[smaller] * np.where(is_slender[larger], 0.4, 0.15))
    is_foreground = ~is_background[smaller] & ~is_background[larger]
    is_merged = is_foreground & (distances < limits)
    # A fragment merges with only its most similar neighbour, so that it connects no two objects.
    fragment_pairs = np.flatnonzero(is_foreground & (areas[smaller] < _FRAGMENT_AREA) & (distances < contrasts))
    fragment_pairs = fragment_pairs[np.argsort(distances[fragment_pairs], kind="stable")]
    is_merged[fragment_pairs[np.unique(smaller[fragment_pairs], return_index=True)[1]]] = True

    background_labels = np.flatnonzero(is_background)
    sources = np.concatenate([smaller[is_merged], background_labels])
    targets = np.concatenate([larger[is_merged], np.full(len(background_labels), background_label)])
    components = connected_components(coo_array((np.ones(len(sources)), (sources, targets)), (count, count)), False)[1]
    is_used = np.bincount(components, areas) > 0
    is_used[0] = False
    lookup = np.cumsum(is_used, dtype=np.int32)[components]
    return _remove_isolated_pixels(lookup[labels], int(lookup[background_label]), context)


def _find_background_labels(labels: Ints, colours: Doubles, tolerance: float) -> Bools:
    """Return which labels have the colour that is most frequent on the border, if it is frequent enough."""
    rows, columns = np.flatnonzero(labels.any(axis=1)), np.flatnonzero(labels.any(axis=0))
    border = np.concatenate([labels[rows[[0, -1]]].ravel(), labels[:, columns[[0, -1]]].ravel()])
    border = border[border > 0]
    is_background = np.abs(colours - colours[np.bincount(border).argmax()]).max(axis=1) < tolerance
    is_background[0] = False
    return np.asarray(is_background & (is_background[border].mean() >= _MIN_BORDER_FRACTION))


def _find_diagonal_pairs(labels: Ints) -> Array:
    """Return (E, 2) the pairs of `labels` that touch only at the corner of a pixel, with repetitions."""
    pairs = []
    for oriented in (labels, labels[:, ::-1]):
        first, second, right, below = oriented[:-1, :-1], oriented[1:, 1:], oriented[:-1, 1:], oriented[1:, :-1]
        is_pair = (first != second) & (right == below) & (right != first) & (right != second)
        pairs.append(np.column_stack([first[is_pair], second[is_pair]]))
    return np.vstack(pairs)


def _remove_isolated_pixels(labels: Ints, background_label: int, context: RunContext) -> tuple[Ints, int]:
    """Return `labels` with each label of under 3 pixels replaced by the nearest other, and the background label."""
    areas = np.bincount(labels.ravel())
    is_retained = areas >= 3
    is_retained[0] = False
    is_removed = ~is_retained[labels] & (labels > 0)
    if not is_removed.any() or not is_retained.any():
        return labels, background_label
    context.check_cancelled()
    nearest = ndimage.distance_transform_edt(~is_retained[labels], return_distances=False, return_indices=True)
    labels[is_removed] = labels[tuple(nearest[:, is_removed])]
    lookup = np.cumsum(is_retained, dtype=np.int32)
    return lookup[labels], int(lookup[background_label] * is_retained[background_label])
