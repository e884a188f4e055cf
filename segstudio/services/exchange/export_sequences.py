"""Finding the sequences among the images of an export, and arranging them for a format that groups by sequence."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from segstudio.core.errors import ExportError, ImageError
from segstudio.core.geometry import MASK_GEOMETRY
from segstudio.core.sequence_plane import PlaneAxes, locate_numbered_files
from segstudio.core.sequences import are_probably_frames, get_frame_pattern, group_sequence_paths
from segstudio.io.annotations.base import ClassMask, ExportImage
from segstudio.io.images.plane_listing import read_plane_axes
from segstudio.services.exchange.source_image import SourceImage
from segstudio.services.results.file_naming import create_unique_stems

_LAYOUT_PREFIX = re.compile(r"(?:.*/)?JPEGImages/(?:480p/|1080p/|Full-Resolution/)?")


def find_frame_groups(images: Sequence[ExportImage], include_untracked: bool) -> dict[str, str]:
    """Return the name pattern of each of `images` that is a frame of a video in numbered files, by its name.

    Unrelated photos are numbered too, so without `include_untracked` two of the files must share a track id, or there
    must be several sequences that are named like frames and have one size each.
    """
    patterns = {image.name: pattern for image in images if (pattern := get_frame_pattern(image.name))}
    file_tracks = {
        (image.name, item.track_id) for image in images for item in image.objects if item.track_id is not None
    }
    file_counts = Counter((patterns[name], track_id) for name, track_id in file_tracks if name in patterns)
    tracked_patterns = {pattern for (pattern, _), file_count in file_counts.items() if file_count > 1}
    shapes = {image.name: image.shape for image in images}
    probable_patterns = {
        pattern
        for pattern, names in group_sequence_paths(patterns).items()
        if are_probably_frames(names) and len({shapes[name] for name in names}) == 1
    }
    if len(tracked_patterns | probable_patterns) > 1:
        tracked_patterns |= probable_patterns
    return {name: pattern for name, pattern in patterns.items() if include_untracked or pattern in tracked_patterns}


def arrange_sequences(images: Sequence[ExportImage], sources: Mapping[str, SourceImage]) -> list[ExportImage]:
    """Return `images` with stems "<sequence>/<frame>", in which each sequence starts at 00000, and one object a track.

    Raise ExportError if a sequence is in two splits.
    """
    frames = _locate_frames(images, sources)
    titles = {key: title for key, title, _ in frames}
    names = create_unique_stems(
        {key: re.sub(r"[^\w-]+", "_", title).strip("_") or "sequence" for key, title in titles.items()}
    )
    first_frames: dict[tuple[str, str], int] = {}
    splits: dict[tuple[str, str], str] = {}
    for image, (key, _, frame) in zip(images, frames, strict=True):
        first_frames[key] = min(frame, first_frames.get(key, frame))
        if splits.setdefault(key, image.split) != image.split:
            raise ExportError(
                f"The frames of the sequence {names[key]} would be in two splits. Add another sequence, or set "
                "validation to 0."
            )
    return [
        image._replace(
            stem=f"{names[key]}/{frame - first_frames[key]:05d}",
            source_stem=image.source_stem or image.stem,
            objects=_merge_track_parts(image.objects),
        )
        for image, (key, _, frame) in zip(images, frames, strict=True)
    ]


def _locate_frames(
    images: Sequence[ExportImage], sources: Mapping[str, SourceImage]
) -> list[tuple[tuple[str, str], str, int]]:
    """Return the key and the title of the sequence of each of `images`, and its frame index in that sequence."""
    stack_planes: dict[str, list[int]] = defaultdict(list)
    for image in images:
        if sources[image.name].plane_count > 1:
            stack_planes[image.name].append(image.plane)
    stack_axes: dict[str, dict[int, PlaneAxes]] = {}
    for name, planes in stack_planes.items():
        with suppress(ImageError):  # The planes of a missing file are exported as one sequence.
            stack_axes[name] = read_plane_axes(path, planes) if (path := sources[name].path) else {}
    numbered_files = locate_numbered_files({image.name for image in images} - stack_planes.keys())
    frames = []
    for image in images:
        title = posixpath.splitext(_LAYOUT_PREFIX.sub("", image.name))[0]
        if image.name in numbered_files:
            pattern, index = numbered_files[image.name]
            frames.append(((pattern, ""), re.sub(r"\d+(?=\D*$)", "", title), index))
            continue
        coordinates = dict(stack_axes.get(image.name, {}).get(image.plane, PlaneAxes({"T": image.plane})).coordinates)
        frame_axes = [axis for axis in coordinates if axis != "series"]
        frame = coordinates.pop("T" if "T" in frame_axes else frame_axes[-1]) if frame_axes else 0
        qualifier = "".join(f"_{axis}{index}" for axis, index in coordinates.items())
        frames.append(((image.name, qualifier), title + qualifier, frame))
    return frames


def _merge_track_parts(objects: Sequence[ClassMask]) -> list[ClassMask]:
    """Return `objects`, in which those with one track id, such as the branches of a solid, are one object."""
    merged_objects: dict[object, ClassMask] = {}
    for item in objects:
        key = ("untracked", item.number) if item.track_id is None else item.track_id
        first = merged_objects.get(key)
        merged_objects[key] = first._replace(mask=first.mask | item.mask, geometry=MASK_GEOMETRY) if first else item
    return list(merged_objects.values())
