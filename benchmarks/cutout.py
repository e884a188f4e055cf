"""The cut-out from a box against OpenCV's grabCut, and the number of simulated clicks to reach an IoU of 0.9."""

import csv
import time

import cv2
import numpy as np

import segstudio
from benchmarks.corrections import compute_iou, load_coco_objects, measure_corrections, print_corrections
from benchmarks.data import DATA_DIRECTORY
from segstudio.engine.cutout.training.click_simulator import simulate_click

_MAX_CLICKS = 20
_IOU_TARGET = "must 0.80, goal 0.88"
_CLICK_TARGET = "must 7.0, goal 4.5"
_SPEED_TARGETS = {"box, cold": "must 2, goal 5", "box, prepared": "must 5, goal 15", "click": "must 10"}


def load_cutout_objects():
    """Yield (pixels, ground truth mask, box, whether it is in the `val` split) for each object of the data set."""
    index_path = DATA_DIRECTORY / "cutout" / "index.csv"
    if not index_path.exists():
        raise SystemExit(f"The cut-out benchmark needs the data in {DATA_DIRECTORY}; see docs/benchmarks.md.")
    for row in csv.DictReader(index_path.read_text().splitlines()):
        image, mask = (segstudio.open_image(index_path.parent / row[column]).pixels for column in ("image", "mask"))
        yield (
            image,
            mask[..., 0] > 127,
            [int(row[column]) for column in ("x0", "y0", "x1", "y1")],
            "/val/" in row["image"],
        )


def time_call(call, *arguments):
    """Return the result of `call(*arguments)` and its duration in milliseconds."""
    start_time = time.perf_counter()
    return call(*arguments), 1000 * (time.perf_counter() - start_time)


def click_until_accurate(cutout, truth):
    """Click until `cutout` reaches an IoU of 0.9 with `truth`, and return each click's duration in milliseconds."""
    click_ms = []
    while len(click_ms) < _MAX_CLICKS and compute_iou(cutout.mask, truth) < 0.9:
        click_ms.append(time_call(cutout.click, *simulate_click(truth, cutout.mask))[1])
    return click_ms


def _run_opencv_grabcut(image, box):
    cv2.setRNGSeed(0)
    grabcut_labels, rectangle = np.zeros(image.shape[:2], np.uint8), (*box[:2], box[2] - box[0], box[3] - box[1])
    try:
        cv2.grabCut(image, grabcut_labels, rectangle, None, None, 5, cv2.GC_INIT_WITH_RECT)
    except cv2.error:  # The box covers the full image, so there are no background samples.
        grabcut_labels[:] = cv2.GC_PR_FGD
    return grabcut_labels % 2 == 1


def _measure_object(image, truth, box):
    """Return (IoU, peer IoU, click count, cold box ms, prepared box ms, mean click ms, peer ms) for one object."""
    mask, cold_ms = time_call(lambda: segstudio.Cutout(image).box(*box))
    cutout = segstudio.Cutout(image)
    cutout.prepare()
    _, prepared_ms = time_call(cutout.box, *box)
    cutout.reset()
    click_ms = click_until_accurate(cutout, truth)
    peer_mask, peer_ms = time_call(_run_opencv_grabcut, image, box)
    return (
        compute_iou(mask, truth),
        compute_iou(peer_mask, truth),
        len(click_ms),
        cold_ms,
        prepared_ms,
        np.mean(click_ms),
        peer_ms,
    )


def run_benchmark():
    cases = list(load_cutout_objects())
    _measure_object(*cases[-1][:3])
    rows = np.array([_measure_object(*case[:3]) for case in cases])
    is_val = np.array([case[3] for case in cases])
    for title, selected_rows in (("all", rows), ("on val photographs", rows[is_val])):
        iou, peer_iou, click_count = selected_rows.mean(axis=0)[:3]
        print(
            f"{len(selected_rows)} objects, {title}: "
            f"IoU from the box {iou:.3f} (OpenCV {peer_iou:.3f}; {_IOU_TARGET}), "
            f"{click_count:.2f} clicks ({_CLICK_TARGET})"
        )
    *mean_ms, peer_ms = rows.mean(axis=0)[3:]
    for title, milliseconds in zip(("box, cold", "box, prepared", "click"), mean_ms, strict=True):
        target = _SPEED_TARGETS[title]
        print(
            f"{title}: {milliseconds:.1f} ms, {peer_ms / milliseconds:.1f}x OpenCV's {peer_ms:.0f} ms for a box "
            f"({target})"
        )
    print_corrections("val photographs", measure_corrections("grabcut", (case[:2] for case in cases if case[3])))
    print_corrections("COCO", measure_corrections("grabcut", load_coco_objects()))
