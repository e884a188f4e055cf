"""The declarations of CVAT's attributes that have a list of options."""

from xml.etree.ElementTree import Element

CHOICE_INPUT_TYPES = ("select", "radio")
UNDEFINED_OPTION = "__undefined__"
"""CVAT's option for an unset choice. CVAT gives the default option to each shape that lacks the attribute."""


def list_declared_options(declaration: Element) -> list[str]:
    """Return the distinct options of the `attribute` element `declaration`, or [] if it is no choice."""
    is_choice = declaration.findtext("input_type") in CHOICE_INPUT_TYPES
    return list(dict.fromkeys(filter(None, declaration.findtext("values", "").split("\n")))) if is_choice else []
