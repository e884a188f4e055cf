"""Building, corrupting and reading tiled TIFF files and OME-Zarr stores."""

import tifffile

import segstudio
from tests.fuzz import mutations
from tests.io.images.zarr_stores import STACK, write_multiscale


def build_tiff(directory):
    options = {"tile": (16, 16), "compression": "zlib", "photometric": "minisblack"}
    with tifffile.TiffWriter(directory / "files/a.ome.tif") as writer:
        writer.write(STACK[:, :, 0] // 1000, subifds=1, metadata={"axes": "TCYX", "TimeIncrement": 2}, **options)
        writer.write(STACK[:, :, 0, ::2, ::2] // 1000, subfiletype=1, **options)


def build_zarr(zarr_format, directory):
    write_multiscale(directory / "files/a.zarr", zarr_format, STACK[..., :20, :20])


def corrupt_zarr(random, directory):
    path = random.choice(sorted(path for path in (directory / "files").rglob("*") if path.is_file()))
    name = "metadata.json" if path.name.startswith(".z") else path.name
    path.write_bytes(mutations.mutate_file(random, name, path.read_bytes()))


def read_all_levels(path):
    """Read a box of each level of the last plane, and all of the smallest level."""
    header = segstudio.read_header(path)
    plane = header.planes - 1
    for level, (height, width) in enumerate(segstudio.read_header(path, plane).level_shapes):
        box = (width // 2, height // 2, min(width, width // 2 + 30), min(height, height // 2 + 30))
        assert segstudio.open_image(path, plane, level=level, box=box).shape == (box[3] - box[1], box[2] - box[0])
    segstudio.open_image(path, level=len(header.level_shapes) - 1)
