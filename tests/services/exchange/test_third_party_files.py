"""Importing annotation files as other programs write them."""

import io
import json
import zipfile

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from segstudio import AnnotationError
from tests.services.exchange.consumers import rasterize_coco_segmentation, rasterize_geometry, rasterize_labelme_shape
from tests.services.exchange.helpers import (
    IMAGE_SHAPE,
    assert_objects_equal,
    create_box_mask,
    create_edge_case_masks,
    get_image_objects,
    save_image,
)

FIRST_MASK, SECOND_MASK = create_box_mask(2, 3, 9, 8), create_box_mask(12, 10, 20, 20)
FIRST_MASK_VERTICES = [[2, 3], [9, 3], [9, 8], [2, 8]]
# Pixel centres of the corners of FIRST_MASK, as a mask converter writes them.
YOLO_POLYGON = " ".join(f"{x / 31:.6f} {y / 23:.6f}" for x, y in [(2, 3), (8, 3), (8, 7), (2, 7)])


@pytest.fixture
def import_objects(project, image_directory):
    """Return a function that imports `path` and returns the objects of a.png. Its `notes` are the last import's."""
    save_image(image_directory / "a.png")

    def import_file(path, **options):
        import_file.notes = project.import_annotations(path, replace=True, **options).notes
        return get_image_objects(project, "a.png")

    return import_file


def encode_png(pixels, palette=None):
    image = Image.fromarray(pixels if pixels.dtype == np.uint16 else pixels.astype(np.uint8))
    if palette:
        image.putpalette(palette)
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def create_colour_mask(first_colour, second_colour, background_colour=(0, 0, 0)):
    return np.array([background_colour, first_colour, second_colour], np.uint8)[FIRST_MASK + 2 * SECOND_MASK]


def create_coco_data(annotations):
    records = [
        {"id": index, "image_id": "1", "category_id": 0, **annotation} for index, annotation in enumerate(annotations)
    ]
    return {"images": [{"id": 1, "file_name": "a.png"}], "annotations": records, "categories": [{"id": 0, "name": 5}]}


def test_coco_import_rasterizes_polygons_as_pycocotools(import_objects, write_input_file):
    rng = np.random.default_rng(0)
    segmentations = [
        [rng.uniform(-5, 35, 2 * rng.integers(3, 9)).round(2).tolist() for _ in range(1 + index % 3)]
        for index in range(90)
    ]
    expected = [
        ("5", pixels)
        for segmentation in segmentations
        if (pixels := rasterize_coco_segmentation(segmentation, IMAGE_SHAPE)).any()
    ]
    assert_objects_equal(
        import_objects(
            write_input_file(
                "i.json", create_coco_data({"segmentation": segmentation} for segmentation in segmentations)
            )
        ),
        expected,
    )


@pytest.mark.parametrize("is_compressed", [False, True])
def test_coco_import_decodes_crowd_run_lengths(import_objects, write_input_file, is_compressed):
    def encode_counts(mask):
        if is_compressed:
            return coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        return np.diff([0, *np.flatnonzero(np.diff(mask.ravel("F"), prepend=False)), mask.size]).tolist()

    masks = create_edge_case_masks(1)
    data = create_coco_data(
        {"segmentation": {"size": IMAGE_SHAPE, "counts": encode_counts(mask)}, "iscrowd": 1} for mask in masks
    )
    assert_objects_equal(import_objects(write_input_file("i.json", data)), [("5", mask) for mask in masks])


@pytest.mark.parametrize("outline", [{}, {"segmentation": []}, {"segmentation": None}, {"segmentation": [[]]}])
def test_coco_import_fills_box(import_objects, write_input_file, outline):
    assert_objects_equal(
        import_objects(write_input_file("i.json", create_coco_data([{"bbox": [2, 3, 7, 5], **outline}]))),
        [("5", FIRST_MASK)],
    )
    assert import_objects.notes == []


