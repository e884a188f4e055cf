"""Load an export in another program, and write its samples as JSON. Runs in that program's environment.

Usage: loaders.py LOADER EXPORT_DIRECTORY OUTPUT_FILE
"""

import io
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def create_sample(split, path, pixels, objects):
    """Return one image as a consumer sees it, with RGB `pixels` and (class name, mask) `objects`."""
    return {
        "split": split,
        "path": str(path),
        "pixels": np.asarray(pixels).tolist(),
        "objects": [(name, np.asarray(mask, bool).astype(int).tolist()) for name, mask in objects],
    }


def list_coco_splits(directory):
    """Yield the name, the annotation file and the image directory of each split."""
    for path in sorted(directory.glob("annotations/instances_*.json")):
        split = path.stem.removeprefix("instances_")
        yield split, path, directory / "images" / split


def decode_coco_objects(coco, annotations):
    return [(coco.cats[annotation["category_id"]]["name"], coco.annToMask(annotation)) for annotation in annotations]


def load_pycocotools(directory):
    from pycocotools.coco import COCO

    for split, path, image_directory in list_coco_splits(directory):
        coco = COCO(path)
        for image_id, image in coco.imgs.items():
            objects = decode_coco_objects(coco, coco.loadAnns(coco.getAnnIds(image_id, iscrowd=False)))
            image_path = image_directory / image["file_name"]
            yield create_sample(split, image_path, Image.open(image_path).convert("RGB"), objects)


def load_torchvision_coco(directory):
    from torchvision.datasets import CocoDetection

    for split, path, image_directory in list_coco_splits(directory):
        dataset = CocoDetection(image_directory, path)
        for index, image_id in enumerate(dataset.ids):
            image, annotations = dataset[index]
            yield create_sample(split, image_id, image, decode_coco_objects(dataset.coco, annotations))


def load_torchvision_voc(directory):
    """Yield the samples with a mask for each class. torchvision accepts only the path VOCdevkit/VOC2012."""
    from torchvision.datasets import VOCSegmentation

    lines = (directory / "labelmap.txt").read_text(encoding="utf-8").splitlines()
    names = [line.split(":")[0] for line in lines if not line.startswith("#")]
    with tempfile.TemporaryDirectory() as root:
        Path(root, "VOCdevkit").mkdir()
        Path(root, "VOCdevkit/VOC2012").symlink_to(directory)
        for split in ("train", "val"):
            dataset = VOCSegmentation(root, image_set=split)
            for index, path in enumerate(dataset.images):
                image, target = dataset[index]
                labels = np.asarray(target)
                objects = [(names[label], labels == label) for label in np.unique(labels) if label]
                yield create_sample(split, path, image, objects)


def load_datumaro(directory, format):
    import datumaro

    dataset = datumaro.Dataset.import_from(str(directory), format).transform("polygons_to_masks")
    labels = dataset.categories()[datumaro.AnnotationType.label]
    for item in dataset:
        masks = [annotation for annotation in item.annotations if annotation.type == datumaro.AnnotationType.mask]
        objects = [(labels[mask.label].name, mask.image) for mask in masks if labels[mask.label].name != "background"]
        pixels = Image.fromarray(item.media.data.astype(np.uint8)).convert("RGB")
        yield create_sample(item.subset, item.id, np.asarray(pixels)[..., ::-1], objects)


def load_labelme(directory):
    from labelme._label_file import read_label_file
    from labelme._utils._mask import shapes_to_label

    for path in sorted(directory.rglob("[!.]*.json")):
        annotation = read_label_file(filename=str(path))
        pixels = np.asarray(Image.open(io.BytesIO(annotation.image_data)).convert("RGB"))
        objects = []
        for shape in annotation.shapes:
            labels, _ = shapes_to_label(img_shape=pixels.shape, shapes=[shape], label_name_to_value={shape["label"]: 1})
            objects.append((shape["label"], labels))
        yield create_sample("", path, pixels, objects)


def iterate_ultralytics_splits(directory, task):
    """Yield each split with its data set, after building every training sample of it."""
    import ultralytics.utils.checks

    ultralytics.settings.update(sync=False)
    ultralytics.utils.checks.check_font = lambda *_: None
    from ultralytics.data import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    data = check_det_dataset(directory / "data.yaml", autodownload=False)
    for split in ("train", "val"):
        dataset = YOLODataset(data[split], data=data, task=task, imgsz=96, augment=False)
        for index, label in enumerate(dataset.labels):
            assert len(dataset[index]["cls"]) == len(label["cls"])
        yield split, dataset


def load_ultralytics(directory):
    from ultralytics.data.utils import polygon2mask
    from ultralytics.utils.patches import imread

    for split, dataset in iterate_ultralytics_splits(directory, "segment"):
        for label in dataset.labels:
            shape = label["shape"]
            masks = [polygon2mask(shape, [(segment * shape[::-1]).ravel()]) for segment in label["segments"]]
            names = [dataset.data["names"][int(index)] for index in label["cls"].ravel()]
            pixels = imread(label["im_file"])[..., ::-1]
            yield create_sample(split, label["im_file"], pixels, zip(names, masks, strict=True))


def summarize_ultralytics(directory, task):
    """Yield the class names, the normalized boxes and the segment count of each image, without its pixels."""
    for split, dataset in iterate_ultralytics_splits(directory, task):
        for label in dataset.labels:
            yield {
                "split": split,
                "path": label["im_file"],
                "shape": label["shape"],
                "names": [dataset.data["names"][int(index)] for index in label["cls"].ravel()],
                "boxes": label["bboxes"].tolist(),
                "segment_count": len(label["segments"]),
            }


def reject_network_access(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(f"The consumer attempted network access: {event}.", file=sys.stderr, flush=True)
        os._exit(1)  # The consumer might catch an exception.


LOADERS = {
    "pycocotools": load_pycocotools,
    "torchvision-coco": load_torchvision_coco,
    "torchvision-voc": load_torchvision_voc,
    "datumaro-coco": lambda directory: load_datumaro(directory, "coco_instances"),
    "datumaro-voc": lambda directory: load_datumaro(directory, "voc_segmentation"),
    "datumaro-cvat": lambda directory: load_datumaro(directory, "cvat"),
    "labelme": load_labelme,
    "ultralytics": load_ultralytics,
    "ultralytics-detect-summary": lambda directory: summarize_ultralytics(directory, "detect"),
    "ultralytics-segment-summary": lambda directory: summarize_ultralytics(directory, "segment"),
}

if __name__ == "__main__":
    sys.addaudithook(reject_network_access)
    loader_name, export_directory, output_file = sys.argv[1:]
    Path(output_file).write_text(json.dumps(list(LOADERS[loader_name](Path(export_directory)))))
