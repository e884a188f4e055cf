"""Compatibility with headless ImageJ, which reads SegStudio's exports and writes ROIs for SegStudio to import."""

import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.services.exchange.helpers import (
    annotate_image,
    assert_objects_equal,
    compute_iou,
    create_disjoint_masks,
    create_edge_case_masks,
    get_image_objects,
    save_image,
)

IMAGEJ_JAR = Path("/usr/share/java/ij.jar")
IMAGE_SHAPE = (48, 60)
# A ROI file stores only a spline's knots, so the importer refits the curve.
MIN_IOU = {"spline": 0.998}


def run_imagej(directory, files):
    """Return the (text, pixels) pairs that ImageJ decodes from `files` and from the ROIs it saves in `directory`.

    The result is keyed by path. The text is a ROI's name, or a label image's pixel size.
    """
    options = ["-Djava.awt.headless=true", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp", IMAGEJ_JAR]
    command = ["java", *options, Path(__file__).with_name("ImageJConsumer.java"), directory, *IMAGE_SHAPE[::-1], *files]
    process = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8")
    decoded_files = defaultdict(list)
    assert process.returncode == 0, process.stderr
    for file, text, pixels in (line.split("\t") for line in process.stdout.splitlines()):
        decoded_files[Path(file)].append((text, np.array(pixels.split(), int).reshape(IMAGE_SHAPE)))
    return decoded_files


@pytest.mark.skipif(
    not (IMAGEJ_JAR.exists() and shutil.which("javac")),
    reason="needs ImageJ: python3 packaging/launch.py install-consumers",
)
def test_imagej_agrees_on_exported_and_imported_pixels(project, image_directory, tmp_path, subtests):
    objects = annotate_image(project, "a.png", create_edge_case_masks(3, IMAGE_SHAPE), ["cat", "細胞/é"])
    calibration = {"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(image_directory / "b.tif", np.zeros(IMAGE_SHAPE, np.uint8), **calibration)
    disjoint_objects = annotate_image(project, "b.tif", create_disjoint_masks(3, 300, IMAGE_SHAPE))
    project.export("imagej", tmp_path / "exact", images="a.png")
    receipt = project.export("imagej", tmp_path / "simplified", images="a.png", simplify=1.5)
    for format in ("tiff", "png"):
        project.export(format, tmp_path / format, images="b.tif")
    exported_files = ["exact/a_rois.zip", "simplified/a_rois.zip", "tiff/b_masks.tif", "png/b_labels.png"]
    (imagej_directory := tmp_path / "imagej").mkdir()
    decoded_files = run_imagej(imagej_directory, [tmp_path / name for name in exported_files])
    exact, simplified, [(pixel_size, tiff)], [(_, png)] = (
        decoded_files.pop(tmp_path / name) for name in exported_files
    )

    with subtests.test("exported ROIs"):
        assert_objects_equal(exact, [(f"{name} #{number}", mask) for number, (name, mask) in enumerate(objects, 1)])
    with subtests.test("exported simplified ROIs"):
        ious = enumerate(
            (compute_iou(actual > 0, expected) for (_, actual), (_, expected) in zip(simplified, objects, strict=True)),
            1,
        )
        assert {loss.object: loss.iou for loss in receipt.losses} == {
            number: value for number, value in ious if value < 1
        }
    with subtests.test("exported label images"):
        labels = sum(number * mask for number, (_, mask) in enumerate(disjoint_objects, 1))
        assert np.array_equal(tiff, labels)
        assert np.array_equal(png, labels)
        assert pixel_size == "0.25 0.5 µm"
    assert len(decoded_files) == 13
    for file, rois in decoded_files.items():
        with subtests.test(roi_type := file.name.removesuffix("_rois.zip")):
            save_image(image_directory / f"{roi_type}.png", IMAGE_SHAPE)
            project.import_annotations(file)
            pairs = zip(get_image_objects(project, f"{roi_type}.png"), rois, strict=True)
            assert min(compute_iou(mask, pixels > 0) for (_, mask), (_, pixels) in pairs) >= MIN_IOU.get(roi_type, 1)