@pytest.mark.parametrize(
    ("shape_type", "point_count"), [("polygon", 7), ("oriented_rectangle", 4), ("rectangle", 2), ("circle", 2)]
)
def test_labelme_import_rasterizes_shapes_as_labelme(
    project, image_directory, write_input_file, shape_type, point_count
):
    save_image(image_directory / "a.png", image_shape := (150, 130))
    rng = np.random.default_rng(1)
    point_arrays = (
        rng.uniform(-10, 140, 2) + rng.uniform(-40, 40, (point_count, 2)).round(index % 3) for index in range(240)
    )
    shapes = [
        {"label": "bee", "shape_type": shape_type, "points": points.round(index % 4).tolist()}
        for index, points in enumerate(point_arrays)
    ]
    project.import_annotations(write_input_file("a.json", {"shapes": shapes}))
    expected = [("bee", pixels) for shape in shapes if (pixels := rasterize_labelme_shape(shape, image_shape)).any()]
    assert_objects_equal(get_image_objects(project, "a.png"), expected)


def test_labelme_import_merges_groups_and_reports_lines(import_objects, write_input_file):
    shapes = [
        {"label": "bee", "shape_type": "rectangle", "points": [[8, 7], [2, 3]], "group_id": 0},
        {"label": "ant", "points": [[2, 3], [8, 3], [8, 7], [2, 7]], "group_id": 0},
        {"label": "bee", "shape_type": "rectangle", "points": [[12, 10], [19, 10], [19, 19], [12, 19]], "group_id": 0},
        {"label": "bee", "shape_type": "line", "points": [[0, 0], [5, 5]]},
    ]
    path = write_input_file("renamed.json", {"shapes": shapes, "imagePath": "..\\pictures\\a.png"})
    assert_objects_equal(import_objects(path), [("bee", FIRST_MASK | SECOND_MASK), ("ant", FIRST_MASK)])
    assert import_objects.notes == ["A line has no area, and was left out."]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (encode_png(FIRST_MASK * 3 + SECOND_MASK * 200), ["class 3", "class 200"]),
        (encode_png((FIRST_MASK * 3 + SECOND_MASK * 60_000).astype(np.uint16)), ["class 3", "class 60000"]),
        (encode_png(FIRST_MASK + SECOND_MASK * 2, [9, 9, 9, 5, 5, 5, 5, 5, 5]), ["class 1", "class 2"]),
        (encode_png(create_colour_mask((0, 0, 255), (255, 0, 0))), ["#0000ff", "#ff0000"]),
        (encode_png(create_colour_mask((0, 0, 255), (255, 0, 0), (255, 255, 255))), ["#0000ff", "#ff0000"]),
        (encode_png(create_colour_mask((0, 9, 0, 255), (9, 0, 0, 255), (7, 7, 7, 0))), ["#000900", "#090000"]),
    ],
    ids=["grey", "16-bit", "palette", "colour", "on white", "transparent"],
)
def test_label_image_import_reads_objects_or_classes(import_objects, write_input_file, content, names):
    assert_objects_equal(
        import_objects(write_input_file("a.png", content)), [("object", FIRST_MASK), ("object", SECOND_MASK)]
    )
    assert_objects_equal(
        import_objects(write_input_file("a.png", content), by_class=True),
        list(zip(names, (FIRST_MASK, SECOND_MASK), strict=True)),
    )


@pytest.mark.parametrize("format", ["BMP", "GIF"])
@pytest.mark.parametrize(
    "palette", [[9, 9, 200, 5, 5, 5, 0, 0, 0], [0, 0, 0, 7, 0, 0, 7, 0, 0]], ids=["blue", "duplicate colours"]
)
def test_label_image_import_reads_palette_by_index(import_objects, write_input_file, format, palette):
    image = Image.open(io.BytesIO(encode_png(FIRST_MASK + SECOND_MASK * 2, palette)))
    image.save(content := io.BytesIO(), format, optimize=False)
    path = write_input_file(f"a.{format.lower()}", content.getvalue())
    for import_path in (path, path.parent):
        assert_objects_equal(
            import_objects(import_path, by_class=True), [("class 1", FIRST_MASK), ("class 2", SECOND_MASK)]
        )


