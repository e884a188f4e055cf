"""Readers that decode an export as other programs do. Each returns the (class name, mask) pairs of one image."""

import base64
import csv
import io
import json
import math
from pathlib import Path

import cv2
import numpy as np
import roifile
import shapely
import tifffile
import yaml
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO


def rasterize_coco_segmentation(segmentation, image_shape):
    if isinstance(segmentation, list):
        segmentation = coco_mask.merge(coco_mask.frPyObjects(segmentation, *image_shape))
    return coco_mask.decode(segmentation).astype(bool)


def read_coco(output_directory, stem, image_shape):
    data = COCO(str(output_directory / "annotations/instances_default.json"))
    [image] = (record for record in data.imgs.values() if Path(record["file_name"]).stem == stem)
    objects = []
    for annotation in data.imgToAnns[image["id"]]:
        code = data.annToRLE(annotation)
        assert annotation["area"] == coco_mask.area(code)
        assert annotation["bbox"] == [*coco_mask.toBbox(code)]
        assert annotation["iscrowd"] == 0
        objects.append((data.cats[annotation["category_id"]]["name"], data.annToMask(annotation).astype(bool)))
    return objects


def read_yolo(output_directory, stem, image_shape):
    """Decode as Ultralytics does: scale in float32, truncate, and fill with OpenCV."""
    names = yaml.safe_load((output_directory / "data.yaml").read_bytes())["names"]
    objects = []
    paths = (output_directory / "labels" / split / f"{stem}.txt" for split in ("", "train", "val"))
    [label_path] = [path for path in paths if path.exists()]
    for class_index, *values in map(str.split, label_path.read_text().splitlines()):
        points = np.array(values, np.float32).reshape(-1, 2) * np.float32(image_shape[::-1])
        assert len(points) > 2
        objects.append(
            (names[int(class_index)], cv2.fillPoly(np.zeros(image_shape, np.uint8), [points.astype(np.int32)], 1) > 0)
        )
    return objects


def rasterize_labelme_shape(shape, image_shape):
    """Rasterize `shape` as LabelMe does: with Pillow, on a full-size image."""
    canvas = Image.new("L", image_shape[::-1])
    points = [tuple(point) for point in shape["points"]]
    if shape["shape_type"] == "mask":
        (left, top), (right, bottom), pixels = *points, np.zeros(image_shape, bool)
        pixels[top : bottom + 1, left : right + 1] = Image.open(io.BytesIO(base64.b64decode(shape["mask"])))
        return pixels
    if shape["shape_type"] == "circle":
        (x, y), (perimeter_x, perimeter_y) = points
        radius = math.sqrt((x - perimeter_x) ** 2 + (y - perimeter_y) ** 2)
        ImageDraw.Draw(canvas).ellipse([x - radius, y - radius, x + radius, y + radius], 1, 1)
    elif shape["shape_type"] == "rectangle":
        ImageDraw.Draw(canvas).rectangle(np.sort(points, axis=0).ravel().tolist(), 1, 1)
    else:
        assert len(points) > 2
        ImageDraw.Draw(canvas).polygon(points, 1, 1)
    return np.array(canvas, bool)


def read_labelme(output_directory, stem, image_shape):
    data = json.loads((output_directory / f"{stem}.json").read_bytes())
    groups = {}
    assert data["imageData"] is None
    assert (output_directory / data["imagePath"]).is_file()
    for shape in data["shapes"]:
        key = shape["label"], shape["group_id"]
        groups[key] = groups.get(key, False) | rasterize_labelme_shape(shape, image_shape)
    return [(name, mask) for (name, _), mask in groups.items()]


def rasterize_geometry(geometry, image_shape, offset=0):
    """Return the pixels whose centres lie in `geometry`. `offset` shifts the centres to break ties on an edge."""
    ys, xs = np.indices(image_shape) + 0.5
    return shapely.contains_xy(geometry, xs + offset, ys + offset / 1000)


def read_geojson(output_directory, stem, image_shape):
    """Decode with shapely. A pixel centre on a simplified edge belongs to the area right of that edge."""
    objects = []
    for feature in json.loads((output_directory / f"{stem}.geojson").read_bytes())["features"]:
        geometry = shapely.geometry.shape(feature["geometry"])
        classification = feature["properties"]["classification"]
        assert geometry.is_valid
        assert len(classification["color"]) == 3
        objects.append((classification["name"], rasterize_geometry(geometry, image_shape, 1e-6)))
    return objects


def read_imagej(output_directory, stem, image_shape):
    """Decode with roifile. As in ImageJ, a pixel centre on an edge belongs to the area left of that edge."""
    objects = []
    for roi in roifile.roiread(output_directory / f"{stem}_rois.zip"):
        rings = [rasterize_geometry(shapely.Polygon(ring), image_shape, -1e-6) for ring in roi.coordinates(multi=True)]
        objects.append((roi.name.rpartition(" #")[0], np.logical_xor.reduce(rings)))
    return objects


def read_voc(output_directory, stem, image_shape):
    names = [line.split(":")[0] for line in (output_directory / "labelmap.txt").read_text("utf-8").splitlines()[1:]]
    classes, objects = (
        np.array(Image.open(output_directory / f"Segmentation{kind}/{stem}.png")) for kind in ("Class", "Object")
    )
    masks = (objects == number for number in np.unique(objects[objects > 0]))
    return [(names[np.unique(classes[mask]).item()], mask) for mask in masks]


def _split_by_legend(labels, legend_path):
    rows = csv.DictReader(io.StringIO(legend_path.read_text("utf-8-sig")))
    return [(row["class"], labels == int(row["label"])) for row in rows]


def read_png(output_directory, stem, image_shape):
    return _split_by_legend(
        np.array(Image.open(output_directory / f"{stem}_labels.png")), output_directory / f"{stem}_classes.csv"
    )


def read_tiff(output_directory, stem, image_shape):
    labels = tifffile.imread(output_directory / f"{stem}_masks.tif")
    assert labels.dtype == np.uint32
    return _split_by_legend(labels, output_directory / f"{stem}_classes.csv")


CONSUMERS = {
    "coco": read_coco,
    "yolo": read_yolo,
    "voc": read_voc,
    "png": read_png,
    "tiff": read_tiff,
    "labelme": read_labelme,
    "geojson": read_geojson,
    "imagej": read_imagej,
}
