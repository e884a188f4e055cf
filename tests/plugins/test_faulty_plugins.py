"""Plug-ins with invalid declarations, invalid output or exceptions."""

import argparse
from dataclasses import make_dataclass, replace

import numpy as np
import pytest

import segstudio
from segstudio.cli.main import import_command_module
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.engine.registry.plugin_method import RESERVED_PARAMETER_NAMES
from segstudio.io.annotations.plugin_format import RESULT_FORMAT_NAMES
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, detect_format
from segstudio.plugins import (
    ClassMask,
    CommonParams,
    ImportEntry,
    MergeTree,
    Method,
    Number,
    ParsedAnnotations,
    Partition,
    param,
)
from segstudio.services.results.result_export import RESULT_FORMATS
from segstudio.testing import check_annotation_format, check_method

PIXELS = np.zeros((2, 3), np.uint8)
LABELS = np.array([[1, 1, 2], [3, 3, 2]])


def create_params_type(name="regions", granularity=True):
    field = param(2, Number(1, 9, is_integer=True), "Regions", "Up to 100% more.", granularity=granularity)
    return make_dataclass("ProbeParams", [(name, int, field)], bases=(CommonParams,), frozen=True)


def create_method(output=LABELS, **fields):
    return replace(Method("probe", "Probe", "A test.", create_params_type(), lambda *_: output, {}), **fields)


def create_tree_method(pairs):
    partition = Partition(LABELS, 3, MergeTree(np.array(pairs), np.arange(len(pairs))))
    return create_method(partition, get_max_regions=lambda *_: 3, explain_pages=("merge_tree",))


def raise_error(*_):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ("absent_module:METHOD", "No module named 'absent_module'"),
        (42, "must be a Method; got int"),
        (create_method(name="other"), "name must equal"),
        (create_method(params_type=create_params_type("out")), "'out' is reserved"),
        (create_method(params_type=create_params_type(granularity=False)), "granularity=True"),
        (create_method(presets={"over": {"regions": 99}}), "regions must be a whole number from 1 to 9"),
        (create_method(explain_pages=("cues",)), "explain_pages may hold only"),
    ],
)
def test_invalid_method_is_skipped_with_its_reason(register, cli, caplog, item, reason):
    register("methods", "probe", item)
    code, output, _ = cli("methods")
    assert code == 0
    assert all(reason in text for text in (output, caplog.text, cli("run photos --out out --method probe")[2]))
    assert list(ALL_METHODS) == list(ALL_METHODS.built_in)


def test_plugin_cannot_replace_a_built_in_method(register, cli):
    register("methods", "slic", create_method(name="slic"))
    assert "the name 'slic' is already registered" in cli("methods")[1]
    assert ALL_METHODS["slic"].title == "SLIC"


def test_help_shows_a_percent_sign_of_a_plugin(register, cli):
    register("methods", "probe", create_method(params_type=create_params_type("grain_size")))
    assert "100%" in cli("run --help")[1]


@pytest.mark.parametrize("command", ["run", "compare"])
def test_reserved_names_cover_the_options_of_the_command(command):
    import_command_module(command)._add_arguments(parser := argparse.ArgumentParser(), [])
    names = {action.dest for action in parser._actions} - set(parser.get_default("parameter_names"))
    assert names <= RESERVED_PARAMETER_NAMES
    assert RESULT_FORMATS.keys() <= {*RESULT_FORMAT_NAMES, *ANNOTATION_FORMATS.built_in}


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        (create_method(None), r"must be an \(H, W\) array"),
        (create_method(LABELS.T), r"shape \(2, 3\); got \(3, 2\)"),
        (create_method(LABELS / 2), "not whole numbers"),
        (create_method(-LABELS), "below 0"),
        (create_method(run=raise_error), "KeyError: 'oops'"),
        (create_method(get_max_regions=lambda *_: 3), "with a tree"),
        (create_tree_method([[0, 1], [0, 7]]), "N - 1 merges"),
        (create_tree_method([[0, 1], [1, 2]]), "N - 1 merges"),
    ],
)
def test_invalid_output_raises_an_error_that_names_the_method(register, method, reason):
    register("methods", "probe", method)
    with pytest.raises(segstudio.SegStudioError, match=f"plug-in method 'probe'.*{reason}"):
        segstudio.segment(PIXELS, "probe")


