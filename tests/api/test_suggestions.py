"""Suggestions through the Python API and `segstudio suggest`, with the fake engine."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
from distributed import LocalCluster

import segstudio
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import Suggestion
from segstudio.services.project.project import Project
from segstudio.services.suggestion import blocking_run, edits, model_loading, task
from segstudio.services.suggestion.runner import SuggestionRun
from segstudio.services.suggestion.training_set import TrainingSnapshot
from tests.fake_suggester import install_fake_engine
from tests.onnx_models import save_pixelwise_model

PIXELS = np.zeros((20, 60), np.uint8)
PIXELS[2:8, 2:8], PIXELS[2:8, 22:28], PIXELS[10:18, 40:50] = 255, 153, 51  # The scores are 1, 0.6 and 0.2.


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    """Create the project `in`: a and b are done, c and d have three blobs, and blank has none."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in ("a", "b", "c", "d", "blank"):
        PIL.Image.fromarray(PIXELS * (name != "blank")).save(f"in/{name}.png")
    with segstudio.open_project("in") as project:
        for name in ("a.png", "b.png"):
            project.add_object(name, PIXELS == 255, "cell")
            project.set_state(name, "done")
    return install_fake_engine(monkeypatch)


@pytest.fixture
def project():
    with segstudio.open_project("in") as project:
        yield project


def list_scores(project, name, plane=0):
    return [round(item.score, 2) for item in project.get_suggestions(name, plane)]


def test_suggest_objects_stores_suggestions_apart_from_objects(project):
    report = project.suggest_objects()
    assert (report.image_count, report.suggestion_count, report.confident_count, report.finished_count) == (3, 6, 4, 2)
    assert report.quality == (0.9, 0.8, 2)
    item = project.get_suggestions("c.png")[1]
    assert (item.class_name, item.box, item.score, item.track_id) == ("cell", (22, 2, 28, 8), 0.6, None)
    assert np.array_equal(item.mask, PIXELS == 153)
    assert (project.objects("c.png"), project.state("c.png"), project.undo()) == ([], "todo", False)
    assert len(project.measure_objects()["area"]) == 2
    project.export("coco", "out")
    [coco] = [json.loads(path.read_text()) for path in Path("out").rglob("*.json") if not path.name.startswith(".")]
    assert (len(coco["images"]), len(coco["annotations"])) == (2, 2)


def test_suggest_objects_learns_from_images_that_are_not_marked_done(project, engine):
    for name in ("a.png", "b.png"):
        project.set_state(name, "todo")
    project.suggest_objects("c.png")
    assert [image.is_complete for image in engine.training_sets[-1]] == [True, True]
    assert (list_scores(project, "c.png"), list_scores(project, "d.png")) == ([1, 0.6, 0.2], [])


def test_suggest_objects_resumes_until_labels_or_files_change(project):
    project.suggest_objects()
    assert project.suggest_objects().up_to_date_count == 3
    PIL.Image.fromarray(PIXELS[:, :30]).save("in/c.png")
    assert (project.suggest_objects().image_count, list_scores(project, "c.png")) == (1, [1, 0.6])
    project.add_object("a.png", PIXELS == 153, "cell")
    assert project.suggest_objects().image_count == 3


def test_suggest_objects_treats_each_plane_as_an_image(project):
    tifffile.imwrite("in/stack.tif", np.stack([PIXELS, PIXELS, PIXELS * (PIXELS > 200)]), photometric="minisblack")
    project.set_state("stack.tif", "empty", plane=1)
    assert project.suggest_objects("stack.tif").image_count == 2
    assert [list_scores(project, "stack.tif", plane) for plane in range(3)] == [[1, 0.6, 0.2], [], [1]]


def test_suggest_objects_skips_annotated_image_that_changed(project):
    project.add_object("c.png", PIXELS == 255, "cell")
    PIL.Image.fromarray(PIXELS[:, :30]).save("in/c.png")
    with pytest.warns(UserWarning, match="c.png.* has changed") as warnings:
        assert project.suggest_objects().image_count == 2
    assert (len(warnings), len(project.objects("c.png")), list_scores(project, "c.png")) == (2, 1, [])


