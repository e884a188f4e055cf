"""The images of an export: their metadata, bit depth and names, and the safety of the originals."""

import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

import segstudio
from segstudio.io.images import reader
from tests.services.exchange.helpers import IMAGE_SHAPE, annotate_image, create_box_mask, save_image

SINGLE_MASK = [create_box_mask(1, 1, 5, 5)]
PIXELS = np.random.default_rng(0).integers(0, 256, (*IMAGE_SHAPE, 3), np.uint8)
PRIVATE_TEXT = "private-location"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def create_private_metadata():
    """Return Pillow's save options for every kind of metadata, each of which contains PRIVATE_TEXT."""
    exif = Image.Exif()
    exif[0x013B] = PRIVATE_TEXT
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Comment", PRIVATE_TEXT)
    encoded_text = PRIVATE_TEXT.encode()
    return {"exif": exif, "pnginfo": png_info, "xmp": encoded_text, "comment": encoded_text, "icc_profile": PROFILE}


@pytest.mark.parametrize(
    ("name", "save_options"),
    [
        ("a.jpg", {}),
        ("a.JPG", {"progressive": True, "restart_marker_blocks": 1}),
        ("a.jpg", {"format": "MPO", "save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
        ("a.png", {}),
        ("a.tif", {}),
    ],
)
def test_copy_keeps_name_pixels_and_profile_without_metadata(
    project, image_directory, output_directory, name, save_options
):
    original_path = image_directory / name
    Image.fromarray(PIXELS).save(original_path, **create_private_metadata(), **save_options)
    original_path.write_bytes(original_path.read_bytes() + PRIVATE_TEXT.encode())
    annotate_image(project, name, SINGLE_MASK)
    assert project.export("coco", output_directory).notes == []
    copy_path = output_directory / "images/default" / name
    assert PRIVATE_TEXT.encode() not in copy_path.read_bytes()
    with Image.open(copy_path) as copy, Image.open(original_path) as original:
        assert np.array_equal(copy, original)
        assert copy.info["icc_profile"] == PROFILE
        assert getattr(copy, "n_frames", 1) == 1


def test_copy_does_not_share_storage_with_original(project, image_directory, output_directory):
    annotate_image(project, "a.jpg", SINGLE_MASK)
    original_data = (image_directory / "a.jpg").read_bytes()
    project.export("coco", output_directory)
    copy_path = output_directory / "images/default/a.jpg"
    assert copy_path.read_bytes() == original_data
    copy_path.write_bytes(b"rewritten by a trainer")
    assert (image_directory / "a.jpg").read_bytes() == original_data


@pytest.mark.parametrize(("dtype", "white", "channel_count"), [("u2", 4095, 1), ("f4", 1, 1), ("u2", 1000, 5)])
def test_copy_of_deep_image_spans_8_bits(project, image_directory, output_directory, dtype, white, channel_count):
    ramp = np.linspace(0, white, np.prod(IMAGE_SHAPE)).reshape(IMAGE_SHAPE).astype(dtype)
    tifffile.imwrite(image_directory / "a.tif", np.stack([ramp] * channel_count), imagej=True, metadata={"axes": "CYX"})
    annotate_image(project, "a.tif", SINGLE_MASK)
    assert project.export("coco", output_directory).notes == ["Converted to 8 bits, as displayed: a.tif."]
    copy = cv2.imread(output_directory / "images/default/a.tif", cv2.IMREAD_UNCHANGED)
    assert copy.dtype == np.uint8
    assert (copy.min(), copy.max()) == (0, 255)


def test_copy_for_imagej_keeps_channels_and_pixel_size(project, image_directory, output_directory):
    channels = np.random.default_rng(0).integers(0, 4096, (2, *IMAGE_SHAPE), np.uint16)
    metadata = {"axes": "CYX", "unit": "um", "Labels": ["DAPI", "β-tubulin"]}
    tifffile.imwrite(image_directory / "a.tif", channels, imagej=True, resolution=(4, 4), metadata=metadata)
    annotate_image(project, "a.tif", SINGLE_MASK)
    project.export("imagej", output_directory)
    [copy_path] = output_directory.rglob("a.tif")
    with tifffile.TiffFile(copy_path) as copy:
        assert copy.series[0].axes == "CYX"
        assert np.array_equal(copy.asarray(), channels)
        assert copy.imagej_metadata["Labels"] == metadata["Labels"]
    assert segstudio.open_image(copy_path).pixel_size == segstudio.PixelSize(0.25, 0.25, "µm")


def test_stack_copies_share_intensity_range_and_open_file_constant_times(
    project, image_directory, output_directory, monkeypatch
):
    ramp = np.linspace(0, 1, np.prod(IMAGE_SHAPE)).reshape(IMAGE_SHAPE)
    planes = np.stack([ramp * 100 * (index + 1) for index in range(10)]).astype(np.uint16)
    tifffile.imwrite(image_directory / "s.tif", planes)
    for plane in range(10):
        annotate_image(project, "s.tif", SINGLE_MASK, plane=plane)
    opened_paths = []
    open_file = reader.open_file
    monkeypatch.setattr(reader, "open_file", lambda path: opened_paths.append(path) or open_file(path))
    project.export("coco", output_directory)
    # Once each for the change check, the axes, the intensity range and the pixels.
    assert opened_paths.count(image_directory / "s.tif") <= 4
    copies = np.stack([Image.open(path) for path in sorted((output_directory / "images/default").iterdir())])
    assert np.abs(copies - planes * 0.255).max() <= 1


def test_imported_rotated_jpeg_keeps_its_file_name(project, image_directory, output_directory, write_input_file):
    save_image(image_directory / "a.jpg", orientation=6)
    document = {
        "images": [{"id": 7, "file_name": "a.jpg", "height": IMAGE_SHAPE[0], "width": IMAGE_SHAPE[1]}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]}],
    }
    project.import_annotations(write_input_file("input.json", document))
    assert "Encoded as JPEG at quality 95: a.jpg." in project.export("coco", output_directory).notes
    [image] = json.loads((output_directory / "annotations/instances_default.json").read_bytes())["images"]
    with Image.open(output_directory / "images/default" / image["file_name"]) as copy:
        assert image["file_name"] == "a.jpg"
        assert copy.size == IMAGE_SHAPE[::-1]
        assert not copy.getexif()


