"""The user's export options, and their defaults for each format."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from segstudio.core.errors import ParameterError, create_unknown_name_error
from segstudio.core.parameters import Number
from segstudio.engine.pipeline.method import SEED
from segstudio.io.annotations.base import WriteOptions
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, find_annotation_format

POLYGON_FORMATS = ("coco",)
"""The formats for which `polygons` defaults to true. Detectron2's default loader rejects COCO's RLE."""

_VALIDATION_RANGE = Number(0, 0.99)
_SIMPLIFY_RANGE = Number(0, 1000)
MIN_TILE_SIZE, MAX_TILE_SIZE = 16, 8192
_TILE_SIZE_RANGE = Number(0, MAX_TILE_SIZE, is_integer=True)


@dataclass(frozen=True)
class Options:
    """The user's export options, which docs/formats.md describes. The export record stores the fields by name."""

    by_class: bool = False
    polygons: bool | None = None
    """None selects the format's default."""
    simplify: float = 0
    copy_images: bool | None = None
    """None copies the images, unless the copies would be listed among the originals."""
    validation: float | None = None
    """None keeps imported splits, and otherwise selects the format's default. 0 disables splitting."""
    seed: int = 0
    only_finished: bool = False
    boxes: bool = False
    include_review: bool = False
    tile_size: int | None = None
    """None cuts only slides into tiles, and 0 cuts nothing."""
    tile_overlap: int = 0
    empty_tiles: bool = False

    def validate_for_format(self, format: str) -> Options:
        """Return these options normalized for `format`. Raise ParameterError if one is invalid or unsupported."""
        supported_options = find_annotation_format(format).supported_options
        simplify = _SIMPLIFY_RANGE.parse("simplify", self.simplify)
        values = {"by_class": self.by_class, "polygons": self.polygons, "simplify": simplify, "boxes": self.boxes}
        for name, is_set in values.items():
            if is_set and name not in supported_options:
                supporting_formats = ", ".join(
                    key for key, candidate in ANNOTATION_FORMATS.items() if name in candidate.supported_options
                )
                raise ParameterError(f"{name} is not an option of {format}, but of {supporting_formats}.")
        if self.boxes and simplify:
            raise ParameterError(f"boxes writes no outlines, so simplify={simplify:g} does not apply. Omit one.")
        validation = None if self.validation is None else _VALIDATION_RANGE.parse("validation", self.validation)
        seed = int(SEED.parse("seed", self.seed))
        polygons = format in POLYGON_FORMATS if self.polygons is None else bool(self.polygons)
        polygons = "polygons" in supported_options and (polygons or simplify > 0)
        options = replace(self, simplify=simplify, polygons=polygons, validation=validation, seed=seed)
        return options._validate_tiles(format)

    def _validate_tiles(self, format: str) -> Options:
        size = None if self.tile_size is None else int(_TILE_SIZE_RANGE.parse("tile_size", self.tile_size))
        overlap = int(_TILE_SIZE_RANGE.parse("tile_overlap", self.tile_overlap))
        if not size:
            if overlap or self.empty_tiles:
                raise ParameterError("tile_overlap and empty_tiles require tile_size.")
        elif size < MIN_TILE_SIZE or overlap > size // 2:
            raise ParameterError(
                f"tile_size must be at least {MIN_TILE_SIZE} and twice tile_overlap; got {size} and {overlap}."
            )
        elif self.copy_images is False:
            raise ParameterError("tile_size writes each tile as an image, so copy_images cannot be off.")
        elif find_annotation_format(format).groups_sequences:
            raise ParameterError(f"tile_size is not an option of {format}, whose frames are whole.")
        return replace(self, tile_size=size, tile_overlap=overlap)

    def create_write_options(self, class_colours: Mapping[str, int]) -> WriteOptions:
        """Return the options that a format's writer takes. Call `validate_for_format` first."""
        return WriteOptions(class_colours, self.by_class, bool(self.polygons), self.simplify, self.boxes)


def parse_export_options(keywords: Mapping[str, Any]) -> Options:
    """Create Options from `keywords`. Raise ParameterError for an unknown name."""
    option_names = [field.name for field in fields(Options)]
    for name in keywords.keys() - set(option_names):
        raise create_unknown_name_error("option", name, option_names)
    return Options(**keywords)