def test_suggest_objects_bounds_low_scores(project, monkeypatch):
    monkeypatch.setattr(task, "MAX_LOW_SCORE_COUNT", 1)
    PIL.Image.fromarray(np.minimum(PIXELS, 102)).save("in/c.png")
    project.suggest_objects()
    assert (list_scores(project, "c.png"), list_scores(project, "d.png")) == ([0.4], [1, 0.6, 0.2])


def test_add_object_replaces_suggestions_of_former_file(project):
    project.suggest_objects()
    PIL.Image.fromarray(PIXELS[:, :30]).save("in/c.png")
    project.add_object("c.png", PIXELS[:, :30] == 255, "cell")
    assert (len(project.objects("c.png")), list_scores(project, "c.png")) == (1, [])


def test_accept_suggestions_is_one_undo_step_that_survives_another_run(project):
    project.suggest_objects()
    object_ids = project.accept_suggestions("c.png")
    assert [(item.id, item.area) for item in project.objects("c.png")] == [(key, 36) for key in object_ids]
    project.suggest_objects()
    assert list_scores(project, "c.png") == [0.2]
    assert project.undo()
    assert (project.objects("c.png"), list_scores(project, "c.png")) == ([], [1, 0.6, 0.2])
    assert len(project.accept_suggestions("c.png", ids=[project.get_suggestions("c.png")[2].id])) == 1


def test_rejected_suggestion_is_learned_from_and_not_repeated(project, engine):
    project.suggest_objects()
    assert project.reject_suggestions("c.png", ids=[project.get_suggestions("c.png")[0].id]) == 1
    project.suggest_objects()
    assert [len(image.negative_masks) for image in engine.training_sets[-1]] == [0, 0, 1]
    assert (list_scores(project, "c.png"), project.state("c.png")) == ([0.6, 0.2], "todo")


def test_finished_image_has_no_suggestions(project):
    project.suggest_objects()
    project.set_state("c.png", "empty")
    assert (project.state("c.png"), list_scores(project, "c.png")) == ("empty", [])
    assert project.accept_suggestions("c.png") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"min_score": 50}, "min_score must be"), ({"ids": 3}, "ids must be"), ({"ids": [999]}, "with id 999")],
)
def test_accept_suggestions_rejects_invalid_argument(project, arguments, message):
    project.suggest_objects()
    with pytest.raises(segstudio.SegStudioError, match=message):
        project.accept_suggestions("c.png", **arguments)
    assert project.objects("c.png") == []


def test_find_similar_objects_omits_examples_and_negatives():
    [item] = segstudio.find_similar_objects(PIXELS, [PIXELS == 255], negatives=[PIXELS == 51])
    assert item.score == 0.6
    assert np.array_equal(item.mask, PIXELS == 153)


@pytest.mark.parametrize(
    ("masks", "message"), [([], "at least one"), (PIXELS == 255, r"such as \[mask\]"), ([PIXELS == 1], "no true pixel")]
)
def test_find_similar_objects_rejects_invalid_masks(masks, message):
    with pytest.raises(segstudio.ParameterError, match=message):
        segstudio.find_similar_objects(PIXELS, masks)


def test_suggestion_run_repeats_plane_whose_suggestions_were_replaced():
    def run_stepwise():
        run = SuggestionRun(project, model, ["a.png", "blank.png", "c.png", "d.png"])
        while not run.is_finished:
            run.suggest_next_image(RunContext())
            with project.open_transaction(None) as transaction:
                run.stage_results(transaction)
        return run.report.image_count

    with closing(Project.from_path(Path("in"))) as project:
        model = model_loading.fit_model(TrainingSnapshot.from_project(project), RunContext())
        assert [run_stepwise(), run_stepwise()] == [3, 0]
        [record, *_] = project.list_suggestions(image_record := project.image_records[ImageKey("c.png")])
        with project.open_transaction("Find similar") as transaction:
            edits.replace_suggestions(transaction, image_record, [Suggestion(record.mask, record.class_id, 1)], "other")
        assert run_stepwise() == 1


def test_suggest_command_prints_quality_and_isolates_unreadable_image(cli):
    Path("in/bad.png").write_bytes(b"text")
    exit_code, output, errors = cli("suggest in")
    assert (exit_code, errors.count("bad.png")) == (1, 1)
    assert "precision 90% and recall 80%" in output
    assert "6 suggestions on 3 images" in output
    assert "3 up to date" in cli("suggest in")[1]


