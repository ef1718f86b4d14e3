"""Build HTML and SVG as a tree, so that a name from the cluster can only ever be text."""

from xml.etree.ElementTree import Element, SubElement

from probes.text import printable


def add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    """An attribute's `_` is written as `-`, and one at its end is dropped, as in `class_`."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    child = SubElement(parent, tag, named)
    child.text = printable(text, 4000) if text else None
    return child
