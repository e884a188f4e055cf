"""Commands that open an image from a dialog, a drop, the clipboard, the recent list or the samples."""

from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QMimeData, QObject, QStandardPaths
from PySide6.QtGui import QColorSpace, QGuiApplication, QImage
from PySide6.QtWidgets import QMenu, QWidget

from segstudio.core.errors import ImageError, SegStudioError
from segstudio.core.image import Image
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.project.path_loading import InitialLoad
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.basic import escape_menu_text
from segstudio.gui.widgets.dialogs import show_directory_dialog, show_open_dialog
from segstudio.io.images.decoders.base import split_alpha
from segstudio.io.images.registry import list_image_suffixes
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path, is_sample_directory
from segstudio.services.project.project import SUFFIX

_MAX_REPORTED_ERRORS = 10


class OpenController(QObject):
    """Opens images, directories and projects, and records them in the settings as recent paths."""

    def __init__(
        self,
        image_state: ImageState,
        comparison: ComparisonState,
        notifier: Notifier,
        navigator: ImageNavigator,
        settings: WindowSettings,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._image_state, self._comparison, self._notifier = image_state, comparison, notifier
        self._settings, self._dialog_parent = settings, parent
        self._navigator = navigator
        self._reported_errors: set[str] = set()
        navigator.target_changed.connect(self._record_last_image)
        navigator.listing_changed.connect(self._report_listing_errors)

    @property
    def initial_directory(self) -> Path:
        """The initial directory of file dialogs: that of the latest existing recent path, or else Pictures or home."""
        pictures_directory = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.PicturesLocation)
        recent_paths = map(Path, self._settings.recent_paths)
        candidates = [*(entry for path in recent_paths for entry in (path, path.parent)), Path(pictures_directory)]
        return next(filter(Path.is_dir, candidates), Path.home())

    def open_path(self, path: Path, plane: int = 0) -> None:
        """Open the image, directory or project at `path`, at the plane index `plane`."""
        self._navigator.open_path(path, plane)

    def open_sample(self, name: str = DEFAULT_SAMPLE) -> None:
        self.open_path(get_sample_path(name))

    def open_initial_path(self, initial_load: InitialLoad) -> None:
        """Open what `initial_load` loads. If the previous session's image fails, open the default sample instead."""
        on_error = (lambda _: self.open_sample()) if initial_load.is_restored else self._notifier.show_error
        self._navigator.adopt_initial_load(initial_load, on_error)

    def show_directory_dialog(self) -> None:
        """Ask for a directory of images, and open it."""
        show_directory_dialog(self._dialog_parent, "Open a folder of images", self.initial_directory, self.open_path)

    def show_file_dialog(self) -> None:
        """Ask for an image or project file, and open it."""
        patterns = " ".join(
            f"*{cased_suffix}" for suffix in list_image_suffixes() for cased_suffix in (suffix, suffix.upper())
        )
        show_open_dialog(
            self._dialog_parent,
            "Open an image",
            self.initial_directory,
            f"Images and projects ({patterns} *{SUFFIX})",
            self.open_path,
        )

    def paste_image(self) -> None:
        """Open the image or file on the clipboard, or show an error if there is neither."""
        mime_data = QGuiApplication.clipboard().mimeData()
        if mime_data is None or not self.open_mime_data(mime_data):
            self._notifier.show_error(
                ImageError("The clipboard holds no image. Copy a picture or an image file first.")
            )

    def is_openable(self, mime_data: QMimeData) -> bool:
        """Return whether `mime_data` holds an image or a local file."""
        return mime_data.hasImage() or bool(_get_local_paths(mime_data))

    def open_mime_data(self, mime_data: QMimeData) -> bool:
        """Open the first local file in `mime_data`, or else its image. Return whether it held either.

        A .toml file is loaded as a recipe, and a .mat file as ground truth.
        """
        if local_paths := _get_local_paths(mime_data):
            loaders = {".toml": self._comparison.load_recipe, ".mat": self._comparison.load_truth}
            loaders.get(local_paths[0].suffix.lower(), self.open_path)(local_paths[0])
        elif mime_data.hasImage() and not (qimage := QImage(mime_data.imageData())).isNull():
            self._image_state.load_image("the pasted image", partial(_convert_qimage, qimage))
        else:
            return False
        return True

    def populate_recent_menu(self, menu: QMenu) -> None:
        """Replace the actions of `menu` with one for each recent path."""
        menu.clear()
        for path in map(Path, self._settings.recent_paths):
            menu.addAction(escape_menu_text(f"{path.name}  ({path.parent})"), partial(self.open_path, path, 0))
        if menu.isEmpty():
            menu.addAction("No recent images").setEnabled(False)

    def _report_listing_errors(self) -> None:
        """Report each unreadable directory once, although the listing is repeated whenever the window is activated."""
        errors = self._navigator.listing.error_messages
        new_errors = [error for error in errors if error not in self._reported_errors]
        self._reported_errors = set(errors)
        if new_errors:
            self._notifier.show_error(SegStudioError("\n".join(new_errors[:_MAX_REPORTED_ERRORS])))

    def _record_last_image(self) -> None:
        """Store the open image's path, plane and directory in the settings. Samples stay out of the recent list."""
        if (image := self._image_state.image) and image.path:
            self._settings.last_image_path, self._settings.last_plane = str(image.path), image.plane
            scope = self._navigator.scope
            self._settings.last_directory = str(scope.directory) if scope and scope.is_recursive else ""
            if not is_sample_directory(image.path.parent):
                self._settings.add_recent_path(Path(self._settings.last_directory or image.path))


def _get_local_paths(mime_data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]


def _convert_qimage(qimage: QImage) -> Image:
    """Return a copy of `qimage` as an 8-bit Image, converted to sRGB if it has a colour space."""
    qimage = qimage.convertToFormat(QImage.Format.Format_RGBA8888)
    if qimage.colorSpace().isValid():
        qimage.convertToColorSpace(QColorSpace(QColorSpace.NamedColorSpace.SRgb))
    rgba = np.frombuffer(qimage.constBits(), np.uint8).reshape(qimage.height(), qimage.width(), 4)
    return Image(*split_alpha(rgba.copy()))
