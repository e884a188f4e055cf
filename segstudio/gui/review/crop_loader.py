"""Rendering crops in the background, only for the cells that are visible."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from segstudio.core.errors import ImageError, SegStudioError
from segstudio.core.mask import Mask
from segstudio.core.records import ImageRecord, MaskRecord
from segstudio.core.slide import Slide, choose_factor
from segstudio.engine.masks.region_selection import enclose_box
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.review.crop_rendering import ReducedPyramid, choose_viewport, render_crop
from segstudio.gui.state.jobs import JobRunner
from segstudio.io.images.decoders.jpeg import JpegSource
from segstudio.io.images.reader import open_image_source, read_file_stamp, read_reduced_image
from segstudio.io.images.shared_readers import SharedPlaneReaders

_MAX_CROP_BYTES = 96 * 2**20
_MAX_IMAGE_CACHE_BYTES = 384 * 2**20
_MASK_OVERHEAD_BYTES = 400
_SLIDE_BYTES = 48 * 2**20  # An open slide holds its overview.
_JOB_COUNT = 2
_MAX_JOB_CROP_COUNT = 32

type RecordReader = Callable[[ImageRecord], Sequence[MaskRecord]]
"""A thread-safe function that lists the records of an image."""


class CropRequest(NamedTuple):
    """Everything that a crop's appearance depends on."""

    record_id: int
    image_record: ImageRecord
    version: int
    """Changes whenever the masks of the image's records do."""
    colour: int
    partner_id: int
    """The id of another record on the image to outline, or 0."""
    marks_specks: bool
    is_dashed: bool
    size: int
    pixel_ratio: float


class Crop(NamedTuple):
    """The result of a CropRequest."""

    request: CropRequest
    image: QImage
    error_message: str = ""
    """Why the image's pixels are missing from the crop."""


