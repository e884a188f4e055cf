"""The quality of suggestions and of Find similar at score 0.5, and their time beside SAM's encoder in transformers."""

import os
import tempfile
import time

import numpy as np

from benchmarks.labelled_sets import list_large_people, list_test_groups, load_label_images
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.engine.suggestion.learning import fit_suggester
from segstudio.engine.suggestion.matching import match_masks
from segstudio.engine.suggestion.models import SUGGESTION_MODELS
from segstudio.engine.suggestion.similarity import SimilarObjectFinder

_TRAINING_COUNT, _TIMED_COUNT = 5, 8


def count_matches(suggestions, true_masks):
    """Return how many `suggestions` from score 0.5 are right, how many there are, and the number of `true_masks`."""
    masks = [suggestion.mask for suggestion in suggestions if suggestion.score >= 0.5]
    return match_masks(masks, [0] * len(masks), true_masks, [0] * len(true_masks)).sum(), len(masks), len(true_masks)


def format_quality(counts):
    """Return the scores over all objects, and the mean F1 of the images, for rows of `count_matches`."""
    hits, suggested, true = np.transpose(counts)
    mean_f1 = np.mean(2 * hits / (suggested + true))
    return (
        f"F1 {2 * hits.sum() / (suggested + true).sum():.3f} (precision {hits.sum() / max(suggested.sum(), 1):.2f}, "
        f"recall {hits.sum() / true.sum():.2f}; mean of {len(hits)} images {mean_f1:.3f})"
    )


def measure_few_shot(name, images):
    suggester = fit_suggester(images[:_TRAINING_COUNT], RunContext())
    counts = [
        count_matches(suggester.suggest_objects(image.load_image(), RunContext()), image.masks)
        for image in images[_TRAINING_COUNT:]
    ]
    quality = suggester.quality
    print(f"{name}: {format_quality(counts)}; estimated {quality.precision:.2f}, {quality.recall:.2f}", flush=True)


def measure_similar(name, images, quantile=0.5):
    """Use the object whose area is at `quantile` as the example. Then reject the first wrong suggestion, if any."""
    counts, deleted_counts, rejected_counts = [], [], []
    for image in images:
        others = sorted(image.masks, key=lambda mask: mask.area)
        example = others.pop(min(int(quantile * len(others)), len(others) - 1))
        finder = SimilarObjectFinder(image.load_image(), [example], RunContext())
        suggestions = [item for item in finder.rank_objects([], RunContext()) if item.score >= 0.5]
        counts.append(count_matches(suggestions, others))
        is_right = match_masks([item.mask for item in suggestions], [0] * len(suggestions), others, [0] * len(others))
        if not is_right.all():
            negative = suggestions.pop(is_right.argmin()).mask
            deleted_counts.append(count_matches(suggestions, others))
            rejected_counts.append(count_matches(finder.rank_objects([negative], RunContext()), others))
    print(f"similar {name}: {format_quality(counts)}", flush=True)
    if rejected_counts:
        print(f"  with a wrong suggestion deleted: {format_quality(deleted_counts)}")
        print(f"  with it rejected instead: {format_quality(rejected_counts)}", flush=True)


def measure_speed():
    """Time images of about 0.3 MP that no cache holds, alternating with the peer."""
    import torch
    from transformers import Sam2Model

    peer, images = Sam2Model.from_pretrained(SAM_MODEL.find_directory(None)), list_large_people()
    suggester, rows = fit_suggester(images[:_TRAINING_COUNT], RunContext()), []
    for labelled in images[_TRAINING_COUNT : _TRAINING_COUNT + _TIMED_COUNT]:
        image, start_time = labelled.load_image(), time.perf_counter()
        suggester.suggest_objects(image, RunContext())
        middle_time = time.perf_counter()
        with torch.inference_mode():
            peer.get_image_embeddings(torch.zeros(1, 3, 1024, 1024))
        rows.append((middle_time - start_time, time.perf_counter() - middle_time))
    seconds, peer_seconds = np.median(rows, axis=0)
    print(f"an image: {seconds:.2f} s; the peer's encoder: {peer_seconds:.2f} s; {peer_seconds / seconds:.1f}x")
    for count in (_TRAINING_COUNT + 1, _TRAINING_COUNT + _TIMED_COUNT):
        fit_suggester(images[: count - 1], RunContext())
        start_time = time.perf_counter()
        fit_suggester(images[:count], RunContext())
        print(f"learning again with image {count}: {time.perf_counter() - start_time:.2f} s", flush=True)


def measure_quality():
    stained = load_label_images("nuclei/val/stained*")
    measure_few_shot("people", list_large_people())
    measure_few_shot("stained nuclei", stained)
    measure_few_shot("grapes", load_label_images("few-shot/grapes/*"))
    measure_few_shot("mitochondria", load_label_images("sequences/mitochondria/*")[::2])
    measure_similar("COCO groups", [group.image for group in list_test_groups()])
    measure_similar("COCO groups, from the largest", [group.image for group in list_test_groups()], quantile=1)
    measure_similar("nuclei", [image for image in load_label_images("nuclei/val/*")[::3] if len(image.masks) > 1])


def run_benchmark():
    for model in SUGGESTION_MODELS:
        download_model_if_needed(model, None)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SEGSTUDIO_CACHE"] = directory
        measure_speed()
        measure_quality()
