"""Pinned runs of the feature `motion` depend on the next frame."""

import cv2

from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_image
from segstudio.services.compare.comparison import Comparison
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project.pinned_runs import save_pinned_run
from segstudio.services.project.project import Project
from segstudio.services.runs.recipe import Recipe
from tests.moving_images import create_frames, write_frames

RECIPES = [Recipe("kmeans", {"features": features}) for features in ("lab", "motion")]


def test_motion_runs_are_dropped_after_next_frame_changes(tmp_path):
    paths, context, project = write_frames(tmp_path), RunContext(), Project(tmp_path, None)

    def load_image():
        return LoadedImage.from_image(read_image(paths[0]), project, context)

    comparison, loaded_image = Comparison(RECIPES), load_image()
    comparison.set_image(loaded_image.image, loaded_image.precompute_runs(RECIPES, context).runs)
    for run in comparison.runs:
        run.name = "Retained"
    for run in loaded_image.precompute_runs(RECIPES, context).runs:
        run.is_pinned = True
        save_pinned_run(project, run)
    comparison.set_image(load_image().image)
    assert [run.recipe for run in load_image().runs] == [run.recipe for run in comparison.runs] == RECIPES
    cv2.imwrite(str(paths[1]), create_frames(-3)[1])
    comparison.set_image(load_image().image)
    assert [run.recipe for run in load_image().runs] == [run.recipe for run in comparison.runs] == RECIPES[:1]
    project.close()
