"""The rows of the Per image tab, which summarise the objects of each image plane."""

import re

import numpy as np

from segstudio.core.sequence_plane import AXIS_COLUMNS
from segstudio.gui.measurements.column_titles import IDENTIFYING_COLUMNS, format_column_title
from segstudio.gui.measurements.rows import ObjectRows
from segstudio.services.measurement.image_summary import summarize_images
from segstudio.services.measurement.object_table import ProjectObjects

_AVERAGED_PATTERN = re.compile(r"area|area_.+2|mean_(?!lab_).+")


def create_summary_rows(rows: ObjectRows, project_objects: ProjectObjects) -> ObjectRows:
    """Return a row for each counted plane of `project_objects`, whose objects are `rows`."""
    class_names = [name for name, _ in rows.classes] if len(rows.classes) > 1 else []
    columns = [name for name in rows.titles if _AVERAGED_PATTERN.fullmatch(name) and rows.is_numeric(name)]
    table = summarize_images(rows.table, project_objects, class_names, columns)
    shown_columns = {*rows.titles, *AXIS_COLUMNS}.intersection(IDENTIFYING_COLUMNS)
    titles = {name: format_column_title(name) for name in table if name in shown_columns}
    titles["count"] = "Count"
    for name in class_names:
        titles |= {f"count_{name}": name, f"percent_{name}": f"% {name}"}
    titles |= {f"average_{name}": rows.titles[name].replace("Area (", "Mean area (") for name in columns}
    titles["status"] = "Status"
    return ObjectRows(table, titles, class_indices=np.zeros(len(table["image"]), np.intp))
