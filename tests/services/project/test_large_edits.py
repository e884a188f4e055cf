"""Edits that are larger than SQLite's default page cache of 2 MB."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import segstudio


@pytest.mark.parametrize("is_migrated", [False, True])
def test_edit_larger_than_page_cache_is_saved_without_conflict(tmp_path, is_migrated):
    directory = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "project-1", tmp_path / "project")
    if is_migrated:
        with segstudio.open_project(directory) as project:
            project.set_state("shapes.png", "review")
    attributes = {"note": "x" * 500_000}
    mask = np.ones((48, 64), bool)
    with segstudio.open_project(directory) as project:
        project.add_object("shapes.png", mask, "large", attributes={f"note {index}": attributes for index in range(8)})
    with segstudio.open_project(directory) as project:
        assert project.objects("shapes.png")[-1].attributes["note 7"] == attributes
    assert [path.name for path in directory.glob("*.segstudio")] == ["annotations.segstudio"]
