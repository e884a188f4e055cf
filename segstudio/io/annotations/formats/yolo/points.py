"""Moving the key points that are kept for an export to YOLO."""

from collections.abc import Callable
from itertools import batched

from segstudio.core.geometry import Ring
from segstudio.core.json_object import JsonObject
from segstudio.io.annotations.formats.yolo.label_lines import FORMAT_NAME, wrap_fields


def transform_points(source_fields: JsonObject, transform: Callable[[Ring], Ring]) -> JsonObject:
    """Return an object's `source_fields` with `transform` applied to its labelled key points, which are from 0 to 1."""
    fields = source_fields.get(FORMAT_NAME, {})
    if not fields.get("keypoints"):
        return source_fields
    tokens: list[str] = []
    for x, y, *visibility in batched(fields["keypoints"].split(), fields["keypoint_size"], strict=True):
        point = float(x), float(y)
        tokens += [*(f"{value:.9g}" for value in (transform((point,))[0] if any(point) else point)), *visibility]
    return wrap_fields(fields | {"keypoints": " ".join(tokens)})
