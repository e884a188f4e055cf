"""Comparing a plane with a stored content hash.

A slide's hash is of sampled tiles. Earlier versions decoded tiled planes of up to MAX_PIXELS whole, and stored the hash
of every pixel, so a record of such a plane may have either kind.
"""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from segstudio.core import slide
from segstudio.core.errors import ImageError
from segstudio.core.image import MAX_PIXELS
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.io.images.slide_reader import open_plane

SLIDE_HASH_PREFIX = "slide:"
_STRIP_HEIGHT = 512


def has_pixel_hash(plane: Plane, pixel_hash: str) -> bool:
    """Return whether `pixel_hash` is a content hash of `plane`, of either kind.

    For the other kind than that of `plane`, the first call reads the file, so make it on a worker thread.
    """
    is_sampled = pixel_hash.startswith(SLIDE_HASH_PREFIX)
    if is_sampled == isinstance(plane, Slide) or not (plane.path and slide.SLIDE_MIN_PIXELS < plane.area <= MAX_PIXELS):
        return pixel_hash == plane.content_hash
    return pixel_hash == _read_slide_hash(plane.path, plane.plane, plane.stamp, is_sampled)


@lru_cache(maxsize=1024)
def _read_slide_hash(path: Path, plane_index: int, stamp: tuple[int, int], is_sampled: bool) -> str | None:
    """Return a hash of the plane, or None unless it is a readable slide whose file still has `stamp`."""
    try:
        plane = open_plane(path, plane_index)
        if not isinstance(plane, Slide) or plane.stamp != stamp:
            return None
        return plane.content_hash if is_sampled else _hash_all_pixels(plane)
    except ImageError:
        return None


def _hash_all_pixels(plane: Slide) -> str:
    """Return the `Image.content_hash` of the whole of `plane`, which is decoded in strips."""
    digest = hashlib.sha256(f"{(*plane.shape, plane.channel_count)}{plane.template.pixels.dtype}".encode())
    packed_masks, has_invalid_pixels = [], False
    for top in range(0, plane.height, _STRIP_HEIGHT):
        strip = plane.read_region(PlaneRegion((0, top, plane.width, min(top + _STRIP_HEIGHT, plane.height))))
        digest.update(strip.pixels.data)
        has_invalid_pixels |= strip.valid is not None
        packed_masks.append(
            (np.packbits(np.ones(strip.shape, bool) if strip.valid is None else strip.valid), strip.area)
        )
    for packed_mask, pixel_count in packed_masks if has_invalid_pixels else ():
        digest.update(np.unpackbits(packed_mask, count=pixel_count).data)
    return digest.hexdigest()
