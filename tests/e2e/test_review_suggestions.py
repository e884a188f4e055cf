"""Suggestions in the Review workspace and the filmstrip, through the window."""

import json

import pytest

from segstudio.core.records import ImageKey, ObjectRecord, SuggestionRecord, SuggestionState
from segstudio.gui.review.suggestion_commands import ScoreDialog
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.e2e.test_import_export import preview_import
from tests.e2e.test_review_workspace import ReviewDriver
from tests.review_project import create_review_project, create_square


class SuggestionDriver(ReviewDriver):
    """Names each suggestion by its score in percent."""

    def add_suggestions(self, path, class_name, percentages):
        """Store suggestions without an undo step, as a background run does. Their masks are disjoint."""
        project = self.project
        image_id = project.image_records[ImageKey(path)].id
        class_id = next(item.id for item in project.classes.values() if item.name == class_name)

        def stage_suggestions(transaction):
            for percentage in percentages:
                self.ids[percentage] = project.allocate_id()
                mask = create_square(percentage % 20 * 5, 55 + percentage // 20 * 5, 4)
                record = SuggestionRecord(self.ids[percentage], image_id, class_id, mask, percentage / 100)
                transaction.stage_change(None, record)

        self.workspace.project_controller.apply_untracked_edit(stage_suggestions)
        self.app.wait_until_idle()

    def count_objects(self):
        return {item.name: self.project.class_counts[item.id] for item in self.project.classes.values()}


@pytest.fixture
def review(launch, tmp_path):
    ids = create_review_project(tmp_path)
    app = launch(tmp_path, wait=False)
    app.show_recipes(Recipe("slic"))
    review = SuggestionDriver(app, ids)
    assert review.page.group_list.rows[0].title == "All objects"
    review.add_suggestions("a.png", "cat", [90, 40, 20])
    review.add_suggestions("b.png", "dog", [60, 35])
    review.add_suggestions("c.png", "cat", [80, 50])
    review.click_group("All suggestions")
    return review


def test_review_decides_suggestions_with_one_key_and_one_undo_step_each(review):
    app, project = review.app, review.project
    assert review.names == [35, 40, 50, 60, 80, 90]
    assert (review.grid.get_cell(0).detail, review.load_crop(35).request.is_dashed) == ("Score 0.35", True)
    review.click_object(40)
    for key in ("Y", "Shift+Y", "Del"):  # Without waiting for the jobs.
        app.press_shortcut(key)
    app.wait_until_idle()
    assert (review.names, review.selected_names) == ([35, 80, 90], [80])
    assert review.count_objects() == {"cat": 6, "dog": 3, "background": 1}
    assert [record.state for record in project.list_suggestions(project.image_records[ImageKey("b.png")])] == [
        SuggestionState.REJECTED,
        SuggestionState.PENDING,
    ]
    review.press_shortcuts("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert (review.names, review.selected_names) == ([35, 40, 50, 60, 80, 90], [40])

    review.click_group("cat")
    review.click_object(50)
    review.press_shortcuts("2")
    assert (review.selected_names, review.grid.get_cell(1).title) == ([50], "dog")
    review.press_shortcuts("Y")
    assert review.count_objects() == {"cat": 5, "dog": 4, "background": 1}

    review.click_group("All suggestions")
    app.click_widget(review.page.buttons["review.accept_above"])
    dialog = app.get_dialog(ScoreDialog)
    dialog.score_box.setValue(0.6)
    assert dialog.count_label.text() == "3 of the 5 listed, on 3 images."
    app.click_widget(dialog.accept_button)
    app.activate_window()
    assert (review.names, review.count_objects()) == ([35, 40], {"cat": 7, "dog": 5, "background": 1})
    review.press_shortcuts("Ctrl+Z")
    review.sort_objects("Image")
    review.page.sort_bar.score_box.setValue(0.1)
    app.wait_until_idle()
    assert review.names == [20, 40, 90, 35, 60, 80]

    review.click_object(35)
    review.press_shortcuts("Return")
    assert app.state.view_state.mode == WorkspaceMode.ANNOTATE
    assert (review.workspace.project_controller.image_key, app.camera.x, app.camera.y) == (ImageKey("b.png"), 77, 62)
    assert [record.id for record in review.workspace.suggestions.target_records] == [review.ids[35]]
    review.press_shortcuts("Y", "Shift+F4")
    assert review.names == [20, 40, 90, 60, 80]


def test_review_keeps_shown_suggestions_in_position_during_background_run(review):
    grid = review.grid
    review.page.sort_bar.size_slider.setValue(200)
    review.add_suggestions("a.png", "cat", range(61, 80))
    review.click_object(40)
    shown_names = review.names[: grid.visible_indices.stop]
    review.add_suggestions("c.png", "dog", [99, 31])
    assert review.names[: len(shown_names) + 1] == [*shown_names, 31]
    assert (review.names[-1], review.selected_names, grid.verticalScrollBar().value()) == (99, [40], 0)

    names, page_count = review.names, len(grid.list_unclipped_indices())
    assert 0 < page_count < len(shown_names)
    review.press_shortcuts("Shift+R")
    assert review.names == names[page_count:]
    review.press_shortcuts("Ctrl+Z")
    assert review.names == names


def test_review_omits_finished_and_duplicate_suggestions_and_skips_locked_class(review):
    project, filmstrip = review.project, review.workspace.filmstrip
    with project.open_transaction("Prepare") as transaction:
        image_record = project.image_records[ImageKey("c.png")]
        transaction.stage_change(image_record, image_record._replace(status="done"))
        record = project.find_suggestion(project.image_records[ImageKey("a.png")].id, review.ids[90])
        transaction.stage_change(None, ObjectRecord(project.allocate_id(), *record[1:4]))
        dog_class = next(item for item in project.classes.values() if item.name == "dog")
        transaction.stage_change(dog_class, dog_class._replace(is_locked=True))
    review.workspace.project_controller.save_project()
    review.app.wait_until_idle()
    assert review.names == [35, 40, 60]
    review.press_shortcuts("Ctrl+A", "Y")
    assert review.names == [35, 60]

    review.press_shortcuts("Shift+F4")
    model = filmstrip.view.image_model
    assert model.index(1).data() == "b.png: To do, 2 objects, 1 pending suggestion"
    review.app.select_item(filmstrip.filter_bar.status_box, "With suggestions")
    assert model.paths == ["a.png", "b.png"]


def test_import_dialog_previews_and_imports_results_as_suggestions(launch, tmp_path):
    create_review_project(tmp_path)
    document = {"images": [{"id": 1, "file_name": "b.png"}], "categories": [{"id": 1, "name": "fox"}]}
    (tmp_path / "ids.json").write_text(json.dumps(document))
    results = [{"image_id": 1, "category_id": 1, "score": 0.6, "bbox": [50, 50, 9, 9]}]
    (tmp_path / "results.json").write_text(json.dumps(results))
    annotator = AnnotateDriver(app := launch(tmp_path))
    dialog = preview_import(annotator, tmp_path / "results.json")
    assert "become suggestions" in dialog.details_box.toPlainText()
    assert not dialog.replace_checkbox.isEnabled()
    app.click_widget(dialog.confirm_button)
    project_controller = annotator.workspace.project_controller
    assert annotator.workspace.navigator.summaries["b.png"].suggestion_count == 1
    project_controller.undo()
    assert annotator.workspace.navigator.summaries["b.png"].suggestion_count == 0


def test_drawing_over_a_suggestion_deletes_it_in_the_same_undo_step(review):
    project, editor = review.project, review.workspace.editor
    image_record = review.workspace.project_controller.image_record
    record, *other_records = project.list_suggestions(image_record)
    editor.set_option("overlap_policy", "overlap")
    editor.paint_masks("Brush", [record.mask], None)
    assert project.list_suggestions(image_record) == other_records
    review.workspace.project_controller.undo()
    assert project.pending_suggestion_counts[image_record.id] == len(other_records) + 1