class CropLoader(QObject):
    """Renders requested crops, one image per job, and keeps the latest of each record in a bounded cache."""

    crops_loaded = Signal()

    def __init__(self, jobs: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._crops: LRUCache[int, Crop] = LRUCache(_MAX_CROP_BYTES, lambda crop: crop.image.sizeInBytes() + 1024)
        self._image_cache = WorkCache(_MAX_IMAGE_CACHE_BYTES)
        self._readers = SharedPlaneReaders()
        self._source: tuple[Path, RecordReader] | None = None
        self._requests: Sequence[CropRequest] = ()
        self._active_image_ids: set[int] = set()

    def set_source(self, image_directory: Path, read_records: RecordReader) -> None:
        """Use `image_directory` and `read_records` for later requests."""
        if self._source and self._source[0] != image_directory:
            self.clear_crops()
        self._source = image_directory, read_records

    def get_crop(self, record_id: int) -> Crop | None:
        """Return the latest crop of `record_id`, which may answer an older request, or None."""
        return self._crops.get(record_id)

    def request_crops(self, requests: Sequence[CropRequest]) -> None:
        """Render those of `requests` that are not cached, in order. Earlier requests are dropped."""
        self._requests = requests
        self._cancel_jobs(self._active_image_ids - {request.image_record.id for request in requests})
        self._start_jobs()

    def clear_crops(self) -> None:
        """Drop all requests, and release the crops and the decoded images."""
        self.release_images()
        self._crops.clear()

    def release_images(self) -> None:
        """Drop all requests, and release the decoded images."""
        self.request_crops(())
        self._readers.close()
        self._image_cache = WorkCache(_MAX_IMAGE_CACHE_BYTES)

    def _cancel_jobs(self, image_ids: set[int]) -> None:
        self._active_image_ids -= image_ids
        for image_id in image_ids:
            self._jobs.cancel_job((self, image_id))

    def _start_jobs(self) -> None:
        if self._source is None or len(self._active_image_ids) == _JOB_COUNT:
            return
        requests_by_image: dict[int, list[CropRequest]] = {}
        for request in self._requests:
            crop = self._crops.get(request.record_id)
            if (crop is None or crop.request != request) and request.image_record.id not in self._active_image_ids:
                requests_by_image.setdefault(request.image_record.id, []).append(request)
        for image_id in list(requests_by_image)[: _JOB_COUNT - len(self._active_image_ids)]:
            requests = requests_by_image[image_id][:_MAX_JOB_CROP_COUNT]
            self._active_image_ids.add(image_id)
            self._jobs.submit_job(
                (self, image_id),
                "",
                partial(_render_crops, *self._source, requests, self._image_cache, self._readers),
                self._store_crops,
                partial(self._store_error, requests),
                survives_image_change=True,
            )

    def _store_crops(self, crops: Sequence[Crop]) -> None:
        self._active_image_ids.discard(crops[0].request.image_record.id)
        self._crops.update((crop.request.record_id, crop) for crop in crops)
        # Served requests are dropped, so that an eviction from the cache cannot repeat them without end.
        served_requests = {crop.request.record_id: crop.request for crop in crops}
        self._requests = [request for request in self._requests if served_requests.get(request.record_id) != request]
        self._start_jobs()
        self.crops_loaded.emit()

    def _store_error(self, requests: Sequence[CropRequest], error: Exception) -> None:
        self._store_crops([Crop(request, QImage(), str(error)) for request in requests])
        if not isinstance(error, SegStudioError):
            raise error


def _render_crops(
    image_directory: Path,
    read_records: RecordReader,
    requests: Sequence[CropRequest],
    cache: WorkCache,
    readers: SharedPlaneReaders,
    context: RunContext,
) -> list[Crop]:
    """Return the crops of `requests`, which are on one image. If that is unreadable, they show only the outlines."""
    image_record = requests[0].image_record
    masks = cache.get_or_compute(
        (image_record.id, requests[0].version),
        lambda: {record.id: record.mask for record in read_records(image_record)},
        lambda masks: sum(mask.span_bounds.nbytes + _MASK_OVERHEAD_BYTES for mask in masks.values()),
        context.check_cancelled,
    )
    size = round(requests[0].size * requests[0].pixel_ratio)
    shown_masks = filter(None, (masks.get(request.record_id) for request in requests))
    zoom = max((choose_viewport(mask, image_record.shape, size).zoom for mask in shown_masks), default=1)
    source, error_message = None, ""
    try:
        source = _load_source(image_directory / image_record.path, image_record, zoom, cache, readers, context)
    except ImageError as error:
        error_message = str(error)
    crops = []
    for request in requests:
        context.check_cancelled()
        image, crop_error = QImage(), error_message
        if mask := masks.get(request.record_id):  # It may have been deleted since the request.
            try:
                pyramid = _read_slide_crop(source, mask, size, context) if isinstance(source, Slide) else source
            except ImageError as error:
                pyramid, crop_error = None, str(error)
            image = render_crop(
                pyramid,
                image_record.shape,
                mask,
                masks.get(request.partner_id),
                request.colour,
                request.marks_specks,
                request.is_dashed,
                request.size,
                request.pixel_ratio,
            )
        crops.append(Crop(request, image, crop_error))
    return crops


def _load_source(
    path: Path,
    image_record: ImageRecord,
    zoom: float,
    cache: WorkCache,
    readers: SharedPlaneReaders,
    context: RunContext,
) -> ReducedPyramid | Slide:
    """Return the image at a resolution that suffices for `zoom`, or the open slide.

    Raise ImageError if it is unreadable or resized.
    """
    plane_index, max_factor = image_record.plane, 1
    header = readers.read_header(path, plane_index)
    if header.shape != image_record.shape:
        raise ImageError(f"{image_record.path} has been resized since it was annotated.")
    if header.planes == 1 and not header.is_tiled:
        with open_image_source(path) as source:
            if isinstance(source, JpegSource):
                max_factor = 1 << min(max(math.floor(-math.log2(zoom)), 0), 3)

    def decode_image() -> ReducedPyramid | Slide:
        plane, factor = (
            read_reduced_image(path, plane_index, max_factor)
            if max_factor > 1
            else (readers.open_plane(path, plane_index), 1)
        )
        return plane if isinstance(plane, Slide) else ReducedPyramid(DisplayPyramid(plane, context), factor)

    return cache.get_or_compute(
        (path, plane_index, read_file_stamp(path), max_factor),
        decode_image,
        lambda source: _SLIDE_BYTES if isinstance(source, Slide) else source.pyramid.colours.nbytes * 4 // 3,
        context.check_cancelled,
    )


def _read_slide_crop(slide: Slide, mask: Mask, size: int, context: RunContext) -> ReducedPyramid:
    """Return the pixels of `slide` that a crop of `size` device pixels around `mask` shows."""
    viewport = choose_viewport(mask, slide.shape, size)
    if (factor := choose_factor(1 / viewport.zoom, 2)) >= slide.overview_factor:
        return ReducedPyramid(DisplayPyramid(slide.overview, context), slide.overview_factor)
    region = enclose_box(viewport.compute_image_box(padding=2), slide.shape, factor)
    return ReducedPyramid(DisplayPyramid(slide.read_region(region), context), factor, region.box[:2])
