"""Fixtures for the export and import tests."""

import json
import shutil

import pytest

import segstudio

pytest.register_assert_rewrite("tests.services.exchange.helpers", "tests.services.exchange.consumers")


@pytest.fixture
def image_directory(tmp_path):
    (directory := tmp_path / "photos").mkdir()
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def project(image_directory):
    with segstudio.open_project(image_directory) as opened_project:
        yield opened_project


@pytest.fixture
def open_other_project(image_directory, tmp_path):
    """Return a function that opens a project on `directory`, or by default on a new copy of the images."""
    projects = []

    def open_project(directory=None):
        if directory is None:
            directory = tmp_path / f"copy{len(projects)}"
            shutil.copytree(image_directory, directory, ignore=shutil.ignore_patterns("*.segstudio*"))
        projects.append(segstudio.open_project(directory))
        return projects[-1]

    yield open_project
    for opened_project in projects:
        opened_project.close()


@pytest.fixture
def write_input_file(tmp_path):
    """Return a function that writes `content` (bytes, text or JSON data) to the file `name`, and returns its path."""

    def write_file(name, content):
        (path := tmp_path / "input" / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_file
