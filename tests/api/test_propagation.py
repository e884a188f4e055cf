"""Propagating and interpolating objects from Python and the command line, with a tracker that follows blobs."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio
from segstudio.core.errors import ImageError, ParameterError, ProjectError
from tests.fake_suggester import install_fake_engine
from tests.fake_tracker import FakeTracker, create_frames, create_square, install_fake_tracker, write_stack

STACK = "stack.tif"


@pytest.fixture
def project(tmp_path, monkeypatch):
    install_fake_tracker(monkeypatch)
    write_stack(tmp_path / STACK, create_frames())
    with segstudio.open_project(tmp_path) as project:
        yield project


def add_square(project, plane, row=0, **options):
    project.add_object(STACK, create_square(plane, row), "cell", plane=plane, **options)


def list_track_ids(project, planes=range(8)):
    return [sorted(item.track_id for item in project.get_suggestions(STACK, plane)) for plane in planes]


def list_label_distances(project):
    """Return for each plane how many frames its suggestion was tracked through, or None."""
    suggestions = (project.get_suggestions(STACK, plane) for plane in range(8))
    return [round(100 - 100 * items[0].score) if items else None for items in suggestions]


def test_propagate_objects_stores_a_track_for_each_foreground_object(project):
    add_square(project, 2)
    add_square(project, 2, 1)
    project.add_object(STACK, create_square(15), "background", plane=2)
    report = project.propagate_objects(STACK, 2, frame_count=3)
    assert list_track_ids(project) == [[], [], [], [1, 2], [1, 2], [1, 2], [], []]
    assert [item.track_id for item in project.objects(STACK, plane=2)] == [1, 2, None]
    assert (report.frame_count, report.track_ids) == (3, {1, 2})
    for item in project.get_suggestions(STACK, 5):
        assert item.class_name == "cell"
        assert np.array_equal(item.mask, create_square(5, item.track_id - 1))
    project.propagate_objects(STACK, 2, backwards=True)
    project.propagate_objects(STACK, 5)  # It has only suggestions.
    assert list_track_ids(project) == [[1, 2]] * 2 + [[]] + [[1, 2]] * 5


def test_propagate_objects_joins_later_labels_and_prefers_the_nearer(project):
    add_square(project, 0)
    add_square(project, 5)
    for frame_count in (None, 4):
        project.propagate_objects(STACK, frame_count=frame_count)
        assert list_label_distances(project) == [None, 1, 2, 2, 1, None, 1, 2]
    assert project.objects(STACK, plane=5)[0].track_id == 1


def test_propagate_objects_starts_and_ends_tracks_at_a_later_labelled_frame(project):
    add_square(project, 0, attributes={"occluded": True})
    add_square(project, 4, 1)
    project.propagate_objects(STACK)
    assert list_track_ids(project) == [[], [1, 2], [1, 2], [1, 2], [1], [1, 2], [1, 2], [1, 2]]
    project.set_state(STACK, "done", plane=4)
    project.propagate_objects(STACK)
    assert list_track_ids(project) == [[], [1, 2], [1, 2], [1, 2], [], [2], [2], [2]]
    project.accept_suggestions(STACK, 2)
    assert {item.track_id: item.attributes for item in project.objects(STACK, plane=2)} == {
        1: {"occluded": True},
        2: {},
    }


def test_propagate_objects_skips_finished_frames_and_ends_at_a_rejection(project):
    add_square(project, 0)
    project.set_state(STACK, "empty", plane=2)
    project.propagate_objects(STACK)
    project.reject_suggestions(STACK, 5)
    project.propagate_objects(STACK)
    project.set_state(STACK, "todo", plane=2)
    assert list_track_ids(project) == [[], [1], [], [1], [1], [], [], []]


def test_propagate_objects_stops_reading_when_the_object_has_left(project, tmp_path):
    write_stack(tmp_path / STACK, create_frames() * (np.arange(8) != 3)[:, None, None])
    add_square(project, 0)
    project.propagate_objects(STACK)
    assert FakeTracker.tracked_planes == [1, 2, 3]
    assert list_track_ids(project) == [[], [1], [1], [], [], [], [], []]


def test_suggest_objects_and_propagate_objects_keep_each_others_suggestions(project, monkeypatch):
    install_fake_engine(monkeypatch)
    add_square(project, 0)
    for _ in range(2):
        project.propagate_objects(STACK)
        project.suggest_objects()
    project.propagate_objects(STACK, frame_count=3)
    assert sorted((item.box[1], item.track_id) for item in project.get_suggestions(STACK, 3)) == [(10, 1), (55, None)]


@pytest.mark.parametrize(("axis", "expected_planes"), [(None, [5, 6, 7]), ("T", [8])])
def test_propagate_objects_keeps_the_other_coordinates(project, tmp_path, axis, expected_planes):
    write_stack(tmp_path / STACK, np.array([create_frames(4)] * 3), "TZYX")
    project.add_object(STACK, create_square(0), "cell", plane=4)
    assert sorted(plane for _, plane in project.propagate_objects(STACK, 4, axis=axis).image_keys) == expected_planes


def test_propagate_objects_goes_through_numbered_files_of_one_size(project, tmp_path):
    for index, pixels in enumerate(create_frames(5)):
        Image.fromarray(pixels[: 80 if index == 3 else 90]).save(tmp_path / f"f{8 + index}.png")
    project.add_object("f8.png", create_square(0), "cell")
    assert project.propagate_objects("f8.png").image_keys == {("f9.png", 0), ("f10.png", 0)}
    (tmp_path / "f10.png").write_bytes(b"broken")
    with pytest.raises(ImageError, match=r"f10\.png"):
        project.propagate_objects("f8.png")
    assert len(project.get_suggestions("f9.png")) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plane": 1}, "no object to follow"),
        ({"backwards": True}, "first frame"),
        ({"axis": "T"}, "axis must be one of Z"),
        ({"frame_count": 0}, "frame_count"),
    ],
)
def test_propagate_objects_rejects_invalid_request(project, options, message):
    add_square(project, 0)
    with pytest.raises(ParameterError, match=message):
        project.propagate_objects(STACK, **options)
    assert project.objects(STACK)[0].track_id is None


def test_accept_tracks_exports_only_the_accepted_frames(project, tmp_path):
    add_square(project, 0)
    project.propagate_objects(STACK, frame_count=5)
    assert project.accept_tracks(STACK, min_score=0.965) == 3
    project.export("coco", tmp_path / "out")
    content = json.loads(next((tmp_path / "out").rglob("[!.]*.json")).read_text())
    assert len(content["images"]) == len(content["annotations"]) == 4


def test_interpolate_objects_pairs_objects_that_do_not_overlap(project):
    with pytest.raises(ParameterError, match="two labelled frames"):
        project.interpolate_objects(STACK)
    for plane, row in ((0, 0), (0, 1), (4, 1), (4, 0), (7, 0)):
        add_square(project, plane, row)
    project.interpolate_objects(STACK, 4)
    assert [len(ids) for ids in list_track_ids(project)] == [0, 2, 2, 2, 0, 1, 1, 0]
    rows = {item.track_id: row for row, item in enumerate(project.objects(STACK))}
    for plane in (1, 2, 3, 5, 6):
        for item in project.get_suggestions(STACK, plane):
            assert np.array_equal(item.mask, create_square(plane, rows[item.track_id]))


def test_propagate_command_follows_interpolates_and_accepts(project, cli, tmp_path):
    add_square(project, 3)
    add_square(project, 7)
    project.close()
    assert cli(f"propagate . {STACK} --plane 3 --backwards --frames 2")[:2] == (0, "Suggested 1 track on 2 frames.\n")
    assert "Accepted 3 suggestions" in cli(f"propagate . {STACK} --plane 5 --interpolate --accept-above 0.5")[1]
    assert cli("propagate . missing.tif")[0] == 1
    with segstudio.open_project(tmp_path) as reopened:
        assert list_track_ids(reopened) == [[], [1], [1], [], [], [], [], []]


@pytest.mark.parametrize(
    ("axes", "link_axis", "expected"),
    [("ZYX", None, True), ("TYX", None, False), ("ZYX", "T", False), ("QYX", None, True), ("QYXS", None, False)],
)
def test_propagate_objects_distinguishes_stack_from_video(project, tmp_path, axes, link_axis, expected):
    frames = np.stack([create_frames()] * 3, axis=-1) if "S" in axes else create_frames()
    tifffile.imwrite(tmp_path / STACK, frames, metadata={"axes": axes})
    add_square(project, 0)
    if link_axis:
        project.link_objects(axis=link_axis)
    project.propagate_objects(STACK, frame_count=1)
    assert FakeTracker.is_stack is expected


def test_plane_with_only_suggestions_is_not_made_empty_by_the_state_done(project):
    add_square(project, 2)
    project.propagate_objects(STACK, 2, frame_count=1)
    with pytest.raises(ProjectError, match="has only suggestions"):
        project.set_state(STACK, "done", plane=3)
    assert (project.state(STACK, plane=3), len(project.get_suggestions(STACK, 3))) == ("todo", 1)
    project.set_state(STACK, "empty", plane=3)
    assert project.state(STACK, plane=3) == "empty"
