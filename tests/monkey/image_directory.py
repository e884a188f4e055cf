"""The input files of the monkey test."""

import numpy as np
import tifffile
from PIL import Image as Pillow

import segstudio
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import write_recipe
from tests.io.images.vendor_files import write_video
from tests.onnx_models import save_pixelwise_model
from tests.sample_images import create_disc_image, create_noise_image
from tests.slide_files import write_slide


def create_test_files(root_directory):
    """Create four directories of test files in `root_directory`.

    `images` and `other` are two projects, `inputs` holds a label image, a recipe and a model, and `out` exports.
    Several images have the same size, so that using data of the wrong image raises no shape error by itself.
    """
    image_directory, other_directory, input_directory, output_directory = (
        root_directory / name for name in ("images", "other", "inputs", "out")
    )
    for directory in (image_directory, other_directory, input_directory, output_directory):
        directory.mkdir()
    disc_pixels, labels = create_disc_image(72, 96)
    noise_pixels = create_noise_image(72, 96, sigma=2)
    rgb = (0.8 * disc_pixels + 50 * noise_pixels).astype(np.uint8)
    Pillow.fromarray(rgb).save(image_directory / "colour.png")
    Pillow.fromarray(rgb[::-1]).save(image_directory / "flipped.jpg")
    Pillow.fromarray(np.dstack([rgb[:, ::-1], np.uint8(255) * (noise_pixels[..., 0] > 0.35)])).save(
        image_directory / "holes.png"
    )
    Pillow.fromarray(create_disc_image(150, 110)[0]).save(image_directory / "tall.png")
    Pillow.fromarray(rgb[:1, :1]).save(image_directory / "one pixel.png")
    tifffile.imwrite(image_directory / "grey.tif", (500.0 * labels + 300 * noise_pixels[..., 1]).astype(np.uint16))
    stack = [
        [4000 * create_noise_image(50, 64, 1, 4 * plane + channel, 3)[..., 0] for channel in range(4)]
        for plane in range(3)
    ]
    tifffile.imwrite(image_directory / "stack.tif", np.array(stack, np.uint16), imagej=True, metadata={"axes": "ZCYX"})
    write_slide(image_directory / "slide.tif", np.tile(rgb, (4, 6, 1)))
    frames = np.array([np.roll(rgb, 3 * index + 3, 1) for index in range(4)])
    write_video(image_directory / "video.mp4", frames, "mp4v")
    for index, frame in enumerate(frames[:3]):
        Pillow.fromarray(frame).save(image_directory / f"frame_{index:03}.png")
    (image_directory / "broken.png").write_bytes((image_directory / "colour.png").read_bytes()[:900])
    Pillow.fromarray(255 - rgb).save(other_directory / "colour.png")
    Pillow.fromarray(rgb[36:37]).save(other_directory / "row.png")
    Pillow.fromarray(np.zeros((20, 30, 4), np.uint8)).save(other_directory / "clear.png")
    segstudio.export(segstudio.segment(disc_pixels, "felzenszwalb"), input_directory / "colour.png")
    save_pixelwise_model(input_directory / "model.onnx", [[0, 0, 0], [9, 9, 9]], [0, -12])
    write_recipe(Recipe("watershed", {"channels": "2+4"}), input_directory / "recipe.toml")
