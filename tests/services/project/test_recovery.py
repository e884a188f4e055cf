"""Automatic backups, and recovering damaged projects."""

import pickle
import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import segstudio
from segstudio.__main__ import main
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project import backups
from segstudio.io.project.backups import BACKUP_DIRECTORY_NAME, list_backups
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project.project import FILE_NAME, Project
from tests.services.project.helpers import add_objects, execute_script, list_seeds, read_seeds, write_objects

PAGE_SIZE, OBJECTS_ROOT_PAGE = 4096, 6
SEEDS = list(range(60))


@pytest.fixture
def project_path(image_directory):
    write_objects(image_directory, SEEDS)
    return image_directory / FILE_NAME


@pytest.fixture
def path_without_backups(project_path):
    shutil.rmtree(project_path.parent / BACKUP_DIRECTORY_NAME)
    return project_path


def overwrite_bytes(project_path, offset, length):
    with project_path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * length)


def truncate_file(project_path, size):
    project_path.write_bytes(project_path.read_bytes()[:size])


def recover_and_read_seeds(project_path, method="salvage"):
    """Return the recovered seeds and the report, after checking that the damaged file is kept."""
    damaged_content = project_path.read_bytes()
    with pytest.raises(segstudio.ProjectError, match="segstudio recover"):
        read_seeds(project_path)
    with pytest.warns(UserWarning, match="damaged file is kept") as caught:
        segstudio.open_project(project_path.parent, recover=method).close()
    assert [preserved_path.read_bytes() for preserved_path in project_path.parent.glob("*.damaged-*")] == [
        damaged_content
    ]
    return read_seeds(project_path), str(caught[0].message)


CORRUPTIONS = {
    "empty": lambda project_path: truncate_file(project_path, 0),
    "truncated": lambda project_path: truncate_file(project_path, -PAGE_SIZE - 100),
    "garbage": lambda project_path: overwrite_bytes(project_path, 0, project_path.stat().st_size),
    "leaf": lambda project_path: overwrite_bytes(project_path, 13 * PAGE_SIZE, PAGE_SIZE),
    "sheets": lambda project_path: overwrite_bytes(project_path, 4 * PAGE_SIZE, PAGE_SIZE),
    "mask": lambda project_path: execute_script(project_path, "UPDATE objects SET spans = x'00' WHERE id = 9"),
}