@pytest.mark.parametrize("output", [LABELS * 2, LABELS * 1e12, Partition(LABELS * 5, 1)])
def test_output_is_renumbered_and_cleared_at_invalid_pixels(register, output):
    register("methods", "probe", create_method(output))
    result = segstudio.segment(segstudio.Image(PIXELS, LABELS != 2), "probe")
    assert (result.count, result.labels.tolist()) == (2, [[1, 1, 0], [2, 2, 0]])


def test_merge_tree_of_a_plugin_can_be_recut(register):
    register("methods", "probe", create_tree_method([[0, 1], [0, 2]]))
    result = segstudio.segment(PIXELS, "probe")
    assert result.labels.tolist() == [[1, 1, 1], [2, 2, 1]]
    assert result.cut(regions=3).labels.tolist() == LABELS.tolist()


def test_new_plugin_version_invalidates_batch_results(register, example, cli):
    outputs = []
    for version in "112":
        register("methods", "probe", replace(example.method, name="probe"), version)
        outputs.append(cli("run photos/a.png --out out --method probe")[1])
    assert ["up to date" in output for output in outputs] == [False, True, False]


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [("cutout", {}, "a result format"), ("probe", {"suffixes": ".npz"}, "suffixes must be")],
)
def test_invalid_format_is_skipped_with_its_reason(register, example, cli, name, fields, reason):
    register("annotation_formats", name, replace(example.format, **fields))
    code, _, errors = cli(f"export photos --out out --format {name}")
    assert code == 2
    assert reason in errors


@pytest.mark.parametrize("encode", [raise_error, lambda *_: [("../a.npz", b"")]])
def test_failing_writer_leaves_no_files(register, example, tmp_path, encode):
    register("annotation_formats", "probe", replace(example.format, encode_image=encode))
    with pytest.raises(segstudio.ExportError, match="plug-in format 'probe' failed"):
        segstudio.export_objects(segstudio.segment(PIXELS, "bands"), tmp_path / "out", "probe")
    assert not list(tmp_path.rglob("*.npz"))


def test_object_outside_its_image_is_not_imported(register, example, cli):
    entry = ImportEntry(["a"], "a.npz", None, lambda *_: [ClassMask.from_array(np.ones((900, 2)), "cat", 1)])
    register("annotation_formats", "probe", replace(example.format, read=lambda *_: ParsedAnnotations([entry], {})))
    assert "outside an image" in cli("import photos photos --format probe")[2]


@pytest.mark.parametrize(("detect", "expected"), [(lambda file: "key" in file.json, "probe"), (raise_error, "yolo")])
def test_detection_prefers_content_to_suffix_and_tolerates_errors(register, example, tmp_path, detect, expected):
    register("annotation_formats", "probe", replace(example.format, suffixes=(".txt",), detect=detect))
    (tmp_path / "a.txt").write_text('{"key": 1}')
    assert detect_format(tmp_path / "a.txt") == expected


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (lambda image, *_: np.ones(image.shape, int), "did not stop"),
        (lambda image, _, context: np.indices(image.shape)[1] // (context.thread_count + 1), "different labels"),
        (lambda image, *_: image.pixels[..., 0] > image.pixels[10:30, 20:50].sum() % 200, "invalid pixels changed"),
    ],
)
def test_check_method_rejects_a_violation(run, reason):
    with pytest.raises(AssertionError, match=reason):
        check_method(create_method(run=run))


def test_check_annotation_format_rejects_a_lost_object(example):
    def encode_first_object(image, options):
        return example.format.encode_image(image._replace(objects=image.objects[:1]), options)

    with pytest.raises(AssertionError, match="Objects changed"):
        check_annotation_format(replace(example.format, encode_image=encode_first_object))
