"""A deleted object is in no export, and leaves the project file with its undo step."""

import numpy as np
import PIL.Image
import pytest

import segstudio
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.services.project import history
from segstudio.services.project.project import FILE_NAME
from tests.services.project.helpers import add_objects, create_mask

SECRET = "patient-4711"


@pytest.fixture
def project(tmp_path):
    """Yield a project whose only object with the attribute value SECRET is deleted."""
    (directory := tmp_path / "images").mkdir()
    PIL.Image.fromarray(np.zeros((20, 30, 3), np.uint8)).save(directory / "a.png")
    with segstudio.open_project(directory) as project:
        add_objects(project, [0])
        project.remove_object(
            "a.png", project.add_object("a.png", create_mask(1), "class 0", attributes={"note": SECRET * 999})
        )
        yield project


@pytest.mark.parametrize("format_name", [*ANNOTATION_FORMATS, "csv"])
def test_export_omits_deleted_object(project, tmp_path, format_name):
    project.export(format_name, tmp_path / "output")
    paths = [path for path in (tmp_path / "output").rglob("*") if path.is_file()]
    assert paths
    assert not any(SECRET.encode() in path.read_bytes() for path in paths)


def test_dropped_undo_step_leaves_no_bytes_in_file_or_backup(project, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_STEP_COUNT", 1)
    add_objects(project, [2])
    project.close()
    newest_backup = max((tmp_path / "images").rglob("*.bak"))
    assert not any(SECRET.encode() in path.read_bytes() for path in (tmp_path / "images" / FILE_NAME, newest_backup))
