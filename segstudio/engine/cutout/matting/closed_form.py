"""The closed-form matting solver of Levin, Lischinski and Weiss, with a quadratic data term."""

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Bytes, Floats, Ints
from segstudio.engine.runtime.jit import float32, reduction_kernel

# Added to the variance of each channel in a window, in squared 8-bit levels.
_REGULARISATION = 1.0
_MAX_ITERATIONS = 80
# The root mean square of the Jacobi-scaled residual at which the solver stops.
_TOLERANCE = 2e-4
_STENCIL_SIZE = 25
_CENTRE = 12


def solve_alpha(colours: Bytes, initial_alpha: Floats, unknown: Bools, valid: Bools, weights: Array) -> Floats:
    """Return the alpha (N,) of the N pixels of `unknown` (H, W), in row-major order.

    It minimises the matting Laplacian's energy over the 3 × 3 windows of `colours` (H, W, 3) that are entirely `valid`,
    plus `weights` (N,) times the squared difference from `initial_alpha` (H, W). Other pixels keep `initial_alpha`.
    """
    unknown = np.pad(unknown, 2)
    square = np.ones((3, 3), np.uint8)
    windows = cv2.min(cv2.dilate(unknown.view(np.uint8), square), cv2.erode(np.pad(valid, 2).view(np.uint8), square))
    pixels, width = np.flatnonzero(unknown), unknown.shape[1]
    rows = np.full(unknown.size, -1, np.int32)
    rows[pixels] = np.arange(len(pixels))
    stencils = np.zeros((len(pixels), _STENCIL_SIZE), np.float32)
    padded_colours = np.pad(colours, ((2, 2), (2, 2), (0, 0))).reshape(-1, 3)
    _accumulate_laplacian(padded_colours, np.flatnonzero(windows), rows, width, np.empty((9, 3)), stencils)
    stencils[:, _CENTRE] += weights
    alpha = np.pad(initial_alpha, 2).ravel()
    targets = (weights * alpha[pixels]).astype(np.float32)
    _solve_conjugate_gradient(
        stencils, pixels, width, targets, np.zeros_like(alpha), np.empty((2, len(pixels)), np.float32), alpha
    )
    return alpha[pixels]


@reduction_kernel
def _accumulate_laplacian(
    colours: Bytes, centres: Array, rows: Ints, width: int, whitened: Array, stencils: Floats
) -> None:
    """Add the term of the window at each of `centres` to `stencils` (N, 25), the 5 × 5 coefficients of each unknown.

    Pixels are flat indices in an image of `width`. `rows` maps each to its row of `stencils`, or to -1 if it is known.
    `whitened` (9, 3) is scratch space.
    """
    for centre in centres:
        corner = centre - width - 1
        for channel in range(3):
            mean = 0.0
            for index in range(9):
                whitened[index, channel] = colours[corner + index // 3 * width + index % 3, channel]
                mean += whitened[index, channel] / 9
            for index in range(9):
                whitened[index, channel] -= mean
        # The Cholesky factor of the regularised scatter matrix.
        rr = gg = bb = 9 * _REGULARISATION
        gr = br = bg = 0.0
        for index in range(9):
            red, green, blue = whitened[index, 0], whitened[index, 1], whitened[index, 2]
            rr, gg, bb = rr + red * red, gg + green * green, bb + blue * blue
            gr, br, bg = gr + green * red, br + blue * red, bg + blue * green
        rr = np.sqrt(rr)
        gr, br = gr / rr, br / rr
        gg = np.sqrt(gg - gr * gr)
        bg = (bg - br * gr) / gg
        bb = np.sqrt(bb - br * br - bg * bg)
        for index in range(9):
            red = whitened[index, 0] / rr
            green = (whitened[index, 1] - gr * red) / gg
            blue = (whitened[index, 2] - br * red - bg * green) / bb
            whitened[index, 0], whitened[index, 1], whitened[index, 2] = red, green, blue
        for first in range(9):
            row = rows[corner + first // 3 * width + first % 3]
            if row >= 0:
                red, green, blue = whitened[first, 0], whitened[first, 1], whitened[first, 2]
                start = _CENTRE - first // 3 * 5 - first % 3
                stencils[row, _CENTRE] += 1
                for second in range(9):
                    affinity = red * whitened[second, 0] + green * whitened[second, 1] + blue * whitened[second, 2]
                    stencils[row, start + second // 3 * 5 + second % 3] -= 1 / 9 + affinity


@reduction_kernel
def _multiply_stencils(stencils: Floats, pixels: Array, width: int, values: Floats, products: Floats) -> None:
    """Set `products` (N,) to the sum of `stencils` times the flat image `values` around each of `pixels`."""
    for row in range(len(pixels)):
        total = float32(0)
        for dy in range(5):
            start = pixels[row] + (dy - 2) * width - 2
            for dx in range(5):
                total += stencils[row, 5 * dy + dx] * values[np.uint64(start + dx)]
        products[row] = total


@reduction_kernel
def _solve_conjugate_gradient(
    stencils: Floats, pixels: Array, width: int, targets: Floats, direction: Floats, scratch: Floats, alpha: Floats
) -> None:
    """Update the flat image `alpha` at `pixels` until its product with `stencils` is `targets`.

    The preconditioner is the diagonal. `direction` is a flat image of zeros, and `scratch` is (2, N).
    """
    residuals, products = scratch[0], scratch[1]
    _multiply_stencils(stencils, pixels, width, alpha, products)
    for row in range(len(pixels)):
        residuals[row] = targets[row] - products[row]
    previous_norm = 1.0
    for _ in range(_MAX_ITERATIONS):
        norm = 0.0
        for row in range(len(pixels)):
            products[row] = residuals[row] / stencils[row, _CENTRE]
            norm += products[row] * residuals[row]
        if norm <= _TOLERANCE**2 * len(pixels):
            break
        momentum, previous_norm = norm / previous_norm, norm
        for row in range(len(pixels)):
            direction[pixels[row]] = products[row] + momentum * direction[pixels[row]]
        _multiply_stencils(stencils, pixels, width, direction, products)
        curvature = 0.0
        for row in range(len(pixels)):
            curvature += products[row] * direction[pixels[row]]
        step = norm / curvature
        for row in range(len(pixels)):
            alpha[pixels[row]] += step * direction[pixels[row]]
            residuals[row] -= step * products[row]
