"""An annotation format with a NumPy archive for each image: the arrays `masks` and `class_names`."""

import io
from functools import partial
from pathlib import Path

import numpy as np

from segstudio import plugins


def encode_image(image: plugins.ExportImage, options: plugins.WriteOptions) -> plugins.EncodedFiles:
    """Yield the path and the content of the archive for `image`."""
    masks = np.array([item.to_array(image.shape) for item in image.objects], bool)
    content = io.BytesIO()
    np.savez_compressed(content, masks=masks, class_names=[item.class_name for item in image.objects])
    yield plugins.join_relative_path(image.split, f"{image.stem}.npz"), content.getvalue()


def read_objects(path: Path, shape: plugins.ImageShape, warnings: list[str]) -> list[plugins.ClassMask]:
    """Decode the archive `path` for an image of `shape`."""
    with np.load(path) as archive:
        masks, class_names = archive["masks"], archive["class_names"].tolist()
    if len(masks) and masks.shape[1:] != shape:
        raise plugins.AnnotationError(f"masks must have the image's shape {shape}; got {masks.shape[1:]}.")
    pairs = enumerate(zip(masks, class_names, strict=True), 1)
    return [plugins.ClassMask.from_array(mask, class_name, number) for number, (mask, class_name) in pairs]


def read_annotations(path: Path, options: plugins.ReadOptions) -> plugins.ParsedAnnotations:
    """List the archive `path`, or the archives below the directory `path`."""
    files = plugins.list_annotation_files(path, [".npz"])
    entries = [plugins.ImportEntry([stem], str(file), None, partial(read_objects, file)) for file, stem in files]
    return plugins.ParsedAnnotations(entries, class_colours={})


FORMAT = plugins.AnnotationFormat(
    title="NumPy masks",
    summary="An archive of boolean masks for each image, for numpy.load.",
    read=read_annotations,
    encode_image=encode_image,
    suffixes=(".npz",),
)
