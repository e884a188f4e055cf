"""Reading an image file with the reader that detects its content, whatever its suffix."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from segstudio.core import source_metadata
from segstudio.core.channel_names import create_unique_names
from segstudio.core.errors import ImageError, is_out_of_memory
from segstudio.core.frame_link import FrameLink
from segstudio.core.image import Image, check_plane_size
from segstudio.core.image_source import (
    DETECT_PREFIX_BYTES,
    ImageHeader,
    ImageSource,
    PixelBox,
    check_box,
    check_level_index,
    check_plane_index,
    compute_level_scale,
    count_planes,
)
from segstudio.core.pixel_size import PixelSize
from segstudio.core.plane_layout import AxisStep, PlaneLayout
from segstudio.core.process_setup import prime_allocator, silence_decoder_logs
from segstudio.core.safe_reading import NotRegularFileError, open_regular_file
from segstudio.io.images.adjacent_frames import FileFramePair, FrameLocation
from segstudio.io.images.decoders.jpeg import JpegSource
from segstudio.io.images.registry import detect_directory_reader, detect_reader

type PlaneReader = Callable[[int], Image]
"""Decodes the plane with the given index from an open file."""


@dataclass(frozen=True)
class FileHeader:
    """The metadata of an image file, for the series that holds one plane. `read_header` returns it.

    Attributes
    ----------
    shape : tuple of int
        The upright (height, width) at full resolution.
    level_shapes : tuple of tuple of int
        The (height, width) of each pyramid level, starting with `shape`.
    planes : int
        The number of planes in all series of the file.
    pixel_size : PixelSize or None
        The physical size of a full-resolution pixel.
    channel_names : tuple of str
        The names of the channels, or () if the file names none.
    sizes : dict of str to int
        The length of each axis that the planes of this series run over, outermost first, such as {"T": 3, "Z": 2}.
    series_names : tuple of str
        The name of each series of the file, which is "" if it has none. There is at least one.
    axis_steps : dict of str to AxisStep
        The `value` and `unit` of the distance between planes, for the axes for which the file states it.
    is_tiled : bool
        Whether the plane is stored in tiles.
    """

    shape: tuple[int, int]
    level_shapes: tuple[tuple[int, int], ...]
    planes: int
    pixel_size: PixelSize | None
    channel_names: tuple[str, ...]
    sizes: dict[str, int]
    series_names: tuple[str, ...]
    axis_steps: dict[str, AxisStep]
    is_tiled: bool
    layout: PlaneLayout = field(repr=False)

    def get_coordinates(self, plane: int) -> dict[str, int]:
        """Return the index of any `plane` of the file along each axis, with "series" first if there are several."""
        return self.layout.get_coordinates(plane)

    def get_plane(self, coordinates: Mapping[str, int]) -> int:
        """Return the plane at `coordinates`, in which an omitted axis is 0. Raise ImageError if it is out of range."""
        return self.layout.get_plane(coordinates)


class ImageFile:
    """The open image file or directory `path`. It is thread-safe, and raises ImageError with the path and the cause."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stamp = read_file_stamp(path)
        prime_allocator()
        self._exit_stack = ExitStack()
        self._source, self._format_title = self._exit_stack.enter_context(_open_source(path))
        self._lock = nullcontext() if source_metadata.is_thread_safe(self._source) else threading.Lock()
        self._layout: PlaneLayout | None = None

    @contextmanager
    def use_source(self) -> Iterator[ImageSource]:
        """Yield the source, locked unless it is thread-safe. An error in the block becomes an ImageError."""
        with self._lock, _add_path_to_errors(self.path), _translate_decoder_errors(self._format_title):
            yield self._source

    def read_image(self, plane: int = 0, level: int = 0, box: PixelBox | None = None) -> Image:
        """Decode `box` of pyramid `level` of `plane`, within the size limits. `box` is in the pixels of `level`."""
        with self.use_source() as source:
            _check_read_size(source, plane, level, box)
            check_plane_index(plane, plane_count := count_planes(source))
            image = _add_channel_names(source.read_plane(plane, level, box), source)
            if level and (pixel_size := source_metadata.get_pixel_size(source, plane)):
                level_shapes = source_metadata.get_level_shapes(source, plane)
                y_scale, x_scale = map(compute_level_scale, level_shapes[0], level_shapes[level], strict=True)
                image = image.replace_metadata(pixel_size=pixel_size.scale(x_scale, y_scale))
        path, link = self.path.absolute(), FrameLink.from_pair(self.create_frame_pair(plane, level, box), image.shape)
        return image.replace_metadata(path=path, plane=plane, planes=plane_count, stamp=self.stamp, frame_link=link)

    def create_frame_pair(self, plane: int, level: int = 0, box: PixelBox | None = None) -> FileFramePair:
        """Return the lazy pair of `plane` and its adjacent frame, which remains valid after this file is closed."""
        with self.use_source() as source:
            layout = self._get_layout(source)
        return FileFramePair(ImageFile, FrameLocation(self.path.absolute(), plane, self.stamp), layout, level, box)

    def read_shape(self, plane: int) -> tuple[int, int]:
        """Return the upright (height, width) of `plane`, without decoding pixels."""
        return self.read_header(plane).shape

    def read_header(self, plane: int = 0) -> FileHeader:
        """Return the metadata of `plane`, without decoding pixels or applying a size limit."""
        with self.use_source() as source:
            layout = self._get_layout(source)
            sizes = dict(layout.series_sizes[layout.locate_plane(plane)[0]])
            level_shapes = source_metadata.get_level_shapes(source, plane)
            names = source_metadata.get_channel_names(source, plane)
            steps = source_metadata.get_axis_steps(source, plane)
            return FileHeader(
                shape=level_shapes[0],
                level_shapes=level_shapes,
                planes=layout.plane_count,
                pixel_size=source_metadata.get_pixel_size(source, plane),
                channel_names=create_unique_names(names) if any(names) else (),
                sizes=sizes,
                series_names=source_metadata.get_series_names(source, len(layout.series_sizes)),
                axis_steps={axis: step for axis, step in steps.items() if axis in sizes},
                is_tiled=source_metadata.is_plane_tiled(source, plane),
                layout=layout,
            )

    def close(self) -> None:
        """Close the file. No thread may be reading."""
        self._exit_stack.close()

    def _get_layout(self, source: ImageSource) -> PlaneLayout:
        self._layout = self._layout or source_metadata.get_plane_layout(source)
        return self._layout


