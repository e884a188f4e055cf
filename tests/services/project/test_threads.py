"""The Python API used from several threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import segstudio
from tests.services.project.helpers import add_objects, create_mask, list_seeds, read_seeds

THREAD_COUNT, OBJECT_COUNT = 4, 8


@pytest.fixture(autouse=True)
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def run_threads(function):
    barrier = threading.Barrier(THREAD_COUNT, timeout=60)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return list(pool.map(lambda index: function(index, barrier), range(THREAD_COUNT)))


def add_with_new_classes(project, index):
    seeds = range(index * OBJECT_COUNT, (index + 1) * OBJECT_COUNT)
    return [project.add_object("a.png", create_mask(seed), f"class {seed % 12}") for seed in seeds]


def assert_all_objects_stored(directory, id_lists):
    with segstudio.open_project(directory) as project:
        stored_objects = {record.id: (record.class_name, record.mask.tolist()) for record in project.objects("a.png")}
        assert len(project.classes) == 12
    ids = [object_id for id_list in id_lists for object_id in id_list]
    assert len(stored_objects) == THREAD_COUNT * OBJECT_COUNT
    assert stored_objects == {
        object_id: (f"class {seed % 12}", create_mask(seed).tolist()) for seed, object_id in enumerate(ids)
    }


def test_shared_project_stores_objects_of_all_threads(image_directory):
    def run_worker(index, barrier):
        barrier.wait()
        return add_with_new_classes(project, index)

    with segstudio.open_project(image_directory) as project:
        id_lists = run_threads(run_worker)
    assert_all_objects_stored(image_directory, id_lists)


@pytest.mark.parametrize("stays_open", [False, True])
def test_project_per_thread_creates_one_file_with_all_objects(image_directory, stays_open, recwarn):
    def run_worker(index, barrier):
        barrier.wait()
        with segstudio.open_project(image_directory) as project:
            ids = add_with_new_classes(project, index)
            if stays_open:
                barrier.wait()
        return ids

    assert_all_objects_stored(image_directory, run_threads(run_worker))
    assert [path.name for path in image_directory.glob("*.segstudio")] == ["annotations.segstudio"]
    assert [str(warning.message) for warning in recwarn if warning.category is UserWarning] == []


@pytest.mark.parametrize("is_shared", [True, False])
def test_project_reads_are_consistent_during_edits(image_directory, tmp_path, is_shared):
    def edit_and_read(project, index):
        for seed in range(index * 4, index * 4 + 4):
            retained_id, removed_id = add_objects(project, [seed, 100])
            project.remove_object("a.png", removed_id)
            project.set_state("a.png", "review")
            assert retained_id in [record.id for record in project.objects("a.png")]
            assert (project.state("a.png"), project.images) == ("review", ["a.png", "sub/b.png"])
            assert f"class {seed % 3}" in project.classes
        assert project.export("coco", tmp_path / f"export {index}", include_review=True).lowest_iou == 1

    def run_worker(index, barrier):
        with segstudio.open_project(image_directory) as thread_project:
            barrier.wait()
            edit_and_read(shared_project if is_shared else thread_project, index)

    with segstudio.open_project(image_directory) as shared_project:
        run_threads(run_worker)
        assert list_seeds(shared_project) == list(range(16))
    assert len(list(image_directory.glob("*.segstudio"))) == 1


def test_undo_does_not_revert_past_another_objects_edit(image_directory):
    with segstudio.open_project(image_directory) as first, segstudio.open_project(image_directory) as second:
        add_objects(first, [0])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(add_objects, second, [1]).result()
        assert not first.undo()
        assert list_seeds(first) == [0, 1]


def test_close_during_edits_keeps_every_acknowledged_object(image_directory):
    project = segstudio.open_project(image_directory)
    acknowledged = []

    def run_worker(index, barrier):
        barrier.wait()
        with suppress(segstudio.ProjectError):
            for seed in range(index * 20, index * 20 + 20):
                add_objects(project, [seed])
                acknowledged.append(seed)
                if seed == 3:
                    project.close()

    run_threads(run_worker)
    assert read_seeds(image_directory) == sorted(acknowledged)
