"""Writing small OME-Zarr stores with the zarr library."""

import numpy as np
import zarr

STACK = np.random.default_rng(0).integers(0, 4000, (2, 2, 4, 40, 50), np.uint16)
"""(T, C, Z, Y, X)."""
AXES = [
    {"name": "t", "type": "time", "unit": "second"},
    {"name": "c", "type": "channel"},
    *({"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"),
]


def write_group(directory, zarr_format, attributes):
    """Create a group with the OME `attributes` of NGFF 0.4, for Zarr 2, or 0.5, for Zarr 3."""
    attributes = {"ome": {"version": "0.5", **attributes}} if zarr_format == 3 else attributes
    return zarr.create_group(directory, zarr_format=zarr_format, attributes=attributes)


def write_multiscale(directory, zarr_format=3, stack=STACK, channels=({"label": "DAPI"}, {"label": "GFP"}), **options):
    """Write `stack` with a second level that halves Z, Y and X. `options` are those of `zarr.create_array`."""
    datasets = [
        {
            "path": f"s{step}",
            "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 2 * step, 0.25 * step, 0.5 * step]}],
        }
        for step in (1, 2)
    ]
    multiscale = {"name": options.pop("name", "cells"), "axes": AXES, "datasets": datasets}
    multiscale["coordinateTransformations"] = [{"type": "scale", "scale": [30, 1, 1, 1, 1]}]
    group = write_group(directory, zarr_format, {"multiscales": [multiscale], "omero": {"channels": channels}})
    for step in (1, 2):
        level = stack[..., ::step, ::step, ::step]
        group.create_array(f"s{step}", data=level, **({"chunks": (2, 2, 4, 32, 32)} | options))
    return directory
