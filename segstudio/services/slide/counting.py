"""Counting the objects of a whole slide into an output directory, for the window, the command line and Python."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.errors import ParameterError
from segstudio.core.image_source import check_box
from segstudio.core.mask import Box, Mask
from segstudio.core.partition import Partition
from segstudio.core.rasterize import rasterize_rings
from segstudio.core.slide import Plane, PlaneRegion, read_region
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.slide.calibration import SlideCalibration, calibrate_slide
from segstudio.engine.slide.sampling import Overview, read_overview
from segstudio.engine.slide.seams import resolve_seams
from segstudio.engine.slide.tiles import TileDetections
from segstudio.engine.slide.tissue import Background
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_record import check_names_replaceable, commit_export, format_record_key
from segstudio.services.results.file_naming import format_plane_stem
from segstudio.services.runs.counting_defaults import get_default_class_name
from segstudio.services.runs.executors import open_cluster_executor, open_local_executor
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import (
    UNCLASSIFIED_NAME,
    RegionLimit,
    apply_steps,
    check_regions_overlap,
    list_class_names,
    parse_class_name,
)
from segstudio.services.slide.result_writer import ResultWriter
from segstudio.services.slide.slide_count import (
    ARCHIVE_ENDING,
    SUMMARY_ENDING,
    SlideCount,
    compute_density,
    encode_slide_count,
)
from segstudio.services.slide.tile_tasks import PlaneHandle, TileConfig, run_detection_task, run_measurement_task
from segstudio.version import __version__

SLIDE_FORMATS = {"csv": "_regions.csv", "geojson": ".geojson", "tiff": "_masks.tif"}
"""The ending of each format's file."""

_TILE_BUDGET_BYTES = 2**30
"""For the tiles that this process works on at once."""
_METHOD_BYTES, _BYTES_PER_TILE_PIXEL = 160 * 2**20, 16


class CountOptions(NamedTuple):
    """Where a count runs and what it writes."""

    output_directory: Path
    job_count: int
    formats: Sequence[str] = tuple(SLIDE_FORMATS)
    box: Box | None = None
    """Only objects whose centroid is in it are counted."""
    scheduler: str | None = None
    class_name: str | None = None
    """The class of the objects that no step classifies."""
    stem: str | None = None
    """The start of the files' names, if it is not the slide's stem."""


class _TileTotals(NamedTuple):
    tissue_area: int
    tile_count: int = 0
    skipped_tile_count: int = 0


def get_default_output_directory(path: Path) -> Path:
    """Return the directory beside the slide `path` that receives its count unless the user names another."""
    return path.with_name(f"{path.stem}_count")


def check_slide_request(name: str, recipe: Recipe, formats: Sequence[str]) -> None:
    """Raise ParameterError unless `recipe` can count the slide `name` into `formats`."""
    if not recipe.method.create_tile_segmenter:
        raise ParameterError(
            f"{name} is a slide, which only the methods nuclei and watershed segment whole; got {recipe.method_name}. "
            "Choose one of those, or segment a part or a reduced level: in the window, or with "
            "segstudio.open_image(path, level=..., box=...)."
        )
    if unsupported_formats := [format_name for format_name in formats if format_name not in SLIDE_FORMATS]:
        raise ParameterError(
            f"The format for the slide {name} must be one of {', '.join(SLIDE_FORMATS)}; got {unsupported_formats[0]}."
        )


def count_slide_objects(plane: Plane, recipe: Recipe, options: CountOptions, context: RunContext) -> SlideCount:
    """Count the objects of `plane`, which has a path, and commit all of the files or none.

    Only an earlier count of the same plane and box is replaced. Raise ParameterError, ImageError or ExportError.
    """
    assert plane.path
    check_slide_request(plane.name, recipe, options.formats)
    box = options.box or get_full_box(plane.shape)
    check_box(box, plane.shape)
    check_regions_overlap(recipe.steps, plane.shape)
    class_names = _list_result_classes(recipe, options.class_name)
    stem = format_plane_stem(options.stem or plane.path.stem, plane.plane)
    stem += "" if box == get_full_box(plane.shape) else "_box_{}_{}_{}_{}".format(*box)
    for step in (step for step in recipe.steps if isinstance(step, RegionLimit)):
        stem += "_region_{:.0f}_{:.0f}_{:.0f}_{:.0f}".format(*np.min(step.vertices, 0), *np.max(step.vertices, 0))
    endings = {name: SLIDE_FORMATS[name] for name in options.formats} | {"archive": ARCHIVE_ENDING}
    names = {key: stem + ending for key, ending in (endings | {"summary": SUMMARY_ENDING}).items()}
    record_key = format_record_key(f"slide {stem}", plane.path)
    with open_staged_output(options.output_directory) as staged_output:
        check_names_replaceable(options.output_directory, record_key, names.values())
        paths = {key: staged_output.reserve_path(name) for key, name in names.items()}
        # The sample's intermediate results are never needed again, so they stay out of the window's cache.
        sample_context = replace(context, cache=None, on_progress=None)
        overview = read_overview(plane, box, sample_context)
        params = recipe.method.resolve_params(recipe.overrides, plane.area)
        calibration = calibrate_slide(plane, overview, recipe.method, params, sample_context)
        empty_table = _create_empty_table(plane, calibration, sample_context)
        if calibration:
            apply_steps(empty_table, recipe.steps)  # It reports a missing column before the tiles are segmented.
        tile_fraction = 0.94 if "tiff" in paths else 1
        with ExitStack() as stack:
            writer = ResultWriter(stack, paths, plane, class_names, empty_table)
            if calibration:
                config = TileConfig(PlaneHandle(plane), calibration, box, recipe.steps, "geojson" in paths, 1)
                totals = _process_tiles(config, options, writer, context.create_subcontext(0.01, tile_fraction))
            else:
                totals = _TileTotals(_measure_overview_tissue(overview, box, recipe))
        if "tiff" in paths:
            writer.write_label_image(paths["tiff"], context.create_subcontext(tile_fraction, 1))
        slide_count = _create_summary(plane, recipe, box, calibration, writer, totals, list(names.values()))
        paths["summary"].write_bytes(encode_slide_count(slide_count))
        context.report_progress(1)
        with staged_output.lock_destination():
            commit_export(staged_output, record_key, True, (), Options(), (), False)
    return slide_count


