"""Statistics apply the non-linear calibrations of ImageJ and DICOM."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile

import segstudio
from segstudio.core.partition import Partition
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.runtime.context import RunContext
from segstudio.services.exchange.image_copies import _write_tiff
from tests.io.images.vendor_files import write_dicom
from tests.services.exchange.test_imagej import IMAGEJ_JAR


def assert_row_statistics(image, expected):
    """Compare the statistics of each row of `image` with those of the calibrated values `expected`."""
    labels = np.indices(image.shape, np.int32)[0] + 1
    table = compute_region_table(image, Partition.from_labels(labels), RunContext(), True)
    for name in ("mean", "std", "min", "max", "median"):
        np.testing.assert_allclose(table[f"{name}_grey"], getattr(np, name)(expected, axis=1), 1e-4, 1e-5, err_msg=name)


@pytest.mark.skipif(
    not (IMAGEJ_JAR.exists() and shutil.which("javac")),
    reason="needs ImageJ: python3 packaging/launch.py install-consumers",
)
def test_statistics_agree_with_the_calibrated_values_of_imagej(tmp_path, subtests):
    source_path = Path(__file__).with_name("ImageJCalibrations.java")
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ_JAR, source_path, tmp_path]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert len(lines) == 4 * 14
    for path, values in (line.split("\t") for line in lines):
        with subtests.test(Path(path).stem):
            assert_row_statistics(segstudio.open_image(path), np.array(values.split(), float).reshape(16, 16))


def test_exported_copy_keeps_the_curve(tmp_path):
    stored = np.arange(1, 61, dtype=np.uint8).reshape(6, 10)
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata={"cf": 5, "c0": 3, "c1": 0.5})
    _write_tiff(tmp_path / "copy.tif", segstudio.open_image(tmp_path / "a.tif"))
    assert_row_statistics(segstudio.open_image(tmp_path / "copy.tif"), 3 * stored**0.5)


def test_statistics_apply_a_modality_table(tmp_path):
    stored = np.arange(60, dtype=np.uint16).reshape(6, 10)
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [40, 5, 16])
    table.add_new("LUTData", "US", [index**2 for index in range(40)])
    path = write_dicom(tmp_path / "a.dcm", stored, ModalityLUTSequence=[table])
    assert_row_statistics(segstudio.open_image(path), (stored.clip(5, 44) - 5.0) ** 2)
