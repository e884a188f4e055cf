"""The project API, including write failures, damaged files and killed processes."""

import multiprocessing
import shutil
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.directories import list_files
from segstudio.services.fitting.training import select_training_samples
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project.history import MAX_STEP_COUNT
from segstudio.services.project.project import FILE_NAME, Project
from segstudio.services.project.saved_layout import SavedLayout
from tests.services.project.helpers import create_mask, execute_script

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "project-1"


def read_objects(path, image="a.png", plane=0):
    with segstudio.open_project(path) as project:
        return [(record.class_name, record.mask.tolist()) for record in project.objects(image, plane)]


@pytest.fixture
def project_path(image_directory):
    with segstudio.open_project(image_directory) as project:
        for seed in range(40):
            project.add_object("a.png", create_mask(seed), "cat")
    return image_directory / FILE_NAME


def test_first_edit_creates_one_relocatable_file(image_directory, tmp_path):
    original_paths = set(image_directory.rglob("*"))
    class_name = "Rob'); DROP TABLE <b>猫</b>"
    assert read_objects(image_directory) == []
    assert set(image_directory.rglob("*")) == original_paths
    with segstudio.open_project(image_directory) as project:
        project.add_object("sub/b.png", create_mask(1), class_name)
        project.add_object(image_directory / "sub" / "b.png", create_mask(2) * np.uint8(255), "dog")
        assert set(image_directory.rglob("*")) - original_paths == {image_directory / FILE_NAME}
        assert (project.images, project.classes) == (["a.png", "sub/b.png"], [class_name, "dog"])
        assert len(read_objects(image_directory, "sub/b.png")) == 2
    moved_directory = image_directory.rename(tmp_path / "moved é #1?")
    assert read_objects(moved_directory / FILE_NAME, "sub/b.png") == [
        (class_name, create_mask(1).tolist()),
        ("dog", create_mask(2).tolist()),
    ]


def test_project_stores_objects_and_status_per_plane(image_directory):
    tifffile.imwrite(image_directory / "z.tif", np.zeros((3, 20, 30), np.uint8), imagej=True, metadata={"axes": "ZYX"})
    with segstudio.open_project(image_directory) as project:
        project.set_state("z.tif", "done", plane=2)
        assert project.state("z.tif", 2) == "empty"
        project.add_object("z.tif", create_mask(0), "cell", plane=2)
        assert project.state("z.tif", 2) == "todo"
    assert [len(read_objects(image_directory, "z.tif", plane)) for plane in range(3)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("a.png", np.ones((30, 20), bool), "cat"), "20 × 30 pixels and a.png is 30 × 20"),
        (("a.png", np.zeros((20, 30), bool), "cat"), "no true pixel"),
        (("a.png", np.arange(600).reshape(20, 30), "cat"), "more than two values"),
        (("a.png", create_mask(0), " "), "needs a name"),
        (("c.png", create_mask(0), "cat"), "does not exist"),
        (("../a.png", create_mask(0), "cat"), "not in the project's folder"),
    ],
)
def test_add_object_rejects_invalid_arguments_without_creating_file(image_directory, arguments, reason):
    with segstudio.open_project(image_directory) as project, pytest.raises(segstudio.SegStudioError, match=reason):
        project.add_object(*arguments)
    assert not (image_directory / FILE_NAME).exists()


def test_second_writer_is_rejected_until_first_closes(image_directory):
    first, second = (segstudio.open_project(image_directory) for _ in range(2))
    first.add_object("a.png", create_mask(1), "cat")
    with pytest.raises(segstudio.ProjectError, match="another window"):
        second.add_object("a.png", create_mask(2), "dog")
    first.add_object("a.png", create_mask(3), "cat")
    first.close()
    second.add_object("a.png", create_mask(2), "dog")
    second.close()
    assert read_objects(image_directory) == [
        (name, create_mask(seed).tolist()) for name, seed in (("cat", 1), ("cat", 3), ("dog", 2))
    ]


def test_add_object_raises_on_full_disk_and_allows_retry(project_path):
    with segstudio.open_project(project_path) as project:
        connection = project._project._database._connection
        connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(segstudio.ProjectError, match="disk is full"):  # noqa: PT012
            for added_count in range(100):
                project.add_object("a.png", create_mask(added_count), "dog")
        assert len(project.objects("a.png")) == len(read_objects(project_path)) == 40 + added_count
        connection.execute("PRAGMA max_page_count = 100000")
        project.add_object("a.png", create_mask(added_count), "dog")
    assert len(read_objects(project_path)) == 41 + added_count


@pytest.mark.parametrize(
    ("corrupt_file", "reason"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("notes" * 500), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "damaged"),
        (lambda path: execute_script(path, "UPDATE objects SET spans = substr(spans, 1, 90) WHERE id = 9"), "damaged"),
        (lambda path: execute_script(path, "DELETE FROM classes"), "damaged"),
        (lambda path: execute_script(path, "DROP TABLE runs"), "damaged"),
        (lambda path: execute_script(path, "PRAGMA user_version = 99"), "newer SegStudio"),
    ],
)
def test_project_rejects_damaged_or_newer_file_without_modifying_it(project_path, corrupt_file, reason):
    corrupt_file(project_path)
    original_content = project_path.read_bytes()
    with pytest.raises(segstudio.ProjectError, match=reason), segstudio.open_project(project_path.parent) as project:
        project.add_object("a.png", create_mask(0), "cat")
    assert project_path.read_bytes() == original_content


