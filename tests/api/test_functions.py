"""The docstrings and argument errors of the public API."""

import doctest
import inspect
import re

import numpy as np
import pytest

import segstudio
from segstudio.api import exports, functions, images

PUBLIC_OBJECTS = {name: getattr(segstudio, name) for name in segstudio.__all__}
FUNCTION_NAMES = [
    name
    for name, value in PUBLIC_OBJECTS.items()
    if value.__module__ in (exports.__name__, functions.__name__, images.__name__)
]
# An exception takes only a message.
NUMPYDOC_NAMES = [name for name in PUBLIC_OBJECTS if not name.endswith("Error")]


@pytest.mark.parametrize("name", NUMPYDOC_NAMES)
def test_public_docstring_documents_every_parameter(name):
    value = PUBLIC_OBJECTS[name]
    entries = re.findall(r"^\*{0,2}(\w+(?:, \w+)*)(?: : .+)?\n    \S", inspect.getdoc(value), re.MULTILINE)
    documented_names = {parameter for entry in entries for parameter in entry.split(", ")}
    assert inspect.signature(value).parameters.keys() - documented_names == set()


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC_OBJECTS[name].__doc__, {}, name, None, None)
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted > 0
    assert results.failed == 0


def test_open_image_rejects_plane_of_array():
    with pytest.raises(segstudio.ImageError, match="plane=2 requires source to be a file path; got ndarray"):
        segstudio.open_image(np.zeros((4, 4)), plane=2)


@pytest.mark.parametrize(("export", "path_name"), [(segstudio.export, "path"), (segstudio.export_objects, "out")])
def test_export_names_argument_of_wrong_type(export, path_name, tmp_path):
    result = segstudio.segment(np.eye(8), "kmeans")
    with pytest.raises(segstudio.ExportError, match="result must be a Segmentation; got ndarray"):
        export(result.labels, tmp_path / "output", "png")
    with pytest.raises(segstudio.ExportError, match=rf"{path_name} must be str or os\.PathLike; got int"):
        export(result, 3, "png")
