"""Invariants that must hold after any sequence of user actions, and resource counts for leak detection."""

import gc
from contextlib import closing
from weakref import WeakKeyDictionary

import numpy as np
import psutil
from PySide6.QtWidgets import QApplication

from segstudio.core.image import Image
from segstudio.core.process_setup import release_freed_memory
from segstudio.engine.prediction.region_features import get_region_features
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.shell.main_window import MainWindow
from segstudio.services.project.attribute_index import AttributeIndex, create_attribute_job
from segstudio.services.project.file_summaries import FileSummaryIndex
from segstudio.services.project.project import Project
from segstudio.services.project.protection import is_protected
from segstudio.services.runs.run import Run
from segstudio.services.suggestion.edits import list_pending_suggestions


class InvariantChecker:
    """Asserts that the state of `window` is consistent."""

    def __init__(self, window):
        self._state, self._workspace = window.state, window.workspace
        self._measurements_panel, self._row_source = window.measurements_panel, window.measurements_controller.source
        self._review_workspace = window.review_workspace
        self._verified_hashes = WeakKeyDictionary()
        self._image_identity = (image := window.state.image_state.image) and (
            image.path,
            image.plane,
            image.content_hash,
        )

    def check_after_action(self):
        """Assert that all displayed data (runs, truth, pyramid, prediction, objects) belongs to the current image."""
        state, workspace, image = self._state, self._workspace, self._state.image_state.image
        controller = workspace.project_controller
        content_hash = image and image.content_hash
        for run in {*state.comparison.data.runs, *state.comparison.data.displayed_runs}:
            assert run.result.image.content_hash == content_hash, "a run belongs to another image"
        if truth := state.comparison.truth:
            assert truth.image.content_hash == content_hash, "the ground truth belongs to another image"
        assert (state.image_state.pyramid is None) == (image is None), "only one of pyramid and image is set"
        if self._mark_if_unverified(pyramid := state.image_state.pyramid):
            expected = compute_display_colours(image, RunContext(), pyramid.display)
            assert np.array_equal(pyramid.colours, expected), "the pyramid belongs to another image"
        if self._mark_if_unverified(
            region_features := workspace.prediction_controller.prediction
            and workspace.prediction_controller.prediction.regions
        ):
            expected = get_region_features(image, RunContext())
            assert np.array_equal(region_features.features, expected.features), (
                "the prediction belongs to another image"
            )
        if objects := controller.annotation.objects:
            assert controller.project.image_directory / controller.image_record.path == image.path, (
                "the objects belong to another file"
            )
            assert (controller.image_record.pixel_hash, controller.image_record.plane) == (
                state.image_state.plane.content_hash,
                image.plane,
            ), f"{controller.image_record} is not of the plane with the hash {state.image_state.plane.content_hash}"
            assert {record.image_record_id for record in objects} == {controller.image_record.id}, (
                "the objects belong to another image record"
            )
        assert workspace.editor.selected_ids <= {record.id for record in objects}, "a selected object does not exist"
        for record in workspace.suggestions.pending_records:
            assert record in controller.project.list_suggestions(controller.image_record), "a suggestion is stale"
        editable_objects = [record for record in objects if not is_protected(record, controller.project.classes)]
        assert list(workspace.editor.editable_annotation.objects) == editable_objects, "the editable objects are stale"
        if preview := workspace.hover_preview.preview:
            pixel = workspace.hover_preview.pixel
            assert workspace.editor.is_smart_select_active, "a hover preview survived a tool change"
            assert preview.mask.contains_pixel(*pixel), "the hover preview is not under the pointer"
            assert not controller.annotation.find_objects_at(*pixel), "a hover preview is shown over an object"
        for x, y in state.comparison.selection.tolist():
            assert 0 <= x < image.width, f"selected x={x} is outside the image"
            assert 0 <= y < image.height, f"selected y={y} is outside the image"

    def check_after_image_change(self):
        """Assert, when `image_changed` is emitted, that no prompt, stroke or selection of another image remains."""
        assert not self._workspace.cutout_controller.prompts, "cutout prompts survived an image change"
        assert not self._workspace.hover_preview.preview, "a hover preview survived an image change"
        assert not self._workspace.canvas.view.tool.stroke_points, "a stroke survived an image change"
        image, previous_identity = self._state.image_state.image, self._image_identity
        self._image_identity = image and (image.path, image.plane, image.content_hash)
        assert self._image_identity == previous_identity or not len(self._state.comparison.selection), (
            "the selection survived an image change"
        )

    def check_when_idle(self):
        """Assert that the panes, pyramid, filmstrip and project file are up to date while the window is idle."""
        self._check_review_index()
        state, controller, navigator = self._state, self._workspace.project_controller, self._workspace.navigator
        for pane in (
            state.comparison.visible_panes
            if state.image_state.image and not state.image_state.is_awaiting_region
            else ()
        ):
            assert pane.is_current or pane.error_message, "a pane has neither a current run nor an error"
        assert not state.image_state.pyramid or state.image_state.pyramid.display == state.image_state.display, (
            "the pyramid has stale display settings"
        )
        assert not controller.image_key or navigator.target_key == controller.image_key, (
            "the filmstrip does not select the displayed image"
        )
        if controller.project and not controller.error_message:
            self._check_filtered_paths()
        if self._measurements_panel.isVisible():
            self._check_measured_rows()
        if (project := controller.project) and project.has_file:
            assert not project.pending_change_count, "the project has unsaved changes"
            with closing(Project.from_path(project.file_path)) as stored_project:
                assert _read_contents(stored_project) == _read_contents(project), (
                    "the project file differs from the project in memory"
                )

    def _check_filtered_paths(self):
        """Assert that the incrementally updated summaries and filter result equal those computed afresh."""
        navigator, project = self._workspace.navigator, self._workspace.project_controller.project
        summary_index, attribute_index = FileSummaryIndex(project), AttributeIndex()
        summary_index.update_summaries()
        summaries = summary_index.summaries
        assert navigator.summaries == summaries, "the filmstrip has stale statuses or counts"
        attribute_index.update_files(create_attribute_job(project, summaries)(RunContext()))
        expected = navigator.image_filter.select_paths(navigator.listing.paths, project, summaries, attribute_index)
        assert self._workspace.filmstrip.view.image_model.paths == expected, "the filmstrip has a stale filter result"

    def _check_measured_rows(self):
        """Assert that the Measurements panel lists the active run's regions, or the current objects."""
        source, controller, pane = (
            self._row_source,
            self._workspace.project_controller,
            self._state.comparison.active_pane,
        )
        rows = source.rows
        if source.shows_regions:
            has_error = pane.error_message or source.error_message
            is_run_shown = not (has_error or self._state.view_state.find_count_overlay(pane.recipe))
            assert rows.run is (pane.run if is_run_shown else None), "the measured regions belong to another run"
        elif controller.project and not (source.error_message or controller.error_message):
            project = controller.project
            image_records = project.image_records.values() if source.is_whole_project else [controller.image_record]
            expected = {
                (record.id, record.mask.area, project.classes[record.class_id].name)
                for image_record in image_records
                for record in project.get_foreground_annotation(image_record).objects
            }
            columns = (rows.table.get(name, ()) for name in ("id", "area", "class"))
            assert set(zip(*columns, strict=True)) == expected, "the measured objects differ from the project's"

    def _check_review_index(self):
        """Assert that Review, if it is shown, lists the project's current objects and suggestions, or an error."""
        project = self._workspace.project_controller.project
        if project and self._review_workspace.isVisible():
            page = self._review_workspace.page
            if page.controller.error_message or page.suggestion_controller.error_message:
                return
            table = page.controller.listing.table
            assert set(zip(table["id"], table.get("class_id", ()), table.get("area", ()), strict=True)) == {
                (record.id, record.class_id, record.mask.area)
                for image_record in project.image_records.values()
                for record in project.get_foreground_annotation(image_record).objects
            }, "Review lists outdated objects"
            table = page.suggestion_controller.listing.table
            assert set(zip(table["id"], table.get("class_id", ()), strict=True)) == {
                (record.id, record.class_id)
                for image_record in project.image_records.values()
                for record in list_pending_suggestions(project, image_record)
            }, "Review lists outdated suggestions"

    def _mark_if_unverified(self, derived_data):
        """Mark `derived_data` as verified for the current image, and return whether it exists and was unmarked.

        The expected value is therefore recomputed only once per image.
        """
        if derived_data is None or self._verified_hashes.get(derived_data) == (
            content_hash := self._state.image_state.image.content_hash
        ):
            return False
        self._verified_hashes[derived_data] = content_hash
        return True


def _read_contents(project):
    objects = {image_key: project.get_annotation_by_key(image_key).objects for image_key in project.image_records}
    return project.classes, project.image_records, objects, +project.object_counts, +project.class_areas


def count_descendants(parent):
    """Return the number of QObjects under `parent`. `findChildren` would keep a Python wrapper of each alive."""
    return sum(1 + count_descendants(child) for child in parent.children())


def measure_resource_usage(window):
    """Return the resident memory in and outside the bounded caches, and the counts of threads and live objects."""
    gc.collect()
    release_freed_memory()
    live_objects = gc.get_objects()
    cached_bytes = sum(instance.byte_count for instance in live_objects if type(instance) is WorkCache)
    return {
        "cached MiB": round(cached_bytes / 2**20),
        "other MiB": round((psutil.Process().memory_info().rss - cached_bytes) / 2**20),
        "threads": psutil.Process().num_threads(),
        "widgets": len(QApplication.allWidgets()),
        "QObjects": count_descendants(window),
        **{
            f"{tracked_type.__name__}s": sum(type(instance) is tracked_type for instance in live_objects)
            for tracked_type in (MainWindow, Project, Image, Run)
        },
        "Python objects": len(live_objects),
    }
