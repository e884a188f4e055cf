"""Pinned runs of an image whose file an earlier version decoded to other pixels."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import tifffile

from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_image
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.pinned_runs import restore_pinned_runs, save_pinned_run
from segstudio.services.project.project import Project
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run


def test_pinned_run_is_restored_when_unchanged_file_decodes_to_other_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4000, (20, 30), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="miniswhite")
    image = read_image(tmp_path / "a.tif")
    inverted_image = replace(image, pixels=~pixels)
    context = RunContext()
    pyramid = DisplayPyramid(image, context)
    run = Run.from_recipe(inverted_image, pyramid, Recipe("watershed"), None, context)
    run.is_pinned = True
    with closing(Project.from_path(tmp_path)) as project:
        with project.open_transaction("Add image") as transaction:
            get_or_add_image_record(transaction, inverted_image)
        save_pinned_run(project, run)
        [restored_run] = restore_pinned_runs(project, image, pyramid, context)
    assert np.array_equal(restored_run.result.labels, run.result.labels)
