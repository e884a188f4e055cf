"""Deciding which planes of an export are cut into tiles, and which slides are only referred to."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from segstudio.core import slide
from segstudio.core.errors import ExportError, ImageError
from segstudio.core.image import MAX_PIXELS
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import AnnotationFormat, ExportImage
from segstudio.io.images.reader import read_file_header
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_tiles import DEFAULT_TILE_SIZE, Tile, TileGrid, cut_tiles
from segstudio.services.exchange.receipt import ImageNotes
from segstudio.services.exchange.source_image import SourceImage


class TilingPlan(NamedTuple):
    """The planes of an export that are not copied whole, with sentences for the receipt."""

    tiles: dict[ImageKey, list[Tile]]
    uncopied_slides: set[ImageKey]
    notes: list[str]


def plan_tiling(
    images: Sequence[ExportImage],
    sources: Mapping[str, SourceImage],
    format: AnnotationFormat,
    options: Options,
    is_copy_default: bool,
    context: RunContext,
) -> TilingPlan:
    """Return the plan for `images`. `is_copy_default` says that the user did not set `options.copy_images`.

    Raise ExportError if a plane is too large to write whole, tiles cannot be copied, or nothing remains to write.
    """
    if options.tile_size and not options.copy_images:
        raise ExportError(
            "tile_size writes each tile as an image, which needs readable originals, and an output folder in which the "
            "tiles are not listed among them. Choose a new folder."
        )
    plan, notes = TilingPlan({}, set(), []), ImageNotes()
    for image in images:
        image_key, is_slide = ImageKey(image.name, image.plane), _is_slide(image, sources[image.name])
        tile_size = options.tile_size
        if is_slide and tile_size is None and options.copy_images and not format.groups_sequences:
            if format.annotates_slides and is_copy_default:
                plan.uncopied_slides.add(image_key)
                notes.add_note("A slide, which was not copied. Set tile_size to write its tiles", image.name)
                continue
            tile_size = DEFAULT_TILE_SIZE
        if tile_size and max(image.shape) > tile_size:
            grid = TileGrid(tile_size, options.tile_overlap, options.empty_tiles and not is_slide)
            plan.tiles[image_key] = cut_tiles(image, grid, context, format.flattens_overlaps)
            omission = "" if grid.includes_empty else ", without those that have no objects"
            notes.add_note(f"Cut into tiles of {tile_size:,} pixels{omission}", image.name)
            has_fields = image.source_fields or image.empty_objects or any(item.source_fields for item in image.objects)
            notes.add_note("Its tiles have no imported fields, points or void pixels", image.name, bool(has_fields))
        elif math.prod(image.shape) > MAX_PIXELS and (format.flattens_overlaps or (is_slide and options.copy_images)):
            raise ExportError(
                f"{image.name} is {image.shape[1]:,} × {image.shape[0]:,}, and an image or a label image can have at "
                f"most {MAX_PIXELS:,} pixels. Export it with its images as tiles (tile_size), or as geojson."
            )
    if len(plan.tiles) == len(images) and not any(plan.tiles.values()):
        raise ExportError("There is nothing to export: no tile has objects.")
    if plan.tiles:
        _check_unique_stems([*images, *(tile.export_image for tiles in plan.tiles.values() for tile in tiles)])
    return plan._replace(notes=notes.format_lines())


def _is_slide(image: ExportImage, source: SourceImage) -> bool:
    with suppress(ImageError):  # `ExportContent.notes` already reports an unreadable image.
        if source.path and math.prod(image.shape) > slide.SLIDE_MIN_PIXELS:
            return read_file_header(source.path, image.plane).is_tiled
    return False


def _check_unique_stems(images: Sequence[ExportImage]) -> None:
    stem_counts = Counter((image.split, image.stem.casefold()) for image in images)
    if duplicates := [stem for (_, stem), image_count in stem_counts.items() if image_count > 1]:
        raise ExportError(f"A tile and another image would both be named {duplicates[0]}. Rename that image.")
