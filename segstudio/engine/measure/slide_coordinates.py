"""Conversion of a region table from the pixels of a slide's region to those of the slide."""

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.slide import PlaneRegion

# The power of the reduction factor that scales each column. Columns in physical units need no conversion.
_POWERS = {"area": 2, "ring_area": 2, "perimeter": 1, "major_axis": 1, "minor_axis": 1, "feret_diameter": 1}


def convert_table_to_plane(table: Table, region: PlaneRegion) -> Table:
    """Return `table`, which was measured on the pixels of `region`, with positions and sizes at full resolution."""
    (left, top, right, bottom), factor = region
    columns = {name: table[name] * factor**power for name, power in _POWERS.items() if name in table}
    for axis, start, stop in (("x", left, right), ("y", top, bottom)):
        columns[f"centroid_{axis}"] = start + (table[f"centroid_{axis}"] + 0.5) * factor - 0.5
        columns[f"inside_{axis}"] = np.minimum(start + table[f"inside_{axis}"] * factor + factor // 2, stop - 1)
        for name in (f"{axis}0", f"{axis}1"):
            columns[name] = np.minimum(start + table[name] * factor, stop)
    return table | columns
