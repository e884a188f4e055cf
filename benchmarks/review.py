"""Review: how many planted mistakes it finds on COCO, and its CPU time at 10,000 images and 100,000 records."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import segstudio
from benchmarks.data import DATA_DIRECTORY
from benchmarks.window import WindowHarness
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.rasterize import rasterize_geometry
from segstudio.core.records import ImageKey, ObjectRecord, SuggestionRecord
from segstudio.engine.masks.boxes import create_box_mask, get_full_box
from segstudio.engine.masks.morphology import dilate_or_erode_mask
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.io.images.reader import read_file_stamp
from segstudio.services.project.project import Project
from segstudio.services.review.listing import ListingQuery, SortKey, SortSource, SuggestionGroup, create_listing
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.object_index import EMPTY_INDEX, ProjectSnapshot, update_object_index
from segstudio.services.suggestion.edits import replace_suggestions

_PLANTED_COUNT = 100
_IMAGE_COUNT, _OBJECTS_PER_IMAGE = 10_000, 10


def import_coco(directory):
    """Copy the COCO sample into `directory`, import its annotations, and return the project."""
    shutil.copytree(DATA_DIRECTORY / "coco" / "images", directory, copy_function=shutil.copyfile)
    directory.chmod(0o755)
    with segstudio.open_project(directory) as project:
        project.import_annotations(DATA_DIRECTORY / "coco" / "instances.json")
    return Project.from_path(directory)


def _list_mistakes(project):
    """Return the set of listed object ids for each kind of mistake."""
    snapshot = ProjectSnapshot.from_project(project)
    index = update_object_index(EMPTY_INDEX, snapshot, RunContext())
    return {
        kind: set(create_listing(index, EMPTY_INDEX, snapshot, ListingQuery(kind)).ids.tolist()) for kind in Mistake
    }


def _shift_mask(mask, dx, dy, shape):
    return Mask(mask.span_bounds + abs(dy) * ROW_STRIDE + abs(dx)) & create_box_mask(get_full_box(shape))


def _create_square(random, shape, within=None):
    """Return a square of 1 to 16 pixels: anywhere in an image of `shape`, or at a random pixel of `within`."""
    side = int(random.integers(1, 5))
    y, x = random.choice(np.argwhere(within.to_array(get_full_box(shape)))) if within else random.integers(shape)
    return create_box_mask((x, y, x + side, y + side)) & create_box_mask(get_full_box(shape))


def _plant_mistake(name, record, shape, other_class_id, random):
    """Return `record` with the mistake `name`. An id of 0 makes it an additional object."""
    mask, copy = record.mask, record._replace(id=0)
    match name:
        case "exact copy":
            return copy
        case "copy, shifted 1-3 px":
            return copy.replace_mask(_shift_mask(mask, *random.integers(1, 4, 2), shape))
        case "copy in another class":
            return copy._replace(class_id=other_class_id)
        case "upper half as an object":
            return copy.replace_mask(Mask(mask.span_bounds[: len(mask.span_bounds) // 4 * 2]))
        case "stray 1-16 px":
            return record.replace_mask(mask | (_create_square(random, shape) - mask))
        case "pinhole 1-16 px":
            return record.replace_mask(mask - _create_square(random, shape, dilate_or_erode_mask(mask, -5, shape)))
        case "vertex moved anywhere":
            vertices, *other_rings = map(list, record.geometry.rings)
            vertices[random.integers(len(vertices))] = tuple((random.random(2) * shape[::-1]).tolist())
            geometry = record.geometry._replace(rings=tuple(map(tuple, (vertices, *other_rings))))
            return record._replace(mask=rasterize_geometry(geometry, shape), geometry=geometry)
    return copy.replace_mask(_create_square(random, shape))


def _benchmark_mistakes(project):
    objects = [record for image in project.image_records.values() for record in project.get_annotation(image).objects]
    clean_ids = _list_mistakes(project)
    print(f"Listed among {len(objects)} unmodified objects:", {str(kind): len(ids) for kind, ids in clean_ids.items()})
    listed_ids = set().union(*clean_ids.values())
    objects = [record for record in objects if record.id not in listed_ids and not record.attributes]
    thick_objects = [record for record in objects if dilate_or_erode_mask(record.mask, -5, (10**6, 10**6))]
    random = np.random.default_rng(0)
    for name, kinds in {
        "exact copy": [Mistake.DUPLICATE],
        "copy, shifted 1-3 px": [Mistake.DUPLICATE, Mistake.OVERLAP],
        "copy in another class": [Mistake.OVERLAP],
        "upper half as an object": [Mistake.DUPLICATE, Mistake.OVERLAP],
        "stray 1-16 px": [Mistake.SPECK],
        "pinhole 1-16 px": [Mistake.SPECK],
        "object of 1-16 px": [Mistake.TINY],
        "vertex moved anywhere": [Mistake.STRAY_VERTEX],
    }.items():
        planted_ids = set()
        with project.open_transaction(name) as transaction:
            candidates = thick_objects if name.startswith("pinhole") else objects
            for record in (candidates[index] for index in random.permutation(len(candidates))[:_PLANTED_COUNT]):
                shape = project.image_records_by_id[record.image_record_id].shape
                other_class_id = next(class_id for class_id in project.classes if class_id != record.class_id)
                planted = _plant_mistake(name, record, shape, other_class_id, random)
                transaction.stage_change(
                    record if planted.id else None, planted := planted._replace(id=planted.id or project.allocate_id())
                )
                planted_ids.add(planted.id)
        found_ids = _list_mistakes(project)
        found_count = len(planted_ids & set().union(*(found_ids[kind] for kind in kinds)))
        print(f"{name:<32}{found_count:>4} of {_PLANTED_COUNT} found under {' or '.join(kinds)}")
        project.undo()


def create_large_project(source, directory, has_suggestions=False):
    """Fill `directory` with links to the images of the project `source`, each with some of its masks, shifted.

    With `has_suggestions`, the masks are suggestions with random scores instead of objects.
    """
    directory.mkdir()
    random = np.random.default_rng(0)
    project = Project.from_path(directory)
    templates = []
    for image_record in source.image_records.values():
        if objects := source.get_annotation(image_record).objects:
            records = [objects[index % len(objects)] for index in range(_OBJECTS_PER_IMAGE)]
            masks = [
                _shift_mask(record.mask, 40 * (index // len(objects)), 0, image_record.shape) or record.mask
                for index, record in enumerate(records)
            ]
            templates.append((image_record, records, masks))
    with project.open_transaction("Create") as transaction:
        class_ids = {class_id: project.allocate_id() for class_id in source.classes}
        for object_class in source.classes.values():
            transaction.stage_change(None, object_class._replace(id=class_ids[object_class.id]))
        for index in range(_IMAGE_COUNT):
            template, records, masks = templates[index % len(templates)]
            (path := directory / f"{index:05}.jpg").hardlink_to(source.image_directory / template.path)
            image_record = template._replace(
                id=project.allocate_id(), path=path.name, modification_time=read_file_stamp(path)[1]
            )
            transaction.stage_change(None, image_record)
            for record, mask in zip(records, masks, strict=True):
                fields = project.allocate_id(), image_record.id, class_ids[record.class_id], mask
                transaction.stage_change(
                    None, SuggestionRecord(*fields, random.random()) if has_suggestions else ObjectRecord(*fields)
                )
    project.close()


def _measure_cpu_time(harness, name, action, frame_count=1, is_finished=None):
    """Print the CPU time of `frame_count` calls of `action(frame)` and the jobs that they start."""
    window, start_time, durations = harness.window, time.process_time(), []
    is_finished = is_finished or (lambda: window.is_idle and not harness.state.jobs.active_jobs)
    idle_count = 0
    while len(durations) < frame_count or idle_count < 2:  # The second pass paints the result.
        thread_start_time = time.thread_time()
        if len(durations) < frame_count:
            action(len(durations))
        harness.app.processEvents()
        durations.append(1000 * (time.thread_time() - thread_start_time))
        idle_count = idle_count + 1 if is_finished() else 0
        time.sleep(0.004)
    median_text = f"{np.median(durations[:frame_count]):.1f}" if frame_count > 1 else ""
    print(f"{name:<40}{time.process_time() - start_time:>12.2f}{median_text:>16}{max(durations):>16.1f}", flush=True)


def _open_project(harness, directory):
    """Open `directory` at its first image, and print the header of the table of times."""
    window, workspace = harness.window, harness.window.workspace
    window.resize(1280, 720)
    window.open_controller.open_path(directory)
    harness.wait_until_idle()
    workspace.navigator.go_to_image(ImageKey("00000.jpg"))
    harness.wait_until_idle()
    print(f"{'':<40}{'total CPU s':>12}{'median frame ms':>16}{'worst stall ms':>16}")


def benchmark_window(directory):
    _open_project(harness := WindowHarness(), directory)
    window, workspace = harness.window, harness.window.workspace
    review = window.review_workspace
    _measure_cpu_time(
        harness,
        "open, to the first crop",
        lambda _: workspace.show_workspace(WorkspaceMode.REVIEW),
        is_finished=lambda: len(ids := review.page.grid.ids) and review.page.loader.get_crop(ids[0]),
    )
    page, random = review.page, np.random.default_rng(0)
    grid, scroll_bar, update_query = page.grid, page.grid.verticalScrollBar(), page.controller.update_query
    _measure_cpu_time(harness, "read the remaining objects", lambda _: None)

    def edit_objects(object_count, command):
        grid.set_selection(np.arange(len(grid.ids)) < object_count)
        command()

    def reclass_objects():
        page.commands.set_selection_class(workspace.project_controller.project.ordered_classes[-1].id)

    for name, action, frame_count in (
        ("scroll 40 px a frame", lambda frame: scroll_bar.setValue(40 * frame), 120),
        ("drag the scroll bar", lambda _: scroll_bar.setValue(int(random.integers(scroll_bar.maximum()))), 60),
        ("sort by area", lambda _: update_query(sort_key=SortKey(SortSource.SHAPE, "area")), 1),
        ("select all", lambda _: grid.select_all(), 1),
        ("reverse the order", lambda _: update_query(is_descending=True), 1),
        ("delete 1 object", lambda _: edit_objects(1, page.commands.delete_selection), 1),
        ("delete 1 more object", lambda _: edit_objects(1, page.commands.delete_selection), 1),
        ("reclass 30 objects", lambda _: edit_objects(30, reclass_objects), 1),
        ("undo", lambda _: workspace.undo(), 1),
        ("reclass 2,000 objects", lambda _: edit_objects(2000, reclass_objects), 1),
        ("undo", lambda _: workspace.undo(), 1),
    ):
        _measure_cpu_time(harness, name, action, frame_count)
    window.close()


def benchmark_suggestions(directory):
    _open_project(harness := WindowHarness(), directory)
    workspace = harness.window.workspace
    _measure_cpu_time(
        harness, "open, and read the suggestions", lambda _: workspace.show_workspace(WorkspaceMode.REVIEW)
    )
    page, project = harness.window.review_workspace.page, workspace.project_controller.project
    grid, commands, image_records = page.grid, page.suggestion_commands, list(project.image_records.values())

    def replace_image_suggestions(frame):
        records = project.list_suggestions(image_records[frame])
        with project.open_transaction(None) as transaction:
            replace_suggestions(transaction, image_records[frame], records, "benchmark")
        workspace.project_controller.save_project()

    def accept_cells(cell_count):
        grid.set_selection(np.arange(len(grid.ids)) < cell_count)
        commands.accept_selection()

    for name, action, frame_count in (
        ("list the suggestions", lambda _: page.controller.select_group(SuggestionGroup()), 1),
        ("scroll 40 px a frame", lambda frame: grid.verticalScrollBar().setValue(40 * frame), 60),
        ("store an image's suggestions", replace_image_suggestions, 20),
        ("accept 1 suggestion", lambda _: accept_cells(1), 20),
        ("accept the page", lambda _: commands.accept_page(), 1),
        ("accept 2,000 suggestions", lambda _: accept_cells(2000), 1),
        ("undo", lambda _: workspace.undo(), 1),
    ):
        _measure_cpu_time(harness, name, action, frame_count)
    harness.window.close()


def run_benchmark():
    with tempfile.TemporaryDirectory() as parent_directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=parent_directory)
        project = import_coco(Path(parent_directory) / "coco")
        _benchmark_mistakes(project)
        create_large_project(project, Path(parent_directory) / "large")
        create_large_project(project, Path(parent_directory) / "suggested", has_suggestions=True)
        project.close()
        benchmark_window(Path(parent_directory) / "large")
        benchmark_suggestions(Path(parent_directory) / "suggested")
