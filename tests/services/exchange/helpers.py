"""Helpers that create test masks and images, annotate projects, and compare objects and directories."""

import numpy as np
from PIL import Image
from scipy import ndimage

IMAGE_SHAPE = (23, 31)
CLASS_NAMES = ("cat", "dog", "sea lion")
FORMATS = ("coco", "yolo", "voc", "png", "tiff", "labelme", "geojson", "imagej")
NON_OVERLAPPING_FORMATS = ("voc", "png", "tiff")


def create_box_mask(left, top, right, bottom, image_shape=IMAGE_SHAPE):
    """Return a boolean array of `image_shape` that is true inside the box. `right` and `bottom` are exclusive."""
    mask = np.zeros(image_shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def create_edge_case_masks(seed, image_shape=IMAGE_SHAPE):
    """Return overlapping masks with single pixels, borders, diagonals, nested holes, noise and smooth shapes."""
    rng = np.random.default_rng(seed)
    (height, width) = image_shape
    ys, xs = np.indices(image_shape)
    rings = np.maximum(abs(xs - width // 2), abs(ys - height // 2))
    masks = [
        np.ones(image_shape, bool),
        create_box_mask(0, 0, 1, 1, image_shape),
        create_box_mask(width - 1, height - 1, width, height, image_shape),
        create_box_mask(0, height - 1, width, height, image_shape),
        create_box_mask(width - 2, 0, width, height, image_shape),
        xs == ys,
        create_box_mask(2, 2, 8, 8, image_shape) & ((xs + ys) % 2 == 0),
        (rings % 2 == 0) & (rings < 7),
        ~create_box_mask(1, 1, width - 1, height - 1, image_shape),
        *(rng.random(image_shape) < density for density in (0.02, 0.3, 0.6, 0.9)),
        *(ndimage.gaussian_filter(rng.normal(size=image_shape), sigma) > 0 for sigma in (0.8, 1.5, 3)),
    ]
    return [mask for mask in masks if mask.any()]


def split_components(mask):
    """Return a boolean array for each 8-connected component of `mask`."""
    labels, component_count = ndimage.label(mask, np.ones((3, 3)))
    return [labels == number for number in range(1, component_count + 1)]


def create_disjoint_masks(seed, mask_count, image_shape=IMAGE_SHAPE):
    """Return `mask_count` non-overlapping random masks, with holes and several components."""
    rng = np.random.default_rng(seed)
    labels = ndimage.median_filter(rng.integers(0, mask_count + 1, image_shape), 2)
    labels.flat[rng.choice(labels.size, mask_count, replace=False)] = np.arange(1, mask_count + 1)
    return [labels == number for number in range(1, mask_count + 1)]


def save_image(path, image_shape=IMAGE_SHAPE, orientation=1):
    """Save a random RGB image with the EXIF `orientation`. `image_shape` is its shape when upright."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(0).integers(
        0, 256, (*(image_shape[::-1] if orientation > 4 else image_shape), 3), np.uint8
    )
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, **({"exif": exif} if orientation > 1 else {}))


def annotate_image(project, name, masks, class_names=CLASS_NAMES, plane=0, state="done"):
    """Add `masks` to the image `name`, creating it if needed, and return its objects as `get_image_objects` does."""
    if not (path := get_image_directory(project) / name).exists():
        save_image(path, masks[0].shape if masks else IMAGE_SHAPE)
    for index, mask in enumerate(masks):
        project.add_object(name, mask, class_names[index % len(class_names)], plane)
    project.set_state(name, state, plane)
    return get_image_objects(project, name, plane)


def get_image_directory(project):
    return project._project.image_directory


def get_image_objects(project, name, plane=0):
    """Return the (class name, boolean mask) pair of each object on the image `name`."""
    return [(annotated_object.class_name, annotated_object.mask) for annotated_object in project.objects(name, plane)]


def assert_objects_equal(actual, expected):
    """Assert that two lists of (class name, mask) pairs have the same names and pixels, in the same order."""
    assert [name for name, _ in actual] == [name for name, _ in expected]
    mismatch_counts = [
        int((np.asarray(actual_mask, bool) != expected_mask).sum())
        for (_, actual_mask), (_, expected_mask) in zip(actual, expected, strict=True)
    ]
    assert mismatch_counts == [0] * len(expected)


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def read_directory_files(directory):
    """Return the bytes of every file below `directory`, including hidden ones, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def list_visible_files(directory):
    return sorted(name for name in read_directory_files(directory) if not name.startswith("."))
