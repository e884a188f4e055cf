"""Small files that are expensive in time or memory to decode, which random mutation would not produce."""

import base64
import io
import json
import shutil
import struct
import zipfile
from functools import partial
from itertools import repeat

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from roifile import ROI_TYPE, ImagejRoi

from segstudio import paths
from tests.fuzz import targets
from tests.fuzz.mutations import compress_chunks, encode_compressed_mat_element, encode_png_chunks, encode_zip

HEIGHT, WIDTH = 3000, 4000
_FULL_IMAGE_RING = [[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]]
_ZIGZAG_RING = [[step, step % 2 * HEIGHT] for step in range(3000)]
MAT_HEADER = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
_MEBIBYTE = bytes(2**20)


def encode_blank_png(height, width):
    """Return a black 1-bit PNG without allocating its pixels."""
    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    return encode_png_chunks(
        [(b"IHDR", header), (b"IDAT", compress_chunks(repeat(bytes(1 + -(-width // 8)), height))), (b"IEND", b"")]
    )


def encode_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def convert_to_rgb(values):
    """Return the integers in `values` as uint8 RGB triples, least significant byte first."""
    return np.ascontiguousarray(values.astype("<u4")[..., None].view(np.uint8)[..., :3])


def create_understated_zip(name, compression, size_mib=1200):
    """Return a ZIP whose member `name` contains `size_mib` MiB of zeros but declares 100 bytes."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        with archive.open(name, "w") as member:
            for _ in range(size_mib):
                member.write(_MEBIBYTE)
        archive.getinfo(name).file_size = 100
    return file.getvalue()


def encode_matrix_header(array_class, shape, content_bytes):
    """Return the header of a MAT-file array named L, which `content_bytes` bytes of data must follow."""
    header = struct.pack("<4I2I2iHH4s", 6, 8, array_class, 0, 5, 8, *shape, 1, 1, b"L")
    return struct.pack("<II", 14, len(header) + content_bytes) + header


def create_coco_files(segmentations, image_names=("a.png",)):
    """Return the files of a COCO data set in which each of `image_names` has all `segmentations`."""
    annotations = [
        {"image_id": name, "category_id": 1, "segmentation": segmentation}
        for name in image_names
        for segmentation in segmentations
    ]
    image_entries = [{"id": name, "file_name": name} for name in image_names]
    return {"i.json": {"images": image_entries, "annotations": annotations, "categories": [{"id": 1, "name": "bee"}]}}


def create_striped_rle(column_count=WIDTH):
    """Return the compressed COCO RLE of a mask whose first `column_count` columns alternate between 0 and 1."""
    counts = [HEIGHT] * (column_count - 1) + [HEIGHT * (WIDTH - column_count + 1)]
    rle = coco_mask.frPyObjects({"size": [HEIGHT, WIDTH], "counts": counts}, HEIGHT, WIDTH)
    return rle | {"counts": rle["counts"].decode()}


def create_labelme_files(shape_type, points, shape_count=1, **extra_fields):
    return {
        "a.json": {"shapes": [{"label": "b", "shape_type": shape_type, "points": points, **extra_fields}] * shape_count}
    }


def create_geojson_files(rings, feature_count=1):
    return {"a.geojson": [{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": rings}}] * feature_count}


def create_roi_files(roi, roi_count=1):
    return {"a.zip": encode_zip({f"{index}.roi": roi.tobytes() for index in range(roi_count)}, zipfile.ZIP_DEFLATED)}


def _create_path_roi(segment, segment_count):
    path = np.concatenate([[0, 1, 1], np.tile(np.float32(segment), segment_count)], dtype=np.float32)
    return ImagejRoi(roitype=ROI_TYPE.RECT, right=9, bottom=9, multi_coordinates=path, shape_roi_size=len(path))


def _create_yaml_alias_files():
    """Return a YOLO data set whose nested YAML aliases expand to 9**29 class names."""
    levels = (f"l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 9)}]\n" for level in range(1, 30))
    return {"data.yaml": f"l0: &l0 [a]\n{''.join(levels)}names: *l29", "a.txt": "0 .5 .5 1 1"}


def _create_dense_voc_files():
    ys, xs = np.indices((HEIGHT, WIDTH), np.int32)
    return {
        "labelmap.txt": "".join(f"c{n}:{n % 256},{n // 256},0::\n" for n in range(1, 1001)),
        "SegmentationClass/a.png": encode_png(convert_to_rgb(ys // 3 + 1)),
        "SegmentationObject/a.png": encode_png(convert_to_rgb(ys // 50 * 256 + xs // 40 + 1)),
    }


def _create_nested_cell_files(depth):
    headers = (encode_matrix_header(1, (1, 1), 48 * level + 8) for level in reversed(range(depth)))
    return {"a.mat": MAT_HEADER + encode_compressed_mat_element([*headers, struct.pack("<II", 14, 0)])}


def _create_empty_element_files():
    variable = encode_compressed_mat_element([encode_matrix_header(1, (1, 1000), 8000), bytes(8000)])
    return {"a.mat": MAT_HEADER + variable * 1000}


def _create_zero_matrix_files(side):
    header = encode_matrix_header(9, (side, side), 8 + side**2) + struct.pack("<II", 2, side**2)
    return {"a.mat": MAT_HEADER + encode_compressed_mat_element([header, *repeat(bytes(side), side)])}


def _create_scaled_model_files(factor):
    with np.load(paths.get_resource_path("gestalt.npz")) as arrays:
        np.savez(
            file := io.BytesIO(), **{name: array * factor if array.ndim else array for name, array in arrays.items()}
        )
    return {"model.npz": file.getvalue()}


def _create_dot_grid_files(period):
    pixels = np.zeros((HEIGHT, WIDTH), bool)
    pixels[::period, ::period] = True
    return {"a.png": encode_png(pixels)}


def create_file_case(create_files, exercise=targets.exercise_annotations, size=(HEIGHT, WIDTH), extra_image_count=0):
    """Return a (build, exercise) pair for the files that `create_files()` returns, a mapping from path to content.

    Content is bytes, text or JSON data. `size` is the (height, width) of the blank images that the files annotate.
    """

    def build(directory):
        (directory / "photos").mkdir()
        for name in ("a", *range(extra_image_count)):
            (directory / f"photos/{name}.png").write_bytes(encode_blank_png(*size))
        for name, content in create_files().items():
            (path := directory / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content, separators=(",", ":"))
            path.write_bytes(text.encode() if isinstance(text, str) else text)

    return build, exercise


def _create_project_case(statement, create_value, side=None):
    """Return a (build, exercise) pair for a project modified by the SQL `statement`, bound to `create_value()`."""

    def build(directory):
        (directory / "photos").mkdir()
        targets.build_project(directory)
        if side:
            targets.execute_sql(directory, "UPDATE sheets SET width = ?1, height = ?1", side)
        targets.execute_sql(directory, statement, create_value())

    return build, targets.exercise_project


_create_small_image_case = partial(create_file_case, size=(23, 31))
_FULL_IMAGE_OVAL = ImagejRoi(roitype=ROI_TYPE.OVAL, right=WIDTH, bottom=HEIGHT)
_OVERSIZED_BOX = [[-16_000, -16_000], [15_999, 15_999]]

EXTREME_CASES = {
    "coco boxes": create_file_case(lambda: create_coco_files([np.ravel(_FULL_IMAGE_RING).tolist()] * 10_000)),
    "coco zigzags": create_file_case(lambda: create_coco_files([[np.ravel(_ZIGZAG_RING).tolist()] * 30])),
    "coco stripes": create_file_case(lambda: create_coco_files([create_striped_rle()] * 100)),
    "coco stripes that fit": create_file_case(lambda: create_coco_files([create_striped_rle(3000)])),
    "coco stripes on many images": create_file_case(
        lambda: create_coco_files([create_striped_rle(1500)], [f"{index}.png" for index in range(100)]),
        extra_image_count=100,
    ),
    "coco full-image runs": create_file_case(
        lambda: create_coco_files([{"size": [HEIGHT, WIDTH], "counts": [0, HEIGHT * WIDTH]}] * 10_000)
    ),
    "coco specks": create_file_case(
        lambda: create_coco_files([[[x, y, x + 2, y, x, y + 2] for x in range(0, 600, 3) for y in range(0, 600, 3)]])
    ),
    "yolo boxes": create_file_case(lambda: {"a.txt": "0 .5 .5 1 1\n" * 50_000}),
    "yolo zigzags": create_file_case(lambda: {"a.txt": ("0" + " 0 0 1 1" * 700 + "\n") * 100}),
    "yolo specks": _create_small_image_case(lambda: {"a.txt": "0 0 0 0 0\n" * 50_000}),
    "yaml aliases": _create_small_image_case(_create_yaml_alias_files),
    "yaml nesting": _create_small_image_case(lambda: {"data.yaml": "names: " + "[" * 500_000, "a.txt": "0 .5 .5 1 1"}),
    "yaml names": _create_small_image_case(lambda: {"data.yaml": f"names: [{'a,' * 100_000}]", "a.txt": "0 .5 .5 1 1"}),
    "labelme boxes": create_file_case(lambda: create_labelme_files("rectangle", _FULL_IMAGE_RING[::2], 10_000)),
    "labelme circles": create_file_case(lambda: create_labelme_files("circle", [[0, 0], [16_000, 16_000]], 10_000)),
    "labelme corners": create_file_case(
        lambda: create_labelme_files("polygon", [[0, 0], [1, 1], [2, 0], [3, 1]] * 40_000)
    ),
    "labelme mask": create_file_case(
        lambda: create_labelme_files(
            "mask", _OVERSIZED_BOX, mask=base64.b64encode(encode_blank_png(32_000, 32_000)).decode()
        )
    ),
    "geojson boxes": create_file_case(lambda: create_geojson_files([_FULL_IMAGE_RING], 8000)),
    "geojson rings": create_file_case(lambda: create_geojson_files([_ZIGZAG_RING] * 30)),
    "geojson ring that fits": create_file_case(lambda: create_geojson_files([_ZIGZAG_RING])),
    "imagej ovals": create_file_case(lambda: create_roi_files(_FULL_IMAGE_OVAL, 6000)),
    "imagej steps": _create_small_image_case(lambda: create_roi_files(_create_path_roi([4], 20_000_000))),
    "imagej rings": _create_small_image_case(lambda: create_roi_files(_create_path_roi([0, 1, 1], 600_000))),
    "imagej curves": _create_small_image_case(
        lambda: create_roi_files(_create_path_roi([3, 1, 1, 1, 1, 1, 1], 280_000))
    ),
    "imagej understated": _create_small_image_case(
        lambda: {"a.zip": create_understated_zip("0.roi", zipfile.ZIP_DEFLATED)}
    ),
    "imagej bzip2": _create_small_image_case(
        lambda: {"a.zip": create_understated_zip("0.roi", zipfile.ZIP_BZIP2, 600)}
    ),
    "voc crowd": create_file_case(_create_dense_voc_files),
    "voc black classes": _create_small_image_case(
        lambda: {"labelmap.txt": "".join(f"{n}:0,0,0\n" for n in range(60_000)), "SegmentationClass/a.png": b""}
    ),
    "png too large": _create_small_image_case(lambda: {"a.png": encode_blank_png(15_000, 15_000)}),
    "png labels": create_file_case(
        lambda: {"a.png": encode_png(convert_to_rgb(np.arange(10**6).reshape(1000, -1).repeat(3, 0).repeat(4, 1)))}
    ),
    "png parts": create_file_case(
        partial(_create_dot_grid_files, 2), partial(targets.exercise_annotations, split_parts=True)
    ),
    "mat cells": _create_small_image_case(
        lambda: {"a.mat": MAT_HEADER + encode_matrix_header(1, (15_000, 15_000), 0)}, targets.exercise_labels
    ),
    "mat nesting": _create_small_image_case(partial(_create_nested_cell_files, 100_000), targets.exercise_labels),
    "mat elements": _create_small_image_case(_create_empty_element_files, targets.exercise_labels),
    "mat zeros": _create_small_image_case(partial(_create_zero_matrix_files, 30_000), targets.exercise_labels),
    "mat zeros that fit": _create_small_image_case(partial(_create_zero_matrix_files, 8000), targets.exercise_labels),
    "recipe keys": _create_small_image_case(lambda: {"a.toml": "a." * 45_000 + "a = 1"}, targets.exercise_recipes),
    "recipe keys that fit": _create_small_image_case(
        lambda: {"a.toml": "a." * 4900 + "a = 1"}, targets.exercise_recipes
    ),
    "model overflow": _create_small_image_case(partial(_create_scaled_model_files, 100), targets.exercise_model),
    "model bzip2": _create_small_image_case(
        lambda: {"model.npz": create_understated_zip("segstudio_gestalt_version.npy", zipfile.ZIP_BZIP2, 600)},
        targets.exercise_model,
    ),
    "pinned zeros": _create_project_case(
        "UPDATE runs SET arrays = ?", partial(create_understated_zip, "labels.npy", zipfile.ZIP_BZIP2, 600)
    ),
    "project spans": _create_project_case(
        "UPDATE objects SET area = 50000000, spans = ?", lambda: compress_chunks(repeat(_MEBIBYTE, 240)), side=15_000
    ),
    "project size": _create_project_case("UPDATE sheets SET width = ?1, height = ?1", lambda: 15_000),
    "settings size": _create_small_image_case(
        lambda: {"window.json": {"pixel_sizes": {"a.png": "9" * 500_000}, "recent": ["x/" * 100_000]}},
        targets.exercise_settings,
    ),
}


def build_extreme_case(name, scratch_directory):
    """Write the files of case `name`, and return a callable that reads them and returns the error messages."""
    (build, exercise) = EXTREME_CASES[name]
    directory = scratch_directory / "input"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    build(directory)
    return partial(exercise, directory)
