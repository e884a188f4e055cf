"""A project with images that consumers easily misread, and a fixture that runs a consumer in its environment."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage

import segstudio

ROOT = Path(__file__).parents[2]
CLASS_NAMES = ("cat", "sea lion", "no")
ORIENTATIONS = {
    "plain.jpg": 1,
    "rotated 90.jpg": 6,
    "rotated.180.jpg": 3,
    "transposed.jpg": 5,
    "twin.jpg": 1,
    "twin.png": 1,
    "day1/a.jpg": 8,
    "day2/a.jpg": 1,
    "empty.jpg": 6,
    "empty/b.png": 1,
}


class ExpectedImage(NamedTuple):
    pixels: np.ndarray
    """The upright (H, W, 3) pixels. A 12-bit plane is stretched to the range from 0 to 255."""
    objects: list[tuple[str, np.ndarray]]


def create_smooth_pixels(seed, shape):
    """Return noise from 0 to 1 that is smooth enough to survive JPEG compression."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 6, axes=(0, 1))
    return (noise - noise.min()) / np.ptp(noise)


def create_objects(shape):
    """Return a ring, a triangle in the image's corner and a single pixel, each with its own class."""
    ys, xs = np.indices(shape)
    distances = np.hypot(xs - 40, ys - 22)
    return list(zip(CLASS_NAMES, [(distances > 5) & (distances < 12), xs + 2 * ys < 25, distances == 0], strict=True))


@pytest.fixture(scope="session")
def annotated_directory(tmp_path_factory):
    """Return the project's directory, and its images by their upright shape, which is unique."""
    directory = tmp_path_factory.mktemp("photos")
    images = {}
    for index, (name, orientation) in enumerate(ORIENTATIONS.items()):
        shape = (40 + index, 64 + index)
        stored_shape = shape[::-1] if orientation > 4 else shape
        exif = Image.Exif()
        exif[0x0112] = orientation
        (directory / name).parent.mkdir(exist_ok=True)
        stored_pixels = (create_smooth_pixels(index, (*stored_shape, 3)) * 255).astype(np.uint8)
        Image.fromarray(stored_pixels).save(directory / name, exif=exif, quality=95)
        with Image.open(directory / name) as image:
            pixels = np.asarray(ImageOps.exif_transpose(image))
        images[name, 0] = ExpectedImage(pixels, [] if name.startswith("empty") else create_objects(shape))
    planes = np.array([create_smooth_pixels(seed, (56, 90)) for seed in range(100, 105)])
    tifffile.imwrite(directory / "stack.tif", (planes * 4095).astype(np.uint16), imagej=True, metadata={"axes": "ZYX"})
    images["stack.tif", 2] = ExpectedImage(np.dstack([planes[2] * 255] * 3), create_objects((56, 90)))
    with segstudio.open_project(directory) as project:
        for (name, plane), expected in images.items():
            for class_name, mask in expected.objects:
                project.add_object(name, mask, class_name, plane)
            project.set_state(name, "done", plane)
    return directory, {expected.pixels.shape[:2]: expected for expected in images.values()}


def run_consumer_script(environment_name, script_name, arguments, working_directory):
    """Run the script `script_name` of this directory offline, in the environment of a consumer."""
    python = ROOT / f".venv-{environment_name}" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    assert python.exists(), f"{python} is missing. Run: python3 packaging/launch.py test-consumers"
    variables = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(working_directory)}
    process = subprocess.run(
        [python, "-I", Path(__file__).with_name(script_name), *arguments],
        cwd=working_directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr


@pytest.fixture
def run_loader(tmp_path):
    """Return a function that runs a loader of loaders.py in an unrelated working directory."""

    def load_samples(environment_name, loader_name, export_directory):
        working_directory = tmp_path / "consumer"
        working_directory.mkdir(exist_ok=True)
        output_path = working_directory / "samples.json"
        run_consumer_script(
            environment_name, "loaders.py", [loader_name, export_directory, output_path], working_directory
        )
        return json.loads(output_path.read_text())

    return load_samples
