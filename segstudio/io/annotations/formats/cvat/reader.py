"""Reading CVAT for images XML."""

import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from segstudio.core.errors import AnnotationError
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK
from segstudio.io.annotations.base import ClassMask, ImageShape, ImportEntry, ParsedAnnotations, ReadOptions
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors, read_file
from segstudio.io.annotations.formats.cvat.choices import UNDEFINED_OPTION, list_declared_options
from segstudio.io.annotations.formats.cvat.shapes import COORDINATE_NAMES, FORMAT_NAME, decode_shape
from segstudio.io.annotations.parsing import list_annotation_files, parse_image_shape
from segstudio.io.annotations.split_names import parse_split_name

_JSON_NUMBER_PATTERN = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")
_COLOUR_PATTERN = re.compile(r"#[0-9a-fA-F]{6}")
_NO_DECLARATION = Element("attribute")

_Declarations = Mapping[tuple[str, str], Element]
"""The `attribute` element of each declared attribute, by class name and attribute name."""


def read_annotations(path: Path, _: ReadOptions) -> ParsedAnnotations:
    """Parse the CVAT file `path`, or each one below the directory `path`."""
    entries: list[ImportEntry] = []
    class_colours: dict[str, int | None] = {}
    class_fields: dict[str, JsonObject] = {}
    attribute_choices: dict[str, dict[str, list[str]]] = {}
    meta_xml = None
    for file, _stem in list_annotation_files(path, (".xml",)):
        with prefix_errors(file):
            root = ElementTree.fromstring(read_file(file))
            if root.tag != "annotations":
                continue
            if root.find("track") is not None:
                raise AnnotationError("it is in the format CVAT for video. Export it as CVAT for images.")
            declarations = {}
            for label in root.iterfind("meta/*/labels/label"):
                name = label.findtext("name", "")
                colour = label.findtext("color", "")
                class_colours.setdefault(name, int(colour[1:], 16) if _COLOUR_PATTERN.fullmatch(colour) else None)
                class_fields.setdefault(name, _create_source_fields({"xml": _serialize_element(label)}))
                for attribute in label.iterfind("attributes/attribute"):
                    attribute_name = attribute.findtext("name", "")
                    declarations[name, attribute_name] = attribute
                    if options := [option for option in list_declared_options(attribute) if option != UNDEFINED_OPTION]:
                        attribute_choices.setdefault(name, {}).setdefault(attribute_name, options)
            if meta_xml is None and (meta := root.find("meta")) is not None:
                meta_xml = _serialize_element(meta)
            entries += [_create_entry(file, image, declarations) for image in root.iterfind("image")]
    source_fields = _create_source_fields({"meta": meta_xml} if meta_xml else {})
    return ParsedAnnotations(
        entries,
        class_colours,
        class_fields=class_fields,
        source_fields=source_fields,
        attribute_choices=attribute_choices,
    )


def convert_subset_to_split(subset: str) -> str:
    """Return SegStudio's name for one of CVAT's subsets, such as "val" for "Validation"."""
    return "" if subset.lower() == "default" else parse_split_name(subset) or subset.lower()


def _create_entry(file: Path, image: Element, declarations: _Declarations) -> ImportEntry:
    subset = image.get("subset", "")
    name = image.attrib["name"]
    return ImportEntry(
        # A project's export puts each subset's images in a directory of its name, and names may repeat between them.
        [f"{subset}/{name}", name] if convert_subset_to_split(subset) else [name],
        str(file),
        parse_image_shape(image.get("height"), image.get("width")),
        partial(_read_objects, file, image, declarations),
        split=convert_subset_to_split(subset),
        source_fields=_create_source_fields(
            {key: value for key, value in image.items() if key not in ("name", "width", "height")}
        ),
    )


def _read_objects(
    file: Path, image: Element, declarations: _Declarations, image_shape: ImageShape, warnings: list[str]
) -> list[ClassMask]:
    """Return the shapes of `image` that have pixels, followed by the others with their XML as source fields."""
    budget = DecodeBudget([file])
    objects: list[ClassMask] = []
    empty_elements = []
    for position, element in enumerate(image, 1):
        with prefix_errors(f"{file}, {image.get('name')}, shape {position}"):
            class_mask = element.tag in COORDINATE_NAMES and _read_object(element, declarations, image_shape, budget)
        if class_mask and class_mask.mask:
            objects.append(class_mask._replace(number=len(objects) + 1))
        else:
            warnings.append(f"a {element.tag} element has no area, and is kept only for an export to CVAT")
            empty_elements.append(element)
    for element in empty_elements:
        source_fields = _create_source_fields({"xml": _serialize_element(element)})
        objects.append(ClassMask(EMPTY_MASK, element.get("label", ""), len(objects) + 1, source_fields=source_fields))
    return objects


def _read_object(
    element: Element, declarations: _Declarations, image_shape: ImageShape, budget: DecodeBudget
) -> ClassMask:
    fields = dict(element.attrib)
    class_name = fields.pop("label")
    coordinates = {name: fields.pop(name) for name in COORDINATE_NAMES[element.tag] if name in fields}
    mask, geometry = decode_shape(element.tag, coordinates, image_shape, budget)
    attributes: dict[str, Any] = {"occluded": True} if fields.pop("occluded", "0") == "1" else {}
    for attribute in element.iterfind("attribute"):
        name = attribute.attrib["name"]
        declaration, text = declarations.get((class_name, name), _NO_DECLARATION), attribute.text or ""
        if not text == UNDEFINED_OPTION == declaration.findtext("default_value"):
            input_type = "number" if name == "track_id" else declaration.findtext("input_type", "")
            attributes[name] = _parse_attribute_value(text, input_type)
    track_id = attributes.pop("track_id") if type(attributes.get("track_id")) is int else None
    z_order = int(fields.pop("z_order", 0))
    if abs(z_order) >= 2**31:
        raise AnnotationError(f"z_order must be a 32-bit integer; got {z_order}.")
    return ClassMask(
        mask,
        class_name,
        number=0,
        geometry=geometry,
        attributes=JsonObject.from_mapping(attributes),
        track_id=track_id,
        source_fields=_create_source_fields(fields),
        z_order=z_order,
    )


def _parse_attribute_value(text: str, input_type: str) -> bool | int | float | str:
    if input_type == "checkbox" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return json.loads(text) if input_type == "number" and _JSON_NUMBER_PATTERN.fullmatch(text) else text


def _create_source_fields(fields: Mapping[str, Any]) -> JsonObject:
    return JsonObject.from_mapping({FORMAT_NAME: fields} if fields else {})


def _serialize_element(element: Element) -> str:
    return ElementTree.tostring(element, "unicode").strip()
