"""A table of the measurements of the region at a point, with one column per run."""

import csv
import io
from collections.abc import Mapping

from segstudio.engine.features.filters import TEXTURE_NAMES
from segstudio.engine.measure.region_detail import compute_region_detail
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.measure.texture import DIRECTION_BIN_COUNT
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.run import Run


def format_region_report(runs: Mapping[int, Run], x: int, y: int, delimiter: str, context: RunContext) -> str:
    """Return the measurements of the region at (`x`, `y`) as delimited text. `runs` is keyed by pane number.

    No cell starts with a user's text, which a spreadsheet could interpret as a formula.
    """
    columns = {f"pane {number}: {run.title}": _measure_region(run, x, y, context) for number, run in runs.items()}
    names = sorted(
        dict.fromkeys(name for column in columns.values() for name in column),
        key=lambda name: name.startswith("neighbour"),
    )
    text = io.StringIO()
    rows = ([name, *(column.get(name) for column in columns.values())] for name in names)
    csv.writer(text, delimiter=delimiter).writerows([["statistic", *columns], *rows])
    return text.getvalue()


def _measure_region(run: Run, x: int, y: int, context: RunContext) -> dict[str, float]:
    """Return the statistics, texture, histograms and neighbours of the region at (`x`, `y`), or {} for label 0."""
    image, partition = run.result.image, run.result.partition
    label = partition.get_label_at(x, y)
    if not label:
        return {}
    stats = run.stats or compute_region_table(image, partition, context)
    is_selected = partition.label_lookup[partition.region_representatives] == label
    channels, texture, neighbours = compute_region_detail(image, partition, stats, is_selected, label, context)
    measurements = {name: column[label - 1].item() for name, column in stats.items() if name != "class"}
    for name, energy in zip(TEXTURE_NAMES, texture.energies.tolist(), strict=True):
        measurements[f"texture_{name.replace(' ', '_').removesuffix('°')}"] = energy
    for index, fraction in enumerate(texture.directions.tolist()):
        measurements[f"hog_from_{180 // DIRECTION_BIN_COUNT * index}"] = fraction
    for name, counts in zip(channels.channel_names, channels.counts.tolist(), strict=True):
        measurements |= {
            f"histogram_{name}_from_{channels.low + index * channels.bin_width:.10g}": count
            for index, count in enumerate(counts)
        }
    for index in range(len(neighbours["label"])):
        measurements |= {f"neighbour{index + 1}_{name}": column[index].item() for name, column in neighbours.items()}
    return measurements
