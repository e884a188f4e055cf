"""The example plug-in, installed from its wheel, in Python and on the command line."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import segstudio

pytestmark = pytest.mark.usefixtures("example")


def test_python_segments_exports_and_imports(image_path, tmp_path):
    result = segstudio.segment(image_path, "bands", band_count=3)
    assert result.count == len(result.stats()["area"]) == 3
    assert pickle.loads(pickle.dumps(result)).method is result.method
    assert segstudio.export_objects(result, tmp_path / "out", "npz").losses == []
    with segstudio.open_project(image_path.parent) as project:
        assert project.import_annotations(tmp_path / "out")[:3] == ("npz", 1, 3)
        assert np.array_equal(project.objects("a.png")[1].mask, result.labels == 2)


def test_commands_list_the_plugins(cli):
    assert "bands (plug-in)" in cli("methods")[1]
    assert "--band-count  (default: 4; over 12, under 2)" in cli("methods bands")[1]
    assert {"bands", "--band-count", "npz"} <= set(re.findall(r"[\w-]+", cli("run --help")[1]))
    assert all("npz" in cli(f"{command} --help")[1] for command in ("export", "import"))


def test_commands_run_import_export_and_score(cli):
    assert cli("run photos --out out --method bands --band-count 5 --format npz --format png")[0] == 0
    assert cli("import photos out")[1] == "Imported 5 objects on 1 image.\n"
    assert cli("export photos --format npz --out again")[0] == 0
    assert np.array_equal(np.load("again/a.npz")["masks"], np.load("out/a.npz")["masks"])
    code, output, _ = cli("compare photos/a.png --out sheet.png --methods slic,bands --count 7 --truth again/a.npz")
    assert code == 0
    assert re.search(r"Intensity bands.*\b7\b", output)


def test_tuning_finds_the_parameter_of_the_truth(cli):
    assert cli("run photos --out truth --method bands --level under --format npz")[0] == 0
    assert cli("tune photos --truth truth --methods bands --seconds 1 --out best.toml")[0] == 0
    assert segstudio.segment("photos/a.png", **segstudio.load_recipe("best.toml")).count == 2


def test_manual_quotes_the_example_and_its_contract_tests_pass(example):
    page = Path(__file__).parents[2].joinpath("docs", "plugins.md").read_text(encoding="utf-8")
    page = re.sub(r"## An image reader.*?\n## ", "## ", page, flags=re.DOTALL)  # tests/io/images checks that section.
    *excerpts, contract_tests = re.findall(r"```(?:py|ini)\n(.*?)```", page, re.DOTALL)
    sources = [path.read_text() for pattern in ("*.toml", "*/*.py") for path in example.directory.glob(pattern)]
    assert [any(excerpt in source for source in sources) for excerpt in excerpts] == [True] * 3
    exec(contract_tests, {})


def test_command_with_built_in_names_imports_no_plugin(example_site, image_path, tmp_path):
    script = (
        "import sys, segstudio; assert 'numpy' not in sys.modules; from segstudio.__main__ import main\n"
        "assert main(sys.argv[1:]) == 0; print('segstudio_example' in sys.modules)"
    )
    arguments = ["run", image_path, "--out", tmp_path / "out", "--method", "slic", "--regions=9", "--format", "coco"]
    search_path = os.pathsep.join([str(example_site), str(Path(__file__).parents[2])])
    output = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], env=os.environ | {"PYTHONPATH": search_path}
    )
    assert output.split()[-1] == b"False"
