"""Directories that are one image, through a reader whose "format" is a directory with a marker and a PNG file."""

import numpy as np
import pytest

import segstudio
from segstudio.core.image import Image
from segstudio.core.image_source import ImageHeader, ImageReader, SingleLevelSource
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.directories import compute_source_digest
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.services.batch.planning import create_tasks
from segstudio.services.datasets.discovery import list_image_names, list_skipped_images
from segstudio.services.project.discovery import ListingScope, choose_listing_scope, find_project, list_images


class ConstantSource(SingleLevelSource):
    def read_header(self, index=0):
        return ImageHeader(8, 6, 1)

    def decode_plane(self, index):
        return Image(np.zeros((6, 8), np.uint8))


@pytest.fixture
def directory(tmp_path, monkeypatch):
    reader = ImageReader(
        "Store",
        (),
        lambda *_: False,
        lambda _: ConstantSource(),
        detect_directory=lambda path: (path / "marker").exists(),
        open_directory=lambda _: ConstantSource(),
    )
    monkeypatch.setattr(type(IMAGE_READERS), "values", lambda self: [*self.built_in.values(), reader])
    for name in ("a.png", "b.store/marker", "b.store/inner.png", "c.png", "sub/d/marker", "sub/d/deep/e.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"x")
    return tmp_path


def test_listing_has_image_directory_but_not_its_contents(directory):
    assert list(list_image_names(directory)) == ["a.png", "b.store", "c.png", "sub/d"]
    assert list(list_image_names(directory, recursive=False)) == ["a.png", "b.store", "c.png"]
    assert list_skipped_images(directory) == []


def test_image_directory_opens_like_file_with_project_beside_it(directory):
    project = find_project(directory / "b.store", {}, None)
    assert project.image_directory == directory
    assert choose_listing_scope(directory / "b.store", project) == ListingScope(directory, is_recursive=False)
    assert [task.path for task in create_tasks([directory / "b.store"], [0])] == [directory / "b.store"]


def test_annotated_image_directory_is_missing_only_once_removed(directory):
    with segstudio.open_project(directory) as handle:
        handle.set_state("sub/d", "done")
    project = find_project(directory, {}, None)
    arguments = directory, ListingScope(directory, True), list(project.image_records.values()), RunContext()
    assert list_images(*arguments).missing_paths == []
    (directory / "sub/d/marker").unlink()
    assert list_images(*arguments).missing_paths == ["sub/d"]
    project.close()


def test_source_digest_of_directory_changes_with_nested_file(directory):
    digest = compute_source_digest(directory / "sub/d")
    assert digest == compute_source_digest(directory / "sub/d") != ""
    (directory / "sub/d/deep/e.png").write_bytes(b"xy")
    assert compute_source_digest(directory / "sub/d") != digest
