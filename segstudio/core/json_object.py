"""An immutable JSON object, for the attributes and imported fields of hashable records."""

import json
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

_ENCODER = json.JSONEncoder(separators=(",", ":"))


class JsonObject(Mapping[str, Any]):
    """A hashable mapping of JSON values that keeps its key order, and the types and precision of its numbers.

    Parameters
    ----------
    text
        The JSON text of an object. It is parsed on first access, so loading many records stays cheap.
    """

    __slots__ = ("_values", "text")

    def __init__(self, text: str = "{}") -> None:
        self.text = text
        self._values: dict[str, Any] | None = None

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> JsonObject:
        """Create an object from `values`. Raise TypeError or ValueError if JSON cannot represent one of them."""
        return cls(_ENCODER.encode(dict(values))) if values else EMPTY_JSON

    @classmethod
    def from_text(cls, text: str) -> JsonObject:
        """Create an object from the untrusted `text`. Raise ValueError unless it is the JSON text of an object."""
        if text == EMPTY_JSON.text:
            return EMPTY_JSON
        try:
            values = json.loads(text)
        except ValueError, RecursionError:
            values = None
        if not isinstance(values, dict):
            raise ValueError(f"expected a JSON object; got {reprlib.repr(text)}")
        return cls(text) if values else EMPTY_JSON

    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy that the caller may modify."""
        return dict(json.loads(self.text))

    def get(self, key: str, default: Any = None) -> Any:
        """Return the value of `key`, or `default`. Unlike the inherited method, it raises no KeyError internally."""
        return self._parse_values().get(key, default)

    def __contains__(self, key: object) -> bool:
        return key in self._parse_values()

    def __getitem__(self, key: str) -> Any:
        return self._parse_values()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parse_values())

    def __len__(self) -> int:
        return len(self._parse_values())

    def __bool__(self) -> bool:
        return self.text != "{}"

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __repr__(self) -> str:
        return f"JsonObject({self.text!r})"

    def _parse_values(self) -> dict[str, Any]:
        if self._values is None:
            self._values = self.to_dict()
        return self._values


EMPTY_JSON = JsonObject()
