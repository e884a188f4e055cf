"""Storing pinned runs in a project, and restoring them.

A pinned run is keyed by the hash of its image's pixels, so it survives a rename of the image file. A run on a
region of a slide is keyed by the slide's hash, and its description has the region.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from segstudio.core.errors import ImageError, ParameterError, ProjectDamaged
from segstudio.core.image import MAX_PIXELS, Image
from segstudio.core.parameters import Number
from segstudio.core.partition import Partition
from segstudio.core.records import ImageRecord, PinnedRun, normalize_class_name
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.registry.placeholder import create_placeholder_method
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.overlay import Overlay
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.io.project.partition_codec import count_partition_pixels, decode_partition, encode_partition
from segstudio.services.project.image_edits import ImageChange, get_image_change_status
from segstudio.services.project.pixel_hashes import SLIDE_HASH_PREFIX, has_pixel_hash
from segstudio.services.project.project import Project
from segstudio.services.project.repository import Change
from segstudio.services.runs.recipe import Recipe, get_plugin_method_name, get_stored_overrides
from segstudio.services.runs.run import Run

_COUNT, _SECONDS = Number(0, 2**31, is_integer=True), Number(0, 1e9)
_CHOSEN_NUMBER = Number(-1e18, 1e18)


def save_pinned_run(project: Project, run: Run, slide: Slide | None = None) -> None:
    """Store `run` in `project` under its current name if it is pinned, and otherwise delete its stored record.

    `run.pin_id` is set to the id of the record, or to None. `slide` is required if `run` is of a region of it.
    """
    result, plane = run.result, slide or run.result.image
    pixel_hash = plane.content_hash
    stored_run = {pinned_run.id: pinned_run for pinned_run in _list_stored_runs(project, plane)}.get(run.pin_id or 0)
    if stored_run is None and not run.is_pinned:
        return
    project.acquire_write_lock()
    updated_run = None
    if run.is_pinned and stored_run:
        updated_run = stored_run._replace(name=run.name)
    elif run.is_pinned:
        description: dict[str, object] = {
            "recipe": run.recipe.to_data(),
            "parameters": result.parameters,
            "working_shape": result.working_shape,
            "chosen_values": result.chosen_values,
            "unfiltered_count": result.unfiltered_count,
            "seconds": result.seconds,
            "connected": result.partition.connected,
            "pieces": run.component_count,
            "class_names": result.class_names,
        }
        if result.params.uses_next_frame:
            description["next_frame"] = _identify_next_frame(result.image)
        if slide:
            description["region"] = result.image.slide_region
        updated_run = PinnedRun(
            project.allocate_id(), pixel_hash, run.name, json.dumps(description), encode_partition(result.partition)
        )
    project.apply_changes([Change(stored_run, updated_run)], RunContext())
    run.pin_id = updated_run.id if updated_run else None


def restore_pinned_runs(project: Project, image: Plane, pyramid: DisplayPyramid, context: RunContext) -> Sequence[Run]:
    """Return the pinned runs of `image` with their stored labels, without running their methods again.

    `pyramid` is that of `image`. For a slide, the region of each run is read instead. Raise ProjectDamaged if a stored
    run cannot be parsed.
    """
    runs = []
    regions: dict[PlaneRegion, tuple[Image, DisplayPyramid]] = {}
    for stored_run in _list_stored_runs(project, image):
        try:
            pixels = image
            if isinstance(pixels, Slide):
                box, factor = json.loads(stored_run.description)["region"]
                if (region := PlaneRegion(tuple(box), factor)) not in regions:
                    region_image = pixels.read_region(region).replace_metadata(slide_region=region)
                    regions[region] = region_image, DisplayPyramid(region_image, context)
                pixels, pyramid = regions[region]
            recipe, result, component_count = _parse_pinned_run(stored_run, pixels)
            description = json.loads(stored_run.description)
            if "next_frame" in description and description["next_frame"] != _identify_next_frame(pixels):
                continue
        except Cancelled:
            raise
        except Exception as error:  # json, zipfile and numpy raise many exception types for corrupt data.
            message = f"A pinned run of {image.name} in {project.file_path} is damaged ({error})."
            raise ProjectDamaged(project.file_path or project.image_directory, message) from error
        overlay = Overlay.from_partition(result.partition, pyramid, context)
        runs.append(Run(recipe, result, overlay, stored_run.name, True, component_count, pin_id=stored_run.id))
    return runs


def has_whole_image_runs(project: Project, slide: Slide) -> bool:
    """Return whether `project` has runs that were pinned when `slide` was decoded whole, as an ordinary image."""
    record = _find_unchanged_record(project, slide)
    for pixel_hash in project.list_pinned_hashes() if slide.area <= MAX_PIXELS else ():
        if pixel_hash.startswith(SLIDE_HASH_PREFIX):
            continue
        if record and record.pixel_hash == pixel_hash:
            return True
        with suppress(Exception):  # A damaged run is reported when its own image is opened.
            has_same_area = count_partition_pixels(project.list_pinned_runs(pixel_hash)[0].arrays) == slide.area
            if has_same_area and has_pixel_hash(slide, pixel_hash):
                return True
    return False


def _identify_next_frame(image: Image) -> str:
    """Return the content hash of the frame adjacent to `image` and its direction, or "" if none is readable."""
    with suppress(ImageError):
        if image.frame_link and image.has_next_frame:
            pair = image.frame_link.pair
            return f"{'previous' if pair.is_reversed else 'next'}:{pair.adjacent_hash}"
    return ""


def _find_unchanged_record(project: Project, image: Plane) -> ImageRecord | None:
    """Return the record of `image`, unless there is none or the image has changed since."""
    image_key = project.find_image_key(image.path, image.plane) if image.path else None
    record = project.image_records.get(image_key) if image_key else None
    return record if get_image_change_status(record, image) == ImageChange.SAME else None


def _list_stored_runs(project: Project, image: Plane) -> list[PinnedRun]:
    """Return the stored runs of `image`, including those from a version that decoded its file to other pixels."""
    record, pixel_hashes = _find_unchanged_record(project, image), [image.content_hash]
    if record and record.pixel_hash.startswith(SLIDE_HASH_PREFIX) == isinstance(image, Slide):
        pixel_hashes.insert(0, record.pixel_hash)
    return [run for pixel_hash in dict.fromkeys(pixel_hashes) for run in project.list_pinned_runs(pixel_hash)]


def is_valid_pinned_run(stored_run: PinnedRun) -> bool:
    """Return whether `stored_run` can be parsed, using a blank image of the same area instead of its own."""
    try:
        _parse_pinned_run(stored_run, Image(np.zeros((1, count_partition_pixels(stored_run.arrays), 1), np.uint8)))
    except Exception:  # As in `restore_pinned_runs`.
        return False
    return True


def _parse_pinned_run(stored_run: PinnedRun, image: Image) -> tuple[Recipe, Segmentation, int | None]:
    """Return the recipe, the result and the number of connected components of its clusters, if that was stored."""
    description = json.loads(stored_run.description)
    partition = decode_partition(stored_run.arrays, image.shape, bool(description["connected"]))
    # An unset parameter may be one that a placeholder added.
    parameters = {name: value for name, value in description["parameters"].items() if value is not None}
    recipe = _parse_recipe(description["recipe"], parameters, partition)
    params = recipe.method.resolve_params(parameters, image.area)
    if recipe.method.revised_defaults:
        # The recipe must describe the stored labels, so values of former defaults become overrides.
        default_values = asdict(recipe.resolve_params(image))
        recipe = recipe.replace_values(
            {name: value for name, value in asdict(params).items() if value != default_values[name]}
        )
    if (unfiltered_count := description.get("unfiltered_count")) is not None:
        partition = replace(partition, unfiltered_count=int(_COUNT.parse("unfiltered_count", unfiltered_count)))
    chosen_values = {
        name: value if isinstance(value, str) else _CHOSEN_NUMBER.parse(name, value)
        for name, value in description.get("chosen_values", {}).items()
        if name in recipe.method.parameters
    }
    partition = replace(partition, chosen_values=chosen_values)
    height, width = (int(_COUNT.parse("working_shape", length)) for length in description["working_shape"])
    seconds = _SECONDS.parse("seconds", description["seconds"])
    component_count = description.get("pieces")
    component_count = None if component_count is None else int(_COUNT.parse("pieces", component_count))
    result = Segmentation(image, partition, recipe.method, params, (height, width), seconds)
    if recipe.steps:
        class_names = description.get("class_names")
        if (
            class_names is not None
            and len(class_names := tuple(map(normalize_class_name, class_names))) != partition.count
        ):
            raise ValueError("it needs one class for each region")
        result = replace(result, has_steps=True, class_names=class_names)
    result = result.replace_params(params)
    if result.tree is None and result.count < partition.base_count:
        raise ValueError("its merge tree is missing")
    return recipe, result, component_count


def _parse_recipe(recipe_data: dict[str, Any], parameters: dict[str, Any], partition: Partition) -> Recipe:
    """Return the stored recipe, with a placeholder method if its plug-in is missing, broken or incompatible."""
    if (method_name := get_plugin_method_name(recipe_data)) is None:
        return Recipe.from_data(recipe_data)
    has_tree = partition.tree is not None
    with suppress(ParameterError):
        recipe = Recipe.from_data(recipe_data)
        recipe.method.validate_overrides(parameters)
        if recipe.method.builds_tree == has_tree or (not has_tree and (partition.base_count <= 1 or recipe.steps)):
            return recipe
    overrides = get_stored_overrides(recipe_data)
    placeholder = create_placeholder_method(method_name, overrides | parameters, has_tree)
    return Recipe(method_name, overrides, placeholder, recipe_data.get("steps", ()))
