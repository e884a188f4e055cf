"""The user actions that the monkey test chooses from, and their weights."""

import re

import numpy as np
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QColor, QGuiApplication
from PySide6.QtWidgets import QApplication, QColorDialog, QDialog, QFileDialog, QLineEdit, QMenu, QMessageBox
from shiboken6 import isValid

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.rasterize import rasterize_geometry
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.suggestion.types import Suggestion
from segstudio.gui.annotate.tools.pointer_tools import TOOLS
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.widgets.basic import convert_to_qimage
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.outline_edits import OutlineMode
from segstudio.services.review.listing import SuggestionGroup
from segstudio.services.suggestion.edits import replace_suggestions
from tests.driver import LEFT_BUTTON
from tests.monkey.coverage import EXCLUDED_ACTIONS
from tests.monkey.random_input import RandomInputDriver, iterate_controls, iterate_enabled_actions

_CANVAS_KEYS = "Return", "Shift+Return", "Esc", "Left", "Down", "Shift+Up", "1", "2", "3", "[", "]", ",", "V", "W", "Q"
_OBJECT_KEYS = "M", "G", "Shift+G", "F", "Shift+F", "Del", "Ctrl+N", "Ctrl+Shift+A", "Ctrl+Return"
_PANEL_KEYS = "Tab", "Tab", "Shift+Tab", "H", "Shift+H", "Shift+H", "Shift+L", "O", "Z", "Ctrl+]", "Ctrl+[", "/"
_REVIEW_KEYS = "Del", "1", "2", "F2", "Ctrl+Z", "Ctrl+Z", "Ctrl+Y", "Return", "Shift+F4", "Y", "Shift+Y", "Shift+R"
_PANE_KEYS = "Ctrl+T", "Ctrl+W", "Ctrl+W", "Ctrl+U", "F6", "Ctrl+R", "Ctrl+I", "F3"
_INTERRUPT_KEYS = "D", "A", "Esc", "Ctrl+Z", "F4", "B", "Ctrl+W", "Del", "Return", "Q"
_DIALOG_KEYS = "Ctrl+E", "Ctrl+E", "Ctrl+Shift+I", "Ctrl+Shift+B", "Ctrl+B", "Ctrl+G"


