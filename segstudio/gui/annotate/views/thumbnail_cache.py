"""The filmstrip's thumbnails, which background jobs render with their objects."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QSize, Signal
from PySide6.QtGui import QImage

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Bytes
from segstudio.core.errors import ProjectDamaged
from segstudio.core.records import ImageRecord
from segstudio.core.slide import Slide
from segstudio.engine.rendering.display_pyramid import create_thumbnail
from segstudio.engine.rendering.mask_thumbnail import draw_thumbnail_objects
from segstudio.engine.rendering.object_style import get_object_colours
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import convert_to_qimage
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.project.file_summaries import EMPTY_SUMMARY

THUMBNAIL_SIZE = QSize(94, 54)
"""The rectangle that a thumbnail fits in, in device-independent pixels."""
MAX_CACHED_THUMBNAILS = 300


class _Background(NamedTuple):
    """The reduced pixels of an image plane, which are kept so that an edit does not read the file again."""

    source_key: Hashable
    pixels: Bytes
    shape: tuple[int, int]
    """The shape of the full image."""


class Thumbnail(NamedTuple):
    """A rendered thumbnail. `image` and `background` are None if the file is unreadable."""

    content_key: Hashable
    image: QImage | None = None
    background: _Background | None = None


class ThumbnailCache(QObject):
    """Renders thumbnails one at a time, and keeps the MAX_CACHED_THUMBNAILS that were used last.

    A stack shows its first plane that has objects.
    """

    thumbnail_rendered = Signal()

    def __init__(
        self, navigator: ImageNavigator, project_controller: ProjectController, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._navigator, self._project_controller, self._state = navigator, project_controller, state
        self.thumbnails: OrderedDict[Path, Thumbnail] = OrderedDict()

    def get_image(self, path: str) -> QImage | None:
        """Return the latest thumbnail of the relative `path`, which may predate an edit, or None."""
        file_path = self._navigator.directory / path
        if file_path not in self.thumbnails:
            return None
        self.thumbnails.move_to_end(file_path)
        return self.thumbnails[file_path].image

    def render_next_thumbnail(self, paths: Iterable[str], pixel_ratio: float) -> None:
        """Start a job for the first of the relative `paths` whose thumbnail is missing or outdated, unless one runs."""
        if self._state.jobs.find_job(self):
            return
        project, style = self._project_controller.project, self._state.view_state.object_style
        classes = project.classes.values() if project and style.uses_class_colours(project.classes) else ()
        class_colours = tuple((record.id, record.colour) for record in classes)
        for path in paths:
            record = self._find_annotated_plane(path)
            object_key = (project.object_versions[record.id], class_colours) if project and record else None
            file_path, content_key = self._navigator.directory / path, (pixel_ratio, object_key)
            if file_path not in self.thumbnails or self.thumbnails[file_path].content_key != content_key:
                self._submit_job(file_path, record, pixel_ratio, content_key)
                return

    def _find_annotated_plane(self, path: str) -> ImageRecord | None:
        project = self._project_controller.project
        records = self._navigator.summaries.get(path, EMPTY_SUMMARY).image_records
        return next((record for record in records if project and project.image_object_counts[record.id]), None)

    def _submit_job(
        self, file_path: Path, record: ImageRecord | None, pixel_ratio: float, content_key: Hashable
    ) -> None:
        old_background = self.thumbnails[file_path].background if file_path in self.thumbnails else None
        draw_objects = self._create_object_painter(record)

        def render_thumbnail(context: RunContext) -> Thumbnail:
            background = _load_background(
                file_path, record.plane if record else 0, pixel_ratio, old_background, context
            )
            return Thumbnail(content_key, convert_to_qimage(draw_objects(background)), background)

        self._state.jobs.submit_job(
            self,
            "",
            render_thumbnail,
            lambda thumbnail: self._store_thumbnail(file_path, thumbnail),
            lambda _: self._store_thumbnail(file_path, Thumbnail(content_key)),
            survives_image_change=True,
        )

    def _create_object_painter(self, record: ImageRecord | None) -> Callable[[_Background], Bytes]:
        """Return a thread-safe function that draws the present objects of `record` on a background."""
        if record is None or (project := self._project_controller.project) is None:
            return lambda background: background.pixels
        # The canvas has already built the arrays of the open image's annotation, which may be large.
        open_annotation = (
            self._project_controller.annotation if record is self._project_controller.image_record else None
        )
        read_objects = project.create_object_reader([] if open_annotation else [record.id])
        classes, style = dict(project.classes), self._state.view_state.object_style

        def draw_objects(background: _Background) -> Bytes:
            with suppress(ProjectDamaged):  # Opening the image reports the damage.
                if background.shape == record.shape:
                    annotation = open_annotation or Annotation(
                        tuple(item for item in read_objects(record) if item.class_id in classes)
                    )
                    colours = get_object_colours(style, annotation.colour_keys, annotation.class_ids, classes)
                    return draw_thumbnail_objects(background.pixels, record.shape, annotation, colours)
            return background.pixels

        return draw_objects

    def _store_thumbnail(self, file_path: Path, thumbnail: Thumbnail) -> None:
        self.thumbnails[file_path] = thumbnail
        self.thumbnails.move_to_end(file_path)
        if len(self.thumbnails) > MAX_CACHED_THUMBNAILS:
            self.thumbnails.popitem(last=False)
        self.thumbnail_rendered.emit()


def _load_background(
    file_path: Path, plane: int, pixel_ratio: float, old_background: _Background | None, context: RunContext
) -> _Background:
    """Return `plane` of `file_path` with one pixel for each device pixel, reusing `old_background` if it is valid."""
    source_key = read_file_stamp(file_path), plane, pixel_ratio
    if old_background and old_background.source_key == source_key:
        return old_background
    source = open_plane(file_path, plane)
    image = source.overview if isinstance(source, Slide) else source
    scale = pixel_ratio * min(THUMBNAIL_SIZE.width() / image.width, THUMBNAIL_SIZE.height() / image.height)
    return _Background(
        source_key, create_thumbnail(image, max(int(scale * max(image.shape)), 1), context), source.shape
    )
