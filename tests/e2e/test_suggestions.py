"""Suggesting objects in the window, with an engine that suggests each bright blob."""

from threading import Semaphore

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt

import segstudio
from segstudio.core.records import ImageKey
from segstudio.engine.cutout.backends import CUTOUT_BACKENDS
from segstudio.engine.suggestion.types import QualityEstimate
from segstudio.services.suggestion import model_loading
from segstudio.services.suggestion.edits import list_pending_suggestions
from segstudio.services.suggestion.task import SuggestionModel
from tests.annotate_driver import AnnotateDriver
from tests.driver import SHIFT_MODIFIER
from tests.fake_cutout_backend import create_fake_backend
from tests.fake_suggester import FakeSimilarObjectFinder, FakeSuggester, install_fake_engine
from tests.synthetic_slides import write_slide

RIGHT_BUTTON = Qt.MouseButton.RightButton
CENTRES = [(20, 20), (60, 20), (100, 20), (140, 20)]
SCORES = [1.0, 0.8, 0.6, 0.4]


def create_squares(scores):
    pixels = np.zeros((90, 160), np.uint8)
    for (x, y), score in zip(CENTRES, scores, strict=True):
        pixels[y - 10 : y + 10, x - 10 : x + 10] = round(255 * score)
    return pixels


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setitem(CUTOUT_BACKENDS, "sam", create_fake_backend())
    return install_fake_engine(monkeypatch)


@pytest.fixture
def open_annotator(engine, launch, tmp_path):
    """Return a function that opens a.png to f.png, of which the first `done_count` are labelled and done."""

    def open_directory(done_count):
        for name in "abcdef":
            scores = [0.52, 0.52, 0.48, 0.48] if name == "e" else SCORES
            Image.fromarray(create_squares(scores)).save(tmp_path / f"{name}.png")
        with segstudio.open_project(tmp_path) as project:
            for name in "ab"[:done_count]:
                project.add_object(f"{name}.png", create_squares([1, 0, 0, 0]) > 0, "cell")
                project.set_state(f"{name}.png", "done")
        annotator = AnnotateDriver(launch(tmp_path, cutout_backend="sam"))
        annotator.press_shortcuts("I", *["N"] * bool(done_count))
        return annotator

    return open_directory


@pytest.fixture
def annotator(open_annotator):
    """A window that shows the suggestions of c.png."""
    annotator = open_annotator(2)
    annotator.press_shortcuts("R")
    return annotator


def click_square(annotator, index, **options):
    annotator.draw_stroke(CENTRES[index], **options)
    annotator.app.wait_until_idle()


def get_shown_scores(annotator):
    return [round(record.score, 2) for record in annotator.workspace.suggestions.records]


def get_status_message(annotator):
    return annotator.app.window.status_bar.message_label.text()


def list_pending_ids(annotator, name):
    project = annotator.workspace.project_controller.project
    return [record.id for record in list_pending_suggestions(project, project.image_records.get(ImageKey(name)))]


def test_suggestions_are_dashed_named_and_decided_by_click(annotator):
    bar, app = annotator.workspace.suggestion_bar, annotator.app
    assert (bar.count_label.text(), annotator.masks) == ("3 suggestions", [])
    assert bar.detail_label.text() == "Finds about 8 in 10; 9 in 10 are right"
    (left, top), (right, bottom) = (
        annotator.view.map_pixel_to_widget(*point).toPoint().toTuple() for point in ((52, 8), (67, 12))
    )
    pixels = app.grab_view(annotator.view).astype(int)
    is_coloured = (np.ptp(pixels, axis=2) > 40)[top:bottom, left:right].any(axis=0)
    assert 0.4 < is_coloured.mean() < 0.85, "the outline must be dashed"
    assert (pixels[bottom + 5, left] == 204).all(), "the image must stay visible"
    app.move_mouse(annotator.view, annotator.view.map_pixel_to_widget(*CENTRES[1]).toPoint())
    app.grab_view(annotator.view)
    assert [text for text, _ in annotator.view._frame.name_badges] == ["cell · 0.80"]

    click_square(annotator, 1)
    click_square(annotator, 2, button=RIGHT_BUTTON)
    assert np.array_equal(annotator.masks, [create_squares([0, 1, 0, 0]) > 0])
    assert get_shown_scores(annotator) == [1.0]
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z")
    assert (get_shown_scores(annotator), annotator.masks) == (SCORES[:3], [])

    bar.score_slider.setValue(30)
    app.click_widget(bar.buttons["suggestion.accept_all"])
    assert (len(annotator.masks), bar.count_label.text()) == (4, "No suggestions here")
    annotator.press_shortcuts("Ctrl+Z")
    app.click_widget(bar.buttons["suggestion.reject_all"])
    annotator.press_shortcuts("R")
    assert (get_shown_scores(annotator), get_status_message(annotator)) == ([], "Found nothing to suggest here.")