def test_label_image_import_treats_transparent_gif_index_as_background(import_objects, write_input_file):
    image = Image.open(io.BytesIO(encode_png(2 - FIRST_MASK - 2 * SECOND_MASK, [9, 0, 0, 0, 9, 0, 0, 0, 9])))
    image.save(content := io.BytesIO(), "GIF", optimize=False, transparency=2)
    assert_objects_equal(
        import_objects(write_input_file("a.gif", content.getvalue())), [("object", FIRST_MASK), ("object", SECOND_MASK)]
    )


def test_label_image_import_distinguishes_adjacent_uint64_labels(import_objects, write_input_file):
    np.save(content := io.BytesIO(), FIRST_MASK * np.uint64(2**63) + SECOND_MASK * np.uint64(2**63 + 1))
    assert_objects_equal(
        import_objects(write_input_file("a.npy", content.getvalue())), [("object", FIRST_MASK), ("object", SECOND_MASK)]
    )


def test_label_image_import_reads_class_list_among_unrelated_files(import_objects, write_input_file):
    with zipfile.ZipFile(backup := io.BytesIO(), "w") as archive:
        archive.writestr("a.png", b"")
    for name, content in {"backup.zip": backup.getvalue(), "README.txt": "Masks", "classes.txt": "bee"}.items():
        write_input_file(f"labels/{name}", content)
    assert_objects_equal(
        import_objects(write_input_file("labels/a.png", encode_png(FIRST_MASK * 255)).parent), [("bee", FIRST_MASK)]
    )


@pytest.mark.parametrize(
    "files",
    [
        {
            "data.yaml": "nc: 2\nnames: [yes, no]",
            "train/labels/a.txt": f"1 {YOLO_POLYGON}",
            "README.roboflow.txt": "Hi",
        },
        {"pets.yaml": "names:\n  0: x\n  4: no", "labels/val/a.txt": f"4.0\t{YOLO_POLYGON} 0.93\r\n\r\n"},
        {"obj.names": "#1\r\nno\r\n\r\n", "train.txt": "data/a.png", "obj_train_data/a.txt": f"1 {YOLO_POLYGON}"},
        {"classes.txt": "\ufeffno", "a.txt": f"\ufeff0 {5.5 / 31} {5.5 / 23} {7 / 31} {5 / 23}"},
    ],
    ids=["Roboflow", "predictions", "CVAT", "LabelImg"],
)
def test_yolo_import_reads_layouts_of_other_tools(import_objects, write_input_file, files):
    names_file, *_ = [write_input_file(name, content) for name, content in files.items()]
    for path in (names_file, names_file.parent):
        assert_objects_equal(import_objects(path), [("no", FIRST_MASK)])