class MonkeyActions:
    """The actions of the monkey test. Each action method returns a short description for the log."""

    def __init__(self, app, random, root_directory, coverage):
        self._app = app
        self._coverage = coverage
        self._window = app.window
        self._random = random
        self._root_directory = root_directory
        self._input_driver = RandomInputDriver(app, random, root_directory)
        self._prepare_window(app.window)

    def choose_action(self):
        """Return an action method, chosen at random by weight.

        An open popup or modal dialog receives all input, as it does with a real mouse.
        """
        if QApplication.activePopupWidget():
            return self.handle_popup
        if QApplication.activeModalWidget():
            return self.handle_dialog
        is_annotating = self._app.state.view_state.is_annotating
        weights = {
            self.operate_canvas: 30 if is_annotating else 10,
            self.interrupt_gesture: 4,
            self.press_canvas_key: 6,
            self.select_tool: 8 if is_annotating else 0.5,
            self.draw_polygon: 2 * is_annotating,
            self.draw_outline: 4 * is_annotating,
            self.copy_and_paste_objects: 3 * is_annotating,
            self.use_cutout_tool: 4 * is_annotating,
            self.hover_and_cycle_proposals: 6 * is_annotating,
            self.edit_shapes: 5 * is_annotating,
            self.use_split_tool: 2 * is_annotating,
            self.paint_training_strokes: 2 * is_annotating,
            self.edit_objects: 6 * is_annotating,
            self.operate_side_panel: 6 * is_annotating,
            self.recompute_masks: 3 * is_annotating,
            self.trigger_prediction_action: 4 * is_annotating,
            self.use_suggestions: 6 * is_annotating,
            self.follow_objects: 4 * is_annotating,
            self.undo_or_redo: 7 if is_annotating else 0.5,
            self.switch_workspace: 5 if is_annotating else 1.5,
            self.review_objects: 60 if self._window.review_workspace.isVisible() else 2 * is_annotating,
            self.review_suggestions: 20 * self._window.review_workspace.isVisible(),
            self.change_display: 2,
            self.navigate_images: 6,
            self.filter_images: 2,
            self.use_thumbnail_menu: 2,
            self.open_random_path: 2.5,
            self.change_plane: 1,
            self.explore_slide: 8 if self._window.state.image_state.slide else 3,
            self.paste_image: 0.3,
            self.press_escape: 2,
            self.change_panes: 1 if is_annotating else 7,
            self.change_method: 3,
            self.operate_settings_panel: 8,
            self.operate_explain_panel: 20 if self._window.explain_panel.isVisible() else 4 * (not is_annotating),
            self.operate_measurements_panel: 16 if self._window.measurements_panel.isVisible() else 3,
            self.apply_range_step: 3,
            self.operate_any_control: 14,
            self.trigger_menu_bar_action: 8,
            self.trigger_registered_action: 12,
            self.operate_lesson: 40 * bool(self._window.lesson_actions.player),
            self.operate_playground: 30 if self._visible_playground else 0.5,
            self.operate_figure_dialog: 1,
            self.play_sequence: 2,
            self.count_slide: 4 * bool(self._window.state.image_state.slide),
            self.open_dialog: 2.5,
            self.handle_dialog: 15 * bool(self._visible_dialogs),
            self.resize_window: 0.3,
        }
        return self._random.choices(list(weights), list(weights.values()))[0]

    def close_popups_and_dialogs(self):
        """Close all popups and secondary windows, and reject all visible dialogs."""
        while popup := QApplication.activePopupWidget():
            popup.close()
        while dialogs := self._visible_dialogs:
            (QApplication.activeModalWidget() or dialogs[-1]).reject()
        self._close_lesson_window()
        if playground := self._visible_playground:
            playground.close()

    def operate_canvas(self):
        self._canvas_view.setFocus()
        self._input_driver.operate_widget(self._canvas_view)
        return self._window.workspace.editor.tool_name if self._app.state.view_state.is_annotating else "compare"

    def interrupt_gesture(self):
        """Press a random key while a mouse button is held on the canvas."""
        key = self._random.choice(_INTERRUPT_KEYS)
        self._input_driver.perform_gesture(self._canvas_view, lambda: self._press_random_key([key]))
        return key

    def press_canvas_key(self):
        return self._press_random_key(_CANVAS_KEYS)

    def operate_side_panel(self):
        """Press a key that hides, locks, reorders or selects objects, or operate a control of the side panel."""
        if self._random.random() < 0.6:
            return self._press_random_key(_PANEL_KEYS)
        return self._operate_random_control(self._window.workspace.panel)

    def select_tool(self):
        return self._press_random_key([tool.SHORTCUT_KEY for tool in TOOLS.values()])

    def draw_polygon(self):
        self._use_tool("P", self._random.randint(3, 5))
        return self._press_random_key(["Return", "Return", "Left"])

    def draw_outline(self):
        """Draw with the polygon, the lasso or the scissors, in a random mode."""
        mode = self._random.choice(list(OutlineMode))
        self._window.workspace.editor.set_option("outline_mode", mode)
        self._use_tool(key := self._random.choice("PLT"), 1 if key == "L" else 4)
        return mode, key, self._press_random_key(["Return", "Return", "Ctrl+Z"])

    def copy_and_paste_objects(self):
        steps = ["Ctrl+A", "I"], ["Ctrl+C", "Ctrl+X"], ["D", "A", "Esc"], ["Ctrl+V", "Ctrl+V", "Ctrl+Shift+V"]
        return [self._press_random_key(keys) for keys in steps]

    def use_cutout_tool(self):
        return self._use_tool("C", self._random.randint(1, 3))

    def hover_and_cycle_proposals(self):
        """With Smart select and a random backend, move the pointer, click and press the cycle key in random order."""
        random, canvas = self._random, self._window.workspace.canvas
        self._press_random_key(["C"])
        self._window.workspace.options_bar.backend_chooser.choose_backend(random.choice(["sam", "sam", "grabcut"]))
        steps = random.choices(["hover", "click", "cycle"], k=6)
        for step in steps:
            if self._is_blocked:
                break
            position = self._input_driver.choose_position(canvas.view)
            if step == "cycle":
                self._press_random_key(["Q"])
            elif step == "click":
                self._app.qtbot.mouseClick(canvas.view, LEFT_BUTTON, pos=position)
            else:
                self._app.move_mouse(canvas.view, position)
            self._app.qtbot.wait(random.choice([0, 0, 10]))
        return steps

    def edit_shapes(self):
        """Draw a box, perhaps convert it to a polygon, and then drag, click, nudge or delete at one of its corners."""
        random, workspace, view = self._random, self._window.workspace, self._canvas_view
        self._use_tool("X", 1)
        keys = random.choice([["I"], ["Shift+P", "Return"], ["Ctrl+A", "Shift+P"], []])
        for key in keys:
            self._press_random_key([key])
            self._app.qtbot.wait(random.choice([0, 20]))
        corners = [point for record in workspace.editor.selected_objects for point in sum(record.geometry.rings, ())]
        if corners and not self._is_blocked:
            x, y = random.choice(corners)
            start = view.map_pixel_to_widget(x - 0.5, y - 0.5).toPoint()
            self._app.drag_mouse(view, start, random.choice([start, self._input_driver.choose_position(view)]))
        return keys, self._press_random_key(["Alt+Left", "Alt+Down", "Del", "Esc"])

    def use_split_tool(self):
        return self._use_tool("K", 2)

    def paint_training_strokes(self):
        """Enable prediction, and paint one stroke for each of two classes, the minimum that a prediction needs."""
        workspace = self._window.workspace
        workspace.prediction_controller.set_enabled(True)
        for select_class in (
            workspace.prediction_controller.select_background_class,
            lambda: self._press_random_key(["1", "2"]),
        ):
            if not self._is_blocked:
                select_class()
                self._use_tool("B", 1)
        return workspace.prediction_controller.status_text

    def edit_objects(self):
        if self._random.random() < 0.5:
            self._press_random_key(["Ctrl+A"])
        return self._act_on_selection(_OBJECT_KEYS)

    def recompute_masks(self):
        """Add a box as an import would, and then convert boxes to masks or refine."""

        def add_box(transaction, image, class_id):
            xs, ys = (sorted(self._random.sample(range(size + 1), 2)) for size in (image.width, image.height))
            box = Geometry(GeometryKind.BOX, (tuple(zip(xs, ys, strict=True)),))
            image_id, mask = get_or_add_image_record(transaction, image).id, rasterize_geometry(box, image.shape)
            transaction.stage_change(
                None, ObjectRecord(transaction.project.allocate_id(), image_id, class_id, mask, box)
            )

        if self._window.workspace.project_controller.image_key:
            self._window.workspace.editor.edit_image("Add a box", add_box)
        self._press_random_key(["Ctrl+A", "Ctrl+A", "Return"])
        key = self._press_random_key(["Shift+M", "Shift+M", "Shift+F"])
        self._app.qtbot.wait(self._random.choice([0, 100]))  # Lets some jobs commit before the next action.
        return key

    def trigger_prediction_action(self):
        return self._trigger_random_action(self._window.action_registry.get_menu("annotate.prediction"))

    def use_suggestions(self):
        """Ask for suggestions, move the score slider, and decide on some by a click, a key or the Suggest menu."""
        random, workspace = self._random, self._window.workspace
        if not workspace.project_controller.annotation.objects:
            self._use_tool("B", 1)
        request_key = self._press_random_key(["R", "Ctrl+Shift+R", "J"])
        self._app.qtbot.wait(random.choice([0, 60, 60]))
        workspace.suggestion_bar.score_slider.setValue(random.choice([5, 50, 90]))
        self._press_random_key(["I", "C"])
        if workspace.suggestions.records and not self._is_blocked:
            left, top, right, bottom = random.choice(workspace.suggestions.records).mask.box
            position = workspace.canvas.view.map_pixel_to_widget((left + right) // 2, (top + bottom) // 2).toPoint()
            button = random.choice([LEFT_BUTTON, Qt.MouseButton.RightButton])
            self._app.qtbot.mouseClick(workspace.canvas.view, button, pos=position)
        if random.random() < 0.3 and not self._is_blocked:
            return request_key, self._trigger_random_action(self._window.action_registry.get_menu("annotate.suggest"))
        self._press_random_key(["Tab"])
        return request_key, self._act_on_selection(["Y", "Shift+Y", "Del", "Shift+R", "Ctrl+Shift+Return", "Shift+N"])

    def follow_objects(self):
        """On the stack or the video, draw, follow or interpolate, and then correct, accept or remove a track."""
        random = self._random
        self._open_plane(random.choice(["stack.tif", "video.mp4"]), plane := random.randrange(3))
        self._use_tool("B", 4)
        keys = [self._press_random_key(["Shift+D"] * (2 - plane) + ["Shift+A"] * plane + ["Shift+I"])]
        self._app.qtbot.wait(random.choice([0, 20, 80]))
        if random.random() < 0.5:
            self._use_tool(random.choice("BEC"), 1)
        steps = ["Tab", ",", ".", "Esc"], ["Ctrl+Shift+Y", "Shift+Del", "Shift+Y", "Ctrl+Z"]
        return keys + [self._press_random_key(step) for step in steps]

    def undo_or_redo(self):
        return self._press_random_key(["Ctrl+Z", "Ctrl+Z", "Ctrl+Y"])

    def switch_workspace(self):
        return self._press_random_key(["F4"])

    def review_objects(self):
        """Enter the Review workspace, or else operate one of its views and press one of its keys."""
        if not self._window.review_workspace.isVisible():
            return self._press_random_key(["Shift+F4"])
        page = self._window.review_workspace.page
        self._input_driver.operate_widget(self._random.choice([page.grid.viewport(), page.group_list]))
        if QApplication.activePopupWidget():
            return "context menu"
        page.grid.setFocus()
        return self._press_random_key(["Ctrl+A", "Right", "Shift+End"]), self._act_on_selection(_REVIEW_KEYS)

    def review_suggestions(self):
        """Replace the current image's suggestions as a background run does, and operate a control of their list."""
        page, controller = self._window.review_workspace.page, self._window.workspace.project_controller
        if controller.image_record and controller.project.classes and not controller.error_message:
            random, (height, width) = self._random, controller.image_record.shape
            corners = [(random.randrange(width), random.randrange(height)) for _ in range(8)]
            masks = [create_box_mask((x, y, min(x + 9, width), min(y + 9, height))) for x, y in corners]
            class_ids = list(controller.project.classes)
            suggestions = [Suggestion(mask, random.choice(class_ids), random.random()) for mask in masks]
            with controller.project.open_transaction(None) as transaction:
                replace_suggestions(transaction, controller.image_record, suggestions, "random")
            controller.save_project()
        page.controller.select_group(SuggestionGroup())
        controls = [page.sort_bar.score_box, page.sort_bar.sort_box, *page.buttons.values()]
        return self._input_driver.operate_widget(self._random.choice([item for item in controls if item.isVisible()]))

    def navigate_images(self):
        return self._press_random_key(["A", "D", "D", "N"])

    def filter_images(self):
        filter_bar = self._window.workspace.filmstrip.filter_bar
        if self._random.random() < 0.4:
            return self._press_random_key(["Ctrl+Shift+F"])
        return self._operate_random_control(filter_bar)

    def use_thumbnail_menu(self):
        """Open the context menu of one or more random thumbnails. The next action chooses from it."""
        filmstrip = self._window.workspace.filmstrip
        if not (filmstrip.isVisible() and (paths := filmstrip.view.image_model.paths)):
            return "nothing"
        paths = self._random.sample(paths, self._random.randint(1, min(len(paths), 3)))
        filmstrip.commands.create_menu(paths, filmstrip).popup(filmstrip.mapToGlobal(filmstrip.rect().center()))
        return paths

    def open_random_path(self):
        root_directory = self._root_directory
        paths = [
            *sorted(root_directory.glob("images/*")),
            *sorted(root_directory.glob("other/*")),
            *[root_directory / "images"] * 6,
            root_directory / "other",
        ]
        self._window.open_controller.open_path(path := self._random.choice(paths))
        return path.relative_to(root_directory)

    def change_plane(self):
        self._window.open_controller.open_path(
            self._root_directory / "images" / "stack.tif", plane := self._random.randrange(3)
        )
        return plane

    def explore_slide(self):
        """Open the slide, or if it is open, show a random part of it."""
        if self._window.state.image_state.slide is None:
            self._window.open_controller.open_path(self._root_directory / "images" / "slide.tif")
            return "open"
        x, y, side = self._random.uniform(0, 500), self._random.uniform(0, 250), self._random.choice([40, 120, 300])
        self._window.pane_grid.camera.fit_box(x, y, x + side, y + side / 2)
        return x, y, side

    def paste_image(self):
        shape = self._random.randint(1, 60), self._random.randint(1, 60), 4
        pixels = np.random.default_rng(self._random.getrandbits(32)).integers(0, 256, shape, np.uint8)
        QGuiApplication.clipboard().setImage(convert_to_qimage(pixels))
        return self._press_random_key(["Ctrl+V"])

    def press_escape(self):
        return self._press_random_key(["Esc"])

    def change_panes(self):
        return self._press_random_key(_PANE_KEYS)

    def change_method(self):
        self._input_driver.operate_widget(self._window.parameter_panel.method_box)
        return self._app.state.comparison.active_pane.recipe.method_name

    def operate_settings_panel(self):
        return self._operate_random_control(self._window.dock_layout.settings_tabs)

    def operate_explain_panel(self):
        if not self._window.explain_panel.isVisible():
            return self._press_random_key(["Ctrl+I"])
        return self._operate_random_control(self._window.explain_panel)

    def operate_measurements_panel(self):
        if not self._window.measurements_panel.isVisible():
            return self._press_random_key(["Ctrl+L", "Ctrl+K"])
        return self._operate_random_control(self._window.measurements_panel)

    def apply_range_step(self):
        """Drag a range on the histogram of the Measurements panel, and filter or classify by it."""
        panel = self._window.measurements_panel
        self._window.dock_layout.set_measurements_visible(True)
        panel.tabs.setCurrentIndex(1)
        self._app.qtbot.wait(self._random.choice([0, 200]))  # Lets some measurements finish.
        page = panel.histogram_page
        if self._is_blocked or not page.isVisible():
            return "nothing"
        self._app.drag_mouse(page.plot, *(self._input_driver.choose_position(page.plot) for _ in range(2)))
        button = self._random.choice([page.range_editor.keep_button, page.range_editor.classify_button])
        self._input_driver.operate_widget(button)
        return button.text()

    def operate_any_control(self):
        return self._operate_random_control(self._window)

    def change_display(self):
        """Change a display setting, the opacity and one slider of the image adjustment."""
        self._window.toolbar.opacity_slider.setValue(self._random.choice([0, 30, 100]))
        sliders = list(self._window.display_actions.adjustment_popup.sliders.values())
        self._random.choice(sliders).setValue(self._random.choice([-100, 0, 100]))
        return self._trigger_random_action(self._window.action_registry.get_menu("view.display"))

    def trigger_menu_bar_action(self):
        return self._trigger_random_action(self._window.menuBar())

    def trigger_registered_action(self, window=None):
        registry = (window or self._window).action_registry
        registry[action_id := self._coverage.choose_rare_action_id(registry, self._random)].trigger()
        return action_id

    def operate_lesson(self):
        """Step through the lesson, use the actions or controls of its window, or close it."""
        window = self._lesson_window
        if not window.property("is_prepared"):
            self._prepare_window(window)
        match self._random.choices(["step", "action", "control", "close"], [3, 1, 4, 2])[0]:
            case "step":
                window.action_registry[action_id := self._random.choice(["help.step.next", "help.step.back"])].trigger()
                return action_id
            case "action":
                return self.trigger_registered_action(window)
            case "control":
                return self._operate_random_control(window)
        self._close_lesson_window()
        return "closed"

    def operate_playground(self):
        if not (playground := self._visible_playground):
            return self._window.action_registry["help.playground"].trigger()
        return playground.close() if self._random.random() < 0.1 else self._operate_random_control(playground)

    def operate_figure_dialog(self):
        """Open the Figure dialog, change some options, and perhaps copy or save the figure."""
        self._window.action_registry["file.figure"].trigger()
        if not ((dialog := self._window.figure_launcher.dialog) and dialog.isVisible()):
            return "nothing"
        names = [self._operate_random_control(dialog) for _ in range(3) if not self._is_blocked]
        if not self._is_blocked:
            self._input_driver.operate_widget(self._random.choice([dialog.copy_button, dialog.save_button]))
        return names

    def play_sequence(self):
        """Open the video, the stack or a numbered file, and trigger actions that move through its planes."""
        name = self._random.choice(["video.mp4", "video.mp4", "stack.tif", "frame_001.png"])
        self._open_plane(name, 0)
        actions = self._random.choices(self._window.action_registry.get_actions("sequence.*", "link.*"), k=3)
        for action in actions:
            if not self._is_blocked:
                action.trigger()
                self._app.qtbot.wait(self._random.choice([0, 60]))
        return name, [action.text() for action in actions]

    def count_slide(self):
        self._window.action_registry[action_id := self._random.choice(["slide.count", "slide.open_count"])].trigger()
        return action_id

    def open_dialog(self):
        return self._press_random_key(_DIALOG_KEYS)

    def resize_window(self):
        self._window.resize(*(size := (self._random.randint(600, 1400), self._random.randint(400, 900))))
        return size

    def handle_popup(self):
        popup = QApplication.activePopupWidget()
        popup.close()
        return self._trigger_random_action(popup) if isinstance(popup, QMenu) else "closed"

    def handle_dialog(self):
        random = self._random
        dialog = QApplication.activeModalWidget() or self._random.choice(self._visible_dialogs)
        title = dialog.windowTitle()
        if isinstance(dialog, QMessageBox):
            title = dialog.text()
            self._input_driver.operate_widget(random.choice(dialog.buttons()))
        elif random.random() < 0.2:
            dialog.reject()
            return f"{title}: closed"
        elif isinstance(dialog, QFileDialog):
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path := self._choose_dialog_path(dialog)))
            dialog.accept()
            return f"{title}: {path.name}"
        elif isinstance(dialog, QColorDialog):
            dialog.setCurrentColor(QColor(random.getrandbits(24)))
            dialog.accept()
        else:
            return f"{title}: {self._operate_form(dialog)}"
        return title

    def _operate_form(self, dialog):
        # Replace the default paths, which would write output files into the image directory.
        """Confirm `dialog` or operate one of its controls, after setting its path fields on first use."""
        if not dialog.property("has_paths"):
            dialog.setProperty("has_paths", True)
            for field in dialog.findChildren(QLineEdit):
                if field.accessibleName() in ("Annotations", "Results", "Folder", "File"):
                    field.setText(str(self._input_driver.choose_path(field)))
                    field.editingFinished.emit()
        if self._random.random() < 0.3 and (confirm_button := getattr(dialog, "confirm_button", None)):
            self._app.qtbot.wait(self._random.choice([0, 150]))  # An import needs its preview to finish.
            if isValid(confirm_button):
                self._input_driver.operate_widget(confirm_button)
            return "confirmed"
        return self._operate_random_control(dialog)

    def _choose_dialog_path(self, dialog):
        """Return a path under the root directory that suits the mode of the file dialog `dialog`."""
        root_directory, random = self._root_directory, self._random
        if dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            # Use a new file name, because Qt's overwrite confirmation blocks.
            return root_directory / "out" / f"saved{random.getrandbits(32)}"
        if dialog.fileMode() == QFileDialog.FileMode.Directory:
            return root_directory / random.choice(["images", "other"])
        valid_paths = [
            path
            for pattern in re.findall(r"\*[\w.]+", dialog.selectedNameFilter())
            for directory in ("inputs", "out/folder*")
            for path in sorted(root_directory.glob(f"{directory}/{pattern}"))
        ]
        if valid_paths and dialog.windowTitle() != "Open an image" and random.random() < 0.8:
            return random.choice(valid_paths)
        return random.choice(sorted(root_directory.glob("images/*.[pjt]*")))

    def _prepare_window(self, window):
        window.setProperty("is_prepared", True)
        self._coverage.track_registry(window.action_registry)
        method_box = window.parameter_panel.method_box
        method_box.model().item(method_box.findData("sam")).setEnabled(False)  # SAM would download its model.

    def _open_plane(self, name, plane):
        self._window.workspace.navigator.open_path(self._root_directory / "images" / name, plane)
        while self._app.state.jobs.find_job(JobKey.OPEN):
            self._app.qtbot.wait(5)

    def _close_lesson_window(self):
        if window := self._lesson_window:
            window.workspace.project_controller.discard_changes()
            window.action_registry["help.step.close"].trigger()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    @property
    def _lesson_window(self):
        return (player := self._window.lesson_actions.player) and player.bar.window()

    @property
    def _visible_playground(self):
        return playground if (playground := self._window.playground.window) and playground.isVisible() else None

    @property
    def _is_blocked(self):
        return bool(QApplication.activeModalWidget() or QApplication.activePopupWidget())

    @property
    def _visible_dialogs(self):
        windows = filter(None, (self._window, self._lesson_window))
        return [dialog for window in windows for dialog in window.findChildren(QDialog) if dialog.isVisible()]

    @property
    def _canvas_view(self):
        if self._app.state.view_state.is_annotating:
            return self._window.workspace.canvas.view
        return self._random.choice([pane.view for pane in self._app.panes if pane.isVisible()] or [self._window])

    def _press_random_key(self, keys):
        """Press one of `keys` on the canvas and return it, or return "blocked" if a popup or modal dialog is open."""
        self._app.qtbot.waitUntil(lambda: self._window.lesson_actions.is_idle)  # A new lesson window becomes active.
        if not self._window.isActiveWindow():
            self._window.activateWindow()
            self._app.qtbot.waitUntil(lambda: self._window.isActiveWindow() or self._is_blocked)
        if self._is_blocked:
            return "blocked"
        self._canvas_view.setFocus()
        self._app.press_shortcut(key := self._random.choice(keys))
        return key

    def _act_on_selection(self, keys):
        """Press one of `keys`, or trigger a registered action, of which many are enabled only with a selection."""
        if self._random.random() < 0.4 and not self._is_blocked:
            return self.trigger_registered_action()
        return self._press_random_key(keys)

    def _use_tool(self, key, gesture_count):
        """Select the tool with the shortcut `key`, and perform `gesture_count` random gestures on the canvas."""
        self._press_random_key([key])
        for _ in range(gesture_count):
            if not self._is_blocked:
                self._input_driver.perform_gesture(self._canvas_view)
        return gesture_count

    def _trigger_random_action(self, menu):
        # Samples and lessons are slow, and would be a fifth of the choices. `trigger_registered_action` has them.
        patterns = *EXCLUDED_ACTIONS, "file.sample.*", "help.lesson.*"
        # A context menu has its own actions, with the texts of the registered ones.
        excluded_texts = {action.text() for action in self._window.action_registry.get_actions(*patterns)}
        if not (actions := [action for action in iterate_enabled_actions(menu) if action.text() not in excluded_texts]):
            return "nothing"
        text = (action := self._random.choice(actions)).text()
        action.trigger()
        return text

    def _operate_random_control(self, parent):
        if not (controls := list(iterate_controls(parent))):
            return "nothing"
        widget = self._random.choice(controls)
        name = f"{type(widget).__name__} {widget.accessibleName()}"
        self._input_driver.operate_widget(widget)
        return name
