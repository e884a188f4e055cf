"""Writing the masks and the image sets of a DAVIS data set. Each image's stem is "<sequence>/<frame>"."""

import io
import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping

from segstudio.core.annotation import rasterize_masks
from segstudio.core.errors import ExportError
from segstudio.io.annotations.base import ClassMask, EncodedFiles, ExportImage, WriteOptions, get_split_role
from segstudio.io.annotations.formats.davis.reader import IMAGE_SET_DIRECTORY, MASK_DIRECTORY
from segstudio.io.annotations.formats.voc.layout import PALETTE
from segstudio.io.annotations.label_values import allocate_values, decode_void
from segstudio.io.labels.void import VOID_VALUE
from segstudio.io.labels.writers import write_label_png

type _TrackKey = int | tuple[str, int]
"""A track id, or the image stem and the number of an object without one."""
type _TrackValues = Mapping[str, Mapping[_TrackKey, int]]


def assign_track_values(images: Iterable[ExportImage]) -> _TrackValues:
    """Return the pixel value of each track by sequence, from 1. Raise ExportError if a sequence has too many.

    Consumers take the values of a sequence to be consecutive, so they equal the track ids only if those are.
    """
    keys_by_sequence: dict[str, dict[_TrackKey, None]] = defaultdict(dict)
    for image in images:
        keys = dict.fromkeys(_get_track_key(image, class_mask) for class_mask in image.objects)
        keys_by_sequence[posixpath.dirname(image.stem)] |= keys
    for sequence, keys in keys_by_sequence.items():
        if len(keys) >= VOID_VALUE:
            raise ExportError(
                f"A DAVIS mask holds {VOID_VALUE - 1} tracks, and the sequence {sequence} has {len(keys):,}, counting "
                "each object without a track id. Link its objects into tracks, or export it as tiff."
            )
    return {
        sequence: dict(zip(keys, allocate_values(keys, len(keys)), strict=True))
        for sequence, keys in keys_by_sequence.items()
    }


def encode_image(image: ExportImage, _: WriteOptions, values: _TrackValues | None = None) -> EncodedFiles:
    """Yield the mask of `image`, whose metadata names its source and each value's class and track id."""
    track_values = (values or assign_track_values([image]))[posixpath.dirname(image.stem)]
    objects = {track_values[_get_track_key(image, class_mask)]: class_mask for class_mask in image.objects}
    masks, z_orders = [item.mask for item in objects.values()], [item.z_order for item in objects.values()]
    labels = rasterize_masks(masks, list(objects), image.shape, z_orders)
    if (is_void := decode_void(image.empty_objects, image.shape)) is not None:
        labels[is_void & (labels == 0)] = VOID_VALUE
    legend = {
        "source": image.source_stem or image.stem,
        "objects": {value: [item.class_name, item.number, item.track_id] for value, item in objects.items()},
    }
    write_label_png(file := io.BytesIO(), labels, json.dumps(legend), PALETTE)
    yield f"{MASK_DIRECTORY}/{image.stem}.png", file.getvalue()


def encode_index(images: Iterable[ExportImage], _: WriteOptions) -> EncodedFiles:
    """Yield the list of the sequences of each split. Those of an export without splits are in "trainval"."""
    sequences: dict[str, set[str]] = defaultdict(set)
    for image in images:
        sequences[get_split_role(image.split) or "trainval"].add(posixpath.dirname(image.stem))
    for split, names in sorted(sequences.items()):
        text = "".join(f"{name}\n" for name in sorted(names))
        yield f"{IMAGE_SET_DIRECTORY}/2017/{split}.txt", text.encode(errors="replace")


def _get_track_key(image: ExportImage, class_mask: ClassMask) -> _TrackKey:
    return (image.stem, class_mask.number) if class_mask.track_id is None else class_mask.track_id