def test_suggestions_are_selected_by_rubber_band_and_tab(annotator):
    annotator.draw_stroke((40, 50), (100, 20))
    annotator.press_shortcuts("Y")
    assert (get_shown_scores(annotator), len(annotator.masks)) == ([1.0], 2)
    annotator.press_shortcuts("Ctrl+Z", "Tab", "Tab", "Shift+Y")
    assert get_shown_scores(annotator) == [1.0, 0.6]
    annotator.press_shortcuts("Tab", "Y", "Tab", "Tab")
    assert len(annotator.editor.selected_ids) == 1, "objects follow the last suggestion"
    annotator.press_shortcuts("Tab", "Del")
    assert (get_shown_scores(annotator), len(annotator.masks)) == ([], 1)


def test_smart_select_accepts_suggestion_and_corrects_it(annotator):
    annotator.press_shortcuts("C")
    click_square(annotator, 0)
    click_square(annotator, 1)
    click_square(annotator, 2, button=RIGHT_BUTTON)
    assert ([mask.sum() for mask in annotator.masks], get_shown_scores(annotator)) == ([400, 400], [])
    annotator.draw_stroke((60, 40), modifier=SHIFT_MODIFIER)
    annotator.app.wait_until_idle()
    assert [mask[40, 60] for mask in annotator.masks] == [False, True]
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z")
    click_square(annotator, 2)
    annotator.draw_stroke((20, 70))
    annotator.app.wait_until_idle()
    assert [mask.sum() for mask in annotator.masks] == [400, 400, 400, 21**2], "a distant click starts an object"


def test_finish_image_never_accepts_or_discards_suggestions_silently(annotator):
    project = annotator.workspace.project_controller.project
    annotator.press_shortcuts("Ctrl+Return")
    assert project.get_image_status(ImageKey("c.png")) == "todo"
    assert "reject the 3 suggestions" in get_status_message(annotator)
    annotator.press_shortcuts("Ctrl+Shift+Return")
    assert (project.get_image_status(ImageKey("c.png")), annotator.app.state.image_state.image.name) == (
        "done",
        "d.png",
    )
    assert len(project.get_annotation_by_key(ImageKey("c.png")).objects) == 3
    annotator.press_shortcuts("Ctrl+Z")
    assert (project.get_image_status(ImageKey("c.png")), get_shown_scores(annotator)) == ("todo", SCORES[:3])
    click_square(annotator, 0)
    annotator.press_shortcuts("Ctrl+Return")
    assert "without its 2 suggestions" in get_status_message(annotator)
    assert len(project.get_annotation_by_key(ImageKey("c.png")).objects) == 1


