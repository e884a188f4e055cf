"""Exports and batches of video, medical and microscope files."""

import shutil
import zipfile

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio
from segstudio.__main__ import main
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.images.decoders.video.source import VideoSource
from segstudio.services.datasets.discovery import list_image_names
from tests.io.images.vendor_files import PLANTED_NAME, STACK, VIDEO_DIRECTORY, write_dicom, write_stack, write_video
from tests.services.exchange.helpers import annotate_image, create_box_mask, save_image

PRIVATE_TEXTS = (PLANTED_NAME, "48.8584", "02.2945")
LABEL_PIXELS = np.full((20, 20, 3), 77, np.uint8)


def write_private_files(directory):
    """Write a file of each format with a name or a location in its metadata, and return their names."""
    for suffix in (".czi", ".nd2", ".lif", ".dcm"):
        write_stack(directory, suffix)
    for index in range(2):
        write_dicom(directory / f"ct/IM{index}", STACK[index, 0].copy(), index)
    write_dicom(directory / "single.dcm", STACK[0, 0].astype(np.uint8))
    shutil.copy(VIDEO_DIRECTORY / "h264.mp4", directory)
    with tifffile.TiffWriter(directory / "slide.svs") as tiff:
        description = f"Aperio Image Library\n32x32|MPP = 0.5|Patient = {PLANTED_NAME}|GPS = 48.8584"
        tiff.write(np.zeros((32, 32, 3), np.uint8), tile=(16, 16), description=description, metadata=None)
        tiff.write(np.zeros((8, 8, 3), np.uint8), description=description, metadata=None)
        tiff.write(LABEL_PIXELS, subfiletype=1, description="Aperio Image Library\nlabel 20x20", metadata=None)
    return list(list_image_names(directory))


def find_private_files(directory):
    """Return the names of the files below `directory` whose bytes, or whose members' bytes, hold a private text."""
    needles = [text.encode(encoding) for text in PRIVATE_TEXTS for encoding in ("ascii", "utf-16-le")]
    names = []
    for path in (path for path in directory.rglob("*") if path.is_file()):
        data = path.read_bytes()
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                data += b"".join(map(archive.read, archive.namelist()))
        if any(needle in data for needle in needles):
            names.append(path.name)
    return names


def test_exports_and_batches_hold_no_private_metadata(project, image_directory, tmp_path, capsys):
    names = write_private_files(image_directory)
    assert len(names) == 8
    assert len(find_private_files(image_directory)) == 9
    assert segstudio.read_header(image_directory / "slide.svs").planes == 1
    for name in names:
        header = segstudio.read_header(image_directory / name)
        annotate_image(project, name, [create_box_mask(2, 3, 9, 9, header.shape)], plane=header.planes - 1)
    for format in ANNOTATION_FORMATS.built_in:
        receipt = project.export(format, tmp_path / "out" / format)
        (tmp_path / f"out/{format}.txt").write_text(f"{receipt} {receipt.notes}")
        suffixes = {path.suffix for path in (tmp_path / "out" / format).rglob("*")}
        assert not suffixes & {".czi", ".nd2", ".lif", ".dcm", ".mp4", ".svs"}
    inputs = [str(image_directory / name) for name in names]
    options = ["--method", "felzenszwalb", "--plane", "0", "--jobs", "1", "--format", "tiff", "--format", "coco"]
    assert main(["run", *inputs, "--out", str(tmp_path / "out/batch"), *options]) == 0
    (tmp_path / "out/batch.txt").write_text(str(capsys.readouterr()))
    assert find_private_files(tmp_path / "out") == []


@pytest.mark.parametrize("dtype", [np.int16, np.uint8])
def test_dicom_copy_keeps_calibrated_values_and_inverted_display(project, image_directory, tmp_path, dtype):
    pixels = (STACK[0, 0].astype(int) - 2000).astype(dtype)
    attributes = {"RescaleIntercept": -1024, "RescaleSlope": 2, "PhotometricInterpretation": "MONOCHROME1"}
    write_dicom(image_directory / "a.dcm", pixels, **attributes)
    annotate_image(project, "a.dcm", [create_box_mask(2, 3, 9, 9, pixels.shape)])
    project.export("imagej", tmp_path / "out")
    [path] = (tmp_path / "out").rglob("a.tif")
    copy = segstudio.open_image(path)
    [offset], [scale] = copy.calibration
    assert np.array_equal(offset + scale * copy.pixels[..., 0], 2.0 * pixels - 1024)
    assert copy.is_display_inverted
    assert "vunit" in tifffile.tiffcomment(path)


def test_video_export_decodes_each_frame_once_from_one_open_file(project, image_directory, tmp_path, monkeypatch):
    frames = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3), np.uint8)
    write_video(image_directory / "a.mkv", frames, "FFV1")
    for plane in range(len(frames)):
        annotate_image(project, "a.mkv", [create_box_mask(2, 3, 9, 9, (16, 16))], plane=plane)
    calls, decode_plane = [], VideoSource.decode_plane
    monkeypatch.setattr(VideoSource, "decode_plane", lambda *call: calls.append(call) or decode_plane(*call))
    project.export("coco", tmp_path / "out")
    assert calls == [(calls[0][0], plane) for plane in range(len(frames))]
    assert np.array_equal([Image.open(path) for path in sorted((tmp_path / "out").rglob("*.png"))], frames)


def test_batch_skips_videos_among_images_unless_they_are_named(tmp_path, capsys):
    (directory := tmp_path / "photos").mkdir()
    video_path = write_video(directory / "clip.mkv", np.zeros((2, 16, 16, 3), np.uint8), "FFV1")

    def count_results(output_name, *inputs):
        options = ["--method", "felzenszwalb", "--jobs", "1", "--out", str(tmp_path / output_name)]
        assert main(["run", *map(str, inputs), *options]) == 0
        return len(list((tmp_path / output_name).rglob("*.png")))

    assert count_results("videos", directory) == 2
    save_image(directory / "a.png")
    assert count_results("named", directory, video_path) == 3
    assert "Skipped" not in capsys.readouterr().err
    assert count_results("mixed", directory) == 1
    assert "Skipped as videos among images: 1" in capsys.readouterr().err


def test_listing_omits_clip_of_live_photo(tmp_path):
    for name in ("IMG_1.HEIC", "IMG_1.MOV", "IMG_2.MOV"):
        (tmp_path / name).touch()
    assert list(list_image_names(tmp_path)) == ["IMG_1.HEIC", "IMG_2.MOV"]