@pytest.mark.parametrize("method", ["salvage", "backup"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_recovery_with_backup_restores_every_object(project_path, corruption, method):
    CORRUPTIONS[corruption](project_path)
    assert recover_and_read_seeds(project_path, method)[0] == SEEDS


@pytest.mark.parametrize(
    ("offset", "length"), [(0, 100), (0, PAGE_SIZE), ((OBJECTS_ROOT_PAGE - 1) * PAGE_SIZE, 2 * PAGE_SIZE)]
)
def test_salvage_reads_past_corrupt_header_and_interior_pages(path_without_backups, offset, length):
    overwrite_bytes(path_without_backups, offset, length)
    assert recover_and_read_seeds(path_without_backups)[0] == SEEDS


@pytest.mark.parametrize("corruption", ["truncated", "leaf", "mask"])
def test_salvage_without_backup_reports_loss(path_without_backups, corruption):
    CORRUPTIONS[corruption](path_without_backups)
    seeds, report = recover_and_read_seeds(path_without_backups)
    assert 40 < len(seeds) < len(SEEDS)
    assert re.search("1 object could not be recovered|edits may be missing", report)


def test_salvage_does_not_restore_deleted_objects(path_without_backups):
    project_path = path_without_backups
    execute_script(project_path, "PRAGMA secure_delete = OFF; DELETE FROM objects WHERE id > 30")
    expected = read_seeds(project_path)
    overwrite_bytes(project_path, (OBJECTS_ROOT_PAGE - 1) * PAGE_SIZE, PAGE_SIZE)
    assert recover_and_read_seeds(project_path)[0] == expected


@pytest.mark.parametrize(
    "script",
    [
        "INSERT INTO classes (id, position, name, colour, key) "
        "SELECT id + 500, position, name, colour, key FROM classes;"
        "UPDATE objects SET class_id = class_id + 500 WHERE id % 2",
        "CREATE TEMP TABLE copy AS SELECT * FROM sheets; UPDATE copy SET id = 500;"
        "INSERT INTO sheets SELECT * FROM copy; UPDATE objects SET sheet_id = 500 WHERE id % 2",
        "UPDATE sheets SET id = 20; UPDATE objects SET sheet_id = 20",
        "UPDATE classes SET colour = 'red'; UPDATE sheets SET width = -1; UPDATE objects SET area = 0.5",
        "ALTER TABLE sheets ADD COLUMN extra; DROP TABLE runs",
    ],
)
def test_salvage_repairs_invalid_rows_completely(path_without_backups, script):
    def read_objects():
        with segstudio.open_project(path_without_backups) as project:
            return [(record.id, record.class_name, record.area) for record in project.objects("a.png")]

    expected = read_objects()
    execute_script(path_without_backups, script)
    assert (recover_and_read_seeds(path_without_backups)[0], read_objects()) == (SEEDS, expected)


def test_salvage_keeps_objects_whose_class_is_missing(path_without_backups):
    execute_script(path_without_backups, "DELETE FROM classes WHERE name = 'class 1'")
    seeds, report = recover_and_read_seeds(path_without_backups)
    with segstudio.open_project(path_without_backups) as project:
        assert (seeds, project.classes) == (SEEDS, ["class 0", "class 2", "recovered 1"])
    assert "1 class name could not be read" in report


def test_salvage_keeps_pinned_runs_and_layout(tmp_path):
    directory = Path(shutil.copytree(Path(__file__).parents[2] / "fixtures" / "project-1", tmp_path / "project"))
    with closing(Project.from_path(directory)) as project:
        expected = (
            project.layout_json,
            project.classes,
            project.image_records,
            project._database.mirror.read_record_rows(),
        )
    overwrite_bytes(directory / FILE_NAME, 0, 100)
    assert main(["recover", str(directory)]) == 0
    with closing(Project.from_path(directory)) as project:
        assert (
            project.layout_json,
            project.classes,
            project.image_records,
            project._database.mirror.read_record_rows(),
        ) == expected
        [run] = LoadedImage.from_image(segstudio.open_image(directory / "shapes.png"), project, RunContext()).runs
    assert run.name == "kept"


def test_salvage_of_random_corruption_gives_a_valid_project(path_without_backups):
    project_path = path_without_backups
    rng = np.random.default_rng(0)
    original = np.frombuffer(project_path.read_bytes(), np.uint8)
    for _ in range(25):
        content = original.copy()
        offsets = rng.integers(len(content) // PAGE_SIZE, size=12) * PAGE_SIZE + rng.integers(-60, 30, size=12)
        content[offsets] = rng.integers(256, size=12)
        project_path.write_bytes(content.tobytes())
        assert main(["recover", str(project_path)]) == 0
        with closing(Project.from_path(project_path)) as project:
            assert all(
                record.mask
                for image_record in project.image_records.values()
                for record in project.get_annotation(image_record).objects
            )


def test_damage_error_names_a_command_that_recovers(project_path, tmp_path, capsys):
    project_path = project_path.parent.rename(tmp_path / "it's here") / FILE_NAME
    CORRUPTIONS["empty"](project_path)
    with pytest.raises(segstudio.ProjectError, match="recover='salvage'") as caught:
        segstudio.open_project(project_path)
    [command] = re.findall("`segstudio (.*)`", str(pickle.loads(pickle.dumps(caught.value))))
    assert main([*shlex.split(command), "--backup"]) == 0
    assert "with 60 objects on 1 image" in capsys.readouterr().out
    assert read_seeds(project_path) == SEEDS


def test_recovery_leaves_valid_projects_and_other_files_unchanged(project_path):
    image_path = project_path.with_name("a.png")
    original_paths = sorted(project_path.parent.iterdir())
    segstudio.open_project(project_path, recover="backup").close()
    with pytest.raises(segstudio.ProjectError, match="not a SegStudio project"):
        segstudio.open_project(image_path, recover="salvage")
    with pytest.raises(segstudio.ParameterError, match="Unknown recovery method"):
        segstudio.open_project(project_path, recover="repair")
    assert sorted(project_path.parent.iterdir()) == original_paths


def test_restore_skips_a_damaged_backup_and_fails_without_any(project_path):
    write_objects(project_path, [100])
    CORRUPTIONS["mask"](list_backups(project_path)[0].path)
    CORRUPTIONS["empty"](project_path)
    assert recover_and_read_seeds(project_path, "backup")[0] == SEEDS
    shutil.rmtree(project_path.parent / BACKUP_DIRECTORY_NAME)
    CORRUPTIONS["empty"](project_path)
    with pytest.raises(segstudio.ProjectError, match="no readable backup"):
        segstudio.open_project(project_path, recover="backup")


def test_restore_recreates_a_deleted_project(project_path):
    project_path.unlink()
    assert (main(["recover", str(project_path.parent), "--backup"]), read_seeds(project_path)) == (0, SEEDS)


def test_backups_are_made_by_edits_only(path_without_backups):
    project_path = path_without_backups
    with closing(Project.from_path(project_path)) as project:
        project.layout_json = "{}"
    assert read_seeds(project_path) == SEEDS
    assert not (project_path.parent / BACKUP_DIRECTORY_NAME).exists()
    write_objects(project_path, [100])
    assert len(list_backups(project_path)) == 2


def test_backups_of_short_sessions_keep_the_oldest(project_path):
    [oldest_backup] = list_backups(project_path)
    for seed in range(100, 107):
        write_objects(project_path, [seed])
    assert list_backups(project_path)[1:] == [oldest_backup]


def test_backups_are_periodic_and_bounded(project_path, monkeypatch):
    monkeypatch.setattr(backups, "BACKUP_INTERVAL_SECONDS", 0)
    with segstudio.open_project(project_path) as project:
        for seed in range(100, 108):
            add_objects(project, [seed])
            project._project._backups._thread.join()
        assert (len(list_backups(project_path)), project.images) == (5, ["a.png", "sub/b.png"])


def test_backup_failure_does_not_fail_an_edit(path_without_backups):
    (path_without_backups.parent / BACKUP_DIRECTORY_NAME).touch()
    with segstudio.open_project(path_without_backups) as project:
        add_objects(project, [100])
        assert list_seeds(project) == [*SEEDS, 100]
