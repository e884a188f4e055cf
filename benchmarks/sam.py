"""Segment Anything: clicks and box IoU at the default settings, and speed beside the same weights in transformers."""

import json
import os
import resource
import subprocess
import sys
import tempfile

import numpy as np
from pycocotools.coco import COCO

import segstudio
from benchmarks.corrections import compute_iou, load_coco_objects, measure_corrections, print_corrections
from benchmarks.cutout import click_until_accurate, load_cutout_objects, time_call
from benchmarks.data import DATA_DIRECTORY
from segstudio.core.mask import Mask
from segstudio.engine.cutout.sam.backend import SamBackend
from segstudio.engine.cutout.training.click_simulator import simulate_click
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.model import CONFIG_FILE, SAM_MODEL

_MIN_COCO_AREA = 400
_TIMED_IMAGE_COUNT = 8


def measure_clicks():
    rows = []
    for image, truth, box, is_val in load_cutout_objects():
        cutout = segstudio.Cutout(image, "sam")
        click_count = len(click_until_accurate(cutout, truth))
        cutout.reset()
        rows.append((click_count, compute_iou(cutout.box(*box), truth), is_val))
    rows = np.array(rows)
    for title, selected_rows in (("all", rows), ("on val photographs", rows[rows[:, 2] > 0])):
        click_count, iou, _ = selected_rows.mean(axis=0)
        print(f"cutout, {title}: {click_count:.2f} clicks (must 1.8, goal 1.45), IoU from the box {iou:.3f}")


def measure_boxes(image_step=1):
    coco = COCO(DATA_DIRECTORY / "coco" / "instances.json")
    ious = []
    for record in coco.dataset["images"][::image_step]:
        cutout = segstudio.Cutout(DATA_DIRECTORY / "coco" / "images" / record["file_name"], "sam")
        for annotation in coco.imgToAnns[record["id"]]:
            if not annotation["iscrowd"] and annotation["area"] >= _MIN_COCO_AREA:
                truth = coco.annToMask(annotation) > 0
                cutout.reset()
                ious.append(compute_iou(cutout.box(*Mask.from_array(truth).box), truth))
    print(f"coco, {len(ious)} objects: IoU from a tight box {np.mean(ious):.3f} (must 0.83, goal 0.87)")


class TransformersPeer:
    """The same weights in transformers at 1024 pixels, with the resizing that its processor does."""

    def __init__(self):
        from transformers import Sam2Config, Sam2Model

        directory = SAM_MODEL.find_directory(None)
        config = json.loads((directory / CONFIG_FILE).read_bytes())
        keys = "vision_config", "prompt_encoder_config", "mask_decoder_config"
        self._model = Sam2Model.from_pretrained(directory, config=Sam2Config(**{key: config[key] for key in keys}))
        self._model.requires_grad_(False)

    def click_new_image(self, pixels, click):
        import torch

        self._shape = pixels.shape[:2]
        planes = torch.tensor(pixels).permute(2, 0, 1)[None]
        planes = torch.nn.functional.interpolate(planes, (1024, 1024), mode="bilinear", antialias=True) / 255
        mean, deviation = torch.tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])[..., None, None]
        self._embeddings = self._model.get_image_embeddings((planes - mean) / deviation)
        return self.apply_clicks([click])

    def apply_clicks(self, clicks):
        import torch

        rows = torch.tensor([(x * 1024 / self._shape[1], y * 1024 / self._shape[0], label) for x, y, label in clicks])
        result = self._model(
            image_embeddings=self._embeddings,
            input_points=rows[None, None, :, :2],
            input_labels=rows[None, None, :, 2].long(),
            multimask_output=False,
        )
        return torch.nn.functional.interpolate(result.pred_masks[0], self._shape, mode="bilinear") > 0


def _time_object(peer, pixels, truth):
    """Return the milliseconds of a first mask, a further click and a hover: ours, and then the peer's."""
    first_click, context = simulate_click(truth, np.zeros_like(truth)), RunContext()

    def click_new_image():
        cutout = segstudio.Cutout(pixels, "sam")
        cutout.click(*first_click)
        return cutout

    cutout, first_ms = time_call(click_new_image)
    second_click = simulate_click(truth, cutout.mask)
    click_ms = time_call(cutout.click, *second_click)[1]
    hover_ms = time_call(SamBackend().propose_masks, cutout.image, first_click[:2], context)[1]
    peer_first_ms = time_call(peer.click_new_image, pixels, first_click)[1]
    peer_click_ms = time_call(peer.apply_clicks, [first_click, second_click])[1]
    return (first_ms, click_ms, hover_ms), (peer_first_ms, peer_click_ms, peer_click_ms)


def measure_speed():
    peer = TransformersPeer()
    # Mirrored photographs are in no cache.
    cases = [(pixels[:, ::-1].copy(), truth[:, ::-1].copy()) for pixels, truth, *_ in load_cutout_objects()][::11]
    times = np.array([_time_object(peer, *case) for case in cases[: _TIMED_IMAGE_COUNT + 1]])[1:]
    titles = "first mask (must 5x, goal 15x)", "further click (must 2x)", "hover (must 2x, goal 30 ms)"
    for title, milliseconds, peer_milliseconds in zip(titles, *np.median(times, axis=0), strict=True):
        print(f"{title}: {milliseconds:.0f} ms, {peer_milliseconds / milliseconds:.1f}x {peer_milliseconds:.0f} ms")


def measure_large_images():
    for path in sorted((DATA_DIRECTORY / "large").glob("*.jpg")):
        cutout = segstudio.Cutout(path, "sam")
        height, width = cutout.image.shape
        prepare_ms = time_call(cutout.prepare)[1]
        click_ms = [time_call(cutout.click, width // 2 + offset, height // 2)[1] for offset in (0, 20)]
        print(f"{width * height / 1e6:.0f} MP: {prepare_ms:.0f} ms to prepare, clicks {np.round(click_ms)} ms")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB (must 1,536)")


def run_benchmark():
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["SEGSTUDIO_CACHE"] = cache_directory
        script = "import benchmarks.sam; benchmarks.sam.measure_large_images()"
        subprocess.run([sys.executable, "-c", script], check=True)
        measure_speed()
        measure_clicks()
        measure_boxes()
        val_objects = (case[:2] for case in load_cutout_objects() if case[3])
        print_corrections("val photographs", measure_corrections("sam", val_objects))
        print_corrections("COCO", measure_corrections("sam", load_coco_objects()))