def _list_result_classes(recipe: Recipe, class_name: str | None) -> list[str]:
    """Return the classes that the steps give, followed by that of the other objects."""
    step_names = list_class_names(recipe.steps)
    default_name = UNCLASSIFIED_NAME if step_names else get_default_class_name(recipe)
    default_name = default_name if class_name is None else parse_class_name("class_name", class_name)
    return [*(name for name in step_names if name != default_name), default_name]


def _create_empty_table(plane: Plane, calibration: SlideCalibration | None, context: RunContext) -> Table:
    pixel = read_region(plane, PlaneRegion((0, 0, 1, 1), 1))
    has_stains = bool(calibration and calibration.has_stains)
    return compute_region_table(pixel, Partition(np.zeros((1, 1), np.int32), 0), context, True, has_stains=has_stains)


def _process_tiles(config: TileConfig, options: CountOptions, writer: ResultWriter, context: RunContext) -> _TileTotals:
    """Segment, join, measure and write the tiles, as a pipeline that holds about three rows of them."""
    calibration = config.calibration
    cores = calibration.list_cores(config.handle.get_plane().shape, config.box)
    tile_bytes = _METHOD_BYTES + _BYTES_PER_TILE_PIXEL * (calibration.tile_size + 2 * calibration.margin) ** 2
    worker_count = max(min(options.job_count, _TILE_BUDGET_BYTES // tile_bytes), 1)
    if not options.scheduler:  # Cores beyond the memory's limit on tiles work within a tile.
        config = config._replace(thread_count=options.job_count // worker_count)
    limits = [step for step in config.steps if isinstance(step, RegionLimit)]
    counted_mask = _create_counted_mask(config.box, limits, calibration.screening_factor)
    tissue_pixel_count = skipped_tile_count = 0

    def detect_objects() -> Iterator[tuple[Box, TileDetections]]:
        nonlocal tissue_pixel_count, skipped_tile_count
        for index, (core, future) in enumerate(executor.run_tasks(run_detection_task, cores, config, context)):
            detections: TileDetections = future.result()
            tissue_pixel_count += detections.tissue.compute_intersection_area(counted_mask)
            skipped_tile_count += detections.is_skipped
            context.report_progress(index / len(cores))
            yield core, detections

    with (
        open_cluster_executor(options.scheduler) if options.scheduler else open_local_executor(worker_count) as executor
    ):
        for _, future in executor.run_tasks(run_measurement_task, resolve_seams(detect_objects()), config, context):
            writer.add_tile(future.result())
    return _TileTotals(tissue_pixel_count * calibration.screening_factor**2, len(cores), skipped_tile_count)


def _create_counted_mask(box: Box, limits: Sequence[RegionLimit], factor: int) -> Mask:
    """Return the pixels, reduced by `factor`, whose centres are in `box` and in all `limits`."""
    left, top, right, bottom = box
    shape = bottom // factor + 1, right // factor + 1
    mask = rasterize_rings([np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) / factor], shape)
    for limit in limits:
        mask &= rasterize_rings([np.array(limit.vertices) / factor], shape)
    return mask


def _measure_overview_tissue(overview: Overview, box: Box, recipe: Recipe) -> int:
    """Return the area of the tissue of a slide without objects, in full-resolution pixels."""
    image, ((left, top, _, _), factor) = overview
    tissue = Mask.from_array(Background.from_overview(image).find_foreground(image), left // factor, top // factor)
    limits = [step for step in recipe.steps if isinstance(step, RegionLimit)]
    return (tissue & _create_counted_mask(box, limits, factor)).area * factor**2


def _create_summary(
    plane: Plane,
    recipe: Recipe,
    box: Box,
    calibration: SlideCalibration | None,
    writer: ResultWriter,
    totals: _TileTotals,
    file_names: list[str],
) -> SlideCount:
    count, class_counts = writer.class_counts.total(), dict(writer.class_counts)
    area_mm2, density = compute_density(count, totals.tissue_area, plane.pixel_size)
    if class_counts.get(UNCLASSIFIED_NAME) == 0:
        del class_counts[UNCLASSIFIED_NAME]
    bounds = zip(*calibration.conversion.selected_range, strict=True) if calibration else ()
    return SlideCount(
        image=plane.name,
        plane=plane.plane,
        count=count,
        class_counts=class_counts,
        tissue_area_mm2=area_mm2,
        density_per_mm2=density,
        chosen_values=calibration.chosen_values if calibration else {},
        intensity_range=[(float(black), float(white)) for black, white in bounds],
        factor=calibration.factor if calibration else 1,
        shape=plane.shape,
        box=box,
        recipe=recipe.to_data(),
        content_hash=plane.content_hash,
        segstudio_version=__version__,
        files=file_names,
        **totals._asdict(),
    )
