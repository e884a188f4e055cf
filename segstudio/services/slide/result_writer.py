"""Streaming the objects of a slide's tiles into the files of a count."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.mask import ROW_STRIDE
from segstudio.core.palette import get_distinct_colours
from segstudio.core.slide import Plane
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.formats.geojson.writer import (
    COLLECTION_FOOTER,
    encode_collection_header,
    encode_detections,
)
from segstudio.io.labels.label_pyramid import TILE_SIDE, write_label_pyramid
from segstudio.io.labels.mask_archive import MaskArchiveWriter, open_mask_archive
from segstudio.io.labels.writers import write_table, write_table_rows
from segstudio.services.slide.tile_tasks import MeasuredTile

_SINGLE_CLASS_COLOUR = 0x3DF05B
"""Green, which no usual bright-field stain resembles."""


def get_class_colours(class_names: Sequence[str]) -> dict[str, int]:
    """Return the 0xRRGGBB colour of each of `class_names`, in the GeoJSON file and in the window."""
    if len(class_names) == 1:
        return {class_names[0]: _SINGLE_CLASS_COLOUR}
    colours = get_distinct_colours(np.arange(len(class_names)) + 1).tolist()
    return {name: int.from_bytes(bytes(colour)) for name, colour in zip(class_names, colours, strict=True)}


class ResultWriter:
    """Writes each tile's objects to `paths`, whose keys are "archive" and any of the formats "csv" and "geojson".

    `stack` closes the files. The last of `class_names` is that of the objects that no step classifies, and the table
    has a column of classes if there are others. `empty_table` has the columns of every tile.
    """

    def __init__(
        self, stack: ExitStack, paths: Mapping[str, Path], plane: Plane, class_names: Sequence[str], empty_table: Table
    ) -> None:
        self.class_counts = Counter(dict.fromkeys(class_names, 0))
        self._paths, self._plane, self._class_names = paths, plane, class_names
        self._group_extents: list[tuple[int, int]] = []
        """The first label and the top row of each group in the archive."""
        self._archive = stack.enter_context(closing(MaskArchiveWriter(paths["archive"])))
        self._table_file = self._geojson_file = None
        if "csv" in paths:
            self._table_file = stack.enter_context(paths["csv"].open("wb"))
            write_table(self._table_file, self._add_classes(empty_table, []))
        if "geojson" in paths:
            self._geojson_file = stack.enter_context(paths["geojson"].open("wb"))
            self._geojson_file.write(encode_collection_header(plane.shape, {}))
            stack.callback(self._geojson_file.write, COLLECTION_FOOTER)

    def add_tile(self, tile: MeasuredTile) -> None:
        """Append the objects of `tile`, with the next labels."""
        if not (class_names := [name or self._class_names[-1] for name in tile.class_names]):
            return
        first_label = self.class_counts.total() + 1
        self.class_counts.update(class_names)
        self._archive.add_group(tile.batch, np.array(list(map(self._class_names.index, class_names))))
        self._group_extents.append((first_label, tile.table["y0"].min()))
        if self._table_file:
            table = tile.table | {"label": np.arange(len(class_names)) + first_label}
            write_table_rows(self._table_file, self._add_classes(table, class_names))
        if self._geojson_file:
            features = encode_detections(
                tile.geometries, first_label, class_names, get_class_colours(self._class_names)
            )
            self._geojson_file.write(b",\n" * (first_label > 1) + features)

    def write_label_image(self, path: Path, context: RunContext) -> None:
        """Write the objects to `path` as a pyramidal label image, after the other files are closed."""
        plane = self._plane
        write_label_pyramid(path, plane.shape, plane.pixel_size, self._read_bands(), context.report_progress)

    def _add_classes(self, table: Table, class_names: list[str]) -> Table:
        return table | {"class": np.array(class_names, object)} if len(self._class_names) > 1 else table

    def _read_bands(self) -> Iterator[Array]:
        """Yield the spans (4, N) of each band of the label image, reading each group of the archive once."""
        first_labels, tops = np.array(self._group_extents, np.int64).reshape(-1, 2).T
        pending_spans = np.empty((4, 0), np.int32)
        with open_mask_archive(self._paths["archive"], self._plane.shape) as archive:
            for top in range(0, self._plane.height, TILE_SIDE):
                parts = [pending_spans]
                for index in np.flatnonzero((tops >= top) & (tops < top + TILE_SIDE)).tolist():
                    batch, _ = archive.read_group(index)
                    ys, xs = np.divmod(batch.span_bounds, ROW_STRIDE)
                    labels = batch.mask_indices[::2] + first_labels[index]
                    parts.append(np.array([ys[::2], xs[::2], xs[1::2], labels], np.int32))
                spans = np.hstack(parts)
                is_in_band = spans[0] < top + TILE_SIDE
                pending_spans = spans[:, ~is_in_band]
                yield spans[:, is_in_band]
