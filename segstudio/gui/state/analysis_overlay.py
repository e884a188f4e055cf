"""The data that the Measurements panel shows over the image."""

from dataclasses import dataclass

from segstudio.core.arrays import Array
from segstudio.core.partition import Partition


@dataclass(frozen=True, eq=False)
class AnalysisOverlay:
    """The outcome of the analysis steps for the regions of one partition, and the polygons that limit counting."""

    partition: Partition | None = None
    colours: Array | None = None
    """By label of `partition`: the opaque ARGB colour of the region's class or of its exclusion, or 0 for neither."""
    polygons: tuple[Array, ...] = ()
    """(N, 2) image coordinates (x, y) of each polygon."""