def read_image(path: str | os.PathLike[str], plane: int = 0, level: int = 0, box: PixelBox | None = None) -> Image:
    """Decode `box` of `level` of `plane` in `path`. Raise ImageError if it is unreadable or exceeds the size limits."""
    with closing(ImageFile(Path(path))) as image_file:
        return image_file.read_image(plane, level, box)


def read_file_header(path: str | os.PathLike[str], plane: int = 0) -> FileHeader:
    """Return the metadata of `plane` in `path`, without decoding pixels or applying a size limit."""
    with closing(ImageFile(Path(path))) as image_file:
        return image_file.read_header(plane)


def read_reduced_image(path: Path, plane: int, max_factor: float) -> tuple[Image, int]:
    """Return `plane` of `path` for display, and the factor, at most `max_factor`, by which its sides were divided.

    Only a JPEG is reduced, since it decodes faster that way. The sides are rounded up.
    """
    with open_image_source(path) as source:
        _check_read_size(source, plane)
        check_plane_index(plane, count_planes(source))
        factor = source.reduce_resolution(max_factor) if isinstance(source, JpegSource) else 1
        return _add_channel_names(source.read_plane(plane), source), factor


@contextmanager
def open_plane_reader(path: str | os.PathLike[str]) -> Iterator[PlaneReader]:
    """Yield a thread-safe `read_plane(index)` that equals `read_image(path, index)`, but parses the file only once.

    Exceptions that the caller's block raises propagate unchanged.
    """
    with closing(ImageFile(Path(path))) as image_file:
        yield image_file.read_image


def read_header(path: Path, plane: int = 0) -> ImageHeader:
    """Return the header of `plane` in the file `path` without decoding pixels. Apply the limits of `read_image`."""
    with open_image_source(path) as source:
        _check_read_size(source, plane)
        return source.read_header(plane)


