"""Simulated corrections of nearly correct masks: the change in IoU that each click or stroke causes."""

import json
from collections import defaultdict

import cv2
import numpy as np

import segstudio
from benchmarks.data import DATA_DIRECTORY
from segstudio.engine.cutout.training.click_simulator import simulate_click

PROMPT_COUNT = 3
_MIN_START_IOU = 0.7
_MIN_COCO_AREA = 100


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def load_coco_objects(objects_per_image=2):
    """Yield (pixels, mask) for a seeded sample of each COCO image's polygon annotations."""
    dataset = json.loads((DATA_DIRECTORY / "coco" / "instances.json").read_text())
    annotations, random = defaultdict(list), np.random.default_rng(0)
    for annotation in dataset["annotations"]:
        if not annotation["iscrowd"] and annotation["area"] >= _MIN_COCO_AREA:
            annotations[annotation["image_id"]].append(annotation["segmentation"])
    for record in dataset["images"]:
        pixels = segstudio.open_image(DATA_DIRECTORY / "coco" / "images" / record["file_name"]).pixels
        for index in random.permutation(len(annotations[record["id"]]))[:objects_per_image]:
            mask = np.zeros(pixels.shape[:2], np.uint8)
            for polygon in annotations[record["id"]][index]:
                cv2.fillPoly(mask, [np.rint(np.reshape(polygon, (-1, 2)) - 0.5).astype(np.int32)], 1)
            yield pixels, mask.view(bool)


def perturb_mask(truth, random):
    """Return nearly correct versions of the mask `truth`, keyed by error type."""
    pixels, size = truth.view(np.uint8), truth.sum() ** 0.5
    contours = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    outline, (ys, xs) = np.concatenate(contours)[:, 0], np.indices(truth.shape)

    def draw_disc(radius):
        x, y = outline[random.integers(len(outline))]
        return np.hypot(xs - x, ys - y) <= radius

    width = max(round(size * random.uniform(0.005, 0.025)), 1)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2)
    polygons = [cv2.approxPolyDP(contour, 2 * width, True) for contour in contours]
    offset = np.float32([[1, 0, width * random.choice([-1, 1])], [0, 1, width * random.integers(-1, 2)]])
    masks = {
        "extra blob": truth | draw_disc(size * random.uniform(0.06, 0.3)),
        "missing part": truth & ~draw_disc(size * random.uniform(0.06, 0.3)),
        "dilated": cv2.dilate(pixels, kernel) > 0,
        "eroded": cv2.erode(pixels, kernel) > 0,
        "shifted": cv2.warpAffine(pixels, offset, truth.shape[::-1]) > 0,
        "polygon": cv2.fillPoly(np.zeros_like(pixels), polygons, 1) > 0,
        "few pixels": truth ^ (draw_disc(1.5) | draw_disc(1) | draw_disc(1)),
    }
    return {error_type: mask for error_type, mask in masks.items() if _MIN_START_IOU <= compute_iou(mask, truth) < 1}


def simulate_stroke(truth, mask):
    """Return (points, include): the longest straight line through the simulated click that stays in the error."""
    x, y, include = simulate_click(truth, mask)
    error, lines = np.pad((truth != mask) & (truth == include), 1), []
    for dx, dy in ((1, 0), (0, 1), (1, 1), (1, -1)):
        ends = []
        for sign in (1, -1):
            length = 0
            while error[y + 1 + sign * dy * (length + 1), x + 1 + sign * dx * (length + 1)]:
                length += 1
            ends.append((x + sign * dx * (length * 2 // 3), y + sign * dy * (length * 2 // 3)))
        lines.append(ends)
    return max(lines, key=lambda ends: np.hypot(*np.subtract(*ends))), include


def measure_corrections(method, objects):
    """Return (change in IoU, 1 - IoU before) for every prompt, keyed by table row."""
    rows = defaultdict(list)
    for seed, (pixels, truth) in enumerate(objects):
        cutout = segstudio.Cutout(pixels, method)

        def record_change(row_names, previous_mask, new_mask, truth=truth):
            start_iou, end_iou = compute_iou(previous_mask, truth), compute_iou(new_mask, truth)
            for name in row_names:
                rows[name].append((end_iou - start_iou, 1 - start_iou))

        for error_type, initial_mask in perturb_mask(truth, np.random.default_rng(seed)).items():
            cutout.reset(initial_mask)
            record_change(
                ["agreeing click"],
                initial_mask,
                cutout.click(*simulate_click(truth & initial_mask, np.zeros_like(truth))),
            )
            cutout.reset(initial_mask)
            record_change(["stroke"], initial_mask, cutout.stroke(*simulate_stroke(truth, initial_mask)))
            cutout.reset(initial_mask)
            for click_number in range(1, PROMPT_COUNT + 1):
                if click := simulate_click(truth, previous_mask := cutout.mask):
                    record_change(
                        [f"click {click_number}", *[f"click 1, {error_type}"] * (click_number == 1)],
                        previous_mask,
                        cutout.click(*click),
                    )
    return rows


def print_corrections(title, rows):
    print(f"Nearly correct masks, {title}: change in IoU (must: mean >= 0, worst >= -0.05)")
    for name, values in sorted(rows.items()):
        changes, errors = np.transpose(values)
        print(
            f"  {name:<22} n={len(changes):<5} mean {changes.mean():+.4f}  worst {changes.min():+.4f}  "
            f"{changes.sum() / errors.sum():.0%} of the error corrected"
        )