def test_suggest_for_all_survives_escape_resumes_and_learns_again(open_annotator, engine, monkeypatch):
    annotator, blocked_names, computed_names = open_annotator(2), {"e.png"}, []
    app, bar, suggest_objects = annotator.app, annotator.workspace.suggestion_bar, FakeSuggester.suggest_objects

    def suggest_when_unblocked(suggester, image, context):
        while image.name in blocked_names:
            context.cancel_event.wait(0.002)
            context.check_cancelled()
        computed_names.append(image.name[0])
        return suggest_objects(suggester, image, context)

    monkeypatch.setattr(FakeSuggester, "suggest_objects", suggest_when_unblocked)
    app.press_shortcut("Ctrl+Shift+R")
    app.qtbot.waitUntil(lambda: bar.progress_label.text() == "2 of 4 images")
    app.press_shortcut("Esc")
    app.press_shortcut("D")
    app.qtbot.waitUntil(lambda: app.state.image_state.image.name == "d.png")
    assert (get_shown_scores(annotator), bar.progress_bar.isVisible()) == (SCORES[:3], True)
    app.click_widget(bar.buttons["suggestion.stop"])
    app.wait_until_idle()
    assert (computed_names, bar.progress_bar.isVisible()) == (["c", "d"], False)

    blocked_names.clear()
    annotator.press_shortcuts("Ctrl+Shift+R")
    assert (computed_names, len(engine.training_sets)) == (["c", "d", "d", "e", "f"], 1)
    with segstudio.open_project(app.state.image_state.image.path.parent) as project:
        assert project.suggest_objects().up_to_date_count == 4, "Python must find its own results"

    # A rejection refreshes the other images, and not the displayed one.
    shown_ids, next_ids = list_pending_ids(annotator, "d.png"), list_pending_ids(annotator, "e.png")
    click_square(annotator, 0, button=RIGHT_BUTTON)
    assert sum(len(image.negative_masks) for image in engine.training_sets[-1]) == 1
    assert list_pending_ids(annotator, "d.png") == shown_ids[1:]
    assert set(list_pending_ids(annotator, "e.png")).isdisjoint(next_ids)
    annotator.press_shortcuts("Ctrl+Shift+Return")
    assert sum(image.is_complete for image in engine.training_sets[-1]) == 3

    annotator.press_shortcuts("D", "Shift+N")
    assert app.state.image_state.image.name == "e.png", "its scores are the nearest to 0.5"


def test_find_similar_counts_and_ranks_again_after_rejection(open_annotator, monkeypatch):
    annotator, negative_counts, rank_objects = open_annotator(0), [], FakeSimilarObjectFinder.rank_objects
    bar = annotator.workspace.suggestion_bar

    def record_negatives(finder, negatives, context):
        negative_counts.append(len(negatives))
        return rank_objects(finder, negatives, context)

    monkeypatch.setattr(FakeSimilarObjectFinder, "rank_objects", record_negatives)
    annotator.press_shortcuts("J")
    assert "needs an example" in get_status_message(annotator)
    annotator.press_shortcuts("R")
    assert "there are none yet" in annotator.app.get_dialog().text()
    annotator.app.get_dialog().accept()
    annotator.app.activate_window()
    annotator.press_shortcuts("C")
    click_square(annotator, 0)
    annotator.press_shortcuts("J")
    assert bar.count_label.text() == "2 similar objects; 3 in all, with your example"
    bar.score_slider.setValue(20)
    assert bar.count_label.text() == "3 similar objects; 4 in all, with your example"
    click_square(annotator, 1, button=RIGHT_BUTTON)
    assert get_shown_scores(annotator) == [0.6, 0.4]
    annotator.press_shortcuts("Ctrl+Z")
    assert (get_shown_scores(annotator), negative_counts) == (SCORES[1:], [0, 1, 0])
    annotator.press_shortcuts("Shift+R")
    assert bar.count_label.text() == "0 similar objects; 4 in all, with the 4 labelled"
    annotator.press_shortcuts("D")
    assert (annotator.workspace.suggestions.min_score, bar.isVisible()) == (0.5, False)


def test_user_model_reports_bad_file_and_suggests_its_own_classes(open_annotator, monkeypatch, tmp_path):
    annotator = open_annotator(0)
    app, action = annotator.app, annotator.app.window.action_registry["suggestion.use_model"]
    (model_path := tmp_path / "mine.onnx").write_text("not a model")
    action.trigger()
    app.select_file(model_path)
    assert "mine.onnx" in app.get_dialog().text()
    app.get_dialog().accept()
    model = SuggestionModel("mine.onnx", "1", FakeSuggester(1), class_names=("cat", "dog"))
    monkeypatch.setattr(model_loading, "open_user_model", lambda _: model)
    action.trigger()
    app.select_file(model_path)
    classes = annotator.workspace.project_controller.project.classes
    assert [classes[record.class_id].name for record in annotator.workspace.suggestions.records] == ["dog"] * 3
    assert action.text() == "Stop using mine.onnx"