def test_suggest_command_resumes_after_interrupt(cli, monkeypatch):
    def interrupt_second_result(run, *arguments):
        if run.completed_fraction:
            raise KeyboardInterrupt
        add_result(run, *arguments)

    add_result = SuggestionRun._add_result
    with monkeypatch.context() as patch:
        patch.setattr(SuggestionRun, "_add_result", interrupt_second_result)
        assert cli("suggest in --accept-above 0.5")[0] == 130
    exit_code, output, _ = cli("suggest in")
    assert exit_code == 0
    assert "on 2 images, 4 with a score of at least 0.5. Other images: 1 up to date" in output


def test_suggest_command_accepts_as_one_undo_step(cli, monkeypatch):
    monkeypatch.setattr(blocking_run, "_MAX_CHUNK_OBJECTS", 1)
    cli("suggest in")
    assert "Accepted 4 suggestions" in cli("suggest in --accept-above 0.6")[1]
    with closing(Project.from_path(Path("in"))) as project:
        assert (project.class_counts.total(), project.suggestion_counts.total()) == (6, 2)
        assert project.undo().title == "Accept suggestions"
        assert (project.class_counts.total(), project.suggestion_counts.total()) == (2, 6)


def test_objects_accepted_by_score_are_learned_from_only_once_checked(cli):
    def list_training_paths():
        with closing(Project.from_path(Path("in"))) as project:
            return sorted(image.image_record.path for image in TrainingSnapshot.from_project(project).images)

    with segstudio.open_project("in") as project:
        for name in ("a.png", "b.png"):
            project.set_state(name, "todo")
    for min_score in (0.9, 0.5):
        assert cli(f"suggest in --accept-above {min_score}")[0] == 0
        assert list_training_paths() == ["a.png", "b.png"]
    with segstudio.open_project("in") as project:
        assert len(project.objects("c.png")) == 2
        project.set_state("c.png", "done")
        project.add_object("d.png", PIXELS == 51, "cell")
    assert list_training_paths() == ["a.png", "b.png", "c.png", "d.png"]


def test_suggest_command_rejects_invalid_score_and_project_without_labels(cli):
    assert cli("suggest in --accept-above 50")[0] == 2
    Path("in/annotations.segstudio").unlink()
    exit_code, _, errors = cli("suggest in")
    assert (exit_code, "no objects to learn from" in errors) == (2, True)
    assert not Path("in/annotations.segstudio").exists()


def test_suggest_command_maps_class_names_of_user_model(cli):
    pixels = np.zeros((20, 60, 3), np.uint8)
    pixels[2:12, 2:12, 0] = pixels[2:12, 30:40, 1] = 255
    PIL.Image.fromarray(pixels).save("in/colour.png")
    weights, names = [[0, 0, 0], [6, 0, 0], [0, 4, 0], [0, 0, 0]], ["background", "cell", "new", "unused"]
    save_pixelwise_model(Path("m.onnx"), weights, [0, -3, -2, -9], "Identity", {"names": names})
    assert cli("suggest in --model m.onnx")[0] == 0
    with segstudio.open_project("in") as project:
        found = [(item.class_name, item.box) for item in project.get_suggestions("colour.png")]
        assert found == [("cell", (2, 2, 12, 12)), ("new", (30, 2, 40, 12))]
        assert project.classes == ["cell", "new"]
        report = project.suggest_objects(model="m.onnx")
        assert (report.up_to_date_count, report.quality) == (4, None)


def test_suggest_command_runs_on_cluster(cli):
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", dashboard_address=None, host="127.0.0.1", scheduler_port=0
    ) as cluster:
        assert cli(f"suggest in --scheduler {cluster.scheduler_address}")[0] == 0
        assert cluster.scheduler.n_tasks == 3
    with segstudio.open_project("in") as project:
        assert list_scores(project, "d.png") == [1, 0.6, 0.2]


def test_undo_deletes_the_suggestion_under_a_restored_object(project):
    project.remove_object("c.png", project.add_object("c.png", PIXELS == 255, "cell"))
    project.suggest_objects()
    assert project.undo()
    assert list_scores(project, "c.png") == [0.6, 0.2]
    assert "Without 3 suggestions that you have not accepted." in str(project.export("coco", "out.json"))
