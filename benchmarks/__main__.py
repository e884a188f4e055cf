"""Print SegStudio's speed relative to each peer library, with peak memory, or run one named section."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import segstudio
from benchmarks import (
    annotating,
    bulk_edits,
    cues,
    cutout,
    endurance,
    exchange,
    features,
    fuzzing,
    grouping,
    interruptions,
    joining,
    labelling_effort,
    large,
    matting,
    monkey,
    motion,
    nuclei,
    opening,
    prediction,
    propagation,
    quality,
    refinement,
    review,
    sam,
    scaling,
    slides,
    startup,
    suggestions,
    tuning,
    window,
)
from benchmarks.data import load_photographs
from benchmarks.rows import SPEED_COMPARISONS

_SECTIONS = {
    "quality": quality.run_benchmark,
    "bulk-edits": bulk_edits.run_benchmark,
    "cues": cues.run_benchmark,
    "grouping": grouping.run_benchmark,
    "tuning": tuning.run_benchmark,
    "window": window.run_benchmark,
    "annotating": annotating.run_benchmark,
    "review": review.run_benchmark,
    "cutout": cutout.run_benchmark,
    "sam": sam.run_benchmark,
    "refine": refinement.run_benchmark,
    "refine-sam": partial(refinement.run_benchmark, "sam"),
    "nuclei": nuclei.run_benchmark,
    "suggestions": suggestions.run_benchmark,
    "effort": labelling_effort.run_benchmark,
    "propagation": propagation.run_benchmark,
    "joining": joining.run_benchmark,
    "motion": motion.run_benchmark,
    "matting": matting.run_benchmark,
    "exchange": exchange.run_benchmark,
    "exports": exchange.run_export_benchmark,
    "opening": opening.run_benchmark,
    "prediction": prediction.run_benchmark,
    "scaling": scaling.run_benchmark,
    "large": large.run_benchmark,
    "slides": slides.run_benchmark,
    "monkey": monkey.run_benchmark,
    "endurance": endurance.run_benchmark,
    "interruptions": interruptions.run_benchmark,
    "fuzzing": fuzzing.run_benchmark,
    "features": features.run_benchmark,
}
_ROW_FORMAT = "{:<24} {:>5} {:>10} {:>10} {:>7} {:>5} {:>5} {:>6} {:>9} {:>9}  {}"


def _run_worker(python, workloads, *directories):
    """Run benchmarks.worker under the interpreter `python`, and return each workload's measurements for each image."""
    command = [python, "-m", "benchmarks.worker", json.dumps(workloads), *directories]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def _measure_row(row, megapixels, peer_python, directory, peer_cache):
    """Return SegStudio's and the peer's measurements of `row` for each image in `directory`."""
    workload, peer_workload = (
        ("workloads", row.workload, row.arguments),
        ("peers", row.peer_workload, row.peer_arguments),
    )
    if row.shares_process:
        command = [peer_python, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]
        package_directory = subprocess.check_output(command, text=True).strip()
        return _run_worker(sys.executable, [workload, peer_workload], directory, package_directory)
    cache_key = str(peer_workload), megapixels
    if cache_key not in peer_cache or row.compare_quality:
        peer_cache[cache_key] = _run_worker(peer_python, [peer_workload], directory)
    return _run_worker(sys.executable, [workload], directory) + peer_cache[cache_key]


def _compare_with_peer(row, megapixels, peer_python, directory, peer_cache):
    """Time `row` at `megapixels` in SegStudio and in the peer, and print one table row.

    `peer_cache` holds earlier peer measurements, which rows without a quality comparison reuse.
    """
    photos = load_photographs(megapixels)
    for index, (image, _) in enumerate(photos):
        labels = {"labels": segstudio.segment(image, "slic", regions=400).labels} if row.needs_labels else {}
        np.savez(directory / f"input{index}.npz", image=image, **labels)
    results_by_library = _measure_row(row, megapixels, peer_python, directory, peer_cache)
    segstudio_seconds, peer_seconds = (
        np.mean([result["seconds"] for result in results]) for results in results_by_library
    )
    worst_ratio = min(
        peer_result["seconds"] / segstudio_result["seconds"]
        for segstudio_result, peer_result in zip(*results_by_library, strict=True)
    )
    pixel_count = photos[0][0].size / 3
    bytes_per_pixel = [
        f"{results[0]['peak'] / pixel_count:.0f}" if results[0]["peak"] is not None else ""
        for results in results_by_library
    ]
    outputs = (
        [np.load(directory / f"{module}{index}.npy") for module in ("workloads", "peers")]
        for index in range(len(photos))
    )
    note = (
        row.compare_quality([(*photo, *labels) for photo, labels in zip(photos, outputs, strict=True)])
        if row.compare_quality
        else ""
    )
    milliseconds = (f"{seconds * 1000:,.1f}" for seconds in (segstudio_seconds, peer_seconds))
    note = ("BELOW MUST  " if peer_seconds / segstudio_seconds < row.min_ratio else "") + note
    ratio = f"{peer_seconds / segstudio_seconds:.1f}x"
    print(
        _ROW_FORMAT.format(
            row.name,
            megapixels,
            *milliseconds,
            ratio,
            row.min_ratio,
            row.goal_ratio,
            f"{worst_ratio:.1f}",
            *bytes_per_pixel,
            note,
        ),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser("launch.py benchmark", description=__doc__)
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"run only rows with this name prefix, or one section: startup, {', '.join(_SECTIONS)}",
    )
    parser.add_argument("--megapixels", type=float, nargs="+", help="run only these image sizes")
    parser.add_argument("--peer-python", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    sections = _SECTIONS | {"startup": partial(startup.run_benchmark, arguments.peer_python)}
    if len(arguments.rows) == 1 and arguments.rows[0] in sections:
        sections[arguments.rows[0]]()
        return
    print(_ROW_FORMAT.format("row", "MP", "ms", "peer ms", "ratio", "must", "goal", "worst", "B/px", "peer B/px", ""))
    peer_cache = {}
    for row in SPEED_COMPARISONS:
        for megapixels in row.megapixels:
            if row.name.startswith(tuple(arguments.rows or [""])) and megapixels in (
                arguments.megapixels or [megapixels]
            ):
                with tempfile.TemporaryDirectory() as directory:
                    _compare_with_peer(row, megapixels, arguments.peer_python, Path(directory), peer_cache)


if __name__ == "__main__":
    main()
