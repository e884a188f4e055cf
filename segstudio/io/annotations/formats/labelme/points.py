"""Moving the shapes that are kept only for an export to LabelMe: points, lines and void shapes."""

from collections.abc import Callable

from segstudio.core.geometry import Ring
from segstudio.core.json_object import JsonObject


def transform_points(source_fields: JsonObject, transform: Callable[[Ring], Ring]) -> JsonObject:
    """Return an object's `source_fields` with `transform`, of pixel-edge coordinates, applied to its kept shape."""
    fields = source_fields.get("labelme", {})
    if not (record := fields.get("record")) or record.get("mask"):
        return source_fields
    points = transform(tuple((x + 0.5, y + 0.5) for x, y in record["points"]))
    record = record | {"points": [[x - 0.5, y - 0.5] for x, y in points]}
    return JsonObject.from_mapping({"labelme": fields | {"record": record}})
