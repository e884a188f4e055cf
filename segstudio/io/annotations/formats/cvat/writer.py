"""Writing CVAT for images XML."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from segstudio.core.json_object import EMPTY_JSON
from segstudio.io.annotations.base import ClassMask, EncodedFiles, ExportImage, WriteOptions
from segstudio.io.annotations.formats.cvat.choices import UNDEFINED_OPTION, list_declared_options
from segstudio.io.annotations.formats.cvat.reader import convert_subset_to_split
from segstudio.io.annotations.formats.cvat.shapes import FORMAT_NAME, encode_shape

_AttributeValues = dict[str, list[Any]]
"""The values that each attribute of one class has in the export."""


def encode_index(images: Iterable[ExportImage], options: WriteOptions) -> EncodedFiles:
    """Yield annotations.xml for `images`."""
    values_by_class: dict[str, _AttributeValues] = defaultdict(lambda: defaultdict(list))
    image_elements = [_create_image_element(image, values_by_class) for image in images]
    _assign_image_ids(image_elements)
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    root.append(_create_meta_element(image_elements, values_by_class, options))
    root.extend(sorted(image_elements, key=lambda element: (len(element.attrib["id"]), element.attrib["id"])))
    ElementTree.indent(root)
    yield "annotations.xml", ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _create_image_element(image: ExportImage, values_by_class: Mapping[str, _AttributeValues]) -> Element:
    fields = dict(image.source_fields.get(FORMAT_NAME, {}))
    if convert_subset_to_split(fields.get("subset", "")) != image.split:
        fields["subset"] = image.split or "default"
    element = Element("image", fields, name=image.name, width=str(image.shape[1]), height=str(image.shape[0]))
    for class_mask in image.objects:
        element.append(_create_shape_element(class_mask, values_by_class[class_mask.class_name]))
    for class_mask in image.empty_objects:
        if original := class_mask.source_fields.get(FORMAT_NAME):
            element.append(ElementTree.fromstring(original["xml"]))
    return element


def _create_shape_element(class_mask: ClassMask, attribute_values: _AttributeValues) -> Element:
    """Return the element of `class_mask`, and add its attributes to `attribute_values`."""
    tag, coordinates = encode_shape(class_mask.mask, class_mask.geometry)
    attributes = dict(class_mask.attributes)
    is_occluded = attributes.pop("occluded", False)
    if class_mask.track_id is not None:
        attributes["track_id"] = class_mask.track_id
    fields = {"z_order": str(class_mask.z_order), **class_mask.source_fields.get(FORMAT_NAME, {})}
    element = Element(
        tag, {"label": class_mask.class_name, "occluded": "1" if is_occluded else "0"} | coordinates | fields
    )
    for name, value in attributes.items():
        SubElement(element, "attribute", name=name).text = _format_value(value)
        attribute_values[name].append(value)
    return element


def _assign_image_ids(image_elements: Sequence[Element]) -> None:
    """Give each element without an imported id the lowest id that is not in use."""
    imported_ids = {element.get("id") for element in image_elements}
    free_ids = (image_id for image_id in map(str, count()) if image_id not in imported_ids)
    for element in image_elements:
        if "id" not in element.attrib:
            element.set("id", next(free_ids))


def _create_meta_element(
    image_elements: Sequence[Element], values_by_class: Mapping[str, _AttributeValues], options: WriteOptions
) -> Element:
    """Return the imported `meta` element, or a new one if there is none or it lacks a subset, with current labels."""
    meta = ElementTree.fromstring(options.source_fields.get(FORMAT_NAME, {}).get("meta", "<meta/>"))
    subsets = dict.fromkeys(element.attrib["subset"] for element in image_elements if "subset" in element.attrib)
    labels = meta.find("*/labels")
    if labels is None or subsets.keys() - {"default", *(element.text for element in meta.iter("subset"))}:
        meta = Element("meta")
        owner = SubElement(meta, "project" if subsets else "task")
        if subsets:
            tasks = SubElement(owner, "tasks")
            for subset in subsets:
                SubElement(SubElement(tasks, "task"), "subset").text = subset
            SubElement(owner, "subsets").text = "\n".join(subsets)
        else:
            SubElement(owner, "size").text = str(len(image_elements))
            SubElement(owner, "mode").text = "annotation"
        labels = SubElement(owner, "labels")
    shape_counts = Counter(shape.get("label") for element in image_elements for shape in element)
    labels[:] = [
        _create_label_element(name, values_by_class[name], shape_counts[name], options)
        for name in options.class_colours
    ]
    return meta


def _create_label_element(
    class_name: str, attribute_values: _AttributeValues, shape_count: int, options: WriteOptions
) -> Element:
    """Return the `label` element of `class_name`. CVAT ignores an attribute that its label does not declare."""
    original = options.class_fields.get(class_name, EMPTY_JSON).get(FORMAT_NAME, {})
    label = ElementTree.fromstring(original.get("xml", "<label><name/><color/><type>any</type></label>"))
    _find_or_add_child(label, "name").text = class_name
    if (colour := label.find("color")) is not None:
        colour.text = f"#{options.class_colours[class_name]:06x}"
    declarations = _find_or_add_child(label, "attributes")
    original_declarations = {declaration.findtext("name"): declaration for declaration in declarations}
    choices = options.attribute_choices.get(class_name, {})
    for name in dict.fromkeys([*attribute_values, *choices]):
        declaration, values = original_declarations.get(name), attribute_values.get(name, [])
        fields = _describe_choice(choices[name], values, shape_count, declaration) if name in choices else {}
        if declaration is None and name != "track_id" and (fields or values):
            declaration = SubElement(declarations, "attribute")
            fields = {"name": name, "mutable": "False", **(fields or _describe_attribute(values))}
        if declaration is not None:
            for tag, text in fields.items():
                _find_or_add_child(declaration, tag).text = text
    return label


def _describe_choice(
    choices: Sequence[str], values: Sequence[Any], shape_count: int, original: Element | None
) -> dict[str, str]:
    """Return the declaration fields to set for an attribute with `choices` that has `values` on `shape_count` shapes.

    An `original` declaration of a choice only gains the options that it lacks. The result is {} if an option contains a
    line break, which separates CVAT's options.
    """
    original_options = [] if original is None else list_declared_options(original)
    options = dict.fromkeys(filter(None, [*original_options, *choices, *map(_format_value, values)]))
    if not options or any("\n" in option for option in options):
        return {}
    if original_options:
        return {"values": "\n".join(options)} if len(options) > len(original_options) else {}
    if len(values) < shape_count:
        options = {UNDEFINED_OPTION: None} | options
    return {"input_type": "select", "default_value": next(iter(options)), "values": "\n".join(options)}


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _describe_attribute(values: Sequence[Any]) -> dict[str, str]:
    """Return CVAT's `input_type`, `default_value` and `values` for an attribute that has `values`."""
    value_types = set(map(type, values))
    if value_types == {bool}:
        return {"input_type": "checkbox", "default_value": "false", "values": "false"}
    if value_types <= {int, float}:
        limits_and_step = min(values), max(values), 1 if value_types == {int} else 0.001
        return {
            "input_type": "number",
            "default_value": str(min(values)),
            "values": "\n".join(map(str, limits_and_step)),
        }
    return {"input_type": "text", "default_value": "", "values": ""}


def _find_or_add_child(parent: Element, tag: str) -> Element:
    child = parent.find(tag)
    return SubElement(parent, tag) if child is None else child
