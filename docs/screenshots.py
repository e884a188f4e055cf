"""Regenerate the screenshots of the manual with `.venv/bin/python docs/screenshots.py`, on a display."""

import gc
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from PIL import ImageQt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from segstudio.core.records import ImageKey, ImageStatus
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.engine.suggestion.models import SUGGESTION_MODELS
from segstudio.gui.lessons.catalog import LESSONS
from segstudio.gui.shell.main_window import MainWindow
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.io.images.sample_images import SAMPLE_FILES, get_sample_path
from segstudio.services.project.class_edits import add_class
from segstudio.services.runs.presets import create_all_method_recipes
from segstudio.services.runs.recipe import Recipe

IMAGE_DIRECTORY = Path(__file__).parent / "images"


class ScreenshotDriver:
    """Opens a main window with the dark theme, arranges its panes and saves screenshots of it."""

    def __init__(self):
        self.window = MainWindow()
        self.state = self.window.state
        self.window.theme_controller.set_theme("dark")
        self.window.resize(1440, 800)
        self.window.show()

    def wait_until_idle(self):
        """Process events until the window is idle."""
        QApplication.processEvents()
        while not self.window.is_idle:
            time.sleep(0.01)
            QApplication.processEvents()

    def show_sample(self, sample, *recipes, active_index=0, selected_point=None):
        """Open `sample` with one pane per recipe in `recipes`.

        Select the region at `selected_point` (x, y), if it is given.
        """
        state = self.state
        self.window.open_controller.open_sample(sample)
        state.comparison.arrange_panes(lambda _: recipes)
        state.view_state.update_style(view=ViewMode.OUTLINES)
        state.comparison.activate_pane(state.comparison.panes[active_index])
        self.wait_until_idle()
        if selected_point:
            state.comparison.select_region_at(state.comparison.active_pane, *selected_point, is_additive=False)

    def save_screenshot(self, name):
        """Save the window as docs/images/`name`.webp."""
        self.wait_until_idle()
        QTest.qWait(500)  # Thumbnails and plots follow edits after a delay.
        self.wait_until_idle()
        ImageQt.fromqpixmap(self.window.grab()).convert("RGB").save(IMAGE_DIRECTORY / f"{name}.webp", quality=92)

    def label_object(self, class_name, point, *added_points):
        """Add the class `class_name`, and label one object with Smart select clicks at `point` and `added_points`."""
        workspace = self.window.workspace
        new_class = workspace.project_controller.apply_edit("", partial(add_class, name=class_name))
        workspace.editor.select_class(new_class.id)
        for index, position in enumerate((point, *added_points)):
            workspace.canvas.view.tool.handle_press(position, is_removing=False, is_adding=index > 0)
            workspace.canvas.view.tool.handle_release()
            self.wait_until_idle()
        workspace.canvas.view.tool.finish_object()


def capture_compare_workspace(driver):
    """Save compare.webp, which shows four methods with one region selected."""
    recipes = map(Recipe, ("slic", "gestalt", "felzenszwalb", "meanshift"))
    driver.show_sample("Coffee", *recipes, active_index=1, selected_point=(290, 150))
    driver.save_screenshot("compare")


def capture_scores(driver):
    """Save scores.webp, which shows four methods against the ground truth of a generated sample."""
    driver.show_sample("Ambiguous scene", *create_all_method_recipes(Recipe())[:4])
    driver.state.view_state.update_style(view=ViewMode.ERRORS)  # This view requires the loaded ground truth.
    driver.save_screenshot("scores")


def capture_count(driver):
    """Save count.webp, which shows counted nuclei and the Measurements panel."""
    driver.window.action_registry["view.reset_layout"].trigger()
    driver.show_sample("Fluorescence nuclei", Recipe())
    driver.window.action_registry["segment.count"].trigger()
    driver.save_screenshot("count")


def open_sample_directory(driver, directory, file_name):
    """Copy the photographs into the new `directory`, and open `file_name` there with Smart select."""
    directory.mkdir()
    for name in SAMPLE_FILES:
        shutil.copy(get_sample_path(name), directory)
    driver.window.open_controller.open_path(directory)
    driver.wait_until_idle()
    driver.window.workspace.use_tool("cutout")
    driver.window.workspace.navigator.go_to_image(ImageKey(file_name))
    driver.wait_until_idle()


def capture_annotate_workspace(driver, directory):
    """Label three objects in a copy of the samples in `directory`, and save annotate.webp."""
    open_sample_directory(driver, directory, "coffee.png")
    driver.label_object("spoon", (365, 290), (410, 85))
    driver.label_object("saucer", (130, 220))
    driver.label_object("cup", (290, 220), (290, 50), (290, 150), (220, 270))
    driver.window.workspace.editor.set_image_status(ImageStatus.DONE)
    driver.save_screenshot("annotate")


def capture_suggestions(driver, directory):
    """Label one coin in a copy of the samples in `directory`, find the others, and save suggest.webp."""
    open_sample_directory(driver, directory, "coins.png")
    driver.label_object("coin", (155, 51))
    driver.window.action_registry["suggestion.find_similar"].trigger()
    driver.save_screenshot("suggest")
    driver.window.workspace.show_workspace(WorkspaceMode.COMPARE)


def capture_lesson(driver):
    """Save lesson.webp, which shows a step of a lesson with a page of the Explain panel."""
    driver.window.lesson_actions.start_lesson(LESSONS["cuts"])
    driver.wait_until_idle()
    player, user_window = driver.window.lesson_actions.player, driver.window
    player.show_adjacent_step(2)
    driver.window = player.bar.window()
    driver.window.resize(user_window.size())
    driver.save_screenshot("lesson")
    driver.window = user_window


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["SEGSTUDIO_SETTINGS"] = temporary_directory
        for model in SUGGESTION_MODELS:
            download_model_if_needed(model, None)
        app = QApplication([])
        gc.disable()  # The application also disables automatic garbage collection.
        driver = ScreenshotDriver()
        capture_compare_workspace(driver)
        capture_scores(driver)
        capture_annotate_workspace(driver, Path(temporary_directory, "kitchen"))
        capture_suggestions(driver, Path(temporary_directory, "coins"))
        capture_count(driver)
        capture_lesson(driver)
        driver.window.close()