def test_filmstrip_counts_suggestions_from_default_score(annotator, tmp_path):
    model = annotator.workspace.filmstrip.view.image_model
    assert (len(list_pending_ids(annotator, "c.png")), model.get_suggestion_count("c.png")) == (4, 3)
    click_square(annotator, 2, button=RIGHT_BUTTON)
    assert model.get_suggestion_count("c.png") == 2
    project = annotator.workspace.project_controller.project
    project.discard_unsaved_work()  # Reads the counts from the database.
    assert project.confident_suggestion_counts.total() == 2


@pytest.mark.parametrize("row_count", [90, 60])
def test_replaced_file_with_only_suggestions_loses_them_without_warning(annotator, tmp_path, row_count):
    annotator.press_shortcuts("D")
    Image.fromarray(create_squares([0, 0, 1, 1])[:row_count]).save(tmp_path / "c.png")
    annotator.press_shortcuts("A")
    assert not annotator.notice.isVisible()
    assert list_pending_ids(annotator, "c.png") == []
    annotator.press_shortcuts("R")
    assert get_shown_scores(annotator) == [1.0, 1.0]


def test_run_refreshes_only_next_image_while_learning(open_annotator, engine, monkeypatch):
    annotator, fit_permits = open_annotator(2), Semaphore(0)
    annotator.press_shortcuts("Ctrl+Shift+R")
    app, suggestions = annotator.app, annotator.workspace.suggestions
    initial_ids = {name: list_pending_ids(annotator, name) for name in ("d.png", "e.png", "f.png")}

    def fit_when_permitted(images, context):
        while not fit_permits.acquire(timeout=0.002):
            context.check_cancelled()
        return engine.fit_suggester(images, context)

    def list_refreshed_names():
        return [name for name, ids in initial_ids.items() if list_pending_ids(annotator, name) != ids]

    monkeypatch.setattr("segstudio.engine.suggestion.learning.fit_suggester", fit_when_permitted)
    for record in suggestions.records[:2]:
        suggestions.reject_records([record])
    fit_permits.release()
    app.qtbot.waitUntil(lambda: bool(list_refreshed_names()) and len(app.state.jobs.active_jobs) == 1)
    assert list_refreshed_names() == ["d.png"]
    fit_permits.release()
    app.wait_until_idle()
    assert list_refreshed_names() == list(initial_ids)


def test_suggest_for_all_names_skipped_slide(open_annotator, tmp_path, monkeypatch):
    monkeypatch.setattr("segstudio.core.slide.SLIDE_MIN_PIXELS", 20_000)
    write_slide(tmp_path / "scan.tif", np.zeros((256, 256), np.uint8))
    annotator = open_annotator(2)
    annotator.press_shortcuts("Ctrl+Shift+R")
    assert get_status_message(annotator).startswith("Suggested, except on 1 image. scan.tif: It is a slide.")


def test_accepted_suggestion_goes_around_other_objects(open_annotator):
    annotator = open_annotator(2)
    annotator.press_shortcuts("B")
    annotator.draw_stroke((8, 0), (8, 40))
    annotator.press_shortcuts("Return", "R", "Shift+R")
    stroke, square, *_ = annotator.masks
    assert np.array_equal(square, (create_squares([1, 0, 0, 0]) > 0) & ~stroke)
    assert 200 < square.sum() < 400


def test_bar_asks_for_more_labels_at_zero_recall(open_annotator, monkeypatch):
    monkeypatch.setattr("tests.fake_suggester.QualityEstimate", lambda *_: QualityEstimate(0, 0, 2))
    annotator = open_annotator(2)
    annotator.press_shortcuts("R")
    assert annotator.workspace.suggestion_bar.detail_label.text() == "Finds almost none yet: label more images"
