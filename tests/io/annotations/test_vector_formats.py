"""Round trips of LabelMe, GeoJSON and ImageJ files through a project."""

import base64
import io
import json
import zipfile

import numpy as np
import pytest
import roifile
import shapely
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi

import segstudio
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import ClassMask, ExportImage, ReadOptions, WriteOptions
from segstudio.io.annotations.edge_polygons import compute_edge_polygons
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.annotations.stack_planes import StackPlane, StackPosition, group_by_plane

IMAGE_SHAPE = (60, 80)
SQUARE = [[10, 10], [30, 10], [30, 30], [10, 30]]


@pytest.fixture
def project(tmp_path):
    """Return a project with the image a.png, and s.tif with 2 time points of 3 slices."""
    (directory := tmp_path / "photos").mkdir()
    Image.new("RGB", IMAGE_SHAPE[::-1]).save(directory / "a.png")
    stack = np.zeros((2, 3, *IMAGE_SHAPE), np.uint8)
    tifffile.imwrite(directory / "s.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    with segstudio.open_project(directory) as opened_project:
        yield opened_project


def write_json(path, data):
    path.write_text(json.dumps(data))
    return path


def read_json(path):
    return json.loads(path.read_bytes())


def read_objects(format_name, path):
    [entry] = ANNOTATION_FORMATS[format_name].read(path, ReadOptions()).entries
    return entry.read_objects(IMAGE_SHAPE, [])


def write_objects(format_name, directory, class_masks):
    """Write `class_masks` in `format_name`, and return the file's path."""
    objects = [class_mask for class_mask in class_masks if class_mask.mask]
    empty_objects = [class_mask for class_mask in class_masks if not class_mask.mask]
    image = ExportImage("b.png", "b", IMAGE_SHAPE, objects, relative_path="b.png", empty_objects=empty_objects)
    options = WriteOptions(dict.fromkeys((class_mask.class_name for class_mask in objects), 0x010203))
    [(name, content)] = ANNOTATION_FORMATS[format_name].encode_image(image, options)
    (directory / name).write_bytes(content)
    return directory / name


def create_box_mask(left, top, right, bottom):
    return Mask.from_array(np.ones((bottom - top, right - left), bool), left, top)


def create_shape(label, shape_type, points, **fields):
    return {"label": label, "points": points, "group_id": None, "shape_type": shape_type, "flags": {}, **fields}


def create_feature(geometry_type, coordinates, properties, **members):
    geometry = {"type": geometry_type, "coordinates": coordinates, **members}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def test_labelme_round_trip_keeps_every_shape_and_key(project, tmp_path):
    Image.fromarray(np.eye(4, dtype=np.uint8)).save(crop := io.BytesIO(), "PNG")
    shapes = [
        create_shape("cat", "polygon", [[0.1, 0.3], [20.7, 1e-3], [9, 22.2]], group_id=7, flags={"blurred": True}),
        create_shape("nose", "point", [[5.5, 5.5]], group_id=7, description="tip"),
        create_shape("dog", "rectangle", [[50.2, 40], [30, 20.9]], score=0.75, difficult=True, attributes={"age": 3}),
        create_shape("cat", "circle", [[60, 10], [64.5, 10]], group_id=7, description="tail"),
        create_shape("__ignore__", "rectangle", [[30, 20], [34, 24]]),
        create_shape("dog", "rotation", [[5, 40], [15, 35], [20, 45], [10, 50]], direction=0.46),
        create_shape("dog", "polygon", [[1, 1], [2, 2]]),
        create_shape("dog", "mask", [[70, 50], [73, 53]], mask=base64.b64encode(crop.getvalue()).decode()),
        create_shape("edge", "linestrip", [[0, 0], [5, 5], [9, 2]]),
    ]
    data = {"version": "2.4.0", "flags": {"night": True, "rain": False}, "shapes": shapes, "camera": {"id": 4}}
    data |= {"imagePath": "a.png", "imageData": None, "imageHeight": 60, "imageWidth": 80}
    project.import_annotations(write_json(tmp_path / "a.json", data))
    receipt = project.export("labelme", tmp_path / "out", copy_images=True)
    assert read_json(tmp_path / "out/a.json") == data
    assert (tmp_path / "out/a.png").is_file()
    assert project.classes == ["cat", "dog"]
    assert receipt.losses == []


@pytest.mark.parametrize("label", ["_background_", "__ignore__"])
def test_labelme_void_shape_erases_only_earlier_shapes(tmp_path, label):
    shapes = [
        create_shape("washer", "rectangle", [[10, 10], [49, 49]]),
        create_shape(label, "rectangle", [[20, 20], [39, 39]]),
        create_shape("bolt", "rectangle", [[25, 25], [29, 29]]),
    ]
    objects = read_objects("labelme", write_json(tmp_path / "a.json", {"shapes": shapes}))
    assert [(item.class_name, item.mask.area) for item in objects if item.mask] == [("washer", 1200), ("bolt", 25)]


def test_labelme_void_shape_spares_edited_object(tmp_path):
    shapes = [
        create_shape("hidden", "rectangle", [[21, 21], [22, 22]]),
        create_shape("washer", "rectangle", [[10, 10], [49, 49]]),
        create_shape("bolt", "rectangle", [[0, 0], [4, 4]]),
        create_shape("__ignore__", "rectangle", [[20, 20], [39, 39]]),
    ]
    washer, bolt, *empty_objects = read_objects("labelme", write_json(tmp_path / "a.json", {"shapes": shapes}))
    bolt = bolt._replace(mask=create_box_mask(0, 0, 25, 25), geometry=MASK_GEOMETRY)
    actual = read_objects("labelme", write_objects("labelme", tmp_path, [washer, bolt, *empty_objects]))
    assert [item.mask for item in actual if item.mask] == [washer.mask, bolt.mask]


def test_labelme_writer_gives_distinct_objects_distinct_groups(tmp_path):
    shapes = [create_shape("cat", "polygon", SQUARE, group_id=1)]
    [cat] = read_objects("labelme", write_json(tmp_path / "a.json", {"shapes": shapes}))
    objects = [cat, cat._replace(number=2), ClassMask(create_box_mask(0, 0, 3, 3), "cat", 3)]
    actual = read_json(write_objects("labelme", tmp_path, objects))["shapes"]
    assert [shape["group_id"] for shape in actual] == [1, 2, 3]


def test_labelme_writer_adds_missing_shape_type(tmp_path):
    objects = read_objects("labelme", write_json(tmp_path / "a.json", {"shapes": [{"label": "cat", "points": SQUARE}]}))
    [actual] = read_json(write_objects("labelme", tmp_path, objects))["shapes"]
    assert actual == {"label": "cat", "points": SQUARE, "shape_type": "polygon"}


def test_labelme_converts_pixel_centres_to_edges_and_back(tmp_path):
    shapes = [create_shape("cat", "polygon", SQUARE), create_shape("cat", "rectangle", [[2, 3], [8, 7]])]
    polygon, box = read_objects("labelme", write_json(tmp_path / "a.json", {"shapes": shapes}))
    assert polygon.geometry.rings == (((10.5, 10.5), (30.5, 10.5), (30.5, 30.5), (10.5, 30.5)),)
    assert box.geometry.rings == (((2, 3), (9, 8)),)
    objects = [ClassMask(item.mask, "cat", item.number, Geometry(*item.geometry[:3])) for item in (polygon, box)]
    actual = read_json(write_objects("labelme", tmp_path, objects))["shapes"]
    assert [shape["points"] for shape in actual] == [shape["points"] for shape in shapes]


@pytest.mark.parametrize("is_collection", [True, False])
def test_geojson_round_trip_keeps_qupath_features(project, tmp_path, is_collection):
    exterior = [[10.25, 10], [40, 10.5], [40, 40], [10, 40], [10.25, 10]]
    hole = [[20, 20], [20, 30], [30, 30], [20, 20]]
    derived_class = {"names": ["Tumor", "Positive"], "color": [200, 50, 50]}
    old_properties = {
        "classification": {"name": "Stroma", "colorRGB": -6895466},
        "measurements": [{"name": "Area", "value": 4.5}],
    }
    features = [
        create_feature(
            "Polygon",
            [exterior, hole],
            {"objectType": "cell", "classification": derived_class, "measurements": {"Area": 1.5}},
        )
        | {"id": "0e3f1c0a-58a5-4c5e-9d7b-3f1f6f1c2a11", "nucleusGeometry": {"type": "Polygon", "coordinates": [hole]}},
        create_feature(
            "MultiPoint", [[1, 2], [3, 4]], {"objectType": "annotation", "classification": {"name": "Spot"}}
        ),
        create_feature("Polygon", [hole], {"name": "Core 1", "color": [1, 2, 3], "isLocked": True}, isEllipse=True),
        create_feature("MultiPolygon", [[exterior]], old_properties) | {"id": "PathAnnotationObject"},
        create_feature("LineString", [[0, 0], [9, 9]], {}) | {"id": "PathAnnotationObject"},
    ]
    data = {"type": "FeatureCollection", "features": features} if is_collection else features
    project.import_annotations(write_json(tmp_path / "a.geojson", data))
    receipt = project.export("geojson", tmp_path / "out")
    assert read_json(tmp_path / "out/a.geojson")["features"] == features
    assert receipt.losses == []


def test_geojson_writer_updates_changed_class_and_drops_repeated_id(tmp_path):
    feature = create_feature("Polygon", [[*SQUARE, SQUARE[0]]], {"name": "A", "class": "old"}) | {"id": "x"}
    [original] = read_objects("geojson", write_json(tmp_path / "a.geojson", feature))
    path = write_objects("geojson", tmp_path, [original, original._replace(class_name="new", number=2)])
    first, second = read_json(path)["features"]
    assert first == feature
    assert "id" not in second
    assert second["properties"] == {"name": "A", "classification": {"name": "new", "color": [1, 2, 3]}}


def test_geojson_planes_survive_round_trip(project, tmp_path):
    features = [
        create_feature("Polygon", [[*SQUARE, SQUARE[0]]], {}),
        create_feature("Polygon", [[*SQUARE, SQUARE[0]]], {}, plane={"c": 1, "z": 2, "t": 1}),
    ]
    project.import_annotations(write_json(tmp_path / "s.geojson", features))
    project.import_annotations(write_json(tmp_path / "s_plane4.geojson", features[:1]))
    project.export("geojson", tmp_path / "out")
    [unpositioned] = read_json(tmp_path / "out/s_plane4.geojson")["features"]
    assert read_json(tmp_path / "out/s.geojson")["features"] == features[:1]
    assert read_json(tmp_path / "out/s_plane5.geojson")["features"] == features[1:]
    assert unpositioned["geometry"]["plane"] == {"c": -1, "z": 1, "t": 1}


def test_geojson_import_rejects_position_outside_stack(project, tmp_path):
    feature = create_feature("Polygon", [SQUARE], {}, plane={"c": -1, "z": 3, "t": 0})
    with pytest.raises(AnnotationError, match=r"s\.geojson: .*z=3, t=0.*T=2, Z=3"):
        project.import_annotations(write_json(tmp_path / "s.geojson", feature))


def test_imagej_round_trip_keeps_members_byte_for_byte(project, tmp_path):
    cortex = ImagejRoi.frompoints(np.array(SQUARE) + 0.3, name="cortex 🧠")
    cortex.group = 4
    cortex.stroke_color = b"\xff\x01\x02\x03"
    cortex.props = "stain: DAPI\n"
    line = ImagejRoi(roitype=ROI_TYPE.LINE, x2=4, y2=4, name="scale")
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=40, top=4, right=59, bottom=15, name="0009-0049")
    roifile.roiwrite(tmp_path / "a_RoiSet.zip", [cortex, line, oval])
    project.import_annotations(tmp_path / "a_RoiSet.zip")
    project.export("imagej", tmp_path / "out")
    with zipfile.ZipFile(tmp_path / "a_RoiSet.zip") as expected, zipfile.ZipFile(tmp_path / "out/a_rois.zip") as actual:
        assert actual.namelist() == expected.namelist()
        assert list(map(actual.read, actual.namelist())) == list(map(expected.read, expected.namelist()))
    assert project.classes == ["cortex 🧠", "object"]


