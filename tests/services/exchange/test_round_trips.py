"""Round trips: consumers and the importer decode the exported masks exactly, or the receipt reports the losses."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageOps

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import ClassMask, ExportImage, WriteOptions
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.services.exchange.export_writer import write_and_verify_annotations
from segstudio.testing import check_annotation_format
from tests.services.exchange.consumers import CONSUMERS
from tests.services.exchange.helpers import (
    CLASS_NAMES,
    FORMATS,
    IMAGE_SHAPE,
    NON_OVERLAPPING_FORMATS,
    annotate_image,
    assert_objects_equal,
    compute_iou,
    create_box_mask,
    create_disjoint_masks,
    create_edge_case_masks,
    get_image_objects,
    save_image,
    split_components,
)

FORMAT_VARIANTS = [*((format, False) for format in FORMATS), ("coco", True), ("labelme", True)]


@pytest.mark.parametrize("format", FORMATS)
def test_format_passes_the_public_contract_test(format):
    check_annotation_format(ANNOTATION_FORMATS[format])


def select_representable_masks(format, masks):
    """Return `masks`, or for YOLO the largest component of each, since it stores one polygon per object."""
    return [max(split_components(mask), key=np.sum) for mask in masks] if format == "yolo" else masks


@pytest.mark.parametrize(("format", "polygons"), FORMAT_VARIANTS)
@given(mask=arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.booleans(), fill=st.nothing()))
def test_consumer_decodes_any_small_mask_exactly(tmp_path_factory, format, polygons, mask):
    output_directory = tmp_path_factory.mktemp("out")
    masks = split_components(mask) if format == "yolo" else [mask] * int(mask.any())
    class_masks = [ClassMask(Mask.from_array(pixels), "cat", number) for number, pixels in enumerate(masks, 1)]
    (output_directory / "a.png").touch()
    with open_staged_output(output_directory) as staged_output:
        export_image = ExportImage("a.png", "a", mask.shape, class_masks, relative_path="a.png")
        write_options = WriteOptions({"cat": 255}, polygons=polygons)
        assert (
            write_and_verify_annotations(
                [export_image], ANNOTATION_FORMATS[format], write_options, staged_output, RunContext()
            ).losses
            == []
        )
        staged_output.commit({})
    assert_objects_equal(CONSUMERS[format](output_directory, "a", mask.shape), [("cat", pixels) for pixels in masks])


@pytest.mark.parametrize(("format", "polygons"), FORMAT_VARIANTS)
def test_edge_case_masks_round_trip_exactly(project, open_other_project, output_directory, format, polygons):
    expected_objects = {}
    for seed, image_shape in enumerate([IMAGE_SHAPE, (57, 40), (1, 19), (19, 1)]):
        masks = (
            create_disjoint_masks(seed, 6, image_shape)
            if format in NON_OVERLAPPING_FORMATS
            else select_representable_masks(format, create_edge_case_masks(seed, image_shape))
        )
        expected_objects[f"p{seed}"] = image_shape, annotate_image(project, f"p{seed}.png", masks)
    receipt = project.export(format, output_directory, polygons=polygons)
    other_project = open_other_project()
    assert (receipt.images, receipt.objects) == (4, sum(len(objects) for _, objects in expected_objects.values()))
    assert (receipt.losses, receipt.lowest_iou) == ([], 1)
    conversion_notes = ["Encoded as JPEG at quality 95: 4 images, such as p0.png."] * (format == "voc")
    split_notes = ["3 images for training, and 1 for validation."] * ANNOTATION_FORMATS[format].needs_validation_split
    assert receipt.notes == conversion_notes + split_notes
    assert other_project.import_annotations(output_directory)[:3] == (format, 4, receipt.objects)
    for stem, (image_shape, objects) in expected_objects.items():
        assert_objects_equal(CONSUMERS[format](output_directory, stem, image_shape), objects)
        assert_objects_equal(get_image_objects(other_project, f"{stem}.png"), objects)


@pytest.mark.parametrize(
    ("format", "simplify"),
    [
        *((name, 0) for name in (*NON_OVERLAPPING_FORMATS, "yolo")),
        *((name, 1.5) for name in FORMATS if name not in NON_OVERLAPPING_FORMATS),
    ],
)
def test_receipt_ious_match_consumer_masks(project, output_directory, format, simplify):
    objects = annotate_image(project, "a.png", create_edge_case_masks(5))
    receipt = project.export(format, output_directory, simplify=simplify)
    actual = CONSUMERS[format](output_directory, "a", IMAGE_SHAPE)
    if format == "voc":  # An object that is wholly covered is not in the mask.
        labels = np.array(Image.open(output_directory / "SegmentationObject/a.png"))
        actual = [(name, labels == number) for number, (name, _) in enumerate(objects, 1)]
    ious = {
        number: compute_iou(expected_object[1], actual_object[1])
        for number, (expected_object, actual_object) in enumerate(zip(objects, actual, strict=True), 1)
    }
    assert {loss.object: loss.iou for loss in receipt.losses} == {
        number: value for number, value in ious.items() if value < 1
    }
    assert receipt.lowest_iou == min(ious.values()) < 1


@pytest.mark.parametrize("format", NON_OVERLAPPING_FORMATS)
def test_receipt_reports_each_overlap(project, output_directory, format):
    annotate_image(
        project,
        "a.png",
        [
            create_box_mask(0, 0, 10, 10),
            create_box_mask(8, 8, 12, 12),
            create_box_mask(20, 0, 22, 1),
            create_box_mask(20, 0, 22, 1),
        ],
    )
    object_ids = [project_object.id for project_object in project.objects("a.png")]
    assert [(loss.kind, str(loss)) for loss in project.export(format, output_directory).losses] == [
        ("overlap", f"a.png, object {object_ids[0]} (cat): 4 pixels went to an overlapping object"),
        ("overlap", f"a.png, object {object_ids[2]} (sea lion): 2 pixels went to an overlapping object, leaving none"),
    ]


def test_receipt_reports_joined_parts_and_filled_hole(project, output_directory):
    ring_with_centre = create_box_mask(0, 0, 9, 9) & ~create_box_mask(1, 1, 8, 8) | create_box_mask(4, 4, 5, 5)
    annotate_image(project, "a.png", [create_box_mask(0, 0, 3, 1) | create_box_mask(6, 0, 9, 1), ring_with_centre])
    receipt = project.export("yolo", output_directory)
    assert [(loss.object, loss.kind, loss.detail) for loss in receipt.losses] == [
        (1, "part", "2 separate parts became 1; 3 pixels gained, 0 lost"),
        (2, "part", "2 separate parts became 1; 3 pixels gained, 0 lost"),
        (2, "hole", "3 pixels of 1 hole filled"),
    ]
    assert "2 objects changed (lowest IoU 0.6666)" in str(receipt)


@pytest.mark.parametrize("format", [name for name in FORMATS if name not in NON_OVERLAPPING_FORMATS])
def test_simplify_reduces_file_size_within_tolerance(project, tmp_path, format):
    ys, xs = np.indices((90, 90))
    distances = np.hypot(xs - 45, ys - 45)
    file_sizes = []
    annotate_image(project, "a.png", [distances < 40])
    for simplify in (0, 2):
        output_directory = tmp_path / f"out{simplify}"
        project.export(format, output_directory, simplify=simplify, polygons=format in ("coco", "labelme"))
        file_sizes.append(sum(path.stat().st_size for path in output_directory.rglob("[!.]*.*")))
    [(_, actual)] = CONSUMERS[format](output_directory, "a", (90, 90))
    assert file_sizes[1] < file_sizes[0]
    assert actual[distances < 37].all()
    assert not actual[distances > 43].any()


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "voc"])
def test_round_trip_supports_more_than_255_objects(
    project, open_other_project, image_directory, output_directory, write_input_file, format
):
    save_image(image_directory / "a.png")
    np.save(
        path := write_input_file("a.npy", b""),
        np.arange(IMAGE_SHAPE[0] * IMAGE_SHAPE[1]).reshape(IMAGE_SHAPE) * create_box_mask(0, 0, 31, 9),
    )
    assert project.import_annotations(path, by_class=True).objects == 278
    assert project.export(format, output_directory).losses == []
    (other_project := open_other_project()).import_annotations(output_directory)
    assert_objects_equal(CONSUMERS[format](output_directory, "a", IMAGE_SHAPE), get_image_objects(project, "a.png"))
    assert_objects_equal(get_image_objects(other_project, "a.png"), get_image_objects(project, "a.png"))


@pytest.mark.parametrize("format", ["png", "tiff"])
def test_by_class_export_writes_one_label_per_class(project, open_other_project, output_directory, format):
    masks = create_disjoint_masks(1, 7)
    annotate_image(project, "a.png", masks)
    assert project.export(format, output_directory, by_class=True).losses == []
    expected = [(name, np.any(masks[index::3], axis=0)) for index, name in enumerate(CLASS_NAMES)]
    labels = np.array(Image.open(output_directory / ("a_labels.png" if format == "png" else "a_masks.tif")))
    assert np.array_equal(labels, sum(number * mask for number, (_, mask) in enumerate(expected, 1)))
    assert (output_directory / "classes.csv").read_text("utf-8-sig") == "label,class\n1,cat\n2,dog\n3,sea lion\n"
    (other_project := open_other_project()).import_annotations(output_directory)
    assert_objects_equal(get_image_objects(other_project, "a.png"), expected)


@pytest.mark.parametrize("copy_images", [False, True])
@pytest.mark.parametrize("validation", [0, 0.4])
@pytest.mark.parametrize("format", FORMATS)
def test_round_trip_matches_rotated_images_planes_and_duplicate_stems(
    project, open_other_project, image_directory, output_directory, format, validation, copy_images
):
    save_image(image_directory / "rotated.jpg", orientation=6)
    tifffile.imwrite(image_directory / "stack.tif", np.zeros((5, *IMAGE_SHAPE), np.uint16))
    names = ["rotated.jpg", "a.jpg", "a.png", "x/a.png", "y/a.png", "images/a.png", "train/b.png", "b.png", "b.1.png"]
    image_keys = [*((name, 0) for name in names), ("stack.tif", 0), ("stack.tif", 3)]
    expected_objects = [
        annotate_image(project, name, [create_box_mask(index, 2, index + 4, 9)], plane=plane)
        for index, (name, plane) in enumerate(image_keys)
    ]
    assert project.export(format, output_directory, copy_images=copy_images, validation=validation).losses == []
    (other_project := open_other_project()).import_annotations(output_directory)
    for image_key, objects in zip(image_keys, expected_objects, strict=True):
        assert_objects_equal(get_image_objects(other_project, *image_key), objects)


@pytest.mark.parametrize("format", FORMATS)
def test_exported_data_set_opens_as_project(project, open_other_project, output_directory, format):
    expected_objects = [
        annotate_image(project, f"{name}.jpg", [create_box_mask(index, 2, index + 4, 9)])
        for index, name in enumerate("abc")
    ]
    project.export(format, output_directory, copy_images=True, validation=0.3)
    (other_project := open_other_project(output_directory)).import_annotations(output_directory)
    images = sorted((name for name in other_project.images if name.endswith(".jpg")), key=lambda name: name[-5:])
    for name, objects in zip(images, expected_objects, strict=True):
        assert_objects_equal(get_image_objects(other_project, name), objects)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_export_copies_rotated_image_upright_or_warns(project, image_directory, tmp_path, orientation):
    save_image(image_directory / "a.jpg", orientation=orientation)
    annotate_image(project, "a.jpg", [create_box_mask(0, 0, 30, 2)])
    assert project.export(
        "coco",
        tmp_path / "copied",
    ).notes == ["Converted to PNG without loss: a.jpg."]
    copy = Image.open(tmp_path / "copied/images/default/a.png")
    assert np.array_equal(copy, ImageOps.exif_transpose(Image.open(image_directory / "a.jpg")))
    assert not copy.getexif()
    assert "Stored with an EXIF rotation" in str(project.export("coco", tmp_path / "linked", copy_images=False))


def test_export_copies_plane_with_original_values(project, image_directory, output_directory):
    planes = np.random.default_rng(0).integers(0, 60_000, (5, *IMAGE_SHAPE), np.uint16)
    tifffile.imwrite(image_directory / "stack.tif", planes)
    annotate_image(project, "stack.tif", [create_box_mask(0, 0, 3, 3)], plane=2)
    project.export("imagej", output_directory)
    [copy_path] = output_directory.rglob("stack_plane2.*[fg]")
    assert np.array_equal(Image.open(copy_path), planes[2])


@pytest.mark.parametrize("format", FORMATS)
def test_export_objects_writes_selected_regions(image_directory, output_directory, format):
    save_image(image_directory / "a.png")
    run = segstudio.segment(image_directory / "a.png", "slic")
    assert segstudio.export_objects(run, output_directory, format, regions=[1, 3]).objects == 2
    assert_objects_equal(
        CONSUMERS[format](output_directory, "a", IMAGE_SHAPE), [("region", run.labels == label) for label in (1, 3)]
    )
