from functools import partial

import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import pytest
from pydicom import uid

from segstudio.core.errors import ImageError
from segstudio.core.pixel_size import PixelSize
from segstudio.io.images.reader import read_file_header, read_image
from segstudio.io.images.registry import IMAGE_READERS, is_image_directory
from segstudio.services.datasets.discovery import list_image_names
from segstudio.testing import check_image_reader
from tests.io.images.vendor_files import write_dicom
from tests.sample_images import DATA_DIRECTORY

SLICES = np.random.default_rng(0).integers(0, 4096, (6, 8, 10), np.int16)
SHUFFLED_INDICES = (3, 0, 5, 1, 4, 2)


def create_item(**attributes):
    (item := pydicom.Dataset()).update(attributes)
    return [item]


def assert_planes_equal(path, expected):
    assert read_file_header(path).planes == len(expected)
    assert all(np.array_equal(read_image(path, index).pixels[..., 0], plane) for index, plane in enumerate(expected))


def test_dicom_has_calibration_pixel_size_and_inverted_display(tmp_path):
    (pixels := SLICES[0].copy())[0] = -2000
    attributes = {"RescaleIntercept": -1024, "RescaleSlope": 2, "PixelSpacing": [0.5, 0.25]}
    attributes |= {"PhotometricInterpretation": "MONOCHROME1", "PixelPaddingValue": -2000}
    check_image_reader(IMAGE_READERS["dicom"], path := write_dicom(tmp_path / "a.dcm", pixels, **attributes))
    image = read_image(path)
    assert np.array_equal(image.pixels[..., 0], pixels)
    assert np.array_equal(image.valid, pixels != -2000)
    assert (image.calibration, image.pixel_size) == (((-1024,), (2,)), PixelSize(0.25, 0.5, "mm"))
    assert image.is_display_inverted


@pytest.mark.parametrize(
    ("transfer_syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="J2K")),
        (uid.HTJ2KLossless, imagecodecs.htj2k_encode),
    ],
)
def test_compressed_cine_loop_is_decoded_along_t(tmp_path, transfer_syntax, encode):
    path = write_dicom(tmp_path / "a.dcm", SLICES.view(np.uint16), None, transfer_syntax, encode, FrameTime=40)
    assert_planes_equal(path, SLICES)
    assert read_file_header(path).axis_steps == {"T": (0.04, "s")}


def test_enhanced_dicom_has_attributes_of_each_frame(tmp_path):
    shared = create_item(
        PixelMeasuresSequence=create_item(PixelSpacing=[2, 2]),
        PlaneOrientationSequence=create_item(ImageOrientationPatient=[0, 1, 0, 0, 0, -1]),
    )
    frames = [
        create_item(
            PlanePositionSequence=create_item(ImagePositionPatient=[3 * index, 0, 0]),
            PixelValueTransformationSequence=create_item(RescaleIntercept=index, RescaleSlope=1),
        )[0]
        for index in range(6)
    ]
    path = write_dicom(
        tmp_path / "a.dcm", SLICES, SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=frames
    )
    header = read_file_header(path)
    assert (header.sizes, header.axis_steps, header.pixel_size.x) == ({"Z": 6}, {"Z": (3, "mm")}, 2)
    assert read_image(path, 4).calibration == ((4,), (1,))


def test_dicom_directory_is_sorted_by_position_and_split_into_series(tmp_path):
    for number, index in enumerate(SHUFFLED_INDICES):
        write_dicom(tmp_path / f"ct/IM{number}", SLICES[index], 2.5 * index - 4, InstanceNumber=number, SeriesNumber=1)
    write_dicom(tmp_path / "ct/A", SLICES[0, :4], 0, SeriesInstanceUID="1.2.4", SeriesNumber=2)
    (tmp_path / "ct/notes.txt").write_text("Not an image")
    assert list(list_image_names(tmp_path)) == ["ct"]
    assert_planes_equal(tmp_path / "ct", [*SLICES, SLICES[0, :4]])
    header = read_file_header(tmp_path / "ct")
    assert (header.axis_steps, header.get_coordinates(5)) == ({"Z": (2.5, "mm")}, {"series": 0, "Z": 5})


@pytest.mark.parametrize(("keyword", "axis"), [("TriggerTime", "T"), ("InstanceNumber", "volume")])
def test_dicom_directory_with_repeated_positions_has_outer_axis(tmp_path, keyword, axis):
    for number, index in enumerate(SHUFFLED_INDICES):
        write_dicom(tmp_path / f"{number}.dcm", SLICES[index], index % 3, **{keyword: index // 3})
    assert read_file_header(tmp_path).sizes == {axis: 2, "Z": 3}
    assert_planes_equal(tmp_path, SLICES)


def test_dicom_directory_reports_missing_and_truncated_slices(tmp_path):
    paths = [write_dicom(tmp_path / f"{index}.dcm", SLICES[index], index) for index in (0, 1, 3)]
    assert read_file_header(tmp_path).axis_steps == {}
    paths[2].write_bytes(paths[2].read_bytes()[:-9])
    with pytest.raises(ImageError, match=r"3\.dcm: the pixel data is incomplete"):
        read_image(tmp_path)


@pytest.mark.parametrize("cause", ["radiographs", "two studies", "photograph", "subdirectory"])
def test_directory_of_unrelated_images_is_not_one_image(tmp_path, cause):
    for index in range(3):
        study_uid = f"1.{index if cause == 'two studies' else 2}"
        position = None if cause == "radiographs" else index
        write_dicom(tmp_path / f"{index}.dcm", SLICES[index], position, StudyInstanceUID=study_uid)
    if cause == "photograph":
        PIL.Image.new("L", (4, 4)).save(tmp_path / "photograph.png")
    elif cause == "subdirectory":
        (tmp_path / "more").mkdir()
    assert not is_image_directory(tmp_path)
    assert list(list_image_names(tmp_path))[:3] == ["0.dcm", "1.dcm", "2.dcm"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"TotalPixelMatrixColumns": 10}, "whole-slide images are not supported"),
        ({"transfer_syntax": uid.MPEG2MPML, "encode": np.ndarray.tobytes}, "compression is not supported: MPEG2"),
        ({"Rows": 60000, "Columns": 60000}, "3,600 megapixels"),
    ],
)
def test_unsupported_dicom_is_rejected_with_cause(tmp_path, options, message):
    with pytest.raises(ImageError, match=message):
        read_image(write_dicom(tmp_path / "a.dcm", SLICES[0], **options))


@pytest.mark.parametrize("path", sorted(DATA_DIRECTORY.glob("vendor/*.dcm")), ids=lambda path: path.name)
def test_dicom_reader_equals_library_on_every_frame(path):
    dataset = pydicom.dcmread(path)
    dataset.pixel_array_options(decoding_plugin="pillow" if dataset.file_meta.TransferSyntaxUID.is_compressed else "")
    expected = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    assert np.array_equal([read_image(path, index).pixels for index in range(len(expected))], expected)
