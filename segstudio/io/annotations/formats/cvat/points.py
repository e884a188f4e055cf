"""Moving the elements that are kept only for an export to CVAT: points, polylines and skeletons."""

from collections.abc import Callable
from xml.etree import ElementTree

from segstudio.core.geometry import Ring
from segstudio.core.json_object import JsonObject
from segstudio.io.annotations.formats.cvat.shapes import FORMAT_NAME


def transform_points(source_fields: JsonObject, transform: Callable[[Ring], Ring]) -> JsonObject:
    """Return an object's `source_fields` with `transform` applied to the coordinates of its kept element."""
    if not (xml := source_fields.get(FORMAT_NAME, {}).get("xml")):
        return source_fields
    root = ElementTree.fromstring(xml)
    for element in root.iter():
        if text := element.get("points"):
            points = tuple((float(x), float(y)) for x, y in (pair.split(",") for pair in text.split(";")))
            element.set("points", ";".join(f"{x:.2f},{y:.2f}" for x, y in transform(points)))
    return JsonObject.from_mapping({FORMAT_NAME: {"xml": ElementTree.tostring(root, "unicode")}})
