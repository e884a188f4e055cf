"""How often the parts of an occluded object in a photograph are joined, and how often other regions are."""

import csv
from itertools import combinations, groupby

import cv2
import numpy as np
from skimage.measure import label

import segstudio
from benchmarks.data import DATA_DIRECTORY
from benchmarks.labelled_sets import load_coco_groups
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext

_MIN_PART_AREA = 300
_REGION_COUNT = 15
_NEIGHBOUR_DISTANCE = 40
_RECIPES = {
    "grouping": ("grouping", {}),
    "continuity=0": ("grouping", {"continuity": 0}),
    "gestalt": ("gestalt", {}),
}


def iterate_pole_cases(selection):
    """Yield (image, object mask, pole mask) for `selection` of data/cutout, with a pole painted across each object."""
    with (DATA_DIRECTORY / "cutout" / "index.csv").open() as file:
        rows = list(enumerate(csv.DictReader(file)))[selection]
    for seed, row in rows:
        rng = np.random.default_rng(seed)
        pixels = segstudio.open_image(DATA_DIRECTORY / "cutout" / row["image"]).pixels
        is_object = cv2.imread(str(DATA_DIRECTORY / "cutout" / row["mask"]), cv2.IMREAD_GRAYSCALE) > 127
        (ys, xs), (object_ys, object_xs) = np.indices(is_object.shape), np.nonzero(is_object)
        offsets = (xs - np.median(object_xs) - rng.uniform(-0.15, 0.15) * (ys - object_ys.mean())) / rng.uniform(5, 10)
        pole_pixels = rng.uniform(30, 230, 3) * (1 - 0.15 * offsets[..., None] ** 2) + rng.normal(0, 3, pixels.shape)
        is_pole = np.abs(offsets) < 1
        pixels = np.where(is_pole[..., None], pole_pixels.clip(0, 255), pixels).astype(np.uint8)
        yield segstudio.Image(pixels), is_object, is_pole


def iterate_video_cases():
    """Yield (image, object mask, empty mask) for the frames of bmx-trees, in which trees occlude a cyclist."""
    for path in sorted((DATA_DIRECTORY / "sequences" / "bmx-trees").glob("*.jpg")):
        is_object = cv2.imread(str(path.with_name(f"{path.stem}_labels.png")), cv2.IMREAD_UNCHANGED) > 0
        yield segstudio.open_image(path), is_object, np.zeros_like(is_object)


def _list_parts(labels):
    """Return the connected components of `labels` with at least _MIN_PART_AREA pixels, largest first."""
    components = label(labels, connectivity=1)
    areas = np.bincount(components.ravel())
    return [components == index for index in np.argsort(-areas) if index and areas[index] >= _MIN_PART_AREA]


def _segment_with_recipes(image):
    context = RunContext(cache=WorkCache(2**28))
    return {
        name: run_method(image, METHODS[method], settings | {"regions": _REGION_COUNT}, context).labels
        for name, (method, settings) in _RECIPES.items()
    }


def _find_nearby_pixels(pixels):
    return cv2.distanceTransform((~pixels).view(np.uint8), cv2.DIST_L2, 3) < _NEIGHBOUR_DISTANCE


def measure_joins(image, is_object, is_pole):
    """Return by name whether the two largest parts are joined, and the rate of wrong joins; or None for one part.

    The wrong candidates are the regions of `gestalt` outside the object that have pixels within 40 of the first part.
    """
    if len(parts := _list_parts(is_object & ~is_pole)) < 2:
        return None
    labels_by_recipe = _segment_with_recipes(image)
    is_near = _find_nearby_pixels(parts[0])
    others = [part for part in _list_parts(labels_by_recipe["gestalt"] * ~(is_object | is_pole)) if is_near[part].any()]
    rates = {}
    for name, labels in labels_by_recipe.items():
        first, second, *rest = (np.bincount(labels[part]).argmax() for part in (*parts[:2], *others))
        is_separate = np.mean(labels[is_near & ~is_object] == first) < 0.5
        rates[name] = first == second and is_separate, np.mean(np.equal(rest, first)) if rest else 0
    return rates


def print_join_rates(title, cases):
    results = [rates for case in cases if (rates := measure_joins(*case))]
    print(f"{title}: {len(results)} images")
    for name in results[0]:
        joined_rate, wrong_rate = np.mean([rates[name] for rates in results], axis=0)
        print(f"  {name:<14}joined {joined_rate:.0%}, other regions joined {wrong_rate:.1%}", flush=True)


def print_neighbour_join_rates():
    """Print how often two distinct objects within _NEIGHBOUR_DISTANCE share a region, on the odd COCO images."""
    outcomes = []
    odd_groups = (group for group in load_coco_groups() if group.image_index % 2)
    for _, (*groups,) in groupby(odd_groups, lambda group: group.image_index):
        masks = [mask for group in groups for mask in group.image.masks if mask.area >= _MIN_PART_AREA]
        if len(masks) > 1:
            image = groups[0].image.load_image()
            objects = [mask.to_array(get_full_box(image.shape)) for mask in masks]
            label_images = _segment_with_recipes(image).values()
            regions = np.array([[np.bincount(labels[item]).argmax() for labels in label_images] for item in objects])
            surroundings = list(map(_find_nearby_pixels, objects))
            outcomes += [
                regions[first] == regions[second]
                for first, second in combinations(range(len(masks)), 2)
                if surroundings[first][objects[second]].any()
            ]
    print(f"Distinct neighbouring COCO objects: {len(outcomes)} pairs")
    for name, rate in zip(_RECIPES, np.mean(outcomes, axis=0), strict=True):
        print(f"  {name:<14}joined {rate:.1%}", flush=True)