def test_imagej_writer_keeps_metadata_of_edited_roi(tmp_path):
    roi = ImagejRoi.frompoints(SQUARE, name="cortex")
    roi.group = 4
    roi.fill_color = b"\x80\x01\x02\x03"
    roi.tofile(tmp_path / "a.roi")
    [original] = read_objects("imagej", tmp_path / "a.roi")
    edited = original._replace(mask=create_box_mask(1, 2, 5, 6), geometry=MASK_GEOMETRY)
    path = write_objects("imagej", tmp_path, [edited, edited._replace(class_name="🐝 bee", number=2)])
    first, second = roifile.roiread(path)
    assert (first.name, first.group, first.fill_color) == ("cortex", 4, roi.fill_color)
    assert first.coordinates().tolist() == [[1, 2], [5, 2], [5, 6], [1, 6]]
    assert second.name == "🐝 bee #2"


def test_imagej_writer_keeps_subpixel_vertices(tmp_path):
    ring = ((1.25, 2.5), (20.75, 3.0), (9.5, 18.125))
    class_mask = ClassMask(create_box_mask(1, 2, 20, 18), "cat", 1, Geometry(GeometryKind.POLYGON, (ring,)))
    [roi] = roifile.roiread(write_objects("imagej", tmp_path, [class_mask]))
    assert roi.coordinates().tolist() == [list(point) for point in ring]