def test_yolo_import_rasterizes_polygons_as_opencv(import_objects, write_input_file):
    polygons = np.random.default_rng(2).integers(0, IMAGE_SHAPE[::-1], (80, 5, 2), np.int32)
    lines = (
        "0 " + " ".join(f"{coordinate:.6g}" for coordinate in (polygon / IMAGE_SHAPE[::-1]).ravel())
        for polygon in polygons
    )
    expected = [("class 0", cv2.fillPoly(np.zeros(IMAGE_SHAPE, np.uint8), [polygon], 1) > 0) for polygon in polygons]
    assert_objects_equal(import_objects(write_input_file("a.txt", "\n".join(lines))), expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": "names: [bee]", "a.txt": f"0 {YOLO_POLYGON}\n1 {YOLO_POLYGON}"}, "line 2: class 1 is not among"),
        ({"a.txt": "0 2 3 8 3 8 7"}, "line 1: .*from 0 to 1"),
        ({"a.txt": "0 0,5 0,5 0,1 0,1"}, "line 1: .*'0,5'"),
        (
            {"data.yaml": "kpt_shape: [2, 2]\nnames: [bee]", "a.txt": f"0 {YOLO_POLYGON} 0.1 0.1 0.1"},
            "kpt_shape requires 8",
        ),
        ({"classes.txt": "bee\n\nant", "a.txt": f"1 {YOLO_POLYGON}"}, "after bee is empty"),
        ({"data.yaml": "", "a.txt": f"0 {YOLO_POLYGON}"}, "lists no classes"),
        (
            {"labelmap.txt": "bee:1,2,3::\nTotal", "SegmentationClass/a.png": encode_png(FIRST_MASK)},
            "line 2: expected a unique name.*'Total'",
        ),
        (
            {"labelmap.txt": "bee:1,2::", "SegmentationClass/a.png": encode_png(FIRST_MASK)},
            "line 1: expected a unique name.*'bee:1,2::'",
        ),
        (
            {
                "labelmap.txt": "bee:1,2,3::",
                "SegmentationClass/a.png": encode_png(create_colour_mask((1, 2, 3), (4, 5, 6))),
            },
            "4,5,6 is not in",
        ),
        ({"a.png": encode_png(np.ones((4, 5)))}, "5 × 4 pixels and its image is 31 × 23"),
        (
            {"a.json": {"shapes": [{"label": "x", "shape_type": "blob", "points": FIRST_MASK_VERTICES}]}},
            "shape 1: .*blob",
        ),
        ({"a.json": {"shapes": [{"points": FIRST_MASK_VERTICES}]}}, "shape 1: the key 'label' is missing"),
        ({"a.geojson": [{"type": "Feature", "geometry": {"type": "Blob"}}]}, "feature 1: .*Blob"),
        ({"a.zip": b"PK no zip"}, r"a\.zip: it is malformed"),
    ],
)
def test_import_error_names_malformed_entry(import_objects, write_input_file, files, message):
    first_path, *_ = [write_input_file(name, content) for name, content in files.items()]
    with pytest.raises(AnnotationError, match=message):
        import_objects(first_path)


def test_voc_import_numbers_unlisted_classes_and_skips_void(import_objects, write_input_file):
    palette = np.zeros((256, 3), np.uint8)
    palette[[1, 2, 8, 255]] = [(128, 0, 0), (0, 128, 0), (64, 0, 0), (224, 224, 192)]
    void = 255 * create_box_mask(0, 0, 31, 1)
    write_input_file("SegmentationObject/a.png", encode_png(2 * FIRST_MASK + SECOND_MASK + void, palette.tobytes()))
    for colours in (palette.tobytes(), None):
        path = write_input_file("SegmentationClass/a.png", encode_png(8 * (FIRST_MASK | SECOND_MASK) + void, colours))
        assert_objects_equal(import_objects(path.parents[1]), [("class 8", SECOND_MASK), ("class 8", FIRST_MASK)])
        assert "named by their pixel values" in import_objects.notes[0]
        assert import_objects.notes[1].startswith("Void pixels are in no object")


@pytest.mark.parametrize(
    ("label_map", "pixels"),
    [
        ("ant:1,2,3::\r\nbackground:0,0,0::\r\nbee: 9, 9, 9:head:\r\n", create_colour_mask((1, 2, 3), (9, 9, 9))),
        ("_background_:0,0,0::\nant:1,2,3::\nbee:9,9,9::", FIRST_MASK + 2 * SECOND_MASK),
        (
            "background:255,255,255::\nant:0,0,0::\nbee:9,9,9::",
            create_colour_mask((0, 0, 0), (9, 9, 9), (255, 255, 255)),
        ),
    ],
    ids=["colour", "grey", "a black class"],
)
def test_voc_import_reads_label_map(project, import_objects, write_input_file, label_map, pixels):
    write_input_file("SegmentationClass/a.png", encode_png(pixels))
    assert_objects_equal(
        sorted(import_objects(write_input_file("labelmap.txt", label_map))), [("ant", FIRST_MASK), ("bee", SECOND_MASK)]
    )
    assert project.classes == ["ant", "bee"]