def test_relink_moves_objects_to_renamed_image(project_path, image_directory):
    (image_directory / "a.png").rename(image_directory / "new.png")
    Image.new("L", (5, 5)).save(image_directory / "a.png")
    with segstudio.open_project(image_directory) as project:
        with pytest.raises(segstudio.ProjectError, match="now 5 × 5, and was annotated at 30 × 20"):
            project.add_object("a.png", np.ones((5, 5), bool), "cat")
        project.relink("a.png", "new.png")
    assert (len(read_objects(image_directory, "new.png")), read_objects(image_directory)) == (40, [])


# A string, since a fork server cannot import a test's module.
EDITOR_SCRIPT = """
import itertools, numpy, segstudio
project = segstudio.open_project(directory)
sender.send(first_seed - 1)
for seed in itertools.count(first_seed):
    project.add_object("a.png", numpy.random.default_rng(seed).random((20, 30)) < 0.4, f"class {seed % 3}")
    sender.send(seed)
"""


def test_killed_writer_loses_no_acknowledged_edit(image_directory):
    process_context = multiprocessing.get_context("forkserver")
    rng = np.random.default_rng(0)
    stored_count = 0
    process_context.set_forkserver_preload(
        ["segstudio.api.project", "imagecodecs._png", "PIL.TiffImagePlugin", "numpy.random"]
    )
    for kill_index in range(100):
        receiver, sender = process_context.Pipe(duplex=False)
        editor = process_context.Process(
            target=exec,
            args=(EDITOR_SCRIPT, {"directory": image_directory, "first_seed": stored_count, "sender": sender}),
        )
        editor.start()
        sender.close()
        acknowledged = receiver.recv()
        # The first ten are killed while the project is being created, and the others during their edits.
        for _ in range(2 if kill_index > 9 else 0):
            acknowledged = receiver.recv()
        time.sleep(rng.uniform(0, 0.012))
        editor.kill()
        editor.join()
        with suppress(EOFError):
            while True:
                acknowledged = receiver.recv()
        with segstudio.open_project(image_directory) as project:
            stored_objects = project.objects("a.png")
        assert len(stored_objects) - acknowledged in (1, 2)
        stored_count = len(stored_objects)
    assert all(np.array_equal(record.mask, create_mask(seed)) for seed, record in enumerate(stored_objects))
    assert stored_count >= 180
    with closing(Project.from_path(image_directory)) as project:
        assert len(project.undo_stack) == min(stored_count, MAX_STEP_COUNT)
        for _ in range(20):
            project.undo()
        assert project.class_counts.total() == stored_count - 20


def test_format_1_fixture_loads_all_records(tmp_path):
    image_directory = Path(shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "project"))
    ys, xs = np.indices((48, 64))
    ring = (np.hypot(xs - 20, ys - 24) < 14) & (np.hypot(xs - 20, ys - 24) > 6)
    assert read_objects(image_directory, "shapes.png") == [
        ("ring", ring.tolist()),
        ("Ecke ü", ((xs > 29) & (abs(ys - 24) > 9)).tolist()),
    ]
    with closing(Project.from_path(image_directory)) as project:
        assert [object_class[2:5] for object_class in project.ordered_classes] == [
            ("ring", 0xF0485C, "1"),
            ("Ecke ü", 0x3D8BFF, "2"),
        ]
        assert project.compute_file_statuses() == {"shapes.png": "done", "more/blank.png": "empty"}
        assert [recipe.to_data() for recipe in SavedLayout.from_json(project.layout_json).recipes] == [
            {"method": "gestalt", "regions": 3}
        ]
        [run] = LoadedImage.from_image(segstudio.open_image(image_directory / "shapes.png"), project, RunContext()).runs
    assert run.name == "kept"
    assert run.is_pinned
    assert run.result.count == 3
    assert run.result.cut(regions=50).count == 50
    assert np.array_equal(run.result.labels == run.result.labels[24, 10], ring)


def test_documented_decoder_reproduces_mask(project_path):
    with closing(sqlite3.connect(project_path)) as connection:
        [spans] = connection.execute("SELECT spans FROM objects ORDER BY id").fetchone()
    documentation = (Path(__file__).parents[3] / "docs" / "project-format.md").read_text(encoding="utf-8")
    namespace = {"np": np, "zlib": zlib, "spans": spans, "height": 20, "width": 30}
    exec(documentation.split("```py")[1].split("```")[0], namespace)
    assert np.array_equal(namespace["mask"], create_mask(0))


def test_training_set_uses_finished_images(project_path, image_directory):
    assert select_training_samples(image_directory, None)[1] == [
        "No image is marked as done, so every image with objects is used."
    ]
    with segstudio.open_project(image_directory) as project:
        project.add_object("sub/b.png", create_mask(7), "cat")
        project.set_state("sub/b.png", "done")
    [sample], warnings = select_training_samples(project_path, None)
    assert warnings == ["Left out as unfinished: 1, such as a.png."]
    assert np.array_equal(sample.read_image_and_references()[1], [create_mask(7)])


def test_file_listing_uses_natural_order(tmp_path):
    names = ["Img2.png", "img10.PNG", "z.png", "d2/1.png", "d10/1.png"]
    for name in (*names, ".hidden.png", ".git/a.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list(list_files(tmp_path, [".png"])) == names
