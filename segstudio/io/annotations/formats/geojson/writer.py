"""Writing GeoJSON files, with the imported members that `reader` has stored."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from segstudio.core.mask import Mask
from segstudio.io.annotations.base import (
    ClassMask,
    EncodedFiles,
    ExportImage,
    ImageShape,
    WriteOptions,
    join_relative_path,
)
from segstudio.io.annotations.edge_polygons import compute_edge_polygons, list_geometry_polygons
from segstudio.io.annotations.edge_tracing import trace_edge_polygons
from segstudio.io.annotations.formats.geojson.features import (
    CLASS_KEYS,
    encode_polygons,
    find_track_id,
    parse_class_name,
    parse_position,
    replace_track_id,
)
from segstudio.io.annotations.parsing import encode_json, encode_json_quickly, omit_keys
from segstudio.io.annotations.source_order import merge_empty_objects
from segstudio.io.annotations.stack_planes import StackPlane

COLLECTION_FOOTER = b"]}"

_DETECTION_TEMPLATE = (
    b'{"type":"Feature","geometry":%b,'
    b'"properties":{"objectType":"detection","classification":%b,"measurements":{"label":%d}}}'
)
_TYPE_ID_PATTERN = re.compile(r"(Path|TMA)[A-Za-z]+Object")
"""Matches the `id` of QuPath 0.2, which is the object's type and therefore repeats."""


def encode_image(image: ExportImage, options: WriteOptions) -> EncodedFiles:
    """Yield a FeatureCollection with one feature for each object of `image`."""
    features = []
    written_ids = set[str]()
    objects = merge_empty_objects(image, "geojson")
    geometries = _encode_geometries(objects, image.shape, options.simplify)
    for class_mask, geometry in zip(objects, geometries, strict=True):
        feature = _encode_feature(class_mask, geometry, image, options)
        if "id" in feature and not _TYPE_ID_PATTERN.fullmatch(feature_id := str(feature["id"])):
            # The parts of a split object share its fields. QuPath gives a feature without an id a new one.
            if feature_id in written_ids:
                del feature["id"]
            written_ids.add(feature_id)
        features.append(encode_json_quickly(feature))
    header = encode_collection_header(image.shape, image.source_fields.get("geojson", {}))
    content = header + b",".join(features) + COLLECTION_FOOTER
    yield join_relative_path(image.split, f"{image.stem}.geojson"), content


def encode_collection_header(image_shape: ImageShape, members: Mapping[str, Any]) -> bytes:
    """Return the start of a FeatureCollection with `members`, to be followed by features and COLLECTION_FOOTER."""
    image_size = {"height": image_shape[0], "width": image_shape[1]}
    content = {"type": "FeatureCollection", **omit_keys(members, ["features"]), "segstudio": image_size, "features": []}
    return encode_json(content).removesuffix(COLLECTION_FOOTER)


def encode_mask_geometries(masks: Sequence[Mask]) -> list[bytes]:
    """Return the exact and valid geometry of each of `masks`, as JSON."""
    return [encode_json_quickly(encode_polygons(outline)) for outline in trace_edge_polygons(masks)]


def encode_detections(
    geometries: Iterable[bytes], first_label: int, class_names: Iterable[str], class_colours: Mapping[str, int]
) -> bytes:
    """Return comma-separated QuPath detections with `geometries`, numbered in the measurement "label"."""
    classifications = {
        name: encode_json(_create_classification(name, colour)) for name, colour in class_colours.items()
    }
    return b",".join(
        _DETECTION_TEMPLATE % (geometry, classifications[class_name], label)
        for label, (geometry, class_name) in enumerate(zip(geometries, class_names, strict=True), first_label)
    )


def _create_classification(class_name: str, colour: int) -> dict[str, Any]:
    return {"name": class_name, "color": list(colour.to_bytes(3))}


def _encode_feature(
    class_mask: ClassMask, members: dict[str, Any], image: ExportImage, options: WriteOptions
) -> dict[str, Any]:
    """Return the feature of `class_mask`, with the geometry `members`.

    Its imported class properties are kept unless its class has changed.
    """
    fields = class_mask.source_fields.get("geojson", {})
    feature = dict(fields.get("feature") or {"type": "Feature", "properties": {"objectType": "annotation"}})
    if not class_mask.mask:
        if geometry := feature["geometry"]:
            feature["geometry"] = geometry | _encode_plane(geometry.get("plane"), image.stack_plane)
        return feature
    plane = _encode_plane(fields.get("plane"), image.stack_plane)
    feature["geometry"] = members | plane
    properties = feature.get("properties") or {}
    if not fields or parse_class_name(properties) != class_mask.class_name:
        classification = _create_classification(class_mask.class_name, options.class_colours[class_mask.class_name])
        feature["properties"] = omit_keys(properties, CLASS_KEYS) | {"classification": classification}
    if find_track_id(properties) != class_mask.track_id:
        feature["properties"] = replace_track_id(feature.get("properties") or {}, class_mask.track_id)
    return feature


def _encode_geometries(
    objects: Sequence[ClassMask], image_shape: ImageShape, simplify: float
) -> Iterator[dict[str, Any]]:
    """Yield the imported geometry of each of `objects`, or a new one if it has none or `simplify` is above 0."""
    imported = [None if simplify else class_mask.geometry.source_fields.get("geojson") for class_mask in objects]
    new_objects = [class_mask for class_mask, members in zip(objects, imported, strict=True) if members is None]
    new_shapes = iter(compute_edge_polygons(new_objects, image_shape, simplify))
    for class_mask, members in zip(objects, imported, strict=True):
        if members is None:
            yield encode_polygons(next(new_shapes))
        elif "coordinates" in members or "geometries" in members:
            yield members
        else:
            yield encode_polygons(list_geometry_polygons(class_mask.geometry)) | members


def _encode_plane(imported_plane: dict[str, Any] | None, stack_plane: StackPlane | None) -> dict[str, Any]:
    """Return a geometry's `plane` member: `imported_plane`, unless it denotes another plane than `stack_plane`."""
    if stack_plane is None or stack_plane.has_position(parse_position(imported_plane)):
        return {"plane": imported_plane} if imported_plane else {}
    position = stack_plane.get_position()
    return {"plane": {"c": -1, "z": position.z, "t": position.t}}
