"""The labelled images on which suggestions are trained and measured."""

import json
from collections import defaultdict
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_masks

import segstudio
from benchmarks.data import DATA_DIRECTORY
from segstudio.core.mask import Mask
from segstudio.engine.suggestion.types import LabelledImage


class CocoGroup(NamedTuple):
    """The objects of one class on one COCO image that has no crowd of that class."""

    class_name: str
    image_index: int
    image: LabelledImage

    @property
    def relative_sizes(self):
        """The square root of each object's share of the image."""
        return np.sqrt([mask.area / np.prod(self.image.shape) for mask in self.image.masks])


def load_label_images(pattern):
    """Return the images whose label images match `pattern` in the data directory, by name, in one class."""
    images = []
    for path in sorted(DATA_DIRECTORY.glob(f"{pattern}_labels.png")):
        labels = segstudio.open_image(path).pixels[..., 0]
        [image_path] = path.parent.glob(path.stem.removesuffix("_labels") + ".*")
        masks = [Mask.from_array(labels == label) for label in np.unique(labels[labels > 0])]
        images.append(_create_labelled_image(image_path, masks))
    return images


@cache
def load_coco_groups():
    """Return a CocoGroup for each class on each image."""
    data = json.loads((DATA_DIRECTORY / "coco" / "instances.json").read_bytes())
    names = {category["id"]: category["name"] for category in data["categories"]}
    annotations = defaultdict(lambda: defaultdict(list))
    for annotation in data["annotations"]:
        annotations[annotation["image_id"]][names[annotation["category_id"]]].append(annotation)
    groups = []
    for image_index, entry in enumerate(sorted(data["images"], key=lambda entry: entry["file_name"])):
        for name, group in annotations[entry["id"]].items():
            if not any(annotation["iscrowd"] for annotation in group):
                parts = (
                    coco_masks.frPyObjects(item["segmentation"], entry["height"], entry["width"]) for item in group
                )
                masks = [Mask.from_array(coco_masks.decode(coco_masks.merge(part)) > 0) for part in parts]
                path = DATA_DIRECTORY / "coco" / "images" / entry["file_name"]
                groups.append(CocoGroup(name, image_index, _create_labelled_image(path, list(filter(None, masks)))))
    return [group for group in groups if group.image.masks]


def list_large_people():
    """Return the COCO images whose people all have at least a hundredth of the area."""
    groups = load_coco_groups()
    return [group.image for group in groups if group.class_name == "person" and group.relative_sizes.min() > 0.1]


def list_test_groups():
    """Return the COCO groups of four or more objects on every second image."""
    return [group for group in load_coco_groups() if len(group.image.masks) >= 4 and group.image_index % 2]


@cache
def _identify_image(path):
    image = segstudio.open_image(path)
    return image.content_hash, image.shape


def _create_labelled_image(path, masks):
    return LabelledImage(*_identify_image(path), partial(segstudio.open_image, path), masks, [0] * len(masks))
