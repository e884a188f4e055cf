"""Reading GeoJSON files.

An object's `source_fields` hold its "index", its "plane" and its "feature" without the geometry. Its geometry's hold
the members of the GeoJSON geometry, without the coordinates if the rings reproduce them.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from segstudio.core.arrays import Array
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask
from segstudio.core.rasterize import rasterize_polygons
from segstudio.io.annotations.base import ClassMask, ImageShape, ImportEntry, ParsedAnnotations, ReadOptions
from segstudio.io.annotations.decode_budget import DecodeBudget, decode_in_batches
from segstudio.io.annotations.edge_polygons import create_polygon_geometry, list_geometry_polygons
from segstudio.io.annotations.edge_tracing import Polygons
from segstudio.io.annotations.file_probe import prefix_errors, read_json
from segstudio.io.annotations.formats.geojson.features import (
    encode_polygons,
    find_track_id,
    parse_class_colour,
    parse_class_name,
    parse_position,
)
from segstudio.io.annotations.parsing import check_rings, convert_rings, list_annotation_files, omit_keys
from segstudio.io.annotations.stack_planes import AxisSizes, group_by_plane

SUFFIXES = (".geojson", ".json")

_TYPES_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")


def is_geojson(data: Any) -> bool:
    """Return whether the parsed JSON `data` is a Feature, a FeatureCollection or a list of them."""
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and first.get("type") in ("Feature", "FeatureCollection")


def read_annotations(path: Path, options: ReadOptions) -> ParsedAnnotations:
    """Return an entry for the GeoJSON file `path`, or for each one below the directory `path`."""
    entries = []
    class_colours: dict[str, int | None] = {}
    for file, stem in list_annotation_files(path, SUFFIXES):
        with prefix_errors(file):
            data = read_json(file)
            if file.suffix.lower() == ".json" and path.is_dir() and not is_geojson(data):
                continue
            features = list(enumerate(_list_features(data)))
            members = data if isinstance(data, dict) and "features" in data else {}
            image_size = members.get("segstudio")
            image_shape = (int(image_size["height"]), int(image_size["width"])) if image_size else None
        for index, feature in features:
            with prefix_errors(f"{file}, feature {index + 1}"):
                if (colour := parse_class_colour(properties := feature.get("properties") or {})) is not None:
                    class_colours.setdefault(parse_class_name(properties), colour)
        entry = ImportEntry([stem], str(file), image_shape, partial(_read_objects, file, features, options))
        if other_members := omit_keys(members, ("type", "features", "segstudio", "bbox")):
            entry = entry._replace(source_fields=JsonObject.from_mapping({"geojson": other_members}))
        entries.append(entry._replace(split_by_plane=partial(_split_by_plane, entry, features, options)))
    return ParsedAnnotations(entries, class_colours)


def _list_features(data: Any) -> list[Any]:
    """Return the features of `data`: a FeatureCollection, a Feature, a bare geometry or a list of these."""
    features = []
    for item in data if isinstance(data, list) else [data]:
        if "coordinates" in item or "geometries" in item:
            features.append({"type": "Feature", "geometry": item, "properties": {}})
        else:
            features += [item] if "geometry" in item or item.get("type") == "Feature" else list(item["features"])
    return features


def _split_by_plane(
    entry: ImportEntry, features: list[tuple[int, Any]], options: ReadOptions, axis_sizes: AxisSizes
) -> dict[int, ImportEntry]:
    """Return a copy of `entry` for each plane that one of the (index, feature) pairs `features` lies on."""
    file = Path(entry.source_path)
    with prefix_errors(file):
        positions = [parse_position((feature["geometry"] or {}).get("plane")) for _, feature in features]
        groups = group_by_plane(zip(positions, features, strict=True), axis_sizes)
    return {
        plane: entry._replace(read_objects=partial(_read_objects, file, group, options))
        for plane, group in groups.items()
    }


def _read_objects(
    file: Path, features: list[tuple[int, Any]], options: ReadOptions, image_shape: ImageShape, warnings: list[str]
) -> list[ClassMask]:
    """Return an object for each of the (index, feature) pairs `features`."""
    decode_batch = partial(_decode_features, options, image_shape, warnings)
    return decode_in_batches(file, features, decode_batch, lambda pair: f"feature {pair[0] + 1}")


def _decode_features(
    options: ReadOptions,
    image_shape: ImageShape,
    warnings: list[str],
    features: Sequence[tuple[int, Any]],
    budget: DecodeBudget,
) -> list[ClassMask]:
    """Return an object for each of the (index, feature) pairs `features`, whose rings are filled in one batch."""
    shapes = []
    for _, feature in features:
        shapes.append(list(_list_polygons(feature["geometry"], warnings, budget)))
        if feature.get("nucleusGeometry"):
            warnings.append("a cell's nucleus is no object of its own")
        if (feature.get("properties") or {}).get("childObjects"):
            warnings.append("nested childObjects are no objects of their own")
    polygons = [polygon for shape in shapes for polygon in shape]
    check_rings(rings := convert_rings([ring for polygon in polygons for ring in polygon]), image_shape, budget)
    polygon_masks = iter(rasterize_polygons(rings, list(map(len, polygons)), image_shape))
    ring_arrays = iter(rings.rings if options.needs_vertices else ())
    objects = []
    for (index, feature), shape in zip(features, shapes, strict=True):
        mask = next(polygon_masks) if len(shape) == 1 else Mask.from_union(islice(polygon_masks, len(shape)))
        vertices = [list(islice(ring_arrays, len(polygon))) for polygon in shape] if options.needs_vertices else []
        objects.append(_create_object(index, feature, mask, vertices, options.needs_source_fields))
    return objects


def _create_object(index: int, feature: Any, mask: Mask, polygons: Polygons, needs_source_fields: bool) -> ClassMask:
    """Return the object for `feature`, whose `polygons` enclose `mask`. One without pixels keeps the whole feature."""
    properties = feature.get("properties") or {}
    class_name = parse_class_name(properties)
    if not mask:
        source_fields = JsonObject.from_mapping({"geojson": {"index": index, "feature": feature}})
        return ClassMask(mask, class_name, index + 1, source_fields=source_fields)
    geometry, source_fields = MASK_GEOMETRY, EMPTY_JSON
    if polygons:
        geometry = create_polygon_geometry([[_remove_closing_vertex(ring) for ring in rings] for rings in polygons])
    if needs_source_fields:
        fields = {
            "index": index,
            "plane": feature["geometry"].get("plane"),
            "feature": omit_keys(feature, ("geometry", "bbox")),
        }
        geometry = _add_source_fields(geometry, feature["geometry"])
        source_fields = JsonObject.from_mapping({"geojson": fields})
    return ClassMask(mask, class_name, index + 1, geometry, EMPTY_JSON, find_track_id(properties), source_fields)


def _remove_closing_vertex(ring: Array) -> Array:
    return ring[:-1] if ring[:1].tolist() == ring[-1:].tolist() else ring


def _add_source_fields(geometry: Geometry, members: dict[str, Any]) -> Geometry:
    """Return `geometry` with the `members` of the GeoJSON geometry that it was parsed from."""
    is_derivable = encode_polygons(list_geometry_polygons(geometry))["coordinates"] == members.get("coordinates")
    fields = omit_keys(members, ("plane", "coordinates") if is_derivable else ("plane",))
    return geometry._replace(source_fields=JsonObject.from_mapping({"geojson": fields}))


def _list_polygons(geometry: Any, warnings: list[str], budget: DecodeBudget) -> Iterator[list[Any]]:
    """Yield the unparsed rings of each polygon of `geometry`. Append to `warnings` if its type has no area."""
    geometry_type = geometry["type"] if geometry else "feature without geometry"
    if geometry_type == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _list_polygons(member, warnings, budget)
    elif geometry_type in ("Polygon", "MultiPolygon"):
        polygons = [geometry["coordinates"]] if geometry_type == "Polygon" else geometry["coordinates"]
        yield from filter(None, map(list, polygons))
    elif geometry_type in _TYPES_WITHOUT_AREA or not geometry:
        budget.charge_cost(item_count=1)
        warnings.append(f"a {geometry_type} has no area, and was left out")
    else:
        raise AnnotationError(f"its geometry's type, {geometry_type}, is unknown.")
