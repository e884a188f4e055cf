"""Write the input images of `check_installs.py` to the working directory. Run it with SegStudio's libraries."""

import runpy
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
import pillow_heif
import tifffile
from pydicom import uid

from segstudio.io.images.sample_images import get_sample_path

TEST_DIRECTORY = Path(__file__).resolve().parent.parent / "tests"
TIFF_COMPRESSIONS = (
    *("lzw", "zlib", "zstd", "lzma", "packbits", "lerc"),
    *("jpeg", "jpeg2000", "jpegxl", "jpegxr", "png", "webp"),
)


def write_format_samples(directory: Path) -> None:
    """Write an image to `directory` for each library and codec that SegStudio imports on first use."""
    image = PIL.Image.open(get_sample_path("Cat")).resize((96, 64))
    pixels = np.asarray(image)
    for suffix in ("avif", "bmp", "gif", "jpg", "webp"):
        image.save(directory / f"image.{suffix}")
    pillow_heif.from_pillow(image).save(directory / "image.heic")
    for compression in TIFF_COMPRESSIONS:
        tifffile.imwrite(directory / f"{compression}.tif", pixels, compression=compression)
    vendor_files = runpy.run_path(str(TEST_DIRECTORY / "io/images/vendor_files.py"))
    for suffix in (".czi", ".nd2", ".lif", ".dcm"):
        vendor_files["write_stack"](directory, suffix)
    frames = pixels[None, ..., 0].astype(np.uint16)
    vendor_files["write_dicom"](directory / "jpegls.dcm", frames, None, uid.JPEGLSLossless, imagecodecs.jpegls_encode)
    write_multiscale = runpy.run_path(str(TEST_DIRECTORY / "io/images/zarr_stores.py"))["write_multiscale"]
    for zarr_format in (2, 3):
        write_multiscale(directory / f"version{zarr_format}.zarr", zarr_format)


if __name__ == "__main__":
    for name in ("photograph", "nuclei", "formats"):
        Path(name).mkdir()
    shutil.copy(get_sample_path("Cat"), "photograph/cat.png")
    shutil.copy(get_sample_path("Fluorescence nuclei"), "nuclei")
    shutil.copy(TEST_DIRECTORY / "fixtures/video/h264.mp4", "vidéo 動画.mp4")
    write_format_samples(Path("formats"))