def test_imagej_positions_survive_round_trip(project, tmp_path):
    rois = [ImagejRoi.frompoints(SQUARE, name="a", position=1), ImagejRoi.frompoints(SQUARE, name="b", c=0, z=2, t=1)]
    roifile.roiwrite(tmp_path / "s.zip", rois)
    ImagejRoi.frompoints(SQUARE, name="c").tofile(tmp_path / "s_plane3.roi")
    project.import_annotations(tmp_path / "s.zip")
    project.import_annotations(tmp_path / "s_plane3.roi")
    project.export("imagej", tmp_path / "out")
    [unpositioned] = roifile.roiread(tmp_path / "out/s_plane3_rois.zip")
    assert roifile.roiread(tmp_path / "out/s_plane1_rois.zip") == rois[:1]
    assert roifile.roiread(tmp_path / "out/s_plane5_rois.zip") == rois[1:]
    assert (unpositioned.position, unpositioned.z_position, unpositioned.t_position) == (4, 1, 2)


def test_imagej_roi_set_matches_only_image_beside_it(project, tmp_path):
    for name in ("left", "right"):
        (directory := tmp_path / "photos" / name).mkdir()
        Image.new("L", IMAGE_SHAPE[::-1]).save(directory / "scan.png")
        roifile.roiwrite(directory / "RoiSet.zip", [ImagejRoi.frompoints(SQUARE, name=name)])
    project.import_annotations(tmp_path / "photos", format="imagej")
    assert [item.class_name for item in project.objects("left/scan.png")] == ["left"]
    assert [item.class_name for item in project.objects("right/scan.png")] == ["right"]