def test_default_export_leaves_out_missing_image(project, image_directory, output_directory):
    for name in ("a.png", "b.png"):
        annotate_image(project, name, SINGLE_MASK)
    (image_directory / "b.png").unlink()
    receipt = project.export("coco", output_directory)
    assert receipt.images == 1
    assert receipt.notes[0] == "The image is missing or cannot be read: b.png."


@pytest.mark.parametrize("subdirectory", ["", "day1"])
def test_default_export_among_originals_writes_no_copies(project, image_directory, subdirectory):
    names = ["day1/a.png", "day1/b.png"]
    for name in names:
        annotate_image(project, name, SINGLE_MASK)
    receipt = project.export("yolo", image_directory / subdirectory)
    assert "The images were not copied" in str(receipt)
    assert project.images == names


def test_copy_keeps_calibration_and_inverted_display(project, image_directory, tmp_path):
    values = np.linspace(0, 255, np.prod(IMAGE_SHAPE)).reshape(IMAGE_SHAPE).astype(np.uint8)
    description = "ImageJ=1.54f\ncf=0\nc0=-10.0\nc1=0.5\n"
    tifffile.imwrite(
        image_directory / "a.tif", values, photometric="miniswhite", description=description, metadata=None
    )
    annotate_image(project, "a.tif", SINGLE_MASK)
    for format in ("imagej", "yolo"):
        project.export(format, tmp_path / format)
    copy = segstudio.open_image(tmp_path / "imagej/images/a.tif")
    assert np.array_equal(copy.pixels[..., 0], values)
    assert copy.calibration == ((-10,), (0.5,))
    assert copy.is_display_inverted
    assert np.array_equal(Image.open(tmp_path / "yolo/images/a.png"), 255 - values)
