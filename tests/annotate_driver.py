"""A test driver for the Annotate workspace."""

from PySide6.QtWidgets import QLineEdit

from tests.driver import LEFT_BUTTON, NO_MODIFIER


class AnnotateDriver:
    """Sends input events to the Annotate workspace of the Driver `app`."""

    def __init__(self, app):
        self.app = app
        self.workspace = app.window.workspace
        self.view = self.workspace.canvas.view
        self.editor = self.workspace.editor
        self.notice = self.workspace.warning_bar

    @property
    def masks(self):
        """One (H, W) boolean mask per object of the current image."""
        image = self.app.state.image_state.image
        return [
            record.mask.to_array((0, 0, image.width, image.height))
            for record in self.workspace.project_controller.annotation.objects
        ]

    @property
    def status_by_path(self):
        """The status that the filmstrip shows for each image file that has a record."""
        model = self.workspace.filmstrip.view.image_model
        return {path: model.get_status(path) for path in self.workspace.navigator.summaries}

    def press_shortcuts(self, *shortcuts):
        """Press `shortcuts` in order, waiting until the window is idle after each."""
        for shortcut in shortcuts:
            self.app.press_shortcut(shortcut)
            self.app.wait_until_idle()

    def draw_stroke(self, *points, button=LEFT_BUTTON, modifier=NO_MODIFIER):
        """Drag through `points`, given as (x, y) in image pixels. A single point is a click."""
        positions = [self.view.map_pixel_to_widget(*point).toPoint() for point in points]
        self.app.move_mouse(self.view, positions[0])
        self.app.qtbot.mousePress(self.view, button, modifier, positions[0])
        for position in positions[1:]:
            self.app.move_mouse(self.view, position, button)
        self.app.qtbot.mouseRelease(self.view, button, modifier, positions[-1])

    def add_class(self, name):
        self.press_shortcuts("Ctrl+N")
        self.app.enter_text(self.workspace.class_list.table.findChildren(QLineEdit)[-1], name)
        self.app.qtbot.waitUntil(self.view.hasFocus)

    def click_notice_button(self, title):
        """Click the button `title` in the notice bar, and wait until the window is idle."""
        self.app.click_widget(next(button for button in self.notice.buttons if button.text() == title))
        self.app.wait_until_idle()

    def rescan_directory(self):
        """Rescan the image directory, and wait until the window is idle."""
        self.workspace.navigator.rescan_files()
        self.app.wait_until_idle()
