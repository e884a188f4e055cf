"""The Annotate workspace: labelling a directory by mouse and keyboard, and recovering from file errors."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication
from scipy import ndimage

import segstudio
from segstudio.core.records import ImageKey
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.io.images.sample_images import SAMPLE_FILES, get_sample_path
from segstudio.services.project.project import FILE_NAME
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.driver import LEFT_BUTTON, SHIFT_MODIFIER
from tests.sample_images import create_disc_image

PIXELS, TRUTH = create_disc_image(150, 200)
# The (x, y) centre of each disc, keyed by label.
DISC_CENTRES = {1: (36, 40), 2: (100, 40), 3: (164, 40), 4: (36, 111), 5: (100, 111), 6: (164, 111)}
IMAGE_NAMES = ["img1.png", "img2.png", "img10.png", "more/last.png"]


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "photos" / "more").mkdir(parents=True)
    for index, name in enumerate(IMAGE_NAMES):
        Image.fromarray(PIXELS + np.uint8(index)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.fixture
def annotator(launch, image_directory):
    """Return an Annotator for a window that shows `image_directory` in the Annotate workspace."""
    annotator = AnnotateDriver(launch(image_directory))
    annotator.app.click_widget(annotator.app.window.toolbar.workspace_selector.buttons[WorkspaceMode.ANNOTATE])
    annotator.app.wait_until_idle()
    return annotator


def read_objects(image_directory, name, plane=0):
    """Return (class name, mask as nested lists) for every object saved for the image `name`."""
    with segstudio.open_project(image_directory) as project:
        return [(obj.class_name, obj.mask.tolist()) for obj in project.objects(name, plane)]


def create_disc_mask(*labels):
    """Return the union of the discs with `labels`, as nested lists of booleans."""
    return np.isin(TRUTH, labels).tolist()


def test_workspace_saves_three_labelled_images_and_restores_them(annotator, launch, image_directory):
    assert annotator.workspace.navigator.listing.paths == IMAGE_NAMES
    assert not (image_directory / FILE_NAME).exists()

    # Image 1: assign regions to two classes.
    annotator.add_class("warm")
    annotator.add_class("<b>cold</b>")
    annotator.press_shortcuts("1")
    annotator.draw_stroke(DISC_CENTRES[1])
    annotator.draw_stroke(DISC_CENTRES[4])
    annotator.press_shortcuts("Return", "2")
    annotator.draw_stroke(DISC_CENTRES[3])

    # Image 2: paint a line with a narrower brush, then erase its middle.
    annotator.press_shortcuts("Ctrl+Return", "B", "[", "[")
    annotator.draw_stroke((20, 75), (180, 75))
    annotator.press_shortcuts("E")
    annotator.draw_stroke((100, 60), (100, 90))
    brush_mask = annotator.masks[0]
    assert (ndimage.label(brush_mask)[1], brush_mask[:, 50].sum()) == (2, 11)

    # Image 3: draw a 50 x 20 polygon and mark the image for review.
    annotator.press_shortcuts("Ctrl+Return", "P", "1")
    for vertex in ((10, 10), (60, 10), (60, 30), (10, 30)):
        annotator.draw_stroke(vertex)
    annotator.press_shortcuts("Return")
    polygon_mask = annotator.masks[0]
    assert polygon_mask[11:30, 11:60].all()
    assert polygon_mask.sum() == pytest.approx(1000, rel=0.08)
    annotator.app.select_item(annotator.workspace.filmstrip.status_box, "Review")

    # Every edit is already in the project file.
    expected = [
        [("warm", create_disc_mask(1, 4)), ("<b>cold</b>", create_disc_mask(3))],
        [("<b>cold</b>", brush_mask.tolist())],
        [("warm", polygon_mask.tolist())],
        [],
    ]
    assert [read_objects(image_directory, name) for name in IMAGE_NAMES] == expected
    annotator.app.window.close()

    # A new window restores the image, the workspace, the statuses and the objects.
    relaunched = AnnotateDriver(launch())
    assert relaunched.app.state.image_state.image.name == "img10.png"
    assert relaunched.app.state.view_state.is_annotating
    assert relaunched.status_by_path == dict(zip(IMAGE_NAMES, ("done", "done", "review"), strict=False))
    assert relaunched.workspace.filmstrip.progress_label.text() == "Image 3 of 4, 2 finished"
    relaunched.press_shortcuts("A", "PgUp")
    assert [mask.tolist() for mask in relaunched.masks] == [create_disc_mask(1, 4), create_disc_mask(3)]
    class_table = relaunched.workspace.class_list.table
    assert [row[:3] for row in relaunched.app.read_cells(class_table)] == [
        ["1", "warm", "1"],
        ["2", "<b>cold</b>", "1"],
    ]
    tooltip = class_table.model().index(0, 1).data(Qt.ItemDataRole.ToolTipRole)
    assert f"On this image: 1 object, {np.sum(create_disc_mask(1, 4)):,} px" in tooltip


@pytest.mark.parametrize(
    ("overlap_policy", "expected_coverage"),
    [("Go around others", (1, 0)), ("Overlap others", (1, 1)), ("Take from others", (0, 1))],
)
def test_brush_follows_overlap_policy(annotator, overlap_policy, expected_coverage):
    annotator.draw_stroke(DISC_CENTRES[2])
    annotator.press_shortcuts("Return", "B")
    annotator.app.select_item(annotator.workspace.options_bar.overlap_policy_box, overlap_policy)
    annotator.draw_stroke((60, 40), DISC_CENTRES[2])
    assert tuple(mask[40, 100] for mask in annotator.masks) == expected_coverage


def test_shift_wheel_grows_draft_and_new_segmentation_keeps_objects(annotator):
    annotator.app.enter_text(annotator.app.fields["regions"].box, "300")
    annotator.view.setFocus()
    position = annotator.view.map_pixel_to_widget(*DISC_CENTRES[5]).toPoint()
    areas = []
    annotator.app.move_mouse(annotator.view, position)
    while not areas or areas[-1] < np.sum(TRUTH == 5):
        areas.append(annotator.editor.draft.area)
        annotator.app.scroll_wheel(annotator.view, position, 1, SHIFT_MODIFIER)
    assert areas == sorted(set(areas))
    assert len(areas) > 1
    annotator.app.scroll_wheel(annotator.view, position, -1, SHIFT_MODIFIER)
    annotator.draw_stroke(DISC_CENTRES[5])
    [mask_before] = annotator.masks
    assert mask_before.sum() == areas[-1]
    annotator.app.select_item(annotator.app.window.parameter_panel.method_box, "SLIC")
    annotator.app.wait_until_idle()
    assert np.array_equal(annotator.masks, [mask_before])


def test_editor_reclassifies_merges_splits_cleans_and_deletes_objects(annotator):
    annotator.add_class("one")
    annotator.add_class("two")
    annotator.press_shortcuts("1")
    options_bar = annotator.workspace.options_bar
    assert not options_bar.object_per_stroke_box.isVisible()
    for button in (options_bar.more_button, options_bar.object_per_stroke_box, options_bar.more_button):
        annotator.app.click_widget(button)
        assert options_bar.object_per_stroke_box.isVisible()
    for label in (1, 2, 3):
        annotator.draw_stroke(DISC_CENTRES[label])

    # Select discs 1 and 2 with a box, change their class and merge them.
    annotator.press_shortcuts("I")
    annotator.draw_stroke((5, 5), (110, 45))
    annotator.press_shortcuts("2", "M")
    assert annotator.app.read_cells(annotator.workspace.object_list)[0][1:3] == [
        "two",
        f"{np.sum(create_disc_mask(1, 2)):,}",
    ]

    # Split them again, erase a hole in disc 2 and fill it.
    annotator.app.window.action_registry["objects.split"].trigger()
    annotator.press_shortcuts("E")
    annotator.draw_stroke(DISC_CENTRES[2])
    assert sorted(mask.sum() for mask in annotator.masks)[0] < np.sum(create_disc_mask(1))
    annotator.press_shortcuts("F")
    assert [mask.tolist() for mask in annotator.masks] == [
        create_disc_mask(2),
        create_disc_mask(3),
        create_disc_mask(1),
    ]

    # Grow disc 3, split it with the knife and delete both halves.
    annotator.press_shortcuts("I")
    annotator.draw_stroke(DISC_CENTRES[3])
    annotator.press_shortcuts("G")
    assert np.array_equal(annotator.masks[1], ndimage.binary_dilation(create_disc_mask(3)))
    annotator.press_shortcuts("K")
    annotator.draw_stroke((164, 5), (164, 75))
    annotator.app.wait_until_idle()
    assert np.array_equal(annotator.masks[1] ^ annotator.masks[3], ndimage.binary_dilation(create_disc_mask(3)))
    annotator.press_shortcuts("Del")
    assert len(annotator.masks) == 2


def test_accept_run_creates_objects_usable_as_truth_in_one_undo_step(annotator, image_directory):
    annotator.app.show_recipes(Recipe("watershed", {"polarity": "any"}))
    result = annotator.app.state.comparison.active_pane.run.result
    annotator.press_shortcuts("Ctrl+Shift+A")
    assert np.array_equal(annotator.masks, [result.labels == label for label in range(1, 7)])

    # The exported objects equal the labels of the run.
    annotator.press_shortcuts("Ctrl+E")
    annotator.app.click_widget(annotator.app.find_dialog_button(ObjectExportDialog, "Figure"))
    annotator.app.wait_until_idle()
    annotator.app.enter_text(
        annotator.app.get_dialog(ResultExportDialog).path_field, str(image_directory / "objects.npy")
    )
    annotator.app.wait_until_idle()
    annotator.app.activate_window()
    assert np.array_equal(np.load(image_directory / "objects.npy"), result.labels)

    # The run scores perfectly against its own objects, and one undo removes them all.
    annotator.app.window.action_registry["annotate.use_as_truth"].trigger()
    annotator.app.wait_until_idle()
    assert (
        annotator.app.state.comparison.truth.run_scores[annotator.app.state.comparison.active_pane.run].values[
            "covering"
        ]
        == 1
    )
    annotator.press_shortcuts("Ctrl+Z")
    assert annotator.masks == []


def test_undo_restores_deleted_class_and_shows_affected_image(annotator, image_directory):
    annotator.draw_stroke(DISC_CENTRES[1])
    annotator.press_shortcuts("D")
    annotator.draw_stroke(DISC_CENTRES[2])
    annotator.press_shortcuts("D")
    annotator.app.window.action_registry["class.delete"].trigger()
    assert read_objects(image_directory, IMAGE_NAMES[0]) == []
    annotator.press_shortcuts("Ctrl+Z")
    assert [read_objects(image_directory, name) for name in IMAGE_NAMES[:2]] == [
        [("object", create_disc_mask(1))],
        [("object", create_disc_mask(2))],
    ]
    annotator.press_shortcuts("Ctrl+Z")
    assert (annotator.app.state.image_state.image.name, annotator.masks) == ("img2.png", [])
    annotator.press_shortcuts("Ctrl+Shift+Z")
    assert read_objects(image_directory, IMAGE_NAMES[1]) == [("object", create_disc_mask(2))]


def test_navigator_prefetches_next_image_and_loads_thumbnails(annotator):
    annotator.app.press_shortcut("D")
    assert annotator.app.state.image_state.image.name == "img2.png"
    assert annotator.app.state.comparison.active_pane.is_current
    annotator.app.qtbot.waitUntil(
        lambda: all(map(annotator.workspace.filmstrip.thumbnail_cache.get_image, IMAGE_NAMES))
    )


def test_next_unfinished_visits_every_plane_of_stack(launch, image_directory):
    tifffile.imwrite(image_directory / "a.tif", np.stack([TRUTH * 40] * 2), imagej=True, metadata={"axes": "ZYX"})
    annotator = AnnotateDriver(launch(image_directory))
    annotator.press_shortcuts("B")
    annotator.draw_stroke(DISC_CENTRES[1])
    annotator.press_shortcuts("Ctrl+Return")
    assert annotator.app.state.image_state.image.plane == 1
    assert annotator.masks == []
    assert annotator.status_by_path == {"a.tif": "todo"}
    annotator.press_shortcuts("Ctrl+Return")
    assert annotator.app.state.image_state.image.name == "img1.png"
    assert annotator.status_by_path == {"a.tif": "done"}


def test_project_restores_panes_and_pinned_run(launch, image_directory, tmp_path, monkeypatch):
    app = launch(image_directory)
    app.show_recipes(Recipe("kmeans", {"clusters": 3}), Recipe("ncut"))
    run = app.state.comparison.panes[1].run
    {action.iconText(): action for action in app.window.results_panel.run_list.create_context_menu(run).actions()}[
        "Pin"
    ].trigger()
    app.window.close()
    monkeypatch.setenv("SEGSTUDIO_SETTINGS", str(tmp_path / "other settings"))
    app = launch(image_directory / FILE_NAME)
    assert [pane.recipe for pane in app.state.comparison.panes] == [Recipe("kmeans", {"clusters": 3}), Recipe("ncut")]
    restored_run = app.state.comparison.panes[1].run
    assert restored_run.is_pinned
    assert restored_run.result.seconds == run.result.seconds
    assert restored_run.result.parameters == run.result.parameters
    assert np.array_equal(restored_run.result.cut(regions=20).labels, run.result.cut(regions=20).labels)


def test_failed_write_shows_notice_and_keeps_edits(annotator, image_directory, tmp_path):
    annotator.draw_stroke(DISC_CENTRES[1])
    annotator.press_shortcuts("Return")

    # While the database is read-only, the edit stays in memory and the window refuses to close.
    connection = annotator.workspace.project_controller.project._database._connection
    connection.execute("PRAGMA query_only = ON")
    annotator.draw_stroke(DISC_CENTRES[2])
    assert annotator.notice.isVisible()
    assert annotator.app.window.status_bar.save_status_label.text() == "Not saved"
    assert (len(annotator.masks), len(read_objects(image_directory, IMAGE_NAMES[0]))) == (2, 1)
    assert not annotator.app.window.close()
    annotator.app.get_dialog().reject()

    # A retry saves the edit once the database is writable.
    connection.execute("PRAGMA query_only = OFF")
    annotator.click_notice_button("Try again")
    assert not annotator.notice.isVisible()
    assert len(read_objects(image_directory, IMAGE_NAMES[0])) == 2

    # After another failed write, saving to a new path includes the unsaved edit.
    connection.execute("PRAGMA query_only = ON")
    annotator.draw_stroke(DISC_CENTRES[3])
    annotator.click_notice_button("Save elsewhere…")
    annotator.app.select_file(tmp_path / "rescued")
    assert read_objects(tmp_path / "rescued.segstudio", IMAGE_NAMES[0]) == [
        ("object", create_disc_mask(1)),
        ("object", create_disc_mask(2, 3)),
    ]


def test_first_edit_of_sample_asks_for_project_path(launch, tmp_path):
    annotator = AnnotateDriver(launch())
    annotator.press_shortcuts("B")
    annotator.draw_stroke((100, 100))
    annotator.app.select_file(tmp_path / "mine")
    annotator.app.window.close()
    assert not (get_sample_path("Coffee").parent / FILE_NAME).exists()
    assert [obj.mask.area for obj in launch().window.workspace.project_controller.annotation.objects] == [177]


def test_second_window_cannot_write_to_locked_project(annotator, launch, image_directory):
    second_annotator = AnnotateDriver(launch(image_directory))
    annotator.draw_stroke(DISC_CENTRES[1])
    second_annotator.press_shortcuts("B")
    second_annotator.draw_stroke(DISC_CENTRES[2])
    assert "another window" in second_annotator.app.get_dialog().text()
    second_annotator.app.get_dialog().reject()
    assert read_objects(image_directory, IMAGE_NAMES[0]) == [("object", create_disc_mask(1))]
    annotator.app.window.close()
    second_annotator.draw_stroke(DISC_CENTRES[2])
    assert len(read_objects(image_directory, IMAGE_NAMES[0])) == 2


def test_notice_reports_renamed_changed_or_missing_image_and_keeps_objects(annotator, image_directory):
    annotator.draw_stroke(DISC_CENTRES[1])

    # Renamed: the notice offers to relink the objects.
    (image_directory / IMAGE_NAMES[0]).rename(image_directory / "more" / "renamed.png")
    annotator.rescan_directory()
    assert "img1.png seems to have become renamed.png" in annotator.notice.message_label.text()
    annotator.click_notice_button("Relink")
    assert annotator.app.state.image_state.image.name == "renamed.png"
    assert not annotator.notice.isVisible()
    assert annotator.masks[0].tolist() == create_disc_mask(1)

    # Changed: the new pixels are loaded, and the notice asks whether the objects still fit.
    Image.fromarray(255 - PIXELS).save(image_directory / "more" / "renamed.png")
    annotator.rescan_directory()
    assert annotator.app.state.image_state.image.pixels[0, 0, 0] == 135
    assert "has changed" in annotator.notice.message_label.text()
    annotator.click_notice_button("They fit")
    assert not annotator.notice.isVisible()

    # Missing: the objects can be relinked to another file.
    (image_directory / "more" / "renamed.png").unlink()
    annotator.rescan_directory()
    assert "more/renamed.png is missing" in annotator.notice.message_label.text()
    annotator.click_notice_button("Relink…")
    annotator.app.select_file(image_directory / IMAGE_NAMES[1])
    assert read_objects(image_directory, IMAGE_NAMES[1]) == [("object", create_disc_mask(1))]


def test_corrupt_project_rejects_edits_but_allows_browsing(launch, image_directory):
    (image_directory / FILE_NAME).write_text("not a database, but long enough to have a header" * 9)
    corrupt_bytes = (image_directory / FILE_NAME).read_bytes()
    annotator = AnnotateDriver(launch(image_directory))
    annotator.press_shortcuts("D", "B")
    annotator.draw_stroke(DISC_CENTRES[1])
    assert "is damaged" in annotator.notice.message_label.text()
    assert "is damaged" in annotator.app.get_dialog().text()
    assert annotator.app.state.image_state.image.name == "img2.png"
    assert (image_directory / FILE_NAME).read_bytes() == corrupt_bytes


def test_canvas_repaints_after_edit_and_recut(annotator):
    def grab_canvas():
        return annotator.app.grab_view(annotator.view)

    def get_disc_colour(label):
        return grab_canvas()[annotator.view.map_pixel_to_widget(*DISC_CENTRES[label]).toPoint().toTuple()[::-1]].astype(
            int
        )

    annotator.app.window.action_registry["view.colour_by_class"].trigger()
    annotator.press_shortcuts("S")
    initial_outlines = grab_canvas()
    annotator.press_shortcuts("B")
    initial_canvas = grab_canvas()
    initial_colour = get_disc_colour(5)
    for label in (5, 6):
        annotator.draw_stroke(DISC_CENTRES[label])
        annotator.press_shortcuts("Return")
    assert get_disc_colour(5) == pytest.approx(
        initial_colour + (np.array([0xF0, 0x48, 0x5C]) - initial_colour) * 0.3, abs=2
    )
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z", "I")
    assert np.array_equal(grab_canvas(), initial_canvas)
    annotator.press_shortcuts("S")
    annotator.app.enter_text(annotator.app.fields["regions"].box, "1")
    assert (grab_canvas() != initial_outlines).any(axis=2).sum() > 2000


def test_project_keeps_edits_when_open_directory_moves(annotator, image_directory, tmp_path):
    annotator.draw_stroke(DISC_CENTRES[1])
    moved_directory = image_directory.rename(tmp_path / "moved")
    annotator.draw_stroke(DISC_CENTRES[2])
    assert "moved or deleted" in annotator.notice.message_label.text()
    annotator.click_notice_button("Locate it…")
    annotator.app.select_file(moved_directory / FILE_NAME)
    assert not annotator.notice.isVisible()
    assert annotator.app.state.image_state.image.path == moved_directory / IMAGE_NAMES[0]
    assert read_objects(moved_directory, IMAGE_NAMES[0]) == [("object", create_disc_mask(1, 2))]


@pytest.mark.parametrize("shortcut", ["D", "B", "F4", "Ctrl+Q"])
def test_shortcut_commits_open_polygon(annotator, image_directory, shortcut):
    annotator.press_shortcuts("P")
    for vertex in ((10, 10), (60, 10), (60, 30)):
        annotator.draw_stroke(vertex)
    annotator.press_shortcuts(shortcut)
    assert np.sum(read_objects(image_directory, IMAGE_NAMES[0])[0][1]) == pytest.approx(500, rel=0.1)


def test_unreadable_image_rejects_edits_and_is_skipped(annotator, image_directory):
    (image_directory / IMAGE_NAMES[1]).write_bytes(b"\x89PNG cut short")
    annotator.press_shortcuts("B", "D")
    annotator.draw_stroke(DISC_CENTRES[1])
    assert "truncated or damaged" in annotator.notice.message_label.text()
    assert not (image_directory / FILE_NAME).exists()
    annotator.press_shortcuts("A", "N")
    assert annotator.app.state.image_state.image.name == "img10.png"


def test_relink_combines_objects_drawn_before_and_after_rename(annotator, image_directory):
    annotator.draw_stroke(DISC_CENTRES[1])
    (image_directory / IMAGE_NAMES[0]).rename(image_directory / "img3.png")
    with (
        pytest.raises(segstudio.ProjectError, match="another window"),
        segstudio.open_project(image_directory) as project,
    ):
        project.relink(IMAGE_NAMES[0], "img3.png")
    annotator.rescan_directory()
    annotator.workspace.navigator.go_to_image(ImageKey("img3.png"))
    annotator.app.wait_until_idle()
    annotator.draw_stroke(DISC_CENTRES[2])
    annotator.rescan_directory()
    annotator.click_notice_button("Relink")
    assert read_objects(image_directory, "img3.png") == [
        ("object", create_disc_mask(1)),
        ("object", create_disc_mask(2)),
    ]


def test_window_fits_720_pixel_screen_with_directory_open(annotator):
    annotator.press_shortcuts("F4", "Ctrl+I")
    assert annotator.app.window.minimumSizeHint().height() <= 690
    assert annotator.app.window.height() == 720


def test_empty_tables_show_placeholder_text(annotator, image_directory):
    classes = annotator.workspace.class_list.table.placeholder_label
    objects = annotator.workspace.object_list.placeholder_label
    assert classes.isVisible()
    assert objects.isVisible()
    assert "Smart select" in objects.text()
    annotator.app.select_item(annotator.workspace.filmstrip.status_box, "Empty")
    assert "marked as having nothing" in objects.text()
    annotator.draw_stroke(DISC_CENTRES[1])
    assert not classes.isVisible()
    assert not objects.isVisible()
    (image_directory / IMAGE_NAMES[1]).write_bytes(b"")
    annotator.press_shortcuts("D")
    assert objects.isVisible()
    assert "Choose an image" in objects.text()


def test_sample_lists_only_samples_and_suggests_open_folder(app):
    workspace = app.window.workspace
    assert sorted(workspace.navigator.listing.paths) == sorted(SAMPLE_FILES.values())
    assert "Open folder" in workspace.object_list.placeholder_label.text()


def test_enter_in_field_focuses_canvas_and_keeps_selection(annotator):
    annotator.press_shortcuts("B")
    annotator.draw_stroke(DISC_CENTRES[1])
    for box in (annotator.app.fields["regions"].box, annotator.workspace.options_bar.brush_width_box):
        annotator.app.enter_text(box, "30")
        assert box.value() == 30
        assert annotator.view.hasFocus()
        assert len(annotator.editor.selected_ids) == 1
    box.setFocus()
    annotator.press_shortcuts("Esc", "P")
    assert annotator.editor.tool_name == "polygon"


def test_enter_finishes_object_while_object_table_has_focus(annotator):
    annotator.draw_stroke(DISC_CENTRES[1])
    annotator.app.click_cell(annotator.workspace.object_list, 0)
    assert annotator.workspace.object_list.hasFocus()
    annotator.press_shortcuts("Return")
    annotator.draw_stroke(DISC_CENTRES[2])
    assert [mask.tolist() for mask in annotator.masks] == [create_disc_mask(1), create_disc_mask(2)]


def test_new_class_shortcut_commits_previous_class_name(annotator):
    for name in ("cat", "dog"):
        annotator.press_shortcuts("Ctrl+N")
        QApplication.processEvents()
        annotator.app.qtbot.keyClicks(QApplication.focusWidget(), name)
    annotator.press_shortcuts("Return")
    annotator.app.qtbot.waitUntil(annotator.view.hasFocus)
    assert [object_class.name for object_class in annotator.workspace.class_list.model.classes] == ["cat", "dog"]
    annotator.app.click_cell(annotator.workspace.class_list.table, 0)
    assert annotator.view.hasFocus()
    assert annotator.workspace.options_bar.status_label.text() == "Class: cat"


def test_mouse_alone_reclassifies_object_and_finishes_images(annotator, image_directory):
    annotator.add_class("cat")
    annotator.add_class("dog")
    class_menu = annotator.app.window.panel_actions.class_menu
    assert not class_menu.menuAction().isEnabled()
    annotator.draw_stroke(DISC_CENTRES[1])
    annotator.app.click_widget(annotator.workspace.panel.object_header.menu_button)
    menu = QApplication.activePopupWidget()
    annotator.app.qtbot.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(class_menu.menuAction()).center())
    annotator.app.qtbot.waitUntil(class_menu.isVisible)
    class_menu.actions()[0].trigger()
    menu.close()
    for _ in IMAGE_NAMES:
        annotator.app.click_widget(annotator.workspace.filmstrip.done_button)
        annotator.app.wait_until_idle()
    assert read_objects(image_directory, IMAGE_NAMES[0]) == [("cat", create_disc_mask(1))]
    assert [annotator.status_by_path[name] for name in IMAGE_NAMES] == [
        "done",
        "empty",
        "empty",
        "empty",
    ]
    assert "Export" in annotator.app.window.status_bar.message_label.text()


def test_click_outside_regions_shows_status_message(annotator):
    annotator.app.show_recipes(Recipe("watershed", {"polarity": "any"}))
    annotator.draw_stroke((68, 75))
    assert annotator.masks == []
    assert "no region there" in annotator.app.window.status_bar.message_label.text()


def test_selection_omits_ids_that_the_image_does_not_have(annotator):
    annotator.press_shortcuts("B")
    annotator.draw_stroke((100, 100), (140, 100))
    [object_id] = annotator.workspace.project_controller.annotation.ids.tolist()
    annotator.editor.select_objects([object_id, object_id + 1])
    assert annotator.editor.selected_ids == {object_id}
