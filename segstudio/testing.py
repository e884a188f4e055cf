"""Contract tests for plug-ins. Each raises AssertionError, and needs no test framework."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import SegStudioError
from segstudio.core.image import Image
from segstudio.core.image_source import DETECT_PREFIX_BYTES, ImageReader, ImageSource, count_planes
from segstudio.engine.pipeline.method import LEVELS, Method
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.engine.registry.plugin_method import prepare_plugin_method
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.io.annotations.base import AnnotationFormat, ClassMask, ExportImage, WriteOptions
from segstudio.io.annotations.plugin_format import prepare_plugin_format
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, detect_format
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.services.exchange.export_writer import write_and_verify_annotations

__all__ = ["check_annotation_format", "check_image_reader", "check_method"]


def check_method(method: Method[Any], **parameters: Any) -> None:
    """Check that `method` keeps the contract of a segmentation method.

    Its declaration must be valid. At every level it must label ordinary and degenerate images, also at a reduced
    resolution. Its labels must depend neither on the thread count nor on invalid pixels, and it must be cancellable.

    Parameters
    ----------
    method
        The method, which need not be installed.
    **parameters
        Values that override its defaults in every run.
    """
    with _convert_errors("The declaration is invalid"):
        prepared = prepare_plugin_method(method.name, method) if _is_plugin(method) else method

    def segment(case: str, image: Image, context: RunContext | None = None, **overrides: Any) -> Array:
        with _convert_errors(f"{method.name} failed on {case}"):
            result = run_method(image, prepared, parameters | overrides, context or RunContext())
        _check_labels(result, case)
        return result.labels

    pixels = _create_test_pixels()
    for case, image in _create_test_images(pixels).items():
        for level in LEVELS:
            segment(f"{case} at level={level!r}", image, level=level)
    segment("a reduced image", Image(pixels), resolution=0.002)
    first, second = (segment("a colour image", Image(pixels), RunContext(thread_count=count)) for count in (1, 3))
    _require(np.array_equal(first, second), "Two runs with one seed, on 1 and 3 threads, gave different labels.")
    valid = np.ones(pixels.shape[:2], bool)
    valid[10:30, 20:50] = False
    inverted = np.where(valid[..., None], pixels, 255 - pixels)
    first, second = (segment("an image with invalid pixels", Image(values, valid)) for values in (pixels, inverted))
    _require(np.array_equal(first, second), "The values of invalid pixels changed the labels.")
    _check_cancel(prepared, Image(pixels), parameters)


def check_annotation_format(format: AnnotationFormat) -> None:
    """Check that `format` keeps the contract of an annotation format.

    Its declaration must be valid, and it must read back exactly the rectangles and classes that it wrote, with and
    without a split. Detection must find its export, and must not take that for a built-in format.

    Parameters
    ----------
    format
        The format, which need not be installed.
    """
    name = next((name for name, built_in in ANNOTATION_FORMATS.built_in.items() if built_in is format), None)
    with _convert_errors("The declaration is invalid"):
        prepared = format if name else prepare_plugin_format(format.title, format)
    formats = {**ANNOTATION_FORMATS.built_in, name or format.title: prepared}
    options = WriteOptions({"cat": 0xFF0000, "sea lion": 0x0000FF})
    for splits in (("", "", ""), ("train", "train", "val")):
        with tempfile.TemporaryDirectory() as temporary, _convert_errors(f"{format.title} failed for splits={splits}"):
            directory = Path(temporary, "export")
            with open_staged_output(directory) as staged_output:
                written = write_and_verify_annotations(
                    _create_export_images(splits), prepared, options, staged_output, RunContext()
                )
                staged_output.commit({})
            _require(not written.losses, f"Objects changed when read back: {'; '.join(map(str, written.losses))}.")
            detected = detect_format(directory, formats)
            _require(detected == (name or format.title), f"The export was detected as {detected!r}.")


def check_image_reader(reader: ImageReader, path: str | os.PathLike[str]) -> None:
    """Check that `reader` keeps the contract of an image reader, on the sample file `path`.

    It must list and detect the file, which no other built-in reader may detect, and must not detect a text file. The
    source's header, axes and levels must agree with its planes, which must be readable in any order and in part.

    Parameters
    ----------
    reader
        The reader, which need not be installed.
    path
        A small, valid file in the reader's format, or a directory if the reader has `open_directory`.
    """
    path = Path(path)
    if reader.detect_directory and reader.open_directory and path.is_dir():
        with _convert_errors(f"{reader.title} failed on {path.name}"):
            _require(reader.detect_directory(path), f"detect_directory returned False for {path.name}.")
            with closing(reader.open_directory(path)) as source:
                _check_image_source(source)
        return
    _require(path.name.lower().endswith(reader.suffixes), f"{path.name} has none of suffixes={reader.suffixes}.")
    with path.open("rb") as file, _convert_errors(f"{reader.title} failed on {path.name}"):
        prefix = file.read(DETECT_PREFIX_BYTES)
        _require(reader.detect(path, prefix), f"detect returned False for {path.name}.")
        _require(not reader.detect(Path("notes.txt"), b"Plain text.\n"), "detect returned True for a text file.")
        built_in = next((other for other in IMAGE_READERS.built_in.values() if other.detect(path, prefix)), reader)
        _require(built_in is reader, f"The built-in {built_in.title} reader detects {path.name} first.")
        file.seek(0)
        source = reader.open_source(file)
        _require(isinstance(source, ImageSource), f"open_source returned {type(source).__name__}, not an ImageSource.")
        with closing(source):
            _check_image_source(source)


def _check_image_source(source: ImageSource) -> None:
    _require(source.axes == tuple(source.sizes), f"axes={source.axes} are not the keys of sizes={source.sizes}.")
    first_plane = source.read_plane(0)
    for index in (count_planes(source) - 1, 0):
        expected = source.read_header(index).shape
        plane = source.read_plane(index)
        _require(plane.shape == expected, f"Plane {index} has shape {plane.shape}, but its header has {expected}.")
    _require(plane.content_hash == first_plane.content_hash, "Plane 0 had other pixels when it was read again.")
    names = source.channel_names
    _require(len(names) in (0, plane.pixels.shape[2]), f"channel_names={names} does not match the plane's channels.")
    _require(source.level_shapes, "level_shapes is empty.")
    for level, (height, width) in enumerate(source.level_shapes):
        pixels = source.read_plane(0, level).pixels
        _require(pixels.shape[:2] == (height, width), f"Level {level} does not have the shape {(height, width)}.")
        left, top = width // 2, height // 3
        cropped = source.read_plane(0, level, (left, top, width, height)).pixels
        is_equal = np.array_equal(cropped, pixels[top:, left:], equal_nan=True)
        _require(is_equal, f"box={(left, top, width, height)} of level {level} differs from that part of the plane.")


def _is_plugin(method: Method[Any]) -> bool:
    return ALL_METHODS.built_in.get(method.name) is not method


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@contextmanager
def _convert_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except (SegStudioError, TypeError, ValueError) as error:
        raise AssertionError(f"{prefix}: {error}") from error


def _create_test_pixels() -> Array:
    """Return a 64 x 96 colour image of noisy squares."""
    random = np.random.default_rng(0)
    squares = random.integers(30, 226, (4, 6, 3)).repeat(16, axis=0).repeat(16, axis=1)
    return (squares + random.integers(-8, 9, squares.shape)).astype(np.uint8)


def _create_test_images(pixels: Array) -> dict[str, Image]:
    return {
        "a colour image": Image(pixels),
        "a 16-bit grey image": Image(pixels[..., 0].astype(np.uint16) * 257),
        "a float image with six channels": Image(np.dstack([pixels, pixels[::-1]]).astype(np.float32)),
        "a constant image": Image(np.full((20, 30, 3), 90, np.uint8)),
        "one pixel": Image(pixels[:1, :1]),
        "one row": Image(pixels[:1]),
    }


def _check_labels(result: Segmentation, case: str) -> None:
    labels, image = result.labels, result.image
    _require(labels.shape == image.shape, f"The labels of {case} have shape {labels.shape}, not {image.shape}.")
    is_consecutive = np.array_equal(np.union1d(labels, 0), np.arange(result.count + 1))
    _require(is_consecutive, f"The labels of {case} are not 1 to count={result.count}.")
    _require(image.valid is None or not labels[~image.valid].any(), f"Invalid pixels of {case} have labels.")


def _check_cancel(method: Method[Any], image: Image, parameters: Mapping[str, Any]) -> None:
    """Call `method.run` itself, since the runner would notice the cancel after it."""
    (cancel := threading.Event()).set()
    try:
        method.run(image, method.resolve_params(parameters, image.area), RunContext(cancel))
    except Cancelled:
        return
    raise AssertionError("A cancelled run did not stop. Call context.report(fraction) between steps.")


def _create_export_images(splits: tuple[str, ...]) -> list[ExportImage]:
    """Return an image with two objects, one in a subdirectory, and one without objects."""
    labels = np.zeros((20, 30), np.uint8)
    labels[2:9, 3:12], labels[11:20, 14:30] = 1, 2
    objects = [ClassMask.from_array(labels == 1, "sea lion", 1), ClassMask.from_array(labels == 2, "cat", 2)]
    contents = {"a": objects, "more/b": objects[:1], "c": []}
    return [
        ExportImage(f"{stem}.jpg", stem, (20, 30), image_objects, split, relative_path=f"../{stem}.jpg")
        for (stem, image_objects), split in zip(contents.items(), splits, strict=True)
    ]
