"""Fuzz targets for image files that microscopes and scanners wrote."""

import os
import shutil
from functools import cache, partial

import segstudio
from tests.fuzz.derived_files import corrupt_head_or_tail
from tests.fuzz.targets import FuzzTarget, collect_error_messages

_BOX_SIDE = 200


def _hash_planes(path):
    """Return the plane count, and the hashes of the bottom right corner of each level of the first and last plane."""
    plane_count, hashes = segstudio.read_header(path).planes, []
    for plane in sorted({0, plane_count - 1}):
        for level, (height, width) in enumerate(segstudio.read_header(path, plane).level_shapes):
            box = max(width - _BOX_SIDE, 0), max(height - _BOX_SIDE, 0), width, height
            hashes.append(segstudio.open_image(path, plane, level=level, box=box).content_hash)
    return plane_count, hashes


_hash_original_planes = cache(_hash_planes)


def _copy_file(path, directory):
    shutil.copyfile(path, directory / "files" / path.name)


def _truncate_file(random, directory):
    [path] = (directory / "files").iterdir()
    size = path.stat().st_size
    os.truncate(path, random.choice((random.randrange(size), size - random.randint(1, 5000))))


def _read_planes(original_path, is_unchanged, directory):
    """Read the copy of `original_path`. If `is_unchanged`, it must be rejected or give the original's pixels."""

    def read_planes():
        result = _hash_planes(directory / "files" / original_path.name)
        assert not is_unchanged or result == _hash_original_planes(original_path), "the planes differ"

    return collect_error_messages(read_planes)


def create_real_file_targets(paths):
    """Return two targets by name for each of `paths`: one mutates its bytes, and one truncates it."""
    return {
        f"{prefix} {path.name}": FuzzTarget(
            partial(_copy_file, path), corrupt, partial(_read_planes, path, corrupt is _truncate_file)
        )
        for prefix, corrupt in (("real", corrupt_head_or_tail), ("truncated", _truncate_file))
        for path in paths
    }