def read_file_stamp(path: Path) -> tuple[int, int]:
    """Return the size in bytes and the modification time in nanoseconds of `path`, or zeros if `stat` fails.

    For a directory, these are the total size of the files directly in it, and the latest time of any entry.
    """
    try:
        status = path.stat()
    except OSError, ValueError:
        return 0, 0
    if not stat.S_ISDIR(status.st_mode):
        return status.st_size, status.st_mtime_ns
    entry_statuses = []
    with suppress(OSError), os.scandir(path) as entries:
        entry_statuses = [entry.stat(follow_symlinks=False) for entry in entries if entry.name != ".DS_Store"]
    return (
        sum(entry.st_size for entry in entry_statuses if stat.S_ISREG(entry.st_mode)),
        max((entry.st_mtime_ns for entry in entry_statuses), default=status.st_mtime_ns),
    )


@contextmanager
def open_image_source(path: Path) -> Iterator[ImageSource]:
    """Yield the ImageSource of the file `path`. Any error, in the block too, becomes an ImageError that names it."""
    with closing(ImageFile(path)) as image_file, image_file.use_source() as source:
        yield source


def open_file(path: Path) -> BinaryIO:
    """Open the regular file `path` for binary reading. Raise ImageError with the cause, but not the path, otherwise."""
    try:
        return open_regular_file(path)
    except NotRegularFileError:
        if path.is_dir():
            raise ImageError("It is a folder. Choose an image file in it.") from None
        raise ImageError("It is a pipe or a device, and not a file.") from None
    except FileNotFoundError:
        if path.is_symlink():
            raise ImageError(f"It is a link to {path.readlink()}, which does not exist.") from None
        raise ImageError("The file does not exist. Check its name and folder.") from None
    except (OSError, ValueError) as error:
        raise ImageError(f"{getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _open_source(path: Path) -> Iterator[tuple[ImageSource, str]]:
    """Yield the ImageSource of the file `path` and the title of its format."""
    silence_decoder_logs()
    if path.is_dir() and (reader := detect_directory_reader(path)) and reader.open_directory:
        with _add_path_to_errors(path), _translate_decoder_errors(reader.title):
            source = reader.open_directory(path)
        with closing(source):
            yield source, reader.title
        return
    with ExitStack() as stack:
        with _add_path_to_errors(path):
            file = stack.enter_context(open_file(path))
            with _translate_decoder_errors("image"):
                if not (prefix := file.read(DETECT_PREFIX_BYTES)):
                    raise ImageError("The file is empty. Copy or download it again.")
                file.seek(0)
                reader = detect_reader(path, prefix)
            with _translate_decoder_errors(reader.title):
                source = stack.enter_context(closing(reader.open_source(file)))
        yield source, reader.title


@contextmanager
def _add_path_to_errors(path: Path) -> Iterator[None]:
    """Convert ImageError and MemoryError to an ImageError that names `path`."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"Cannot open {path}. {error}") from error.__cause__
    except MemoryError:
        raise ImageError(f"Cannot open {path}. There is not enough memory. Close other programs.") from None


def _add_channel_names(image: Image, source: ImageSource) -> Image:
    """Return `image` with the channel names of `source`, unless it has its own."""
    if not image.stored_channel_names and len(source.channel_names) == image.channel_count:
        return image.replace_metadata(stored_channel_names=tuple(source.channel_names))
    return image


def _check_read_size(source: ImageSource, plane: int, level: int = 0, box: PixelBox | None = None) -> None:
    """Raise ImageError if `level` or `box` is not in `plane`, or decoding them would exceed the size limits."""
    header = source.read_header(plane)
    level_shapes = source_metadata.get_level_shapes(source, plane)
    check_level_index(level, len(level_shapes))
    height, width = level_shapes[level]
    if not source_metadata.can_decode_box(source, plane):
        check_plane_size(width, height, header.pixel_bytes)
        return
    left, top, right, bottom = check_box(box, (height, width))
    advice = (
        f"Read a part with open_image(path, level=..., box=(x0, y0, x1, y1)): level is from 0 to "
        f"{len(level_shapes) - 1} ({level_shapes[-1][1]} × {level_shapes[-1][0]})."
    )
    check_plane_size(right - left, bottom - top, header.pixel_bytes, advice)


@contextmanager
def _translate_decoder_errors(format_title: str) -> Iterator[None]:
    """Convert any exception to ImageError or MemoryError, because decoders report corruption with many types."""
    try:
        yield
    except ImageError, MemoryError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        raise ImageError(
            f"The {format_title} file is truncated or damaged. Copy or save it again. Decoder error: {error}"
        ) from error
