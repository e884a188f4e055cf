"""A small project with one planted mistake of each kind, for the tests of Review."""

import numpy as np
import PIL.Image

from segstudio.core.json_object import JsonObject
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.io.images.reader import read_image
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.project import Project

GREY_LEVELS = {"a.png": 200, "b.png": 40, "c.png": 120}


def create_square(left, top, side):
    return create_box_mask((left, top, left + side, top + side))


def create_review_project(directory):
    """Write three uniform images and their project into `directory`, and return the id of each object by name."""
    objects = {
        "a.png": {
            "original": ("cat", create_square(10, 10, 30), {"age": 3}),
            "copy": ("cat", create_square(11, 11, 30), {}),
            "wearer": ("cat", create_square(60, 10, 32), {"age": 1}),
            "collar": ("dog", create_square(65, 15, 8), {}),
        },
        "b.png": {
            "speckled": ("cat", (create_square(10, 10, 28) | create_square(60, 60, 2)) - create_square(20, 20, 1), {}),
            "tiny": ("cat", create_square(80, 20, 2), {}),
            "stroke": ("background", create_square(10, 10, 28), {}),
        },
        "c.png": {
            "whole": ("dog", create_square(10, 10, 40), {}),
            "part": ("dog", create_square(12, 12, 20), {}),
        },
    }
    project, ids = Project.from_path(directory), {}
    with project.open_transaction("Create") as transaction:
        class_ids = get_or_add_classes(transaction, dict.fromkeys(["cat", "dog", "background"]))
        for path, grey_level in GREY_LEVELS.items():
            PIL.Image.fromarray(np.full((80, 100, 3), grey_level, np.uint8)).save(directory / path)
            image_record = get_or_add_image_record(transaction, read_image(directory / path))
            for name, (class_name, mask, attributes) in objects[path].items():
                ids[name] = project.allocate_id()
                record = ObjectRecord(ids[name], image_record.id, class_ids[class_name], mask)
                transaction.stage_change(None, record._replace(attributes=JsonObject.from_mapping(attributes)))
    project.close()
    return ids
