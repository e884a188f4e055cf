"""Print, as JSON, the items that Datumaro reads for each FORMAT=DIRECTORY argument. Runs in Datumaro's environment."""

import json
import sys

import datumaro
import numpy as np


def read_items(format, directory):
    """Yield the id of each item of the data set in `directory`, with its subset, image shape and objects."""
    # Datumaro otherwise returns each polygon of a COCO annotation as a separate shape.
    options = {"merge_instance_polygons": True} if format == "coco_instances" else {}
    dataset = datumaro.Dataset.import_from(directory, format, **options)
    labels = dataset.categories()[datumaro.AnnotationType.label]
    for item in dataset:
        masks = [annotation for annotation in item.annotations if annotation.type == datumaro.AnnotationType.mask]
        objects = [(labels[mask.label].name, np.asarray(mask.image, int).tolist()) for mask in masks]
        yield item.id, {"subset": item.subset, "size": item.media.data.shape[:2], "objects": objects}


if __name__ == "__main__":
    print(json.dumps([dict(read_items(*argument.split("=", 1))) for argument in sys.argv[1:]]))
