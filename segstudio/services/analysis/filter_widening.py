"""Detecting that a project's steps admit objects which its count removed, and therefore never stored."""

from collections.abc import Collection

from segstudio.core.rasterize import rasterize_polygon
from segstudio.services.analysis.counting_settings import find_counting_settings
from segstudio.services.project.project import Project
from segstudio.services.runs.steps import RangeClassifier, RangeFilter, RegionLimit, Step


def requires_recount(project: Project | None) -> bool:
    """Return whether a filter or region of the last count of `project` has since been widened or removed."""
    if project is None or (settings := find_counting_settings(project)) is None:
        return False
    shapes = {record.shape for record in project.image_records.values()}
    return not all(
        any(_is_within(step, count_step, shapes) for step in settings.recipe.steps)
        for count_step in settings.count_steps
        if not isinstance(count_step, RangeClassifier)
    )


def _is_within(step: Step, outer_step: Step, shapes: Collection[tuple[int, int]]) -> bool:
    """Return whether `outer_step` keeps every object that `step` keeps, on images of `shapes`."""
    if step == outer_step:
        return True
    if isinstance(step, RegionLimit) and isinstance(outer_step, RegionLimit):
        masks = ([rasterize_polygon(item.vertices, shape) for item in (step, outer_step)] for shape in shapes)
        return not any(mask - outer_mask for mask, outer_mask in masks)
    if isinstance(step, RangeFilter) and isinstance(outer_step, RangeFilter) and step.column == outer_step.column:
        minimum, maximum = outer_step.minimum, outer_step.maximum
        is_above_minimum = minimum is None or (step.minimum is not None and step.minimum >= minimum)
        return is_above_minimum and (maximum is None or (step.maximum is not None and step.maximum <= maximum))
    return False