def test_imagej_roi_set_beside_several_images_is_not_guessed(project, tmp_path):
    roifile.roiwrite(tmp_path / "photos/RoiSet.zip", [ImagejRoi.frompoints(SQUARE)])
    with pytest.raises(AnnotationError, match="no image RoiSet"):
        project.import_annotations(tmp_path / "photos/RoiSet.zip")


@pytest.mark.parametrize("axis_sizes", [{"T": 2, "Z": 3}, {"Z": 2, "T": 3}, {"T": 6}, {"Q": 6}])
def test_stack_plane_position_maps_back_to_plane(axis_sizes):
    for plane in range(6):
        indices = dict(zip(axis_sizes, np.unravel_index(plane, tuple(axis_sizes.values())), strict=True))
        position = StackPlane(plane, axis_sizes).get_position()
        assert position == StackPosition(indices.get("Z", indices.get("Q", 0)), indices.get("T", 0))
        assert group_by_plane([(position, "shape")], axis_sizes) == {plane: ["shape"]}


def test_compute_edge_polygons_traces_valid_exact_outlines():
    rng = np.random.default_rng(0)
    ys, xs = np.indices((5, 8))
    for _ in range(200):
        starts = rng.integers(0, 4, (5, 1))
        pixels = (xs >= starts) & (xs < starts + rng.integers(1, 5, (5, 1)))
        [polygons] = compute_edge_polygons([ClassMask.from_array(pixels, "cat", 1)], pixels.shape, 0)
        geometry = shapely.MultiPolygon([(exterior, holes) for exterior, *holes in polygons])
        assert geometry.is_valid
        assert geometry.area == pixels.sum()
        assert np.array_equal(shapely.contains_xy(geometry, xs + 0.5, ys + 0.5), pixels)
