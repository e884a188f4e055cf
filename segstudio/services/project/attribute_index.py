"""An index from attribute values to the image planes that have them."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from segstudio.core.json_object import JsonObject
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.file_summaries import FileSummary
from segstudio.services.project.project import Project

_MAX_LISTED_VALUES = 200
_IMAGE_OWNER = -1

type _SearchKey = tuple[str, int | None]
"""A normalized value, or "" for any value that is set, and its owner: a class id, _IMAGE_OWNER, or None for any."""


class AttributeValues(NamedTuple):
    """The values of one attribute on an image file and its objects."""

    texts: set[str]
    """The results of `format_attribute_value`."""
    search_keys: set[_SearchKey]


type FileAttributes = dict[str, AttributeValues]
"""The values of an image file, by attribute name."""


def format_attribute_value(value: Any) -> str:
    """Return the JSON `value` as a user would type it: text without quotes, and a whole number without a point."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def normalize_search_text(text: str) -> str:
    """Return `text` in a form in which case, Unicode composition and surrounding spaces make no difference."""
    return unicodedata.normalize("NFC", text).casefold().strip()


class AttributeIndex:
    """The attribute values of each image file. A worker thread reads them, without decoding any mask."""

    def __init__(self) -> None:
        self._values_by_name: dict[str, dict[str, AttributeValues]] = {}
        self._attributes_by_path: dict[str, FileAttributes] = {}
        self._listed_values: dict[str, list[str]] = {}

    def list_names(self) -> list[str]:
        """Return the names of the attributes in use, sorted."""
        return sorted(self._values_by_name, key=str.casefold)

    def list_values(self, name: str) -> list[str]:
        """Return the sorted values of the attribute `name`, or some of them if it has hundreds."""
        if name not in self._listed_values:
            texts: set[str] = set()
            for values in self._values_by_name.get(name, {}).values():
                texts |= values.texts
                if len(texts) > _MAX_LISTED_VALUES:
                    break
            self._listed_values[name] = sorted(texts, key=str.casefold)[:_MAX_LISTED_VALUES]
        return self._listed_values[name]

    def select_paths(self, paths: Iterable[str], name: str, value: str, class_id: int | None) -> list[str]:
        """Return those of `paths` whose image, or an object of `class_id` or of any class if None, has an attribute.

        The attribute `name` must have `value`, in any case. If `value` is empty, it must be neither false nor empty.
        """
        values_by_path, search_text = self._values_by_name.get(name, {}), normalize_search_text(value)
        keys = {(search_text, class_id), (search_text, _IMAGE_OWNER)}
        return [path for path in paths if path in values_by_path and keys & values_by_path[path].search_keys]

    def update_files(self, attributes_by_path: Mapping[str, FileAttributes]) -> None:
        """Replace the entries of the files in `attributes_by_path`, a result of `create_attribute_job`."""
        for path, attributes in attributes_by_path.items():
            if (old_attributes := self._attributes_by_path.get(path, {})) == attributes:
                continue
            self._attributes_by_path[path] = attributes
            self._listed_values.clear()
            for name in old_attributes:
                del self._values_by_name[name][path]
                if not self._values_by_name[name]:
                    del self._values_by_name[name]
            for name, values in attributes.items():
                self._values_by_name.setdefault(name, {})[path] = values


def create_attribute_job(
    project: Project, summaries: Mapping[str, FileSummary]
) -> Callable[[RunContext], dict[str, FileAttributes]]:
    """Return a thread-safe function that reads the attributes of the files of `summaries`, by relative path."""
    image_ids = [record.id for summary in summaries.values() for record in summary.image_records]
    read_attributes = project.create_attribute_reader(image_ids)

    def read_files(context: RunContext) -> dict[str, FileAttributes]:
        attributes_by_path: dict[str, FileAttributes] = {path: {} for path in summaries}
        for path, summary in summaries.items():
            context.check_cancelled()
            for record in summary.image_records:
                for owner, json_text in ((_IMAGE_OWNER, record.attributes.text), *read_attributes(record.id)):
                    for name, text, search_keys in _parse_values(owner, json_text):
                        values = attributes_by_path[path].setdefault(name, AttributeValues(set(), set()))
                        values.texts.add(text)
                        values.search_keys.update(search_keys)
        return attributes_by_path

    return read_files


@lru_cache(maxsize=2**16)  # Most objects share their attributes, and an edit indexes its whole image again.
def _parse_values(owner: int, json_text: str) -> tuple[tuple[str, str, tuple[_SearchKey, ...]], ...]:
    """Return the name, the formatted value and the search keys of each attribute that `owner` has in `json_text`."""
    try:
        values = JsonObject.from_text(json_text)
    except ValueError:  # Opening that image reports the damage.
        return ()
    entries = []
    for name, value in values.items():
        if value is not None and (search_text := normalize_search_text(text := format_attribute_value(value))):
            search_texts = (search_text,) if value is False else (search_text, "")
            entries.append((name, text, tuple(product(search_texts, (owner, None)))))
    return tuple(entries)
