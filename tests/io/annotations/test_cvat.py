"""CVAT for images XML: reading CVAT's own output, and a lossless round trip through a project."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.services.project.attribute_edits import add_attribute_choices, get_attribute_choices

CVAT_XML = """<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta><project><id>7</id><name>roads</name>
    <tasks><task><id>3</id><subset>Train</subset></task><task><id>4</id><subset>Validation</subset></task></tasks>
    <labels>
      <label><name>car &amp; van</name><color>#fa3253</color><type>any</type><attributes>
        <attribute><name>parked</name><input_type>checkbox</input_type></attribute>
        <attribute><name>doors</name><input_type>number</input_type></attribute>
        <attribute><name>plate</name><input_type>text</input_type></attribute>
      </attributes></label>
      <label><name>unused</name><color>#000080</color><type>tag</type><attributes/></label>
    </labels>
  </project></meta>
  <image id="2" name="b.png" subset="Validation" task_id="4" width="40" height="30"/>
  <image id="10" name="a.png" subset="Train" task_id="3" width="40" height="30">
    <box label="car &amp; van" source="manual" occluded="1" xtl="2.00" ytl="3.00" xbr="12.00" ybr="8.00" z_order="2">
      <attribute name="parked">true</attribute><attribute name="doors">4</attribute>
      <attribute name="plate">007</attribute>
    </box>
    <box label="car &amp; van" occluded="0" xtl="20" ytl="10" xbr="30" ybr="14" rotation="90.00" z_order="0"/>
    <polygon label="car &amp; van" occluded="0" points="1.00,20.00;9.10,20.00;1.00,28.10" z_order="0" group_id="5"/>
    <ellipse label="car &amp; van" occluded="0" cx="20" cy="22" rx="6" ry="3" z_order="0"/>
    <mask label="car &amp; van" occluded="0" rle="1, 3, 2" left="35" top="1" width="3" height="2" z_order="0"/>
    <polyline label="car &amp; van" occluded="0" points="1.00,1.00;5.00,5.00" z_order="0"/>
    <tag label="unused" source="manual"/>
  </image>
