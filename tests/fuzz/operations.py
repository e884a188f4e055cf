"""The operations that tests/fuzz/interruptions.py interrupts. Models are replaced by those of the tests."""

import random
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

import segstudio
from segstudio.__main__ import main
from segstudio.engine.pretrained.download import download_model
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.io.annotations.registry import read_annotations
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.prediction.apply_predictions import BatchPrediction
from segstudio.services.prediction.training_data import TrainingSetBuilder
from segstudio.services.slide.slide_count import find_slide_count
from tests.fake_suggester import install_fake_engine
from tests.fake_tracker import create_frames, create_square, install_fake_tracker, write_stack
from tests.fuzz.interruptions import Operation
from tests.hub_server import install_hub_server, use_empty_hub_cache
from tests.services.exchange.helpers import read_directory_files
from tests.slide_files import lower_slide_thresholds, write_slide

_FRAME_COUNT = 3
_NOISE_MASK = np.random.default_rng(0).random(create_square(0).shape) < 0.3
"""It is stored in several pages."""


def _build_project(directory, monkeypatch):
    """Create a stack whose first plane has two objects, and replace the suggester and the tracker."""
    install_fake_engine(monkeypatch)
    install_fake_tracker(monkeypatch)
    monkeypatch.setattr("segstudio.engine.prediction.region_embeddings.can_compute_embeddings", lambda: False)
    (directory / "photos").mkdir()
    write_stack(directory / "photos/a.tif", create_frames(_FRAME_COUNT))
    with segstudio.open_project(directory / "photos") as project:
        project.add_object("a.tif", create_square(0), "square")
        project.add_object("a.tif", create_square(9), "gap")


def _read_project(directory, plane_count=_FRAME_COUNT):
    with segstudio.open_project(directory / "photos") as project:
        return {
            (name, plane): [
                [(item.class_name, item.mask.tobytes()) for item in list_items(name, plane)]
                for list_items in (project.objects, project.get_suggestions)
            ]
            for name in project.images
            for plane in range(plane_count)
        }


def _create_project_operation(edit, is_atomic):
    def run_edit(directory):
        with segstudio.open_project(directory / "photos") as project:
            edit(project)

    return Operation(_build_project, run_edit, _read_project, is_atomic)


def _add_objects(project):
    for plane in range(1, _FRAME_COUNT):
        if not project.objects("a.tif", plane):
            project.add_object("a.tif", _NOISE_MASK, "noise", plane)


def _predict_areas(api_project):
    project = api_project._project
    batch = BatchPrediction.from_paths(TrainingSetBuilder(project), ["a.tif"], None)
    batch.compute_predictions(None, RunContext())
    with project.open_transaction("Fill") as transaction:
        batch.apply_changes(transaction)
    project.raise_if_write_failed()


def _build_old_project(directory, _):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/project-1", directory / "photos")


def _edit_old_project(directory):
    with segstudio.open_project(directory / "photos") as project:
        if "new" not in project.classes:
            project.add_object("shapes.png", _NOISE_MASK[:48, :64], "new")


def _read_output(directory):
    """Return the visible files in `out`. A replaced result is kept under another name, which is left out."""
    files = read_directory_files(directory / "out")
    return {name: content for name, content in files.items() if name[0] != "." and "previous" not in name}


def _export_project(format, directory):
    with segstudio.open_project(directory / "photos") as project:
        project.export(format, directory / "out", copy_images=True)


def _build_outdated_export(directory, monkeypatch):
    _build_project(directory, monkeypatch)
    with segstudio.open_project(directory / "photos") as project:
        _add_objects(project)
        project.export("yolo", directory / "out", copy_images=True)
        for plane in range(_FRAME_COUNT):
            project.add_object("a.tif", create_square(plane, 1), "square", plane)


def _read_export(directory):
    read_annotations(directory / "out", "yolo")
    return _read_output(directory)


def _count_slide(directory, class_name="new"):
    segstudio.count_slide(directory / "slide.tif", directory / "out", "watershed", class_name=class_name, jobs=1)


def _build_slide_count(directory, monkeypatch):
    lower_slide_thresholds(monkeypatch)
    write_slide(directory / "slide.tif", np.tile(create_frames(1)[0], (3, 4)))
    _count_slide(directory, "old")


def _read_slide_count(directory):
    """Return the counts and the files, of which a TIFF's identifier and an archive's times vary."""
    slide_count = find_slide_count(directory / "out", open_plane(directory / "slide.tif", 0))
    sizes = {name: len(content) for name, content in _read_output(directory).items() if name.endswith((".npz", ".tif"))}
    return _read_output(directory) | sizes | {slide_count.files[-1]: slide_count.class_counts}


def _write_figure(directory, method="kmeans"):
    image_path, figure_path = str(directory / "photos/a.tif"), str(directory / "out/a.svg")
    if main(["compare", image_path, "--methods", method, "--out", figure_path]):
        raise segstudio.ExportError(sys.stderr.getvalue())


def _build_figure(directory, monkeypatch):
    _build_project(directory, monkeypatch)
    _write_figure(directory, "felzenszwalb")


def _read_figure(directory):
    """Return whether the figure is complete, and whether it is the new one. Its caption has a duration."""
    content = _read_output(directory).get("a.svg", b"")
    return {"a.svg": (content.rstrip().endswith(b"</svg>"), b"Felzenszwalb" in content)}


def _build_hub(directory, monkeypatch):
    use_empty_hub_cache(monkeypatch, directory)
    install_hub_server(monkeypatch, random.Random(0).randbytes(20_000))


def _read_model(_):
    directory = SAM_MODEL.find_verified_directory(RunContext())
    return read_directory_files(directory) if directory else {}


OPERATIONS = {
    "edit": _create_project_operation(_add_objects, False),
    "migration": Operation(_build_old_project, _edit_old_project, partial(_read_project, plane_count=1)),
    "prediction": _create_project_operation(_predict_areas, True),
    "suggestion": _create_project_operation(lambda project: project.suggest_objects("a.tif"), False),
    "propagation": _create_project_operation(lambda project: project.propagate_objects("a.tif"), False),
    "new export": Operation(_build_project, partial(_export_project, "coco"), _read_output),
    "replaced export": Operation(_build_outdated_export, partial(_export_project, "yolo"), _read_export),
    "slide count": Operation(_build_slide_count, _count_slide, _read_slide_count),
    "figure": Operation(_build_figure, _write_figure, _read_figure),
    "download": Operation(_build_hub, lambda _: download_model(SAM_MODEL, RunContext()), _read_model),
}
