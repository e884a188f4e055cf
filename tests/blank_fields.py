"""Synthetic microscope fields that hold noise and uneven illumination, but no objects."""

import cv2
import numpy as np
from scipy import ndimage


def create_vignette(shape, strength=0.5):
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    return 1 - strength + strength * np.exp(-(x**2 + (y - 0.2) ** 2))


def create_ramp(shape):
    return np.add.outer(np.linspace(0, 0.4, shape[0]), np.linspace(0, 0.6, shape[1]))


def create_correlated_noise(random, shape, sigma):
    noise = ndimage.gaussian_filter(random.normal(size=shape), sigma, mode="wrap")
    return noise / noise.std()


def add_hot_pixels(random, pixels, fraction):
    return np.where(random.random(pixels.shape) < fraction, random.uniform(2000, 60_000, pixels.shape), pixels)


def to_uint8(pixels):
    return pixels.round().clip(0, 255).astype(np.uint8)


def compress_jpeg(pixels, quality):
    encoded = cv2.imencode(".jpg", to_uint8(pixels), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)


BLANK_FIELDS = {
    "gaussian float": lambda random, shape: random.normal(0, 1e-5, shape).astype(np.float32),
    "gaussian 16-bit": lambda random, shape: random.normal(500, 20, shape).astype(np.uint16),
    "gaussian under one level": lambda random, shape: to_uint8(random.normal(20, 0.3, shape)),
    "gaussian clipped": lambda random, shape: to_uint8(random.normal(0, 5, shape)),
    "uniform": lambda random, shape: random.random(shape),
    **{
        f"poisson {rate}": lambda random, shape, rate=rate: random.poisson(rate, shape).astype(np.uint8)
        for rate in (0.002, 0.05, 0.3, 1, 8)
    },
    **{
        f"correlated {sigma}": lambda random, shape, sigma=sigma: create_correlated_noise(random, shape, sigma)
        for sigma in (1, 2, 4, 12)
    },
    **{
        f"jpeg {sigma} at quality {quality}": lambda random, shape, sigma=sigma, quality=quality: compress_jpeg(
            random.normal(40, sigma, shape), quality
        )
        for sigma, quality in ((1, 75), (2, 75), (2, 50), (4, 30), (8, 20), (5, 90))
    },
    "jpeg RGB": lambda random, shape: compress_jpeg(random.normal((200, 190, 210), 3, (*shape, 3)), 75),
    "jpeg vignette": lambda random, shape: compress_jpeg(random.normal(220 * create_vignette(shape), 2), 70),
    "vignette poisson": lambda random, shape: random.poisson(300 * create_vignette(shape, 0.9)).astype(np.uint16),
    "vignette low count": lambda random, shape: random.poisson(create_vignette(shape, 1)).astype(np.uint8),
    "vignette without noise": lambda random, shape: create_vignette(shape),
    "vignette quantized": lambda random, shape: to_uint8(60 * create_vignette(shape)),
    "gradient": lambda random, shape: random.normal(1000 + 5000 * create_ramp(shape), 5).astype(np.uint16),
    "gradient quantized": lambda random, shape: to_uint8(30 * create_ramp(shape)),
    "hot pixels": lambda random, shape: add_hot_pixels(random, random.normal(100, 5, shape), 0.002).astype(np.uint16),
    "hot pixels without noise": lambda random, shape: add_hot_pixels(random, np.zeros(shape), 0.002),
    "row noise": lambda random, shape: random.normal(100, 3, shape) + random.normal(0, 2, (shape[0], 1)),
    "bright field": lambda random, shape: to_uint8(random.normal(235 * create_vignette(shape, 0.3), 2)),
    "bright field saturated": lambda random, shape: to_uint8(random.normal(270 * create_vignette(shape, 0.3), 3)),
    "bright field RGB": lambda random, shape: to_uint8(
        random.normal(create_vignette(shape, 0.2)[..., None] * [235, 225, 240], 1.5)
    ),
    "RGB": lambda random, shape: to_uint8(random.normal((10, 30, 60), 4, (*shape, 3))),
}