</annotations>
"""
Y, X = np.indices((30, 40)) + 0.5


@pytest.fixture
def project(tmp_path):
    (tmp_path / "images").mkdir()
    for brightness, name in enumerate(("a.png", "b.png")):
        Image.new("L", (40, 30), brightness).save(tmp_path / "images" / name)
    (tmp_path / "annotations.xml").write_text(CVAT_XML, encoding="utf-8")
    with segstudio.open_project(tmp_path / "images") as project:
        yield project


def canonicalize_file(path):
    return ElementTree.canonicalize(from_file=path, strip_text=True)


def test_import_rasterizes_each_shape_and_types_its_attributes(project, tmp_path):
    report = project.import_annotations(tmp_path / "annotations.xml")
    box, rotated_box, polygon, ellipse, mask = project.objects("a.png")
    assert report.format == "cvat"
    assert project.classes == ["car & van", "unused"]
    assert (box.geometry, box.box, box.area) == ("box", (2, 3, 12, 8), 50)
    assert box.attributes == {"occluded": True, "parked": True, "doors": 4, "plate": "007"}
    assert (rotated_box.box, rotated_box.area) == ((23, 7, 27, 17), 40)
    assert np.array_equal(polygon.mask, (X > 1) & (Y > 20) & (X + Y < 29.1))
    assert np.array_equal(ellipse.mask, np.hypot((X - 20) / 6, (Y - 22) / 3) < 1)
    assert np.argwhere(mask.mask).tolist() == [[1, 36], [1, 37], [2, 35]]
    assert project.state("b.png") == "empty"


def test_round_trip_changes_no_element_or_attribute(project, tmp_path):
    project.import_annotations(tmp_path / "annotations.xml")
    receipt = project.export("cvat", tmp_path / "output")
    assert receipt.losses == []
    assert canonicalize_file(tmp_path / "output" / "annotations.xml") == canonicalize_file(tmp_path / "annotations.xml")


def test_export_declares_attributes_and_writes_vertices(project, tmp_path):
    project.add_polygon("a.png", [[2.5, 3.25], [20, 4], [12.75, 21.5]], "sail", attributes={"torn": True, "size": 2})
    project.add_object("b.png", np.hypot(X - 9, Y - 9) < 5, "buoy")
    assert project.export("cvat", tmp_path / "output").losses == []
    root = ElementTree.parse(tmp_path / "output" / "annotations.xml").getroot()
    assert root.find("image/polygon").get("points") == "2.5,3.25;20.0,4.0;12.75,21.5"
    assert [element.text for element in root.iterfind("meta//attribute/input_type")] == ["checkbox", "number"]
    assert [image.get("id") for image in root.iterfind("image")] == ["0", "1"]


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ('rle="1, 3, 2"', 'rle="1, 3, 9"', "a.png, shape 5: its rle does not fit its box of 3 × 2"),
        ('width="3"', 'width="3000000"', "far outside"),
        ('xtl="2.00" ', "", "the key 'xtl' is missing"),
        ("<version>", "<track/><version>", "CVAT for video"),
        ("</annotations>", "", "malformed"),
    ],
)
def test_import_rejects_invalid_file_and_changes_nothing(project, tmp_path, original, replacement, message):
    (tmp_path / "annotations.xml").write_text(CVAT_XML.replace(original, replacement), encoding="utf-8")
    with pytest.raises(segstudio.AnnotationError, match=message):
        project.import_annotations(tmp_path / "annotations.xml")
    assert project.classes == []


def read_declarations(directory):
    declarations = ElementTree.parse(directory / "annotations.xml").iterfind("meta/*/labels/label/attributes/attribute")
    tags = "input_type", "default_value", "values"
    return {item.findtext("name"): tuple(map(item.findtext, tags)) for item in declarations}


def test_choice_attribute_is_a_select_that_survives_a_round_trip(tmp_path):
    for name in ("source", "target"):
        (tmp_path / name).mkdir()
        Image.new("L", (40, 30)).save(tmp_path / name / "a.png")
    attribute_sets = [{"size": "L", "grade": "2", "note": "x"}, {"size": "removed option"}]
    with segstudio.open_project(tmp_path / "source") as project:
        for index, attributes in enumerate(attribute_sets):
            project.add_box("a.png", (10 * index, 0, 10 * index + 5, 5), "cell", attributes=attributes)
        with project._open_transaction() as transaction:
            [object_class] = transaction.project.classes.values()
            choices = {"size": ["S", "L"], "grade": ["1", "2"]}
            transaction.stage_change(object_class, add_attribute_choices(object_class, choices))
        project.export("cvat", tmp_path / "first")
    expected_declarations = {
        "size": ("select", "S", "S\nL\nremoved option"),
        "grade": ("select", "__undefined__", "__undefined__\n1\n2"),
        "note": ("text", "", ""),
    }
    assert read_declarations(tmp_path / "first") == expected_declarations

    # CVAT writes the default option for a shape that lacked the attribute.
    path, size_element = tmp_path / "first/annotations.xml", '<attribute name="size">removed option</attribute>'
    path.write_text(
        path.read_text().replace(size_element, size_element + '<attribute name="grade">__undefined__</attribute>')
    )
    with segstudio.open_project(tmp_path / "target") as project:
        project.import_annotations(path)
        assert [dict(item.attributes) for item in project.objects("a.png")] == attribute_sets
        [object_class] = project._project.classes.values()
        assert get_attribute_choices(object_class) == {"size": ("S", "L", "removed option"), "grade": ("1", "2")}
        project.export("cvat", tmp_path / "second")
        assert read_declarations(tmp_path / "second") == expected_declarations
        project.add_box("a.png", (20, 0, 25, 5), "cell", attributes={"grade": "3"})
        project.export("cvat", tmp_path / "third")
        assert read_declarations(tmp_path / "third")["grade"] == ("select", "__undefined__", "__undefined__\n1\n2\n3")
