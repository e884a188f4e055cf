import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

import segstudio
from segstudio.io.labels.reader import read_ground_truth, read_labels
from tests.sample_images import create_disc_image, is_same_partition, load_sample_pixels

LABELS = create_disc_image(60, 80)[1]
COLOURS = np.uint8([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (255, 0, 0), (255, 255, 255), (9, 9, 9)])


def write_palette_png(path):
    pillow_image = Image.fromarray(LABELS)
    pillow_image.putpalette([200, 0, 0] * 256)  # The indices are the labels, whatever their colours.
    pillow_image.save(path)


def write_rotated_png(path):
    exif = Image.Exif()
    exif[274] = 6
    pillow_image = Image.fromarray(np.rot90(LABELS))
    pillow_image.putpalette(COLOURS.tobytes())
    pillow_image.save(path, exif=exif)


def create_bsds_variables(*references):
    cells = np.empty((1, len(references)), object)
    cells[0] = [{"Segmentation": reference, "Boundaries": reference * 0} for reference in references]
    return {"groundTruth": cells}


WRITERS = {
    "grey.png": lambda path: Image.fromarray(LABELS * 40).save(path),
    "16-bit.png": lambda path: Image.fromarray(LABELS * np.uint16(10_000)).save(path),
    "palette.png": write_palette_png,
    "rotated.png": write_rotated_png,
    "on black.png": lambda path: Image.fromarray(COLOURS[LABELS]).save(path),
    "on white.png": lambda path: Image.fromarray(
        np.where(LABELS[..., None], create_disc_image(60, 80)[0], 255).astype(np.uint8)
    ).save(path),
    "on transparent.png": lambda path: Image.fromarray(
        np.dstack([COLOURS[LABELS - 1 + (LABELS == 0)], LABELS.clip(0, 1) * 255])
    ).save(path),
    "32-bit.tif": lambda path: tifffile.imwrite(path, LABELS * np.uint32(700_000_000)),
    "float.tif": lambda path: tifffile.imwrite(path, LABELS.astype(np.float32)),
    "array.npy": lambda path: np.save(path, LABELS),
    "matrix.mat": lambda path: savemat(path, {"L": LABELS.astype(float)}),
    "bsds.mat": lambda path: savemat(path, create_bsds_variables(LABELS)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_truth_gives_same_labels_for_every_encoding(tmp_path, name):
    WRITERS[name](tmp_path / name)
    [labels] = read_ground_truth(tmp_path / name, LABELS.shape)
    assert is_same_partition(labels, LABELS)
    assert np.array_equal(labels == 0, LABELS == 0)


def test_read_labels_returns_every_reference_in_mat_file(tmp_path):
    savemat(tmp_path / "a.mat", create_bsds_variables(LABELS + 1, LABELS // 3 + 1))
    assert np.array_equal(read_labels(tmp_path / "a.mat"), [LABELS + 1, LABELS // 3 + 1])


def test_read_truth_selects_plane_of_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([LABELS * 0, LABELS]), imagej=True, metadata={"axes": "ZYX"})
    assert np.array_equal(read_ground_truth(tmp_path / "a.tif", LABELS.shape, plane=1), [LABELS])


@pytest.mark.parametrize(
    ("name", "write", "reason"),
    [
        ("small.png", lambda path: Image.new("L", (8, 6)).save(path), "8 × 6 pixels and the image is 80 × 60"),
        ("lossy.jpg", lambda path: Image.fromarray(LABELS).save(path), "JPEG"),
        ("photo.png", lambda path: Image.fromarray(load_sample_pixels()[:60, :80]).save(path), "shades"),
        ("grey photo.png", lambda path: Image.fromarray(load_sample_pixels("Coins")[:60, :80]).save(path), "shades"),
        (
            "smooth.png",
            lambda path: Image.fromarray(cv2.blur(create_disc_image(60, 80)[0], (2, 2))).save(path),
            "antialiasing",
        ),
        ("probabilities.tif", lambda path: tifffile.imwrite(path, np.float32(LABELS / 7)), "not whole numbers"),
        ("two.mat", lambda path: savemat(path, {"a": LABELS, "b": LABELS}), "It has: a, b"),
        ("truncated.mat", lambda path: path.write_bytes(b"MATLAB 5.0"), "damaged"),
        ("objects.npy", lambda path: np.save(path, np.array([{}])), "no plain array"),
        ("missing.mat", lambda path: None, "does not exist"),
    ],
)
def test_read_truth_rejects_invalid_file_with_reason(tmp_path, name, write, reason):
    write(tmp_path / name)
    with pytest.raises(segstudio.ImageError, match=f"{name}.*{reason}"):
        read_ground_truth(tmp_path / name, LABELS.shape)