def test_voc_import_reports_black_class_as_background(import_objects, write_input_file):
    write_input_file("SegmentationClass/a.png", encode_png(FIRST_MASK))
    assert_objects_equal(import_objects(write_input_file("labelmap.txt", "road\nbee")), [("bee", FIRST_MASK)])
    assert import_objects.notes == ["The class road is black, and was taken for the background."]


def create_feature(geometry, plane=None, **properties):
    geometry_data = shapely.geometry.mapping(geometry) | ({"plane": plane} if plane else {})
    return {"type": "Feature", "geometry": geometry_data, "properties": properties or None}


def test_geojson_import_reads_qupath_features(import_objects, write_input_file):
    ring = shapely.Point(15.2, 11.1).buffer(13) - shapely.Point(14, 10).buffer(4.4)
    multipolygon = shapely.MultiPolygon([shapely.box(2, 3, 9, 8), shapely.box(12, 10, 20, 20)])
    features = [
        create_feature(ring, classification={"names": ["Tumor", "Positive"]}),
        create_feature(shapely.force_3d(multipolygon), classification={"name": None}),
        create_feature(shapely.Point(1, 1)),
    ]
    for data in (features, {"type": "FeatureCollection", "features": features}):
        actual = import_objects(write_input_file("a.png.geojson", data))
        assert_objects_equal(
            actual, [("Tumor: Positive", rasterize_geometry(ring, IMAGE_SHAPE)), ("object", FIRST_MASK | SECOND_MASK)]
        )
        assert import_objects.notes[0] == "A Point has no area, and was left out."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_import_accepts_windows_encodings(import_objects, write_input_file, encoding):
    text = json.dumps(
        create_feature(shapely.Polygon(FIRST_MASK_VERTICES), classification="Zürich"), ensure_ascii=False, indent=1
    )
    assert_objects_equal(
        import_objects(write_input_file("a.geojson", text.replace("\n", "\r\n").encode(encoding))),
        [("Zürich", FIRST_MASK)],
    )


def test_imagej_import_reports_rois_without_area(import_objects, write_input_file):
    text = ImagejRoi(roitype=ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, right=9, bottom=9, text="Hi", text_name="Arial")
    line = ImagejRoi(roitype=ROI_TYPE.LINE, x2=4, y2=4)
    cell = ImagejRoi.frompoints(FIRST_MASK_VERTICES)
    cell.group = 3
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("__MACOSX/._0.roi", b"junk")
        for index, roi in enumerate((text, line, cell)):
            archive.writestr(f"{index}.roi", roi.tobytes())
    assert_objects_equal(
        import_objects(write_input_file("a_RoiSet.zip", content.getvalue())), [("group 3", FIRST_MASK)]
    )
    assert import_objects.notes == [
        f"A ROI of the type {kind} has no area, and was left out." for kind in ("text", "line")
    ]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".roi", ImagejRoi.frompoints(FIRST_MASK_VERTICES, position=2).tobytes()),
        (".geojson", create_feature(shapely.Polygon(FIRST_MASK_VERTICES), {"c": -1, "z": 2, "t": 0})),
    ],
    ids=["ImageJ", "QuPath"],
)
def test_import_takes_plane_from_file_name_or_position(project, image_directory, write_input_file, suffix, content):
    tifffile.imwrite(image_directory / "s.tif", np.zeros((5, *IMAGE_SHAPE), np.uint8))
    project.import_annotations(write_input_file(f"s{suffix}", content))
    project.import_annotations(write_input_file(f"s_plane4{suffix}", content))
    assert_objects_equal(get_image_objects(project, "s.tif", 0), [])
    assert_objects_equal(get_image_objects(project, "s.tif", 2), [("object", FIRST_MASK)])
    assert_objects_equal(get_image_objects(project, "s.tif", 4), [("object", FIRST_MASK)])
